//! The description of one tensor.

use std::ops::{Bound, Range, RangeBounds, RangeInclusive};
use std::sync::Arc;

use det_rng::Key;

use crate::describe::closure::{Answer, Closure, own_error};
use crate::error::ensure;
use crate::tensor::layout::Axes;
use crate::{DType, Parameters, Request, Result, Size, Special, Storage, Value};

/// The most axes that a tensor can have.
pub(crate) const MAX_RANK: usize = 32;

type Constructor = dyn Fn(&Request<'_>) -> Answer<Storage> + Send + Sync;

#[derive(Debug, Clone)]
pub(crate) enum Source {
    Default,
    Range(Range<f64>),
    Indices(Size),
    Custom(Closure<Constructor>),
}

/// How likely each awkward trait of a layout is, by [`Trait`].
pub(crate) type Chances = [f64; 5];

#[derive(Debug, Clone, Copy)]
pub(crate) enum Trait {
    Step,
    Broadcast,
    Overlap,
    Shrunken,
    Offset,
}

/// The description of one tensor. By default it is `F32` in `[0, 1)`, with permuted axes in one case of five.
///
/// Sizes come from parameters, so a range from 0 gives empty axes, and two tensors that share a name, as
/// `["m", "k"]` and `["k", "n"]` do, can be multiplied.
#[derive(Debug, Clone)]
#[must_use]
pub struct TensorSpec {
    pub(crate) name: String,
    pub(crate) sizes: Vec<Size>,
    pub(crate) steps: Vec<Size>,
    /// Where the sizes and the steps stand among the parameters, once [looked up](TensorSpec::look_up).
    positions: [Vec<Option<usize>>; 2],
    pub(crate) rank: Option<Size>,
    pub(crate) dtype: Value,
    pub(crate) probability_unpermuted: f64,
    pub(crate) chances: Chances,
    pub(crate) elements: RangeInclusive<u64>,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) source: Source,
    pub(crate) specials: (f64, Vec<Special>),
}

/// What a case's parameters make of a description, before anything else is drawn.
pub(crate) struct Resolved {
    pub(crate) shape: Axes,
    pub(crate) steps: Axes,
    pub(crate) dtype: DType,
}

impl TensorSpec {
    /// A tensor with these sizes, up to 32 of them.
    pub fn new(name: &str, sizes: impl IntoIterator<Item = impl Into<Size>>) -> TensorSpec {
        TensorSpec {
            name: name.into(),
            sizes: sizes.into_iter().map(Into::into).collect(),
            steps: Vec::new(),
            positions: Default::default(),
            rank: None,
            dtype: DType::F32.into(),
            probability_unpermuted: 0.8,
            chances: [0.0; 5],
            elements: 0..=u64::MAX,
            max_bytes: None,
            source: Source::Default,
            specials: (0.0, Vec::new()),
        }
    }

