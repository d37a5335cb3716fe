//! The product of two small matrices.
//!
//! The result is made in *patches* of six lines by two vectors. A patch's twelve sums stay in
//! registers, while each step loads two vectors of the right factor and six single values of the
//! left. That is twelve multiplications for eight loads, which keeps the processor's multipliers
//! busy, and it fits AVX2's sixteen registers.
//!
//! The shared axis is taken in runs. A run is one chain of fused multiply-adds from zero, and is
//! then added to the result: one by one, thousands of small terms would each be rounded away. So
//! neither the patches' shape nor the vectors' width changes a bit.
//!
//! A general library would first copy both factors into a form of its own, which for blocks this
//! small costs a good part of the product. Here the kernels keep their blocks in the right form.

use std::ops::Range;

use pulp::Simd;
use pulp::bytemuck::{Zeroable, bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::Real;
use super::matrix::Matrix;

/// Free: the lines of a patch.
const PATCH_LINES: usize = 6;

/// Free: the vectors in each line of a patch.
const PATCH_VECTORS: usize = 2;

/// Free: how much of the shared axis is taken at once, so that the right factor's part stays in the
/// nearest cache. It decides the order of sums, and so last bits.
const DEPTH: usize = 96;

/// One line of a patch.
type PatchLine<T, S> = [<T as Real>::Vector<S>; PATCH_VECTORS];

/// The values in one line of a patch.
#[inline(always)]
pub(super) fn patch_width<T: Real, S: Simd>() -> usize {
    size_of::<PatchLine<T, S>>() / size_of::<T>()
}

/// The width that a right factor and a result need for this many columns.
#[inline(always)]
pub(super) fn width_for<T: Real, S: Simd>(columns: usize) -> usize {
    columns.next_multiple_of(patch_width::<T, S>())
}

/// The left factor of a product.
#[derive(Clone, Copy)]
pub(super) enum Left<'a, T> {
    /// As many of this matrix's first columns as the right factor has lines.
    Plain(&'a Matrix<T>),
    /// This matrix's transpose, with as many lines as the result has.
    Transposed(&'a Matrix<T>),
}

/// Sets `result` to `left` times `right`.
#[inline(always)]
pub(super) fn multiply<T: Real, S: Simd>(
    simd: S,
    left: &Matrix<T>,
    right: &Matrix<T>,
    result: &mut Matrix<T>,
) {
    result.clear(left.lines(), right.width());
    let lines = 0..left.lines();
    add_product(simd, Left::Plain(left), right, result, lines);
}

/// Adds `left` times `right` to these `lines` of `sums`, which has the same width as `right`.
///
/// With a copy of all the patches' loops in each caller, the crate would take minutes to compile.
/// So this is a call, and enters the instruction set anew.
#[inline(never)]
pub(super) fn add_product<T: Real, S: Simd>(
    simd: S,
    left: Left<T>,
    right: &Matrix<T>,
    sums: &mut Matrix<T>,
    lines: Range<usize>,
) {
    simd.vectorize(
        #[inline(always)]
        || add_patches(simd, left, right, sums, lines),
    );
}

#[inline(always)]
fn add_patches<T: Real, S: Simd>(
    simd: S,
    left: Left<T>,
    right: &Matrix<T>,
    sums: &mut Matrix<T>,
    lines: Range<usize>,
) {
    for first_step in (0..right.lines()).step_by(DEPTH) {
        let steps = DEPTH.min(right.lines() - first_step);
        for column in (0..right.width()).step_by(patch_width::<T, S>()) {
            for line in (0..lines.len()).step_by(PATCH_LINES) {
                let patch = Patch {
                    left,
                    right,
                    line,
                    column,
                    first_step,
                    steps,
                };
                let first = lines.start + line;
                // The number of lines has to be a constant, or the sums would not be in registers.
                match lines.len() - line {
                    1 => patch.add_to::<S, 1>(simd, sums, first),
                    2 => patch.add_to::<S, 2>(simd, sums, first),
                    3 => patch.add_to::<S, 3>(simd, sums, first),
                    4 => patch.add_to::<S, 4>(simd, sums, first),
                    5 => patch.add_to::<S, 5>(simd, sums, first),
                    _ => patch.add_to::<S, PATCH_LINES>(simd, sums, first),
                }
            }
        }
    }
}

/// The part of a product that starts at one `line` and `column`, over some of the shared axis.
struct Patch<'a, T> {
    left: Left<'a, T>,
    right: &'a Matrix<T>,
    line: usize,
    column: usize,
    first_step: usize,
    steps: usize,
}

impl<T: Real> Patch<'_, T> {
    /// Adds the patch to `LINES` lines of `sums`, from the `first`.
    #[inline(always)]
    fn add_to<S: Simd, const LINES: usize>(&self, simd: S, sums: &mut Matrix<T>, first: usize) {
        let mut patch = [PatchLine::<T, S>::zeroed(); LINES];

        // These loops are written so that every check of bounds can move out of them.
        let right = self.right.some_lines(self.first_step, self.steps);
        match self.left {
            Left::Plain(left) => {
                let mut lines = [&[] as &[T]; LINES];
                for (index, line) in lines.iter_mut().enumerate() {
                    *line = &left.line(self.line + index)[self.first_step..][..self.steps];
                }
                for (step, right) in (0..self.steps).zip(right) {
                    let vectors = load::<T, S>(&right[self.column..]);
                    for (held, line) in patch.iter_mut().zip(lines) {
                        add_multiple(simd, held, line[step], vectors);
                    }
                }
            }
            Left::Transposed(left) => {
                for (left, right) in left.some_lines(self.first_step, self.steps).zip(right) {
                    let vectors = load::<T, S>(&right[self.column..]);
                    for (held, &factor) in patch.iter_mut().zip(&left[self.line..][..LINES]) {
                        add_multiple(simd, held, factor, vectors);
                    }
                }
            }
        }

        for (line, &held) in patch.iter().enumerate() {
            let values = &mut sums.line_mut(first + line)[self.column..][..patch_width::<T, S>()];
            let mut total = load::<T, S>(values);
            add_multiple(simd, &mut total, T::one(), held);
            cast_slice_mut::<T, u8>(values).copy_from_slice(bytes_of(&total));
        }
    }
}

/// The start of `values`, as one line of a patch.
#[inline(always)]
fn load<T: Real, S: Simd>(values: &[T]) -> PatchLine<T, S> {
    pod_read_unaligned(cast_slice(&values[..patch_width::<T, S>()]))
}

#[inline(always)]
fn add_multiple<T: Real, S: Simd>(
    simd: S,
    sums: &mut PatchLine<T, S>,
    factor: T,
    vectors: PatchLine<T, S>,
) {
    let factor = factor.splat(simd);
    for (sum, vector) in sums.iter_mut().zip(vectors) {
        *sum = T::mul_add_lanes(simd, factor, vector, *sum);
    }
}
