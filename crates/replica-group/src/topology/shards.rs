//! Which logical shards each rank holds.

use std::ops::Range;

use crate::error::ensure;
use crate::{MAX_RANKS, Result};

/// The shards of `rank` among `ranks`. Frozen.
///
/// The runs are contiguous and in the order of the ranks, and their lengths differ by at most one.
/// 8 shards on 3 ranks are `0..2`, `2..5` and `5..8`.
pub(crate) fn shards_of_rank(rank: usize, ranks: usize, shards: usize) -> Result<Range<usize>> {
    ensure!(
        shards <= MAX_RANKS,
        TooLarge,
        "{shards} shards are over the limit of {MAX_RANKS}"
    );
    ensure!(
        ranks <= shards,
        InvalidInput,
        "{ranks} ranks are more than the {shards} logical shards, so some would have nothing to do"
    );

    // The products take up to 48 bits.
    let start = rank as u64 * shards as u64 / ranks as u64;
    let end = (rank as u64 + 1) * shards as u64 / ranks as u64;
    Ok(start as usize..end as usize)
}
