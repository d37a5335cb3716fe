//! A batch of named fields: building and reading one.

use std::collections::BTreeMap;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor, WithDType};

use super::Pad;
use super::arrangement::Arrangement;
use super::gather::{flatten, gather};
use crate::error::ensure;
use crate::{Error, ErrorKind, Layout, Length, Result};

/// A batch of rows with named fields, padded (`[B, S, ...]`) or end to end (`[T, ...]`).
///
/// You declare each field as [per token](Rows::per_token), [per row](Rows::per_row) or [shared](Rows::shared); nothing
/// is guessed from a shape. Fields may have any dtype that candle can index, any trailing axes and any layout.
/// Gradients flow through every operation, and on a GPU the fields stay there. Clones share the tensors.
///
/// ```
/// use seq_pack::{Rows, Side, candle_core::{Device, Tensor}};
///
/// let rows = Rows::from_lists("input_ids", &[vec![1i64, 2, 3], vec![4, 5]], 0, &Device::Cpu)?
///     .per_row("reward", &Tensor::new(&[0.5f32, 1.0], &Device::Cpu)?)?;
/// assert_eq!(rows.next_tokens("input_ids", -100)?.to_vec1::<i64>()?, [2, 3, -100, 5, -100]);
/// assert_eq!(rows.pad(Side::Left)?.field("input_ids")?.to_vec2::<i64>()?, [[1, 2, 3], [0, 4, 5]]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Rows {
    pub(super) arrangement: Arc<Arrangement>,
    pub(super) fields: BTreeMap<String, Field>,
    /// Of the mask, or of the first per-token field.
    pub(super) device: Option<Device>,
}

#[derive(Debug, Clone)]
pub(super) struct Field {
    pub(super) tensor: Tensor,
    pub(super) kind: Kind,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Kind {
    PerToken(Pad),
    /// With a pad value if the other axes may differ between batches.
    PerRow(Option<Pad>),
    Shared,
}

impl Rows {
    /// Rows of these lengths, end to end, with no fields yet. Per-token fields are `[T, ...]`.
    ///
    /// # Errors
    /// As [`Layout::new`].
    pub fn new(lens: &[impl Length]) -> Result<Rows> {
        Ok(Rows::arranged(
            Arrangement::packed(&Layout::new(lens)?),
            None,
        ))
    }

