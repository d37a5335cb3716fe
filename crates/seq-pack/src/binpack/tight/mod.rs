//! Near-optimal packing: solve in fractions, keep the whole packs, and solve again for what is left.

mod knapsack;
mod simplex;

use std::collections::BTreeMap;

use super::best_fit::{self, Class, Limits, Open, Placement};

/// The classes in one pack, longest first, each with its number of copies.
type Mix = Vec<(usize, u32)>;

const ROUNDS: usize = 12;
/// Roughly the multiplications that all rounds together may take: a few seconds' worth.
const WORK: u64 = 20_000_000_000;
/// Beyond these sizes of programme, lengths are rounded up to a grid.
const MAX_CLASSES: usize = 1600;
const MAX_ROUNDED_CLASSES: usize = 1024;
const MAX_CAPACITY: u32 = 16_384;

/// Reports the placements in class order, and returns the number of packs and a lower bound of at least `bound`.
pub(crate) fn pack(
    classes: &[Class],
    limits: Limits,
    mut bound: u64,
    mut place: impl FnMut(Placement),
) -> (u64, u64) {
    let mut partial = Partial::new(classes, limits);
    let (mut best, mut fewest) = (partial.clone(), partial.complete(|_| {}));
    let mut work = WORK;
    for round in 0..ROUNDS {
        let Some(grid) = Grid::over(&partial.left(), limits).filter(|_| fewest > bound && work > 0)
        else {
            break;
        };
        // Leave some work for the later rounds, which are smaller but settle the last few packs.
        let mut allowance = work - work / 4;
        work -= allowance;
        let solution = simplex::solve(&grid.classes, grid.limits, &mut allowance);
        work += allowance;
        if round == 0 && grid.exact {
            bound = bound.max(solution.bound);
        }
        // Rounding down is safe, and often enough. Where it is not, the halves and more usually are.
        let (mut mixes, before) = (solution.mixes, partial.packs);
        mixes
            .iter()
            .for_each(|(mix, amount)| partial.add(&grid, mix, *amount as u64));
        mixes.sort_by(|a, b| b.1.fract().total_cmp(&a.1.fract()));
        for round_up in [false, true] {
            if round_up {
                let halves = mixes
                    .partition_point(|(_, amount)| amount.fract() >= 0.5)
                    .max(usize::from(partial.packs == before));
                mixes
                    .iter()
                    .take(halves)
                    .for_each(|(mix, _)| partial.add(&grid, mix, 1));
            }
            let packs = partial.complete(|_| {});
            if packs < fewest {
                (best, fewest) = (partial.clone(), packs);
            }
        }
    }
    let mut placements = best.placements.clone();
    best.complete(|placement| placements.push(placement));
    placements.sort_by_key(|placement| placement.class);
    placements.into_iter().for_each(&mut place);
    (fewest, bound)
}

/// The classes that are left, in units large enough to keep the programme small.
struct Grid {
    classes: Vec<Class>,
    limits: Limits,
    /// For each class, the longest real length that it stands for.
    longest: Vec<u32>,
    /// Whether no length was rounded, so that a bound holds for the real lengths.
    exact: bool,
}

impl Grid {
    fn over(classes: &[Class], limits: Limits) -> Option<Grid> {
        // Empty sequences take no room, so best fit places them afterwards.
        let classes: Vec<Class> = classes
            .iter()
            .copied()
            .filter(|class| class.len > 0)
            .collect();
        let divisor = classes.iter().map(|class| class.len).reduce(gcd)?;
        let mut unit = if limits.capacity / divisor <= MAX_CAPACITY {
            divisor
        } else {
            limits.capacity.div_ceil(MAX_CAPACITY)
        };
        loop {
            let capacity = limits.capacity / unit;
            let units = |class: &Class| class.len.div_ceil(unit).min(capacity);
            let same = classes.chunk_by(|a, b| units(a) == units(b));
            // A programme for every length is worth more time than one that is rounded anyway.
            if same.clone().count()
                <= if unit == divisor {
                    MAX_CLASSES
                } else {
                    MAX_ROUNDED_CLASSES
                }
            {
                let class = |same: &[Class]| Class {
                    len: units(&same[0]),
                    count: same.iter().map(|class| class.count).sum(),
                };
                let (classes, longest) = same.map(|same| (class(same), same[0].len)).unzip();
                return Some(Grid {
                    classes,
                    limits: Limits { capacity, ..limits },
                    longest,
                    exact: unit == divisor,
                });
            }
            unit += unit.div_ceil(8);
        }
    }
}

fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Some packs that are settled, and the sequences that are not.
#[derive(Clone)]
struct Partial<'a> {
    classes: &'a [Class],
    limits: Limits,
    /// For each length that has sequences left, its class and how many.
    left: BTreeMap<u32, (usize, u64)>,
    placements: Vec<Placement>,
    open: Vec<Open>,
    packs: u64,
}

impl<'a> Partial<'a> {
    fn new(classes: &'a [Class], limits: Limits) -> Partial<'a> {
        let left = classes
            .iter()
            .enumerate()
            .map(|(index, class)| (class.len, (index, class.count)))
            .collect();
        Partial {
            classes,
            limits,
            left,
            placements: Vec::new(),
            open: Vec::new(),
            packs: 0,
        }
    }

    fn left(&self) -> Vec<Class> {
        self.left
            .iter()
            .rev()
            .map(|(&len, &(_, count))| Class { len, count })
            .collect()
    }

    /// Settles up to `count` packs of `mix`, each place taking the longest sequence left that it has room for.
    fn add(&mut self, grid: &Grid, mix: &Mix, mut count: u64) {
        while count > 0 {
            let mut taken: BTreeMap<u32, u64> = BTreeMap::new();
            for &(class, copies) in mix {
                let mut wanted = u64::from(copies);
                for (&len, &(_, available)) in self.left.range(..=grid.longest[class]).rev() {
                    let taken = taken.entry(len).or_insert(0);
                    let more = wanted.min(available - *taken);
                    (*taken, wanted) = (*taken + more, wanted - more);
                    if wanted == 0 {
                        break;
                    }
                }
            }
            let Some(alike) = taken
                .iter()
                .map(|(len, copies)| count.min(self.left[len].1 / copies))
                .min()
            else {
                return;
            };
            let packs = self.packs..self.packs + alike;
            let mut open = Open {
                packs: packs.clone(),
                room: self.limits.capacity,
                slots: self.limits.max_sequences,
            };
            for (len, copies) in taken {
                let (class, available) = self.left[&len];
                match available - alike * copies {
                    0 => self.left.remove(&len),
                    rest => self.left.insert(len, (class, rest)),
                };
                (open.room, open.slots) = (open.room - len * copies as u32, open.slots - copies);
                self.placements.push(Placement {
                    class,
                    packs: packs.clone(),
                    copies,
                });
            }
            self.open.push(open);
            (self.packs, count) = (packs.end, count - alike);
        }
    }

    /// Places what is left by best fit, in the settled packs' spare room too, and returns the number of packs in all.
    fn complete(&self, mut place: impl FnMut(Placement)) -> u64 {
        let left = self.left();
        best_fit::pack(&left, self.limits, &self.open, self.packs, |placement| {
            let class = self
                .classes
                .partition_point(|class| class.len > left[placement.class].len);
            place(Placement { class, ..placement });
        })
    }
}
