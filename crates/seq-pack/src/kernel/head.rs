//! The log-probability of each target, from hidden states and the head that would make the logits.
//!
//! Logits are made only for places with a target, a block of the vocabulary at a time, and are
//! forgotten at once. This is attention in disguise: a hidden state `h` is the query, and the
//! head's lines are both the keys and the values. With the softmax `p` and the target `t`,
//!
//! ```text
//! gradient of h           head[t] - sum(p[j] * head[j])
//! gradient of head[j]     ([j == t] - p[j]) * h
//! ```
//!
//! The sum in the first is attention's output, so the forward pass finds it on the way. A frozen
//! head then costs two products in all, as stored logits would. Only a head that is trained has its
//! logits made again.
//!
//! For `h = 0` and a head of the lines 2 and 4, both tokens are as likely. If the first is the
//! target, its log-probability is `-ln 2`, and the gradient of `h` is `2 - 3`.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::logits::Targets;
use super::matrix::Matrix;
use super::product::{Left, add_product, multiply, width_for};
use super::softmax::{BLOCK_KEYS, KnownSoftmax, Normaliser, RunningSoftmax, multiply_each};
use super::{Real, cut, vectorised};

/// Free: the most targets that are worked on at once. Each such tile reads the whole head. A target
/// has a column to itself, so this changes no bit.
const TILE_TARGETS: usize = 128;

/// Free: the fewest, where smaller tiles would keep more threads busy.
const LEAST_TILE_TARGETS: usize = 16;

/// Free: the lines of the head whose gradient is one task. Each task loads every hidden state.
const TASK_LINES: usize = 16 * BLOCK_KEYS;

/// Contiguous hidden states, the head, and the targets.
pub(crate) struct Head<'a, T> {
    /// `[places, dim]`
    pub(crate) hidden: &'a [T],
    /// `[vocabulary, dim]`
    pub(crate) head: &'a [T],
    pub(crate) dim: usize,
    pub(crate) targets: &'a Targets,
}

/// What the forward pass finds at a place that has a target.
pub(crate) struct Prediction<T> {
    place: usize,
    target: usize,
    logit: T,
    normaliser: Normaliser<T>,
    /// `[dim]`: the mean of the head's lines under the softmax. It is empty unless asked for.
    mean_line: Vec<T>,
}

impl<T: Real> Head<'_, T> {
    /// The log-probabilities `[places]`, which are 0 where there is no target. Preparing for
    /// [`Head::hidden_gradient`] doubles the work.
    pub(crate) fn forward(&self, for_hidden_gradient: bool) -> (Vec<T>, Vec<Prediction<T>>) {
        let mean_dim = if for_hidden_gradient { self.dim } else { 0 };
        let mut predictions = Vec::new();
        for (place, &target) in self.targets.iter().enumerate() {
            if let Some(target) = target {
                predictions.push(Prediction {
                    place,
                    target,
                    logit: T::zero(),
                    normaliser: Normaliser::empty(),
                    mean_line: vec![T::zero(); mean_dim],
                });
            }
        }

        let per_thread = predictions.len().div_ceil(rayon::current_num_threads());
        let tile_targets = per_thread.next_multiple_of(LEAST_TILE_TARGETS);
        let tile_targets = tile_targets.clamp(LEAST_TILE_TARGETS, TILE_TARGETS);
        predictions.par_chunks_mut(tile_targets).for_each(|tile| {
            vectorised(Predict {
                inputs: self,
                tile,
                mean_dim,
            });
        });

        let mut log_probs = vec![T::zero(); self.targets.len()];
        for prediction in &predictions {
            log_probs[prediction.place] = prediction.normaliser.log_weight(prediction.logit);
        }
        (log_probs, predictions)
    }

    /// `[places, dim]`, given the log-probabilities' gradient.
    pub(crate) fn hidden_gradient(&self, predictions: &[Prediction<T>], gradients: &[T]) -> Vec<T> {
        let dim = self.dim;
        let mut result = vec![T::zero(); self.hidden.len()];
        for prediction in predictions {
            let target_line = &self.head[prediction.target * dim..][..dim];
            let result = &mut result[prediction.place * dim..][..dim];
            for (index, result) in result.iter_mut().enumerate() {
                let difference = target_line[index] - prediction.mean_line[index];
                *result = difference * gradients[prediction.place];
            }
        }
        result
    }

    /// `[vocabulary, dim]`, given the log-probabilities' gradient.
    pub(crate) fn head_gradient(&self, predictions: &[Prediction<T>], gradients: &[T]) -> Vec<T> {
        let mut result = vec![T::zero(); self.head.len()];
        let tasks = result.par_chunks_mut(TASK_LINES * self.dim).enumerate();
        tasks.for_each(|(task, result)| {
            vectorised(Differentiate {
                inputs: self,
                predictions,
                gradients,
                first_line: task * TASK_LINES,
                result,
            });
        });
        result
    }

    #[inline(always)]
    fn state(&self, prediction: &Prediction<T>) -> &[T] {
        &self.hidden[prediction.place * self.dim..][..self.dim]
    }

    /// Makes `states` `[dim, tile]`.
    #[inline(always)]
    fn load_states<S: Simd>(&self, tile: &[Prediction<T>], states: &mut Matrix<T>) {
        states.clear(self.dim, width_for::<T, S>(tile.len()));
        for (column, prediction) in tile.iter().enumerate() {
            states.set_column(column, self.state(prediction), T::one());
        }
    }

    /// Makes `block` `[lines, dim]`, from the head's line `first` on.
    #[inline(always)]
    fn load_block(&self, first: usize, lines: usize, block: &mut Matrix<T>) {
        block.copy_lines(&self.head[first * self.dim..], self.dim, lines, self.dim);
    }
}

