//! Attention on a packed batch, against attention on each sequence alone.

use proptest::prelude::*;
use seq_pack::candle_core::{D, DType, Tensor, Var};
use seq_pack::{Attention, Key, Layout, Result};
use test_support::{assert_refused, seeded};

use crate::tensors::{CPU, gradient, spoilt, values};

/// Attention as it is defined: one sequence and one head at a time, with no matrix product.
struct Reference {
    scale: f64,
    causal: bool,
    window: usize,
}

impl Reference {
    /// `[T, heads, value_dim]`, from the queries, keys and values of a packed batch.
    fn packed(&self, inputs: [&Tensor; 3], layout: &Layout) -> Result<Tensor> {
        let mut outputs = Vec::new();
        for span in layout.spans().filter(|span| !span.is_empty()) {
            let [queries, keys, values] =
                inputs.map(|input| input.narrow(0, span.start, span.len()));
            outputs.push(self.sequence(&queries?, &keys?, &values?)?);
        }
        layout.pack(&Tensor::cat(&outputs, 0)?, 0)
    }

    /// `[len, len]`: 1 where a query sees a key.
    fn is_seen(&self, len: usize) -> Result<Tensor> {
        let mut is_seen = Vec::new();
        for query in 0..len {
            for key in 0..len {
                let is_hidden = (self.causal && key > query) || query.abs_diff(key) >= self.window;
                is_seen.push(f64::from(!is_hidden));
            }
        }
        Ok(Tensor::from_vec(is_seen, (len, len), CPU)?)
    }

    /// `[len, heads, value_dim]`
    fn sequence(&self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
        let (len, heads, _) = queries.dims3()?;
        let is_seen = self.is_seen(len)?;

        let mut outputs = Vec::new();
        for head in 0..heads {
            let kv_head = head * keys.dim(1)? / heads;
            // The queries are [len, 1, dim], and the others [1, len, dim or value_dim].
            let queries = queries.narrow(1, head, 1)?;
            let keys = keys.narrow(1, kv_head, 1)?.transpose(0, 1)?;
            let values = values.narrow(1, kv_head, 1)?.transpose(0, 1)?;

            let scores = (queries.broadcast_mul(&keys)?.sum(D::Minus1)? * self.scale)?;
            let exponentials = (scores.exp()? * &is_seen)?;
            let weights = exponentials.broadcast_div(&exponentials.sum_keepdim(1)?)?;
            outputs.push(weights.unsqueeze(2)?.broadcast_mul(&values)?.sum(1)?);
        }
        Ok(Tensor::stack(&outputs, 1)?)
    }
}

fn are_close(a: &Tensor, b: &Tensor, tolerance: f64) -> bool {
    let mut pairs = values(a).into_iter().zip(values(b));
    a.dims() == b.dims() && pairs.all(|(a, b)| (a - b).abs() < tolerance)
}

