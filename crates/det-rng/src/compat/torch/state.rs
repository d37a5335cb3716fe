//! The state of torch's CPU generator, and the bytes that `get_state()` makes of it.
//!
//! Those bytes are a C struct, in little-endian order:
//!
//! | Bytes | Field | Content |
//! |---|---|---|
//! | 8 | | the seed |
//! | 4 | `left` | one more than the twister's unused words |
//! | 4 | `seeded` | not zero |
//! | 8 | `next` | the twister's position |
//! | 624 × 8 | | the twister's words, each widened to 64 bits |
//! | 40 | | cached normals |
//!
//! So `left` and `next` say the same thing, except in a freshly seeded generator. There `left` is 1
//! and `next` is 0, although the words count as used up. The position is therefore read from
//! `left`.

use crate::Result;
use crate::compat::mt19937::{Mt19937, STATE_WORDS};
use crate::error::ensure;

// Where each field starts.
const SEED_AT: usize = 0;
const LEFT_AT: usize = 8;
const SEEDED_AT: usize = 12;
const NEXT_AT: usize = 16;
const WORDS_AT: usize = 24;
const NORMALS_AT: usize = WORDS_AT + size_of::<u64>() * STATE_WORDS;

const NORMALS_LEN: usize = 40;
const STATE_LEN: usize = NORMALS_AT + NORMALS_LEN;

/// What `left` and the twister's position always add up to.
const LEFT_PLUS_POSITION: u32 = STATE_WORDS as u32 + 1;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct State {
    seed: u64,
    twister: Mt19937,
    /// `next` as it was seeded or imported. The first draw clears this, and from then on `next` is
    /// the twister's position.
    undrawn_next: Option<u64>,
    /// Nothing here draws normals, so these are only carried from an import to an export.
    cached_normals: [u8; NORMALS_LEN],
}

impl State {
    /// The state after `manual_seed(seed)`.
    pub(super) fn seeded(seed: u64) -> State {
        State {
            seed,
            // torch records all 64 bits of the seed, but seeds the twister with the low 32.
            twister: Mt19937::from_scalar(seed as u32),
            undrawn_next: Some(0),
            cached_normals: [0; NORMALS_LEN],
        }
    }

    /// Reads the bytes of `get_state()`, unless torch cannot be in that state.
    pub(super) fn from_bytes(bytes: &[u8]) -> Result<State> {
        ensure!(
            bytes.len() == STATE_LEN,
            InvalidInput,
            "a torch CPU state has {STATE_LEN} bytes, not {}; \
             save `get_state().numpy().tobytes()` of a CPU generator",
            bytes.len()
        );

        // The next three checks are torch's own.
        let left = i32::from_le_bytes(field(bytes, LEFT_AT));
        ensure!(
            (1..=STATE_WORDS as i32).contains(&left),
            InvalidInput,
            "the torch state's `left` is {left}, not 1 to {STATE_WORDS}"
        );
        let seeded = i32::from_le_bytes(field(bytes, SEEDED_AT));
        ensure!(
            seeded != 0,
            InvalidInput,
            "the torch state is marked as not seeded"
        );
        let next = u64::from_le_bytes(field(bytes, NEXT_AT));
        ensure!(
            next <= STATE_WORDS as u64,
            InvalidInput,
            "the torch state's `next` is {next}, which is past {STATE_WORDS}"
        );

        let words = narrow_words(&bytes[WORDS_AT..NORMALS_AT])?;
        // `left` is from 1 to 624, so the position is from 624 down to 1.
        let position = LEFT_PLUS_POSITION - left as u32;
        Ok(State {
            seed: u64::from_le_bytes(field(bytes, SEED_AT)),
            twister: Mt19937::from_state(&words, position)?,
            undrawn_next: Some(next),
            cached_normals: field(bytes, NORMALS_AT),
        })
    }

    /// The bytes of `get_state()`.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let position = self.twister.position();
        let left = LEFT_PLUS_POSITION - position;
        let seeded = 1i32;
        let next = self.undrawn_next.unwrap_or(position.into());

        let mut bytes = Vec::with_capacity(STATE_LEN);
        bytes.extend(self.seed.to_le_bytes());
        bytes.extend(left.to_le_bytes());
        bytes.extend(seeded.to_le_bytes());
        bytes.extend(next.to_le_bytes());
        for &word in self.twister.words() {
            bytes.extend(u64::from(word).to_le_bytes());
        }
        bytes.extend(self.cached_normals);
        bytes
    }

    pub(super) fn seed(&self) -> u64 {
        self.seed
    }

    /// The twister. Ask for it only when a draw is certain to follow, since this changes `next`.
    #[inline]
    pub(super) fn for_drawing(&mut self) -> &mut Mt19937 {
        self.undrawn_next = None;
        &mut self.twister
    }
}

/// The `LEN` bytes of a whole state from `start` on.
fn field<const LEN: usize>(state: &[u8], start: usize) -> [u8; LEN] {
    std::array::from_fn(|index| state[start + index])
}

/// The twister's words, from 8 bytes each.
fn narrow_words(bytes: &[u8]) -> Result<Vec<u32>> {
    let (fields, _) = bytes.as_chunks();
    let mut words = Vec::with_capacity(STATE_WORDS);
    for &field in fields {
        let wide = u64::from_le_bytes(field);
        ensure!(
            u32::try_from(wide).is_ok(),
            InvalidInput,
            "the torch state's key holds {wide}, which is over 32 bits"
        );
        words.push(wide as u32);
    }
    Ok(words)
}
