//! `numpy.random.SeedSequence`.

use crate::Result;
use crate::compat::Int;
use crate::error::ensure;
use crate::memory::check_room;

/// `numpy.random.SeedSequence`, with the default pool of four words.
///
/// As in numpy, `[5]` and `[5, 0]` are the same entropy, and so are `[0, 1]` and `[2^32]`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SeedSequence {
    entropy: Vec<Int>,
    spawn_key: Vec<Int>,
    children_spawned: u64,
}

/// numpy's hash of one word, whose constant moves on with each use.
struct Hasher {
    constant: u32,
    multiplier: u32,
}

impl Hasher {
    fn hash(&mut self, word: u32) -> u32 {
        let word = word ^ self.constant;
        self.constant = self.constant.wrapping_mul(self.multiplier);
        let word = word.wrapping_mul(self.constant);
        word ^ word >> 16
    }
}

fn mix(a: u32, b: u32) -> u32 {
    let word = a
        .wrapping_mul(0xca01_f9dd)
        .wrapping_sub(b.wrapping_mul(0x4973_f715));
    word ^ word >> 16
}

fn non_negative(values: impl IntoIterator<Item = impl Into<Int>>) -> Result<Vec<Int>> {
    let check = |value: Int| {
        ensure!(
            !value.is_negative(),
            InvalidInput,
            "numpy takes no negative seed, such as {value}"
        );
        Ok(value)
    };
    values
        .into_iter()
        .map(|value| check(value.into()))
        .collect()
}

impl SeedSequence {
    /// `SeedSequence(entropy)`. A single integer is a list of one.
    ///
    /// # Errors
    /// If a value is negative.
    pub fn new(entropy: impl IntoIterator<Item = impl Into<Int>>) -> Result<SeedSequence> {
        Ok(SeedSequence {
            entropy: non_negative(entropy)?,
            spawn_key: Vec::new(),
            children_spawned: 0,
        })
    }

    /// Sets the `spawn_key` argument.
    ///
    /// # Errors
    /// If a value is negative.
    pub fn with_spawn_key(
        self,
        spawn_key: impl IntoIterator<Item = impl Into<Int>>,
    ) -> Result<SeedSequence> {
        Ok(SeedSequence {
            spawn_key: non_negative(spawn_key)?,
            ..self
        })
    }

    /// Sets the `n_children_spawned` argument.
    #[must_use]
    pub fn with_children_spawned(self, children_spawned: u64) -> SeedSequence {
        SeedSequence {
            children_spawned,
            ..self
        }
    }

    /// `state["entropy"]`.
    pub fn entropy(&self) -> &[Int] {
        &self.entropy
    }

    /// `state["spawn_key"]`.
    pub fn spawn_key(&self) -> &[Int] {
        &self.spawn_key
    }

    /// `state["n_children_spawned"]`.
    pub fn children_spawned(&self) -> u64 {
        self.children_spawned
    }

    /// `spawn(count)`. Children are numbered on from the last call.
    ///
    /// # Errors
    /// If they do not fit in memory, or their numbers overflow.
    pub fn spawn(&mut self, count: usize) -> Result<Vec<SeedSequence>> {
        let first = self.children_spawned;
        ensure!(
            first.checked_add(count as u64).is_some(),
            TooLarge,
            "{count} more children after {first} overflow"
        );
        // With room for a generator around each child.
        check_room(
            count as u64,
            512 + 128 * (self.entropy.len() + self.spawn_key.len()),
        )?;
        let mut children = Vec::with_capacity(count);
        self.children_spawned += count as u64;
        children.extend((first..self.children_spawned).map(|number| {
            let mut child = self.clone().with_children_spawned(0);
            child.spawn_key.push(number.into());
            child
        }));
        Ok(children)
    }

    /// `generate_state(n)` for every `n` at once: take as many words as you need.
    pub fn generate_state(&self) -> impl Iterator<Item = u32> + use<> {
        let mut hasher = Hasher {
            constant: 0x8b51_f9dd,
            multiplier: 0x58f3_8ded,
        };
        self.pool()
            .into_iter()
            .cycle()
            .map(move |word| hasher.hash(word))
    }

    /// `generate_state(n, dtype=numpy.uint64)`, likewise.
    pub fn generate_state_u64(&self) -> impl Iterator<Item = u64> + use<> {
        let mut words = self.generate_state();
        std::iter::from_fn(move || Some(crate::chacha::join(words.next()?, words.next()?)))
    }

    fn pool(&self) -> [u32; 4] {
        let mut words: Vec<u32> = self.entropy.iter().flat_map(Int::limbs).copied().collect();
        words.resize(words.len().max(4), 0);
        words.extend(self.spawn_key.iter().flat_map(Int::limbs));

        let mut hasher = Hasher {
            constant: 0x43b0_d7e5,
            multiplier: 0x931e_8875,
        };
        let mut pool = std::array::from_fn(|i| hasher.hash(words[i]));
        for source in 0..4 {
            for target in (0..4).filter(|&target| target != source) {
                pool[target] = mix(pool[target], hasher.hash(pool[source]));
            }
        }
        for &word in &words[4..] {
            pool = pool.map(|slot| mix(slot, hasher.hash(word)));
        }
        pool
    }
}
