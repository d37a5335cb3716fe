//! Packing data that does not fit in memory, or does not end.

use std::collections::{BTreeMap, BTreeSet};

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use super::{Oversize, Packer, Piece, Strategy, Summary};
use crate::binpack::best_fit::Limits;
use crate::error::ensure;
use crate::memory::check_room;
use crate::{Error, ErrorKind, Length, MAX_TOKENS, Result, length};

const FORMAT: Format = Format::new("packer", 1);
/// The saved policies, by their number in the body. Append only.
const POLICIES: [Oversize; 4] = [
    Oversize::Error,
    Oversize::Cut,
    Oversize::Truncate,
    Oversize::Drop,
];
/// Small enough for the saved state to fit its frame.
const MAX_BUFFER: usize = 1 << 27;
/// How many lengths are tried as the longer half of a pair that fills a pack exactly.
const PAIR_TRIES: usize = 16;

/// Packs sequences as they arrive, holding back a bounded number for a bounded time. Rows are numbered from 0 in the
/// order of arrival. The packs are the same on every platform and in every later release, saved and loaded or not.
///
/// ```
/// let mut packer = seq_pack::Packer::new(10).streaming(100, 1000)?;
/// let mut packs = Vec::new();
/// for len in [7, 6, 4, 3] {
///     packs.extend(packer.push(len)?);
/// }
/// packs.extend(packer.flush());
/// assert_eq!(packs.len(), 2);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct StreamPacker {
    packer: Packer,
    limits: Limits,
    buffer: u64,
    max_wait: u64,
    summary: Summary,
    /// By row. A row has one piece here at most, since full pieces leave at once.
    waiting: BTreeMap<u64, Waiting>,
    /// The same rows by their length in units, and then oldest first.
    by_len: BTreeSet<(u32, u64)>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Waiting {
    start: u32,
    len: u32,
}

#[derive(Serialize, Deserialize)]
struct Body {
    capacity: u64,
    align: u64,
    max_sequences: u64,
    oversize: u8,
    buffer: u64,
    max_wait: u64,
    /// Sequences, tokens, packs, cut, truncated, dropped, lost tokens and pieces.
    figures: [u64; 8],
    waiting: Vec<(u64, Waiting)>,
}

impl Packer {
    /// A packer that holds back at most `buffer` sequences (up to 2^27), and none while more than `max_wait` later ones
    /// arrive. A larger buffer packs more tightly; the wait rarely binds if it is a few times the buffer.
    ///
    /// # Errors
    /// If a setting is out of range, or asks for what needs all the data: [`Strategy::Tight`] or a shuffle.
    pub fn streaming(&self, buffer: usize, max_wait: u64) -> Result<StreamPacker> {
        let limits = self.limits()?;
        length::check_setting("buffer", buffer)?;
        ensure!(
            buffer <= MAX_BUFFER,
            TooLarge,
            "the buffer is {buffer}, over the limit of {MAX_BUFFER}"
        );
        ensure!(
            self.strategy == Strategy::BestFit,
            InvalidInput,
            "{:?} needs all the lengths, so it cannot stream",
            self.strategy
        );
        ensure!(
            self.shuffle.is_none(),
            InvalidInput,
            "a stream of packs cannot be shuffled; shuffle its input"
        );
        let summary = Summary::new(self.capacity);
        let (waiting, by_len) = Default::default();
        Ok(StreamPacker {
            packer: self.clone(),
            limits,
            buffer: buffer as u64,
            max_wait,
            summary,
            waiting,
            by_len,
        })
    }
}

