//! Attention's forward pass: each tile of queries meets the keys that it sees, block by block.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::stripes::{Stripe, Striped};
use super::{Problem, Tile, cut};
use crate::kernel::matrix::Matrix;
use crate::kernel::product::multiply;
use crate::kernel::softmax::{BLOCK_KEYS, Normaliser, RunningSoftmax};
use crate::kernel::{Real, vectorised};

impl<T: Real> Problem<'_, T> {
    /// The output `[T, heads, value_dim]`, and the normalisers `[T, heads]`.
    pub(crate) fn forward(&self) -> (Vec<T>, Vec<Normaliser<T>>) {
        let heads = self.sizes.heads;
        let kv_heads = self.sizes.kv_heads;
        let width = heads * self.sizes.value_dim;
        let mut output = vec![T::zero(); self.layout.total() * width];
        let mut normalisers = vec![Normaliser::empty(); self.layout.total() * heads];

        let stripes = Stripe::all(self.layout);
        let pass = Pass {
            problem: self,
            stripes: &stripes,
            output: Striped::new(&mut output, width, &stripes),
            normalisers: Striped::new(&mut normalisers, heads, &stripes),
        };
        // A sequence's later stripes see more keys, and go first so that the threads end together.
        let tasks = (0..stripes.len() * kv_heads).into_par_iter().rev();
        tasks.for_each_init(Scratch::new, |scratch, task| {
            vectorised(Task {
                pass: &pass,
                stripe: task / kv_heads,
                kv_head: task % kv_heads,
                scratch,
            });
        });
        (output, normalisers)
    }
}

/// What all tasks share.
struct Pass<'a, T> {
    problem: &'a Problem<'a, T>,
    stripes: &'a [Stripe],
    output: Striped<'a, T>,
    normalisers: Striped<'a, Normaliser<T>>,
}

/// The memory that a thread works in.
struct Scratch<T> {
    /// `[dim, columns]`, scaled.
    queries: Matrix<T>,
    /// `[block, dim]`
    keys: Matrix<T>,
    /// `[block, value_dim]`
    values: Matrix<T>,
    /// `[block, columns]`
    scores: Matrix<T>,
    softmax: RunningSoftmax<T>,
}

impl<T: Real> Scratch<T> {
    fn new() -> Scratch<T> {
        Scratch {
            queries: Matrix::new(),
            keys: Matrix::new(),
            values: Matrix::new(),
            scores: Matrix::new(),
            softmax: RunningSoftmax::new(),
        }
    }

    /// Runs the softmax over all the keys that a tile sees.
    #[inline(always)]
    fn attend<S: Simd>(&mut self, simd: S, tile: &Tile<T>) {
        let problem = tile.problem;
        let dim = problem.sizes.dim;
        let value_dim = problem.sizes.value_dim;

        // Scaling the queries scales every score, without a pass over the scores.
        tile.load_columns::<S>(problem.queries, dim, problem.scale, &mut self.queries);
        self.softmax.restart(value_dim, self.queries.width());

        for block in cut(tile.keys_seen(), BLOCK_KEYS) {
            tile.load_block(problem.keys, dim, &block, &mut self.keys);
            tile.load_block(problem.values, value_dim, &block, &mut self.values);
            multiply(simd, &self.keys, &self.queries, &mut self.scores);
            tile.hide(&block, &mut self.scores);
            self.softmax.add_block(simd, &mut self.scores, &self.values);
        }
    }
}

/// One stripe of queries under one key head.
struct Task<'a, 'b, T> {
    pass: &'a Pass<'b, T>,
    stripe: usize,
    kv_head: usize,
    scratch: &'a mut Scratch<T>,
}

impl<T: Real> WithSimd for Task<'_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let pass = self.pass;
        let value_dim = pass.problem.sizes.value_dim;

        for tile in Tile::all(pass.problem, &pass.stripes[self.stripe], self.kv_head) {
            self.scratch.attend(simd, &tile);

            let softmax = &self.scratch.softmax;
            let mut output = pass.output.lock(self.stripe);
            let mut normalisers = pass.normalisers.lock(self.stripe);
            for (column, query) in tile.queries().enumerate() {
                softmax.add_mean_to(column, &mut output[query * value_dim..][..value_dim]);
                normalisers[query] = softmax.normaliser(column);
            }
        }
    }
}
