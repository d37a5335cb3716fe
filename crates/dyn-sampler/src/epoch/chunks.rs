//! An epoch's batches under a token budget that keeps the order.
//!
//! The order is taken in *chunks*, each cut into batches by itself. The batches are numbered on
//! through the chunks, and each is one draw. How many a chunk makes is known only once it is cut.
//! So chunks are cut as they are needed, and an index remembers where each of them began.
//!
//! A plan's first chunk is the one that its cursor stands in, and the numbering starts there. The
//! invariant is that what has been trained on is all the order before some chunk, and a prefix of
//! that chunk's batches. A cursor holds both, so a resume cuts one chunk, on any number of shards.
//!
//! # Where a chunk ends
//!
//! A chunk has [`CHUNK_LEN`] positions, or fewer at the end of the epoch. All its files are in use
//! together. So it also ends early, after the sample that brings some dataset to its limit on open
//! files. Either way the end follows from the chunk's own samples, and no later weights move it.
//!
//! # Another budget
//!
//! A cursor that is adopted within a chunk remembers the limits that it came from, and how many
//! batches they gave. The chunk is cut that way again, and what those batches left is cut anew.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::keys::EpochKeys;
use crate::order::Order;
use crate::picks::Picks;
use crate::position::{EarlierCut, OpenChunk};
use crate::settings::Settings;
use crate::sizes::{Bounds, Tokens};

/// Frozen: the positions in a chunk. Sorting this many pads almost as little as sorting them all,
/// and takes a few milliseconds.
const CHUNK_LEN: u64 = 1 << 16;

/// Free: the positions that are read at first, where a chunk may end early. Each read doubles it.
const FIRST_READ: u64 = 256;

/// Free: how many of the latest chunks are kept. Near the end of one, steps also need the next.
const KEPT_CHUNKS: usize = 2;

/// The batches from some chunk to the end of the epoch.
pub(super) struct Chunks {
    settings: Arc<Settings>,
    tokens: Arc<Tokens>,
    keys: EpochKeys,
    order: Order,
    /// What earlier samplers took from the first chunk.
    earlier: Vec<EarlierCut>,
    index: Mutex<Index>,
}

/// What is known so far.
struct Index {
    /// The start of each chunk that has been cut, and then that of the next or the epoch's end.
    starts: Vec<Start>,
    kept: VecDeque<Arc<Chunk>>,
}

#[derive(Clone, Copy)]
struct Start {
    position: u64,
    draw: u64,
}

/// One chunk, cut.
struct Chunk {
    positions: Range<u64>,
    first_draw: u64,
    /// Its samples, batch after batch, without those that earlier samplers took.
    picks: Picks,
    bounds: Bounds,
}

impl Chunks {
    /// The chunks from the one at `position` on, from which the `earlier` cuts took some batches.
    pub(super) fn new(
        settings: &Arc<Settings>,
        tokens: &Arc<Tokens>,
        keys: EpochKeys,
        order: Order,
        position: u64,
        earlier: Vec<EarlierCut>,
    ) -> Chunks {
        let index = Index {
            starts: vec![Start { position, draw: 0 }],
            kept: VecDeque::new(),
        };
        Chunks {
            settings: Arc::clone(settings),
            tokens: Arc::clone(tokens),
            keys,
            order,
            earlier,
            index: Mutex::new(index),
        }
    }

    /// Whether there is a batch of this number. It cuts no further than it has to.
    pub(super) fn has(&self, draw: u64) -> bool {
        let mut index = self.lock();
        self.reach(&mut index, draw)
    }

    /// The number of batches, which takes cutting every chunk.
    pub(super) fn count(&self) -> u64 {
        let mut index = self.lock();
        self.reach(&mut index, u64::MAX);
        index.next_start().draw
    }

    /// The number of the epoch's samples that come before a batch. Past the end, that is all.
    pub(super) fn samples_before(&self, draw: u64) -> u64 {
        let Some(chunk) = self.chunk_of(draw) else {
            return self.order.len();
        };
        let dealt = chunk.bounds.samples_before(draw - chunk.first_draw);
        chunk.positions.end - (chunk.picks.len() - dealt) as u64
    }

    /// The samples of a batch, if there is one of this number.
    pub(super) fn batch(&self, draw: u64) -> Option<Picks> {
        let chunk = self.chunk_of(draw)?;
        let range = chunk.bounds.range(draw - chunk.first_draw);
        Some(chunk.picks.slice(range))
    }

    /// The batch that fills the gap of this number in the last step. These go round the epoch's
    /// first chunk, whose batches are known to fit the budget.
    pub(super) fn filling(&self, gap: u64) -> Picks {
        let start = Start {
            position: 0,
            draw: 0,
        };
        let chunk = self.cut(start, &[]);
        let range = chunk.bounds.range(gap % chunk.bounds.batches());
        chunk.picks.slice(range)
    }

    /// The pass of a mixture's sample where it first comes in some batches, if it does.
    pub(super) fn pass_of(&self, sample: usize, draws: Range<u64>) -> Option<u64> {
        let mut draw = draws.start;
        while draw < draws.end {
            let chunk = self.chunk_of(draw)?;
            let start = chunk.bounds.samples_before(draw - chunk.first_draw);
            let end = chunk.bounds.samples_before(draws.end - chunk.first_draw);
            let indices = &chunk.picks.indices[start..end];
            if let Some(found) = indices.iter().position(|&index| index == sample) {
                return Some(chunk.picks.origins[start + found].pass);
            }
            draw = chunk.first_draw + chunk.bounds.batches();
        }
        None
    }

