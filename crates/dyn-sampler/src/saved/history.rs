//! The part of a mixture that a cursor holds it to: its past, and nothing of its future.
//!
//! Each phase has fingerprints of itself and all the phases before it. A cursor takes those of the
//! last phase that began before its settled position. They cover only sources that have a weight,
//! in the order of their names. So a later change, a source that has had no weight yet, and the
//! order in which the sources were added all leave them alone. What they hash is frozen.

use super::fingerprint::{Fingerprint, Hasher};
use super::identity::{Identity, OrderName};
use crate::order::{Corpus, Mix};
use crate::sizes::Sizes;

/// The fingerprints for each phase. A sampler without a mixture has none.
#[derive(Debug, Default)]
pub(crate) struct History {
    pasts: Vec<Past>,
}

/// Stands for the phases up to and including one.
#[derive(Debug, Clone, Copy, Default)]
struct Past {
    /// Where the last of them starts.
    start: u64,
    /// Each source's name, length and files.
    sources: Fingerprint,
    /// Each phase's start, and its weights by name.
    weights: Fingerprint,
    /// Under a token budget, the lengths of each source's samples.
    lens: Fingerprint,
}

/// What stands for one source in those.
struct Digests {
    source: usize,
    name: u64,
    stored: u64,
    lens: u64,
}

impl History {
    pub(crate) fn new(corpus: &Corpus, sizes: &Sizes) -> History {
        let Corpus::Mixture(mix) = corpus else {
            return History::default();
        };
        let digests = digest_sources(mix, sizes);

        // The hashers run on from one phase into the next.
        let mut sources = Hasher::default();
        let mut weights = Hasher::default();
        let mut lens = Hasher::default();
        let mut has_come = vec![false; digests.len()];
        let mut pasts = Vec::new();
        for phase in mix.phases.list() {
            weights.add(phase.start);
            for digest in &digests {
                let weight = phase.weights[digest.source];
                if weight == 0 {
                    continue;
                }
                weights.add(digest.name);
                weights.add(weight);
                if !has_come[digest.source] {
                    has_come[digest.source] = true;
                    sources.add(digest.name);
                    sources.add(digest.stored);
                    lens.add(digest.lens);
                }
            }
            pasts.push(Past {
                start: phase.start,
                sources: sources.fingerprint(),
                weights: weights.fingerprint(),
                lens: lens.fingerprint(),
            });
        }
        History { pasts }
    }

    /// The identity of a run's start, once so many positions are settled.
    pub(crate) fn identity_at(&self, mut identity: Identity, settled: u64) -> Identity {
        let begun = self.pasts.partition_point(|past| past.start < settled);
        let Some(past) = self.pasts[..begun].last() else {
            return identity;
        };
        identity.order = OrderName::Mixture {
            sources: past.sources,
            weights: past.weights,
        };
        if identity.sizing.limits().is_some() {
            identity.sizing_details = past.lens;
        }
        identity
    }
}

/// Each source's digests, in the order of the names.
fn digest_sources(mix: &Mix, sizes: &Sizes) -> Vec<Digests> {
    let sources = &mix.sources;
    let mut digests = Vec::with_capacity(sources.count());
    for source in sources.by_name() {
        let dataset = sources.dataset(source);
        let stored = match &dataset.reading {
            Some(reading) => Hasher::of(reading.describe()).digest(),
            None => dataset.len,
        };

        let lens = match sizes {
            Sizes::Chunked(tokens) => {
                let start = sources.first_index(source) as usize;
                Hasher::of_lens(&tokens.lens()[start..][..dataset.len as usize]).digest()
            }
            _ => 0,
        };
        digests.push(Digests {
            source,
            name: sources.name_digest(source),
            stored,
            lens,
        });
    }
    digests
}
