//! The loops that write a fill.
//!
//! They compute what the [definition](super::definition) says, but a tile at a time: one call of a
//! vector kernel makes 256 words, and then one short loop turns those into elements. The words
//! stay in the fastest cache between the two, and the loop is simple enough to vectorise.
//!
//! The invariant is that tiles are aligned to the fill and not to the slice being written. So
//! neither where a write starts nor how threads divide it changes which words an element gets.
//!
//! For example, a tile holds 128 elements of `f64`. A write of 300 from position 100 skips 100 of
//! tile 0 and takes its last 28, then all of tiles 1 and 2, and then the first 16 of tile 3.

use rayon::prelude::*;

use super::formula::{Formula, Mask, Normal, Truncated, Uniform};
use super::retries::Retries;
use super::truncated;
use crate::Element;
use crate::chacha::{Domain, RawKey, TILE_BLOCKS, TILE_WORDS, Tile, join};
use crate::number::integer::{IntegerRange, up_to_u64};
use crate::number::real::Real;
use crate::simd::{InstructionSet, prefetch};

/// Elements for one thread at a time. Less than this is not worth waking one. Free.
pub(crate) const TASK_LEN: usize = 1 << 16;

/// The bytes that one prefetch brings in. Free.
const CACHE_LINE_BYTES: usize = 64;

/// Writes one fill in one element type.
pub(crate) struct Kernel<T: Element> {
    key: RawKey,
    formula: Formula<T>,
    instructions: InstructionSet,
}

/// The tile that a thread made last. Short runs that lie close together often share it.
// The words come first and start on a cache line, so that no vector store straddles two lines.
#[repr(C, align(64))]
pub(crate) struct TileCache {
    words: Tile,
    /// Which of the fill's tiles this is.
    number: u64,
    /// How many of its words have been made. It is 0 until the first use.
    ready: usize,
}

impl TileCache {
    #[inline]
    pub(crate) fn empty() -> TileCache {
        TileCache {
            words: [0; TILE_WORDS],
            number: 0,
            ready: 0,
        }
    }
}

/// Where some consecutive elements of one tile get their words.
#[derive(Clone, Copy)]
struct Source<'a> {
    /// The key, for retries.
    key: &'a RawKey,
    tile: &'a Tile,
    /// How many of the tile's elements come before the first.
    skipped: usize,
    /// The position of the first in the fill.
    start: u64,
}

impl<T: Element> Kernel<T> {
    pub(super) fn new(key: RawKey, formula: Formula<T>, instructions: InstructionSet) -> Self {
        Kernel {
            key,
            formula,
            instructions,
        }
    }

    /// Writes the elements from `start` on, with the threads of rayon's current pool.
    pub(crate) fn write(&self, start: u64, out: &mut [T]) {
        if out.len() <= TASK_LEN || rayon::current_num_threads() == 1 {
            self.write_run(start, out, &mut TileCache::empty());
            return;
        }

        // A task may begin in the middle of a tile. Then it and the task before each make that
        // tile.
        let tasks = out.par_chunks_mut(TASK_LEN).enumerate();
        tasks.for_each(|(task, run)| {
            let run_start = start + (task * TASK_LEN) as u64;
            self.write_run(run_start, run, &mut TileCache::empty());
        });
    }

    /// Writes the elements from `start` on, on this thread. `cache` serves no other kernel.
    pub(crate) fn write_run(&self, mut start: u64, mut out: &mut [T], cache: &mut TileCache) {
        let words_per_element = self.formula.words_per_element();
        // In elements: 256 of one word each, or 128 of two.
        let tile_len = TILE_WORDS / words_per_element;

        while !out.is_empty() {
            // Each turn writes what `out` needs of one tile. Only the first can start in the middle
            // of one.
            let tile_number = start / tile_len as u64;
            let skipped = (start % tile_len as u64) as usize;
            let count = out.len().min(tile_len - skipped);
            let (current, rest) = out.split_at_mut(count);

            let wanted = if self.formula.needs_whole_tile() {
                TILE_WORDS
            } else {
                // Up to the last word that is used. A short write can then skip the tile's later
                // blocks.
                (skipped + count) * words_per_element
            };
            self.make_tile(tile_number, wanted, cache);

            // The memory for the next tile's elements arrives while this one's are computed.
            let next_count = rest.len().min(tile_len);
            for index in (0..next_count).step_by(CACHE_LINE_BYTES / size_of::<T>()) {
                prefetch(rest, index);
            }

            self.instructions.run(
                #[inline(always)]
                || self.convert(&cache.words, skipped, start, current),
            );
            start += count as u64;
            out = rest;
        }
    }

    /// Sees that `cache` holds at least the first `wanted` words of tile `number`.
    #[inline(always)]
    fn make_tile(&self, number: u64, wanted: usize, cache: &mut TileCache) {
        if cache.number == number && cache.ready >= wanted {
            return;
        }

        // A short write may never want more than this. Once a cache is used again, more runs are
        // likely to follow, and they may want the rest of the tile.
        let is_first_use = cache.ready == 0;
        cache.ready = if is_first_use { wanted } else { TILE_WORDS };
        cache.number = number;

        // A tile has at least 128 elements, so its number is below 2^57 and the counter cannot
        // overflow.
        let input = self.key.input(Domain::Fill, number * TILE_BLOCKS as u64, 0);
        self.instructions
            .write_tile(&input, &mut cache.words, cache.ready);
    }

