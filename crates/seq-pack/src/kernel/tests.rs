//! The kernels give the same bits with any vectors and any number of threads. That their results
//! are right is tested from outside the crate.

use std::cell::Cell;

use det_rng::Key;
use pulp::{Scalar, Scalar512b, Simd, WithSimd};
use rayon::ThreadPoolBuilder;

use super::attention::{Problem, Sizes};
use super::head::Head;
use super::logits::Logits;
use crate::Layout;
use crate::layout::indexing::visibility::Visibility;

/// Plain code in place of the processor's vectors.
#[derive(Clone, Copy)]
pub(super) enum StandIn {
    Scalar,
    /// With as many lanes as AVX-512.
    Wide,
}

impl StandIn {
    pub(super) fn run<W: WithSimd>(self, work: W) -> W::Output {
        match self {
            StandIn::Scalar => Scalar::new().vectorize(work),
            StandIn::Wide => Scalar512b.vectorize(work),
        }
    }
}

thread_local! {
    pub(super) static STAND_IN: Cell<Option<StandIn>> = const { Cell::new(None) };
}

fn assert_same_bits_everywhere(work: impl Fn() -> Vec<f32> + Sync) {
    let expected = bits(work());
    let settings = [
        (1, None),
        (3, None),
        (7, None),
        (2, Some(StandIn::Scalar)),
        (2, Some(StandIn::Wide)),
    ];
    for (threads, stand_in) in settings {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .start_handler(move |_| STAND_IN.set(stand_in))
            .build()
            .unwrap();
        assert!(bits(pool.install(&work)) == expected, "{threads} threads");
    }
}

fn bits(values: Vec<f32>) -> Vec<u32> {
    assert!(values.iter().all(|value| value.is_finite()));
    values.into_iter().map(f32::to_bits).collect()
}

fn random(seed: u64, len: usize) -> Vec<f32> {
    let mut values = vec![0.0; len];
    Key::new(seed).normal(0.0, 1.0).write(&mut values).unwrap();
    values
}

/// Two places in three have a target.
fn targets(places: usize, vocabulary: usize) -> Vec<Option<usize>> {
    let mut targets = vec![None; places];
    for place in (0..places).filter(|place| place % 3 != 0) {
        targets[place] = Some(place * 37 % vocabulary);
    }
    targets
}

#[test]
fn attention_has_the_same_bits_everywhere() {
    let layout = Layout::new(&[3, 790, 0, 70]).unwrap().align(4).unwrap();
    let total = layout.total();
    let sizes = Sizes {
        heads: 4,
        kv_heads: 2,
        dim: 5,
        value_dim: 3,
    };
    let gradient = random(3, total * 12);
    for visibility in [
        Visibility::CAUSAL,
        Visibility::BIDIRECTIONAL.within(400).unwrap(),
    ] {
        let problem = Problem {
            queries: &random(0, total * 20),
            keys: &random(1, total * 10),
            values: &random(2, total * 6),
            sizes,
            scale: 0.7,
            visibility,
            layout: &layout,
        };
        assert_same_bits_everywhere(|| {
            let (output, normalisers) = problem.forward();
            let gradients = problem.backward(&output, &normalisers, &gradient);
            [output, gradients.concat()].concat()
        });
    }
}

#[test]
fn log_probs_have_the_same_bits_everywhere() {
    let logits = Logits {
        values: &random(0, 30 * 333),
        vocabulary: 333,
        targets: &targets(30, 333),
    };
    assert_same_bits_everywhere(|| {
        let (log_probs, normalisers) = logits.forward();
        [log_probs, logits.backward(&normalisers, &random(1, 30))].concat()
    });
}

#[test]
fn the_head_has_the_same_bits_everywhere() {
    let inputs = Head {
        hidden: &random(0, 210 * 7),
        head: &random(1, 1700 * 7),
        dim: 7,
        targets: &targets(210, 1700),
    };
    let gradients = random(2, 210);
    assert_same_bits_everywhere(|| {
        let (log_probs, predictions) = inputs.forward(true);
        let hidden_gradient = inputs.hidden_gradient(&predictions, &gradients);
        let head_gradient = inputs.head_gradient(&predictions, &gradients);
        [log_probs, hidden_gradient, head_gradient].concat()
    });
}
