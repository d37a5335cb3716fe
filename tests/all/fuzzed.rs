//! tensor-fuzz on every function of the other crates that takes a tensor.
//!
//! None may refuse a layout or be changed by one, which also shows that none trips over the faults
//! that the hunt found in candle.

use anyhow::Result;
use replica_group::Communicator;
use tensor_fuzz::DType::{BF16, F16, F32, F64, I16, I32, I64, U8, U32};
use tensor_fuzz::ndarray::{ArrayD, Axis};
use tensor_fuzz::{Inputs, Parameters};

use crate::functions::{
    DIFFERENTIABLE, ON_REALS, OTHERS, assert_agrees, assert_all_agree, check, pack_and_unpack,
    tensor_parallel,
};

/// Where three of the inputs are among those of `check`.
const MASK: usize = 0;
const X: usize = 2;
const PACKED: usize = 5;

#[test]
fn no_layout_changes_a_result() {
    let any_dtype = check(&[F32, F64, BF16, F16, U8, U32, I16, I32, I64], 0, 300);
    assert_all_agree(DIFFERENTIABLE, |call| any_dtype.layouts(call));
    assert_all_agree(OTHERS, |call| any_dtype.layouts(call));

    let reals = check(&[F32, F64, F16], 0, 300);
    assert_all_agree(ON_REALS, |call| reals.layouts(call));
}

#[test]
fn gradients_match_finite_differences() {
    let doubles = check(&[F64], 1, 10);
    assert_all_agree(DIFFERENTIABLE, |call| doubles.gradients(call));
    assert_all_agree(ON_REALS, |call| doubles.gradients(call));
}

#[test]
fn packing_and_unpacking_gives_the_masked_batch() -> Result<()> {
    fn masked(inputs: &[ArrayD<f64>], _: &Parameters) -> ArrayD<f64> {
        &inputs[X] * &inputs[MASK].clone().insert_axis(Axis(2))
    }
    let exact = check(&[F32, I64], 0, 500).tolerance(0.0);
    assert_agrees("masked", &exact.against_ndarray(pack_and_unpack, masked)?);
    Ok(())
}

#[test]
fn a_tensor_parallel_block_on_three_ranks_is_the_whole_function() -> Result<()> {
    /// The three ranks' parts are 1, 4 and 9 times the square.
    fn unsplit(inputs: &[ArrayD<f64>], _: &Parameters) -> ArrayD<f64> {
        inputs[PACKED].mapv(|x| 14.0 * x * x)
    }
    Communicator::run_on_threads(3, |ranks| {
        let block = |inputs: &Inputs<'_>| tensor_parallel(ranks, inputs);
        let reals = check(&[F32, F64, F16], 0, 100);
        assert_agrees("layouts", &reals.layouts(block)?);

        let doubles = check(&[F64], 1, 10);
        assert_agrees("values", &doubles.against_ndarray(block, unsplit)?);
        assert_agrees("gradients", &doubles.gradients(block)?);
        anyhow::Ok(())
    })?;
    Ok(())
}
