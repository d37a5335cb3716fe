//! Log-probabilities from logits on a device, one block of places at a time.
//!
//! With a place's logits `z`, their greatest `m`, the sum `s` of `exp(z - m)` and the target `t`,
//! the log-probability is `z[t] - m - ln(s)`. Its gradient at `z[j]` is
//! `[j == t] - exp(z[j] - m) / s`. **Only `m` and `s` are kept**, and 16-bit logits are converted a
//! block at a time.
//!
//! A block starts and ends at a target, so a long prompt costs nothing. Each of its places is a
//! *line*. One with no target may hold anything, and so is read as zeros:
//!
//! ```text
//! has a target   0 0 1 0 1 1 0 0 0 1
//! blocks of 3        - - - =       -
//! ```

use std::ops::Range;

use candle_core::{DType, Tensor};

use crate::Result;
use crate::candle::device::{self, NO_PLACE};
use crate::candle::operation::{Backward, attach};
use crate::candle::tensor::working_dtype;
use crate::kernel::logits::Targets;

/// `[places]`, from contiguous `logits` `[places, vocabulary]`.
pub(super) fn log_probs(
    logits: &Tensor,
    targets: &Targets,
    block_elements: usize,
) -> Result<Tensor> {
    let mut operation = FromLogits::new(logits, targets, block_elements)?;
    let log_probs = operation.forward(&logits.detach())?;
    attach(log_probs, [logits], operation)
}

struct FromLogits {
    dtype: DType,
    blocks: Vec<Block>,
    /// For each place, its line if it has a target.
    line_of_place: Tensor,
    /// For each block. The forward pass leaves these for the backward pass.
    normalisers: Vec<Normaliser>,
}

struct Block {
    first_place: usize,
    /// `[lines]`: each line's place, if it has a target.
    places: Tensor,
    /// `[lines, 1]`: each line's target, or else token 0.
    tokens: Tensor,
}

/// `m` and `s`, each `[lines, 1]`.
struct Normaliser {
    greatest: Tensor,
    sum: Tensor,
}

impl FromLogits {
    fn new(logits: &Tensor, targets: &Targets, block_elements: usize) -> Result<FromLogits> {
        let most_lines = (block_elements / logits.dim(1)?).max(1);
        let spans = spans_of_blocks(targets, most_lines);

        // The logits' size has been checked, so places and tokens fit a `u32`.
        let mut line_of_place = vec![NO_PLACE; targets.len()];
        let mut places = Vec::new();
        let mut tokens = Vec::new();
        for place in spans.iter().cloned().flatten() {
            if let Some(token) = targets[place] {
                line_of_place[place] = places.len() as u32;
                places.push(place as u32);
                tokens.push(token as u32);
            } else {
                places.push(NO_PLACE);
                tokens.push(0);
            }
        }
        let [line_of_place, places, tokens] =
            device::upload_lists([line_of_place, places, tokens], logits.device())?;

        let mut blocks = Vec::with_capacity(spans.len());
        let mut first_line = 0;
        for span in spans {
            blocks.push(Block {
                first_place: span.start,
                places: places.narrow(0, first_line, span.len())?,
                tokens: tokens.narrow(0, first_line, span.len())?.unsqueeze(1)?,
            });
            first_line += span.len();
        }
        Ok(FromLogits {
            dtype: working_dtype(logits.dtype()),
            blocks,
            line_of_place,
            normalisers: Vec::new(),
        })
    }

    fn forward(&mut self, logits: &Tensor) -> Result<Tensor> {
        if self.blocks.is_empty() {
            return Ok(Tensor::zeros(logits.dim(0)?, self.dtype, logits.device())?);
        }

        let mut by_block = Vec::with_capacity(self.blocks.len());
        for block in &self.blocks {
            // Each step overwrites the one before, which frees it.
            let mut lines = self.read(logits, block)?;
            let greatest = lines.max_keepdim(1)?;
            lines = lines.broadcast_sub(&greatest)?;
            let at_targets = lines.gather(&block.tokens, 1)?;
            let sum = lines.exp()?.sum_keepdim(1)?;
            by_block.push((at_targets - sum.log()?)?);
            self.normalisers.push(Normaliser { greatest, sum });
        }
        let by_line = Tensor::cat(&by_block, 0)?.flatten_all()?;
        Ok(by_line.index_select(&self.line_of_place, 0)?)
    }

    /// `[lines, vocabulary]`, in the working dtype.
    fn read(&self, logits: &Tensor, block: &Block) -> Result<Tensor> {
        Ok(logits
            .index_select(&block.places, 0)?
            .to_dtype(self.dtype)?)
    }
}

impl Backward<1> for FromLogits {
    fn gradients(&self, [logits]: &[Tensor; 1], gradient: &Tensor) -> Result<[Option<Tensor>; 1]> {
        let gradient = gradient.detach().contiguous()?;
        let result = logits.zeros_like()?;
        for (block, Normaliser { greatest, sum }) in self.blocks.iter().zip(&self.normalisers) {
            // It is 0 for a line with no target, whatever the place's gradient is.
            let by_line = gradient.index_select(&block.places, 0)?.unsqueeze(1)?;

            let mut lines = self.read(logits, block)?;
            lines = lines.broadcast_sub(greatest)?;
            lines = lines.exp()?;
            lines = lines.broadcast_mul(&(by_line.neg()? / sum)?)?;
            // Each line has a thread of its own, which adds one number.
            lines.scatter_add_set(&block.tokens, &by_line, 1)?;
            result.slice_set(&lines.to_dtype(logits.dtype())?, 0, block.first_place)?;
        }
        Ok([Some(result)])
    }
}

/// The places of each block.
fn spans_of_blocks(targets: &Targets, most_lines: usize) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (place, target) in targets.iter().enumerate() {
        if target.is_none() {
            continue;
        }
        match spans.last_mut() {
            Some(span) if place - span.start < most_lines => span.end = place + 1,
            _ => spans.push(place..place + 1),
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_has_three_blocks() {
        let targets = [0, 0, 1, 0, 1, 1, 0, 0, 0, 1].map(|has_one| (has_one == 1).then_some(7));
        assert_eq!(spans_of_blocks(&targets, 3), [2..5, 5..6, 9..10]);
    }
}