impl StreamPacker {
    /// Takes the next row's length, and returns the packs that are now done: mostly none or one.
    ///
    /// # Errors
    /// If the length is out of range, or over the capacity under [`Oversize::Error`]. The row then takes no number.
    pub fn push(&mut self, len: impl Length) -> Result<Vec<Vec<Piece>>> {
        let (row, longest) = (self.summary.sequences, self.packer.longest());
        let len = length::check(row, len)?;
        let kept = if len > longest {
            self.packer.kept(row, len)?
        } else {
            0
        };
        if kept > longest {
            check_room((kept / longest) as u64, 80)?;
        }
        let mut packs = Vec::with_capacity(kept / longest);
        self.summary.count(&self.packer, row, len, 1, |_, _| {})?;
        if len <= longest {
            self.hold(
                row,
                Waiting {
                    start: 0,
                    len: len as u32,
                },
            );
        }
        for part in self.packer.pieces(kept) {
            if part.len() == longest {
                self.summary.packs += 1;
                packs.push(vec![Piece {
                    row,
                    range: Some(part),
                }]);
            } else {
                self.hold(
                    row,
                    Waiting {
                        start: part.start as u32,
                        len: part.len() as u32,
                    },
                );
            }
        }
        while self.waiting.len() as u64 > self.buffer
            || self
                .waiting
                .first_key_value()
                .is_some_and(|(&oldest, _)| row - oldest >= self.max_wait)
        {
            packs.extend(self.next_pack());
        }
        Ok(packs)
    }

    /// Packs everything that is still waiting. Call it when the data ends; more rows may follow it.
    #[must_use = "these packs hold the last rows"]
    pub fn flush(&mut self) -> Vec<Vec<Piece>> {
        std::iter::from_fn(|| self.next_pack()).collect()
    }

