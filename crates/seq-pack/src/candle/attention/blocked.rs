//! Attention on a device, from candle's operations, one [block](Block) of scores at a time.
//!
//! A block's queries meet all the keys that they see at once, so its softmax is complete. With the
//! scaled queries `Q`, the scores `S = Q Kᵀ` and their greatest `m` in each line,
//!
//! ```text
//! E = exp(S - m)      s = the sum of each line of E      output = E V / s
//! ```
//!
//! **Only `m` and `s` are kept.** The backward pass makes `E` again. With `G` for the output's
//! gradient divided by `s`, and `W = G Vᵀ`,
//!
//! ```text
//! gradient of V = Eᵀ G
//! gradient of S = E * (W - sum(E * W) / s)
//! gradient of Q = (gradient of S) K        gradient of K = (gradient of S)ᵀ Q
//! ```
//!
//! That sum could come from the output, but a 16-bit output has lost the digits that it needs. The
//! blocks' shares of the gradients of `K` and `V` are added in the order of the blocks.
//!
//! Scores are handled as `[lines, keys]` between the products: candle's kernels divide once for
//! each axis and element. A variable that holds them is overwritten, not shadowed, to free them.

use std::ops::Range;

use candle_core::Tensor;

use super::Call;
use super::stacks::Stacks;
use crate::Result;
use crate::candle::operation::{Backward, attach};
use crate::layout::indexing::buckets::{Block, Bucket};

/// The batch has at least one place.
pub(super) fn attend(call: &Call, block_elements: usize) -> Result<Tensor> {
    let inputs = [call.queries, call.keys, call.values];
    let mut operation = Blocked {
        stacks: Stacks::new(call, block_elements)?,
        scale: call.scale,
        normalisers: Vec::new(),
    };
    let output = operation.forward(inputs)?;
    attach(output, inputs, operation)
}

struct Blocked {
    stacks: Stacks,
    scale: f64,
    /// For each block of each bucket. The forward pass leaves these for the backward pass.
    normalisers: Vec<Vec<Normaliser>>,
}

/// `m` and `s`, each `[lines, 1]`.
struct Normaliser {
    greatest: Tensor,
    sum: Tensor,
}

/// The scaled queries, the keys and the values: by head, or as stacks, or a block's lines of those.
struct Operands {
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    /// `[]`: the score of a key that is not seen.
    hidden: Tensor,
}

impl Blocked {
    fn forward(&mut self, inputs: [&Tensor; 3]) -> Result<Tensor> {
        let [queries, ..] = inputs;
        if self.stacks.buckets.is_empty() {
            let (total, heads, _) = queries.dims3()?;
            let shape = (total, heads, self.stacks.sizes().value_dim);
            return Ok(Tensor::zeros(shape, queries.dtype(), queries.device())?);
        }

        let by_head = self.by_head(inputs)?;
        let mut outputs = Vec::new();
        for bucket in &self.stacks.buckets {
            let stacked = self.stack(&by_head, bucket)?;
            let mut block_outputs = Vec::new();
            let mut normalisers = Vec::new();
            for block in &bucket.blocks {
                let (output, normaliser) = self.block_forward(&stacked, bucket, block)?;
                block_outputs.push(output);
                normalisers.push(normaliser);
            }
            outputs.push(Tensor::cat(&block_outputs, 1)?);
            self.normalisers.push(normalisers);
        }
        drop(by_head);
        self.stacks.unstack(outputs, queries.dtype())
    }

    fn by_head(&self, [queries, keys, values]: [&Tensor; 3]) -> Result<Operands> {
        // Scaling the queries scales every score, without a pass over the scores.
        let queries = (self.stacks.by_head(queries)? * self.scale)?;
        let hidden = Tensor::full(f32::NEG_INFINITY, (), queries.device())?;
        Ok(Operands {
            hidden: hidden.to_dtype(queries.dtype())?,
            queries,
            keys: self.stacks.by_head(keys)?,
            values: self.stacks.by_head(values)?,
        })
    }

    fn stack(&self, by_head: &Operands, bucket: &Bucket) -> Result<Operands> {
        let sizes = self.stacks.sizes();
        Ok(Operands {
            queries: self.stacks.stack(&by_head.queries, bucket, sizes.dim)?,
            keys: self.stacks.stack(&by_head.keys, bucket, sizes.dim)?,
            values: self
                .stacks
                .stack(&by_head.values, bucket, sizes.value_dim)?,
            hidden: by_head.hidden.clone(),
        })
    }

    /// Views of the block's lines.
    fn narrow(&self, stacked: &Operands, block: &Block) -> Result<Operands> {
        let keys = &block.keys;
        Ok(Operands {
            queries: self.query_lines(&stacked.queries, block)?,
            keys: stacked.keys.narrow(1, keys.start, keys.len())?,
            values: stacked.values.narrow(1, keys.start, keys.len())?,
            hidden: stacked.hidden.clone(),
        })
    }

    fn query_lines(&self, stack: &Tensor, block: &Block) -> Result<Tensor> {
        let group = self.stacks.group();
        Ok(stack.narrow(1, block.queries.start * group, block.queries.len() * group)?)
    }

    /// `[lines, keys]`, with minus infinity for each key that a line does not see.
    fn scores(&self, operands: &Operands, bucket: &Bucket, block: &Block) -> Result<Tensor> {
        let is_seen = self.stacks.is_seen(bucket, block)?;
        // Every key head has the same mask.
        let shape = (self.stacks.sizes().kv_heads, is_seen.elem_count());
        let scores = operands.queries.matmul(&operands.keys.t()?)?;
        let hidden = operands.hidden.broadcast_as(shape)?;
        let is_seen = is_seen.broadcast_as(shape)?;
        let scores = is_seen.where_cond(&scores.reshape(shape)?, &hidden)?;
        Ok(scores.reshape(((), block.keys.len()))?)
    }