    /// The rows of a padded batch, with no fields yet. A token is wherever the `[B, S]` mask is 1, so padding may be on
    /// the left, on the right or in holes. Per-token fields are `[B, S, ...]`. Only the mask is read by the host.
    ///
    /// # Errors
    /// If the mask does not have two axes, or holds anything but 0 and 1, as an additive mask does.
    pub fn from_mask(mask: &Tensor) -> Result<Rows> {
        ensure!(
            mask.rank() == 2,
            Mismatch,
            "the mask has the shape {:?}, not [rows, width]",
            mask.dims()
        );
        let ((rows, width), flat) = (mask.dims2()?, flatten(mask, mask.dims(), "the mask")?);
        let bits = match mask.dtype() {
            DType::U8 => bits::<u8>(&flat),
            DType::I64 => bits::<i64>(&flat),
            _ => bits::<f64>(&flat.to_device(&Device::Cpu)?.to_dtype(DType::F64)?),
        }?;
        if bits.iter().fold(0, |any, bit| any | bit) > 1 {
            let at = bits.iter().take_while(|&&bit| bit <= 1).count();
            let value = flat
                .get(at)?
                .to_device(&Device::Cpu)?
                .to_dtype(DType::F64)?
                .to_scalar::<f64>()?;
            let message = format!(
                "the mask holds {value} in row {} at {}, but must be 0 or 1",
                at / width,
                at % width
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Rows::arranged(
            Arrangement::masked(&bits, rows, width)?,
            Some(mask.device().clone()),
        ))
    }

    /// Rows whose lengths and first field come from one `[len, ...]` tensor for each.
    ///
    /// # Errors
    /// As [`Rows::per_token_from_samples`].
    pub fn from_samples(name: &str, samples: &[Tensor], pad: impl Into<Pad>) -> Result<Rows> {
        let lens: Vec<usize> = samples
            .iter()
            .map(|sample| sample.dims().first().copied().unwrap_or(0))
            .collect();
        Rows::new(&lens)?.per_token_from_samples(name, samples, pad)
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
        let lens = Vec::from_iter(samples.iter().map(|sample| sample.as_ref().len()));
        Rows {
            device: Some(device.clone()),
            ..Rows::new(&lens)?
        }
        .per_token_from_lists(name, samples, pad)
    }

    /// Adds a field with an entry for each place, of any trailing axes, and the value that new padding gets in it.
    /// Position ids are a field like any other; permute three-channel ones to `[B, S, 3]`.
    ///
    /// # Errors
    /// If the name is taken, the shape does not start with these rows' `[B, S]` or `[T]`, or the dtype cannot hold
    /// `pad`.
    pub fn per_token(mut self, name: &str, tensor: &Tensor, pad: impl Into<Pad>) -> Result<Rows> {
        let kind = Kind::PerToken(pad.into().check(tensor.dtype()).map_err(in_field(name))?);
        let tensor = self
            .arrangement
            .flatten(tensor, &format!("the field {name:?}"))?
            .reshape(tensor.shape())?;
        self.device.get_or_insert_with(|| tensor.device().clone());
        self.with(name, tensor, kind)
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
        let (pad, count) = (pad.into(), samples.len());
        ensure!(
            count == self.len(),
            Mismatch,
            "the field {name:?} has {count} samples for {} rows",
            self.len()
        );
        let flat = |(row, sample)| {
            flatten(
                sample,
                &self.lens()[row..=row],
                &format!("sample {row} of the field {name:?}"),
            )
        };
        let samples: Vec<Tensor> = samples
            .iter()
            .enumerate()
            .map(flat)
            .collect::<Result<_>>()?;
        let spans: Vec<_> = self.lens().iter().map(|&len| 0..len).collect();
        let runs = self.arrangement.runs(0, |row| (row, &spans[row..=row]));
        let tensor =
            gather(&samples, runs, &self.arrangement.leading, pad).map_err(in_field(name))?;
        self.per_token(name, &tensor, pad)
    }

    /// Adds a per-token field from one plain list for each row, on [these rows' device](Rows::device).
    ///
    /// # Errors
    /// If a list's length is not its row's, or as [`Rows::per_token`].
    pub fn per_token_from_lists<T: WithDType>(
        self,
        name: &str,
        samples: &[impl AsRef<[T]>],
        pad: impl Into<Pad>,
    ) -> Result<Rows> {
        let (samples, pad): (Vec<&[T]>, _) =
            (samples.iter().map(AsRef::as_ref).collect(), pad.into());
        let lens = Vec::from_iter(samples.iter().map(|sample| sample.len()));
        self.check_lens(&lens, &format!("the field {name:?}"))?;
        let joined = Arrangement::packed(&Layout::new(&lens)?);
        let mut tensor = Tensor::from_vec(samples.concat(), &joined.leading[..], self.device())?;
        if self.arrangement.leading != joined.leading {
            tensor = self
                .arrangement
                .take(&joined, &tensor, 0, pad)
                .map_err(in_field(name))?;
        }
        self.per_token(name, &tensor, pad)
    }

    /// Adds a `[B, ...]` field with an entry for each row, such as a reward. It follows its rows everywhere.
    ///
    /// # Errors
    /// If the name is taken, or the first axis is not the number of rows.
    pub fn per_row(self, name: &str, tensor: &Tensor) -> Result<Rows> {
        let tensor = flatten(tensor, &[self.len()], &format!("the field {name:?}"))?;
        self.with(name, tensor, Kind::PerRow(None))
    }

    /// As [`Rows::per_row`], for a field whose other axes differ between batches: [`Rows::concat`] pads their ends.
    ///
    /// # Errors
    /// As [`Rows::per_row`], or if the dtype cannot hold `pad`.
    pub fn per_row_padded(self, name: &str, tensor: &Tensor, pad: impl Into<Pad>) -> Result<Rows> {
        let kind = Kind::PerRow(Some(
            pad.into().check(tensor.dtype()).map_err(in_field(name))?,
        ));
        let tensor = flatten(tensor, &[self.len()], &format!("the field {name:?}"))?;
        self.with(name, tensor, kind)
    }

    /// Adds a field that every part of the batch gets whole.
    ///
    /// # Errors
    /// If the name is taken.
    pub fn shared(self, name: &str, tensor: &Tensor) -> Result<Rows> {
        self.with(name, tensor.clone(), Kind::Shared)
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
        &self.arrangement.lens
    }

    /// The fields, in the order of their names.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Tensor)> {
        self.fields
            .iter()
            .map(|(name, field)| (name.as_str(), &field.tensor))
    }

