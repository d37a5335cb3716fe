use proptest::prelude::*;
use seq_pack::candle_core::{D, DType, Device, Tensor, Var};
use seq_pack::{Attention, Key, Layout, Result};

use crate::rows::values;
use test_support::{assert_refused, seeded};

/// One sequence alone, head by head, with no matrix product.
fn alone([queries, keys, values]: [Tensor; 3], scale: f64, causal: bool) -> Result<Tensor> {
    let (len, heads, _) = queries.dims3()?;
    let seen = if causal {
        Tensor::tril2(len, DType::F64, &Device::Cpu)?
    } else {
        Tensor::ones((len, len), DType::F64, &Device::Cpu)?
    };
    let mut outputs = Vec::new();
    for head in 0..heads {
        let shared = |tensor: &Tensor| {
            tensor
                .narrow(1, head * keys.dim(1)? / heads, 1)?
                .transpose(0, 1)
        };
        let scores = (queries
            .narrow(1, head, 1)?
            .broadcast_mul(&shared(&keys)?)?
            .sum(D::Minus1)?
            * scale)?;
        let weights = (scores.exp()? * &seen)?;
        outputs.push(
            weights
                .broadcast_div(&weights.sum_keepdim(1)?)?
                .unsqueeze(2)?
                .broadcast_mul(&shared(&values)?)?
                .sum(1)?,
        );
    }
    Ok(Tensor::stack(&outputs, 1)?)
}

fn close(a: &Tensor, b: &Tensor, tolerance: f64) -> bool {
    a.dims() == b.dims()
        && values(a)
            .iter()
            .zip(values(b))
            .all(|(a, b)| (a - b).abs() < tolerance)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn outputs_and_gradients_match_each_sequence_alone(
        mut lens in prop::collection::vec(0..12usize, 0..6),
        (kv_heads, group, dim, value_dim, align) in (1..3usize, 1..4usize, 1..5usize, 1..4usize, 1..4usize),
        (seed, causal, scale) in (any::<u64>(), any::<bool>(), 0.1..1.0f64),
    ) {
        lens.push(1 + seed as usize % 9);
        let layout = Layout::new(&lens)?.align(align)?.pad_to_multiple(4)?;
        let draw = |label, heads, dim| Key::new(seed).child(label).normal(0.0, 1.0).tensor((layout.total(), heads, dim), DType::F64, &Device::Cpu).unwrap();
        let inputs = [draw("q", kv_heads * group, dim), draw("k", kv_heads, dim), draw("v", kv_heads, value_dim)].map(|tensor| Var::from_tensor(&tensor).unwrap());
        let attention = (if causal { Attention::causal() } else { Attention::bidirectional() }).scale(scale);
        let packed = attention.apply(&inputs[0], &inputs[1], &inputs[2], &layout)?;
        let sequences = layout.spans().filter(|span| !span.is_empty());
        let each = sequences.map(|span| alone(inputs.each_ref().map(|input| input.narrow(0, span.start, span.len()).unwrap()), scale, causal));
        let expected = layout.pack(&Tensor::cat(&each.collect::<Result<Vec<_>>>()?, 0)?, 0)?;
        prop_assert!(close(&packed, &expected, 1e-12));

        let probe = draw("probe", kv_heads * group, value_dim);
        let [ours, theirs] = [&packed, &expected].map(|out| (out * &probe).unwrap().sum_all().unwrap().backward().unwrap());
        prop_assert!(inputs.iter().all(|input| close(ours.get(input).unwrap(), theirs.get(input).unwrap(), 1e-10)));

        let [q, k, v] = inputs.each_ref().map(|input| input.to_dtype(DType::BF16).unwrap());
        let half = attention.apply(&q, &k, &v, &layout)?;
        prop_assert!(half.dtype() == DType::BF16 && close(&half, &expected, 0.1));
    }
}

#[test]
fn many_short_sequences_need_no_square_of_the_total() -> Result<()> {
    // A [T, T] matrix of these would take 640 GB.
    let layout = Layout::new(&vec![4; 100_000])?;
    let x = Tensor::ones((layout.total(), 1, 1), DType::F32, &Device::Cpu)?;
    assert!(close(
        &Attention::causal().apply(&x, &x, &x, &layout)?,
        &x,
        1e-6
    ));
    Ok(())
}

#[test]
fn a_filler_has_zero_output_and_gradient() -> Result<()> {
    let (layout, x) = (
        Layout::new(&[0u32; 0])?.pad_to(2)?,
        Var::ones((2, 1, 1), DType::F32, &Device::Cpu)?,
    );
    let out = Attention::causal().apply(&x, &x, &x, &layout)?;
    assert_eq!(
        (
            values(&out),
            values(out.sum_all()?.backward()?.get(&x).unwrap())
        ),
        (vec![0.0; 2], vec![0.0; 2])
    );
    assert_refused(
        Attention::causal().apply(&x, &x, &x, &Layout::new(&[3])?),
        "are not [3, heads, dim]",
    );
    assert_refused(
        Attention::causal().apply(&x, &x.repeat((1, 2, 1))?, &x, &layout),
        "kv_heads dividing heads",
    );
    Ok(())
}

#[test]
fn the_mask_is_block_diagonal() -> Result<()> {
    let mask =
        |attention: Attention| attention.mask(&Layout::new(&[2, 1])?.pad_to(4)?, &Device::Cpu);
    assert_eq!(
        mask(Attention::causal())?.to_vec2::<u8>()?,
        [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    );
    assert_eq!(
        mask(Attention::bidirectional())?.to_vec2::<u8>()?,
        [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    );
    Ok(())
}
