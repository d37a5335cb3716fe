//! A case as a list of small numbers.
//!
//! The list has a pick for each parameter and then a fixed number of slots for each tensor. In every slot 0 is the
//! simplest and any smaller number is valid too, so shrinking is lowering numbers and can never leave the description.

use det_rng::Stream;
use det_rng::rand_core::Rng;

use crate::describe::spec::{Resolved, Source, Trait};
use crate::generate::elements::Style;
use crate::tensor::layout::{Axes, allocated, strides_in_order};
use crate::{DType, Layout, Parameters, Result, TensorSpec};

/// A tensor's first slots. Then come `PER_AXIS` for each axis that it can have.
pub(crate) const SEED: usize = 0;
pub(crate) const DETAIL: usize = 1;
pub(crate) const KEPT: usize = 2;
const OFFSET: usize = 3;
const DROPPED_AXES: usize = 4;
const AXES: usize = 5;
/// One for each of the first four [`Trait`]s, and then how far on the axis is swapped in the order.
const PER_AXIS: usize = 5;
const SWAP: usize = 4;
const AXIS_TRAITS: [(Trait, u64); 4] = [
    (Trait::Step, 2),
    (Trait::Broadcast, 1),
    (Trait::Overlap, 1),
    (Trait::Shrunken, 1),
];

const DEFAULT_MAX_BYTES: u64 = 1 << 30;
/// candle's `unfold` counts in `f32`.
const MAX_OVERLAPPING_LEN: usize = 1 << 24;

/// The greatest number in each of a tensor's slots.
pub(crate) fn limits(spec: &TensorSpec, max_rank: usize) -> Vec<u64> {
    let when = |of: Trait, most: u64| {
        if spec.chances[of as usize] > 0.0 {
            most
        } else {
            0
        }
    };
    let swap = |axis: usize| {
        if spec.probability_unpermuted < 1.0 {
            (max_rank - 1 - axis) as u64
        } else {
            0
        }
    };
    let axes = (0..max_rank).flat_map(|axis| {
        AXIS_TRAITS
            .map(|(of, most)| when(of, most))
            .into_iter()
            .chain([swap(axis)])
    });
    [
        u64::MAX,
        Style::DRAWN,
        u64::MAX,
        when(Trait::Offset, 16),
        when(Trait::Shrunken, max_rank as u64),
    ]
    .into_iter()
    .chain(axes)
    .collect()
}

/// Draws the slots of a tensor of this rank.
pub(crate) fn draw(
    spec: &TensorSpec,
    rank: usize,
    stream: &mut Stream,
    slots: &mut [u64],
) -> Result<()> {
    slots.fill(0);
    (slots[SEED], slots[DETAIL], slots[KEPT]) = (stream.next_u64(), Style::DRAWN, u64::MAX);
    let mut sometimes = |of: Trait, most: u64| match spec.chances[of as usize] {
        chance if chance > 0.0 && most > 0 && stream.bernoulli(chance)? => stream.integer(1..=most),
        _ => Ok(0),
    };
    (slots[OFFSET], slots[DROPPED_AXES]) = (
        sometimes(Trait::Offset, 16)?,
        sometimes(Trait::Shrunken, rank as u64)?,
    );
    let rank = rank - slots[DROPPED_AXES] as usize;
    let axes = &mut slots[AXES..].as_chunks_mut::<PER_AXIS>().0[..rank];
    for axis in &mut *axes {
        for (of, most) in AXIS_TRAITS {
            axis[of as usize] = sometimes(of, most)?;
        }
    }
    if rank >= 2 && !stream.bernoulli(spec.probability_unpermuted)? {
        while axes.iter().all(|axis| axis[SWAP] == 0) {
            for (index, axis) in axes.iter_mut().enumerate() {
                axis[SWAP] = stream.integer(0..(rank - index) as u64)?;
            }
        }
    }
    Ok(())
}

/// A tensor that is ready to be filled.
#[derive(Debug)]
pub(crate) struct Outline {
    pub(crate) layout: Layout,
    pub(crate) stored: usize,
    pub(crate) dtype: DType,
    pub(crate) style: Style,
}

/// The tensor that the slots describe, or the limit that rejects it. Nothing large is allocated.
#[inline]
pub(crate) fn outline(
    spec: &TensorSpec,
    parameters: &Parameters,
    resolved: Resolved,
    slots: &[u64],
) -> Result<Result<Outline, &'static str>> {
    let Resolved {
        mut shape,
        mut steps,
        dtype,
    } = resolved;
    let dropped = shape.len().min(slots[DROPPED_AXES] as usize);
    if dropped > 0 {
        (shape, steps) = (shape[dropped..].into(), steps[dropped..].into());
    }
    let (rank, offset, axes) = (
        shape.len(),
        slots[OFFSET] as usize,
        slots[AXES..].as_chunks::<PER_AXIS>().0,
    );
    let has = |axis: usize, of: Trait| axes[axis][of as usize] > 0;
    let mut order: Axes = (0..rank).collect();
    // As slices, which saves asking at each index whether the axes are on the heap.
    let (sizes, spacings, ordered) = (&mut shape[..], &mut steps[..], &mut order[..]);
    for axis in 0..rank {
        sizes[axis] = if has(axis, Trait::Shrunken) {
            1
        } else {
            sizes[axis]
        };
        spacings[axis] =
            spacings[axis].saturating_mul(1 + axes[axis][Trait::Step as usize] as usize);
        ordered.swap(axis, (axis + axes[axis][SWAP] as usize).min(rank - 1));
    }

    // A broadcast axis counts at its full size, since a check makes a contiguous copy.
    let needed = allocated(sizes, spacings, 1).saturating_add(offset as u128);
    if let Some(limit) = spec.broken_limit(sizes, needed, dtype, DEFAULT_MAX_BYTES) {
        return Ok(Err(limit));
    }
    if matches!(&spec.source, Source::Indices(bound) if bound.get(parameters)? == 0)
        && !sizes.contains(&0)
    {
        return Ok(Err("bound of 0 on its indices"));
    }
    let extent = |axis: usize| {
        if has(axis, Trait::Broadcast) {
            1
        } else {
            sizes[axis].max(1) * spacings[axis]
        }
    };
    let (mut strides, stored) = (
        strides_in_order(ordered, extent),
        offset + (0..rank).map(extent).product::<usize>(),
    );
    (0..rank).for_each(|axis| {
        strides[axis] *= if has(axis, Trait::Broadcast) {
            0
        } else {
            spacings[axis]
        }
    });
    for axis in (0..rank).filter(|&axis| has(axis, Trait::Overlap) && stored <= MAX_OVERLAPPING_LEN)
    {
        let moving = (0..rank).filter(|&other| sizes[other] > 1 && strides[other] > 0);
        strides[axis] = moving
            .map(|other| strides[other])
            .fold(strides[axis], usize::min);
    }
    let style = Style {
        seed: slots[SEED],
        detail: slots[DETAIL],
        kept: slots[KEPT],
    };
    Ok(Ok(Outline {
        layout: Layout {
            shape,
            strides,
            offset,
            order,
            steps,
        },
        stored,
        dtype,
        style,
    }))
}
