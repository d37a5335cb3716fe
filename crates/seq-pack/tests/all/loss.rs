//! Loss weights and the cross-entropy, against plain loops.

use proptest::prelude::*;
use seq_pack::candle_core::{DType, Tensor, Var};
use seq_pack::{Key, Layout, Loss, Result, Rows, Side, Splitter};
use test_support::{assert_refused, seeded};

use crate::tensors::{CPU, counting, gradient, spoilt, values};

const VOCABULARY: usize = 5;

/// The sum of the cross-entropies of the marked `ids`, given the field `logits` of `rows`.
fn plain_cross_entropy(rows: &Rows, ids: &[Vec<i64>], marks: &[Vec<u8>]) -> Result<f64> {
    let mut sum = 0.0;
    for (row, logits) in rows.samples("logits")?.iter().enumerate() {
        let logits = logits.to_vec2::<f64>()?;
        for position in 1..logits.len() {
            if marks[row][position] == 1 {
                let predicted = &logits[position - 1];
                let exponentials = predicted.iter().map(|logit| logit.exp());
                sum += exponentials.sum::<f64>().ln() - predicted[ids[row][position] as usize];
            }
        }
    }
    Ok(sum)
}

/// The mean of the field `loss` over the places whose next token has a `mark` of 1.
fn plain_mean_loss(rows: &Rows, by_sequence: bool) -> Result<f64> {
    let mut terms = Vec::new();
    for (losses, marks) in rows.samples("loss")?.iter().zip(rows.samples("mark")?) {
        let next_marks = values(&marks).into_iter().skip(1);
        let mut kept = Vec::new();
        for (loss, next_mark) in values(losses).into_iter().zip(next_marks) {
            if next_mark == 1.0 {
                kept.push(loss);
            }
        }

        if !by_sequence {
            terms.extend(kept);
        } else if !kept.is_empty() {
            terms.push(mean(&kept));
        }
    }
    Ok(mean(&terms))
}

/// The mean, or 0 if there are no terms.
fn mean(terms: &[f64]) -> f64 {
    terms.iter().sum::<f64>() / terms.len().max(1) as f64
}

/// Up to three rows of tokens, each token an id and a mark.
fn marked_samples() -> impl Strategy<Value = Vec<Vec<(i64, u8)>>> {
    let token = (0..VOCABULARY as i64, 0..2u8);
    prop::collection::vec(prop::collection::vec(token, 0..6), 0..4)
}

/// The fields `ids` and `marks`, padded on the left or else packed with padding between the rows.
fn arranged(ids: &[Vec<i64>], marks: &[Vec<u8>], padded: bool) -> Result<Rows> {
    // Neither pad value would be valid on a token.
    let rows = Rows::from_lists("ids", ids, -100, CPU)?;
    let rows = if padded {
        rows.pad(Side::Left)?
    } else {
        let layout = Layout::new(rows.lens())?.align(4)?;
        rows.pack_as(layout)?.rows().clone()
    };
    rows.per_token_from_lists("marks", marks, 9)
}

