//! Runs that are stopped again and again, and resume with other shards, weights and sizes.

use dyn_sampler::{Batch, Cursor, Key, Mixture, Pool, Sampler, SamplerBuilder, Sizing, Step, Tail};
use proptest::prelude::*;
use test_support::seeded;

use super::reference::{Drawn, Store, mixed_order, name, stores};
use crate::{batches, reloaded};

/// No sample has more tokens than this, and no budget has fewer.
const LONGEST: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Fixed,
    Ramp,
    Drawn,
    DrawnPerShard,
    Packed,
    Padded,
}

/// A part of a run, from one resume to the next stop.
#[derive(Debug, Clone)]
struct Leg {
    shards: usize,
    steps: usize,
    tail: Tail,
    /// Another kind and size of batch, which has to adopt the cursor.
    new_sizing: Option<(Kind, usize)>,
    /// Other weights, and how long after the settled position they begin.
    new_weights: Option<(u64, Vec<u32>)>,
}

#[derive(Debug, Clone)]
struct Case {
    seed: u64,
    /// Without a mixture, only the first is used.
    stores: Vec<Store>,
    is_mixture: bool,
    epoch_len: Option<u64>,
    under_budget: bool,
    legs: Vec<Leg>,
}

fn legs(sources: usize, under_budget: bool) -> impl Strategy<Value = Vec<Leg>> {
    let kinds = if under_budget {
        vec![Kind::Packed, Kind::Padded]
    } else {
        vec![Kind::Fixed, Kind::Ramp, Kind::Drawn, Kind::DrawnPerShard]
    };
    let sizing = (prop::sample::select(kinds), 1..7usize);
    let weights = prop::collection::vec(prop_oneof![Just(0), 0..10u32], sources)
        .prop_filter("no weight", |weights| weights.iter().any(|&it| it > 0));
    let change = (prop_oneof![Just(0), 0..30u64], weights);
    let tails = prop::sample::select(vec![Tail::Keep, Tail::Keep, Tail::Fill, Tail::Drop]);

    let fields = (
        1..6usize,
        0..12usize,
        tails,
        sizing,
        change,
        any::<[bool; 2]>(),
    );
    prop::collection::vec(fields, 1..5).prop_map(|list| {
        let mut legs = Vec::new();
        for (shards, steps, tail, sizing, change, [resizes, reweighs]) in list {
            legs.push(Leg {
                shards,
                steps,
                tail,
                new_sizing: (resizes || legs.is_empty()).then_some(sizing),
                new_weights: (reweighs || legs.is_empty()).then_some(change),
            });
        }
        legs
    })
}

fn cases() -> impl Strategy<Value = Case> {
    (1..6usize, any::<bool>()).prop_flat_map(|(sources, under_budget)| {
        let fields = (
            any::<u64>(),
            prop::collection::vec(stores(), sources),
            prop::bool::weighted(0.7),
            prop::option::of(1..300u64),
            legs(sources, under_budget),
        );
        fields.prop_map(move |(seed, stores, is_mixture, epoch_len, legs)| Case {
            seed,
            stores,
            is_mixture,
            // An endless chunk takes too long to finish here. `tokens.rs` has a run through some.
            epoch_len: epoch_len.or(under_budget.then_some(400)),
            under_budget,
            legs,
        })
    })
}

fn token_count(source: usize, index: usize) -> usize {
    (7 * source + index * index) % (LONGEST + 1)
}

/// The settings as they stand, and what has been trained on.
struct Run<'a> {
    case: &'a Case,
    kind: Kind,
    size: usize,
    phases: Vec<(u64, Vec<u32>)>,
    /// The case's number for each of the sampler's sources.
    listed: Vec<usize>,
    /// Each step's position in the run, and its samples.
    trained: Vec<(u64, Vec<Drawn>)>,
}

