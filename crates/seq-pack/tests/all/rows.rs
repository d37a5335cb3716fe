//! Single operations on rows, layouts and their tensors.

use seq_pack::candle_core::{Tensor, Var};
use seq_pack::{Layout, Result, Rows, Side, Splitter};
use test_support::assert_refused;

use crate::tensors::{CPU, assert_same, counting, field_of_each, gradient, values};

#[test]
fn the_stored_width_does_not_count() -> Result<()> {
    let wide_mask = Rows::new(&[3, 5, 2, 4])?.pad_to(16, Side::Right)?.mask()?;
    let plan = Splitter::new(8).plan(Rows::from_mask(&wide_mask)?.lens())?;
    assert_eq!(plan.len(), 2);
    Ok(())
}

#[test]
fn rewards_and_trailing_axes_follow_their_rows() -> Result<()> {
    let lens = [2, 3, 6, 7];
    let rewards = Tensor::new(&[10f32, 20.0, 30.0, 40.0], CPU)?;
    let rows = Rows::new(&lens)?
        .per_token("hidden", &counting(&[18, 4])?, 0)?
        .per_row("reward", &rewards)?
        .shared("table", &rewards)?;
    let plan = Splitter::new(9).plan(&lens)?;
    assert!(plan.iter().eq([[0, 3], [1, 2]]));

    let parts = rows.pad(Side::Right)?.split(&plan)?;
    let rewards_by_part = field_of_each(&parts, "reward");
    assert_eq!(rewards_by_part.len(), 2);
    assert_eq!(values(&rewards_by_part[0]), [10.0, 40.0]);
    assert_eq!(values(&rewards_by_part[1]), [20.0, 30.0]);
    assert_same(&plan.restore_rows(&rewards_by_part)?, &rewards);

    assert_same(&parts[1].samples("hidden")?[1], &rows.samples("hidden")?[2]);
    assert_same(parts[1].field("table")?, &rewards);
    Ok(())
}

#[test]
fn a_padded_total_gives_the_same_rows_back() -> Result<()> {
    let rows = Rows::new(&[5, 6])?.per_token("x", &counting(&[11])?, 0)?;
    let packed = rows.pack_as(Layout::new(&[5, 6])?.pad_to(16)?)?;
    let padded = packed.rows().pad(Side::Right)?;
    assert_eq!(
        padded.field("x")?.to_vec2::<f64>()?,
        [[1., 2., 3., 4., 5., 0.], [6., 7., 8., 9., 10., 11.]]
    );
    Ok(())
}

#[test]
fn targets_never_cross_a_boundary() -> Result<()> {
    let rows = Rows::from_lists("ids", &[vec![1i64, 2, 3], vec![4, 5]], 0, CPU)?;
    let targets = Layout::new(&[3, 2])?.next_tokens(rows.field("ids")?, -100)?;
    assert_eq!(targets.to_vec1::<i64>()?, [2, 3, -100, 5, -100]);
    Ok(())
}

#[test]
fn targets_cross_holes() -> Result<()> {
    let mask = Tensor::new(&[[0u8, 1, 0, 1, 1]], CPU)?;
    let ids = Tensor::new(&[[1i64, 2, 3, 4, 5]], CPU)?;
    let rows = Rows::from_mask(&mask)?.per_token("ids", &ids, 0)?;

    // An `f64` would round this.
    let ignore = i64::MIN + 1;
    let targets = rows.next_tokens("ids", ignore)?;
    assert_eq!(targets.to_vec2::<i64>()?, [[ignore, 4, ignore, 5, ignore]]);
    Ok(())
}

#[test]
fn ragged_fields_must_agree_and_pad_along_their_tokens() -> Result<()> {
    let short = counting(&[1, 2])?;
    let long = counting(&[2, 2])?;
    let rows = Rows::from_samples("x", &[short.clone(), long], -1)?;
    assert_eq!(
        values(rows.pad(Side::Right)?.field("x")?),
        [1., 2., -1., -1., 1., 2., 3., 4.]
    );
    assert_refused(
        rows.per_token_from_samples("y", &[short.clone(), short], 0),
        "sample 1 of the field \"y\" has the shape [1, 2]",
    );
    Ok(())
}

#[test]
fn padding_has_position_zero() -> Result<()> {
    let padded = Rows::new(&[3, 2])?.pad_to(4, Side::Right)?;
    let positions = padded.positions()?.to_vec2::<u32>()?;
    assert_eq!(positions, [[0, 1, 2, 0], [0, 1, 0, 0]]);
    Ok(())
}

#[test]
fn left_padding_is_not_taken_for_tokens() -> Result<()> {
    let mask = Tensor::new(&[[0u8, 1, 1]], CPU)?;
    let ids = Tensor::new(&[[0u32, 7, 8]], CPU)?;
    let rows = Rows::from_mask(&mask)?.per_token("ids", &ids, 0)?;

    let packed = rows.pack_as(Layout::new(&[2])?)?;
    assert_eq!(packed.field("ids")?.to_vec1::<u32>()?, [7, 8]);
    Ok(())
}

#[test]
fn trailing_axes_are_padded_and_unpadded() -> Result<()> {
    let layout = Layout::new(&[1, 2])?.align(2)?.pad_to(5)?;
    let tokens = counting(&[3, 2])?;

    let packed = layout.pack(&tokens, -100)?;
    assert_eq!(
        values(&packed),
        [1., 2., -100., -100., 3., 4., 5., 6., -100., -100.]
    );
    assert_same(&layout.unpack(&packed)?, &tokens);
    Ok(())
}

