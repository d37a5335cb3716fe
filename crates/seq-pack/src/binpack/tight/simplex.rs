//! The cutting-stock linear programme: a revised simplex with a dense inverse, whose columns are found by a knapsack.
//!
//! It uses plain IEEE operations in a fixed order, so its path is the same on every machine. Rounding errors can cost
//! packs but never validity: the caller fills the mixes with real sequences, and the bound is checked in integers.

use super::Mix;
use super::knapsack::{Knapsack, SCALE};
use crate::binpack::best_fit::{Class, Limits};

const TOLERANCE: f64 = 1e-9;
/// The mixes taken from one pricing, and the most pivots made on them before pricing again.
const CANDIDATES: usize = 48;
const PIVOTS: usize = 8;

pub(super) struct Solution {
    /// Each mix and how many packs of it, a fraction in general.
    pub(super) mixes: Vec<(Mix, f64)>,
    /// No packing of these classes has fewer packs.
    pub(super) bound: u64,
}

enum Column {
    Pack(Mix),
    /// Lets a place for this class take the next shorter one, or stay empty after the last. It costs nothing, and
    /// keeps the duals in order, which saves most of the pivots.
    Exchange(usize),
}

struct Simplex {
    /// The basis's inverse, column by column.
    inverse: Vec<f64>,
    basis: Vec<Column>,
    amounts: Vec<f64>,
    duals: Vec<f64>,
    work: u64,
}

/// Solves for classes of positive length, or stops with the best so far when `work` runs out.
pub(super) fn solve(classes: &[Class], limits: Limits, work: &mut u64) -> Solution {
    let lens: Vec<u32> = classes.iter().map(|class| class.len).collect();
    let binds = limits.max_sequences < u64::from(limits.capacity / lens[lens.len() - 1]);
    let slots = binds.then(|| limits.max_sequences as usize - 1);
    let mut simplex = Simplex::first_fit(classes, limits);
    let mut bound = 0;
    while simplex.work < *work {
        let values: Vec<f64> = simplex
            .duals
            .iter()
            .map(|dual| (dual.clamp(0.0, 2.0) * SCALE).floor())
            .collect();
        let knapsack = Knapsack::solve(&lens, &values, limits.capacity, slots);
        simplex.work += knapsack.work + (CANDIDATES * lens.len()) as u64;
        let best_with = |class: usize| {
            (
                values[class] + knapsack.value(limits.capacity - lens[class]),
                class,
            )
        };
        let mut ranked: Vec<(f64, usize)> = (0..lens.len()).map(best_with).collect();
        let count = CANDIDATES.min(ranked.len());
        let order = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        ranked.select_nth_unstable_by(count - 1, order);
        ranked[..count].sort_unstable_by(order);

        // Whatever the values are, no pack holds more than the best, so the total over the best is a bound.
        let total: u128 = classes
            .iter()
            .zip(&values)
            .map(|(class, &value)| u128::from(class.count) * value as u128)
            .sum();
        let best = ranked[0].0.max(1.0);
        bound = bound.max(total.div_ceil(best as u128) as u64);
        if simplex.objective() - total as f64 / best < 0.05 {
            break;
        }
        let candidates = ranked[..count]
            .iter()
            .map(|&(_, class)| knapsack.mix(class, limits.capacity - lens[class]));
        if !simplex.improve(candidates.collect()) {
            break;
        }
    }
    *work = work.saturating_sub(simplex.work);
    let packs = |(column, amount)| {
        if let Column::Pack(mix) = column {
            Some((mix, amount))
        } else {
            None
        }
    };
    Solution {
        mixes: simplex
            .basis
            .into_iter()
            .zip(simplex.amounts)
            .filter_map(packs)
            .collect(),
        bound,
    }
}

impl Simplex {
    /// Starts from first-fit decreasing in fractions. Each mix uses up one class, so they form a triangular basis.
    fn first_fit(classes: &[Class], limits: Limits) -> Simplex {
        let size = classes.len();
        // Slightly uneven demands keep the simplex from stalling on ties.
        let jitter = |class: usize| {
            1.0 + f64::from((class as u32).wrapping_mul(0x9e37_79b1) >> 16) / 65536.0
        };
        let demand = |(index, class): (usize, &Class)| {
            class.count as f64 + jitter(index) * (class.count as f64 * 1e-12).max(1e-5)
        };
        let mut left: Vec<f64> = classes.iter().enumerate().map(demand).collect();
        let mut simplex = Simplex {
            inverse: (0..size * size)
                .map(|i| if i % (size + 1) == 0 { 1.0 } else { 0.0 })
                .collect(),
            basis: (0..size).map(Column::Exchange).collect(),
            amounts: left.clone(),
            duals: vec![0.0; size],
            work: 0,
        };
        let mut open: Vec<usize> = (0..size).collect();
        while !open.is_empty() {
            let (mut room, mut slots, mut mix) =
                (limits.capacity, limits.max_sequences, Mix::new());
            for &class in &open {
                if classes[class].len <= room && slots > 0 {
                    let copies = u64::from(room / classes[class].len).min(slots) as u32;
                    (room, slots) = (
                        room - copies * classes[class].len,
                        slots - u64::from(copies),
                    );
                    mix.push((class, copies));
                }
            }
            let lasts = |&(class, copies): &(usize, u32)| (left[class] / f64::from(copies), class);
            let Some((amount, used_up)) = mix.iter().map(lasts).min_by(|a, b| a.0.total_cmp(&b.0))
            else {
                break;
            };
            mix.iter().for_each(|&(class, copies)| {
                left[class] = (left[class] - amount * f64::from(copies)).max(0.0)
            });
            open.retain(|&class| class != used_up);
            let column = Column::Pack(mix);
            simplex.pivot(used_up, simplex.direction(&column), column);
        }
        simplex
    }

