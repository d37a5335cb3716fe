//! Log-probabilities, labels, token weights and the head's loss, against plain loops.

use proptest::prelude::*;
use seq_pack::candle_core::{DType, Tensor, Var};
use seq_pack::{Key, Layout, Loss, Result, Rows, Side};
use test_support::{assert_refused, seeded};

use crate::tensors::{CPU, gradient, spoilt, values};

const VOCABULARY: usize = 5;
const DIM: usize = 3;
const IGNORED: i64 = -100;

/// The fields `labels`, `weight` and `hidden`, padded on the left or else packed with gaps.
fn batch(labels: &[Vec<i64>], padded: bool, key: Key) -> Result<Rows> {
    // The pad value would be refused on a token.
    let rows = Rows::from_lists("labels", labels, 77, CPU)?;
    let rows = if padded {
        rows.pad(Side::Left)?
    } else {
        let layout = Layout::new(rows.lens())?.align(4)?;
        rows.pack_as(layout)?.rows().clone()
    };

    let leading = rows.mask()?.dims().to_vec();
    let fill = key.normal(0.0, 1.0);
    let hidden = fill.tensor([&leading[..], &[DIM]].concat(), DType::F64, CPU)?;
    let weights = fill.tensor(leading, DType::F64, CPU)?;
    rows.per_token("hidden", &hidden, 0)?
        .per_token("weight", &weights, 0)
}

/// `[..., vocabulary]`, with no matrix product.
fn logits(hidden: &Tensor, head: &Tensor) -> Result<Tensor> {
    let mut logits = Vec::new();
    for state in values(hidden).chunks(DIM) {
        for line in values(head).chunks(DIM) {
            logits.push(state.iter().zip(line).map(|(a, b)| a * b).sum::<f64>());
        }
    }
    let dims = [&hidden.dims()[..hidden.rank() - 1], &[VOCABULARY]].concat();
    Ok(Tensor::from_vec(logits, dims, CPU)?)
}

struct Target {
    /// Of the token that predicts it.
    position: usize,
    log_prob: f64,
    weight: f64,
}

/// The targets of each row, where each label is predicted `shift` places before its own.
fn plain_targets(rows: &Rows, head: &Tensor, shift: usize) -> Result<Vec<Vec<Target>>> {
    let mut all = Vec::new();
    for row in 0..rows.len() {
        let labels = rows.samples("labels")?[row].to_vec1::<i64>()?;
        let weights = values(&rows.samples("weight")?[row]);
        let logits = values(&logits(&rows.samples("hidden")?[row], head)?);

        let mut targets = Vec::new();
        for (own, &label) in labels.iter().enumerate().skip(shift) {
            if label != IGNORED {
                let position = own - shift;
                let logits = &logits[position * VOCABULARY..][..VOCABULARY];
                let sum: f64 = logits.iter().map(|logit| logit.exp()).sum();
                targets.push(Target {
                    position,
                    log_prob: logits[label as usize] - sum.ln(),
                    weight: weights[own],
                });
            }
        }
        all.push(targets);
    }
    Ok(all)
}

fn labels() -> impl Strategy<Value = Vec<Vec<i64>>> {
    let label = prop_oneof![1 => Just(IGNORED), 2 => 0..VOCABULARY as i64];
    prop::collection::vec(prop::collection::vec(label, 0..6), 0..4)
}

fn with_labels(loss: Loss, shift: usize) -> Loss {
    let loss = loss.ignoring("labels", IGNORED);
    if shift == 0 { loss.unshifted() } else { loss }
}

