//! Which keys a query may see.
//!
//! A query never sees another sequence or padding. Within its own sequence it always sees a prefix
//! of the keys, so one count stands for its whole line of a mask.

use crate::memory::reserve;
use crate::{Layout, Result};

/// How much of its own sequence a token sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visibility {
    /// Itself and the earlier tokens.
    Causal,
    /// All of it.
    Bidirectional,
}

impl Visibility {
    /// How many keys the query at `position` sees in a sequence of `len` tokens. A query on the
    /// padding after the sequence sees all of it.
    #[inline]
    pub(crate) fn keys_seen(self, position: usize, len: usize) -> usize {
        match self {
            Visibility::Causal => len.min(position + 1),
            Visibility::Bidirectional => len,
        }
    }

    /// The `[T, T]` mask of a packed batch, flat: 1 at `[query, key]` if that query sees that key.
    pub(crate) fn mask(self, layout: &Layout) -> Result<Vec<u8>> {
        let total = layout.total();
        // The square is taken in 64 bits first. Once that much is reserved, it fits a `usize` too.
        let mut mask = reserve(total as u64 * total as u64)?;
        mask.resize(total * total, 0);

        // Even padding sees itself, since a softmax over no keys would be NaN.
        for place in 0..total {
            mask[place * total + place] = 1;
        }

        for span in layout.spans() {
            for (position, query) in span.clone().enumerate() {
                // `query` is a place, and so a line of the mask. Its keys start where its sequence
                // does.
                let first_key = query * total + span.start;
                let keys_seen = self.keys_seen(position, span.len());
                mask[first_key..first_key + keys_seen].fill(1);
            }
        }
        Ok(mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_see_their_sequence_and_padding_sees_itself() -> Result<()> {
        let layout = Layout::new(&[2])?.pad_to(3)?;
        let causal = [[1, 0, 0], [1, 1, 0], [0, 0, 1]];
        let bidirectional = [[1, 1, 0], [1, 1, 0], [0, 0, 1]];
        assert_eq!(Visibility::Causal.mask(&layout)?, causal.concat());
        assert_eq!(
            Visibility::Bidirectional.mask(&layout)?,
            bidirectional.concat()
        );
        Ok(())
    }

    #[test]
    fn a_query_on_padding_sees_no_padding() {
        assert_eq!(Visibility::Causal.keys_seen(4, 3), 3);
    }
}
