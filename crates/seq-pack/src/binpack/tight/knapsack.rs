//! Pricing: the most valuable pack, given a value for each length.

use super::Mix;

/// Values are whole multiples of `1 / SCALE`, held in `f64`. Every sum is then exact, and the loops still vectorise.
pub(super) const SCALE: f64 = (1u64 << 36) as f64;

/// The best value within each amount of room.
pub(super) struct Knapsack {
    /// Layer `k` takes at most `k` sequences. Where that does not bind, there is one layer.
    layers: Vec<Vec<f64>>,
    limited: bool,
    /// The classes that no mix of shorter ones matches, shortest first: index, length and value.
    useful: Vec<(usize, usize, f64)>,
    pub(super) work: u64,
}

fn relax(into: &mut [f64], from: &[f64], value: f64) {
    for (best, &rest) in into.iter_mut().zip(from) {
        *best = if rest + value > *best {
            rest + value
        } else {
            *best
        };
    }
}

impl Knapsack {
    /// Solves for the room and the sequences that are left once any one class is in the pack. `lens` fall, and `slots`
    /// is the most sequences to add, if that can bind.
    pub(super) fn solve(
        lens: &[u32],
        values: &[f64],
        capacity: u32,
        slots: Option<usize>,
    ) -> Knapsack {
        let width = (capacity - lens[lens.len() - 1]) as usize + 1;
        let mut knapsack = Knapsack {
            layers: vec![vec![0.0; width]],
            limited: slots.is_some(),
            useful: Vec::new(),
            work: 0,
        };
        let classes = (0..lens.len())
            .rev()
            .map(|class| (class, lens[class] as usize, values[class]));
        for (class, len, value) in classes.take_while(|&(_, len, _)| len < width) {
            let best = &mut knapsack.layers[0];
            let to_beat = if slots.is_some() {
                knapsack.useful.last().map_or(0.0, |&(.., value)| value)
            } else {
                best[len]
            };
            if value <= to_beat {
                continue;
            }
            knapsack.useful.push((class, len, value));
            if slots.is_none() {
                // Stretches of one length do not overlap their sources.
                for start in (len..width).step_by(len) {
                    let (done, rest) = best.split_at_mut(start);
                    relax(rest, &done[start - len..], value);
                }
                knapsack.work += (width - len) as u64;
            }
        }
        for layer in 0..slots.unwrap_or(0) {
            let (fewer, mut more) = (&knapsack.layers[layer], knapsack.layers[layer].clone());
            for &(_, len, value) in &knapsack.useful {
                relax(&mut more[len..], fewer, value);
                knapsack.work += (width - len) as u64;
            }
            if more == *fewer {
                break;
            }
            knapsack.layers.push(more);
        }
        knapsack
    }

    pub(super) fn value(&self, room: u32) -> f64 {
        self.layers[self.layers.len() - 1][room as usize]
    }

    /// One sequence of `class`, and the best for the `room` that it leaves.
    pub(super) fn mix(&self, class: usize, room: u32) -> Mix {
        let (mut classes, mut room, mut layer) =
            (vec![class], room as usize, self.layers.len() - 1);
        let mut untried = &self.useful[..];
        while self.layers[layer][room] > 0.0 {
            let below = layer - usize::from(self.limited);
            let completes = |&(_, len, value): &(usize, usize, f64)| {
                len <= room && self.layers[below][room - len] + value == self.layers[layer][room]
            };
            // The longest first. None longer can follow, or it would have been found here.
            let Some(found) = untried.iter().rposition(completes) else {
                break;
            };
            classes.push(untried[found].0);
            (room, layer, untried) = (room - untried[found].1, below, &untried[..=found]);
        }
        classes.sort_unstable();
        classes
            .chunk_by(usize::eq)
            .map(|same| (same[0], same.len() as u32))
            .collect()
    }
}
