//! A tensor's values.

use det_rng::{Fill, Key};

use crate::describe::spec::Source;
use crate::error::ensure;
use crate::memory::reserve;
use crate::tensor::storage::with_values;
use crate::{DType, Element, Layout, Parameters, Result, Storage, TensorSpec};

/// A kind of value that breaks numerical code, for [`TensorSpec::specials`]. Each comes with either sign.
// The order of the variants is part of a token's fingerprint. Append only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Special {
    /// 0 and −0.
    Zero,
    /// The largest finite value, or an integer type's least or greatest.
    Huge,
    /// The smallest subnormal.
    Subnormal,
    /// Infinity.
    Infinite,
    /// NaN.
    Nan,
}

impl Special {
    /// These five. A kind that a later release adds will not join them, since that would change the cases.
    pub const BASIC: [Special; 5] = [
        Special::Zero,
        Special::Huge,
        Special::Subnormal,
        Special::Infinite,
        Special::Nan,
    ];

    fn values(self, dtype: DType) -> Option<[f64; 2]> {
        let (largest, smallest) = match dtype {
            DType::F16 => (65504.0, 1.0 / f64::from(1 << 24)),
            DType::BF16 => (
                f32::from_bits(0x7f7f_0000).into(),
                f32::from_bits(1 << 16).into(),
            ),
            DType::F32 => (f32::MAX.into(), f32::from_bits(1).into()),
            // Integer types saturate.
            _ => (f64::MAX, f64::from_bits(1)),
        };
        match self {
            Special::Zero => Some([0.0, -0.0]),
            Special::Huge => Some([largest, -largest]),
            _ if !dtype.is_float() => None,
            Special::Subnormal => Some([smallest, -smallest]),
            Special::Infinite => Some([f64::INFINITY, f64::NEG_INFINITY]),
            Special::Nan => Some([f64::NAN; 2]),
        }
    }
}

/// The part of a recipe that decides the values.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Style {
    pub(crate) seed: u64,
    /// 0 counts through plain values, 1 rounds each draw to a plain value, and [`Style::DRAWN`] leaves it.
    pub(crate) detail: u64,
    /// Element `i` is the first plain value unless bit `i % 64` is set.
    pub(crate) kept: u64,
}

impl Style {
    pub(crate) const DRAWN: u64 = 2;
}

/// The range that a tensor's ordinary values come from.
struct Span {
    low: f64,
    /// Not included.
    high: f64,
    whole: bool,
}

impl Span {
    fn of<T: Element>(spec: &TensorSpec, dtype: DType, bound: usize) -> Span {
        let whole = !dtype.is_float() || matches!(spec.source, Source::Indices(_));
        let (low, high) = match &spec.source {
            Source::Range(range) if whole => (
                range.start.ceil().max(T::narrow(f64::MIN).widen()),
                range.end.ceil().min(T::narrow(f64::MAX).widen() + 1.0),
            ),
            Source::Range(range) => (range.start, range.end),
            Source::Indices(_) => (0.0, bound.max(1) as f64),
            _ if whole => (1.0, 127.0),
            _ => (0.0, 1.0),
        };
        Span { low, high, whole }
    }

    fn fill(&self, key: Key) -> Fill {
        if self.whole {
            key.integers(self.low as i64..self.high as i64)
        } else {
            key.uniform(self.low, self.high)
        }
    }

    /// The spacing of plain values: whole numbers if there are a few, or else a power of two.
    fn spacing(&self) -> f64 {
        let mut halvings =
            std::iter::successors(Some(1.0), |spacing| Some(spacing / 2.0)).take(1100);
        halvings
            .find(|spacing| self.whole || 4.0 * spacing <= self.high - self.low)
            .unwrap_or(0.0)
    }

    /// Up to 100 plain values, from the first above 0 upwards and then from the start of the range.
    fn plain(&self) -> Vec<f64> {
        let spacing = self.spacing();
        let run =
            |from: f64| (0..100).map(move |i| ((from / spacing).ceil() + f64::from(i)) * spacing);
        let negative = run(self.low.max(-99.0 * spacing).min(self.high - spacing))
            .filter(|value| *value <= 0.0);
        let plain: Vec<f64> = run(self.low.max(spacing))
            .chain(negative)
            .filter(|value| (self.low..self.high).contains(value))
            .take(100)
            .collect();
        if plain.is_empty() {
            vec![self.low]
        } else {
            plain
        }
    }
}

/// Refuses a source of values that `dtype` cannot hold.
pub(crate) fn check(spec: &TensorSpec, dtype: DType, bound: usize) -> Result<()> {
    fn check_as<T: Element>(
        out: &mut [T],
        spec: &TensorSpec,
        dtype: DType,
        bound: usize,
    ) -> Result<()> {
        Ok(Span::of::<T>(spec, dtype, bound)
            .fill(Key::new(0))
            .write(out)?)
    }
    if let Source::Range(range) = &spec.source {
        ensure!(
            range.start < range.end,
            InvalidInput,
            "its range of values {range:?} is empty"
        );
    }
    with_values!(&mut Storage::empty(dtype), none => check_as(none, spec, dtype, bound))
}

/// What one tensor's values depend on.
pub(crate) struct Elements<'a> {
    pub(crate) spec: &'a TensorSpec,
    pub(crate) parameters: &'a Parameters,
    pub(crate) layout: &'a Layout,
    pub(crate) dtype: DType,
    pub(crate) style: Style,
}