fn random_variable(key: Key, dims: [usize; 3]) -> Result<Var> {
    let tensor = key.normal(0.0, 1.0).tensor(&dims, DType::F64, CPU)?;
    Ok(Var::from_tensor(&tensor)?)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn outputs_and_gradients_match_each_sequence_alone(
        mut lens in prop::collection::vec(0..12usize, 0..6),
        kv_heads in 1..3usize,
        heads_per_kv_head in 1..4usize,
        dim in 1..5usize,
        value_dim in 1..4usize,
        align in 1..4usize,
        scale in 0.1..1.0f64,
        window in prop::option::of(1..8usize),
        seed: u64,
        causal: bool,
    ) {
        // The reference needs at least one sequence that is not empty.
        lens.push(1 + seed as usize % 9);
        let layout = Layout::new(&lens)?.align(align)?.pad_to_multiple(4)?;
        let total = layout.total();
        let heads = kv_heads * heads_per_kv_head;

        let key = Key::new(seed);
        let variables = [
            random_variable(key.child("q"), [total, heads, dim])?,
            random_variable(key.child("k"), [total, kv_heads, dim])?,
            random_variable(key.child("v"), [total, kv_heads, value_dim])?,
        ];
        let inputs = variables.each_ref().map(Var::as_tensor);

        let attention = if causal { Attention::causal() } else { Attention::bidirectional() };
        let mut attention = attention.scale(scale);
        if let Some(window) = window {
            attention = attention.window(window);
        }
        let window = window.unwrap_or(usize::MAX);
        let [queries, keys, values] = inputs;
        let found = attention.apply(queries, keys, values, &layout)?;
        let expected = Reference { scale, causal, window }.packed(inputs, &layout)?;
        prop_assert!(are_close(&found, &expected, 1e-12));

        // Each output gets a weight of its own, so that errors in the gradient cannot cancel.
        let probe = random_variable(key.child("probe"), [total, heads, value_dim])?.detach();
        let found_gradients = (&found * &probe)?.sum_all()?.backward()?;
        let expected_gradients = (&expected * &probe)?.sum_all()?.backward()?;
        for input in inputs {
            let found = found_gradients.get(input).unwrap();
            let expected = expected_gradients.get(input).unwrap();
            prop_assert!(are_close(found, expected, 1e-10));
        }

        let [queries, keys, values] = inputs.map(|input| input.to_dtype(DType::BF16));
        let in_half_precision = attention.apply(&queries?, &keys?, &values?, &layout)?;
        prop_assert_eq!(in_half_precision.dtype(), DType::BF16);
        prop_assert!(are_close(&in_half_precision, &expected, 0.1));
    }

    /// A quarter of the cases have no sequences, and so are fillers.
    #[test]
    fn padding_may_hold_anything(
        lens in prop::collection::vec(0..12usize, 0..4),
        dtype in prop::sample::select(&[DType::F16, DType::BF16, DType::F32, DType::F64]),
        seed: u64,
        causal: bool,
    ) {
        let layout = Layout::new(&lens)?.align(4)?.pad_to(40)?;
        let is_token = layout.pack(&Tensor::ones(lens.iter().sum::<usize>(), DType::U8, CPU)?, 0)?;
        let attention = if causal { Attention::causal() } else { Attention::bidirectional() };

        // The queries, keys, values and the output's gradient, side by side.
        let key = Key::new(seed);
        let clean = key.normal(0.0, 1.0).tensor((40, 4, 2, 3), dtype, CPU)?;
        let spoilt = spoilt(&clean, &is_token, key.child("spoilt"))?;

        let mut results = Vec::new();
        for all in [clean, spoilt] {
            let probe = all.get_on_dim(1, 3)?;
            let all = Var::from_tensor(&all)?;
            let [q, k, v] = [0, 1, 2].map(|index| all.get_on_dim(1, index));
            let output = attention.apply(&q?, &k?, &v?, &layout)?;
            results.push([values(&output), values(&gradient(&(output * probe)?, &all)?)]);
        }
        prop_assert_eq!(&results[1], &results[0]);
    }
}

#[test]
fn many_short_sequences_need_no_square_of_the_total() -> Result<()> {
    // A [T, T] matrix of these would take 640 GB.
    let layout = Layout::new(&vec![4; 100_000])?;
    let ones = Tensor::ones((layout.total(), 1, 1), DType::F32, CPU)?;
    let output = Attention::causal().apply(&ones, &ones, &ones, &layout)?;
    assert!(are_close(&output, &ones, 1e-6));
    Ok(())
}

