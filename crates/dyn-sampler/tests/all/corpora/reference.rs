//! Whole orders, built slowly: one position after another, with a counter at every node.

use std::collections::VecDeque;

use det_rng::{Key, Permutation};
use dyn_sampler::{Files, Mixture};
use proptest::prelude::*;

/// One source, or a lone dataset.
#[derive(Debug, Clone)]
pub(super) struct Store {
    pub(super) file_sizes: Vec<usize>,
    /// Without a limit, it is one dataset that may be read in any order.
    pub(super) max_open: Option<usize>,
    pub(super) shuffle_within: bool,
}

/// Stores that have at least one sample.
pub(super) fn stores(under_budget: bool) -> impl Strategy<Value = Store> {
    let few_files = prop::collection::vec(0..20usize, 1..6);
    let many_files = prop::collection::vec(0..5usize, 1..120);
    let max_open = prop::option::of(prop_oneof![2..9usize, 2..80usize]);
    let fields = (prop_oneof![few_files, many_files], max_open, any::<bool>());
    fields.prop_map(move |(mut file_sizes, max_open, shuffle_within)| {
        file_sizes[0] += 1;
        Store {
            file_sizes,
            max_open,
            shuffle_within: shuffle_within || under_budget,
        }
    })
}

/// Weights for some sources, of which one at least is positive. Many sources get many ties.
pub(super) fn weights(sources: usize) -> impl Strategy<Value = Vec<u32>> {
    let ties = if sources < 8 { 1 } else { 12 };
    let weight = prop_oneof![1 => Just(0), 2 => 0..10u32, ties => Just(2)];
    prop::collection::vec(weight, sources)
        .prop_filter("no weight", |weights| weights.iter().any(|&it| it > 0))
}

pub(super) fn source_counts() -> impl Strategy<Value = usize> {
    prop_oneof![3 => 1..6usize, 1 => 9..30usize]
}

fn permuted(key: Key, len: usize) -> Vec<usize> {
    let permutation = Permutation::new(key, len as u64).unwrap();
    permutation.iter().map(|value| value as usize).collect()
}

impl Store {
    pub(super) fn len(&self) -> usize {
        self.file_sizes.iter().sum()
    }

    pub(super) fn files(&self) -> Option<Files> {
        let files = Files::new(&self.file_sizes, self.max_open?).unwrap();
        Some(files.shuffle_within(self.shuffle_within))
    }

    pub(super) fn add_to(&self, mixture: Mixture, name: &str, amount: f64) -> Mixture {
        match self.files() {
            Some(files) => mixture.source_in_files(name, files, amount),
            None => mixture.source(name, self.len(), amount),
        }
    }

    /// The order of the pass that has this key.
    pub(super) fn pass(&self, key: Key, under_budget: bool) -> Vec<usize> {
        let Some(max_open) = self.max_open else {
            return permuted(key, self.len());
        };
        let heads = if under_budget { max_open / 2 } else { max_open };
        let heads = heads.min(self.len());
        let turns: Vec<usize> = (0..self.len()).map(|at| head_at(at, heads)).collect();

        // Each head takes as much of the tape as it has turns.
        let tape = self.tape(key);
        let mut rest = tape.as_slice();
        let mut queues = Vec::new();
        for head in 0..heads {
            let turn_count = turns.iter().filter(|&&turn| turn == head).count();
            let stretch = rest.split_off(..turn_count).unwrap();
            let mut visits: Vec<_> = stretch.chunk_by(|one, next| one.0 == next.0).collect();
            if head % 2 == 0 {
                visits.reverse();
            }
            queues.push(VecDeque::from(visits.concat()));
        }

        let mut order = Vec::new();
        for head in turns {
            let (_, sample) = queues[head].pop_front().unwrap();
            order.push(sample);
        }
        order
    }

    /// Each sample with its file, as they lie on the tape.
    fn tape(&self, key: Key) -> Vec<(usize, usize)> {
        let mut tape = Vec::new();
        for file in permuted(key.child("files"), self.file_sizes.len()) {
            let first_sample: usize = self.file_sizes[..file].iter().sum();
            let mut indices = permuted(key.child(file), self.file_sizes[file]);
            if !self.shuffle_within {
                indices.sort_unstable();
            }
            tape.extend(indices.iter().map(|index| (file, first_sample + index)));
        }
        tape
    }
}

/// The head whose turn it is at a position.
fn head_at(position: usize, heads: usize) -> usize {
    const THIRD: usize = 1 << 16;
    let mut candidates = 0..heads;
    let mut arrival = position;
    while candidates.len() > 1 {
        let count = candidates.len();
        let left_heads = if count == 2 { 1 } else { count.div_ceil(4) * 2 };
        let [left, total] = if count == 2 && heads >= 32 {
            [THIRD + candidates.start / 2 * 40_503 % THIRD, 3 * THIRD]
        } else {
            [left_heads, count]
        };

        let lefts_before = (arrival * left + total / 2) / total;
        let lefts_after = ((arrival + 1) * left + total / 2) / total;
        if lefts_after > lefts_before {
            candidates.end = candidates.start + left_heads;
            arrival = lefts_before;
        } else {
            candidates.start += left_heads;
            arrival -= lefts_before;
        }
    }
    candidates.start
}

