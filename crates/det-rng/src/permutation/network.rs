//! The bijection behind a long permutation.

use crate::Key;
use crate::chacha::{self, Domain};

/// A Feistel network on a grid of `rows` by 2^`column_bits` numbers.
///
/// The rows are not rounded up to a power of two, so fewer than one row of numbers lies outside the length and cycle
/// walking is rare. Rounds add rather than xor, which reaches the odd permutations too.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Network {
    rows: u32,
    column_bits: u32,
    /// Four words for each double round: two to move along a column, two to move along a row.
    keys: [[u32; 4]; 8],
    double_rounds: usize,
}

impl Network {
    pub(super) fn new(key: Key, len: u64) -> Network {
        let column_bits = (u64::BITS - (len - 1).leading_zeros()).div_ceil(2);
        let blocks = [1, 2]
            .map(|part| chacha::block(&chacha::input(key.words(), len, part, Domain::Permutation)));
        Network {
            rows: len.div_ceil(1 << column_bits) as u32,
            column_bits,
            keys: std::array::from_fn(|round| blocks.as_flattened().as_chunks().0[round]),
            // Two positions in one row stay in one row with a chance of 1 / rows each double round.
            double_rounds: if len < 1 << 16 { 8 } else { 4 },
        }
    }

    #[inline(always)]
    fn column_mask(&self) -> u32 {
        u32::MAX >> (32 - self.column_bits)
    }

    #[inline(always)]
    fn row_shift(&self, column: u32, keys: &[u32; 4]) -> u32 {
        ((u64::from(mix(column, keys[0], keys[1])) * u64::from(self.rows)) >> 32) as u32
    }

    #[inline(always)]
    fn column_shift(&self, row: u32, keys: &[u32; 4]) -> u32 {
        mix(row, keys[2], keys[3]) >> (32 - self.column_bits)
    }

    /// `(row + shift) % rows`. There are at most 2^31 rows, so the sum fits.
    #[inline(always)]
    fn add_rows(&self, row: u32, shift: u32) -> u32 {
        let sum = row.wrapping_add(shift);
        sum.min(sum.wrapping_sub(self.rows))
    }

    #[inline(always)]
    pub(super) fn forward_lanes<const N: usize>(&self, start: u64, values: &mut [u64; N]) {
        let (mut rows, mut columns) = ([0; N], [0; N]);
        for lane in 0..N {
            let x = start.wrapping_add(lane as u64);
            (rows[lane], columns[lane]) = (
                (x >> self.column_bits) as u32,
                x as u32 & self.column_mask(),
            );
        }
        for keys in &self.keys[..self.double_rounds] {
            for lane in 0..N {
                rows[lane] = self.add_rows(rows[lane], self.row_shift(columns[lane], keys));
            }
            for lane in 0..N {
                columns[lane] = columns[lane].wrapping_add(self.column_shift(rows[lane], keys))
                    & self.column_mask();
            }
        }
        for lane in 0..N {
            values[lane] = u64::from(rows[lane]) << self.column_bits | u64::from(columns[lane]);
        }
    }

    pub(super) fn forward(&self, x: u64) -> u64 {
        let mut value = [0];
        self.forward_lanes(x, &mut value);
        value[0]
    }

    pub(super) fn backward(&self, x: u64) -> u64 {
        let (mut row, mut column) = (
            (x >> self.column_bits) as u32,
            x as u32 & self.column_mask(),
        );
        for keys in self.keys[..self.double_rounds].iter().rev() {
            column = column.wrapping_sub(self.column_shift(row, keys)) & self.column_mask();
            row = self.add_rows(row, self.rows - self.row_shift(column, keys));
        }
        u64::from(row) << self.column_bits | u64::from(column)
    }
}

/// The round function. Only its high bits are used.
#[inline(always)]
fn mix(x: u32, first_key: u32, second_key: u32) -> u32 {
    let x = (x ^ first_key).wrapping_mul(0x9e37_79b1);
    (x ^ x >> 15 ^ second_key).wrapping_mul(0x85eb_ca6b)
}
