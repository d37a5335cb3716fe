//! Attention in linear memory: the scores are made a block at a time, used and forgotten, and the
//! backward pass makes them again.
//!
//! Each sequence is cut into *stripes* of tokens. A thread's task is one stripe of queries under
//! one key head. The query heads that share that key head all become columns, token by token, so
//! that a block of keys is read once for all of them. A [`Tile`] is as many of those columns as are
//! worked on at once. With 2 query heads to a key head, and tiles of 4 columns:
//!
//! ```text
//! token     0 0 1 1   2 2
//! head      0 1 0 1   0 1
//! tile      0 0 0 0   1 1
//! ```
//!
//! Padding is in no stripe. So it is never read, and its outputs and gradients stay 0.

mod backward;
mod forward;
mod stripes;

use std::ops::Range;

use pulp::Simd;

use super::matrix::Matrix;
use super::product::width_for;
use super::{Real, cut};
use crate::Layout;
use crate::layout::indexing::visibility::Visibility;
use stripes::Stripe;

/// Free: the most columns in a tile. It decides the order of sums, and so last bits.
const TILE_COLUMNS: usize = 128;

/// The sizes of the inputs' trailing axes. None is 0, and `kv_heads` divides `heads`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) dim: usize,
    pub(crate) value_dim: usize,
}

impl Sizes {
    /// The query heads that share a key head.
    #[inline(always)]
    fn group(self) -> usize {
        self.heads / self.kv_heads
    }
}

/// One call of attention, on contiguous inputs.
pub(crate) struct Problem<'a, T> {
    /// `[T, heads, dim]`
    pub(crate) queries: &'a [T],
    /// `[T, kv_heads, dim]`
    pub(crate) keys: &'a [T],
    /// `[T, kv_heads, value_dim]`
    pub(crate) values: &'a [T],
    pub(crate) sizes: Sizes,
    pub(crate) scale: T,
    pub(crate) visibility: Visibility,
    pub(crate) layout: &'a Layout,
}

/// Some of the columns of one stripe under one key head.
struct Tile<'a, T> {
    problem: &'a Problem<'a, T>,
    stripe: &'a Stripe,
    kv_head: usize,
    /// Counted from the stripe's first.
    columns: Range<usize>,
}

impl<'a, T: Real> Tile<'a, T> {
    /// The tiles of a stripe under one key head, in order.
    #[inline(always)]
    fn all(
        problem: &'a Problem<'a, T>,
        stripe: &'a Stripe,
        kv_head: usize,
    ) -> impl Iterator<Item = Tile<'a, T>> {
        let columns = stripe.positions.len() * problem.sizes.group();
        cut(0..columns, TILE_COLUMNS).map(move |columns| Tile {
            problem,
            stripe,
            kv_head,
            columns,
        })
    }

    /// The place of each column's query among the stripe's `[tokens, heads]`.
    #[inline(always)]
    fn queries(&self) -> impl Iterator<Item = usize> {
        let heads = self.problem.sizes.heads;
        let group = self.problem.sizes.group();
        let first_head = self.kv_head * group;
        let columns = self.columns.clone();
        columns.map(move |column| column / group * heads + first_head + column % group)
    }

    /// The position of a column's query in its sequence.
    #[inline(always)]
    fn position(&self, column: usize) -> usize {
        self.stripe.positions.start + column / self.problem.sizes.group()
    }

    /// The keys that the query of this column of the stripe sees.
    #[inline(always)]
    fn keys_seen_by(&self, column: usize) -> Range<usize> {
        let len = self.stripe.sequence.len();
        self.problem
            .visibility
            .keys_seen(self.position(column), len)
    }

    /// The keys that any of the queries sees.
    #[inline(always)]
    fn keys_seen(&self) -> Range<usize> {
        let first = self.keys_seen_by(self.columns.start);
        let last = self.keys_seen_by(self.columns.end - 1);
        first.start..last.end
    }

    /// Makes `matrix` `[dim, columns]`: this tile's part of `tensor` `[T, heads, dim]`, times
    /// `factor`.
    #[inline(always)]
    fn load_columns<S: Simd>(&self, tensor: &[T], dim: usize, factor: T, matrix: &mut Matrix<T>) {
        let stripe = self.stripe.part_of(tensor, self.problem.sizes.heads * dim);
        matrix.clear(dim, width_for::<T, S>(self.columns.len()));
        for (column, query) in self.queries().enumerate() {
            matrix.set_column(column, &stripe[query * dim..][..dim], factor);
        }
    }

    /// Makes `matrix` `[block, dim]`: these keys' part of `tensor` `[T, kv_heads, dim]`.
    #[inline(always)]
    fn load_block(&self, tensor: &[T], dim: usize, block: &Range<usize>, matrix: &mut Matrix<T>) {
        let step = self.problem.sizes.kv_heads * dim;
        let first_place = self.stripe.sequence.start + block.start;
        let source = &tensor[first_place * step + self.kv_head * dim..];
        matrix.copy_lines(source, step, block.len(), dim);
    }

    /// Puts minus infinity in `scores` `[block, columns]` wherever the query does not see the key.
    #[inline(always)]
    fn hide(&self, block: &Range<usize>, scores: &mut Matrix<T>) {
        // Most blocks lie within what all the queries see.
        let first = self.keys_seen_by(self.columns.start);
        let last = self.keys_seen_by(self.columns.end - 1);
        if last.start <= block.start && block.end <= first.end {
            return;
        }

        let len = self.stripe.sequence.len();
        for (line, key) in block.clone().enumerate() {
            let seeing = self.problem.visibility.queries_seeing(key, len);
            let line = scores.line_mut(line);
            line[..self.columns_before(seeing.start)].fill(T::neg_infinity());
            line[self.columns_before(seeing.end)..].fill(T::neg_infinity());
        }
    }

    /// How many of this tile's columns are of positions before this one.
    #[inline(always)]
    fn columns_before(&self, position: usize) -> usize {
        let tokens = position.saturating_sub(self.stripe.positions.start);
        let column = tokens * self.problem.sizes.group();
        column.clamp(self.columns.start, self.columns.end) - self.columns.start
    }
}
