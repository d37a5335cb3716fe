//! Checks of results, so that no benchmark is won with a wrong answer. None of them is timed.

use sha1::{Digest, Sha1};

/// Free: how many values go to the hasher at once.
const VALUES_PER_UPDATE: usize = 4096;

/// The SHA-1 of `values` as little-endian words. A peer sends the same of a result that is too
/// long for the pipe.
pub(crate) fn digest(values: &[u32]) -> String {
    let mut hasher = Sha1::new();
    for chunk in values.chunks(VALUES_PER_UPDATE) {
        let bytes: Vec<u8> = chunk.iter().flat_map(|value| value.to_le_bytes()).collect();
        hasher.update(bytes);
    }
    hex::encode(hasher.finalize())
}

/// Whether `values` are `0..len` in some order.
pub(crate) fn is_permutation(values: impl IntoIterator<Item = usize>, len: usize) -> bool {
    let mut seen = vec![false; len];
    for value in values {
        if value >= len || seen[value] {
            return false;
        }
        seen[value] = true;
    }
    // No value was repeated or out of range, but there may have been too few.
    !seen.contains(&false)
}
