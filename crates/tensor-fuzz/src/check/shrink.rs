//! Proposing simpler cases: first shapes and layouts, then values.

use crate::generate::recipe::{DETAIL, KEPT, SEED};
use crate::{Case, Fuzzer};

/// The most cases proposed for one failure.
const MAX_PROPOSALS: u32 = 20_000;
/// A smaller shape moves or loses the value that mattered, so each is tried with this many other seeds as well.
const RESEEDS: u64 = 8;

#[derive(Debug, Clone, Copy)]
enum Move {
    /// Lowers a slot; if it is a parameter, with other values too.
    Lower { slot: usize, reseed: bool },
    /// Lowers two parameters by the same amount, for those that a constraint or the failure ties together.
    LowerBoth(usize, usize),
    /// Clears bits of a slot.
    Clear(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct Shrinker {
    fuzzer: Fuzzer,
    pub(crate) best: Case,
    /// The moves of the phases left, the current one last. A phase repeats until a whole pass gains nothing.
    phases: Vec<Vec<Move>>,
    /// The move that `waiting` came from, and how many moves in a row have gained nothing.
    current: usize,
    idle: usize,
    waiting: Vec<Vec<u64>>,
    proposals: u32,
}

impl Shrinker {
    pub(crate) fn new(fuzzer: &Fuzzer, failing: Case) -> Shrinker {
        let (parameters, tensors) = (0..fuzzer.0.domains.len(), &fuzzer.0.slots);
        let lower = |slot, reseed| Move::Lower { slot, reseed };
        let layouts = tensors
            .iter()
            .flat_map(|slots| slots.start + KEPT + 1..slots.end);
        let pairs = parameters
            .clone()
            .flat_map(|a| (0..a).map(move |b| Move::LowerBoth(a, b)));
        let structure = parameters
            .map(|slot| lower(slot, true))
            .chain(layouts.map(|slot| lower(slot, false)))
            .chain(pairs)
            .collect();
        let values = tensors
            .iter()
            .flat_map(|slots| {
                [
                    lower(slots.start + DETAIL, false),
                    Move::Clear(slots.start + KEPT),
                ]
            })
            .collect();
        Shrinker {
            fuzzer: fuzzer.clone(),
            best: failing,
            phases: vec![values, structure],
            current: 0,
            idle: 0,
            waiting: Vec::new(),
            proposals: 0,
        }
    }

    /// The next simpler case within the constraints, or `None` when there is nothing left to try.
    pub(crate) fn propose(&mut self) -> Option<Case> {
        while self.proposals < MAX_PROPOSALS {
            if let Some(recipe) = self.waiting.pop() {
                self.proposals += 1;
                match self.fuzzer.build(recipe) {
                    Ok(Some(case)) => return Some(case),
                    _ => continue,
                }
            }
            let moves = self.phases.last()?;
            if self.idle >= moves.len() {
                self.phases.pop();
                (self.current, self.idle) = (0, 0);
                continue;
            }
            self.waiting = self.candidates(moves[(self.current + self.idle) % moves.len()])?;
            self.idle += 1;
        }
        None
    }

    /// The last proposal failed too, so go on from it with the same move.
    pub(crate) fn accept(&mut self, case: Case) {
        (self.best, self.current, self.idle) =
            (case, self.current + self.idle.saturating_sub(1), 0);
        self.waiting.clear();
    }

    /// The boldest last.
    fn candidates(&self, step: Move) -> Option<Vec<Vec<u64>>> {
        let best = self.best.recipe.as_ref()?;
        let edited = |edit: &dyn Fn(&mut [u64])| {
            let mut recipe = best.clone();
            edit(&mut recipe);
            recipe
        };
        // All the way, then half of it and so on, and by 3 and 2 for sizes whose remainder matters.
        let amounts = |most: u64| {
            let mut amounts: Vec<u64> = (0..64)
                .map(|shift| most >> shift)
                .chain([3, 2])
                .filter(|amount| (1..=most).contains(amount))
                .collect();
            amounts.sort_unstable();
            amounts.dedup();
            amounts.into_iter()
        };
        let lower = |slots: &[usize], reseeds: u64| {
            let lowered = |(amount, reseed): (u64, u64)| {
                edited(&|recipe| {
                    slots.iter().for_each(|&slot| recipe[slot] -= amount);
                    for tensor in self.fuzzer.0.slots.iter().filter(|_| reseed > 0) {
                        let seed = &mut recipe[tensor.start + SEED];
                        *seed = seed.wrapping_add(
                            reseed + RESEEDS * (amount % 64) + u64::from(self.proposals),
                        );
                    }
                })
            };
            let most = slots.iter().map(|&slot| best[slot]).min().unwrap_or(0);
            amounts(most)
                .flat_map(|amount| (0..=reseeds).rev().map(move |reseed| (amount, reseed)))
                .map(lowered)
                .collect()
        };
        Some(match step {
            Move::Lower { slot, reseed } => lower(&[slot], if reseed { RESEEDS } else { 0 }),
            Move::LowerBoth(a, b) => lower(&[a, b], RESEEDS),
            Move::Clear(slot) => {
                let masks = [1, 8, 64].into_iter().flat_map(|width| {
                    (0..64)
                        .step_by(width)
                        .map(move |at| u64::MAX >> (64 - width) << at)
                });
                masks
                    .filter(|mask| best[slot] & mask != 0)
                    .map(|mask| edited(&|recipe| recipe[slot] &= !mask))
                    .collect()
            }
        })
    }
}
