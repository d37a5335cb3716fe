//! The three forms in which a caller gives a batch size for each entry of a pool.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::pool::Pool;

/// Finds the batch size that goes with an entry of a pool.
#[derive(Clone)]
pub(super) enum Lookup {
    /// By the entry's index.
    Table(Vec<usize>),
    /// By the entry's value.
    Map(BTreeMap<usize, usize>),
    /// By the entry's value.
    Function(Arc<dyn Fn(usize) -> usize + Send + Sync>),
}

impl Lookup {
    /// The size for an entry of `pool`, if the caller gave one.
    pub(super) fn size(&self, pool: &Pool, entry: usize) -> Option<usize> {
        match self {
            Lookup::Table(sizes) => sizes.get(entry).copied(),
            Lookup::Map(sizes) => sizes.get(&pool.value(entry)).copied(),
            Lookup::Function(size_for) => Some(size_for(pool.value(entry))),
        }
    }

    /// A uniform pool of all that has a size here. A function does not say which values it takes.
    pub(super) fn implied_pool(&self) -> Option<Pool> {
        match self {
            Lookup::Table(sizes) => Some(Pool::uniform(sizes.len())),
            // The keys come sorted, so the order of the caller's pairs does not change the pool.
            Lookup::Map(sizes) => Some(Pool::uniform(sizes.len()).values(sizes.keys())),
            Lookup::Function(_) => None,
        }
    }
}

impl fmt::Debug for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Lookup::Table(sizes) => f.debug_tuple("Table").field(sizes).finish(),
            Lookup::Map(sizes) => f.debug_tuple("Map").field(sizes).finish(),
            Lookup::Function(_) => f.debug_tuple("Function").finish_non_exhaustive(),
        }
    }
}
