//! torch's CPU generator.
//!
//! ```
//! use det_rng::compat::torch::{Generator, Rules};
//!
//! let mut generator = Generator::new(42, Rules::for_version("2.16.0+cpu")?);
//! assert_eq!(generator.rand_f32(), 0.88226926);
//! # Ok::<(), det_rng::Error>(())
//! ```

use std::fmt::Debug;
use std::ops::RangeBounds;

use half::{bf16, f16};

use super::mt19937::{LEN, Mt19937};
use super::shuffle::{self, BLOCK, Words};
use crate::error::ensure;
use crate::number::integer::Span;
use crate::{Error, ErrorKind, Integer, Result};

/// The length of `get_state()`, and where its key and its cached normals start.
const STATE_LEN: usize = 5056;
const KEY_AT: usize = 24;
const NORMALS_AT: usize = KEY_AT + 8 * LEN;
/// From this length on, `randperm` draws 64 bits for each swap.
const LARGE_PERMUTATION: u64 = u32::MAX as u64 / 20;

/// Which releases of torch to follow. Each changed how some call turns words into values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rules {
    /// 2.5.1.
    V2_5,
    /// 2.6.0: `randperm` of 214,748,364 or more draws 64 bits for each swap.
    V2_6,
    /// 2.7.1 to 2.10: `randint` draws 64 bits from a range of 2^28 on, not from 2^32.
    V2_7,
    /// 2.13 to 2.16: `rand` in f16 and bf16 rounds the f32 value.
    V2_13,
}

impl Rules {
    /// The rules for a `torch.__version__`, such as `"2.6"` or `"2.10.0+cu128"`.
    ///
    /// # Errors
    /// If that release is not one whose rules are known.
    pub fn for_version(version: &str) -> Result<Rules> {
        let numbers: Vec<Option<u32>> = version
            .split(['.', '+'])
            .map(|part| part.parse().ok())
            .collect();
        match numbers[..] {
            [Some(2), Some(5), ..] => Ok(Rules::V2_5),
            [Some(2), Some(6), ..] => Ok(Rules::V2_6),
            [Some(2), Some(7)]
            | [Some(2), Some(7), Some(1..), ..]
            | [Some(2), Some(8..=10), ..] => Ok(Rules::V2_7),
            [Some(2), Some(13..=16), ..] => Ok(Rules::V2_13),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!(
                    "the rules of torch {version:?} are not known; 2.5, 2.6, 2.7.1 to 2.10 and 2.13 to 2.16 are"
                ),
            )),
        }
    }
}

/// `torch.Generator("cpu")`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Generator {
    rules: Rules,
    seed: u64,
    twister: Mt19937,
    /// The state's `next` field, until a draw makes it the twister's position.
    undrawn_next: Option<u64>,
    cached_normals: [u8; STATE_LEN - NORMALS_AT],
}

impl Generator {
    /// `manual_seed(seed)`; pass a negative seed `as u64`. As in torch, only the low 32 bits decide the draws.
    pub fn new(seed: u64, rules: Rules) -> Generator {
        let twister = Mt19937::from_scalar(seed as u32);
        Generator {
            rules,
            seed,
            twister,
            undrawn_next: Some(0),
            cached_normals: [0; _],
        }
    }

