//! The Mersenne Twister (Matsumoto and Nishimura, 1998) behind numpy's `RandomState`, torch and
//! CPython.
//!
//! Its state is 624 words, which numpy calls the key, and a position among them. A draw takes the
//! word at the position and *tempers* it with shifts and xors. When all are used, each word is
//! *twisted* into a new one from itself, its neighbour and the word 397 further on.
//!
//! The invariant is that after any draws the words and the position are the original's, since both
//! are exported. That is also why it is written here: `rand_mt` hides its state.
//!
//! For example, from the seed 5489 the first draw is 3,499,211,612 and the 10,000th is
//! 4,123,659,995. The constants, and the names in quotes, are those of the authors' `mt19937ar.c`.

use std::fmt;

use super::real::unit_f64;
use super::words::Words;
use crate::Result;
use crate::error::ensure;
use crate::simd::InstructionSet;

/// The words of the state: "N".
pub(super) const STATE_WORDS: usize = 624;

/// How far on a twist finds its third word: "M".
const FAR: usize = 397;

/// The one bit that a twist takes from the word that it replaces: "UPPER_MASK".
const TOP_BIT: u32 = 1 << 31;

/// What a twist xors in when it shifts out a 1: "MATRIX_A".
const TWIST_MATRIX: u32 = 0x9908_b0df;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Mt19937 {
    words: Box<[u32; STATE_WORDS]>,
    /// The next word to be drawn. At `STATE_WORDS` the words are renewed by the next draw, and not
    /// before, or exported states would differ.
    position: usize,
}

impl Mt19937 {
    /// "init_genrand".
    pub(super) fn from_scalar(seed: u32) -> Mt19937 {
        const MULTIPLIER: u32 = 1_812_433_253;

        // Word 0 keeps the seed, and each later word is made from the one before.
        let mut words = Box::new([seed; STATE_WORDS]);
        for index in 1..STATE_WORDS {
            words[index] = spread(words[index - 1], MULTIPLIER).wrapping_add(index as u32);
        }
        Mt19937 {
            words,
            position: STATE_WORDS,
        }
    }

    /// "init_by_array". `seed` is not empty.
    pub(super) fn from_words(seed: &[u32]) -> Mt19937 {
        const BASE_SEED: u32 = 19_650_218;
        const FIRST_MULTIPLIER: u32 = 1_664_525;
        const SECOND_MULTIPLIER: u32 = 1_566_083_941;

        let mut twister = Self::from_scalar(BASE_SEED);
        let words = &mut *twister.words;
        let mut index = 1;

        // The first pass mixes the seed in. It goes round the shorter of the two as often as it
        // takes to cover the longer.
        let count = seed.len().max(STATE_WORDS);
        for (seed_index, &seed_word) in seed.iter().enumerate().cycle().take(count) {
            let mixed = words[index] ^ spread(words[index - 1], FIRST_MULTIPLIER);
            words[index] = mixed
                .wrapping_add(seed_word)
                .wrapping_add(seed_index as u32);
            index = next_seeding_index(words, index);
        }

        // The second goes round once more, from where the first stopped.
        for _ in 1..STATE_WORDS {
            let mixed = words[index] ^ spread(words[index - 1], SECOND_MULTIPLIER);
            words[index] = mixed.wrapping_sub(index as u32);
            index = next_seeding_index(words, index);
        }

        // Whatever the seed, the state is then not all zeros.
        words[0] = TOP_BIT;
        twister
    }

    /// Continues from an exported state, unless no twister can be in it.
    pub(super) fn from_state(words: &[u32], position: u32) -> Result<Mt19937> {
        ensure!(
            words.len() == STATE_WORDS,
            InvalidInput,
            "an MT19937 key has {STATE_WORDS} words, not {}",
            words.len()
        );
        ensure!(
            position <= STATE_WORDS as u32,
            InvalidInput,
            "the MT19937 position {position} is past {STATE_WORDS}"
        );
        // Of the first word, only the top bit takes part in renewal. Rejection loops could spin for
        // ever on a state that renews to zeros.
        let is_alive = words[0] & TOP_BIT != 0 || words[1..].iter().any(|&word| word != 0);
        ensure!(
            is_alive,
            InvalidInput,
            "the MT19937 key is all zeros, so it would only ever draw zero"
        );

        Ok(Mt19937 {
            words: Box::new(std::array::from_fn(|index| words[index])),
            position: position as usize,
        })
    }

    pub(super) fn words(&self) -> &[u32; STATE_WORDS] {
        &self.words
    }

