//! A mixture that has been checked, and the samples at its positions.
//!
//! A phase's tree says which source a position belongs to, and the source's *count* there: how many
//! of its samples came before. With `len` samples in the source, the position then holds entry
//! `count % len` of pass `count / len`.
//!
//! Consecutive positions go down the tree together, each with a ticket. Every source then has a run
//! of consecutive counts, which it reads in one go, and the tickets put the samples back in order.

use std::ops::Range;
use std::sync::Mutex;

use super::phases::Phases;
use super::read_ahead::{Block, ReadAhead};
use super::sources::Sources;
use crate::order::fork::{MAX_TICKETS, Ticket, Tickets};
use crate::picks::{Origin, Picks};

/// The endless order of a mixture.
#[derive(Debug)]
pub(crate) struct Mix {
    pub(crate) sources: Sources,
    pub(crate) phases: Phases,
    pub(crate) epoch_len: u64,
    /// Whether some source's files can end a token budget's chunk early.
    pub(crate) limits_chunks: bool,
    read_ahead: Mutex<ReadAhead>,
}

impl Mix {
    pub(super) fn new(sources: Sources, phases: Phases, epoch_len: u64) -> Mix {
        let limits_chunks = (0..sources.count()).any(|at| sources.dataset(at).limits_chunks());
        Mix {
            limits_chunks,
            sources,
            phases,
            epoch_len,
            read_ahead: Mutex::default(),
        }
    }

    /// Appends the samples at `positions` to `picks`.
    pub(crate) fn append(&self, positions: Range<u64>, picks: &mut Picks) {
        // A thread that finds the blocks in use does without them, so none ever waits for another.
        let mut read_ahead = self.read_ahead.try_lock().ok();
        let mut own_block = Block::default();

        let mut position = positions.start;
        while position < positions.end {
            let (phase, phase_positions) = self.phases.at(position);
            let end = positions.end.min(phase_positions.end);
            let len = (end - position).min(MAX_TICKETS);

            let (indices, origins) = picks.grow(len as usize);
            let mut writer = Writer {
                sources: &self.sources,
                read_ahead: read_ahead.as_deref_mut(),
                own_block: &mut own_block,
                indices,
                origins,
            };
            let mut tickets = Tickets::new(len);
            let arrivals = tickets.arriving(position - phase.start);
            phase.route(arrivals, |source, count, run| {
                writer.write(source, count, run)
            });
            position += len;
        }
    }

    /// The pass in which a sample next comes, at `position` or later.
    pub(crate) fn next_pass(&self, sample: usize, position: u64) -> u64 {
        let source = self.sources.source_of(sample);
        let len = self.sources.dataset(source).len;
        let index_in_source = sample as u64 - self.sources.first_index(source);
        if index_in_source >= len {
            return 0;
        }

        let count = self.phases.count_before(source, position);
        let pass = count / len;
        let order = self.sources.pass(source, pass);
        let has_come = order.position_of(index_in_source) < count % len;
        pass + u64::from(has_come)
    }
}

/// Reads sources' runs, and writes each sample where its ticket says.
struct Writer<'a> {
    sources: &'a Sources,
    read_ahead: Option<&'a mut ReadAhead>,
    /// For a run that is read just as it is needed.
    own_block: &'a mut Block,
    indices: &'a mut [usize],
    origins: &'a mut [Origin],
}

impl Writer<'_> {
    /// Writes a source's samples from `count` on, one for each ticket.
    #[inline]
    fn write(&mut self, source: usize, mut count: u64, mut tickets: &[Ticket]) {
        let first_index = self.sources.first_index(source) as usize;
        // In files, each sample may be from another file, so reading ahead saves nothing.
        let is_whole = self.sources.dataset(source).reading.is_none();

        // A run may go on into the next block, or through several passes of a small source.
        while !tickets.is_empty() {
            let block = match &mut self.read_ahead {
                Some(read_ahead) if is_whole && ReadAhead::suits(source, tickets.len()) => {
                    read_ahead.block(self.sources, source, count)
                }
                _ => {
                    let len = tickets.len() as u64;
                    self.own_block.read(self.sources, source, count, len);
                    &*self.own_block
                }
            };

            let samples = &block.samples[(count - block.counts.start) as usize..];
            for (&ticket, &index_in_source) in tickets.iter().zip(samples) {
                self.indices[usize::from(ticket)] = first_index + index_in_source;
                self.origins[usize::from(ticket)] = Origin {
                    source,
                    index_in_source,
                    pass: block.pass,
                };
            }

            let written = samples.len().min(tickets.len());
            tickets = &tickets[written..];
            count += written as u64;
        }
    }
}
