//! The runs between a packed batch and the context-parallel ranks' shares of it.
//!
//! A rank's share holds its [places](ZigZag::places) side by side, in their order.

use super::runs::{self, Run, Walk};
use crate::{Result, ZigZag};

/// The runs from the whole batch to the share of `rank`.
pub(crate) fn split_runs(zigzag: &ZigZag, rank: usize) -> Result<Vec<Run>> {
    let in_whole = zigzag.places(rank)?;
    let reader = Walk::over(&in_whole);
    let writer = Walk::over_first(zigzag.len_per_rank());

    let mut runs = Vec::new();
    runs::pair_up(&mut runs, 0, reader, writer);
    Ok(runs)
}

/// The runs to the whole batch from all the shares, where source `r` is the share of rank `r`.
pub(crate) fn join_runs(zigzag: &ZigZag) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for rank in 0..zigzag.ranks() {
        let in_whole = zigzag.places(rank)?;
        let reader = Walk::over_first(zigzag.len_per_rank());
        let writer = Walk::over(&in_whole);
        runs::pair_up(&mut runs, rank, reader, writer);
    }

    // The ranks' chunks interleave in the whole.
    runs::sort(&mut runs);
    Ok(runs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Layout;

    #[test]
    fn shares_join_into_the_whole() -> Result<()> {
        let zigzag = Layout::new(&[8, 0, 4])?.zigzag(2)?;
        let whole = b"abcdefghWXYZ";

        let first = runs::copy(&split_runs(&zigzag, 0)?, &[whole], 6, 1, b'.')?;
        let second = runs::copy(&split_runs(&zigzag, 1)?, &[whole], 6, 1, b'.')?;
        assert_eq!(first, b"abghWZ");
        assert_eq!(second, b"cdefXY");

        let joined = runs::copy(&join_runs(&zigzag)?, &[&first, &second], 12, 1, b'.')?;
        assert_eq!(joined, whole);
        Ok(())
    }
}
