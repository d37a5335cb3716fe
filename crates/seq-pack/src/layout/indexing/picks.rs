//! Which row of which batch each row of a result is.
//!
//! Selecting, joining and restoring rows differ only in their list of [`Pick`]s. No list may name
//! a row twice, because [runs](super::runs) may not read a place twice. A selection that repeats
//! rows is therefore made through [`Layers`].

use super::runs::Run;

/// One row of one of several batches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pick {
    pub(crate) batch: usize,
    /// The row's index in that batch.
    pub(crate) row: usize,
}

/// These rows of a single batch.
pub(crate) fn of_one_batch(rows: impl IntoIterator<Item = usize>) -> Vec<Pick> {
    rows.into_iter().map(|row| Pick { batch: 0, row }).collect()
}

/// Every row of batches with these numbers of rows, one batch after another.
pub(crate) fn of_all_batches(row_counts: impl IntoIterator<Item = usize>) -> Vec<Pick> {
    let mut picks = Vec::new();
    for (batch, row_count) in row_counts.into_iter().enumerate() {
        picks.extend((0..row_count).map(|row| Pick { batch, row }));
    }
    picks
}

/// The picks that put a batch of `row_count` rows together again from `parts`, which list each
/// of its rows once.
pub(crate) fn restoring<'a>(
    parts: impl IntoIterator<Item = &'a [usize]>,
    row_count: usize,
) -> Vec<Pick> {
    // No default survives, since every row is in some part.
    let mut picks = vec![Pick::default(); row_count];
    for (part, rows) in parts.into_iter().enumerate() {
        for (index_in_part, &row) in rows.iter().enumerate() {
            picks[row] = Pick {
                batch: part,
                row: index_in_part,
            };
        }
    }
    picks
}

/// The runs that carry out `picks` on a per-row tensor, in which each row has one place.
pub(crate) fn per_row_runs(picks: &[Pick]) -> Vec<Run> {
    let mut runs = Vec::with_capacity(picks.len());
    for (row, pick) in picks.iter().enumerate() {
        runs.push(Run {
            source: pick.batch,
            from: pick.row,
            to: row,
            len: 1,
        });
    }
    runs
}

/// A selection of rows, made in two stages so that neither reads a row twice.
///
/// Layer 0 has the first use of each row, layer 1 the second, and so on. Each layer is copied out
/// of the batch on its own, and the selection is then picked from those copies.
///
/// ```text
/// selection   1 0 1 1
/// layer 0     1 0
/// layer 1         1
/// layer 2           1
/// ```
pub(crate) struct Layers {
    /// The rows in each layer. There is always one layer, even for an empty selection.
    pub(crate) rows: Vec<Vec<usize>>,
    /// The selection, with the layers as its batches.
    pub(crate) picks: Vec<Pick>,
}

impl Layers {
    /// The layers for `selection`, whose rows are all below `row_count`.
    pub(crate) fn new(selection: &[usize], row_count: usize) -> Layers {
        let mut uses = vec![0; row_count];
        let mut rows = vec![Vec::new()];
        let mut picks = Vec::with_capacity(selection.len());
        for &row in selection {
            let layer = uses[row];
            uses[row] += 1;
            // A row reaches a layer only after all those before it, so at most one is missing.
            if layer == rows.len() {
                rows.push(Vec::new());
            }

            picks.push(Pick {
                batch: layer,
                row: rows[layer].len(),
            });
            rows[layer].push(row);
        }
        Layers { rows, picks }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(batch: usize, row: usize) -> Pick {
        Pick { batch, row }
    }

    #[test]
    fn each_repeat_of_the_worked_example_has_a_layer() {
        let layers = Layers::new(&[1, 0, 1, 1], 2);
        assert_eq!(layers.rows, [vec![1, 0], vec![1], vec![1]]);
        assert_eq!(
            layers.picks,
            [pick(0, 0), pick(0, 1), pick(1, 0), pick(2, 0)]
        );
    }

    #[test]
    fn restoring_finds_each_row_in_its_part() {
        let picks = restoring([&[0, 2][..], &[1], &[]], 3);
        assert_eq!(picks, [pick(0, 0), pick(1, 0), pick(0, 1)]);
        assert_eq!(per_row_runs(&picks)[2], Run::new(0, 1, 2, 1));
    }

    #[test]
    fn batches_are_picked_in_order() {
        assert_eq!(of_one_batch([2, 0]), [pick(0, 2), pick(0, 0)]);
        assert_eq!(
            of_all_batches([2, 0, 1]),
            [pick(0, 0), pick(0, 1), pick(2, 0)]
        );
    }
}
