//! A batch of rows with named fields.
//!
//! A [`Rows`] is an [`Arrangement`], which says where each row's tokens lie, and some [`Fields`].
//! All its methods are in this file: first those that build one, then those that read it, and then
//! those that move its rows. The work is done in the modules below.

mod assemble;
mod concat;
mod divide;
mod fields;
mod mask;
mod packed;
mod parts;
mod ragged;
mod select;

pub use packed::Packed;

use std::sync::Arc;

use candle_core::{Device, Tensor, WithDType};
use det_rng::Integer;

use super::tensor::{flatten, reshape};
use super::{Pad, arranged};
use crate::layout::indexing::arrangement::{Arrangement, Side};
use crate::{Layout, Length, Plan, Result};
use fields::{Fields, Kind, in_field, the_field};

/// A batch of rows with named fields, padded (`[B, S, ...]`) or end to end (`[T, ...]`).
///
/// You declare each field as [per token](Rows::per_token), [per row](Rows::per_row) or
/// [shared](Rows::shared); nothing is guessed from a shape. Fields may have any dtype that candle
/// can index, any trailing axes and any layout. Gradients flow through every operation, and on a
/// GPU the fields stay there. Clones share the tensors.
///
/// One backward pass through all the parts or samples of a batch takes time in proportion to the
/// batch. A pass for each part makes a gradient of the whole field each time.
///
/// ```
/// use seq_pack::candle_core::{Device, Tensor};
/// use seq_pack::{Rows, Side};
///
/// let rows = Rows::from_lists("input_ids", &[vec![1i64, 2, 3], vec![4, 5]], 0, &Device::Cpu)?
///     .per_row("reward", &Tensor::new(&[0.5f32, 1.0], &Device::Cpu)?)?;
/// assert_eq!(rows.next_tokens("input_ids", -100)?.to_vec1::<i64>()?, [2, 3, -100, 5, -100]);
///
/// let padded = rows.pad(Side::Left)?;
/// assert_eq!(padded.field("input_ids")?.to_vec2::<i64>()?, [[1, 2, 3], [0, 4, 5]]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Rows {
    arrangement: Arc<Arrangement>,
    fields: Fields,
    /// Of the mask, or of the first per-token field. `None` until there is either.
    device: Option<Device>,
}

impl Rows {
    /// Rows of these lengths, end to end, with no fields yet. Per-token fields are `[T, ...]`.
    ///
    /// # Errors
    /// As [`Layout::new`].
    pub fn new(lens: &[impl Length]) -> Result<Rows> {
        Ok(Rows::without_fields(Arrangement::end_to_end(lens)?, None))
    }

    /// The rows of a padded batch, with no fields yet. A token is wherever the `[B, S]` mask is 1,
    /// so padding may be on the left, on the right or in holes. Per-token fields are `[B, S, ...]`.
    /// Only the mask is read by the host.
    ///
    /// # Errors
    /// If the mask does not have two axes, or holds anything but 0 and 1, as an additive mask does.
    pub fn from_mask(mask: &Tensor) -> Result<Rows> {
        let device = mask.device().clone();
        Ok(Rows::without_fields(mask::read(mask)?, Some(device)))
    }

    /// Rows whose lengths and first field come from one `[len, ...]` tensor for each.
    ///
    /// # Errors
    /// As [`Rows::per_token_from_samples`].
    pub fn from_samples(name: &str, samples: &[Tensor], pad: impl Into<Pad>) -> Result<Rows> {
        Rows::new(&ragged::sample_lens(samples))?.per_token_from_samples(name, samples, pad)
    }

    /// Rows whose lengths and first field come from plain lists. There may be none.
    ///
    /// # Errors
    /// As [`Rows::new`] and [`Rows::per_token`].
    pub fn from_lists<T: WithDType>(
        name: &str,
        samples: &[impl AsRef<[T]>],
        pad: impl Into<Pad>,
        device: &Device,
    ) -> Result<Rows> {
        // Lists have no device of their own, so the rows get theirs before the field is added.
        let arrangement = Arrangement::end_to_end(&ragged::list_lens(samples))?;
        let rows = Rows::without_fields(arrangement, Some(device.clone()));
        rows.per_token_from_lists(name, samples, pad)
    }

