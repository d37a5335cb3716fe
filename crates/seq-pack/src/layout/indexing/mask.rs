//! Finding the tokens in a mask that has one byte for each place.
//!
//! A mask has as many places as a whole padded batch, but mostly in long stretches of one value.
//! So the scans here take many bytes at a time, and look at single bytes only near a change.

use std::ops::Range;

/// Free: how many bytes are compared at once.
const BLOCK_BYTES: usize = 32;

/// The first place whose byte is neither 0 nor 1.
pub(crate) fn first_invalid(bits: &[u8]) -> Option<usize> {
    // A loop with no early exit can be vectorised, so only a faulty mask pays for the search.
    let mut union = 0;
    for bit in bits {
        union |= bit;
    }
    // Any byte over 1 has a higher bit set, which stays set in the union.
    if union <= 1 {
        return None;
    }
    bits.iter().position(|&bit| bit > 1)
}

/// Appends each stretch of 1s within `places` to `spans`, and returns their total length. If the
/// places end in padding, the last span is empty.
///
/// Every byte must be 0 or 1: the scan would never get past another.
pub(super) fn push_spans(
    spans: &mut Vec<Range<usize>>,
    bits: &[u8],
    places: Range<usize>,
) -> usize {
    let mut tokens = 0;
    let mut scanned_to = places.start;
    while scanned_to < places.end {
        // Each turn passes the padding, if any, and then one stretch of tokens.
        let start = scanned_to + count_leading(0, &bits[scanned_to..places.end]);
        let len = count_leading(1, &bits[start..places.end]);
        spans.push(start..start + len);
        tokens += len;
        scanned_to = start + len;
    }
    tokens
}

/// How many bytes at the start of `bits` equal `value`.
fn count_leading(value: u8, bits: &[u8]) -> usize {
    let (blocks, _) = bits.as_chunks::<BLOCK_BYTES>();
    let uniform = [value; BLOCK_BYTES];
    let uniform_blocks = blocks.iter().take_while(|&&block| block == uniform).count();
    let in_blocks = uniform_blocks * BLOCK_BYTES;

    // The first other byte, if there is one, is in the next block or in the tail that fills none.
    let rest = &bits[in_blocks..];
    in_blocks + rest.iter().take_while(|&&bit| bit == value).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_may_end_anywhere_in_a_block() {
        for len in 0..=3 * BLOCK_BYTES {
            let mut bits = vec![1; len];
            assert_eq!(count_leading(1, &bits), len);

            bits.push(0);
            bits.extend([1; 2 * BLOCK_BYTES]);
            assert_eq!(count_leading(1, &bits), len);
        }
    }

    #[test]
    fn spans_stay_within_their_places() {
        let mut spans = Vec::new();
        let tokens = push_spans(&mut spans, &[1, 1, 0, 1, 1, 1], 1..5);
        assert_eq!(spans, [1..2, 3..5]);
        assert_eq!(tokens, 3);
    }

    #[test]
    fn the_first_invalid_byte_is_found() {
        assert_eq!(first_invalid(&[0, 1, 1]), None);
        assert_eq!(first_invalid(&[1, 2, 0, 2]), Some(1));
    }
}