fn random_head(key: Key) -> Result<Tensor> {
    let fill = key.child("head").normal(0.0, 1.0);
    Ok(fill.tensor((VOCABULARY, DIM), DType::F64, CPU)?)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn log_probs_and_their_sums_match_plain_loops(
        labels in labels(),
        shift in 0..2usize,
        padded: bool,
        seed: u64,
    ) {
        let rows = batch(&labels, padded, Key::new(seed))?;
        let head = random_head(Key::new(seed))?;
        let hidden = rows.field("hidden")?;
        let loss = with_labels(Loss::by_token(), shift);

        for log_probs in [
            loss.log_probs(&logits(hidden, &head)?, &rows, "labels")?,
            loss.head_log_probs(hidden, &head, &rows, "labels")?,
        ] {
            let sums = values(&rows.sum_by_row(&log_probs)?);
            prop_assert_eq!(sums.len(), rows.len());
            let samples = rows.clone().per_token("found", &log_probs, 0)?.samples("found")?;

            for (row, targets) in plain_targets(&rows, &head, shift)?.iter().enumerate() {
                let mut expected = vec![0.0; labels[row].len()];
                for target in targets {
                    expected[target.position] = target.log_prob;
                }
                for (found, expected) in values(&samples[row]).iter().zip(&expected) {
                    prop_assert!((found - expected).abs() < 1e-12);
                }
                prop_assert!((sums[row] - expected.iter().sum::<f64>()).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn weighted_losses_match_plain_loops(
        labels in labels(),
        shift in 0..2usize,
        by_sequence: bool,
        padded: bool,
        seed: u64,
    ) {
        let rows = batch(&labels, padded, Key::new(seed))?;
        let head = random_head(Key::new(seed))?;
        let hidden = rows.field("hidden")?;

        let mut sum = 0.0;
        let mut count = 0;
        for targets in plain_targets(&rows, &head, shift)? {
            let divisor = if by_sequence { targets.len() } else { 1 };
            for target in &targets {
                sum -= target.log_prob * target.weight / divisor as f64;
            }
            count += if by_sequence { targets.len().min(1) } else { targets.len() } as u64;
        }
        let expected = sum / count.max(1) as f64;

        let loss = if by_sequence { Loss::by_sequence() } else { Loss::by_token() };
        let loss = with_labels(loss, shift).weighted("weight");
        prop_assert_eq!(loss.count(&rows)?, count);
        for found in [
            loss.cross_entropy(&logits(hidden, &head)?, &rows, "labels", count)?,
            loss.head_cross_entropy(hidden, &head, &rows, "labels", count)?,
        ] {
            prop_assert!((found.to_scalar::<f64>()? - expected).abs() < 1e-12);
        }
    }
}

#[test]
fn without_a_shift_every_token_counts() -> Result<()> {
    let rows = Rows::new(&[3, 0, 1])?;
    assert_eq!(Loss::by_token().count(&rows)?, 2);
    assert_eq!(Loss::by_sequence().count(&rows)?, 1);
    assert_eq!(Loss::by_token().unshifted().count(&rows)?, 4);
    assert_eq!(Loss::by_sequence().unshifted().count(&rows)?, 2);
    Ok(())
}

#[test]
fn weights_away_from_targets_may_hold_anything() -> Result<()> {
    let rows = Rows::from_lists("labels", &[[1i64, IGNORED, 1]], 0, CPU)?;
    let rows = rows.per_token_from_lists("weight", &[[f32::NAN, f32::INFINITY, 3.0]], 0)?;
    let loss = with_labels(Loss::by_token(), 1).weighted("weight");
    assert_eq!(values(&loss.weights(&rows, 1)?), [0.0, 3.0, 0.0]);
    Ok(())
}

#[test]
fn sums_skip_the_padding_and_keep_trailing_axes() -> Result<()> {
    let rows = Rows::new(&[2, 0, 1])?.pad(Side::Left)?;
    let ones = Tensor::ones((3, 2, 2), DType::BF16, CPU)?;
    let inputs = Var::from_tensor(&spoilt(&ones, &rows.mask()?, Key::new(1))?)?;

    let sums = rows.sum_by_row(&inputs)?;
    assert_eq!(sums.to_vec2::<f32>()?, [[2.0; 2], [0.0; 2], [1.0; 2]]);
    let expected = [1., 1., 1., 1., 0., 0., 0., 0., 0., 0., 1., 1.];
    assert_eq!(values(&gradient(&sums, &inputs)?), expected);
    Ok(())
}

#[test]
fn a_long_sum_loses_no_digits() -> Result<()> {
    let terms = Tensor::full(0.1f32, 100_000, CPU)?;
    let sum = Rows::new(&[100_000])?.sum_by_row(&terms)?;
    assert_eq!(sum.to_vec1::<f32>()?, [10_000.0]);
    Ok(())
}

#[test]
fn only_what_is_trained_gets_a_gradient() -> Result<()> {
    let rows = Rows::from_lists("ids", &[[0u32, 1]], 0, CPU)?;
    let hidden = Var::new(&[[0f32], [0.0]], CPU)?;
    let head = Var::new(&[[2f32], [4.0]], CPU)?.to_dtype(DType::BF16)?;
    let loss = Loss::by_token();

    let frozen = head.detach();
    let mean = loss.head_cross_entropy(&hidden, &frozen, &rows, "ids", 1)?;
    assert_eq!(values(&gradient(&mean, &hidden)?), [-1.0, 0.0]);
    assert_eq!(mean.backward()?.get_ids().count(), 2, "and the weights'");

    let mean = loss.head_cross_entropy(&hidden.detach(), &head, &rows, "ids", 1)?;
    assert!(mean.backward()?.get(&hidden).is_none());
    Ok(())
}

#[test]
fn a_batch_with_no_targets_gives_gradients_of_zero() -> Result<()> {
    let rows = Rows::from_lists("labels", &[[IGNORED; 2]], 0, CPU)?;
    let hidden = Var::new(&[[f32::NAN]; 2], CPU)?;
    let head = Var::new(&[[2f32], [4.0]], CPU)?;

    let loss = with_labels(Loss::by_token(), 1);
    let mean = loss.head_cross_entropy(&hidden, &head, &rows, "labels", 0)?;
    assert_eq!(mean.to_scalar::<f32>()?.to_bits(), 0);
    assert_eq!(values(&gradient(&mean, &hidden)?), [0.0; 2]);
    assert_eq!(values(&gradient(&mean, &head)?), [0.0; 2]);
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    let rows = batch(&[vec![0, IGNORED, 4, 1]], false, Key::new(0))?;
    let hidden = rows.field("hidden")?;
    let head = random_head(Key::new(0))?;
    let loss = with_labels(Loss::by_token(), 1);

    for (hidden, head, expected) in [
        (
            hidden,
            &head.t()?,
            "head is [3, 5] F64, not reals of [vocabulary, 3]",
        ),
        (hidden, &head.narrow(0, 0, 0)?, "the head is [0, 3]"),
        (hidden, &head.narrow(0, 0, 4)?, "the target 4, outside"),
        (&head, &head, "the hidden states are [5, 3]"),
    ] {
        assert_refused(loss.head_log_probs(hidden, head, &rows, "labels"), expected);
    }
    assert_refused(
        Loss::by_token().head_log_probs(hidden, &head, &rows, "labels"),
        "`Loss::ignoring`",
    );
    assert_refused(
        loss.clone().ignoring("weight", 0).count(&rows),
        "not one integer a place",
    );
    assert_refused(
        loss.weighted("hidden").weights(&rows, 9),
        "the weight \"hidden\" has trailing axes",
    );
    assert_refused(rows.sum_by_row(&head), "does not start with [4]");
    assert_refused(rows.sum_by_row(rows.field("labels")?), "I64, not reals");
    Ok(())
}
