//! `numpy.random.PCG64`, and its state.
//!
//! The engine is `rand_pcg`'s, which makes 64 bits at a time. numpy adds one thing. A draw of 32
//! bits takes the low half, and keeps the high half for the next such draw. Draws of 64 bits in
//! between leave that half waiting.

use std::fmt;

use rand_core::Rng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::seed_sequence::SeedSequence;
use crate::Result;
use crate::compat::words::Words;
use crate::error::ensure;

/// What a state calls this bit generator.
const NAME: &str = "PCG64";

/// numpy's `bit_generator.state` dictionary. With `serde_json` it reads and writes what
/// `json.dumps` does; parse the text directly, because a `serde_json::Value` cannot hold 128 bits.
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

#[derive(Clone, PartialEq, Eq)]
pub(super) struct BitGenerator {
    engine: Pcg64,
    /// The high half of the last 64 bits to be split. As in numpy, it stays in the state after it
    /// has been drawn.
    high_half: u32,
    /// Whether `high_half` is still to be drawn.
    is_half_waiting: bool,
}

impl BitGenerator {
    /// `PCG64(seed)`.
    pub(super) fn new(seed: &SeedSequence) -> BitGenerator {
        // Two numbers of 128 bits, each with its high half first.
        let halves: Vec<u128> = seed.generate_state_u64().take(4).map(u128::from).collect();
        let start = (halves[0] << 64) | halves[1];
        let stream = (halves[2] << 64) | halves[3];
        BitGenerator {
            // `Pcg64::new` turns these two into an increment and a state exactly as numpy does.
            engine: Pcg64::new(start, stream),
            high_half: 0,
            is_half_waiting: false,
        }
    }

    /// Continues from an exported state, unless PCG64 cannot be in it.
    pub(super) fn from_state(state: &GeneratorState) -> Result<BitGenerator> {
        let name = &state.bit_generator;
        ensure!(
            name == NAME,
            InvalidInput,
            "the state is for {name:?}, not for {NAME:?}"
        );
        let has_uint32 = state.has_uint32;
        ensure!(
            has_uint32 <= 1,
            InvalidInput,
            "has_uint32 is {has_uint32}, not 0 or 1"
        );

        // `rand_pcg` takes the increment without its lowest bit, and sets that bit itself. So an
        // even increment would silently become another generator's.
        let increment = state.state.inc;
        ensure!(
            increment % 2 == 1,
            InvalidInput,
            "PCG64's increment is always odd, but this one is {increment}"
        );
        Ok(BitGenerator {
            engine: Pcg64::from_state(state.state.state, increment >> 1),
            high_half: state.uinteger,
            is_half_waiting: has_uint32 == 1,
        })
    }

    pub(super) fn state(&self) -> GeneratorState {
        GeneratorState {
            bit_generator: NAME.into(),
            state: Pcg64State {
                state: self.engine.state(),
                // `rand_pcg` gives the increment without its lowest bit, which numpy's state
                // includes.
                inc: (self.engine.stream() << 1) | 1,
            },
            has_uint32: self.is_half_waiting.into(),
            uinteger: self.high_half,
        }
    }

    /// Draws 64 bits, keeps their high half and returns the low one.
    #[inline]
    fn split_next(&mut self) -> u32 {
        let both = self.engine.next_u64();
        self.high_half = (both >> 32) as u32;
        both as u32
    }
}

impl Words for BitGenerator {
    #[inline]
    fn next_u32(&mut self) -> u32 {
        if self.is_half_waiting {
            self.is_half_waiting = false;
            return self.high_half;
        }
        self.is_half_waiting = true;
        self.split_next()
    }

    #[inline]
    fn next_u64(&mut self) -> u64 {
        self.engine.next_u64()
    }

    #[inline]
    fn next_words(&mut self, mut out: &mut [u32]) {
        // A half left by an earlier draw goes out first.
        if self.is_half_waiting && !out.is_empty() {
            out[0] = self.next_u32();
            out = &mut out[1..];
        }

        // With no half waiting, both halves of a draw go out together and nothing is tested.
        let (pairs, odd_one) = out.as_chunks_mut::<2>();
        for pair in pairs {
            let low_half = self.split_next();
            *pair = [low_half, self.high_half];
        }
        // An odd count leaves a high half waiting, as single draws would.
        if let [word] = odd_one {
            *word = self.next_u32();
        }
    }
}

// `rand_pcg`'s own `Debug` shows nothing of the state.
impl fmt::Debug for BitGenerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.state().fmt(f)
    }
}
