//! A softmax over scores that arrive in blocks, so that they never all exist at once.
//!
//! A block has a line for each key and a column for each query. The softmax runs down the columns,
//! so every step treats a whole line alike, and vectorises with no sum across lanes.
//!
//! Each column keeps its greatest score so far, and the sum of `exp(score - greatest)`. When a
//! block raises the greatest, what has been added so far shrinks by `exp(old - new)`. This is
//! Milakov and Gimelshein's online softmax, which FlashAttention uses too. For one query whose
//! scores are `ln 1` in one block and `ln 4` in the next, with the values 10 and 20:
//!
//! ```text
//! after block   greatest   sum                 weighted values
//! 1             ln 1       1                   10
//! 2             ln 4       1 / 4 + 1 = 1.25    10 / 4 + 20 = 22.5      the mean is 18
//! ```

use pulp::Simd;

use super::Real;
use super::matrix::Matrix;
use super::product::{Left, add_product};

/// Free: the keys in a block. It decides the order of sums, and so last bits.
pub(super) const BLOCK_KEYS: usize = 96;

/// What turns one query's scores into its weights.
///
/// The two are kept apart, and not as one logarithm, since a large greatest score would round the
/// sum away.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Normaliser<T> {
    pub(super) greatest: T,
    /// Of `exp(score - greatest)`.
    pub(super) sum: T,
}

impl<T: Real> Normaliser<T> {
    /// For a query that has seen no key. The greatest is finite, since the difference of two
    /// infinities would be NaN.
    pub(super) fn empty() -> Normaliser<T> {
        Normaliser {
            greatest: T::min_value(),
            sum: T::zero(),
        }
    }

    /// The logarithm of the weight that this score gets.
    pub(super) fn log_weight(self, score: T) -> T {
        (score - self.greatest) - self.sum.ln()
    }
}

/// The softmax of each column, over the blocks so far.
pub(super) struct RunningSoftmax<T> {
    greatest: Vec<T>,
    sums: Vec<T>,
    /// The last block's share of the sums.
    block_sums: Vec<T>,
    /// By how much the last block shrank what came before it.
    shrinkage: Vec<T>,
    /// `[value_dim, columns]`: the values, weighted by `exp(score - greatest)`.
    weighted: Matrix<T>,
}

impl<T: Real> RunningSoftmax<T> {
    pub(super) fn new() -> RunningSoftmax<T> {
        RunningSoftmax {
            greatest: Vec::new(),
            sums: Vec::new(),
            block_sums: Vec::new(),
            shrinkage: Vec::new(),
            weighted: Matrix::new(),
        }
    }

    /// Forgets all blocks. With a `value_dim` of 0, only the normalisers are found.
    #[inline(always)]
    pub(super) fn restart(&mut self, value_dim: usize, width: usize) {
        let empty = Normaliser::empty();
        self.greatest.clear();
        self.greatest.resize(width, empty.greatest);
        self.sums.clear();
        self.sums.resize(width, empty.sum);
        self.weighted.clear(value_dim, width);
    }

    /// Takes in `scores` `[keys, columns]`, which it overwrites, and `values` `[keys, value_dim]`.
    #[inline(always)]
    pub(super) fn add_block<S: Simd>(
        &mut self,
        simd: S,
        scores: &mut Matrix<T>,
        values: &Matrix<T>,
    ) {
        self.raise_greatest(scores);

        // Most of a vocabulary is so unlikely that each token alone would be rounded away beside
        // the likeliest. So a block is added up by itself first.
        self.block_sums.clear();
        self.block_sums.resize(self.sums.len(), T::zero());
        for key in 0..scores.lines() {
            let columns = self.greatest.iter().zip(&mut self.block_sums);
            for (score, (&greatest, sum)) in scores.line_mut(key).iter_mut().zip(columns) {
                *score = (*score - greatest).exp_of_negative();
                *sum += *score;
            }
        }
        for (sum, &block_sum) in self.sums.iter_mut().zip(&self.block_sums) {
            *sum += block_sum;
        }

        let lines = 0..self.weighted.lines();
        let values = Left::Transposed(values);
        add_product(simd, values, scores, &mut self.weighted, lines);
    }