impl Run<'_> {
    fn change_settings(&mut self, leg: &Leg, settled: u64) {
        if let Some(sizing) = leg.new_sizing {
            (self.kind, self.size) = sizing;
        }
        if !self.case.is_mixture {
            self.listed = vec![0];
            return;
        }

        if let Some((delay, weights)) = &leg.new_weights {
            // Changes that were planned and have not come yet are called off.
            self.phases
                .retain(|&(start, _)| start == 0 || start < settled);
            let start = if self.phases.is_empty() {
                0
            } else {
                settled + delay
            };
            self.phases.push((start, weights.clone()));
        }
        // A source is listed only once it has a weight, and in another place in each leg.
        self.listed.clear();
        for source in 0..self.case.stores.len() {
            if self.phases.iter().any(|(_, weights)| weights[source] > 0) {
                self.listed.push(source);
            }
        }
        let rotation = leg.steps % self.listed.len();
        self.listed.rotate_left(rotation);
    }

    fn budget(&self) -> usize {
        self.size * LONGEST
    }

    fn max_samples(&self) -> usize {
        2 * self.size
    }

    fn sizing(&self) -> Sizing {
        let mut lens = Vec::new();
        for &source in &self.listed {
            let indices = 0..self.case.stores[source].len();
            lens.extend(indices.map(|index| token_count(source, index)));
        }
        let size = self.size;
        let max_samples = self.max_samples();
        match self.kind {
            Kind::Fixed => Sizing::fixed(size),
            Kind::Ramp => Sizing::ramp([(0, size), (25, size + 2), (90, 1)]),
            Kind::Drawn | Kind::DrawnPerShard => Sizing::by_feature([size, 1, 3]),
            Kind::Packed => Sizing::packed_tokens(&lens, self.budget()).max_samples(max_samples),
            Kind::Padded => Sizing::padded_tokens(&lens, self.budget()).max_samples(max_samples),
        }
    }

    fn mixture(&self) -> Mixture {
        let mut mixture = Mixture::by_weights();
        for &source in &self.listed {
            let weight = f64::from(self.phases[0].1[source]);
            mixture = self.case.stores[source].add_to(mixture, &name(source), weight);
        }
        for (start, weights) in &self.phases[1..] {
            let named = self.listed.iter().map(|&at| (name(at), weights[at].into()));
            mixture = mixture.then_at(*start, named);
        }
        match self.case.epoch_len {
            Some(len) => mixture.epoch_len(len),
            None => mixture,
        }
    }

    fn builder(&self) -> SamplerBuilder {
        let key = Key::new(self.case.seed);
        let store = &self.case.stores[0];
        let builder = match store.files() {
            _ if self.case.is_mixture => Sampler::over_mixture(key, self.mixture(), self.sizing()),
            Some(files) => Sampler::over_files(key, files, self.sizing()),
            None => Sampler::builder(key, store.len(), self.sizing()),
        };
        builder
            .pool(Pool::uniform(3))
            .features_per_shard(self.kind == Kind::DrawnPerShard)
    }

    /// The size that a batch at this position should have, unless there is a budget.
    fn expected_size(&self, batch: &Batch, position: u64) -> Option<usize> {
        match self.kind {
            Kind::Fixed => Some(self.size),
            Kind::Ramp if position < 25 => Some(self.size),
            Kind::Ramp if position < 90 => Some(self.size + 2),
            Kind::Ramp => Some(1),
            Kind::Drawn | Kind::DrawnPerShard => Some([self.size, 1, 3][batch.features()[0]]),
            Kind::Packed | Kind::Padded => None,
        }
    }

    fn check_size(&self, batch: &Batch, position: u64, may_be_short: bool) {
        if let Some(size) = self.expected_size(batch, position) {
            assert!(batch.len() == size || (may_be_short && batch.len() < size));
            return;
        }
        let lens = batch
            .samples()
            .map(|sample| token_count(self.listed[sample.source], sample.index_in_source));
        let tokens = match self.kind {
            Kind::Packed => lens.sum(),
            _ => batch.len() * lens.max().unwrap_or(0),
        };
        assert!(tokens <= self.budget() && batch.len() <= self.max_samples());
        assert!(may_be_short || !batch.is_empty());
    }

    /// Trains on the step that follows `before`.
    fn train(&mut self, sampler: &Sampler, step: &Step, before: &Cursor, tail: Tail) {
        // Epochs without steps may lie between the two.
        let position = before
            .position()
            .max(sampler.start_of(step.epoch()).position());
        let is_last = step.resume_at().epoch() > step.epoch();

        let mut drawn = Vec::new();
        for batch in batches(step, sampler.shards()) {
            self.check_size(&batch, position, is_last && tail == Tail::Keep);
            for sample in batch.samples().take(batch.real().len()) {
                let source = self.listed[sample.source];
                drawn.push((source, sample.index_in_source, sample.pass));
                let indices = sampler.sources().nth(sample.source).unwrap().indices();
                assert_eq!(sample.index, indices.start + sample.index_in_source);
            }
        }
        drawn.sort_unstable();
        self.trained.push((position, drawn));
    }

    /// The first `len` samples of the order, under all the changes that there have been.
    fn reference(&self, len: u64) -> Vec<Drawn> {
        let Case {
            stores,
            under_budget,
            ..
        } = self.case;
        let key = Key::new(self.case.seed);
        if self.case.is_mixture {
            return mixed_order(key, stores, &self.phases, *under_budget, len);
        }

        let mut order = Vec::new();
        for epoch in 0..len.div_ceil(stores[0].len() as u64) {
            let pass_key = key.child("epoch").child(epoch).child("order");
            let pass = stores[0].pass(pass_key, *under_budget);
            order.extend(pass.iter().map(|&index| (0, index, epoch)));
        }
        order.truncate(len as usize);
        order
    }
}

