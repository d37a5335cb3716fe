//! The figures of a packing.

use super::{Oversize, Packer};
use crate::{Error, ErrorKind, Result};

/// The figures of a packing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The tokens that a pack can hold.
    pub capacity: u64,
    /// The sequences given, whatever became of them.
    pub sequences: u64,
    /// The real tokens in the packs, without alignment.
    pub tokens: u64,
    /// The number of packs.
    pub packs: u64,
    /// No packing of the same pieces under the same limits has fewer packs than this.
    pub lower_bound: u64,
    /// The sequences that were cut into pieces.
    pub cut: u64,
    /// The sequences that were truncated.
    pub truncated: u64,
    /// The sequences that were dropped.
    pub dropped: u64,
    /// The tokens lost by truncating and dropping.
    pub lost_tokens: u64,
    /// The sequences and pieces in the packs: the rows that padding alone would take.
    pub pieces: u64,
}

impl Summary {
    pub(super) fn new(capacity: usize) -> Summary {
        let [
            sequences,
            tokens,
            packs,
            lower_bound,
            cut,
            truncated,
            dropped,
            lost_tokens,
            pieces,
        ] = [0; 9];
        let capacity = capacity as u64;
        Summary {
            capacity,
            sequences,
            tokens,
            packs,
            lower_bound,
            cut,
            truncated,
            dropped,
            lost_tokens,
            pieces,
        }
    }

    /// The share of the packs' places that hold real tokens; 1 when there are no packs.
    pub fn efficiency(&self) -> f64 {
        if self.packs == 0 {
            1.0
        } else {
            self.tokens as f64 / (self.packs as f64 * self.capacity as f64)
        }
    }

    /// Counts `count` rows of `len` tokens, the first being `row`, and hands their pieces to `add` as a length in
    /// units and a count. On an error nothing is counted.
    pub(super) fn count(
        &mut self,
        packer: &Packer,
        row: u64,
        len: usize,
        count: u64,
        mut add: impl FnMut(u32, u64),
    ) -> Result<()> {
        let (longest, oversize) = (packer.longest(), len > packer.longest());
        let kept = if oversize {
            packer.kept(row, len)?
        } else {
            len
        };
        // No other figure grows faster than the sequences and the tokens together.
        let seen =
            u128::from(self.sequences) + u128::from(self.tokens) + u128::from(self.lost_tokens);
        if seen + u128::from(count) * (len as u128 + 1) > u64::MAX.into() {
            let message = format!(
                "with {count} more rows of {len} tokens, the sequences and tokens pass 2^64"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        self.sequences += count;
        self.tokens += kept as u64 * count;
        self.lost_tokens += (len - kept) as u64 * count;
        match packer.oversize {
            Oversize::Cut if oversize => self.cut += count,
            Oversize::Truncate if oversize => self.truncated += count,
            Oversize::Drop if oversize => self.dropped += count,
            _ => {}
        }
        for (len, each) in [
            (longest, kept / longest),
            (kept % longest, usize::from(kept % longest > 0 || len == 0)),
        ] {
            if each > 0 && count > 0 {
                self.pieces += each as u64 * count;
                add(packer.units(len), each as u64 * count);
            }
        }
        Ok(())
    }
}
