//! The Mersenne Twister behind numpy's `RandomState`, torch and CPython.

use std::fmt;

use super::shuffle::Words;
use crate::Result;
use crate::error::ensure;
use crate::simd::Isa;

pub(super) const LEN: usize = 624;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Mt19937 {
    key: Box<[u32; LEN]>,
    /// At `LEN` the key is renewed by the next draw, not before, or exported states would differ.
    position: usize,
}

fn fold(word: u32) -> u32 {
    word ^ word >> 30
}

#[inline(always)]
fn temper(mut y: u32) -> u32 {
    y ^= y >> 11;
    y ^= y << 7 & 0x9d2c_5680;
    y ^= y << 15 & 0xefc6_0000;
    y ^ y >> 18
}

impl Mt19937 {
    pub(super) fn from_scalar(seed: u32) -> Mt19937 {
        let mut key = Box::new([seed; LEN]);
        for i in 1..LEN {
            key[i] = fold(key[i - 1])
                .wrapping_mul(1_812_433_253)
                .wrapping_add(i as u32);
        }
        Mt19937 { key, position: LEN }
    }

    /// `seed` is not empty.
    pub(super) fn from_words(seed: &[u32]) -> Mt19937 {
        let Mt19937 { mut key, position } = Self::from_scalar(19_650_218);
        let mixing_steps = seed.len().max(LEN);
        for step in 0..mixing_steps + LEN - 1 {
            let (i, j) = (1 + step % (LEN - 1), step % seed.len());
            key[i] = if step < mixing_steps {
                (key[i] ^ fold(key[i - 1]).wrapping_mul(1_664_525))
                    .wrapping_add(seed[j])
                    .wrapping_add(j as u32)
            } else {
                (key[i] ^ fold(key[i - 1]).wrapping_mul(1_566_083_941)).wrapping_sub(i as u32)
            };
            if i == LEN - 1 {
                key[0] = key[i];
            }
        }
        key[0] = 1 << 31;
        Mt19937 { key, position }
    }

    pub(super) fn from_state(words: &[u32], position: u32) -> Result<Mt19937> {
        ensure!(
            words.len() == LEN,
            InvalidInput,
            "an MT19937 key has {LEN} words, not {}",
            words.len()
        );
        ensure!(
            position <= LEN as u32,
            InvalidInput,
            "the MT19937 position {position} is past {LEN}"
        );
        // Only the top bit of the first word takes part in renewal. Rejection loops would spin on such a state.
        let alive = words[0] >> 31 == 1 || words[1..].iter().any(|&word| word != 0);
        ensure!(
            alive,
            InvalidInput,
            "the MT19937 key is all zeros, so it would only ever draw zero"
        );
        Ok(Mt19937 {
            key: Box::new(std::array::from_fn(|i| words[i])),
            position: position as usize,
        })
    }

    pub(super) fn key(&self) -> &[u32; LEN] {
        &self.key
    }

    pub(super) fn position(&self) -> u32 {
        self.position as u32
    }

    /// A real in `[0, 1)` from 53 bits of two words.
    pub(super) fn next_f64(&mut self) -> f64 {
        let (high, low) = (self.next_u32() >> 5, self.next_u32() >> 6);
        (u64::from(high) << 26 | u64::from(low)) as f64 / (1u64 << 53) as f64
    }

    #[cold]
    fn renew(&mut self, isa: Isa) {
        let key = &mut *self.key;
        let twist = |this: u32, next: u32, far: u32| {
            let y = this & 0x8000_0000 | next & 0x7fff_ffff;
            far ^ y >> 1 ^ (y & 1).wrapping_neg() & 0x9908_b0df
        };
        // Three stretches in which no index wraps, so that they vectorise.
        isa.run(
            #[inline(always)]
            || {
                (0..LEN - 397).for_each(|i| key[i] = twist(key[i], key[i + 1], key[i + 397]));
                (LEN - 397..LEN - 1)
                    .for_each(|i| key[i] = twist(key[i], key[i + 1], key[i + 397 - LEN]));
                key[LEN - 1] = twist(key[LEN - 1], key[0], key[396]);
            },
        );
        self.position = 0;
    }
}

impl Words for Mt19937 {
    #[inline]
    fn next_u32(&mut self) -> u32 {
        if self.position >= LEN {
            self.renew(Isa::best());
        }
        self.position += 1;
        temper(self.key[self.position - 1])
    }

    #[inline]
    fn next_u64(&mut self) -> u64 {
        u64::from(self.next_u32()) << 32 | u64::from(self.next_u32())
    }

    #[inline]
    fn fill(&mut self, mut out: &mut [u32]) {
        while !out.is_empty() {
            if self.position >= LEN {
                self.renew(Isa::best());
            }
            let (piece, rest) = out.split_at_mut(out.len().min(LEN - self.position));
            piece
                .iter_mut()
                .zip(&self.key[self.position..])
                .for_each(|(word, &y)| *word = temper(y));
            self.position += piece.len();
            out = rest;
        }
    }
}

impl fmt::Debug for Mt19937 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mt19937")
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The C++ standard requires this of `std::mt19937`.
    #[test]
    fn published_ten_thousandth_value_on_every_instruction_set() {
        for isa in Isa::available() {
            let mut twister = Mt19937::from_scalar(5489);
            (0..10_000usize.div_ceil(LEN)).for_each(|_| twister.renew(isa));
            assert_eq!(temper(twister.key[9_999 % LEN]), 4_123_659_995, "{isa:?}");
        }
    }
}
