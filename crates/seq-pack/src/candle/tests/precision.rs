//! 16-bit inputs are computed in `F32`: each result is that of their `F32` copies, rounded once.

use candle_core::{DType, Tensor, Var};
use det_rng::Key;

use crate::candle::testing::random_variable;
use crate::tensors::{CPU, assert_same, gradient};
use crate::{Attention, Layout, Loss, Result, Rows};

fn assert_rounded_once(
    shapes: &[&[usize]],
    function: impl Fn(&[Var]) -> Result<Tensor>,
) -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        let mut narrow = Vec::new();
        let mut wide = Vec::new();
        for (index, dims) in shapes.iter().enumerate() {
            let input = random_variable(Key::new(0).child(index), dims, dtype);
            wide.push(Var::from_tensor(&input.detach().to_dtype(DType::F32)?)?);
            narrow.push(input);
        }

        let found = function(&narrow)?;
        let expected = function(&wide)?;
        assert_same(&found, &expected.to_dtype(found.dtype())?);
        for (narrow, wide) in narrow.iter().zip(&wide) {
            let expected = gradient(&expected, wide)?.to_dtype(dtype)?;
            assert_same(&gradient(&found, narrow)?, &expected);
        }
    }
    Ok(())
}

#[test]
fn attention_rounds_once() -> Result<()> {
    // The first sequence has several blocks, whose gradients are added.
    let layout = Layout::new(&[200, 9, 7])?;
    assert_rounded_once(&[&[216, 4, 8], &[216, 2, 8], &[216, 2, 4]], |inputs| {
        Attention::causal().apply(&inputs[0], &inputs[1], &inputs[2], &layout)
    })
}

#[test]
fn the_losses_round_once() -> Result<()> {
    let ids: Vec<u32> = (0..100).map(|place| place * 20).collect();
    let rows = Rows::from_lists("ids", &[ids], 0, CPU)?;
    let loss = Loss::by_token();
    assert_rounded_once(&[&[100, 2000]], |inputs| {
        loss.log_probs(&inputs[0], &rows, "ids")
    })?;
    assert_rounded_once(&[&[100, 8], &[2000, 8]], |inputs| {
        loss.head_log_probs(&inputs[0], &inputs[1], &rows, "ids")
    })
}
