use proptest::prelude::*;
use seq_pack::candle_core::{DType, Device, Tensor, Var};
use seq_pack::{Counting, Key, Layout, Loss, Packed, Result, Rows, Side, Splitter};
use test_support::{assert_refused, seeded};

const CPU: &Device = &Device::Cpu;

pub(crate) fn values(tensor: &Tensor) -> Vec<f64> {
    tensor
        .force_contiguous()
        .unwrap()
        .flatten_all()
        .unwrap()
        .to_dtype(DType::F64)
        .unwrap()
        .to_vec1()
        .unwrap()
}

#[track_caller]
fn assert_same(a: &Tensor, b: &Tensor) {
    assert_eq!(
        (a.dims(), a.dtype(), values(a)),
        (b.dims(), b.dtype(), values(b))
    );
}

fn each(parts: &[impl AsRef<Rows>], name: &str) -> Vec<Tensor> {
    parts
        .iter()
        .map(|part| part.as_ref().field(name).unwrap().clone())
        .collect()
}

fn counting(lens: &[usize], trailing: &[usize]) -> Result<Tensor> {
    let dims = [&[lens.iter().sum()], trailing].concat();
    Ok(Tensor::arange(1f64, 1.0 + dims.iter().product::<usize>() as f64, CPU)?.reshape(dims)?)
}

