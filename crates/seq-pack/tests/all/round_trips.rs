//! Whole batches cut into parts and put together again.

use proptest::prelude::*;
use seq_pack::candle_core::{DType, Tensor, Var};
use seq_pack::{Counting, Key, Layout, Plan, Result, Rows, Side, Splitter};
use test_support::seeded;

use crate::tensors::{CPU, assert_same, counting, field_of_each, gradient, spoilt, values};

/// A padded batch of 16 prompts with their answers.
fn prompts_and_answers() -> Result<Rows> {
    let mut stream = Key::new(0).stream();
    let mut lens = Vec::new();
    let mut is_answer = Vec::new();
    for _ in 0..16 {
        let prompt: usize = stream.integer(1..=7)?;
        let answer: usize = stream.integer(1..=15)?;
        lens.push(prompt + answer);
        is_answer.extend(vec![0u8; prompt]);
        is_answer.extend(vec![1u8; answer]);
    }

    let tokens = is_answer.len();
    let ids = Key::new(1).integers(1..1000);
    let logprobs = Key::new(2).normal(0.0, 1.0);
    let rows = Rows::new(&lens)?;
    let positions = rows.positions()?;
    rows.per_token("input_ids", &ids.tensor(tokens, DType::I64, CPU)?, 0)?
        .per_token("loss_mask", &Tensor::new(is_answer, CPU)?, 0)?
        .per_token("logprobs", &logprobs.tensor(tokens, DType::F32, CPU)?, 0)?
        .per_token("position_ids", &positions, 0)?
        .pad(Side::Right)
}

fn assert_every_field_comes_back(batch: &Rows, plan: &Plan, budget: usize) -> Result<()> {
    let packed = batch.pack(plan)?;
    for (name, tensor) in batch.fields() {
        let unpacked = batch.unpack(plan, &field_of_each(&packed, name), 0)?;
        assert_same(&unpacked, tensor);

        // The long way round: split, pack, unpack, reorder, pad.
        let mut samples = Vec::new();
        for part in batch.split(plan)? {
            let micro = part.pack_as(Layout::new(part.lens())?)?;
            assert!(micro.layout().total() <= budget);
            samples.extend(micro.layout().samples(micro.field(name)?)?);
        }
        let restored = Rows::from_samples(name, &plan.restore(samples)?, 0)?;
        assert_same(restored.pad(Side::Right)?.field(name)?, tensor);
    }
    Ok(())
}

#[test]
fn areals_matrix_round_trips() -> Result<()> {
    let batch = prompts_and_answers()?;
    for budget in [24, 36, 48, 100] {
        for least in [1, 2, 4, 8] {
            for divisor in [1, 2, 3] {
                let splitter = Splitter::new(budget)
                    .min_count(least)
                    .count_divisor(divisor);
                let plan = splitter.plan(batch.lens())?;
                assert!(plan.len() >= least);
                assert!(plan.len().is_multiple_of(divisor));
                assert_every_field_comes_back(&batch, &plan, budget)?;
            }
        }
    }
    Ok(())
}

/// Every dtype that candle can index.
const DTYPES: &[DType] = &[
    DType::U8,
    DType::U32,
    DType::I16,
    DType::I32,
    DType::I64,
    DType::F8E4M3,
    DType::F16,
    DType::BF16,
    DType::F32,
    DType::F64,
];

/// A pad value that every dtype holds, and that no token has.
const PAD: f64 = 13.0;

/// The values of a tensor of any of [`DTYPES`].
fn read(tensor: &Tensor) -> Vec<f64> {
    values(&tensor.to_dtype(DType::F32).unwrap())
}

/// A padded field and its mask as plain numbers, from which loops work out what to expect.
struct PlainBatch {
    /// `[B, S]`, flat.
    mask: Vec<f64>,
    /// `[B, S, ...]`, flat.
    field: Vec<f64>,
    width: usize,
    values_per_place: usize,
}

impl PlainBatch {
    fn values_at(&self, place: usize) -> &[f64] {
        &self.field[place * self.values_per_place..][..self.values_per_place]
    }