    /// What a cursor holds to stand before a batch: its number within its chunk, and that chunk
    /// unless nothing has been taken from it.
    pub(super) fn mark(&self, draw: u64) -> (u64, Option<OpenChunk>) {
        let Some(chunk) = self.chunk_of(draw) else {
            return (0, None);
        };
        let draw_in_chunk = draw - chunk.first_draw;
        let earlier = self.earlier_cuts(chunk.first_draw);
        if draw_in_chunk == 0 && earlier.is_empty() {
            return (0, None);
        }

        let open_chunk = OpenChunk {
            positions: chunk.positions.clone(),
            earlier: earlier.to_vec(),
        };
        (draw_in_chunk, Some(open_chunk))
    }

    /// Whether a cursor could stand in the first chunk as it says: after `draws` of its batches,
    /// with `seen` samples behind it.
    pub(super) fn begins_with(&self, open_chunk: &OpenChunk, draws: u64, seen: u64) -> bool {
        let Some(first) = self.chunk_of(0) else {
            return false;
        };
        first.positions == open_chunk.positions
            && draws < first.bounds.batches()
            && self.samples_before(draws) == seen
    }

    /// What earlier samplers took from the chunk whose batches start at this draw.
    fn earlier_cuts(&self, first_draw: u64) -> &[EarlierCut] {
        if first_draw == 0 { &self.earlier } else { &[] }
    }

    fn lock(&self) -> MutexGuard<'_, Index> {
        // The lock is held while cutting, so threads that want the same chunk cut it once. A panic
        // cannot leave half a chunk behind it, so a poisoned lock is as good as any.
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Cuts on until the index covers a draw, and says whether the epoch has it.
    fn reach(&self, index: &mut Index, draw: u64) -> bool {
        while index.next_start().draw <= draw {
            let start = index.next_start();
            if start.position >= self.order.len() {
                return false;
            }
            let chunk = self.cut(start, self.earlier_cuts(start.draw));
            // Only a forged cursor leaves a chunk nothing. The epoch ends there, and it is refused.
            if chunk.bounds.batches() == 0 {
                return false;
            }
            index.starts.push(Start {
                position: chunk.positions.end,
                draw: start.draw + chunk.bounds.batches(),
            });
            index.keep(Arc::new(chunk));
        }
        true
    }

    /// The chunk that holds a draw, if the epoch has it.
    fn chunk_of(&self, draw: u64) -> Option<Arc<Chunk>> {
        let mut index = self.lock();
        if !self.reach(&mut index, draw) {
            return None;
        }

        let next = index.starts.partition_point(|start| start.draw <= draw);
        let start = index.starts[next - 1];
        for chunk in &index.kept {
            if chunk.first_draw == start.draw {
                return Some(Arc::clone(chunk));
            }
        }
        let chunk = Arc::new(self.cut(start, self.earlier_cuts(start.draw)));
        index.keep(Arc::clone(&chunk));
        Some(chunk)
    }

    fn cut(&self, start: Start, earlier: &[EarlierCut]) -> Chunk {
        let mut picks = self.read_chunk(start.position);
        let positions = start.position..start.position + picks.len() as u64;
        let shuffle = self.settings.identity.shuffle;
        let key = shuffle.then(|| self.keys.chunk(start.position));

        for earlier_cut in earlier {
            let mut cut = self.tokens.cut(&picks, earlier_cut.limits, key);
            let taken = cut.bounds.samples_before(earlier_cut.batches);
            // What was left goes back into its order.
            let left = &mut cut.numbers[taken..];
            left.sort_unstable();
            picks = picks.select(left);
        }

        let cut = self.tokens.cut(&picks, self.tokens.limits, key);
        Chunk {
            positions,
            first_draw: start.draw,
            picks: picks.select(&cut.numbers),
            bounds: cut.bounds,
        }
    }

    /// The samples of the chunk that begins at a position.
    fn read_chunk(&self, start: u64) -> Picks {
        let end = self.order.len().min(start + CHUNK_LEN);
        let mut picks = Picks::default();
        if !self.settings.corpus.limits_chunks() {
            self.order.append(start..end, &mut picks);
            return picks;
        }

        let mut files_by_source: BTreeMap<usize, BTreeSet<usize>> = BTreeMap::new();
        let mut read_end = start;
        while read_end < end {
            let already_read = picks.len();
            let read_start = read_end;
            read_end = end.min(read_start + FIRST_READ.max(already_read as u64));
            self.order.append(read_start..read_end, &mut picks);

            for number in already_read..picks.len() {
                let (source, index_in_source) = picks.source_of(number);
                let Some(reading) = &self.settings.corpus.dataset(source).reading else {
                    continue;
                };
                let files = files_by_source.entry(source).or_default();
                files.insert(reading.files().file_of(index_in_source as u64));
                if Some(files.len() as u64) == reading.chunk_limit() {
                    picks.truncate(number + 1);
                    return picks;
                }
            }
        }
        picks
    }
}

impl Index {
    /// Where the first chunk begins that has never been cut.
    fn next_start(&self) -> Start {
        *self.starts.last().expect("the first start is always there")
    }

    fn keep(&mut self, chunk: Arc<Chunk>) {
        if self.kept.len() == KEPT_CHUNKS {
            self.kept.pop_front();
        }
        self.kept.push_back(chunk);
    }
}

impl fmt::Debug for Chunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunks")
            .field("order", &self.order)
            .finish_non_exhaustive()
    }
}