    /// The rows held back, oldest first. After loading, these are the ones whose data is needed again.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = u64> {
        self.waiting.keys().copied()
    }

    /// The figures of the packs returned so far, except that `sequences` counts every row taken, and so is the number
    /// of the next. The lower bound comes from the totals alone.
    pub fn summary(&self) -> Summary {
        let tokens = self.summary.tokens
            - self
                .waiting
                .values()
                .map(|piece| u64::from(piece.len))
                .sum::<u64>();
        let pieces = self.summary.pieces - self.waiting.len() as u64;
        let lower_bound = tokens
            .div_ceil(self.packer.longest() as u64)
            .max(pieces.div_ceil(self.limits.max_sequences));
        Summary {
            tokens,
            pieces,
            lower_bound,
            ..self.summary
        }
    }

    /// The settings and the waiting rows in the [saved-state frame](det_rng::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        let Summary {
            capacity,
            sequences,
            tokens,
            packs,
            cut,
            truncated,
            dropped,
            lost_tokens,
            pieces,
            ..
        } = self.summary;
        let body = Body {
            capacity,
            align: self.packer.align as u64,
            max_sequences: self.limits.max_sequences,
            oversize: POLICIES
                .iter()
                .take_while(|&&policy| policy != self.packer.oversize)
                .count() as u8,
            buffer: self.buffer,
            max_wait: self.max_wait,
            figures: [
                sequences,
                tokens,
                packs,
                cut,
                truncated,
                dropped,
                lost_tokens,
                pieces,
            ],
            waiting: self
                .waiting
                .iter()
                .map(|(&row, &piece)| (row, piece))
                .collect(),
        };
        FORMAT
            .write(&body)
            .expect("the buffer's limit keeps the body within a frame")
    }

    /// Loads what [`StreamPacker::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved packer.
    pub fn from_bytes(bytes: &[u8]) -> Result<StreamPacker> {
        let body: Body = FORMAT.read(bytes)?.body()?;
        let damaged = |cause: String| {
            Error::new(
                ErrorKind::Damaged,
                format!("the saved packer is damaged: {cause}"),
            )
        };
        let size = |value: u64| usize::try_from(value).unwrap_or(usize::MAX);
        let oversize = POLICIES
            .get(usize::from(body.oversize))
            .ok_or_else(|| damaged(format!("it has policy {}", body.oversize)))?;
        let packer = Packer::new(size(body.capacity))
            .align(size(body.align))
            .max_sequences(size(body.max_sequences))
            .oversize(*oversize);
        let mut stream = packer
            .streaming(size(body.buffer), body.max_wait)
            .map_err(|error| damaged(error.to_string()))?;

        let [
            sequences,
            tokens,
            packs,
            cut,
            truncated,
            dropped,
            lost_tokens,
            pieces,
        ] = body.figures;
        stream.summary = Summary {
            sequences,
            tokens,
            packs,
            cut,
            truncated,
            dropped,
            lost_tokens,
            pieces,
            ..stream.summary
        };
        for &(row, piece @ Waiting { start, len }) in &body.waiting {
            let fits = len as usize <= packer.longest()
                && u64::from(start) + u64::from(len) <= MAX_TOKENS as u64;
            if !fits || row >= sequences || stream.waiting.contains_key(&row) {
                return Err(damaged(format!(
                    "row {row} cannot be waiting with {len} tokens from token {start}"
                )));
            }
            stream.hold(row, piece);
        }
        let (held, held_tokens) = (
            body.waiting.len() as u64,
            body.waiting
                .iter()
                .map(|(_, piece)| u64::from(piece.len))
                .sum::<u64>(),
        );
        let consistent = held <= body.buffer
            && held_tokens <= tokens
            && packs.checked_add(held).is_some_and(|used| used <= pieces)
            && sequences
                .checked_add(tokens)
                .is_some_and(|most| pieces <= most)
            && cut.max(truncated).max(dropped) <= sequences;
        if consistent {
            Ok(stream)
        } else {
            Err(damaged(format!(
                "its figures {:?} contradict each other",
                body.figures
            )))
        }
    }

    fn hold(&mut self, row: u64, piece: Waiting) {
        self.by_len
            .insert((self.packer.units(piece.len as usize), row));
        self.waiting.insert(row, piece);
    }

    /// A pack around the oldest row, which is what bounds the wait.
    fn next_pack(&mut self) -> Option<Vec<Piece>> {
        let (mut next, mut room, mut pack) = (
            Some(*self.waiting.first_key_value()?.0),
            self.limits.capacity,
            Vec::new(),
        );
        while let Some((row, Waiting { start, len })) =
            next.and_then(|row| self.waiting.remove_entry(&row))
        {
            let units = self.packer.units(len as usize);
            self.by_len.remove(&(units, row));
            room -= units;
            pack.push(Piece {
                row,
                range: (start > 0).then(|| start as usize..(start + len) as usize),
            });
            next = self.best_for(room, self.limits.max_sequences - pack.len() as u64);
        }
        pack.sort_unstable_by_key(|piece| piece.row);
        self.summary.packs += 1;
        Some(pack)
    }

    /// The oldest row of a length that fills `room` exactly, alone or with one other, or else of the longest that fits.
    fn best_for(&self, room: u32, slots: u64) -> Option<u64> {
        let longest_within = |limit: u32| {
            self.by_len
                .range(..=(limit, u64::MAX))
                .next_back()
                .map(|&(len, _)| len)
        };
        let rows_of = |len: u32| self.by_len.range((len, 0)..=(len, u64::MAX));
        let longest = longest_within(room).filter(|_| slots > 0)?;
        let fills = |&len: &u32| {
            len == room
                || (slots > 1
                    && rows_of(room - len)
                        .nth(usize::from(2 * len == room))
                        .is_some())
        };
        let candidates =
            std::iter::successors(Some(longest), |len| longest_within(len.checked_sub(1)?));
        let len = candidates
            .take(PAIR_TRIES)
            .take_while(|&len| 2 * len >= room)
            .find(fills)
            .unwrap_or(longest);
        rows_of(len).next().map(|&(_, row)| row)
    }
}

impl serde::Serialize for StreamPacker {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        det_rng::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for StreamPacker {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<StreamPacker, D::Error> {
        let bytes = det_rng::frame::deserialize(deserializer)?;
        StreamPacker::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}
