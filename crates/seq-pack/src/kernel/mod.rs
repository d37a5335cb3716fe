//! Attention and the losses on the CPU, on plain slices.
//!
//! Every result has the same bits on any number of threads and any instruction set. Two rules see
//! to that. A sum's terms are added in an order that only the shapes decide, so threads share out
//! whole sums. And a vector's lanes hold different sums, so its width changes none of them; the one
//! exception, in [`logits`], fixes its own number of lanes.
//!
//! [`pulp`] compiles each kernel once for each instruction set, and asks the processor which to
//! run. Only code that is inlined into a kernel is compiled so, hence all the `#[inline(always)]`.
//!
//! Read [`product`] and [`softmax`] first. [`attention`] and [`head`] are both built from them.

pub(crate) mod attention;
pub(crate) mod head;
pub(crate) mod logits;
mod matrix;
mod product;
mod real;
mod softmax;

use std::ops::Range;

use pulp::{Arch, WithSimd};

pub(crate) use real::Real;
pub(crate) use softmax::Normaliser;

/// Runs `work` with the widest vectors that this processor has.
fn vectorised<W: WithSimd>(work: W) -> W::Output {
    #[cfg(test)]
    if let Some(stand_in) = tests::STAND_IN.get() {
        return stand_in.run(work);
    }
    Arch::new().dispatch(work)
}

/// `range` in parts of `len`, of which the last may be shorter.
#[inline(always)]
fn cut(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(len)
        .map(move |start| start..end.min(start + len))
}

#[cfg(test)]
mod tests;
