//! Log-probabilities from hidden states and a head on a device, one block of the vocabulary at a
//! time.
//!
//! The method is that of the [CPU's kernel](crate::kernel::head): logits are made only for places
//! with a target, folded into a running softmax and forgotten. The forward pass finds the hidden
//! states' gradient on the way, and only a head that is trained has its logits made again.
//!
//! A block is some tokens for *all* the targets. So each part of the head's gradient is one product
//! and is written once, and a 16-bit head is converted a block at a time. Each target is a *line*.
//! The lines are sorted by their tokens, so those whose token is in a block lie side by side:
//!
//! ```text
//! targets       5 . 0 4 . 1      at places 0 to 5
//! lines         2 5 3 0          the places with the tokens 0, 1, 4 and 5
//! blocks of 2   tokens 0..2 for lines 0..2, tokens 2..4 for none, and tokens 4..6 for lines 2..4
//! ```

use std::ops::Range;

use candle_core::{DType, Tensor};

use crate::Result;
use crate::candle::device::{self, NO_PLACE};
use crate::candle::operation::{Backward, attach};
use crate::kernel::logits::Targets;

/// `[places]` in `dtype`, from contiguous `hidden` `[places, dim]` and `head` `[vocabulary, dim]`.
pub(super) fn log_probs(
    [hidden, head]: [&Tensor; 2],
    targets: &Targets,
    dtype: DType,
    block_elements: usize,
) -> Result<Tensor> {
    let lines = sorted_lines(targets);
    if lines.is_empty() {
        let zeros = Tensor::zeros(targets.len(), dtype, hidden.device())?;
        let are_trained = [hidden.track_op(), head.track_op()];
        return attach(zeros, [hidden, head], NoTargets { are_trained });
    }

    let plan = Plan::new(&lines, [hidden, head], dtype, block_elements)?;
    let states = plan.states(&hidden.detach())?;
    let wants_directions = hidden.track_op();
    let (log_probs, found) = plan.forward(&states, &head.detach(), wants_directions)?;
    let operation = FromHead {
        plan,
        found,
        head_is_trained: head.track_op(),
    };
    attach(log_probs, [hidden, head], operation)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    token: usize,
    place: usize,
}

fn sorted_lines(targets: &Targets) -> Vec<Line> {
    let mut lines = Vec::new();
    for (place, &target) in targets.iter().enumerate() {
        if let Some(token) = target {
            lines.push(Line { token, place });
        }
    }
    lines.sort_unstable();
    lines
}

#[derive(Debug, PartialEq, Eq)]
struct Block {
    tokens: Range<usize>,
    /// Those whose target is among the tokens.
    lines: Range<usize>,
}

fn blocks(lines: &[Line], vocabulary: usize, tokens_per_block: usize) -> Vec<Block> {
    let mut blocks = Vec::new();
    for start in (0..vocabulary).step_by(tokens_per_block) {
        let end = vocabulary.min(start + tokens_per_block);
        let first_line = lines.partition_point(|line| line.token < start);
        blocks.push(Block {
            tokens: start..end,
            lines: first_line..lines.partition_point(|line| line.token < end),
        });
    }
    blocks
}

/// The blocks, and the indices of one upload.
struct Plan {
    dtype: DType,
    blocks: Vec<Block>,
    /// For each place, its line if it has a target.
    line_of_place: Tensor,
    /// For each line, its place.
    places: Tensor,
    /// For each line, its token.
    tokens: Tensor,
    /// For each line, its token counted from the start of that token's block.
    columns: Tensor,
}

/// What the forward pass leaves for the backward pass.
struct Found {
    /// `[lines, 1]`: the greatest logit.
    greatest: Tensor,
    /// `[lines, 1]`: the sum of the exponentials, with the greatest subtracted from each logit.
    sum: Tensor,
    /// `[lines, dim]`: each log-probability's gradient at its hidden state, if that is trained.
    directions: Option<Tensor>,
}

impl Plan {
    fn new(
        lines: &[Line],
        [hidden, head]: [&Tensor; 2],
        dtype: DType,
        block_elements: usize,
    ) -> Result<Plan> {
        let (vocabulary, dim) = head.dims2()?;
        // Blocks as large as the lines' states keep the memory linear, and the products efficient.
        let block_elements = block_elements.max(lines.len() * dim);
        // With few lines, the block's part of the head is larger than its logits.
        let tokens_per_block = (block_elements / lines.len().max(dim)).max(1);

        // The inputs' sizes have been checked, so places and tokens fit a `u32`.
        let mut line_of_place = vec![NO_PLACE; hidden.dim(0)?];
        let mut places = Vec::with_capacity(lines.len());
        let mut tokens = Vec::with_capacity(lines.len());
        let mut columns = Vec::with_capacity(lines.len());
        for (index, line) in lines.iter().enumerate() {
            line_of_place[line.place] = index as u32;
            places.push(line.place as u32);
            tokens.push(line.token as u32);
            columns.push((line.token % tokens_per_block) as u32);
        }
        let [line_of_place, places, tokens, columns] =
            device::upload_lists([line_of_place, places, tokens, columns], hidden.device())?;
        Ok(Plan {
            dtype,
            blocks: blocks(lines, vocabulary, tokens_per_block),
            line_of_place,
            places,
            tokens,
            columns: columns.unsqueeze(1)?,
        })
    }

    /// `[lines, dim]`: the hidden state of each line.
    fn states(&self, hidden: &Tensor) -> Result<Tensor> {
        Ok(hidden.index_select(&self.places, 0)?.to_dtype(self.dtype)?)
    }

    /// `[tokens, dim]`: the block's part of the head.
    fn part(&self, head: &Tensor, block: &Block) -> Result<Tensor> {
        Ok(rows(head, &block.tokens)?.to_dtype(self.dtype)?)
    }