    /// Adds a field with an entry for each place, of any trailing axes, and the value that new
    /// padding gets in it. Position ids are a field like any other; permute three-channel ones to
    /// `[B, S, 3]`.
    ///
    /// # Errors
    /// If the name is taken, the shape does not start with these rows' `[B, S]` or `[T]`, or the
    /// dtype cannot hold `pad`.
    pub fn per_token(mut self, name: &str, tensor: &Tensor, pad: impl Into<Pad>) -> Result<Rows> {
        let pad = pad.into();
        pad.check(tensor.dtype()).map_err(in_field(name))?;

        // Flattening checks the shape. It also makes the field contiguous, once for all its parts.
        let flat = flatten(tensor, self.arrangement.leading(), &the_field(name))?;
        let tensor = reshape(&flat, tensor.dims())?;
        if self.device.is_none() {
            self.device = Some(tensor.device().clone());
        }
        self.with_field(name, tensor, Kind::PerToken(pad))
    }

    /// Adds a per-token field from one `[len, ...]` tensor for each row.
    ///
    /// # Errors
    /// If there are no samples, a sample's length is not its row's, or as [`Rows::per_token`].
    pub fn per_token_from_samples(
        self,
        name: &str,
        samples: &[Tensor],
        pad: impl Into<Pad>,
    ) -> Result<Rows> {
        let pad = pad.into();
        let tensor = ragged::join_samples(name, samples, &self.arrangement, pad)?;
        self.per_token(name, &tensor, pad)
    }

    /// Adds a per-token field from one plain list for each row, on
    /// [these rows' device](Rows::device).
    ///
    /// # Errors
    /// If a list's length is not its row's, or as [`Rows::per_token`].
    pub fn per_token_from_lists<T: WithDType>(
        self,
        name: &str,
        samples: &[impl AsRef<[T]>],
        pad: impl Into<Pad>,
    ) -> Result<Rows> {
        let pad = pad.into();
        let tensor = ragged::join_lists(name, samples, &self.arrangement, pad, self.device())?;
        self.per_token(name, &tensor, pad)
    }

    /// Adds a `[B, ...]` field with an entry for each row, such as a reward. It follows its rows
    /// everywhere.
    ///
    /// # Errors
    /// If the name is taken, or the first axis is not the number of rows.
    pub fn per_row(self, name: &str, tensor: &Tensor) -> Result<Rows> {
        // With one leading axis the shape stays as it is. This checks it, and makes it contiguous.
        let tensor = flatten(tensor, &[self.len()], &the_field(name))?;
        self.with_field(name, tensor, Kind::PerRow)
    }

    /// As [`Rows::per_row`], for a field whose other axes differ between batches: [`Rows::concat`]
    /// pads their ends.
    ///
    /// # Errors
    /// As [`Rows::per_row`], or if the dtype cannot hold `pad`.
    pub fn per_row_padded(self, name: &str, tensor: &Tensor, pad: impl Into<Pad>) -> Result<Rows> {
        let pad = pad.into();
        pad.check(tensor.dtype()).map_err(in_field(name))?;
        let tensor = flatten(tensor, &[self.len()], &the_field(name))?;
        self.with_field(name, tensor, Kind::PerRowPadded(pad))
    }