    /// These rows in `total` places, each aligned.
    fn packed(&self, rows: &[usize], align: usize, total: usize) -> Vec<f64> {
        let mut packed = Vec::new();
        for row in rows {
            for place in row * self.width..(row + 1) * self.width {
                if self.mask[place] == 1.0 {
                    packed.extend_from_slice(self.values_at(place));
                }
            }
            let aligned_len = packed.len().next_multiple_of(align * self.values_per_place);
            packed.resize(aligned_len, PAD);
        }
        packed.resize(total * self.values_per_place, PAD);
        packed
    }

    /// The field after a round trip, which replaces whatever its padding held.
    fn restored(&self) -> Vec<f64> {
        let mut restored = self.field.clone();
        for (place, values) in restored.chunks_mut(self.values_per_place).enumerate() {
            if self.mask[place] == 0.0 {
                values.fill(PAD);
            }
        }
        restored
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_mask_and_dtype_packs_like_a_plain_loop_and_comes_back(
        row_count in 1..7usize,
        width in 1..40usize,
        trailing in prop::collection::vec(1..3usize, 0..3),
        density in prop::sample::select(vec![0.1, 0.6, 1.0]),
        dtype in prop::sample::select(DTYPES),
        align in 1..5usize,
        least in 0..9usize,
        seed: u64,
    ) {
        let key = Key::new(seed);
        let mask_dtype = if dtype == DType::F8E4M3 { DType::F32 } else { dtype };
        let mask = key.bernoulli(density).tensor((row_count, width), mask_dtype, CPU)?;
        let shape = [mask.dims(), &trailing].concat();
        let field = key.child(0).integers(0..12).tensor(shape, DType::F32, CPU)?.to_dtype(dtype)?;
        let scores = counting(&[row_count, 2])?;
        let batch = Rows::from_mask(&mask)?.per_token("x", &field, PAD)?.per_row("score", &scores)?;

        let plain = PlainBatch {
            mask: values(&mask),
            field: read(&field),
            width,
            values_per_place: trailing.iter().product(),
        };
        let splitter = Splitter::new(60).align(align).min_count(least).fillers(true);

        // Packed parts.
        let plan = splitter.clone().pad_to_multiple(5).plan(batch.lens())?;
        let packed = batch.pack(&plan)?;
        for (micro, rows) in packed.iter().zip(plan.iter()) {
            let expected = plain.packed(rows, align, micro.layout().total());
            prop_assert_eq!(read(micro.field("x")?), expected);
        }
        let unpacked = batch.unpack(&plan, &field_of_each(&packed, "x"), PAD)?;
        prop_assert_eq!(read(&unpacked), plain.restored());
        assert_same(&plan.restore_rows(&field_of_each(&packed, "score"))?, &scores);

        // Other ways back to the batch's own places.
        let reordered = Rows::concat(&packed)?.select(plan.backward_order())?;
        for moved in [reordered, batch.pad(Side::Left)?] {
            prop_assert_eq!(read(moved.arrange_like(&batch)?.field("x")?), plain.restored());
        }

        // Padded parts.
        let plan = splitter.counting(Counting::Padded).plan(batch.lens())?;
        let parts = batch.split(&plan)?;
        let places = parts.iter().map(|part| part.mask().unwrap().elem_count() as u64);
        prop_assert!(places.eq(plan.loads()));
        let unsplit = batch.unsplit(&plan, &field_of_each(&parts, "x"), PAD)?;
        prop_assert_eq!(read(&unsplit), plain.restored());
        assert_same(&plan.restore_rows(&field_of_each(&parts, "score"))?, &scores);
    }
}

fn squares(tensors: &[Tensor]) -> Vec<Tensor> {
    tensors.iter().map(|tensor| tensor.sqr().unwrap()).collect()
}

#[test]
fn gradients_flow_through_pack_unpack_and_reorder() -> Result<()> {
    let mask = Tensor::new(&[[0u8, 1, 1], [1, 0, 1], [1, 1, 1]], CPU)?;
    let hidden = Var::from_tensor(&counting(&[3, 3, 2])?)?;
    let scores = Var::new(&[1f64, 2.0, 3.0], CPU)?;
    let rows = Rows::from_mask(&mask)?
        .per_token("hidden", &hidden, 7)?
        .per_row("score", &scores)?;

    // Four parts for three rows, so one is a filler.
    let splitter = Splitter::new(4).align(2).min_count(4).fillers(true);
    let plan = splitter.plan(rows.lens())?;
    let packed = rows.pack(&plan)?;
    let per_token = rows.unpack(&plan, &squares(&field_of_each(&packed, "hidden")), 5)?;
    let per_row = plan.restore_rows(&squares(&field_of_each(&packed, "score")))?;
    let gradients = (per_token.sum_all()? + per_row.sum_all()?)?.backward()?;

    let on_tokens = hidden.broadcast_mul(&mask.to_dtype(DType::F64)?.unsqueeze(2)?)?;
    assert_same(gradients.get(&hidden).unwrap(), &(on_tokens * 2.0)?);
    assert_eq!(values(gradients.get(&scores).unwrap()), [2.0, 4.0, 6.0]);
    Ok(())
}

/// The field `x` of `rows` in several tensors, by each of the ways to divide a batch.
fn divisions(rows: &Rows, selection: &[usize]) -> Result<Vec<Vec<Tensor>>> {
    let splitter = Splitter::new(12).align(2).min_count(3).fillers(true);
    let packed = rows.pack(&splitter.plan(rows.lens())?)?;
    let padded_plan = splitter.counting(Counting::Padded).plan(rows.lens())?;
    Ok(vec![
        field_of_each(&packed, "x"),
        field_of_each(&rows.split(&padded_plan)?, "x"),
        rows.samples("x")?,
        field_of_each(&[rows.select(selection)?], "x"),
    ])
}

proptest! {
    #![proptest_config(seeded())]

    /// Each value of the field says which element it is, so the outputs show where their gradients
    /// belong.
    #[test]
    fn gradients_go_back_from_any_of_the_parts_to_where_their_values_came_from(
        row_count in 1..7usize,
        width in 1..6usize,
        selection in prop::collection::vec(0..6usize, 0..9),
        dtype in prop::sample::select(&[DType::F16, DType::BF16, DType::F32, DType::F64]),
        seed: u64,
    ) {
        let key = Key::new(seed);
        let mask = key.bernoulli(0.7).tensor((row_count, width), DType::U8, CPU)?;
        let numbered = counting(&[row_count, width, 2])?.to_dtype(dtype)?;
        let field = Var::from_tensor(&spoilt(&numbered, &mask, key.child("field"))?)?;
        let rows = Rows::from_mask(&mask)?.per_token("x", &field, 0)?;
        let selection: Vec<usize> = selection.iter().map(|row| row % row_count).collect();

        let mut stream = key.child("used").stream();
        for outputs in divisions(&rows, &selection)? {
            // With this term there is a gradient even if every output is empty.
            let mut terms = vec![field.flatten_all()?];
            let mut expected = vec![1.0; field.elem_count()];
            for (index, output) in outputs.iter().enumerate() {
                let is_left_out = index > 0 && stream.integer::<u8>(0..3)? == 0;
                if is_left_out {
                    continue;
                }
                // The gradient is NaN on the output's padding, and must not get any further.
                let mut weights = Vec::new();
                for value in values(output) {
                    let weight = f64::from(stream.integer::<u8>(1..9)?);
                    if value == 0.0 {
                        weights.push(f64::NAN);
                    } else {
                        weights.push(weight);
                        expected[value as usize - 1] += weight;
                    }
                }
                let weights = Tensor::from_vec(weights, output.shape(), CPU)?.to_dtype(dtype)?;
                terms.push((output * weights)?.flatten_all()?);
            }
            prop_assert_eq!(values(&gradient(&Tensor::cat(&terms, 0)?, &field)?), expected);
        }
    }
}