#[test]
fn one_long_sequence_needs_no_square_of_its_length() -> Result<()> {
    // Its scores would take 40 GB.
    let layout = Layout::new(&[100_000])?;
    let zeros = Tensor::zeros((layout.total(), 1, 1), DType::F32, CPU)?;
    let inputs = Var::from_tensor(&Tensor::arange(0f32, 1e5, CPU)?.reshape(zeros.shape())?)?;
    let output = Attention::causal()
        .window(2)
        .apply(&zeros, &zeros, &inputs, &layout)?;

    // Each output is the mean of two neighbours, so each inner value is used once in all.
    let outputs = values(&output);
    let gradients = values(&gradient(&output, &inputs)?);
    for position in 1..99_999 {
        assert_eq!(outputs[position], position as f64 - 0.5);
        assert_eq!(gradients[position], 1.0);
    }
    Ok(())
}

#[test]
fn huge_scores_that_tie_share_their_weight() -> Result<()> {
    let layout = Layout::new(&[4])?;
    let huge = Tensor::full(1e15f32, (4, 1, 1), CPU)?;
    let inputs = Var::ones((4, 1, 1), DType::F32, CPU)?;
    for keys in [huge.clone(), huge.neg()?] {
        let output = Attention::bidirectional().apply(&huge, &keys, &inputs, &layout)?;
        assert_eq!(values(&output), [1.0; 4]);
        assert_eq!(values(&gradient(&output, &inputs)?), [1.0; 4]);
    }
    Ok(())
}

#[test]
fn a_nan_shows_in_its_own_sequence_and_no_other() -> Result<()> {
    let layout = Layout::new(&[2, 2])?;
    let ones = Tensor::ones((4, 1, 1), DType::F32, CPU)?;
    let keys = Tensor::new(&[f32::NAN, 1.0, 1.0, 1.0], CPU)?.reshape((4, 1, 1))?;
    let output = values(&Attention::causal().apply(&ones, &keys, &ones, &layout)?);
    assert!(output[0].is_nan() && output[1].is_nan());
    assert_eq!(output[2..], [1.0; 2]);
    Ok(())
}

#[test]
fn a_window_of_nothing_is_refused() -> Result<()> {
    let layout = Layout::new(&[2])?;
    let ones = Tensor::ones((2, 1, 1), DType::F32, CPU)?;
    let attention = Attention::causal().window(0);
    assert_refused(attention.apply(&ones, &ones, &ones, &layout), "window of 0");
    assert_refused(attention.mask(&layout, CPU), "window of 0");
    Ok(())
}

#[test]
fn a_filler_has_zero_output_and_gradient() -> Result<()> {
    let filler = Layout::new(&[0u32; 0])?.pad_to(2)?;
    let input = Var::ones((2, 1, 1), DType::F32, CPU)?;
    let output = Attention::causal().apply(&input, &input, &input, &filler)?;
    assert_eq!(values(&output), [0.0; 2]);
    assert_eq!(values(&gradient(&output, &input)?), [0.0; 2]);
    Ok(())
}

#[test]
fn shapes_that_do_not_fit_are_refused() -> Result<()> {
    let attention = Attention::causal();
    let one_head = Tensor::ones((2, 1, 1), DType::F32, CPU)?;
    let two_heads = Tensor::ones((2, 2, 1), DType::F32, CPU)?;

    assert_refused(
        attention.apply(&one_head, &one_head, &one_head, &Layout::new(&[3])?),
        "are not [3, heads, dim]",
    );

    let layout = Layout::new(&[2])?;
    assert_refused(
        attention.apply(&one_head, &two_heads, &two_heads, &layout),
        "kv_heads dividing heads",
    );
    assert_refused(
        attention.apply(&two_heads, &two_heads, &one_head, &layout),
        "[2, kv_heads, value_dim]",
    );
    Ok(())
}

#[test]
fn the_mask_is_block_diagonal() -> Result<()> {
    let layout = Layout::new(&[2, 1])?.pad_to(4)?;

    let causal = Attention::causal().mask(&layout, CPU)?;
    assert_eq!(
        causal.to_vec2::<u8>()?,
        [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    );

    let bidirectional = Attention::bidirectional().mask(&layout, CPU)?;
    assert_eq!(
        bidirectional.to_vec2::<u8>()?,
        [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    );
    Ok(())
}
