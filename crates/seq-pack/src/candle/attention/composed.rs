//! Attention from candle's own operations, for devices that have no kernel. The tests hold the
//! kernel to it.
//!
//! 1. Sequences of similar length are put into [buckets].
//! 2. Each bucket's queries, keys and values are gathered into stacks, padded with zeros.
//! 3. Two batched matrix products, with a softmax between them that hides the keys that a query may
//!    not see, give the bucket's outputs.
//! 4. One gather puts all the real outputs back in their places, and leaves the padding's out.
//!
//! Each of those operations has a gradient, so candle finds the backward pass by itself.

use std::slice;

use candle_core::{D, Tensor};

use super::Call;
use crate::Result;
use crate::candle::Pad;
use crate::candle::gather::gather;
use crate::candle::tensor::flatten;
use crate::layout::indexing::buckets::{self, Bucket};

pub(super) fn attend(call: &Call) -> Result<Tensor> {
    let buckets = Bucket::all(call.layout);
    let mut outputs = Vec::with_capacity(buckets.len());
    for bucket in &buckets {
        outputs.push(attend_in_bucket(call, bucket)?);
    }
    if buckets.is_empty() {
        // A filler must still give its inputs a gradient, of zero, so that every rank takes the
        // same backward pass. No run reads this output, but it links them to the result. A place of
        // their own padding would not do: it may hold NaN, and 0 times NaN is NaN.
        let blank = Call {
            queries: one_blank_place(&call.queries)?,
            keys: one_blank_place(&call.keys)?,
            values: one_blank_place(&call.values)?,
            ..*call
        };
        outputs.push(attend_in_bucket(&blank, &Bucket::of_first_place())?);
    }

    let runs = buckets::unstacking_runs(&buckets);
    gather(&outputs, runs, &[call.layout.total()], Pad::ZERO)
}

/// `[sequences * width, heads, value_dim]`
fn attend_in_bucket(call: &Call, bucket: &Bucket) -> Result<Tensor> {
    let sequences = bucket.sequences();
    let width = bucket.width();
    let sizes = call.sizes;

    // [sequences, kv_heads, heads / kv_heads * width, dim]. Scaling the queries scales every score,
    // without a pass over the scores.
    let queries = (stack(&call.queries, bucket, sizes.kv_heads)? * call.scale)?;
    // [sequences, kv_heads, width, dim or value_dim]
    let keys = stack(&call.keys, bucket, sizes.kv_heads)?;
    let values = stack(&call.values, bucket, sizes.kv_heads)?;

    // [sequences, kv_heads, heads / kv_heads * width, width]
    let scores = queries.matmul(&keys.t()?)?;
    let scores = scores.broadcast_add(&penalties(call, bucket)?)?;
    // [sequences, kv_heads, heads / kv_heads * width, value_dim]
    let output = softmax(&scores)?.matmul(&values)?;

    // The query heads that `stack` joined are separated again.
    let by_head = output.reshape((sequences, sizes.heads, width, sizes.value_dim))?;
    // [sequences, width, heads, value_dim]
    let by_token = by_head.transpose(1, 2)?;
    flatten(&by_token, &[sequences, width], "the output")
}

/// `[sequences, 1, heads / kv_heads * width, width]`: 0 where a query sees a key, and minus
/// infinity elsewhere.
fn penalties(call: &Call, bucket: &Bucket) -> Result<Tensor> {
    let width = bucket.width();
    let queries = call.sizes.heads / call.sizes.kv_heads * width;
    let device = call.queries.device();

    // Only the ends of each query's keys come from the host, and the device makes the mask from
    // them. They are at most `width`, which is within the limit on tokens and so fits a `u32`.
    let mut starts = Vec::with_capacity(bucket.sequences() * queries);
    let mut ends = Vec::with_capacity(bucket.sequences() * queries);
    for len in bucket.lens() {
        for query in 0..queries {
            // A query on padding sees what the last token does, since it has to see something.
            let position = (query % width).min(len - 1);
            let seen = call.visibility.keys_seen(position, len);
            starts.push(seen.start as u32);
            ends.push(seen.end as u32);
        }
    }
    let shape = (bucket.sequences(), 1, queries, 1);
    let keys = Tensor::arange(0, width as u32, device)?;
    let from_start = keys.broadcast_ge(&Tensor::from_vec(starts, shape, device)?)?;
    let before_end = keys.broadcast_lt(&Tensor::from_vec(ends, shape, device)?)?;

    // The logarithm makes 0 of a 1, and minus infinity of a 0.
    let is_seen = (from_start * before_end)?;
    Ok(is_seen.to_dtype(call.queries.dtype())?.log()?)
}

