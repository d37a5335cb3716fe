//! How attention's work and its results are shared out among threads.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::cut;
use crate::Layout;

/// Free: the most tokens in a stripe. Shorter stripes keep more threads busy, but in the backward
/// pass each pair of them loads its queries again. It decides the order of sums, and so last bits.
pub(super) const STRIPE_TOKENS: usize = 384;

/// Some neighbouring tokens of one sequence.
pub(super) struct Stripe {
    /// The places of the whole sequence.
    pub(super) sequence: Range<usize>,
    /// Within that sequence. There is at least one.
    pub(super) positions: Range<usize>,
}

impl Stripe {
    /// The stripes of a layout's sequences, in the order of their places.
    pub(super) fn all(layout: &Layout) -> Vec<Stripe> {
        let mut stripes = Vec::new();
        for sequence in layout.spans() {
            for positions in cut(0..sequence.len(), STRIPE_TOKENS) {
                stripes.push(Stripe {
                    sequence: sequence.clone(),
                    positions,
                });
            }
        }
        stripes
    }

    /// This stripe's part of a tensor that has `width` values at each place.
    #[inline(always)]
    pub(super) fn part_of<'a, V>(&self, tensor: &'a [V], width: usize) -> &'a [V] {
        &tensor[self.first_place() * width..][..self.positions.len() * width]
    }

    fn first_place(&self) -> usize {
        self.sequence.start + self.positions.start
    }
}

/// A result that many threads write to, with a lock on each stripe's part.
///
/// Tasks that run together write different heads, so the order in which they get a lock changes
/// nothing. The locks are there since one head's values are not one slice.
pub(super) struct Striped<'a, V> {
    parts: Vec<Mutex<&'a mut [V]>>,
}

impl<'a, V> Striped<'a, V> {
    /// Divides a tensor that has `width` values at each place.
    pub(super) fn new(tensor: &'a mut [V], width: usize, stripes: &[Stripe]) -> Striped<'a, V> {
        let mut parts = Vec::with_capacity(stripes.len());
        let mut rest = tensor;
        let mut places_done = 0;
        for stripe in stripes {
            let padding = stripe.first_place() - places_done;
            let tokens = stripe.positions.len();
            let (part, after) = rest[padding * width..].split_at_mut(tokens * width);
            parts.push(Mutex::new(part));
            rest = after;
            places_done += padding + tokens;
        }
        Striped { parts }
    }

    pub(super) fn lock(&self, stripe: usize) -> MutexGuard<'_, &'a mut [V]> {
        // If a task has panicked, rayon passes that on, and no one sees the result.
        let part = self.parts[stripe].lock();
        part.unwrap_or_else(PoisonError::into_inner)
    }
}
