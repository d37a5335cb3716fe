//! The two shuffles behind `torch.randperm`.
//!
//! Both go from the first index up, and reduce a draw to a target by a plain remainder. That is
//! biased, but it rejects nothing, so each swap takes exactly one draw and the targets can be drawn
//! in [bursts](crate::compat::shuffle).
//!
//! For example, let the draws be 7, 4 and 5 for the list `[0, 1, 2]`:
//!
//! | Index | [`narrow`] swaps with | [`wide`] swaps with |
//! |---|---|---|
//! | 0 | 0 + 7 mod 3 = 1 | 7 mod 1 = 0 |
//! | 1 | 1 + 4 mod 2 = 1 | 4 mod 2 = 0 |
//! | 2 | nothing, and does not draw | 5 mod 3 = 2 |
//!
//! Both happen to give `[1, 0, 2]`.

use crate::compat::shuffle::{BURST_LEN, swap_burst};
use crate::compat::words::Words;

/// The usual shuffle. With 32 bits each, every entry but the last swaps with one from itself on.
pub(super) fn narrow<T>(engine: &mut impl Words, items: &mut [T]) {
    let len = items.len();
    let swaps = len.saturating_sub(1);
    let mut words = [0; BURST_LEN];
    let mut targets = [0; BURST_LEN];

    for first in (0..swaps).step_by(BURST_LEN) {
        let count = BURST_LEN.min(swaps - first);
        engine.next_words(&mut words[..count]);
        let targets = &mut targets[..count];
        for (k, (target, &word)) in targets.iter_mut().zip(&words).enumerate() {
            let index = first + k;
            // The target is one of the `len - index` entries from `index` on. There are at least
            // two.
            *target = index + word as usize % (len - index);
        }
        swap_burst(items, targets, |k| first + k);
    }
}

/// The shuffle for very long lists. With 64 bits each, every entry swaps with one up to itself.
pub(super) fn wide<T>(engine: &mut impl Words, items: &mut [T]) {
    let len = items.len();
    let mut targets = [0; BURST_LEN];

    for first in (0..len).step_by(BURST_LEN) {
        let targets = &mut targets[..BURST_LEN.min(len - first)];
        for (k, target) in targets.iter_mut().enumerate() {
            let index = first + k;
            // Index 0 can only swap with itself, but torch draws for it all the same.
            *target = (engine.next_u64() % (index as u64 + 1)) as usize;
        }
        swap_burst(items, targets, |k| first + k);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::mt19937::Mt19937;

    /// Gives these draws, whatever their width.
    struct Draws(std::array::IntoIter<u32, 3>);

    impl Words for Draws {
        fn next_u32(&mut self) -> u32 {
            self.0.next().unwrap()
        }

        fn next_u64(&mut self) -> u64 {
            self.next_u32().into()
        }

        fn next_words(&mut self, out: &mut [u32]) {
            out.fill_with(|| self.next_u32());
        }
    }

    #[test]
    fn worked_example() {
        let mut draws = Draws([7, 4, 5].into_iter());
        let mut items = [0, 1, 2];
        narrow(&mut draws, &mut items);
        assert_eq!(items, [1, 0, 2]);
        assert_eq!(draws.0.len(), 1);

        let mut draws = Draws([7, 4, 5].into_iter());
        let mut items = [0, 1, 2];
        wide(&mut draws, &mut items);
        assert_eq!(items, [1, 0, 2]);
        assert_eq!(draws.0.len(), 0);
    }

    /// Through the public API, only a list of nearly a gigabyte reaches this shuffle.
    #[test]
    fn the_wide_shuffle_in_bursts_equals_one_swap_at_a_time() {
        let mut twister = Mt19937::from_scalar(7);
        let mut items: Vec<u64> = (0..2 * BURST_LEN as u64 + 3).collect();

        let mut plain_twister = twister.clone();
        let mut expected = items.clone();
        for index in 0..expected.len() {
            let target = plain_twister.next_u64() % (index as u64 + 1);
            expected.swap(index, target as usize);
        }

        wide(&mut twister, &mut items);
        assert_eq!(items, expected);
        assert_eq!(twister, plain_twister);
    }
}