    pub(super) fn position(&self) -> u32 {
        self.position as u32
    }

    /// "genrand_res53": a real in `[0, 1)`, from 27 bits of one word and 26 of the next.
    pub(super) fn next_f64(&mut self) -> f64 {
        let high = u64::from(self.next_u32() >> 5);
        let low = u64::from(self.next_u32() >> 6);
        unit_f64((high << 26) | low)
    }

    #[cold]
    fn renew(&mut self, instructions: InstructionSet) {
        let words = &mut *self.words;
        instructions.run(
            #[inline(always)]
            || twist_all(words),
        );
        self.position = 0;
    }
}

impl Words for Mt19937 {
    #[inline]
    fn next_u32(&mut self) -> u32 {
        if self.position >= STATE_WORDS {
            self.renew(InstructionSet::best());
        }
        let word = self.words[self.position];
        self.position += 1;
        temper(word)
    }

    #[inline]
    fn next_u64(&mut self) -> u64 {
        // numpy and torch take the first word as the high half. A `Stream` does the opposite.
        let high = u64::from(self.next_u32());
        let low = u64::from(self.next_u32());
        (high << 32) | low
    }

    #[inline]
    fn next_words(&mut self, mut out: &mut [u32]) {
        while !out.is_empty() {
            // Renewal waits until a word is needed, so that the state ends as it does after single
            // draws.
            if self.position >= STATE_WORDS {
                self.renew(InstructionSet::best());
            }
            let count = out.len().min(STATE_WORDS - self.position);
            let (current, rest) = out.split_at_mut(count);
            for (drawn, &word) in current.iter_mut().zip(&self.words[self.position..]) {
                *drawn = temper(word);
            }
            self.position += count;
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

/// What seeding carries from one word to the next. The top bits are folded down first, since a
/// product carries bits only upwards.
fn spread(word: u32, multiplier: u32) -> u32 {
    (word ^ (word >> 30)).wrapping_mul(multiplier)
}

/// Seeding goes round the words from index 1. Word 0 takes a copy of the last, so that it can serve
/// as the word before word 1.
fn next_seeding_index(words: &mut [u32; STATE_WORDS], index: usize) -> usize {
    if index + 1 < STATE_WORDS {
        return index + 1;
    }
    words[0] = words[index];
    1
}

/// Replaces each word in turn. Where an index wraps round, it reads a word that is already new.
#[inline(always)]
fn twist_all(words: &mut [u32; STATE_WORDS]) {
    const LAST: usize = STATE_WORDS - 1;

    // Three stretches, so that no index needs a remainder and the loops vectorise. As `for` loops
    // they take half as many instructions again, in AVX-512 under Rust 1.95.
    (0..STATE_WORDS - FAR).for_each(|index| {
        words[index] = twist(words[index], words[index + 1], words[index + FAR]);
    });
    // From index 227 on, the far word wraps round to the front.
    (STATE_WORDS - FAR..LAST).for_each(|index| {
        let far_index = index + FAR - STATE_WORDS;
        words[index] = twist(words[index], words[index + 1], words[far_index]);
    });
    // For the last word, the neighbour wraps round too.
    words[LAST] = twist(words[LAST], words[0], words[FAR - 1]);
}

#[inline(always)]
fn twist(word: u32, neighbour: u32, far: u32) -> u32 {
    let joined = (word & TOP_BIT) | (neighbour & !TOP_BIT);
    // All ones or all zeros, which selects the matrix without a branch.
    let if_odd = (joined & 1).wrapping_neg();
    far ^ (joined >> 1) ^ (if_odd & TWIST_MATRIX)
}

#[inline(always)]
fn temper(mut word: u32) -> u32 {
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c_5680;
    word ^= (word << 15) & 0xefc6_0000;
    word ^ (word >> 18)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_example() {
        let mut twister = Mt19937::from_scalar(5489);
        assert_eq!(twister.next_u32(), 3_499_211_612);
        twister.next_words(&mut [0; 9_998]);
        assert_eq!(twister.next_u32(), 4_123_659_995);
    }

    /// The C++ standard requires this of `std::mt19937`.
    #[test]
    fn published_ten_thousandth_value_on_every_instruction_set() {
        for instructions in InstructionSet::available() {
            let mut twister = Mt19937::from_scalar(5489);
            for _ in 0..10_000usize.div_ceil(STATE_WORDS) {
                twister.renew(instructions);
            }
            let word = temper(twister.words[9_999 % STATE_WORDS]);
            assert_eq!(word, 4_123_659_995, "{instructions:?}");
        }
    }
}
