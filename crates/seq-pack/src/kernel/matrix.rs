//! A small matrix that a kernel works in, and reuses from one block to the next.
//!
//! A product reads a few values from each of many lines. In a model's tensors those often lie a
//! power of two apart, where a cache can hold only a few of them at once. Here they lie an odd
//! number of cache lines apart, which visits every set of the cache. And each starts a cache line,
//! so that no vector straddles two.

use std::slice::ChunksExact;

use super::Real;

/// Free: the bytes in a line of the cache.
const CACHE_LINE: usize = 64;

/// Stored line after line.
pub(super) struct Matrix<T> {
    values: Vec<T>,
    /// Where the first line starts.
    start: usize,
    lines: usize,
    width: usize,
    /// From the start of one line to the next.
    stride: usize,
}

impl<T: Real> Matrix<T> {
    pub(super) fn new() -> Matrix<T> {
        Matrix {
            values: Vec::new(),
            start: 0,
            lines: 0,
            width: 0,
            stride: 1,
        }
    }

    /// Gives it this shape. Its values are then whatever an earlier use has left.
    #[inline(always)]
    fn reshape(&mut self, lines: usize, width: usize) {
        let per_cache_line = CACHE_LINE / size_of::<T>();
        self.lines = lines;
        self.width = width;
        self.stride = (width.div_ceil(per_cache_line) | 1) * per_cache_line;

        let len = per_cache_line + lines * self.stride;
        if self.values.len() < len {
            self.values.resize(len, T::zero());
            let address = self.values.as_ptr().addr();
            self.start = (address.next_multiple_of(CACHE_LINE) - address) / size_of::<T>();
        }
    }

    /// Gives it this shape, full of zeros.
    #[inline(always)]
    pub(super) fn clear(&mut self, lines: usize, width: usize) {
        self.reshape(lines, width);
        self.values[self.start..][..lines * self.stride].fill(T::zero());
    }

    #[inline(always)]
    pub(super) fn lines(&self) -> usize {
        self.lines
    }

    #[inline(always)]
    pub(super) fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub(super) fn line(&self, line: usize) -> &[T] {
        &self.values[self.start + line * self.stride..][..self.width]
    }

    #[inline(always)]
    pub(super) fn line_mut(&mut self, line: usize) -> &mut [T] {
        &mut self.values[self.start + line * self.stride..][..self.width]
    }

    /// These lines, each followed by some unused values.
    #[inline(always)]
    pub(super) fn some_lines(&self, first: usize, count: usize) -> ChunksExact<'_, T> {
        let values = &self.values[self.start + first * self.stride..][..count * self.stride];
        values.chunks_exact(self.stride)
    }

    /// Writes `values` times `factor` along a line.
    #[inline(always)]
    pub(super) fn set_line(&mut self, line: usize, values: &[T], factor: T) {
        for (held, &value) in self.line_mut(line).iter_mut().zip(values) {
            *held = value * factor;
        }
    }

    /// Writes `values` times `factor` down a column.
    #[inline(always)]
    pub(super) fn set_column(&mut self, column: usize, values: &[T], factor: T) {
        let lines = self.values[self.start..].chunks_exact_mut(self.stride);
        for (line, &value) in lines.zip(values) {
            line[column] = value * factor;
        }
    }

    /// Adds a column times `factor` to `sums`.
    #[inline(always)]
    pub(super) fn add_column_to(&self, column: usize, factor: T, sums: &mut [T]) {
        for (line, sum) in self.some_lines(0, self.lines).zip(sums) {
            *sum += line[column] * factor;
        }
    }

    /// Becomes a copy of `lines` lines of `len` values, which lie `step` apart in `source`.
    #[inline(always)]
    pub(super) fn copy_lines(&mut self, source: &[T], step: usize, lines: usize, len: usize) {
        self.reshape(lines, len);
        for line in 0..lines {
            self.line_mut(line)
                .copy_from_slice(&source[line * step..][..len]);
        }
    }
}