    /// A field.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn field(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.entry(name)?.tensor)
    }

    /// A per-token field as one `[len, ...]` tensor for each row: the inverse of [`Rows::per_token_from_samples`].
    ///
    /// # Errors
    /// If there is no per-token field of that name.
    pub fn samples(&self, name: &str) -> Result<Vec<Tensor>> {
        self.arrangement.samples(self.token_field(name)?)
    }

    /// A per-token field moved back by one token within each row, with `ignore` at each row's last token and on
    /// padding.
    ///
    /// # Errors
    /// If there is no per-token field of that name, or its dtype cannot hold `ignore`.
    pub fn next_tokens(&self, name: &str, ignore: impl Into<Pad>) -> Result<Tensor> {
        self.arrangement
            .take(&self.arrangement, self.token_field(name)?, 1, ignore.into())
            .map_err(in_field(name))
    }

    /// 1 on tokens and 0 on padding, as `U8`.
    ///
    /// # Errors
    /// If the tensor cannot be made.
    pub fn mask(&self) -> Result<Tensor> {
        self.arrangement.tabulate(self.device(), |_, _| 1u8)
    }

    /// Each token's position among its row's tokens, and 0 on padding, as `U32`.
    ///
    /// # Errors
    /// If the tensor cannot be made.
    pub fn positions(&self) -> Result<Tensor> {
        self.arrangement
            .tabulate(self.device(), |_, position| position as u32)
    }

    /// Each token's row, counted from 1, and 0 on padding, as `U32`.
    ///
    /// # Errors
    /// If the tensor cannot be made.
    pub fn segment_ids(&self) -> Result<Tensor> {
        self.arrangement
            .tabulate(self.device(), |row, _| row as u32 + 1)
    }

    /// The device of the mask, or else of the first per-token field, or else the CPU.
    pub fn device(&self) -> &Device {
        self.device.as_ref().unwrap_or(&Device::Cpu)
    }

    pub(super) fn arranged(arrangement: Arrangement, device: Option<Device>) -> Rows {
        Rows {
            arrangement: Arc::new(arrangement),
            fields: BTreeMap::new(),
            device,
        }
    }

    pub(super) fn entry(&self, name: &str) -> Result<&Field> {
        let message = || format!("there is no field {name:?} among {:?}", self.fields.keys());
        self.fields
            .get(name)
            .ok_or_else(|| Error::new(ErrorKind::InvalidInput, message()))
    }

    pub(super) fn token_field(&self, name: &str) -> Result<&Tensor> {
        let field = self.entry(name)?;
        ensure!(
            matches!(field.kind, Kind::PerToken(_)),
            InvalidInput,
            "the field {name:?} is not per token"
        );
        Ok(&field.tensor)
    }

    fn with(mut self, name: &str, tensor: Tensor, kind: Kind) -> Result<Rows> {
        let earlier = self.fields.insert(name.into(), Field { tensor, kind });
        ensure!(
            earlier.is_none(),
            InvalidInput,
            "there is a field {name:?} already"
        );
        Ok(self)
    }
}

impl AsRef<Rows> for Rows {
    fn as_ref(&self) -> &Rows {
        self
    }
}

pub(super) fn in_field(name: &str) -> impl Fn(Error) -> Error {
    move |error| Error::new(error.kind(), format!("the field {name:?}: {error}"))
}

/// A flat mask's values as 0, 1, or 2 for anything else.
fn bits<T: WithDType>(mask: &Tensor) -> Result<Vec<u8>> {
    Ok(mask
        .to_vec1::<T>()?
        .iter()
        .map(|&value| {
            if value == T::one() {
                1
            } else {
                2 * u8::from(value != T::zero())
            }
        })
        .collect())
}
