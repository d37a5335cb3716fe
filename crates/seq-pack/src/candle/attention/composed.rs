//! Attention from candle's own operations and their gradients, one sequence at a time and with all
//! its scores. The tests hold the other forms to it.

use candle_core::{D, DType, Tensor};
use det_rng::Key;
use proptest::prelude::*;
use test_support::seeded;

use super::{Call, blocked, fused};
use crate::candle::testing::{assert_same_function, random_variable};
use crate::{Attention, Layout, Result};

fn attend(call: &Call) -> Result<Tensor> {
    let layout = call.layout;
    let mut outputs = Vec::new();
    for span in layout.spans().filter(|span| !span.is_empty()) {
        let [queries, keys, values] = [call.queries, call.keys, call.values]
            .map(|input| by_head(&input.narrow(0, span.start, span.len())?, call));

        // [heads, len, len]
        let scores = (queries?.matmul(&keys?.t()?)? * call.scale)?;
        let scores = scores.broadcast_add(&penalties(call, span.len())?)?;
        outputs.push(softmax(&scores)?.matmul(&values?)?.transpose(0, 1)?);
    }
    layout.pack(&Tensor::cat(&outputs, 0)?, 0)
}

/// `[heads, len, dim]`, with a copy of a key head for each query head that shares it.
fn by_head(input: &Tensor, call: &Call) -> Result<Tensor> {
    let (len, own_heads, dim) = input.dims3()?;
    let heads = call.sizes.heads;
    let repeated = input.unsqueeze(2)?.repeat((1, 1, heads / own_heads, 1))?;
    let by_token = repeated.reshape((len, heads, dim))?;
    Ok(by_token.transpose(0, 1)?.force_contiguous()?)
}

/// `[len, len]`: 0 where a query sees a key, and minus infinity elsewhere.
fn penalties(call: &Call, len: usize) -> Result<Tensor> {
    let is_seen = call.visibility.mask(&Layout::new(&[len])?)?;
    let is_seen = Tensor::from_vec(is_seen, (len, len), call.queries.device())?;
    Ok(is_seen.to_dtype(call.queries.dtype())?.log()?)
}

/// Along the last axis. candle's own fused softmax gives no gradient.
fn softmax(scores: &Tensor) -> Result<Tensor> {
    // Subtracting the greatest changes no weight, so no gradient has to flow through it.
    let greatest = scores.max_keepdim(D::Minus1)?.detach();
    let exponentials = scores.broadcast_sub(&greatest)?.exp()?;
    Ok(exponentials.broadcast_div(&exponentials.sum_keepdim(D::Minus1)?)?)
}

/// The shape of a test's inputs, and what each query sees.
#[derive(Debug)]
struct Case {
    lens: Vec<usize>,
    kv_heads: usize,
    /// The query heads for each key head.
    group: usize,
    dim: usize,
    value_dim: usize,
    attention: Attention,
    dtype: DType,
    seed: u64,
}

prop_compose! {
    fn case(lens: impl Strategy<Value = Vec<usize>>, dim: impl Strategy<Value = usize>)(
        lens in lens,
        kv_heads in 1..3usize,
        group in 1..4usize,
        dim in dim,
        value_dim in 1..20usize,
        window in prop_oneof![1..8usize, 8..40usize, 40..500usize, Just(usize::MAX)],
        dtype in prop::sample::select(&[DType::F32, DType::F64]),
        seed in any::<u64>(),
        causal in any::<bool>(),
    ) -> Case {
        let attention = if causal { Attention::causal() } else { Attention::bidirectional() };
        let attention = attention.window(window);
        Case { lens, kv_heads, group, dim, value_dim, attention, dtype, seed }
    }
}

impl Case {
    fn assert_matched_by(&self, form: impl Fn(&Call) -> Result<Tensor>) -> Result<()> {
        // The composed form needs a sequence that is not empty.
        let layout = Layout::new(&[&self.lens[..], &[1]].concat())?.align(4)?;
        let total = layout.total() + 1;
        let layout = layout.pad_to(total)?;

        let key = Key::new(self.seed);
        let query_dims = [total, self.kv_heads * self.group, self.dim];
        let key_dims = [total, self.kv_heads, self.dim];
        let value_dims = [total, self.kv_heads, self.value_dim];
        let queries = random_variable(key.child(0), &query_dims, self.dtype);
        let keys = random_variable(key.child(1), &key_dims, self.dtype);
        let values = random_variable(key.child(2), &value_dims, self.dtype);

        let call = self.attention.call(&queries, &keys, &values, &layout)?;
        assert_same_function(&form(&call)?, &attend(&call)?, &[&queries, &keys, &values]);
        Ok(())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, ..seeded() })]

    /// The sizes pass those of a tile, a block and two stripes.
    #[test]
    fn the_kernel_matches_the_composed_form(
        case in case(
            prop::collection::vec(prop_oneof![3 => 0..110usize, 1 => 370..800usize], 0..3),
            prop_oneof![3 => 1..20usize, 1 => 97..100usize],
        ),
    ) {
        case.assert_matched_by(fused::attend)?;
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// The blocks range from a few queries to all the sequences together.
    #[test]
    fn the_blocked_form_matches_the_composed_form(
        case in case(prop::collection::vec(0..40usize, 0..6), 1..6usize),
        block_elements in prop_oneof![1..1000usize, 1000..100_000usize],
    ) {
        case.assert_matched_by(|call| blocked::attend(call, block_elements))?;
    }
}