/// Completes one tile of predictions.
struct Predict<'a, T> {
    inputs: &'a Head<'a, T>,
    tile: &'a mut [Prediction<T>],
    mean_dim: usize,
}

impl<T: Real> WithSimd for Predict<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let inputs = self.inputs;
        let mut states = Matrix::new();
        let mut lines = Matrix::new();
        let mut logits = Matrix::new();
        let mut softmax = RunningSoftmax::new();
        inputs.load_states::<S>(self.tile, &mut states);
        softmax.restart(self.mean_dim, states.width());

        let vocabulary = inputs.head.len() / inputs.dim;
        for block in cut(0..vocabulary, BLOCK_KEYS) {
            inputs.load_block(block.start, block.len(), &mut lines);
            multiply(simd, &lines, &states, &mut logits);
            for (column, prediction) in self.tile.iter_mut().enumerate() {
                if block.contains(&prediction.target) {
                    prediction.logit = logits.line(prediction.target - block.start)[column];
                }
            }
            softmax.add_block(simd, &mut logits, &lines);
        }

        for (column, prediction) in self.tile.iter_mut().enumerate() {
            prediction.normaliser = softmax.normaliser(column);
            softmax.add_mean_to(column, &mut prediction.mean_line);
        }
    }
}

/// Writes the gradient of some of the head's lines.
struct Differentiate<'a, T> {
    inputs: &'a Head<'a, T>,
    predictions: &'a [Prediction<T>],
    /// Of the log-probabilities.
    gradients: &'a [T],
    first_line: usize,
    /// `[lines, dim]`
    result: &'a mut [T],
}

impl<T: Real> WithSimd for Differentiate<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let dim = self.inputs.dim;
        let mut sums = Matrix::new();
        sums.clear(self.result.len() / dim, width_for::<T, S>(dim));
        for tile in self.predictions.chunks(TILE_TARGETS) {
            self.add_tile(simd, tile, &mut sums);
        }
        for (line, result) in self.result.chunks_exact_mut(dim).enumerate() {
            result.copy_from_slice(&sums.line(line)[..dim]);
        }
    }
}

impl<T: Real> Differentiate<'_, T> {
    /// Adds one tile's share to `sums` `[lines, dim]`.
    #[inline(always)]
    fn add_tile<S: Simd>(&self, simd: S, tile: &[Prediction<T>], sums: &mut Matrix<T>) {
        let inputs = self.inputs;
        let mut states = Matrix::new();
        inputs.load_states::<S>(tile, &mut states);

        let mut state_lines = Matrix::new();
        let mut softmax = KnownSoftmax::new();
        let mut negated_gradients = Vec::with_capacity(tile.len());
        state_lines.clear(tile.len(), sums.width());
        for (line, prediction) in tile.iter().enumerate() {
            state_lines.set_line(line, inputs.state(prediction), T::one());
            softmax.push_column(prediction.normaliser);
            negated_gradients.push(-self.gradients[prediction.place]);
        }

        let mut lines = Matrix::new();
        // `[block, tile]`: the logits, then the softmax, and then the logits' gradient.
        let mut logits = Matrix::new();
        for block in cut(0..sums.lines(), BLOCK_KEYS) {
            let tokens = self.first_line + block.start..self.first_line + block.end;
            inputs.load_block(tokens.start, tokens.len(), &mut lines);
            multiply(simd, &lines, &states, &mut logits);
            softmax.apply(&mut logits);

            for (column, prediction) in tile.iter().enumerate() {
                if tokens.contains(&prediction.target) {
                    logits.line_mut(prediction.target - tokens.start)[column] -= T::one();
                }
            }
            for line in 0..block.len() {
                multiply_each(logits.line_mut(line), &negated_gradients);
            }
            add_product(simd, Left::Plain(&logits), &state_lines, sums, block);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_holds() {
        let inputs = Head {
            hidden: &[0f32],
            head: &[2.0, 4.0],
            dim: 1,
            targets: &[Some(0)],
        };
        let (log_probs, predictions) = inputs.forward(true);
        assert_eq!(log_probs, [-2f32.ln()]);
        assert_eq!(inputs.hidden_gradient(&predictions, &[1.0]), [-1.0]);
    }

    #[test]
    fn a_long_tail_of_unlikely_tokens_counts() {
        // Each token of the tail has less than half the last bit of the first one's weight.
        let mut head = vec![-34f32; 49_152];
        head[0] = -17.0;
        let tail = 49_151.0 * (-17f32).exp();
        let inputs = Head {
            hidden: &[1f32],
            head: &head,
            dim: 1,
            targets: &[Some(0)],
        };

        let (log_probs, predictions) = inputs.forward(true);
        assert!((log_probs[0] + tail.ln_1p()).abs() < 0.02 * tail);
        let gradient = inputs.hidden_gradient(&predictions, &[1.0])[0];
        assert!((gradient / 17.0 - tail / (1.0 + tail)).abs() < 0.04 * tail);
    }
}
