//! Slow and plain ways to check a packing or a plan, which share no code with the crate.

use std::ops::Range;

use seq_pack::{Oversize, Packer, Packing, Piece};

/// The policies under which no row is refused.
pub(crate) const POLICIES: [Oversize; 3] = [Oversize::Cut, Oversize::Truncate, Oversize::Drop];

/// A packer's options, where a test can read them.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Options {
    pub(crate) capacity: usize,
    pub(crate) align: usize,
    pub(crate) max_sequences: usize,
    pub(crate) oversize: Oversize,
}

impl Options {
    pub(crate) fn packer(&self) -> Packer {
        Packer::new(self.capacity)
            .align(self.align)
            .max_sequences(self.max_sequences)
            .oversize(self.oversize)
    }

    /// Checks that the packs keep to their limits, and hold just what the policy keeps. Returns the
    /// number of their tokens.
    #[track_caller]
    pub(crate) fn check(&self, packs: &[Vec<Piece>], lens: &[usize]) -> u64 {
        let mut found = Vec::new();
        for pack in packs {
            let mut load = 0;
            for piece in pack {
                let tokens = tokens_of(piece, lens);
                load += tokens.len().next_multiple_of(self.align);
                found.push((piece.row, tokens));
            }
            assert!(load <= self.capacity);
            assert!((1..=self.max_sequences).contains(&pack.len()));
        }

        found.sort_unstable_by_key(|(row, tokens)| (*row, tokens.start));
        assert_eq!(found, self.expected_pieces(lens));
        found.iter().map(|(_, tokens)| tokens.len() as u64).sum()
    }

    /// The row and the tokens of every piece, in order.
    fn expected_pieces(&self, lens: &[usize]) -> Vec<(u64, Range<usize>)> {
        let longest = self.capacity / self.align * self.align;
        let mut pieces = Vec::new();
        for (row, &len) in (0..).zip(lens) {
            if len <= longest {
                pieces.push((row, 0..len));
            } else if self.oversize == Oversize::Truncate {
                pieces.push((row, 0..longest));
            } else if self.oversize == Oversize::Cut {
                for start in (0..len).step_by(longest) {
                    pieces.push((row, start..len.min(start + longest)));
                }
            }
        }
        pieces
    }
}

/// The pieces of each pack.
pub(crate) fn pieces(packing: &Packing) -> Vec<Vec<Piece>> {
    packing.iter().map(|pack| pack.pieces().collect()).collect()
}

/// Which of its row's tokens a piece has.
pub(crate) fn tokens_of(piece: &Piece, lens: &[usize]) -> Range<usize> {
    let whole_row = 0..lens[piece.row as usize];
    piece.range.clone().unwrap_or(whole_row)
}

/// The fewest parts that `lens` can be dealt into, by trying every subset. A set of rows is a
/// number with a bit for each.
pub(crate) fn fewest_parts(lens: &[usize], fits: impl Fn(&[usize]) -> bool) -> usize {
    let all_rows = (1 << lens.len()) - 1;
    let fitting: Vec<usize> = (1..=all_rows)
        .filter(|&set| fits(&lens_in(set, lens)))
        .collect();

    // A set needs one part that fits, and then the fewest for a smaller set.
    let mut fewest = vec![0];
    for set in 1..=all_rows {
        let subsets = fitting.iter().filter(|&&part| part & set == part);
        let fewest_for_rest = subsets.map(|part| fewest[set ^ part]).min().unwrap();
        fewest.push(1 + fewest_for_rest);
    }
    fewest[all_rows]
}

fn lens_in(set: usize, lens: &[usize]) -> Vec<usize> {
    let rows = (0..lens.len()).filter(|row| (set >> row) & 1 == 1);
    rows.map(|row| lens[row]).collect()
}