/// A sample of a mixture: its source, its index there, and its pass.
pub(super) type Drawn = (usize, usize, u64);

/// A source's name. The names sort as the numbers do.
pub(super) fn name(source: usize) -> String {
    format!("source {source:03}")
}

/// A mixture's first `len` samples. Each phase is its start and its weights; the starts do not
/// fall.
pub(super) fn mixed_order(
    key: Key,
    stores: &[Store],
    phases: &[(u64, Vec<u32>)],
    under_budget: bool,
    len: u64,
) -> Vec<Drawn> {
    let mut passes = vec![0; stores.len()];
    let mut left_of_pass = vec![VecDeque::new(); stores.len()];
    let mut order = Vec::new();
    for source in source_at_each_position(key, phases, len) {
        if left_of_pass[source].is_empty() {
            let source_key = key.child("source").child(name(source).as_str());
            let pass_key = source_key.child(passes[source]);
            left_of_pass[source].extend(stores[source].pass(pass_key, under_budget));
            passes[source] += 1;
        }
        let index = left_of_pass[source].pop_front().unwrap();
        order.push((source, index, passes[source] - 1));
    }
    order
}

/// One sample, in the fixed point of the debts.
const ONE: i128 = 1 << 32;

fn source_at_each_position(key: Key, phases: &[(u64, Vec<u32>)], len: u64) -> Vec<usize> {
    let mut weights = vec![0; phases[0].1.len()];
    let mut debts = vec![0; weights.len()];
    let mut sources = Vec::new();
    let mut phase_start = 0;
    let mut tree = None;

    for position in 0..len {
        let (_, given) = phases.iter().rfind(|phase| phase.0 <= position).unwrap();
        let current = lowest_terms(given);
        if current != weights {
            add_debts(&mut debts, &weights, &sources[phase_start..]);
            phase_start = sources.len();
            weights = current;
            tree = Some(huffman_tree(leaves(key, position, &weights, &debts)));
        }
        sources.push(tree.as_mut().unwrap().next_source());
    }
    sources
}

fn lowest_terms(weights: &[u32]) -> Vec<i128> {
    let mut divisor = *weights.iter().max().unwrap();
    while weights.iter().any(|weight| weight % divisor != 0) {
        divisor -= 1;
    }
    weights.iter().map(|w| i128::from(w / divisor)).collect()
}

/// Adds what each source should have had of a phase, less what it had.
fn add_debts(debts: &mut [i128], weights: &[i128], phase: &[usize]) {
    if phase.is_empty() {
        return;
    }
    let total: i128 = weights.iter().sum();
    for (source, debt) in debts.iter_mut().enumerate() {
        let ideal = phase.len() as i128 * weights[source] * ONE / total;
        let real = phase.iter().filter(|&&other| other == source).count();
        *debt += ideal - real as i128 * ONE;
    }
}

struct Node {
    weight: i128,
    debt: i128,
    arrivals: i128,
    /// A leaf has one source or a team of them, and no sides.
    sources: Vec<usize>,
    team_key: Key,
    sides: Vec<Node>,
}

/// The leaves of the phase at `start`, in the order of their first sources.
fn leaves(key: Key, start: u64, weights: &[i128], debts: &[i128]) -> Vec<Node> {
    let mut leaves = Vec::new();
    for source in (0..weights.len()).filter(|&source| weights[source] > 0) {
        let mut sources = Vec::from_iter(0..weights.len());
        sources.retain(|&it| weights[it] == weights[source] && debts[it] == debts[source]);
        if sources.len() < 8 {
            sources = vec![source];
        }
        if sources[0] != source {
            continue;
        }
        let source_key = key.child("source").child(name(source).as_str());
        leaves.push(Node {
            weight: weights[source] * sources.len() as i128,
            debt: debts[source] * sources.len() as i128,
            arrivals: 0,
            sources,
            team_key: source_key.child("team").child(start),
            sides: Vec::new(),
        });
    }
    leaves
}

fn huffman_tree(mut nodes: Vec<Node>) -> Node {
    while nodes.len() > 1 {
        // The sort is stable, so of equal weights the oldest is taken.
        nodes.sort_by_key(|node| node.weight);
        let sides: Vec<Node> = nodes.drain(..2).collect();
        nodes.push(Node {
            weight: sides[0].weight + sides[1].weight,
            debt: sides[0].debt + sides[1].debt,
            arrivals: 0,
            sources: Vec::new(),
            team_key: Key::new(0),
            sides,
        });
    }
    nodes.remove(0)
}

impl Node {
    fn next_source(&mut self) -> usize {
        self.arrivals += 1;
        let [left, right] = &mut self.sides[..] else {
            let earlier = self.arrivals as usize - 1;
            let members = self.sources.len();
            let round = permuted(self.team_key.child(earlier / members), members);
            return self.sources[round[earlier % members]];
        };
        let owed = (left.debt * self.weight - self.debt * left.weight).div_euclid(ONE);
        let due = (self.arrivals * left.weight + self.weight / 2 + owed).div_euclid(self.weight);
        if left.arrivals < due {
            left.next_source()
        } else {
            right.next_source()
        }
    }
}
