use proptest::prelude::*;
use seq_pack::candle_core::{DType, Device, Tensor, Var};
use seq_pack::{Key, Layout, Loss, Result, Rows, Side};
use test_support::{assert_refused, seeded};

const CPU: &Device = &Device::Cpu;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn cross_entropy_matches_plain_loops(
        samples in prop::collection::vec(prop::collection::vec((0..5i64, 0..2u8), 0..6), 0..4),
        seed: u64,
        padded: bool,
    ) {
        let (ids, marks): (Vec<Vec<i64>>, Vec<Vec<u8>>) =
            samples.iter().map(|sample| sample.iter().copied().unzip()).unzip();
        let rows = Rows::from_lists("ids", &ids, -100, CPU)?;
        let rows = if padded {
            rows.pad(Side::Left)?
        } else {
            rows.pack_as(Layout::new(rows.lens())?.align(4)?)?.rows().clone()
        };
        let logits = Key::new(seed).normal(0.0, 3.0).tensor([rows.mask()?.dims(), &[5]].concat(), DType::F64, CPU)?;
        let rows = rows.per_token_from_lists("marks", &marks, 9)?.per_token("logits", &logits, 0)?;

        let mut losses = Vec::new();
        for (sample, logits) in samples.iter().zip(rows.samples("logits")?) {
            for (logits, &(id, _)) in
                logits.to_vec2::<f64>()?.iter().zip(sample.iter().skip(1)).filter(|(_, next)| next.1 == 1)
            {
                losses.push(logits.iter().map(|logit| logit.exp()).sum::<f64>().ln() - logits[id as usize]);
            }
        }
        let found = Loss::by_token().only("marks").cross_entropy(&logits, &rows, "ids", 20)?.to_scalar::<f64>()?;
        prop_assert!((found - losses.iter().sum::<f64>() / 20.0).abs() < 1e-12);
    }
}

fn rows() -> Result<Rows> {
    let rows = Rows::from_lists("labels", &[[-100i64, -100, 2, 1]], 0, CPU)?;
    rows.per_token_from_lists("a", &[[0u8, 0, 1, 1]], 0)?
        .per_token_from_lists("b", &[[1f32, 1.0, 1.0, 0.0]], 0)
}

#[test]
fn masks_intersect_and_a_banned_token_does_no_harm() -> Result<()> {
    let loss = Loss::by_token().only("a").only("b");
    assert_eq!(loss.mask(rows()?)?.to_vec1::<u8>()?, [0, 1, 0, 0]);
    let logits = Var::new(&[[f32::NEG_INFINITY, 0.0, 0.0]; 4], CPU)?;
    let found = loss.cross_entropy(&logits, rows()?, "labels", 1)?;
    assert!((found.to_scalar::<f32>()? - 2f32.ln()).abs() < 1e-6);
    assert_eq!(
        found
            .backward()?
            .remove(&logits)
            .unwrap()
            .to_vec2::<f32>()?[..2],
        [[0.0; 3], [0.0, 0.5, -0.5]]
    );
    Ok(())
}

#[test]
fn what_would_silently_learn_the_wrong_thing_is_refused() -> Result<()> {
    let (loss, logits) = (Loss::by_token(), |shape: (usize, usize)| {
        Tensor::zeros(shape, DType::F32, CPU)
    });
    assert_refused(
        Loss::by_token().only("labels").count(rows()?),
        "holds -100, but must be 0 or 1",
    );
    assert_refused(
        loss.weights(rows()?, 2),
        "count is 2, but these rows alone count 3",
    );
    assert_refused(
        loss.cross_entropy(&logits((4, 3))?, rows()?, "labels", 3),
        "the target -100",
    );
    assert_refused(
        loss.cross_entropy(&logits((4, 1))?, rows()?, "a", 3),
        "the target 1, outside the vocabulary of 1",
    );
    assert_refused(
        loss.cross_entropy(&logits((3, 3))?, rows()?, "a", 3),
        "the logits are [3, 3]",
    );
    assert_refused(
        loss.cross_entropy(&logits((4, 3))?, rows()?, "b", 3),
        "not one integer a place",
    );
    let one_word = Tensor::zeros(4, DType::F32, CPU)?
        .broadcast_as((1, 4))?
        .t()?;
    assert_eq!(
        loss.cross_entropy(
            &one_word,
            Rows::from_lists("a", &[[0u8; 4]], 0, CPU)?,
            "a",
            3
        )?
        .to_scalar::<f32>()?,
        0.0
    );
    assert_refused(
        rows()?.per_token_from_lists("c", &[[1u8]], 0),
        "row 0 has 4 tokens, but 1 in the field",
    );
    Ok(())
}

#[test]
fn a_row_selected_twice_gets_both_gradients() -> Result<()> {
    let x = Var::new(&[1f32, 2.0, 3.0], CPU)?;
    let selected = Rows::new(&[2, 1])?
        .per_token("x", &x, 0)?
        .select(&[1u32, 0, 1, 1])?;
    assert_eq!(
        selected.field("x")?.to_vec1::<f32>()?,
        [3.0, 1.0, 2.0, 3.0, 3.0]
    );
    assert_eq!(
        selected
            .field("x")?
            .sum_all()?
            .backward()?
            .remove(&x)
            .unwrap()
            .to_vec1::<f32>()?,
        [1.0, 1.0, 3.0]
    );
    Ok(())
}
