//! Loss weights and the cross-entropy, against plain loops.

use proptest::prelude::*;
use seq_pack::candle_core::{DType, Tensor, Var};
use seq_pack::{Key, Layout, Loss, Result, Rows, Side, Splitter};
use test_support::{assert_refused, seeded};

use crate::tensors::{CPU, counting, gradient, values};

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

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn cross_entropy_matches_plain_loops(samples in marked_samples(), seed: u64, padded: bool) {
        let (ids, marks): (Vec<Vec<i64>>, Vec<Vec<u8>>) =
            samples.iter().map(|sample| sample.iter().copied().unzip()).unzip();

        // Neither pad value would be valid on a token.
        let rows = Rows::from_lists("ids", &ids, -100, CPU)?;
        let rows = if padded {
            rows.pad(Side::Left)?
        } else {
            rows.pack_as(Layout::new(rows.lens())?.align(4)?)?.rows().clone()
        };
        let rows = rows.per_token_from_lists("marks", &marks, 9)?;

        let shape = [rows.mask()?.dims(), &[VOCABULARY]].concat();
        let logits = Key::new(seed).normal(0.0, 3.0).tensor(shape, DType::F64, CPU)?;
        let rows = rows.per_token("logits", &logits, 0)?;

        let total = 20;
        let found = Loss::by_token().only("marks").cross_entropy(&logits, &rows, "ids", total)?;
        let expected = plain_cross_entropy(&rows, &ids, &marks)? / total as f64;
        prop_assert!((found.to_scalar::<f64>()? - expected).abs() < 1e-12);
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

    // Token 0 is banned, and is also the one that stands in where there is no target.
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