    /// Continues from the 5,056 bytes of `get_state()`.
    ///
    /// # Errors
    /// If the bytes are not a state that torch can be in.
    pub fn from_state(state: &[u8], rules: Rules) -> Result<Generator> {
        ensure!(
            state.len() == STATE_LEN,
            InvalidInput,
            "a torch CPU state has {STATE_LEN} bytes, not {}; save `get_state().numpy().tobytes()` of a CPU generator",
            state.len()
        );
        let fields: Vec<u64> = state[..NORMALS_AT]
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_le_bytes)
            .collect();
        let (seed, left, seeded, next) = (fields[0], fields[1] as i32, fields[1] >> 32, fields[2]);
        ensure!(
            (1..=LEN as i32).contains(&left),
            InvalidInput,
            "the torch state's `left` is {left}, not 1 to {LEN}"
        );
        ensure!(
            seeded != 0,
            InvalidInput,
            "the torch state is marked as not seeded"
        );
        ensure!(
            next <= LEN as u64,
            InvalidInput,
            "the torch state's `next` is {next}, which is past {LEN}"
        );
        let word = |&field: &u64| {
            ensure!(
                field >> 32 == 0,
                InvalidInput,
                "the torch state's key holds {field}, which is over 32 bits"
            );
            Ok(field as u32)
        };
        let key = fields[KEY_AT / 8..]
            .iter()
            .map(word)
            .collect::<Result<Vec<u32>>>()?;
        let twister = Mt19937::from_state(&key, LEN as u32 + 1 - left as u32)?;
        let cached_normals = std::array::from_fn(|i| state[NORMALS_AT + i]);
        Ok(Generator {
            rules,
            seed,
            twister,
            undrawn_next: Some(next),
            cached_normals,
        })
    }

    /// `get_state()`.
    pub fn state(&self) -> Vec<u8> {
        let position = u64::from(self.twister.position());
        let header = [
            self.seed,
            (LEN as u64 + 1 - position) | 1 << 32,
            self.undrawn_next.unwrap_or(position),
        ];
        let fields = header
            .into_iter()
            .chain(self.twister.key().iter().map(|&word| word.into()));
        fields
            .flat_map(u64::to_le_bytes)
            .chain(self.cached_normals)
            .collect()
    }

    /// `initial_seed()`.
    pub fn initial_seed(&self) -> u64 {
        self.seed
    }

    /// The rules that this generator follows.
    pub fn rules(&self) -> Rules {
        self.rules
    }

    /// `torch.rand(())`.
    #[inline]
    pub fn rand_f32(&mut self) -> f32 {
        self.low_bits(24)
    }

    /// `torch.rand((), dtype=torch.float64)`.
    #[inline]
    pub fn rand_f64(&mut self) -> f64 {
        (self.words().next_u64() & ((1 << 53) - 1)) as f64 / (1u64 << 53) as f64
    }

    /// `torch.rand((), dtype=torch.float16)`.
    pub fn rand_f16(&mut self) -> f16 {
        let value = f16::from_f32(self.low_bits(if self.rules >= Rules::V2_13 { 24 } else { 11 }));
        if value == f16::ONE { f16::ZERO } else { value }
    }

    /// `torch.rand((), dtype=torch.bfloat16)`.
    pub fn rand_bf16(&mut self) -> bf16 {
        let value = bf16::from_f32(self.low_bits(if self.rules >= Rules::V2_13 { 24 } else { 8 }));
        if value == bf16::ONE {
            bf16::ZERO
        } else {
            value
        }
    }

    /// `torch.randint(low, high, ())` for `low..high`, with torch's modulo bias. A range of one does draw.
    ///
    /// # Errors
    /// If the range is empty.
    #[inline]
    pub fn randint(&mut self, range: impl RangeBounds<i64> + Debug) -> Result<i64> {
        let span = Span::of(&range)?;
        let wide = span.top + 1
            >= if self.rules >= Rules::V2_7 {
                1 << 28
            } else {
                1 << 32
            };
        let draw = if wide {
            self.words().next_u64()
        } else {
            self.words().next_u32().into()
        };
        Ok(span.at((span.top as u64)
            .checked_add(1)
            .map_or(draw, |count| draw % count)
            .into()))
    }

    /// `torch.empty((), dtype=torch.int64).random_()`.
    pub fn random_i64(&mut self) -> i64 {
        self.words().next_u64() as i64 & i64::MAX
    }

    /// `torch.randperm(n)`, in the integer type of your choice. `u32` takes half the memory and is faster.
    ///
    /// # Errors
    /// If the values do not fit `T`, or memory.
    pub fn randperm<T: Integer>(&mut self, n: u64) -> Result<Vec<T>> {
        let mut values = shuffle::identity(n)?;
        let large = n >= LARGE_PERMUTATION && self.rules >= Rules::V2_6;
        let (len, mut words, mut targets) = (values.len(), [0; BLOCK], [0; BLOCK]);
        let swaps = if large { len } else { len.saturating_sub(1) };
        for first in (0..swaps).step_by(BLOCK) {
            let targets = &mut targets[..BLOCK.min(swaps - first)];
            if large {
                for (target, i) in targets.iter_mut().zip(first..) {
                    *target = (self.words().next_u64() % (i as u64 + 1)) as usize;
                }
            } else {
                self.words().fill(&mut words[..targets.len()]);
                for ((target, &word), i) in targets.iter_mut().zip(&words).zip(first..) {
                    *target = i + word as usize % (len - i);
                }
            }
            shuffle::swap_all(&mut values, targets, |k| first + k);
        }
        Ok(values)
    }

    /// The twister, for a draw that is about to be made.
    #[inline]
    fn words(&mut self) -> &mut Mt19937 {
        self.undrawn_next = None;
        &mut self.twister
    }

    #[inline]
    fn low_bits(&mut self, bits: u32) -> f32 {
        (self.words().next_u32() & ((1 << bits) - 1)) as f32 / (1 << bits) as f32
    }
}