/// Along the last axis. candle's own fused softmax gives no gradient.
fn softmax(scores: &Tensor) -> Result<Tensor> {
    // Subtracting the greatest changes no weight, so no gradient has to flow through it.
    let greatest = scores.max_keepdim(D::Minus1)?.detach();
    let exponentials = scores.broadcast_sub(&greatest)?.exp()?;
    Ok(exponentials.broadcast_div(&exponentials.sum_keepdim(D::Minus1)?)?)
}

/// `[1, ...]`: a gather from `input` with no runs, which is all padding.
fn one_blank_place(input: &Tensor) -> Result<Tensor> {
    gather(slice::from_ref(input), Vec::new(), &[1], Pad::ZERO)
}

/// A bucket's sequences from a `[T, heads, dim]` input, as
/// `[sequences, kv_heads, heads / kv_heads * width, dim]`.
///
/// The query heads that share a key head become more queries of that head, one after another, so
/// the keys and values need not be repeated. Keys and values have only `kv_heads` heads already.
fn stack(input: &Tensor, bucket: &Bucket, kv_heads: usize) -> Result<Tensor> {
    let (_, heads, dim) = input.dims3()?;
    let sequences = bucket.sequences();
    let width = bucket.width();

    let runs = bucket.stacking_runs();
    // [sequences, width, heads, dim]
    let padded = gather(slice::from_ref(input), runs, &[sequences, width], Pad::ZERO)?;
    // [sequences, heads, width, dim]
    let by_head = padded.transpose(1, 2)?.force_contiguous()?;
    // Neighbouring heads share a key head: 4 heads on 2 key heads join as 0 with 1, and 2 with 3.
    Ok(by_head.reshape((sequences, kv_heads, heads / kv_heads * width, dim))?)
}

#[cfg(test)]
mod tests {
    use candle_core::DType;
    use det_rng::Key;
    use proptest::prelude::*;
    use test_support::seeded;

    use super::super::fused;
    use super::*;
    use crate::candle::testing::{assert_same_function, random_variable};
    use crate::{Attention, Layout};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..seeded() })]

        /// The sizes pass those of a tile, a block and two stripes.
        #[test]
        fn the_kernel_matches_the_composed_form(
            lens in prop::collection::vec(prop_oneof![3 => 0..110usize, 1 => 370..800usize], 0..3),
            kv_heads in 1..3usize,
            group in 1..4usize,
            dim in prop_oneof![3 => 1..20usize, 1 => 97..100usize],
            value_dim in 1..20usize,
            window in prop_oneof![1..40usize, 40..500usize, Just(usize::MAX)],
            dtype in prop::sample::select(&[DType::F32, DType::F64]),
            seed: u64,
            causal: bool,
        ) {
            let layout = Layout::new(&lens)?.align(4)?;
            let total = layout.total() + 1;
            let layout = layout.pad_to(total)?;

            let key = Key::new(seed);
            let queries = random_variable(key.child(0), &[total, kv_heads * group, dim], dtype);
            let keys = random_variable(key.child(1), &[total, kv_heads, dim], dtype);
            let values = random_variable(key.child(2), &[total, kv_heads, value_dim], dtype);

            let attention = if causal { Attention::causal() } else { Attention::bidirectional() };
            let call = attention.window(window).call(&queries, &keys, &values, &layout)?;
            let inputs = [&queries, &keys, &values];
            assert_same_function(&fused::attend(&call)?, &attend(&call)?, &inputs);
        }
    }
}