    /// Adds a field that every part of the batch gets whole.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn shared(self, name: &str, tensor: &Tensor) -> Result<Rows> {
        self.with_field(name, tensor.clone(), Kind::Shared)
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.lens().len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.lens().is_empty()
    }

    /// The real tokens in each row.
    pub fn lens(&self) -> &[usize] {
        self.arrangement.lens()
    }

    /// The fields, in the order of their names.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        let fields = self.fields.iter();
        fields.map(|(name, field)| (name, &field.tensor))
    }

    /// A field.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn field(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.fields.get(name)?.tensor)
    }

    /// A per-token field as one `[len, ...]` tensor for each row: the inverse of
    /// [`Rows::per_token_from_samples`].
    ///
    /// # Errors
    /// If there is no per-token field of that name.
    pub fn samples(&self, name: &str) -> Result<Vec<Tensor>> {
        arranged::samples(self.token_field(name)?, &self.arrangement)
    }

    /// A per-token field moved back by one token within each row, with `ignore` at each row's last
    /// token and on padding.
    ///
    /// # Errors
    /// If there is no per-token field of that name, or its dtype cannot hold `ignore`.
    pub fn next_tokens(&self, name: &str, ignore: impl Into<Pad>) -> Result<Tensor> {
        let tensor = self.token_field(name)?;
        arranged::next_tokens(tensor, &self.arrangement, ignore.into()).map_err(in_field(name))
    }

    /// The sum over each row's tokens of `values`, which are reals of `[T, ...]` or `[B, S, ...]`:
    /// `[B, ...]`, with gradients. What the padding holds changes nothing. The sums are taken in
    /// `F64`, and returned in `F32`, or in `F64` if the values are.
    ///
    /// ```
    /// use seq_pack::Rows;
    /// use seq_pack::candle_core::{Device, Tensor};
    ///
    /// let values = Tensor::new(&[1f32, 2., 3., 10., 20.], &Device::Cpu)?;
    /// let sums = Rows::new(&[3, 0, 2])?.sum_by_row(&values)?;
    /// assert_eq!(sums.to_vec1::<f32>()?, [6., 0., 30.]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the values are integers, or do not start with this batch's leading axes.
    pub fn sum_by_row(&self, values: &Tensor) -> Result<Tensor> {
        arranged::sum_by_row(values, &self.arrangement)
    }

    /// 1 on tokens and 0 on padding, as `U8`.
    ///
    /// # Errors
    /// If the tensor cannot be made.
    pub fn mask(&self) -> Result<Tensor> {
        self.per_place(|_, _| 1u8)
    }

    /// Each token's position among its row's tokens, and 0 on padding, as `U32`.
    ///
    /// # Errors
    /// If the tensor cannot be made.
    pub fn positions(&self) -> Result<Tensor> {
        self.per_place(|_, position| position as u32)
    }

    /// Each token's row, counted from 1, and 0 on padding, as `U32`.
    ///
    /// # Errors
    /// If the tensor cannot be made.
    pub fn segment_ids(&self) -> Result<Tensor> {
        self.per_place(|row, _| row as u32 + 1)
    }

    /// The device of the mask, or else of the first per-token field, or else the CPU.
    pub fn device(&self) -> &Device {
        self.device.as_ref().unwrap_or(&Device::Cpu)
    }

    /// The rows stacked as `[B, S, ...]`, where `S` is the longest.
    ///
    /// # Errors
    /// If the tensors cannot be made, as for each of the methods that move rows.
    pub fn pad(&self, side: Side) -> Result<Rows> {
        let longest = self.lens().iter().copied().max().unwrap_or(0);
        self.pad_to(longest, side)
    }

    /// The rows stacked as `[B, width, ...]`.
    ///
    /// # Errors
    /// If a row is longer than that.
    pub fn pad_to(&self, width: usize, side: Side) -> Result<Rows> {
        let target = Arrangement::padded(self.lens(), width, side)?;
        assemble::take(self, 0..self.len(), target)
    }

    /// The rows in the same places as `other`'s, holes and all: the inverse of any padding or
    /// packing of `other`.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn arrange_like(&self, other: &Rows) -> Result<Rows> {
        let lens = other.lens();
        self.arrangement.check_lens(lens, "the other batch")?;
        assemble::take(self, 0..self.len(), other.arrangement().clone())
    }

    /// These rows in this order, end to end; one may come twice. Selecting the rows that came from
    /// one batch undoes [`Rows::concat`].
    ///
    /// # Errors
    /// If a row does not exist.
    pub fn select(&self, rows: &[impl Integer]) -> Result<Rows> {
        select::select(self, rows)
    }

    /// The rows of all the batches, end to end, however each was padded or packed.
    ///
    /// # Errors
    /// Unless they have the same fields, declared alike, with equal values in the shared ones.
    pub fn concat(batches: &[impl AsRef<Rows>]) -> Result<Rows> {
        let batches: Vec<&Rows> = batches.iter().map(AsRef::as_ref).collect();
        concat::concat(&batches)
    }

    /// All the rows packed as `layout` says.
    ///
    /// # Errors
    /// If the layout has other lengths.
    pub fn pack_as(&self, layout: Layout) -> Result<Packed> {
        self.arrangement.check_lens(layout.lens(), "the layout")?;
        let rows = assemble::take(self, 0..self.len(), Arrangement::packed(&layout))?;
        Ok(Packed { rows, layout })
    }

    /// Each part of `plan`, packed as `[T, ...]`. Every token is copied once.
    ///
    /// ```
    /// use seq_pack::candle_core::{Device, Tensor};
    /// use seq_pack::{Rows, Splitter};
    ///
    /// let mask = Tensor::new(&[[0u8, 1], [1, 1], [1, 0]], &Device::Cpu)?;
    /// let ids = Tensor::new(&[[0u32, 1], [2, 3], [4, 0]], &Device::Cpu)?;
    /// let rows = Rows::from_mask(&mask)?.per_token("ids", &ids, 0)?;
    ///
    /// let plan = Splitter::new(2).plan(rows.lens())?;
    /// let parts = rows.pack(&plan)?;
    /// let outputs = [parts[0].field("ids")?.clone(), parts[1].field("ids")?.clone()];
    /// assert_eq!(outputs[0].to_vec1::<u32>()?, [1, 4]);
    ///
    /// let restored = rows.unpack(&plan, &outputs, 9)?;
    /// assert_eq!(restored.to_vec2::<u32>()?, [[9, 1], [2, 3], [4, 9]]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the plan was made for other lengths.
    pub fn pack(&self, plan: &Plan) -> Result<Vec<Packed>> {
        parts::pack(self, plan)
    }

    /// The inverse of [`Rows::pack`], for a field or a model's output: one `[T, ...]` tensor for
    /// each part becomes one tensor in this batch's order and shape, with `pad` on its padding.
    ///
    /// # Errors
    /// If the plan was made for other lengths, or the outputs do not match its parts or each other.
    pub fn unpack(&self, plan: &Plan, outputs: &[Tensor], pad: impl Into<Pad>) -> Result<Tensor> {
        parts::unpack(self, plan, outputs, pad.into())
    }

    /// Each part of `plan`, padded on the right to its own longest row, aligned. It keeps to the
    /// budget of a plan that is [counted padded](crate::Counting::Padded). A filler is one empty
    /// row, with zeros in its per-row fields.
    ///
    /// # Errors
    /// As [`Rows::pack`].
    pub fn split(&self, plan: &Plan) -> Result<Vec<Rows>> {
        parts::split(self, plan)
    }

    /// The inverse of [`Rows::split`], as [`Rows::unpack`] is of packing.
    ///
    /// # Errors
    /// As [`Rows::unpack`].
    pub fn unsplit(&self, plan: &Plan, outputs: &[Tensor], pad: impl Into<Pad>) -> Result<Tensor> {
        parts::unsplit(self, plan, outputs, pad.into())
    }

    pub(super) fn arrangement(&self) -> &Arrangement {
        &self.arrangement
    }

    /// As [`Rows::field`], for one that has to be per token.
    pub(super) fn token_field(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.fields.get_per_token(name)?.tensor)
    }

    fn without_fields(arrangement: Arrangement, device: Option<Device>) -> Rows {
        Rows {
            arrangement: Arc::new(arrangement),
            fields: Fields::default(),
            device,
        }
    }

    fn with_field(mut self, name: &str, tensor: Tensor, kind: Kind) -> Result<Rows> {
        self.fields.add(name, tensor, kind)?;
        Ok(self)
    }

    /// A tensor of `value(row, position)` on the tokens, and zero on the padding.
    fn per_place<T: WithDType>(&self, value: impl Fn(usize, usize) -> T) -> Result<Tensor> {
        arranged::per_place(&self.arrangement, self.device(), value)
    }
}

impl AsRef<Rows> for Rows {
    fn as_ref(&self) -> &Rows {
        self
    }
}
