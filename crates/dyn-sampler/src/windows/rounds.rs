//! An order of documents in which any token is found with no index.
//!
//! In a uniform shuffle, the tokens before a document are a sum over all the documents before it,
//! so finding a token takes a table that is built for every epoch. This order needs only the
//! offsets that are stored already.
//!
//! # Method
//!
//! The stored documents are cut into *stripes* of consecutive ones, and the epoch's key rotates
//! each stripe. *Round* `g` takes document `g` of every rotated stripe that has one, in an order of
//! its own. The invariant is that the rounds before `g` have taken a run of each stripe, which
//! wraps at most once. So their tokens are a sum of differences of stored offsets, one or two for
//! each stripe. A search over the rounds finds a token's round, and a walk through that round finds
//! its document.
//!
//! It is not a uniform shuffle: stored neighbours come about one round apart. With several times as
//! many stripes as a window has documents, they do not meet in a window. And a round takes evenly
//! from the whole store, which suits one that is sorted by kind. All of this is frozen.
//!
//! # Example
//!
//! Seven documents make the stripes `0 1`, `2 3` and `4 5 6`. Rotated by 1, 0 and 2, and before
//! each round is shuffled:
//!
//! ```text
//! round 0    1 2 6
//! round 1    0 3 4
//! round 2        5
//! ```
//!
//! The tokens before round 2 are those of `0..2`, `2..4`, `6..7` and `4..5`.

use std::ops::Range;

use det_rng::Key;

use super::offsets::Offsets;

/// One epoch's order of the documents.
pub(super) struct Rounds<'a, O> {
    offsets: &'a O,
    stripes: Vec<Stripe>,
    /// Its child by a round's number shuffles that round. There is none in the stored order.
    key: Option<Key>,
}

struct Stripe {
    documents: Range<usize>,
    /// The document that round 0 takes.
    first: usize,
}

impl<'a, O: Offsets> Rounds<'a, O> {
    /// There is at least one stripe, and a document for each.
    pub(super) fn new(offsets: &'a O, stripe_count: usize, key: Option<Key>) -> Rounds<'a, O> {
        let documents = offsets.offset_count() - 1;
        let mut stream = key.map(|key| key.stream());

        let mut stripes = Vec::with_capacity(stripe_count);
        let mut start = 0;
        for stripe in 1..=stripe_count {
            let end = (documents as u128 * stripe as u128 / stripe_count as u128) as usize;
            let rotation = match &mut stream {
                Some(stream) => stream.integer(0..(end - start) as u64),
                None => Ok(0),
            };
            stripes.push(Stripe {
                documents: start..end,
                first: start + rotation.expect("no stripe is empty") as usize,
            });
            start = end;
        }
        Rounds {
            offsets,
            stripes,
            key,
        }
    }

    /// The number of rounds, which is the length of the last stripe, since none is longer.
    pub(super) fn count(&self) -> usize {
        self.stripes[self.stripes.len() - 1].documents.len()
    }

    /// The number of tokens in some consecutive documents.
    #[inline]
    pub(super) fn tokens_in(&self, documents: Range<usize>) -> u64 {
        let end = self.offsets.offset(documents.end);
        // The offsets were checked. This only keeps a store that changes from causing a panic.
        end.saturating_sub(self.offsets.offset(documents.start))
    }

    /// The number of tokens in all the rounds before one.
    fn tokens_before(&self, round: usize) -> u64 {
        let mut tokens: u64 = 0;
        for Stripe { documents, first } in &self.stripes {
            let taken = round.min(documents.len());
            let before_wrap = taken.min(documents.end - first);
            tokens = tokens.wrapping_add(self.tokens_in(*first..first + before_wrap));
            if taken > before_wrap {
                let wrapped = documents.start..documents.start + (taken - before_wrap);
                tokens = tokens.wrapping_add(self.tokens_in(wrapped));
            }
        }
        tokens
    }

    /// The round that holds a token of the epoch's `tokens`, and the number of tokens before it.
    pub(super) fn find(&self, token: u64, tokens: u64) -> (usize, u64) {
        // The token lies in one of the rounds `low..high`, between the tokens before those two.
        let mut low = 0;
        let mut high = self.count();
        let mut before_low = 0;
        let mut before_high = tokens;

        // A round sums many documents, so rounds are much alike, and a straight line between the
        // two ends guesses well. Where a guess fails to halve the range, the next one is its
        // middle, which bounds the search on any lengths.
        let mut trusts_line = true;
        while high - low > 1 {
            let width = high - low;
            let distance = if trusts_line {
                let ahead = u128::from(token - before_low) * width as u128;
                (ahead / u128::from(before_high - before_low)) as usize
            } else {
                width / 2
            };
            let guess = low + distance.clamp(1, width - 1);

            let before_guess = self.tokens_before(guess);
            if before_guess <= token {
                low = guess;
                before_low = before_guess;
            } else {
                high = guess;
                before_high = before_guess;
            }
            trusts_line = !trusts_line || high - low <= width / 2;
        }
        (low, before_low)
    }

    /// The documents of a round, in their order.
    pub(super) fn documents(&self, round: usize) -> Vec<usize> {
        let mut listed = Vec::with_capacity(self.stripes.len());
        for Stripe { documents, first } in &self.stripes {
            if round >= documents.len() {
                continue;
            }
            let before_wrap = documents.end - first;
            match round.checked_sub(before_wrap) {
                Some(wrapped) => listed.push(documents.start + wrapped),
                None => listed.push(first + round),
            }
        }
        if let Some(key) = self.key {
            key.child(round).stream().shuffle(&mut listed);
        }
        listed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        // Document `d` has `2^d` tokens, so a sum of tokens shows its documents.
        let offsets: Vec<u64> = (0..=7).map(|document| (1 << document) - 1).collect();
        let mut rounds = Rounds::new(&offsets, 3, None);
        for (stripe, rotation) in rounds.stripes.iter_mut().zip([1, 0, 2]) {
            stripe.first += rotation;
        }

        let listed = [0, 1, 2].map(|round| rounds.documents(round));
        assert_eq!(listed, [vec![1, 2, 6], vec![0, 3, 4], vec![5]]);
        assert_eq!(rounds.tokens_before(2), 0b101_1111);
    }
}