    fn forward(
        &self,
        states: &Tensor,
        head: &Tensor,
        wants_directions: bool,
    ) -> Result<(Tensor, Found)> {
        let shape = (states.dim(0)?, 1);
        // The least finite number. From minus infinity, a first block of only such logits would
        // give NaN.
        let mut greatest = match self.dtype {
            DType::F64 => Tensor::full(f64::MIN, shape, states.device())?,
            _ => Tensor::full(f32::MIN, shape, states.device())?,
        };
        let mut sum = greatest.zeros_like()?;
        // The sum of the head's lines, each times its exponential.
        let mut mixture = None;
        if wants_directions {
            mixture = Some(states.zeros_like()?);
        }

        let mut target_logits = Vec::new();
        for block in &self.blocks {
            let part = self.part(head, block)?;
            // Each step overwrites the one before, which frees it.
            let mut logits = states.matmul(&part.t()?)?;
            if !block.lines.is_empty() {
                let columns = rows(&self.columns, &block.lines)?;
                target_logits.push(rows(&logits, &block.lines)?.gather(&columns, 1)?);
            }

            // What has been summed so far is scaled to the new greatest logit.
            let new_greatest = greatest.maximum(&logits.max_keepdim(1)?)?;
            let decay = (greatest - &new_greatest)?.exp()?;
            greatest = new_greatest;
            logits = logits.broadcast_sub(&greatest)?;
            logits = logits.exp()?;
            sum = ((sum * &decay)? + logits.sum_keepdim(1)?)?;
            if let Some(mixture) = &mut mixture {
                *mixture = mixture.broadcast_mul(&decay)?;
                *mixture = (&*mixture + logits.matmul(&part)?)?;
            }
        }

        let mut directions = None;
        if let Some(mixture) = mixture {
            let at_targets = head.index_select(&self.tokens, 0)?.to_dtype(self.dtype)?;
            directions = Some((at_targets - mixture.broadcast_div(&sum)?)?);
        }
        let by_line = ((Tensor::cat(&target_logits, 0)? - &greatest)? - sum.log()?)?;
        let log_probs = by_line
            .flatten_all()?
            .index_select(&self.line_of_place, 0)?;
        let found = Found {
            greatest,
            sum,
            directions,
        };
        Ok((log_probs, found))
    }
}

/// A view of this part of the first axis.
fn rows(tensor: &Tensor, range: &Range<usize>) -> Result<Tensor> {
    Ok(tensor.narrow(0, range.start, range.len())?)
}

struct FromHead {
    plan: Plan,
    found: Found,
    head_is_trained: bool,
}

impl FromHead {
    /// `by_line` is `[lines, 1]`: the gradient of each log-probability.
    fn head_gradient(&self, hidden: &Tensor, head: &Tensor, by_line: &Tensor) -> Result<Tensor> {
        let plan = &self.plan;
        let states = plan.states(hidden)?;
        let factors = (by_line.neg()? / &self.found.sum)?;

        let result = head.zeros_like()?;
        for block in &plan.blocks {
            let mut logits = states.matmul(&plan.part(head, block)?.t()?)?;
            logits = logits.broadcast_sub(&self.found.greatest)?;
            logits = logits.exp()?;
            logits = logits.broadcast_mul(&factors)?;
            if !block.lines.is_empty() {
                // Each line has a thread of its own, which adds one number. The view shares the
                // logits' storage.
                let columns = rows(&plan.columns, &block.lines)?;
                let terms = rows(by_line, &block.lines)?;
                rows(&logits, &block.lines)?.scatter_add_set(&columns, &terms, 1)?;
            }
            let part = logits.t()?.matmul(&states)?.to_dtype(head.dtype())?;
            result.slice_set(&part, 0, block.tokens.start)?;
        }
        Ok(result)
    }
}

impl Backward<2> for FromHead {
    fn gradients(&self, inputs: &[Tensor; 2], gradient: &Tensor) -> Result<[Option<Tensor>; 2]> {
        let [hidden, head] = inputs;
        let gradient = gradient.detach().contiguous()?;
        let by_line = gradient.index_select(&self.plan.places, 0)?.unsqueeze(1)?;

        let mut hidden_gradient = None;
        if let Some(directions) = &self.found.directions {
            let lines = directions.broadcast_mul(&by_line)?;
            let lines = lines.to_dtype(hidden.dtype())?;
            hidden_gradient = Some(lines.index_select(&self.plan.line_of_place, 0)?);
        }
        let mut head_gradient = None;
        if self.head_is_trained {
            head_gradient = Some(self.head_gradient(hidden, head, &by_line)?);
        }
        Ok([hidden_gradient, head_gradient])
    }
}

/// A filler must still give what is trained a gradient, so that every rank takes the same pass.
struct NoTargets {
    are_trained: [bool; 2],
}

impl Backward<2> for NoTargets {
    fn gradients(&self, inputs: &[Tensor; 2], _: &Tensor) -> Result<[Option<Tensor>; 2]> {
        let mut gradients = [None, None];
        for (index, input) in inputs.iter().enumerate() {
            if self.are_trained[index] {
                gradients[index] = Some(input.zeros_like()?);
            }
        }
        Ok(gradients)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_has_a_block_with_no_target() {
        let lines = sorted_lines(&[Some(5), None, Some(0), Some(4), None, Some(1)]);
        let places: Vec<_> = lines.iter().map(|line| line.place).collect();
        assert_eq!(places, [2, 5, 3, 0]);

        let expected = [(0..2, 0..2), (2..4, 2..2), (4..6, 2..4)];
        let expected = expected.map(|(tokens, lines)| Block { tokens, lines });
        assert_eq!(blocks(&lines, 6, 2), expected);
    }
}