fn bits(tensor: &Tensor) -> Vec<u64> {
    values(tensor).into_iter().map(f64::to_bits).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn cross_entropy_matches_plain_loops(samples in marked_samples(), seed: u64, padded: bool) {
        let (ids, marks): (Vec<Vec<i64>>, Vec<Vec<u8>>) =
            samples.iter().map(|sample| sample.iter().copied().unzip()).unzip();

        let rows = arranged(&ids, &marks, padded)?;
        let shape = [rows.mask()?.dims(), &[VOCABULARY]].concat();
        let logits = Key::new(seed).normal(0.0, 3.0).tensor(shape, DType::F64, CPU)?;
        let rows = rows.per_token("logits", &logits, 0)?;

        let total = 20;
        let found = Loss::by_token().only("marks").cross_entropy(&logits, &rows, "ids", total)?;
        let expected = plain_cross_entropy(&rows, &ids, &marks)? / total as f64;
        prop_assert!((found.to_scalar::<f64>()? - expected).abs() < 1e-12);
    }

    /// Whatever they hold, the loss and the gradient have the bits that clean logits give.
    #[test]
    fn logits_that_do_not_count_change_no_bit(
        samples in marked_samples(),
        dtype in prop::sample::select(&[DType::F16, DType::BF16, DType::F32]),
        seed: u64,
        padded: bool,
        by_sequence: bool,
    ) {
        let (mut ids, mut marks): (Vec<Vec<i64>>, Vec<Vec<u8>>) =
            samples.iter().map(|sample| sample.iter().copied().unzip()).unzip();
        // With this row there is a place, and so a gradient.
        ids.push(vec![1, 2, 3]);
        marks.push(vec![0, 0, 1]);
        let rows = arranged(&ids, &marks, padded)?;
        let loss = if by_sequence { Loss::by_sequence() } else { Loss::by_token() };
        let loss = loss.only("marks");

        let key = Key::new(seed);
        let shape = [rows.mask()?.dims(), &[VOCABULARY]].concat();
        let clean = key.normal(0.0, 3.0).tensor(shape, dtype, CPU)?;
        let spoilt = spoilt(&clean, &loss.mask(&rows)?, key.child("spoilt"))?;

        let clean = Var::from_tensor(&clean)?;
        let spoilt = Var::from_tensor(&spoilt)?;
        let expected = loss.cross_entropy(&clean, &rows, "ids", 20)?;
        let found = loss.cross_entropy(&spoilt, &rows, "ids", 20)?;
        prop_assert_eq!(bits(&found), bits(&expected));
        prop_assert_eq!(bits(&gradient(&found, &spoilt)?), bits(&gradient(&expected, &clean)?));

        // The same as hidden states, under a head that is trained.
        let head = Var::from_tensor(&key.normal(0.0, 1.0).tensor((6, VOCABULARY), dtype, CPU)?)?;
        let expected = loss.head_cross_entropy(&clean, &head, &rows, "ids", 20)?;
        let found = loss.head_cross_entropy(&spoilt, &head, &rows, "ids", 20)?;
        prop_assert_eq!(bits(&found), bits(&expected));
        prop_assert_eq!(bits(&gradient(&found, &spoilt)?), bits(&gradient(&expected, &clean)?));
        prop_assert_eq!(bits(&gradient(&found, &head)?), bits(&gradient(&expected, &head)?));
    }

    #[test]
    fn the_loss_does_not_depend_on_the_split(
        lens in prop::collection::vec(0..9usize, 1..9),
        budget in 9..40usize,
        seed: u64,
        by_sequence: bool,
        marked: bool,
    ) {
        let tokens = lens.iter().sum();
        let losses = counting(&[tokens])?.to_dtype(DType::F32)?;
        let marked_share = if marked { 0.5 } else { 1.0 };
        let marks = Key::new(seed).bernoulli(marked_share).tensor(tokens, DType::I64, CPU)?;
        let rows = Rows::new(&lens)?.per_token("loss", &losses, 99)?.per_token("mark", &marks, 1)?;
        let expected = plain_mean_loss(&rows, by_sequence)?;

        let mut loss = if by_sequence { Loss::by_sequence() } else { Loss::by_token() };
        if marked {
            loss = loss.only("mark");
        }
        let total = loss.count(&rows)?;

        let plan = Splitter::new(budget).align(3).count_divisor(4).fillers(true).plan(&lens)?;
        let packed = rows.pack(&plan)?.iter().map(|part| part.rows().clone()).collect();
        let padded = rows.split(&plan)?;
        for parts in [packed, padded] {
            let mut sum = 0.0;
            let mut count = 0;
            for part in &parts {
                let weighted = (loss.weights(part, total)? * part.field("loss")?)?;
                sum += values(&weighted).iter().sum::<f64>();
                count += loss.count(part)?;
            }
            prop_assert!((sum - expected).abs() < 1e-4);
            prop_assert_eq!(count, total);
        }
    }
}

/// One row of four tokens, with labels and two fields of marks.
fn one_row() -> Result<Rows> {
    Rows::from_lists("labels", &[[-100i64, -100, 2, 1]], 0, CPU)?
        .per_token_from_lists("a", &[[0u8, 0, 1, 1]], 0)?
        .per_token_from_lists("b", &[[1f32, 1.0, 1.0, 0.0]], 0)
}

fn zero_logits(places: usize, vocabulary: usize) -> Tensor {
    Tensor::zeros((places, vocabulary), DType::F32, CPU).unwrap()
}

#[test]
fn masks_intersect_and_a_banned_token_does_no_harm() -> Result<()> {
    let rows = one_row()?;
    let loss = Loss::by_token().only("a").only("b");
    assert_eq!(loss.mask(&rows)?.to_vec1::<u8>()?, [0, 1, 0, 0]);

    // Token 0 is banned.
    let logits = Var::new(&[[f32::NEG_INFINITY, 0.0, 0.0]; 4], CPU)?;
    let found = loss.cross_entropy(&logits, &rows, "labels", 1)?;
    assert!((found.to_scalar::<f32>()? - 2f32.ln()).abs() < 1e-6);
    assert_eq!(
        gradient(&found, &logits)?.to_vec2::<f32>()?,
        [[0.0; 3], [0.0, 0.5, -0.5], [0.0; 3], [0.0; 3]]
    );
    Ok(())
}

#[test]
fn a_vocabulary_of_one_may_have_a_stride_of_zero() -> Result<()> {
    let logits = Tensor::zeros(4, DType::F32, CPU)?;
    let logits = logits.broadcast_as((1, 4))?.t()?;
    let rows = Rows::from_lists("ids", &[[0u8; 4]], 0, CPU)?;

    let found = Loss::by_token().cross_entropy(&logits, rows, "ids", 3)?;
    assert_eq!(found.to_scalar::<f32>()?, 0.0);
    Ok(())
}

