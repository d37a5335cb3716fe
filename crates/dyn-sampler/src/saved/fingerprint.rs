//! Four bytes that stand for a setting which is too long to save.
//!
//! They guard against mistakes, such as resuming with another seed or another dataset, and not
//! against forgery: two settings share a fingerprint about once in 2^32.
//!
//! A list of numbers is hashed as little-endian `u64`s with SHA-1, and the first four bytes of the
//! digest are kept. Which numbers stand for each setting, and their order, are frozen.

use det_rng::Key;
use det_rng::rand_core::Rng;
use sha1::{Digest, Sha1};

use crate::pool::Feature;
use crate::sizes::Sizes;

/// Free: how many numbers go to SHA-1 at once. A call costs more than hashing one number.
const NUMBERS_PER_UPDATE: usize = 512;

/// Stands for one setting in a cursor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint {
    pub(super) bytes: [u8; 4],
}

impl Fingerprint {
    /// A key's child is a hash of it already, so this needs no SHA-1.
    pub(crate) fn of_key(key: Key) -> Fingerprint {
        let word = key.child("fingerprint").stream().next_u32();
        Fingerprint {
            bytes: word.to_le_bytes(),
        }
    }

    /// Of the table of batch sizes, or of the samples' lengths. A fixed size has neither.
    pub(crate) fn of_sizes(sizes: &Sizes) -> Fingerprint {
        let mut hasher = Hasher::default();
        match sizes {
            Sizes::Fixed(_) => return Fingerprint { bytes: [0; 4] },
            Sizes::Drawn { rates, .. } => {
                for &size in rates.sizes() {
                    hasher.add(size);
                }
            }
            Sizes::Budget(budget) => {
                for &len in budget.lens() {
                    hasher.add(u64::from(len));
                }
            }
        }
        hasher.finish()
    }

    /// Of all the features' pools, in order.
    pub(crate) fn of_pools(features: &[Feature]) -> Fingerprint {
        let mut hasher = Hasher::default();
        for Feature { pool, .. } in features {
            // These three say how many numbers follow, so one pool cannot run into the next.
            hasher.add(pool.len as u64);
            hasher.add(u64::from(pool.weights.is_some()));
            hasher.add(u64::from(pool.values.is_some()));

            // The weights count bit for bit, so 1 and 1 are another pool than 2 and 2.
            for weight in pool.weights.iter().flatten() {
                hasher.add(weight.to_bits());
            }
            for &value in pool.values.iter().flatten() {
                hasher.add(value as u64);
            }
        }
        hasher.finish()
    }
}

/// Makes the fingerprint of a list of numbers.
#[derive(Default)]
struct Hasher {
    sha1: Sha1,
    /// The numbers that SHA-1 has not been given yet.
    pending: Vec<[u8; 8]>,
}

impl Hasher {
    #[inline]
    fn add(&mut self, number: u64) {
        self.pending.push(number.to_le_bytes());
        if self.pending.len() == NUMBERS_PER_UPDATE {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.sha1.update(self.pending.as_flattened());
        self.pending.clear();
    }

    fn finish(mut self) -> Fingerprint {
        self.flush();
        let digest = self.sha1.finalize();
        Fingerprint {
            bytes: [digest[0], digest[1], digest[2], digest[3]],
        }
    }
}
