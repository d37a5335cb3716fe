//! A shuffle that is never stored.

mod network;

use std::iter::FusedIterator;
use std::ops::Range;

use network::Network;

use crate::chacha::Domain;
use crate::error::ensure;
use crate::simd::Isa;
use crate::{Key, Result};

/// Up to this length a Feistel network's halves are too small to be uniform, so a real shuffle is kept.
const TABLE_LEN: usize = 64;
/// Positions that go through the network together: enough to hide the latency of its multiplications.
const LANES: usize = 64;

/// A random order of `0..len` that maps any position to its value, and back, in constant time and memory. It is the
/// same on every platform and in every later release.
///
/// ```
/// use det_rng::{Key, Permutation};
///
/// let order = Permutation::new(Key::new(42).child("epoch").child(3), 1_000_000_000_000)?;
/// let batch: Vec<u64> = order.range(5_000_000..5_000_032)?.collect();
/// assert_eq!(order.get(5_000_001), Some(batch[1]));
/// assert_eq!(order.position_of(batch[1]), Some(5_000_001));
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permutation {
    len: u64,
    order: Order,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Order {
    Table([u8; TABLE_LEN]),
    Network(Network),
}

impl Permutation {
    /// The greatest length, 2^63.
    pub const MAX_LEN: u64 = 1 << 63;

    /// The order of `0..len` that `key` gives. Orders of different lengths are unrelated.
    ///
    /// # Errors
    /// If `len` exceeds [`Permutation::MAX_LEN`].
    pub fn new(key: Key, len: u64) -> Result<Permutation> {
        ensure!(
            len <= Self::MAX_LEN,
            TooLarge,
            "a permutation of {len} values is over the limit of 2^63"
        );
        let order = if len <= TABLE_LEN as u64 {
            let mut table = std::array::from_fn(|i| i as u8);
            key.derive(len, 0, Domain::Permutation)
                .stream()
                .shuffle(&mut table[..len as usize]);
            Order::Table(table)
        } else {
            Order::Network(Network::new(key, len))
        };
        Ok(Permutation { len, order })
    }

    /// The number of values.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The value at `position`, or `None` past the end.
    pub fn get(&self, position: u64) -> Option<u64> {
        (position < self.len).then(|| match &self.order {
            Order::Table(table) => table[position as usize].into(),
            Order::Network(network) => self.walk(position, |x| network.forward(x)),
        })
    }

    /// The inverse of [`Permutation::get`]: where `value` stands, or `None` if it is not below the length.
    pub fn position_of(&self, value: u64) -> Option<u64> {
        (value < self.len).then(|| match &self.order {
            Order::Table(table) => table
                .iter()
                .take_while(|&&entry| u64::from(entry) != value)
                .count() as u64,
            Order::Network(network) => self.walk(value, |x| network.backward(x)),
        })
    }

    /// All the values in order. Much faster than calling [`Permutation::get`] for each.
    pub fn iter(&self) -> PermutationIter {
        self.clone().into_iter()
    }

    /// The values at `positions`, in order.
    ///
    /// # Errors
    /// If the range runs backwards or past the end.
    pub fn range(&self, positions: Range<u64>) -> Result<PermutationIter> {
        let inside = positions.start <= positions.end && positions.end <= self.len;
        ensure!(
            inside,
            InvalidInput,
            "the positions {positions:?} are not a range within 0..{}",
            self.len
        );
        Ok(PermutationIter {
            pending: positions,
            ..self.iter()
        })
    }

    /// The network permutes slightly more than `len` numbers. Following the cycle skips the extra ones.
    fn walk(&self, start: u64, step: impl Fn(u64) -> u64) -> u64 {
        let mut x = step(start);
        while x >= self.len {
            x = step(x);
        }
        x
    }

    /// Writes the values at `start..start + count` to the front of `values`.
    fn fill(&self, isa: Isa, start: u64, count: usize, values: &mut [u64; LANES]) {
        match &self.order {
            Order::Table(table) => {
                values
                    .iter_mut()
                    .zip(&table[start as usize..])
                    .for_each(|(value, &entry)| *value = entry.into());
            }
            Order::Network(network) => {
                let any_outside = isa.run(
                    #[inline(always)]
                    || {
                        network.forward_lanes(start, values);
                        values
                            .iter()
                            .fold(false, |any, &value| any | (value >= self.len))
                    },
                );
                if any_outside {
                    for value in values[..count]
                        .iter_mut()
                        .filter(|value| **value >= self.len)
                    {
                        *value = self.walk(*value, |x| network.forward(x));
                    }
                }
            }
        }
    }
}

/// The values of a [`Permutation`] over a range of positions.
#[derive(Debug, Clone)]
#[must_use = "iterators are lazy"]
pub struct PermutationIter {
    permutation: Permutation,
    isa: Isa,
    /// Positions not yet computed.
    pending: Range<u64>,
    /// The part of `values` not yet handed out.
    ready: Range<usize>,
    values: [u64; LANES],
}

impl PermutationIter {
    fn refill(&mut self) -> Option<()> {
        let count = (self.pending.end - self.pending.start).min(LANES as u64);
        (count > 0).then(|| {
            self.permutation.fill(
                self.isa,
                self.pending.start,
                count as usize,
                &mut self.values,
            );
            self.pending.start += count;
            self.ready = 0..count as usize;
        })
    }
}

impl Iterator for PermutationIter {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        if self.ready.is_empty() {
            self.refill()?;
        }
        self.ready.next().map(|lane| self.values[lane % LANES])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.pending.start - self.ready.len() as u64..self.pending.end).size_hint()
    }

    fn nth(&mut self, n: usize) -> Option<u64> {
        if n < self.ready.len() {
            self.ready.start += n;
        } else {
            let skipped = (n - self.ready.len()) as u64;
            self.pending.start = self
                .pending
                .start
                .saturating_add(skipped)
                .min(self.pending.end);
            self.ready = 0..0;
        }
        self.next()
    }

    #[inline]
    fn fold<B, F: FnMut(B, u64) -> B>(mut self, mut accumulator: B, mut f: F) -> B {
        loop {
            accumulator = self.values[self.ready.clone()]
                .iter()
                .copied()
                .fold(accumulator, &mut f);
            if self.refill().is_none() {
                return accumulator;
            }
        }
    }
}

#[cfg(target_pointer_width = "64")]
impl ExactSizeIterator for PermutationIter {}
impl FusedIterator for PermutationIter {}

impl IntoIterator for Permutation {
    type Item = u64;
    type IntoIter = PermutationIter;

    fn into_iter(self) -> PermutationIter {
        PermutationIter {
            pending: 0..self.len,
            permutation: self,
            isa: Isa::best(),
            ready: 0..0,
            values: [0; LANES],
        }
    }
}

impl IntoIterator for &Permutation {
    type Item = u64;
    type IntoIter = PermutationIter;

    fn into_iter(self) -> PermutationIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_matches_single_lookups() {
        for len in [3, 64, 65, 1000, 65_537, (1 << 32) + 1, 1 << 63] {
            let permutation = Permutation::new(Key::new(len), len).unwrap();
            let positions = len.saturating_sub(999)..len;
            let expected: Vec<u64> = positions
                .clone()
                .filter_map(|position| permutation.get(position))
                .collect();
            for isa in Isa::available() {
                let values = PermutationIter {
                    isa,
                    ..permutation.range(positions.clone()).unwrap()
                };
                assert_eq!(
                    values.collect::<Vec<_>>(),
                    expected,
                    "{isa:?}, length {len}"
                );
            }
        }
    }
}