impl Elements<'_> {
    /// A storage of `len` elements, with poison outside the view.
    pub(crate) fn storage(&self, len: usize) -> Result<Storage> {
        let key = Key::new(self.style.seed);
        let bound = if let Source::Indices(bound) = &self.spec.source {
            Some(bound.get(self.parameters)?)
        } else {
            None
        };
        let poison = bound.map_or(
            if self.dtype == DType::U8 {
                77.0
            } else {
                7777.0
            },
            |bound| bound.saturating_sub(1) as f64,
        );
        if let Some(made) =
            self.spec
                .construct(self.layout.shape(), self.dtype, self.parameters, key)?
        {
            return with_values!(made, values => scatter(&values, self.layout, len, poison).map(Storage::from));
        }
        // A view that is a permutation of its storage can be drawn where it lies.
        let Layout {
            shape,
            strides,
            order,
            ..
        } = self.layout;
        let is_dense = len == self.layout.elem_count()
            && order
                .iter()
                .rev()
                .try_fold(1, |stride, &axis| {
                    (strides[axis] == stride).then(|| stride * shape[axis])
                })
                .is_some();
        with_values!(Storage::empty(self.dtype), none => {
            let values = self.draw(none, key, bound.unwrap_or(1))?;
            Ok(if is_dense { values } else { scatter(&values, self.layout, len, poison)? }.into())
        })
    }

    fn draw<T: Element>(&self, _: Vec<T>, key: Key, bound: usize) -> Result<Vec<T>> {
        let (span, Style { detail, kept, .. }) =
            (Span::of::<T>(self.spec, self.dtype, bound), self.style);
        let mut values = filled(self.layout.elem_count(), T::default())?;
        span.fill(key).write(&mut values)?;
        let is_shrunk = (detail, kept) != (Style::DRAWN, u64::MAX);
        if !is_shrunk && self.spec.specials.1.is_empty() {
            return Ok(values);
        }
        let plain = if is_shrunk { span.plain() } else { Vec::new() };
        // A plain value that the dtype would round out of the range is not used.
        let set = |value: &mut T, to: f64| {
            *value = Some(T::narrow(to))
                .filter(|to| (span.low..span.high).contains(&to.widen()))
                .unwrap_or(*value)
        };
        match (detail, span.spacing()) {
            (0, _) => values
                .iter_mut()
                .zip(plain.iter().cycle())
                .for_each(|(value, &plain)| set(value, plain)),
            (1, spacing) => values
                .iter_mut()
                .for_each(|value| set(value, (value.widen() / spacing).round() * spacing)),
            _ => {}
        }
        let (probability, kinds) = &self.spec.specials;
        let specials: Vec<f64> = kinds
            .iter()
            .filter_map(|kind| kind.values(self.dtype))
            .flatten()
            .collect();
        let drawn = if kept == u64::MAX {
            Vec::new()
        } else {
            values.clone()
        };
        if detail > 0 && !specials.is_empty() {
            let mut stream = key.stream();
            for value in &mut values {
                if stream.bernoulli(*probability)? {
                    *value = T::narrow(*stream.choose(&specials)?);
                }
            }
        }
        for (_, (value, drawn)) in values
            .iter_mut()
            .zip(drawn)
            .enumerate()
            .filter(|(i, _)| kept >> (i % 64) & 1 == 0)
        {
            *value = drawn;
            set(value, plain[0]);
        }
        Ok(values)
    }
}

fn filled<T: Element>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = reserve(len as u64)?;
    values.resize(len, value);
    Ok(values)
}

/// A storage of `len` elements with `values` in the layout's places and `poison` elsewhere.
pub(crate) fn scatter<T: Element>(
    values: &[T],
    layout: &Layout,
    len: usize,
    poison: f64,
) -> Result<Vec<T>> {
    let mut storage = filled(len, T::narrow(poison))?;
    if !values.is_empty() {
        scatter_axes(
            values,
            layout.shape(),
            layout.strides(),
            &mut storage[layout.offset()..],
        );
    }
    Ok(storage)
}

/// Row by row, which is several times faster than following `Layout::places`.
fn scatter_axes<T: Copy>(values: &[T], shape: &[usize], strides: &[usize], storage: &mut [T]) {
    if shape.len() > 3 {
        let parts = values.chunks_exact(values.len() / shape[0]).enumerate();
        return parts.for_each(|(i, part)| {
            scatter_axes(
                part,
                &shape[1..],
                &strides[1..],
                &mut storage[i * strides[0]..],
            )
        });
    }
    let from_end = |back| {
        shape
            .len()
            .checked_sub(back)
            .map_or((1, 0), |axis: usize| (shape[axis], strides[axis]))
    };
    let [
        (planes, plane_stride),
        (rows, row_stride),
        (columns, stride),
    ] = [from_end(3), from_end(2), from_end(1)];
    let mut rest = values;
    for plane in 0..planes {
        for row in 0..rows {
            let (mut place, (values, later)) = (
                plane * plane_stride + row * row_stride,
                rest.split_at(columns),
            );
            for &value in values {
                storage[place] = value;
                place += stride;
            }
            rest = later;
        }
    }
}