#[test]
fn a_filler_of_nan_has_no_loss_and_a_gradient_of_zeros() -> Result<()> {
    let no_rows = Rows::from_lists("ids", &[[0u32; 0]; 0], 0, CPU)?;
    let filler = no_rows.pack_as(Layout::new(no_rows.lens())?.pad_to(2)?)?;
    let logits = Var::new(&[[f32::NAN; 3]; 2], CPU)?;

    let found = Loss::by_token().cross_entropy(&logits, &filler, "ids", 5)?;
    assert_eq!(values(&found), [0.0]);
    assert_eq!(values(&gradient(&found, &logits)?), [0.0; 6]);
    Ok(())
}

#[test]
fn a_nan_that_counts_is_not_hidden() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[0u32, 1]], 0, CPU)?;
    let logits = Tensor::new(&[[f32::NAN, 0.0], [0.0, 0.0]], CPU)?;
    let found = Loss::by_token().cross_entropy(&logits, &rows, "ids", 1)?;
    assert!(found.to_scalar::<f32>()?.is_nan());
    Ok(())
}

#[test]
fn an_empty_batch_refuses_the_fields_that_any_other_would() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[0u32; 0]], 0, CPU)?
        .per_token_from_lists("answer", &[[0u8; 0]], 0)?
        .per_token("wide", &zero_logits(0, 2), 0)?
        .per_row("reward", &counting(&[1])?)?;
    let logits = zero_logits(0, 3);

    for loss in [Loss::by_token(), Loss::by_sequence()] {
        let right = loss.clone().only("answer");
        assert_eq!(right.count(&rows)?, 0);
        assert_eq!(right.weights(&rows, 0)?.dims(), [0]);
        assert_eq!(
            values(&right.cross_entropy(&logits, &rows, "ids", 0)?),
            [0.0]
        );

        for (field, expected) in [
            ("anwser", "no field \"anwser\""),
            ("wide", "has trailing axes"),
            ("reward", "is not per token"),
        ] {
            let wrong = loss.clone().only(field);
            assert_refused(wrong.mask(&rows), expected);
            assert_refused(wrong.count(&rows), expected);
            assert_refused(wrong.weights(&rows, 0), expected);
            assert_refused(wrong.cross_entropy(&logits, &rows, "ids", 0), expected);
        }
    }
    Ok(())
}

#[test]
fn a_shard_with_no_samples_needs_no_fields() -> Result<()> {
    let no_samples: [Rows; 0] = [];
    let rows = Rows::concat(&no_samples)?;
    assert_eq!(Loss::by_token().only("answer").count(&rows)?, 0);
    Ok(())
}

#[test]
fn padding_of_nan_or_infinity_leaves_the_clean_gradient() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[0u32, 1, 0]], 0, CPU)?;
    let packed = rows.pack_as(Layout::new(rows.lens())?.align(4)?)?;
    for padding in [
        [f32::NAN; 2],
        [f32::INFINITY; 2],
        [f32::NEG_INFINITY; 2],
        [f32::MIN, f32::MAX],
    ] {
        let logits = Var::new(&[[0.0; 2], [0.0; 2], [0.0; 2], padding], CPU)?;
        let found = Loss::by_token().cross_entropy(&logits, &packed, "ids", 2)?;
        assert!((found.to_scalar::<f32>()? - 2f32.ln()).abs() < 1e-6);
        let expected = [0.25, -0.25, -0.25, 0.25, 0.0, 0.0, 0.0, 0.0];
        assert_eq!(values(&gradient(&found, &logits)?), expected);
    }
    Ok(())
}

#[test]
fn what_would_silently_learn_the_wrong_thing_is_refused() -> Result<()> {
    let rows = one_row()?;
    let loss = Loss::by_token();
    assert_refused(
        loss.clone().only("labels").count(&rows),
        "holds -100, but must be 0 or 1",
    );
    assert_refused(
        loss.weights(&rows, 2),
        "count is 2, but these rows alone count 3",
    );
    assert_refused(
        loss.cross_entropy(&zero_logits(4, 3), &rows, "labels", 3),
        "the target -100",
    );
    assert_refused(
        loss.cross_entropy(&zero_logits(4, 1), &rows, "a", 3),
        "the target 1, outside the vocabulary of 1",
    );
    assert_refused(
        loss.cross_entropy(&zero_logits(3, 3), &rows, "a", 3),
        "the logits are [3, 3]",
    );
    assert_refused(
        loss.cross_entropy(&zero_logits(4, 3), &rows, "b", 3),
        "not one integer a place",
    );
    assert_refused(
        rows.per_token_from_lists("c", &[[1u8]], 0),
        "row 0 has 4 tokens, but 1 in the field",
    );
    Ok(())
}