/// Checks that a resume, and a jump, give the very step that the run came to.
fn check_is_found_again(sampler: &Sampler, leg_start: &Cursor, before: &Cursor, step: &Step) {
    let mut found = vec![sampler.steps(before).unwrap().next().unwrap()];
    if step.epoch() == leg_start.epoch() {
        let rest = sampler.rest_of_epoch(leg_start).unwrap();
        let offset = step.index() - leg_start.step_index();
        assert_eq!(
            offset + 1 == rest.len(),
            step.resume_at().epoch() > step.epoch()
        );
        found.push(rest.get(offset).unwrap());
    }
    for other in found {
        assert_eq!(
            batches(&other, sampler.shards()),
            batches(step, sampler.shards())
        );
        assert_eq!(other.resume_at(), step.resume_at());
        assert_eq!(other.key(), step.key());
    }
}

/// Goes through the legs, and on to the end of any chunk. Gives the last position.
fn run_legs(run: &mut Run<'_>) -> u64 {
    let mut saved: Option<Cursor> = None;
    for leg in &run.case.legs {
        run.change_settings(leg, saved.as_ref().map_or(0, Cursor::settled));
        let builder = run.builder().shards(leg.shards).tail(leg.tail);
        let sampler = builder.build().unwrap();
        let start = match saved {
            Some(cursor) if leg.new_sizing.is_some() => reloaded(&sampler.adopt(&cursor).unwrap()),
            Some(cursor) => cursor,
            None => sampler.start(),
        };

        let mut cursor = start.clone();
        for step in sampler.steps(&start).unwrap().take(leg.steps) {
            run.train(&sampler, &step, &cursor, leg.tail);
            check_is_found_again(&sampler, &start, &cursor, &step);
            cursor = reloaded(&step.resume_at());
            assert!(cursor.to_bytes().len() <= 100);
        }
        saved = Some(cursor);
    }

    let sampler = run.builder().build().unwrap();
    let mut cursor = saved.unwrap();
    while cursor.position() < cursor.settled() {
        let step = sampler.steps(&cursor).unwrap().next().unwrap();
        run.train(&sampler, &step, &cursor, Tail::Keep);
        cursor = step.resume_at();
    }
    cursor.position()
}

fn check_chain(case: &Case) {
    let mut run = Run {
        case,
        kind: Kind::Fixed,
        size: 1,
        phases: Vec::new(),
        listed: Vec::new(),
        trained: Vec::new(),
    };
    let end = run_legs(&mut run);
    let mut order = run.reference(end);

    let mut all = Vec::new();
    for (position, drawn) in &run.trained {
        if !case.under_budget {
            let mut expected = order[*position as usize..][..drawn.len()].to_vec();
            expected.sort_unstable();
            assert_eq!(drawn, &expected, "the step at position {position}");
        }
        all.extend_from_slice(drawn);
    }

    all.sort_unstable();
    order.sort_unstable();
    if case.legs.iter().any(|leg| leg.tail == Tail::Drop) {
        // What is left has to be just the samples that were trained on, each of them once.
        order.retain(|drawn| all.binary_search(drawn).is_ok());
    }
    assert_eq!(all, order);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nothing_is_lost_or_repeated(case in cases()) {
        check_chain(&case);
    }
}