#[test]
fn areals_matrix_round_trips() -> Result<()> {
    let mut stream = Key::new(0).stream();
    let pairs: Vec<[usize; 2]> = (0..16)
        .map(|_| [7, 15].map(|most| stream.integer(1..=most).unwrap()))
        .collect();
    let lens: Vec<usize> = pairs
        .iter()
        .map(|[prompt, answer]| prompt + answer)
        .collect();
    let marks = pairs
        .iter()
        .flat_map(|&[prompt, answer]| [vec![0u8; prompt], vec![1; answer]].concat());
    let (rows, total) = (Rows::new(&lens)?, lens.iter().sum::<usize>());
    let positions = rows.positions()?;
    let batch = rows
        .per_token(
            "input_ids",
            &Key::new(1)
                .integers(1..1000)
                .tensor(total, DType::I64, CPU)?,
            0,
        )?
        .per_token("loss_mask", &Tensor::from_iter(marks, CPU)?, 0)?
        .per_token(
            "logprobs",
            &Key::new(2)
                .normal(0.0, 1.0)
                .tensor(total, DType::F32, CPU)?,
            0,
        )?
        .per_token("position_ids", &positions, 0)?
        .pad(Side::Right)?;
    for budget in [24, 36, 48, 100] {
        for (least, divisor) in [1, 2, 4, 8]
            .into_iter()
            .flat_map(|least| [1, 2, 3].map(|divisor| (least, divisor)))
        {
            let plan = Splitter::new(budget)
                .min_count(least)
                .count_divisor(divisor)
                .plan(batch.lens())?;
            assert!(plan.len() >= least && plan.len() % divisor == 0);
            let packed = batch.pack(&plan)?;
            for (name, tensor) in batch.fields() {
                assert_same(&batch.unpack(&plan, &each(&packed, name), 0)?, tensor);
                // The long way round: split, pack, unpack, reorder, pad.
                let mut samples = Vec::new();
                for part in batch.split(&plan)? {
                    let micro = part.pack_as(Layout::new(part.lens())?)?;
                    assert!(micro.layout().total() <= budget);
                    samples.extend(micro.layout().samples(micro.field(name)?)?);
                }
                assert_same(
                    Rows::from_samples(name, &plan.restore(samples)?, 0)?
                        .pad(Side::Right)?
                        .field(name)?,
                    tensor,
                );
            }
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_mask_and_dtype_packs_like_a_plain_loop_and_comes_back(
        (rows, width, seed, trailing) in (1..7usize, 1..40usize, any::<u64>(), prop::collection::vec(1..3usize, 0..3)),
        (density, align, least) in (prop::sample::select(vec![0.1, 0.6, 1.0]), 1..5usize, 0..9usize),
        dtype in prop::sample::select(vec![DType::U8, DType::U32, DType::I16, DType::I32, DType::I64, DType::F8E4M3, DType::F16, DType::BF16, DType::F32, DType::F64]),
    ) {
        let key = Key::new(seed);
        let mask = key.bernoulli(density).tensor((rows, width), if dtype == DType::F8E4M3 { DType::F32 } else { dtype }, CPU)?;
        let field = key.child(0).integers(0..12).tensor([&[rows, width], &trailing[..]].concat(), DType::F32, CPU)?.to_dtype(dtype)?;
        let (bits, flat, entry) = (values(&mask), values(&field.to_dtype(DType::F32)?), trailing.iter().product::<usize>());
        let scores = counting(&[rows], &[2])?;
        let batch = Rows::from_mask(&mask)?.per_token("x", &field, 13)?.per_row("score", &scores)?;
        let splitter = Splitter::new(60).align(align).min_count(least).fillers(true);
        let plan = splitter.clone().pad_to_multiple(5).plan(batch.lens())?;
        let packed = batch.pack(&plan)?;
        let read = |tensor: &Tensor| values(&tensor.to_dtype(DType::F32).unwrap());
        for (micro, rows) in packed.iter().zip(plan.iter()) {
            let mut expected = Vec::new();
            for row in rows {
                expected.extend((row * width..(row + 1) * width).filter(|&at| bits[at] == 1.0).flat_map(|at| &flat[at * entry..][..entry]));
                expected.resize(expected.len().next_multiple_of(align * entry), 13.0);
            }
            expected.resize(micro.layout().total() * entry, 13.0);
            prop_assert_eq!(read(micro.field("x")?), expected);
        }
        let expected: Vec<f64> = flat.iter().enumerate().map(|(i, &x)| if bits[i / entry] == 1.0 { x } else { 13.0 }).collect();
        prop_assert_eq!(&read(&batch.unpack(&plan, &each(&packed, "x"), 13)?), &expected);
        prop_assert_eq!(&read(Rows::concat(&packed)?.select(plan.backward_order())?.arrange_like(&batch)?.field("x")?), &expected);
        prop_assert_eq!(&read(batch.pad(Side::Left)?.arrange_like(&batch)?.field("x")?), &expected);
        assert_same(&plan.restore_rows(&each(&packed, "score"))?, &scores);

        let plan = splitter.counting(Counting::Padded).plan(batch.lens())?;
        let parts = batch.split(&plan)?;
        prop_assert!(parts.iter().map(|part| part.mask().unwrap().elem_count() as u64).eq(plan.loads()));
        prop_assert_eq!(&read(&batch.unsplit(&plan, &each(&parts, "x"), 13)?), &expected);
        assert_same(&plan.restore_rows(&each(&parts, "score"))?, &scores);
    }

    #[test]
    fn the_loss_does_not_depend_on_the_split(
        lens in prop::collection::vec(0..9usize, 1..9),
        seed: u64,
        budget in 9..40usize,
        by_sequence: bool,
        marked: bool,
    ) {
        let losses = counting(&lens, &[])?.to_dtype(DType::F32)?;
        let marks = Key::new(seed).bernoulli(if marked { 0.5 } else { 1.0 }).tensor(losses.shape(), DType::I64, CPU)?;
        let rows = Rows::new(&lens)?.per_token("loss", &losses, 99)?.per_token("mark", &marks, 1)?;
        let kept = |(losses, marks): (&Tensor, Tensor)| -> Vec<f64> {
            values(losses)
                .into_iter()
                .zip(values(&marks).into_iter().skip(1))
                .filter(|&(_, mark)| mark == 1.0)
                .map(|(loss, _)| loss)
                .collect()
        };
        let by_row: Vec<Vec<f64>> =
            rows.samples("loss")?.iter().zip(rows.samples("mark")?).map(kept).filter(|row| !row.is_empty()).collect();
        let mean = |terms: &[f64]| terms.iter().sum::<f64>() / terms.len().max(1) as f64;
        let expected = mean(&if by_sequence { by_row.iter().map(|row| mean(row)).collect() } else { by_row.concat() });

        let loss = if by_sequence { Loss::by_sequence() } else { Loss::by_token() };
        let loss = if marked { loss.only("mark") } else { loss };
        let (total, plan) =
            (loss.count(&rows)?, Splitter::new(budget).align(3).count_divisor(4).fillers(true).plan(&lens)?);
        for parts in [rows.pack(&plan)?.iter().map(Packed::rows).cloned().collect(), rows.split(&plan)?] {
            let term =
                |part: &Rows| values(&(loss.weights(part, total).unwrap() * part.field("loss").unwrap()).unwrap());
            prop_assert!((parts.iter().flat_map(term).sum::<f64>() - expected).abs() < 1e-4);
            prop_assert_eq!(parts.iter().map(|part| loss.count(part).unwrap()).sum::<u64>(), total);
        }
    }
}

#[test]
fn gradients_flow_through_pack_unpack_and_reorder() -> Result<()> {
    let mask = Tensor::new(&[[0u8, 1, 1], [1, 0, 1], [1, 1, 1]], CPU)?;
    let (x, score) = (
        Var::from_tensor(&counting(&[9], &[2])?.reshape((3, 3, 2))?)?,
        Var::new(&[1f64, 2.0, 3.0], CPU)?,
    );
    let rows = Rows::from_mask(&mask)?
        .per_token("x", &x, 7)?
        .per_row("score", &score)?;
    let plan = Splitter::new(4)
        .align(2)
        .min_count(4)
        .fillers(true)
        .plan(rows.lens())?;
    let packed = rows.pack(&plan)?;
    let squares = |name| {
        each(&packed, name)
            .iter()
            .map(|tensor| tensor.sqr().unwrap())
            .collect::<Vec<_>>()
    };
    let total = (rows.unpack(&plan, &squares("x"), 5)?.sum_all()?
        + plan.restore_rows(&squares("score"))?.sum_all()?)?;
    let gradients = total.backward()?;
    assert_same(
        gradients.get(&x).unwrap(),
        &(x.broadcast_mul(&mask.to_dtype(DType::F64)?.unsqueeze(2)?)? * 2.0)?,
    );
    assert_eq!(values(gradients.get(&score).unwrap()), [2.0, 4.0, 6.0]);
    Ok(())
}

#[test]
fn the_stored_width_does_not_count() -> Result<()> {
    let stored = Rows::new(&[3, 5, 2, 4])?.pad_to(16, Side::Right)?.mask()?;
    assert_eq!(
        Splitter::new(8)
            .plan(Rows::from_mask(&stored)?.lens())?
            .len(),
        2
    );
    Ok(())
}

#[test]
fn rewards_and_trailing_axes_follow_their_rows() -> Result<()> {
    let (lens, rewards) = ([2, 3, 6, 7], Tensor::new(&[10f32, 20.0, 30.0, 40.0], CPU)?);
    let rows = Rows::new(&lens)?
        .per_token("hidden", &counting(&lens, &[4])?, 0)?
        .per_row("reward", &rewards)?
        .shared("table", &rewards)?;
    let plan = Splitter::new(9).plan(&lens)?;
    assert!(plan.iter().eq([[0, 3], [1, 2]]));
    let parts = rows.pad(Side::Right)?.split(&plan)?;
    assert_eq!(
        each(&parts, "reward")
            .iter()
            .map(values)
            .collect::<Vec<_>>(),
        [[10.0, 40.0], [20.0, 30.0]]
    );
    assert_same(&plan.restore_rows(&each(&parts, "reward"))?, &rewards);
    assert_same(&parts[1].samples("hidden")?[1], &rows.samples("hidden")?[2]);
    assert_same(parts[1].field("table")?, &rewards);
    Ok(())
}

#[test]
fn a_padded_total_gives_the_same_rows_back() -> Result<()> {
    let rows = Rows::new(&[5, 6])?.per_token("x", &counting(&[11], &[])?, 0)?;
    assert_eq!(
        rows.pack_as(Layout::new(&[5, 6])?.pad_to(16)?)?
            .rows()
            .pad(Side::Right)?
            .field("x")?
            .dims(),
        [2, 6]
    );
    Ok(())
}

#[test]
fn targets_never_cross_a_boundary() -> Result<()> {
    let rows = Rows::from_lists("ids", &[vec![1i64, 2, 3], vec![4, 5]], 0, CPU)?;
    assert_eq!(
        Layout::new(&[3, 2])?
            .next_tokens(rows.field("ids")?, -100)?
            .to_vec1::<i64>()?,
        [2, 3, -100, 5, -100]
    );
    let holes = Rows::from_mask(&Tensor::new(&[[0u8, 1, 0, 1, 1]], CPU)?)?.per_token(
        "ids",
        &rows.field("ids")?.unsqueeze(0)?,
        0,
    )?;
    assert_eq!(
        holes.next_tokens("ids", i64::MIN + 1)?.to_vec2::<i64>()?[0][..4],
        [i64::MIN + 1, 4, i64::MIN + 1, 5]
    );
    Ok(())
}

#[test]
fn ragged_fields_must_agree_and_pad_along_their_tokens() -> Result<()> {
    let samples = [counting(&[1], &[2])?, counting(&[2], &[2])?];
    let rows = Rows::from_samples("x", &samples, -1)?;
    assert_eq!(
        values(rows.pad(Side::Right)?.field("x")?),
        [1., 2., -1., -1., 1., 2., 3., 4.]
    );
    assert_refused(
        rows.per_token_from_samples("y", &[samples[0].clone(), samples[0].clone()], 0),
        "sample 1 of the field \"y\" has the shape [1, 2]",
    );
    Ok(())
}

#[test]
fn padding_has_position_zero() -> Result<()> {
    assert_eq!(
        Rows::new(&[3, 2])?
            .pad_to(4, Side::Right)?
            .positions()?
            .to_vec2::<u32>()?,
        [[0, 1, 2, 0], [0, 1, 0, 0]]
    );
    Ok(())
}

#[test]
fn left_padding_is_not_taken_for_tokens() -> Result<()> {
    let rows = Rows::from_mask(&Tensor::new(&[[0u8, 1, 1]], CPU)?)?.per_token(
        "x",
        &Tensor::new(&[[0u32, 7, 8]], CPU)?,
        0,
    )?;
    assert_eq!(
        rows.pack_as(Layout::new(&[2])?)?
            .field("x")?
            .to_vec1::<u32>()?,
        [7, 8]
    );
    Ok(())
}

#[test]
fn trailing_axes_are_padded_and_unpadded() -> Result<()> {
    let (layout, x) = (
        Layout::new(&[1, 2])?.align(2)?.pad_to(5)?,
        counting(&[3], &[2])?,
    );
    let packed = layout.pack(&x, -100)?;
    assert_eq!(
        values(&packed),
        [1., 2., -100., -100., 3., 4., 5., 6., -100., -100.]
    );
    assert_same(&layout.unpack(&packed)?, &x);
    Ok(())
}

#[test]
fn custom_position_ids_survive_alignment() -> Result<()> {
    for trailing in [&[][..], &[3]] {
        let positions = (counting(&[5], trailing)? * 7.0)?;
        let micro = Rows::new(&[2, 3])?
            .per_token("position_ids", &positions, 0)?
            .pack_as(Layout::new(&[2, 3])?.align(4)?)?;
        assert_same(
            &micro.layout().unpack(micro.field("position_ids")?)?,
            &positions,
        );
    }
    Ok(())
}

#[test]
fn batches_of_different_sizes_concatenate() -> Result<()> {
    let batch = |len: usize, temperature: f32| {
        let rows = Rows::new(&[len])?
            .per_token("x", &counting(&[len], &[])?, 0)?
            .pad_to(9, Side::Left)?;
        rows.per_row_padded("grid", &counting(&[1], &[len, 3 - len])?, -1)?
            .shared("t", &Tensor::new(&[temperature, f32::NAN], CPU)?)
    };
    let joined = Rows::concat(&[batch(1, 0.5)?, batch(2, 0.5)?])?;
    assert_eq!(
        (joined.lens(), values(joined.field("x")?)),
        (&[1, 2][..], vec![1., 1., 2.])
    );
    assert_eq!(
        values(joined.field("grid")?),
        [1., 2., -1., -1., 1., -1., 2., -1.]
    );
    assert_refused(
        Rows::concat(&[batch(1, 0.5)?, batch(2, 0.7)?]),
        "\"t\" has another kind, pad value or shared value in batch 1",
    );
    assert_refused(
        Rows::concat(&[batch(1, 0.5)?, Rows::new(&[1])?]),
        "batch 1 has the fields []",
    );
    Ok(())
}

#[test]
fn zigzag_shards_and_unshards() -> Result<()> {
    let (zigzag, x) = (
        Layout::new(&[7, 0, 3])?.align(4)?.zigzag(2)?,
        Var::from_tensor(&counting(&[12], &[])?)?,
    );
    let shards = [zigzag.split(&x, 0)?, zigzag.split(&x, 1)?];
    assert_eq!(
        shards.each_ref().map(values),
        [[1., 2., 7., 8., 9., 12.], [3., 4., 5., 6., 10., 11.]]
    );
    let whole = zigzag.join(&shards)?;
    assert_same(&whole, &x);
    assert_same(
        (whole.sqr()?.sum_all()? * 0.5)?
            .backward()?
            .get(&x)
            .unwrap(),
        &x,
    );
    assert_refused(zigzag.split(&x, 2), "no rank 2");
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let (ids, rows) = (Tensor::new(&[1u32, 2, 3], CPU)?, || {
        Rows::new(&[1, 2]).unwrap()
    });
    assert_refused(
        rows().per_token("labels", &ids, -100),
        "\"labels\": U32 cannot hold the pad value -100",
    );
    assert_refused(rows().per_token("x", &ids, 0.5), "pad value 0.5");
    assert_refused(
        rows().per_row("x", &ids),
        "shape [3], which does not start with [2]",
    );
    assert_refused(rows().shared("x", &ids)?.shared("x", &ids), "\"x\" already");
    assert_refused(
        rows().shared("x", &ids)?.field("y"),
        "no field \"y\" among [\"x\"]",
    );
    assert_refused(rows().select(&[1, -1]), "there is no row -1");
    assert_refused(
        rows().pad_to(1, Side::Left),
        "row 1 has 2 tokens, over the width of 1",
    );
    assert_refused(
        rows().per_token("x", &ids, 0)?.pad_to(1 << 58, Side::Left),
        "do not fit in memory",
    );
    assert_refused(
        rows().pack(&Splitter::new(9).plan(&[2, 1])?),
        "row 0 has 1 tokens, but 2 in the plan",
    );
    assert_refused(
        rows().unpack(&Splitter::new(2).plan(&[1, 2])?, &[ids.clone(), ids], 0),
        "output 0 has the shape [3]",
    );
    assert_refused(
        Rows::from_mask(&Tensor::new(&[[0f32, f32::NEG_INFINITY]], CPU)?),
        "holds -inf in row 0 at 1",
    );
    Ok(())
}
