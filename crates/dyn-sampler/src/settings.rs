//! A sampler's settings, once they have been checked.

use det_rng::Key;

use crate::cursor::Cursor;
use crate::order::{Corpus, Tail};
use crate::pool::Feature;
use crate::position::{OpenChunk, Position};
use crate::saved::{History, Identity};
use crate::sizes::Sizes;

/// All that decides a sampler's batches. The sampler, its epochs and their steps share one copy.
#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) key: Key,
    pub(crate) corpus: Corpus,
    pub(crate) sizes: Sizes,
    pub(crate) features: Vec<Feature>,
    /// The settings in the short form that a cursor holds, as they are at the start of a run.
    pub(crate) identity: Identity,
    /// What a mixture's phases add to that.
    pub(crate) history: History,

    // These two may change when a run resumes, so the identity leaves them out.
    pub(crate) shards: u64,
    pub(crate) tail: Tail,
}

impl Settings {
    /// The identity of a cursor for which so many of the run's positions are settled.
    pub(crate) fn identity_at(&self, settled: u64) -> Identity {
        self.history.identity_at(self.identity, settled)
    }

    /// This sampler's cursor at a position.
    pub(crate) fn cursor(&self, position: Position, chunk: Option<OpenChunk>) -> Cursor {
        let mut cursor = Cursor {
            identity: self.identity,
            position,
            chunk,
        };
        cursor.identity = self.identity_at(cursor.settled());
        cursor
    }
}
