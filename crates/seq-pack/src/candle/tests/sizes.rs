//! Tensors too large for a device's kernels are refused before anything is computed or allocated.

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, DType, Storage, Tensor};
use test_support::assert_refused;

use crate::candle::device::check_size;
use crate::tensors::CPU;
use crate::{Attention, ErrorKind, Layout, Loss, Result, Rows, Side};

const LIMIT: &str = "the limit is 4000000000";

/// A view of one stored element.
fn repeated(dims: &[usize]) -> Result<Tensor> {
    Ok(Tensor::zeros((), DType::F32, CPU)?.broadcast_as(dims)?)
}

#[test]
fn the_limit_itself_is_allowed() -> Result<()> {
    check_size(&[40_000, 100_000], CPU, "it")?;
    let error = check_size(&[4_000_000_001], CPU, "it").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    Ok(())
}

#[test]
fn huge_inputs_are_refused() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[0u32; 4]], 0, CPU)?;
    let huge = repeated(&[4, 1 << 30])?;
    assert_refused(rows.clone().per_token("x", &huge, 0), LIMIT);
    assert_refused(rows.sum_by_row(&huge), LIMIT);
    assert_refused(Rows::from_mask(&huge), LIMIT);

    let loss = Loss::by_token();
    assert_refused(loss.cross_entropy(&huge, &rows, "ids", 3), LIMIT);
    let hidden = repeated(&[4, 4])?;
    assert_refused(
        loss.head_log_probs(&hidden, &huge.t()?, &rows, "ids"),
        LIMIT,
    );

    let huge = huge.unsqueeze(1)?;
    let layout = Layout::new(&[4])?;
    assert_refused(
        Attention::causal().apply(&huge, &huge, &huge, &layout),
        LIMIT,
    );
    Ok(())
}

#[test]
fn huge_results_are_refused() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[0u32]; 4], 0, CPU)?;
    assert_refused(rows.pad_to(1 << 30, Side::Right), LIMIT);
    let no_fields = Rows::new(&[1; 4])?.pad_to(1 << 30, Side::Right)?;
    assert_refused(no_fields.positions(), LIMIT);
    assert_refused(Loss::by_token().mask(&no_fields), LIMIT);

    let layout = Layout::new(&[1 << 16])?;
    assert_refused(Attention::causal().mask(&layout, CPU), LIMIT);
    // The output has the queries' heads and the values' size.
    let queries = repeated(&[1 << 16, 1 << 8, 1])?;
    let keys = repeated(&[1 << 16, 1, 1])?;
    let values = repeated(&[1 << 16, 1, 1 << 8])?;
    assert_refused(
        Attention::causal().apply(&queries, &keys, &values, &layout),
        LIMIT,
    );
    Ok(())
}

#[test]
fn a_small_view_across_a_huge_storage_is_refused() -> Result<()> {
    // The storage is only pretended, so reading it would panic.
    let storage = Storage::Cpu(CpuStorage::F32(Vec::new()));
    let huge = Tensor::from_storage(storage, (2, 1 << 32), BackpropOp::none(), false);
    let column = huge.narrow(1, 0, 1)?;
    let refusal = Layout::new(&[2])?.unpack(&column);
    assert_refused(refusal, "a view across 4294967297 elements");
    Ok(())
}