#[test]
fn custom_position_ids_survive_alignment() -> Result<()> {
    for shape in [&[5][..], &[5, 3]] {
        let positions = (counting(shape)? * 7.0)?;
        let rows = Rows::new(&[2, 3])?.per_token("position_ids", &positions, 0)?;

        let micro = rows.pack_as(Layout::new(&[2, 3])?.align(4)?)?;
        let unpacked = micro.layout().unpack(micro.field("position_ids")?)?;
        assert_same(&unpacked, &positions);
    }
    Ok(())
}

#[test]
fn a_row_selected_twice_gets_both_gradients() -> Result<()> {
    let tokens = Var::new(&[1f32, 2.0, 3.0], CPU)?;
    let rows = Rows::new(&[2, 1])?.per_token("x", &tokens, 0)?;

    let selected = rows.select(&[1u32, 0, 1, 1])?;
    let field = selected.field("x")?;
    assert_eq!(field.to_vec1::<f32>()?, [3.0, 1.0, 2.0, 3.0, 3.0]);
    assert_eq!(gradient(field, &tokens)?.to_vec1::<f32>()?, [1.0, 1.0, 3.0]);
    Ok(())
}

/// One row of 1 or 2 tokens, whose per-row grid is `len` by `3 - len`.
fn batch_of_one_row(len: usize, temperature: f32) -> Result<Rows> {
    Rows::new(&[len])?
        .per_token("x", &counting(&[len])?, 0)?
        .pad_to(9, Side::Left)?
        .per_row_padded("grid", &counting(&[1, len, 3 - len])?, -1)?
        .shared("t", &Tensor::new(&[temperature, f32::NAN], CPU)?)
}

#[test]
fn batches_of_different_sizes_concatenate() -> Result<()> {
    let first = batch_of_one_row(1, 0.5)?;
    let joined = Rows::concat(&[&first, &batch_of_one_row(2, 0.5)?])?;
    assert_eq!(joined.lens(), [1, 2]);
    assert_eq!(values(joined.field("x")?), [1., 1., 2.]);
    assert_eq!(
        values(joined.field("grid")?),
        [1., 2., -1., -1., 1., -1., 2., -1.]
    );

    assert_refused(
        Rows::concat(&[&first, &batch_of_one_row(2, 0.7)?]),
        "\"t\" has another kind, pad value or shared value in batch 1",
    );
    assert_refused(
        Rows::concat(&[&first, &Rows::new(&[1])?]),
        "batch 1 has the fields []",
    );
    Ok(())
}

#[test]
fn zigzag_splits_and_joins() -> Result<()> {
    let zigzag = Layout::new(&[7, 0, 3])?.align(4)?.zigzag(2)?;
    let whole = Var::from_tensor(&counting(&[12])?)?;

    let shares = [zigzag.split(&whole, 0)?, zigzag.split(&whole, 1)?];
    assert_eq!(values(&shares[0]), [1., 2., 7., 8., 9., 12.]);
    assert_eq!(values(&shares[1]), [3., 4., 5., 6., 10., 11.]);
    assert_refused(zigzag.split(&whole, 2), "no rank 2");

    let joined = zigzag.join(&shares)?;
    assert_same(&joined, &whole);

    // The gradient of half a square is the value itself.
    let half_squares = (joined.sqr()? * 0.5)?;
    assert_same(&gradient(&half_squares, &whole)?, &whole);
    Ok(())
}

#[test]
fn mistakes_in_declaring_a_batch_are_named() -> Result<()> {
    let rows = Rows::new(&[1, 2])?;
    let ids = Tensor::new(&[1u32, 2, 3], CPU)?;
    assert_refused(
        rows.clone().per_token("labels", &ids, -100),
        "\"labels\": U32 cannot hold the pad value -100",
    );
    assert_refused(rows.clone().per_token("x", &ids, 0.5), "pad value 0.5");
    assert_refused(
        rows.clone().per_row("x", &ids),
        "shape [3], which does not start with [2]",
    );

    let with_x = rows.shared("x", &ids)?;
    assert_refused(with_x.field("y"), "no field \"y\" among [\"x\"]");
    assert_refused(with_x.shared("x", &ids), "\"x\" already");

    let additive_mask = Tensor::new(&[[0f32, f32::NEG_INFINITY]], CPU)?;
    assert_refused(Rows::from_mask(&additive_mask), "holds -inf in row 0 at 1");
    Ok(())
}

#[test]
fn mistakes_in_moving_rows_are_named() -> Result<()> {
    let ids = Tensor::new(&[1u32, 2, 3], CPU)?;
    let rows = Rows::new(&[1, 2])?.per_token("ids", &ids, 0)?;
    assert_refused(rows.select(&[1, -1]), "there is no row -1");
    assert_refused(
        rows.pad_to(1, Side::Left),
        "row 1 has 2 tokens, over the width of 1",
    );
    // So many values fit neither in memory nor in a device's kernels.
    assert_refused(rows.pad_to(1 << 58, Side::Left), "576460752303423488");

    let plan_for_others = Splitter::new(9).plan(&[2, 1])?;
    assert_refused(
        rows.pack(&plan_for_others),
        "row 0 has 1 tokens, but 2 in the plan",
    );

    let plan = Splitter::new(2).plan(rows.lens())?;
    assert_refused(
        rows.unpack(&plan, &[ids.clone(), ids], 0),
        "output 0 has the shape [3]",
    );
    Ok(())
}
