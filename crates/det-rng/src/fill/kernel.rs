//! The loops that write a fill.

use rayon::prelude::*;

use super::formula::Rule;
use super::{Element, Fill, truncated};
use crate::chacha::{self, BATCH_WORDS, BLOCK_WORDS, Batch, Block, Domain};
use crate::number::integer::up_to_u64;
use crate::number::real::sealed::Real;
use crate::simd::{Isa, prefetch};
use crate::{Key, Result};

/// Elements for one thread at a time. Less than this is not worth waking one.
pub(crate) const TASK_LEN: usize = 1 << 16;

pub(crate) struct Kernel<T: Element> {
    key: Key,
    pub(super) isa: Isa,
    rule: Rule<T>,
}

#[inline(always)]
fn clamp<R: Real>(value: R, [least, greatest]: [R; 2]) -> R {
    let value = if value < least { least } else { value };
    if value > greatest { greatest } else { value }
}

/// The words of the batch that a run of elements used last. Short neighbouring runs often share it.
#[repr(C, align(64))]
pub(crate) struct Scratch {
    words: Batch,
    batch: u64,
    /// How many of its words have been made.
    ready: usize,
}

impl Scratch {
    #[inline]
    pub(crate) fn new() -> Scratch {
        Scratch {
            batch: 0,
            ready: 0,
            words: [0; BATCH_WORDS],
        }
    }
}

impl<T: Element> Kernel<T> {
    pub(crate) fn new(fill: &Fill) -> Result<Self> {
        Ok(Kernel {
            key: fill.key,
            isa: Isa::best(),
            rule: Rule::new(&fill.distribution)?,
        })
    }

    /// Writes the elements from `start` on, with the threads of rayon's current pool.
    pub(crate) fn write(&self, start: u64, out: &mut [T]) {
        if out.len() <= TASK_LEN || rayon::current_num_threads() == 1 {
            return self.write_run(start, out, &mut Scratch::new());
        }
        out.par_chunks_mut(TASK_LEN)
            .enumerate()
            .for_each(|(task, piece)| {
                self.write_run(start + (task * TASK_LEN) as u64, piece, &mut Scratch::new());
            });
    }

    /// Writes the elements from `start` on, on this thread.
    pub(crate) fn write_run(&self, mut start: u64, mut out: &mut [T], scratch: &mut Scratch) {
        let element_words = match self.rule {
            Rule::Integers(_) => 2,
            Rule::Mask { .. } => 1,
            _ => T::Real::WORDS,
        };
        let batch_len = BATCH_WORDS / element_words;
        while !out.is_empty() {
            let (batch, skipped) = (
                start / batch_len as u64,
                (start % batch_len as u64) as usize,
            );
            let (piece, rest) = out.split_at_mut(out.len().min(batch_len - skipped));
            // A normal pairs a word from each half of its batch.
            let is_paired = matches!(self.rule, Rule::Normal { .. } | Rule::Truncated { .. });
            let wanted = if is_paired {
                BATCH_WORDS
            } else {
                (skipped + piece.len()) * element_words
            };
            if scratch.batch != batch || scratch.ready < wanted {
                // Only a first run can be the last too.
                (scratch.batch, scratch.ready) = (
                    batch,
                    if scratch.ready == 0 {
                        wanted
                    } else {
                        BATCH_WORDS
                    },
                );
                let first_block = batch * (BATCH_WORDS / BLOCK_WORDS) as u64;
                self.isa.chacha(
                    &chacha::input(self.key.words(), first_block, 0, Domain::Fill),
                    &mut scratch.words,
                    scratch.ready,
                );
            }
            // The next piece's memory arrives while this one is computed.
            (0..rest.len().min(batch_len))
                .step_by(64 / size_of::<T>())
                .for_each(|index| prefetch(rest, index));
            self.isa.run(
                #[inline(always)]
                || self.convert(start, &scratch.words, skipped, piece),
            );
            (start, out) = (start + piece.len() as u64, rest);
        }
    }

    /// Turns a batch's words, from its element `skipped` on, into the elements from `start` on.
    #[inline(always)]
    fn convert(&self, start: u64, words: &Batch, skipped: usize, out: &mut [T]) {
        let real_words = T::Real::WORDS;
        match self.rule {
            Rule::Uniform { low, width, limits } => {
                for (element, words) in out
                    .iter_mut()
                    .zip(words[skipped * real_words..].chunks_exact(real_words))
                {
                    *element = T::from_real(clamp(low + width * T::Real::unit(words), limits));
                }
            }
            Rule::Normal { mean, std } => {
                for (element, &z) in out.iter_mut().zip(&normals::<T::Real>(words)[skipped..]) {
                    *element = T::from_real(mean + std * z);
                }
            }
            Rule::Truncated {
                mean,
                std,
                standard: [low, high],
                limits,
            } => {
                for (i, (element, z)) in out
                    .iter_mut()
                    .zip(&normals::<T::Real>(words)[skipped..])
                    .enumerate()
                {
                    let mut z = z.widen();
                    if z < low || z > high {
                        z = truncated::draw(low, high, self.retries(start + i as u64));
                    }
                    *element = T::from_real(clamp(Real::round_from(mean + std * z), limits));
                }
            }
            Rule::Integers(span) => {
                for (i, (element, pair)) in out
                    .iter_mut()
                    .zip(words[2 * skipped..].chunks_exact(2))
                    .enumerate()
                {
                    let (mut first, mut retry) = (
                        Some(chacha::join(pair[0], pair[1])),
                        self.retries(start + i as u64),
                    );
                    let offset = up_to_u64(span.top as u64, || {
                        first.take().unwrap_or_else(|| {
                            let [low, high, ..] = retry();
                            chacha::join(low, high)
                        })
                    });
                    *element = T::from_integer(span.first.wrapping_add_unsigned(offset));
                }
            }
            Rule::Mask {
                threshold,
                below,
                above,
            } => {
                for (element, &word) in out.iter_mut().zip(&words[skipped..]) {
                    *element = if u64::from(word) < threshold {
                        below
                    } else {
                        above
                    };
                }
            }
        }
    }

    /// Blocks of an element's own, for when its first words are rejected: its neighbours must not shift.
    #[inline(always)]
    fn retries(&self, index: u64) -> impl FnMut() -> Block {
        let mut attempt = 0u32;
        move || {
            attempt = attempt.wrapping_add(1);
            chacha::block(&chacha::input(
                self.key.words(),
                index,
                attempt,
                Domain::FillRetry,
            ))
        }
    }
}

/// A batch's standard normals, at the front of the result. Element `i` of the first half and of the second are one
/// Box-Muller pair, which keeps every load and store contiguous.
#[inline(always)]
fn normals<R: Real>(words: &Batch) -> [R; BATCH_WORDS] {
    let mut values = [R::default(); BATCH_WORDS];
    let pairs = BATCH_WORDS / R::WORDS / 2;
    for i in 0..pairs {
        let (radius, angle) = (&words[i * R::WORDS..], &words[(pairs + i) * R::WORDS..]);
        [values[i], values[pairs + i]] = R::normal_pair(radius, angle);
    }
    values
}