    fn objective(&self) -> f64 {
        self.basis
            .iter()
            .zip(&self.amounts)
            .filter(|(column, _)| matches!(column, Column::Pack(_)))
            .map(|(_, amount)| amount)
            .sum()
    }

    /// How much the objective falls for each unit of `column`.
    fn gain(&self, column: &Column) -> f64 {
        match *column {
            Column::Pack(ref mix) => {
                mix.iter()
                    .map(|&(class, copies)| self.duals[class] * f64::from(copies))
                    .sum::<f64>()
                    - 1.0
            }
            Column::Exchange(class) => {
                self.duals.get(class + 1).unwrap_or(&0.0) - self.duals[class]
            }
        }
    }

    /// Pivots on the best of `mixes` and the exchanges, a few times. Returns whether any helped.
    ///
    /// The best is the steepest edge, not the greatest gain: a direction costs a few columns of the inverse and a pivot
    /// costs all of them, and it takes several times fewer pivots.
    fn improve(&mut self, mixes: Vec<Mix>) -> bool {
        let size = self.duals.len();
        let mut columns: Vec<Column> = mixes
            .into_iter()
            .map(Column::Pack)
            .chain((0..size).map(Column::Exchange))
            .collect();
        let rising = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
        for done in 0..PIVOTS {
            let mut helpful: Vec<(f64, usize)> = columns
                .iter()
                .map(|column| self.gain(column))
                .zip(0..)
                .collect();
            helpful.retain(|&(gain, _)| gain > TOLERANCE);
            helpful.sort_unstable_by(|a, b| rising(b, a));
            helpful.truncate(CANDIDATES);
            self.work += 4 * (helpful.len() * size) as u64;
            let slope = |&(gain, index): &(f64, usize)| {
                (
                    gain * gain / (1.0 + squared_length(&self.direction(&columns[index]))),
                    index,
                )
            };
            let Some((_, index)) = helpful.iter().map(slope).max_by(rising) else {
                return done > 0;
            };
            let direction = self.direction(&columns[index]);
            let ratios = (0..size)
                .filter(|&row| direction[row] > 1e-7)
                .map(|row| (self.amounts[row] / direction[row], row));
            let Some((_, row)) = ratios.min_by(rising) else {
                return done > 0;
            };
            self.pivot(row, direction, columns.swap_remove(index));
        }
        true
    }

    /// `column` in terms of the basis.
    fn direction(&self, column: &Column) -> Vec<f64> {
        let size = self.duals.len();
        let mut direction = vec![0.0; size];
        let mut add = |class: usize, times: f64| {
            direction
                .iter_mut()
                .zip(&self.inverse[class * size..])
                .for_each(|(sum, entry)| *sum += times * entry);
        };
        match *column {
            Column::Pack(ref mix) => mix
                .iter()
                .for_each(|&(class, copies)| add(class, copies.into())),
            Column::Exchange(class) => {
                add(class, -1.0);
                add(class + 1, 1.0);
            }
        }
        direction
    }

    fn pivot(&mut self, row: usize, direction: Vec<f64>, column: Column) {
        let (size, gain, pivot) = (direction.len(), self.gain(&column), direction[row]);
        let changed: Vec<(usize, f64)> = direction
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, entry)| entry.abs() > 1e-11)
            .collect();
        let sparse = changed.len() < size / 3;
        let eliminate = |entries: &mut [f64]| {
            let factor = entries[row] / pivot;
            if sparse {
                changed
                    .iter()
                    .for_each(|&(i, entry)| entries[i] -= factor * entry);
            } else {
                entries
                    .iter_mut()
                    .zip(&direction)
                    .for_each(|(target, entry)| *target -= factor * entry);
            }
            entries[row] = factor;
            factor
        };
        self.work += 16 * size as u64;
        for (entries, dual) in self.inverse.chunks_exact_mut(size).zip(&mut self.duals) {
            if entries[row].abs() > 1e-11 {
                *dual -= gain * eliminate(entries);
                self.work += size.min(3 * changed.len()) as u64;
            }
        }
        eliminate(&mut self.amounts);
        self.amounts
            .iter_mut()
            .for_each(|amount| *amount = amount.max(0.0));
        self.basis[row] = column;
    }
}

/// In eight running sums, so that it vectorises without changing the order of any addition.
fn squared_length(vector: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    for chunk in vector.chunks(8) {
        sums.iter_mut()
            .zip(chunk)
            .for_each(|(sum, entry)| *sum += entry * entry);
    }
    sums.iter().sum()
}