    /// The block's lines of the output's stack.
    fn block_forward(
        &self,
        stacked: &Operands,
        bucket: &Bucket,
        block: &Block,
    ) -> Result<(Tensor, Normaliser)> {
        let operands = self.narrow(stacked, block)?;
        let mut weights = self.scores(&operands, bucket, block)?;
        let greatest = weights.max_keepdim(1)?;
        weights = weights.broadcast_sub(&greatest)?;
        weights = weights.exp()?;
        let sum = weights.sum_keepdim(1)?;

        let output = operands.as_matrices(&weights)?.matmul(&operands.values)?;
        let output = output.broadcast_div(&operands.as_matrices(&sum)?)?;
        Ok((output, Normaliser { greatest, sum }))
    }

    /// The stacks of the gradients of the scaled queries, the keys and the values.
    fn bucket_backward(
        &self,
        stacked: &Operands,
        gradient: &Tensor,
        bucket: &Bucket,
        normalisers: &[Normaliser],
    ) -> Result<[Tensor; 3]> {
        let mut query_gradients = Vec::new();
        let mut key_gradient = KeySum::new(bucket);
        let mut value_gradient = KeySum::new(bucket);
        for (block, Normaliser { greatest, sum }) in bucket.blocks.iter().zip(normalisers) {
            let operands = self.narrow(stacked, block)?;
            let mut weights = self.scores(&operands, bucket, block)?;
            weights = weights.broadcast_sub(greatest)?;
            weights = weights.exp()?;

            let gradient = self.query_lines(gradient, block)?;
            let gradient = gradient.broadcast_div(&operands.as_matrices(sum)?)?;
            let by_key = operands.as_matrices(&weights)?.t()?;
            value_gradient.add(by_key.matmul(&gradient)?, &block.keys)?;

            let mut score_gradient = gradient.matmul(&operands.values.t()?)?;
            score_gradient = score_gradient.reshape(weights.shape())?;
            let mean = ((&weights * &score_gradient)?.sum_keepdim(1)? / sum)?;
            score_gradient = score_gradient.broadcast_sub(&mean)?;
            score_gradient = operands.as_matrices(&(score_gradient * weights)?)?;

            query_gradients.push(score_gradient.matmul(&operands.keys)?);
            key_gradient.add(score_gradient.t()?.matmul(&operands.queries)?, &block.keys)?;
        }
        let query_gradient = Tensor::cat(&query_gradients, 1)?;
        Ok([query_gradient, key_gradient.total(), value_gradient.total()])
    }
}

impl Backward<3> for Blocked {
    fn gradients(&self, inputs: &[Tensor; 3], gradient: &Tensor) -> Result<[Option<Tensor>; 3]> {
        let [queries, keys, values] = inputs;
        // A filler must still give its inputs a gradient, so that every rank takes the same pass.
        if self.stacks.buckets.is_empty() {
            return Ok([
                Some(queries.zeros_like()?),
                Some(keys.zeros_like()?),
                Some(values.zeros_like()?),
            ]);
        }

        let by_head = self.by_head(inputs.each_ref())?;
        let gradient = self.stacks.by_head(gradient)?;
        let mut query_stacks = Vec::new();
        let mut key_stacks = Vec::new();
        let mut value_stacks = Vec::new();
        for (bucket, normalisers) in self.stacks.buckets.iter().zip(&self.normalisers) {
            let stacked = self.stack(&by_head, bucket)?;
            let gradient = self.stacks.stack(&gradient, bucket, values.dim(2)?)?;
            let [of_queries, of_keys, of_values] =
                self.bucket_backward(&stacked, &gradient, bucket, normalisers)?;
            query_stacks.push((of_queries * self.scale)?);
            key_stacks.push(of_keys);
            value_stacks.push(of_values);
        }
        drop((by_head, gradient));

        let dtype = queries.dtype();
        Ok([
            Some(self.stacks.unstack(query_stacks, dtype)?),
            Some(self.stacks.unstack(key_stacks, dtype)?),
            Some(self.stacks.unstack(value_stacks, dtype)?),
        ])
    }
}

impl Operands {
    /// `[lines, n]` as one matrix for each key head and sequence, as the queries are.
    fn as_matrices(&self, lines: &Tensor) -> Result<Tensor> {
        Ok(lines.reshape((self.queries.dim(0)?, (), lines.dim(1)?))?)
    }
}

/// The stack of a gradient of keys or values, to which each block adds its share.
struct KeySum {
    width: usize,
    /// `None` before the first block, so that a bucket of one block has nothing to add.
    sum: Option<Tensor>,
}

impl KeySum {
    fn new(bucket: &Bucket) -> KeySum {
        KeySum {
            width: bucket.width(),
            sum: None,
        }
    }

    fn add(&mut self, share: Tensor, keys: &Range<usize>) -> Result<()> {
        let Some(sum) = &self.sum else {
            self.sum = Some(share.pad_with_zeros(1, keys.start, self.width - keys.end)?);
            return Ok(());
        };
        let updated = (sum.narrow(1, keys.start, keys.len())? + share)?;
        Ok(sum.slice_set(&updated, 1, keys.start)?)
    }

    fn total(self) -> Tensor {
        self.sum.expect("every bucket has a block")
    }
}