    /// Takes every `step`th element of a larger allocation along each axis.
    pub fn steps(self, steps: impl IntoIterator<Item = impl Into<Size>>) -> TensorSpec {
        TensorSpec {
            steps: steps.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// The number of axes, from 0. The sizes and steps are cut to it, or filled with 1s.
    pub fn rank(self, rank: impl Into<Size>) -> TensorSpec {
        TensorSpec {
            rank: Some(rank.into()),
            ..self
        }
    }

    /// A [`DType`], or an [alias](Value::alias) of a parameter that draws one.
    pub fn dtype(self, dtype: impl Into<Value>) -> TensorSpec {
        TensorSpec {
            dtype: dtype.into(),
            ..self
        }
    }

    /// How likely the axes are to lie in memory in their own order: torch's `probability_contiguous`.
    pub fn probability_unpermuted(self, probability_unpermuted: f64) -> TensorSpec {
        TensorSpec {
            probability_unpermuted,
            ..self
        }
    }

    /// How likely each axis is to get a further step of 2 or 3.
    pub fn probability_step(self, probability: f64) -> TensorSpec {
        self.chance(Trait::Step, probability)
    }

    /// How likely the view is to start inside its storage, up to 16 elements in.
    pub fn probability_offset(self, probability: f64) -> TensorSpec {
        self.chance(Trait::Offset, probability)
    }

    /// How likely each axis is to have stride 0.
    pub fn probability_zero_stride(self, probability: f64) -> TensorSpec {
        self.chance(Trait::Broadcast, probability)
    }

    /// How likely each axis is to share the stride of another, as a sliding window does. It applies to storage of up
    /// to 2^24 elements, beyond which candle cannot make such a view.
    pub fn probability_overlap(self, probability: f64) -> TensorSpec {
        self.chance(Trait::Overlap, probability)
    }

    /// How likely each size is to become 1, and leading axes to be left out: the shape then broadcasts to the full one.
    pub fn probability_broadcastable(self, probability: f64) -> TensorSpec {
        self.chance(Trait::Shrunken, probability)
    }

    /// Every kind of layout, each often enough and often alone: permuted, stepped, offset, broadcast and overlapping.
    /// The mix is the same in every later release.
    pub fn awkward(self) -> TensorSpec {
        self.probability_unpermuted(0.5)
            .probability_offset(0.4)
            .probability_step(0.12)
            .probability_zero_stride(0.06)
            .probability_overlap(0.04)
    }

    /// Rejects a case unless the number of elements is in this range.
    pub fn elements(self, range: impl RangeBounds<u64>) -> TensorSpec {
        let least = match range.start_bound() {
            Bound::Included(&least) => Some(least),
            Bound::Excluded(&below) => below.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let most = match range.end_bound() {
            Bound::Included(&most) => Some(most),
            Bound::Excluded(&above) => above.checked_sub(1),
            Bound::Unbounded => Some(u64::MAX),
        };
        let (least, most) = least.zip(most).unwrap_or((1, 0));
        TensorSpec {
            elements: least..=most,
            ..self
        }
    }

    /// Rejects a case, before anything is allocated, if the storage would be larger. It is 1 GiB by default.
    pub fn max_bytes(self, max_bytes: u64) -> TensorSpec {
        TensorSpec {
            max_bytes: Some(max_bytes),
            ..self
        }
    }

    /// Draws the elements uniformly from this range, which may be negative. Integer types take the whole numbers in it
    /// that they hold; their default is 1 to 126.
    pub fn values(self, range: Range<f64>) -> TensorSpec {
        TensorSpec {
            source: Source::Range(range),
            ..self
        }
    }

    /// Makes the elements `U32` indices below `bound`. Call [`TensorSpec::dtype`] afterwards for another type.
    pub fn indices(self, bound: impl Into<Size>) -> TensorSpec {
        TensorSpec {
            source: Source::Indices(bound.into()),
            dtype: DType::U32.into(),
            ..self
        }
    }

    /// Replaces each element, with this probability, by one of these kinds of value that its dtype has.
    pub fn specials(
        self,
        probability: f64,
        kinds: impl IntoIterator<Item = Special>,
    ) -> TensorSpec {
        TensorSpec {
            specials: (probability, Vec::from_iter(kinds)),
            ..self
        }
    }

    /// Takes the elements, in row-major order, from `constructor`. Shrinking leaves them as it makes them.
    /// Where a view overlaps itself, the later element wins.
    pub fn constructor(
        self,
        constructor: impl Fn(&Request<'_>) -> Answer<Storage> + Send + Sync + 'static,
    ) -> TensorSpec {
        TensorSpec {
            source: Source::Custom(Closure(Arc::new(constructor))),
            ..self
        }
    }

    fn chance(mut self, of: Trait, probability: f64) -> TensorSpec {
        self.chances[of as usize] = probability;
        self
    }

    /// Saves each case from searching the parameters by name.
    pub(crate) fn look_up(&mut self, names: &[String]) {
        let position = |size: &Size| {
            names
                .iter()
                .position(|name| matches!(size, Size::Named(wanted) if wanted == name))
        };
        self.positions =
            [&self.sizes, &self.steps].map(|sizes| sizes.iter().map(position).collect());
    }

    pub(crate) fn resolve(&self, parameters: &Parameters) -> Result<Resolved> {
        let rank = self
            .rank
            .as_ref()
            .map_or(Ok(self.sizes.len()), |rank| rank.get(parameters))?;
        ensure!(
            rank <= MAX_RANK,
            TooLarge,
            "it has {rank} axes, over the limit of {MAX_RANK}"
        );
        let numbers = |sizes: &[Size], positions: &[Option<usize>]| {
            let mut numbers = Axes::new();
            for (axis, size) in sizes.iter().enumerate().take(rank) {
                numbers.push(
                    match positions
                        .get(axis)
                        .and_then(|position| parameters.values.get((*position)?))
                    {
                        Some(&Value::Int(size @ 0..=0xffff_ffff)) => size as usize,
                        _ => size.get(parameters)?,
                    },
                );
            }
            numbers.resize(rank, 1);
            Result::<_>::Ok(numbers)
        };
        let (shape, steps) = (
            numbers(&self.sizes, &self.positions[0])?,
            numbers(&self.steps, &self.positions[1])?,
        );
        ensure!(
            !steps.contains(&0),
            InvalidInput,
            "its steps {steps:?} must be at least 1"
        );
        let dtype = match &self.dtype {
            Value::Alias(name) => parameters.get(name)?,
            value => value,
        };
        let &Value::DType(dtype) = dtype else {
            return Err(crate::error::invalid(format!("{dtype} is not a dtype")));
        };
        Ok(Resolved {
            shape,
            steps,
            dtype,
        })
    }

    /// The limit, if any, that a tensor of this shape and number of stored elements is outside.
    pub(crate) fn broken_limit(
        &self,
        shape: &[usize],
        stored: u128,
        dtype: DType,
        max_bytes: u64,
    ) -> Option<&'static str> {
        let elements = shape
            .iter()
            .fold(1u64, |count, &size| count.saturating_mul(size as u64));
        let too_large = stored.saturating_mul(dtype.size_in_bytes() as u128)
            > self
                .max_bytes
                .unwrap_or(max_bytes)
                .min(isize::MAX as u64)
                .into();
        too_large
            .then_some("byte limit")
            .or((!self.elements.contains(&elements)).then_some("element limits"))
    }

    /// Calls a custom constructor, and checks what it made.
    pub(crate) fn construct(
        &self,
        shape: &[usize],
        dtype: DType,
        parameters: &Parameters,
        key: Key,
    ) -> Result<Option<Storage>> {
        let Source::Custom(constructor) = &self.source else {
            return Ok(None);
        };
        let storage = constructor.0(&Request {
            shape,
            dtype,
            parameters,
            key,
        })
        .map_err(own_error)?;
        let (made, wanted) = (
            (storage.len(), storage.dtype()),
            (shape.iter().product::<usize>(), dtype),
        );
        ensure!(
            made == wanted,
            InvalidInput,
            "its constructor made {} {:?} for the shape {shape:?} of {dtype:?}",
            made.0,
            made.1
        );
        Ok(Some(storage))
    }
}