    /// Turns the words of `tile`, from its element `skipped` on, into the elements from `start` on.
    ///
    /// This and all that it calls are inlined, so as to be compiled for each instruction set.
    #[inline(always)]
    fn convert(&self, tile: &Tile, skipped: usize, start: u64, out: &mut [T]) {
        let source = Source {
            key: &self.key,
            tile,
            skipped,
            start,
        };
        match self.formula {
            Formula::Uniform(uniform) => write_uniform(uniform, source, out),
            Formula::Normal(normal) => write_normal(normal, source, out),
            Formula::Truncated(normal) => write_truncated(normal, source, out),
            Formula::Integers(integers) => write_integers(integers, source, out),
            Formula::Mask(mask) => write_mask(mask, source, out),
        }
    }
}

#[inline(always)]
fn write_uniform<T: Element>(uniform: Uniform<T::Real>, source: Source<'_>, out: &mut [T]) {
    let words = &source.tile[source.skipped * T::Real::WORDS..];
    for (element, own_words) in out.iter_mut().zip(words.chunks_exact(T::Real::WORDS)) {
        let value = uniform.low + uniform.width * T::Real::unit(own_words);
        *element = T::from_real(uniform.limits.clamp(value));
    }
}

#[inline(always)]
fn write_normal<T: Element>(normal: Normal<T::Real>, source: Source<'_>, out: &mut [T]) {
    let normals = standard_normals::<T::Real>(source.tile);
    for (element, &z) in out.iter_mut().zip(&normals[source.skipped..]) {
        *element = T::from_real(normal.mean + normal.std * z);
    }
}

#[inline(always)]
fn write_truncated<T: Element>(normal: Truncated<T::Real>, source: Source<'_>, out: &mut [T]) {
    // Plain normals come first. They are cheap, and the usual bounds reject few of them.
    let normals = standard_normals::<T::Real>(source.tile);
    let elements = out.iter_mut().zip(&normals[source.skipped..]);
    for (offset, (element, z)) in elements.enumerate() {
        let mut z = z.widen();
        if z < normal.z_low || z > normal.z_high {
            // The element's own retries replace it, so its partner in the pair is not affected.
            let retries = Retries::new(source.key, source.start + offset as u64);
            z = truncated::draw(normal.z_low, normal.z_high, retries);
        }
        let value = T::Real::round_from(normal.mean + normal.std * z);
        *element = T::from_real(normal.limits.clamp(value));
    }
}

#[inline(always)]
fn write_integers<T: Element>(integers: IntegerRange<i64>, source: Source<'_>, out: &mut [T]) {
    // A range of `i64` has at most 2^64 values, so its top fits.
    let top = integers.top as u64;
    let words = &source.tile[2 * source.skipped..];
    let elements = out.iter_mut().zip(words.chunks_exact(2));
    for (offset, (element, own_words)) in elements.enumerate() {
        // The first attempt has the element's words in the tile, and any later one a retry's.
        let mut first_bits = Some(join(own_words[0], own_words[1]));
        let mut retries = Retries::new(source.key, source.start + offset as u64);
        let above_first = up_to_u64(top, || match first_bits.take() {
            Some(bits) => bits,
            None => retries.next_u64(),
        });
        // The offset may exceed `i64::MAX`, but the sum lies within the range, so it is exact.
        *element = T::from_integer(integers.first.wrapping_add_unsigned(above_first));
    }
}

#[inline(always)]
fn write_mask<T: Element>(mask: Mask<T>, source: Source<'_>, out: &mut [T]) {
    for (element, &word) in out.iter_mut().zip(&source.tile[source.skipped..]) {
        *element = if u64::from(word) < mask.threshold {
            mask.below
        } else {
            mask.otherwise
        };
    }
}

/// A tile's standard normals, at the front of the result.
///
/// Element `i` of the tile's first half and element `i` of its second are one Box-Muller pair.
/// Unlike pairs of neighbours, that keeps every load and store contiguous.
#[inline(always)]
fn standard_normals<R: Real>(tile: &Tile) -> [R; TILE_WORDS] {
    // In elements: 128 for `f32`, and 64 for `f64`.
    let half = TILE_WORDS / R::WORDS / 2;
    // An array's length cannot depend on `R`, so for `f64` half of this goes unused.
    let mut normals = [R::default(); TILE_WORDS];
    for i in 0..half {
        let radius_words = &tile[i * R::WORDS..];
        let angle_words = &tile[(half + i) * R::WORDS..];
        let [first, second] = R::normal_pair(radius_words, angle_words);
        normals[i] = first;
        normals[half + i] = second;
    }
    normals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    #[test]
    fn worked_example() {
        let key = Key::new(42);
        let mut out = [0f64; 300];
        key.uniform(0.0, 1.0).write_from(100, &mut out).unwrap();

        let mut expected = Vec::new();
        for (number, elements) in [(0, 100..128), (1, 0..128), (2, 0..128), (3, 0..16)] {
            let input = key.raw().input(Domain::Fill, 16 * number, 0);
            let mut tile = [0; TILE_WORDS];
            crate::chacha::write_tile(&input, &mut tile, TILE_WORDS);
            expected.extend(elements.map(|element| f64::unit(&tile[2 * element..])));
        }
        assert_eq!(expected, out);
    }
}
