//! The next few samples of each source, kept from one batch for the next.
//!
//! A batch of a large mixture takes only a few samples from each source. Setting up a source's
//! permutation costs far more than those, and it computes a block of values as quickly as one. So
//! each block is kept until the source has gone past it. This decides no value.

use std::ops::Range;

use super::sources::Sources;

/// Free: the samples in a block.
const BLOCK_LEN: u64 = 64;

/// Free: the most blocks, which take about 0.9 MB. Further sources go without.
const MAX_BLOCKS: usize = 1536;

/// A block for each source, as far as there is room.
#[derive(Default)]
pub(super) struct ReadAhead {
    blocks: Vec<Block>,
}

/// Consecutive samples of one pass over one source.
#[derive(Clone, Default)]
pub(super) struct Block {
    /// The source's counts that the samples stand at.
    pub(super) counts: Range<u64>,
    pub(super) pass: u64,
    /// Indices within the source.
    pub(super) samples: Vec<usize>,
}

impl Block {
    /// Reads up to `len` samples of a source from the one at `count` on, within that one's pass.
    pub(super) fn read(&mut self, sources: &Sources, source: usize, count: u64, len: u64) {
        let source_len = sources.dataset(source).len;
        let first = count % source_len;
        let len = len.min(source_len - first);

        // The block counts as empty until it is whole, so a panic leaves nothing wrong in it.
        self.counts = 0..0;
        self.pass = count / source_len;
        self.samples.clear();
        let pass = sources.pass(source, self.pass);
        pass.append(first..first + len, &mut self.samples);
        self.counts = count..count + len;
    }
}

impl ReadAhead {
    /// Whether a source has a block, and a run of `len` samples is short enough to gain from it.
    pub(super) fn suits(source: usize, len: usize) -> bool {
        source < MAX_BLOCKS && (len as u64) < BLOCK_LEN
    }

    /// A block that holds a source's sample at `count`.
    #[inline]
    pub(super) fn block(&mut self, sources: &Sources, source: usize, count: u64) -> &Block {
        if self.blocks.is_empty() {
            self.blocks = vec![Block::default(); sources.count().min(MAX_BLOCKS)];
        }
        let block = &mut self.blocks[source];
        if !block.counts.contains(&count) {
            block
                .samples
                .reserve_exact(BLOCK_LEN as usize - block.samples.len());
            block.read(sources, source, count, BLOCK_LEN);
        }
        block
    }
}

impl std::fmt::Debug for ReadAhead {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ReadAhead").finish_non_exhaustive()
    }
}