    /// Finds each column's new greatest score, and shrinks the sums to match it.
    #[inline(always)]
    fn raise_greatest(&mut self, scores: &Matrix<T>) {
        self.shrinkage.clone_from(&self.greatest);
        // `max` passes over a NaN, which then shows in the exponentials.
        for key in 0..scores.lines() {
            for (greatest, &score) in self.greatest.iter_mut().zip(scores.line(key)) {
                *greatest = greatest.max(score);
            }
        }
        for (shrinkage, &greatest) in self.shrinkage.iter_mut().zip(&self.greatest) {
            *shrinkage = (*shrinkage - greatest).exp_of_negative();
        }

        multiply_each(&mut self.sums, &self.shrinkage);
        for line in 0..self.weighted.lines() {
            multiply_each(self.weighted.line_mut(line), &self.shrinkage);
        }
    }

    #[inline(always)]
    pub(super) fn normaliser(&self, column: usize) -> Normaliser<T> {
        Normaliser {
            greatest: self.greatest[column],
            sum: self.sums[column],
        }
    }

    /// Adds the mean of the values under a column's weights to `output`.
    #[inline(always)]
    pub(super) fn add_mean_to(&self, column: usize, output: &mut [T]) {
        let factor = self.sums[column].recip();
        self.weighted.add_column_to(column, factor, output);
    }
}

/// The softmax of each column once more, in a backward pass, when the normalisers are known.
pub(super) struct KnownSoftmax<T> {
    greatest: Vec<T>,
    /// One over each sum.
    factors: Vec<T>,
}

impl<T: Real> KnownSoftmax<T> {
    pub(super) fn new() -> KnownSoftmax<T> {
        KnownSoftmax {
            greatest: Vec::new(),
            factors: Vec::new(),
        }
    }

    /// Forgets all columns.
    #[inline(always)]
    pub(super) fn restart(&mut self) {
        self.greatest.clear();
        self.factors.clear();
    }

    #[inline(always)]
    pub(super) fn push_column(&mut self, normaliser: Normaliser<T>) {
        self.greatest.push(normaliser.greatest);
        self.factors.push(normaliser.sum.recip());
    }

    /// Turns `scores` `[keys, columns]` into their weights.
    #[inline(always)]
    pub(super) fn apply(&self, scores: &mut Matrix<T>) {
        for key in 0..scores.lines() {
            let columns = self.greatest.iter().zip(&self.factors);
            for (score, (&greatest, &factor)) in scores.line_mut(key).iter_mut().zip(columns) {
                *score = (*score - greatest).exp_of_negative() * factor;
            }
        }
    }
}

#[inline(always)]
pub(super) fn multiply_each<T: Real>(values: &mut [T], factors: &[T]) {
    for (value, &factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
}

#[cfg(test)]
mod tests {
    use pulp::Scalar;

    use super::super::product::width_for;
    use super::*;

    #[test]
    fn the_worked_example_has_a_mean_of_18() {
        let width = width_for::<f64, Scalar>(1);
        let mut softmax = RunningSoftmax::new();
        softmax.restart(1, width);
        for (score, value) in [(1f64.ln(), 10.0), (4f64.ln(), 20.0)] {
            let mut scores = Matrix::new();
            scores.clear(1, width);
            scores.set_column(0, &[score], 1.0);
            let mut values = Matrix::new();
            values.copy_lines(&[value], 1, 1, 1);
            softmax.add_block(Scalar::new(), &mut scores, &values);
        }

        let mut mean = [0.0];
        softmax.add_mean_to(0, &mut mean);
        assert!((softmax.normaliser(0).sum - 1.25).abs() < 1e-12);
        assert!((mean[0] - 18.0).abs() < 1e-12);
    }
}
