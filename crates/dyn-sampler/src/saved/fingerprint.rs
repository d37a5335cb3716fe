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

use crate::order::Corpus;
use crate::pool::Feature;
use crate::sizes::Sizes;

/// Free: how many numbers go to SHA-1 at once. A call costs more than hashing one number.
const NUMBERS_PER_UPDATE: usize = 512;

/// Stands for one setting in a cursor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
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

    pub(super) fn of_numbers(numbers: impl Iterator<Item = u64>) -> Fingerprint {
        Hasher::of(numbers).fingerprint()
    }

    /// Of the table of batch sizes, the ramp, or the samples' lengths. A fixed size has none.
    pub(crate) fn of_sizes(sizes: &Sizes, corpus: &Corpus) -> Fingerprint {
        match sizes {
            Sizes::Fixed(_) => Fingerprint::default(),
            Sizes::Ramp(ramp) => {
                let pairs = ramp.sizes().iter();
                Fingerprint::of_numbers(pairs.flat_map(|&(from, size)| [from, size]))
            }
            Sizes::Drawn { rates, .. } => Fingerprint::of_numbers(rates.sizes().iter().copied()),
            Sizes::Sorted(budget) => {
                Fingerprint::of_numbers(budget.lens().iter().map(|&len| u64::from(len)))
            }
            // A mixture's lengths count source by source, once each has had a weight.
            Sizes::Chunked(_) if matches!(corpus, Corpus::Mixture(_)) => Fingerprint::default(),
            Sizes::Chunked(tokens) => Hasher::of_lens(tokens.lens()).fingerprint(),
        }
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
        hasher.fingerprint()
    }
}

/// Makes the fingerprint of a list of numbers.
#[derive(Default)]
pub(super) struct Hasher {
    sha1: Sha1,
    /// The numbers that SHA-1 has not been given yet.
    pending: Vec<[u8; 8]>,
}

impl Hasher {
    pub(super) fn of(numbers: impl Iterator<Item = u64>) -> Hasher {
        let mut hasher = Hasher::default();
        for number in numbers {
            hasher.add(number);
        }
        hasher
    }

    /// Two lengths make one number, which halves the time. The count of them is known elsewhere.
    pub(super) fn of_lens(lens: &[u32]) -> Hasher {
        let mut hasher = Hasher::default();
        for pair in lens.chunks(2) {
            let second = pair.get(1).copied().unwrap_or(0);
            hasher.add(u64::from(pair[0]) | (u64::from(second) << u32::BITS));
        }
        hasher
    }

    #[inline]
    pub(super) fn add(&mut self, number: u64) {
        self.pending.push(number.to_le_bytes());
        if self.pending.len() == NUMBERS_PER_UPDATE {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.sha1.update(self.pending.as_flattened());
        self.pending.clear();
    }

    /// The first eight bytes of the digest of the numbers so far, to go into another list.
    pub(super) fn digest(&mut self) -> u64 {
        self.flush();
        let digest = self.sha1.clone().finalize();
        u64::from_le_bytes(std::array::from_fn(|index| digest[index]))
    }

    /// The fingerprint of the numbers so far.
    pub(super) fn fingerprint(&mut self) -> Fingerprint {
        Fingerprint {
            bytes: (self.digest() as u32).to_le_bytes(),
        }
    }
}
