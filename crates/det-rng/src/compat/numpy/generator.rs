//! `numpy.random.Generator` over PCG64.

use std::fmt::Debug;
use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};

use super::SeedSequence;
use crate::compat::Int;
use crate::compat::shuffle::{self, Words};
use crate::error::ensure;
use crate::number::integer::{Span, up_to_u32, up_to_u64};
use crate::{Error, ErrorKind, Integer, Result};

/// `numpy.random.default_rng(seed)`.
///
/// # Errors
/// If the seed is negative.
pub fn default_rng(seed: impl Into<Int>) -> Result<Generator> {
    Ok(Generator::new(SeedSequence::new([seed])?))
}

/// `numpy.random.Generator` over PCG64.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Generator {
    pcg: Pcg64,
    seed: Option<SeedSequence>,
}

/// numpy's `bit_generator.state` dictionary. With `serde_json` it reads and writes what `json.dumps` does; parse the
/// text directly, because a `serde_json::Value` cannot hold 128 bits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GeneratorState {
    /// `"PCG64"`.
    pub bit_generator: String,
    /// The generator proper.
    pub state: Pcg64State,
    /// 1 if `uinteger` is still to be drawn, else 0.
    pub has_uint32: u8,
    /// The unused half of the last 64 bits.
    pub uinteger: u32,
}

/// The inner dictionary of a [`GeneratorState`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pcg64State {
    /// The current value.
    pub state: u128,
    /// The increment, which is odd.
    pub inc: u128,
}

impl Generator {
    /// `default_rng(seed_sequence)`.
    pub fn new(seed: SeedSequence) -> Generator {
        let q: Vec<u128> = seed.generate_state_u64().take(4).map(u128::from).collect();
        let inc = (q[2] << 64 | q[3]) << 1 | 1;
        let state = inc
            .wrapping_add(q[0] << 64 | q[1])
            .wrapping_mul(MULTIPLIER)
            .wrapping_add(inc);
        Generator {
            pcg: Pcg64 {
                state,
                inc,
                has_parked: false,
                parked: 0,
            },
            seed: Some(seed),
        }
    }

    /// Continues from `rng.bit_generator.state`.
    ///
    /// # Errors
    /// If the state is not one that PCG64 can be in.
    pub fn from_state(state: &GeneratorState) -> Result<Generator> {
        let GeneratorState {
            ref bit_generator,
            state: Pcg64State { state, inc },
            has_uint32,
            uinteger,
        } = *state;
        ensure!(
            bit_generator == "PCG64",
            InvalidInput,
            "the state is for {bit_generator:?}, not for \"PCG64\""
        );
        ensure!(
            has_uint32 <= 1,
            InvalidInput,
            "has_uint32 is {has_uint32}, not 0 or 1"
        );
        ensure!(
            inc % 2 == 1,
            InvalidInput,
            "PCG64's increment is always odd, but this one is {inc}"
        );
        Ok(Generator {
            pcg: Pcg64 {
                state,
                inc,
                has_parked: has_uint32 == 1,
                parked: uinteger,
            },
            seed: None,
        })
    }

    /// `rng.bit_generator.state`.
    pub fn state(&self) -> GeneratorState {
        let Pcg64 {
            state,
            inc,
            has_parked,
            parked,
        } = self.pcg;
        let state = Pcg64State { state, inc };
        GeneratorState {
            bit_generator: "PCG64".into(),
            state,
            has_uint32: has_parked.into(),
            uinteger: parked,
        }
    }

    /// `rng.spawn(count)`, which draws nothing.
    ///
    /// # Errors
    /// If this generator came from a state, which omits the seed sequence, or as [`SeedSequence::spawn`].
    pub fn spawn(&mut self, count: usize) -> Result<Vec<Generator>> {
        let message = "a generator imported from a state has no seed to spawn from; spawn from its SeedSequence";
        let seed = self
            .seed
            .as_mut()
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, message))?;
        Ok(seed.spawn(count)?.into_iter().map(Generator::new).collect())
    }

    /// `rng.random()`.
    pub fn random(&mut self) -> f64 {
        (self.pcg.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// `rng.random(dtype=numpy.float32)`.
    pub fn random_f32(&mut self) -> f32 {
        (self.pcg.next_u32() >> 8) as f32 / (1 << 24) as f32
    }

    /// `rng.uniform(low, high)`.
    ///
    /// # Errors
    /// If `high` is below `low`, or the width is not finite.
    pub fn uniform(&mut self, low: f64, high: f64) -> Result<f64> {
        ensure!(
            low <= high,
            InvalidInput,
            "the range {low}..{high} does not run upwards"
        );
        super::uniform(low, high, || self.random())
    }

    /// `rng.integers(low, high)` for `low..high`; `low..=high` is `endpoint=True`. A range of one draws nothing.
    ///
    /// # Errors
    /// If the range is empty.
    pub fn integers(&mut self, range: impl RangeBounds<i64> + Debug) -> Result<i64> {
        let span = Span::of(&range)?;
        Ok(span.at(match u32::try_from(span.top) {
            Ok(0) => 0,
            Ok(top) => up_to_u32(top, || self.pcg.next_u32()).into(),
            Err(_) => up_to_u64(span.top as u64, || self.pcg.next_u64()).into(),
        }))
    }

    /// `rng.choice(len(p), size, p=p)` for a float64 `p`. Without `p`, numpy draws as [`Generator::integers`] does.
    ///
    /// # Errors
    /// If a probability is negative or not finite, or their sum misses 1 by more than numpy allows (1.5e-8).
    pub fn choice_with_p(&mut self, p: &[f64], size: usize) -> Result<Vec<usize>> {
        super::choice(p, size, || self.random())
    }

    /// `rng.shuffle(items)`.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        shuffle::downward(&mut self.pcg, items);
    }

    /// `rng.permutation(n)`, in the integer type of your choice. `u32` takes half the memory and is faster.
    ///
    /// # Errors
    /// If the values do not fit `T`, or memory.
    pub fn permutation<T: Integer>(&mut self, n: u64) -> Result<Vec<T>> {
        shuffle::identity(n).map(|mut values| {
            self.shuffle(&mut values);
            values
        })
    }
}

const MULTIPLIER: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;

/// PCG XSL RR 128/64. `rand_pcg` has it too, but hides the state that has to be exported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Pcg64 {
    state: u128,
    inc: u128,
    has_parked: bool,
    /// Stays in the state after it has been used, as in numpy.
    parked: u32,
}

impl Words for Pcg64 {
    #[inline]
    fn next_u32(&mut self) -> u32 {
        self.has_parked = !self.has_parked;
        if !self.has_parked {
            return self.parked;
        }
        let both = self.next_u64();
        self.parked = (both >> 32) as u32;
        both as u32
    }

    #[inline]
    fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_mul(MULTIPLIER).wrapping_add(self.inc);
        ((self.state >> 64) as u64 ^ self.state as u64).rotate_right((self.state >> 122) as u32)
    }

    #[inline]
    fn fill(&mut self, out: &mut [u32]) {
        let (head, rest) = out.split_at_mut(out.len().min(self.has_parked.into()));
        head.iter_mut().for_each(|word| *word = self.next_u32());
        let (pairs, tail) = rest.as_chunks_mut();
        for pair in pairs {
            let both = self.next_u64();
            self.parked = (both >> 32) as u32;
            *pair = [both as u32, self.parked];
        }
        tail.iter_mut().for_each(|word| *word = self.next_u32());
    }
}
