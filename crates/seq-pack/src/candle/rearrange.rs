//! Moving a batch's rows: padding, selecting, joining, splitting and packing, and the way back.

use candle_core::{DType, Tensor};
use det_rng::Integer;

use super::arrangement::Arrangement;
use super::gather::{Run, flatten, gather};
use super::rows::{Field, Kind, in_field};
use super::{Packed, Pad, Rows};
use crate::error::ensure;
use crate::memory::check_room;
use crate::{Error, ErrorKind, Layout, Plan, Result};

/// The side of a row that padding goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// Before the tokens, as generation needs.
    Left,
    /// After the tokens.
    Right,
}

/// A row of one of several batches.
type Pick = (usize, usize);

impl Rows {
    /// The rows stacked as `[B, S, ...]`, where `S` is the longest.
    ///
    /// # Errors
    /// If the tensors cannot be made, as for each method here.
    pub fn pad(&self, side: Side) -> Result<Rows> {
        self.pad_to(self.lens().iter().copied().max().unwrap_or(0), side)
    }

    /// The rows stacked as `[B, width, ...]`.
    ///
    /// # Errors
    /// If a row is longer than that.
    pub fn pad_to(&self, width: usize, side: Side) -> Result<Rows> {
        self.take(
            0..self.len(),
            Arrangement::padded(self.lens(), width, side)?,
        )
    }

    /// The rows in the same places as `other`'s, holes and all: the inverse of any padding or packing of `other`.
    ///
    /// # Errors
    /// If the lengths differ.
    pub fn arrange_like(&self, other: &Rows) -> Result<Rows> {
        self.check_lens(other.lens(), "the other batch")?;
        self.take(0..self.len(), (*other.arrangement).clone())
    }

    /// These rows in this order, end to end; one may come twice. Any run of them is the inverse of [`Rows::concat`].
    ///
    /// # Errors
    /// If a row does not exist.
    pub fn select(&self, rows: &[impl Integer]) -> Result<Rows> {
        // A gather reads no source twice, so layer `k` has a copy of each row that comes more than `k` times.
        let (mut times, mut layers, mut picks) =
            (vec![0; self.len()], vec![Vec::new()], Vec::new());
        for &row in rows {
            let absent = || {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("there is no row {row:?} among {}", self.len()),
                )
            };
            let row: usize = row
                .try_into()
                .ok()
                .filter(|&row| row < self.len())
                .ok_or_else(absent)?;
            layers.resize(layers.len().max(times[row] + 1), Vec::new());
            picks.push((times[row], layers[times[row]].len()));
            layers[times[row]].push(row);
            times[row] += 1;
        }
        let end_to_end =
            |lens: Vec<usize>| Layout::new(&lens).map(|layout| Arrangement::packed(&layout));
        let copy = |rows: &[usize]| {
            self.take(
                rows.iter().copied(),
                end_to_end(rows.iter().map(|&row| self.lens()[row]).collect())?,
            )
        };
        if let [only] = &layers[..] {
            return copy(only);
        }
        let target = end_to_end(
            picks
                .iter()
                .map(|&(layer, place)| self.lens()[layers[layer][place]])
                .collect(),
        )?;
        let layers: Vec<Rows> = layers
            .iter()
            .map(|rows| copy(rows))
            .collect::<Result<_>>()?;
        assemble(&Vec::from_iter(&layers), &picks, target)
    }

    /// The rows of all the batches, end to end, however each was padded or packed.
    ///
    /// # Errors
    /// Unless they have the same fields, declared alike, with equal values in the shared ones.
    pub fn concat(batches: &[impl AsRef<Rows>]) -> Result<Rows> {
        let batches: Vec<&Rows> = batches.iter().map(AsRef::as_ref).collect();
        let lens: Vec<usize> = batches
            .iter()
            .flat_map(|batch| batch.lens())
            .copied()
            .collect();
        let Some(first) = batches.first() else {
            return Rows::new(&lens);
        };
        for (index, batch) in batches.iter().enumerate() {
            let (names, expected) = (batch.fields.keys(), first.fields.keys());
            ensure!(
                names.clone().eq(expected.clone()),
                Mismatch,
                "batch {index} has the fields {names:?}, but batch 0 has {expected:?}"
            );
            for ((name, field), expected) in batch.fields.iter().zip(first.fields.values()) {
                let alike = match (field.kind, expected.kind) {
                    (Kind::PerToken(a), Kind::PerToken(b))
                    | (Kind::PerRow(Some(a)), Kind::PerRow(Some(b))) => a.same_as(b),
                    (Kind::PerRow(None), Kind::PerRow(None)) => true,
                    (Kind::Shared, Kind::Shared) => same_values(&field.tensor, &expected.tensor)?,
                    _ => false,
                };
                ensure!(
                    alike,
                    Mismatch,
                    "the field {name:?} has another kind, pad value or shared value in batch {index} than in batch 0"
                );
            }
        }
        let picks = batches
            .iter()
            .enumerate()
            .flat_map(|(index, batch)| (0..batch.len()).map(move |row| (index, row)));
        assemble(
            &batches,
            &picks.collect::<Vec<_>>(),
            Arrangement::packed(&Layout::new(&lens)?),
        )
    }

    /// All the rows packed as `layout` says.
    ///
    /// # Errors
    /// If the layout has other lengths.
    pub fn pack_as(&self, layout: Layout) -> Result<Packed> {
        self.check_lens(layout.lens(), "the layout")?;
        Ok(Packed {
            rows: self.take(0..self.len(), Arrangement::packed(&layout))?,
            layout,
        })
    }

    /// Each part of `plan`, packed as `[T, ...]`. Every token is copied once.
    ///
    /// # Errors
    /// If the plan was made for other lengths.
    pub fn pack(&self, plan: &Plan) -> Result<Vec<Packed>> {
        self.each_part(plan, |part, rows| {
            let layout = plan.layout(part)?;
            Ok(Packed {
                rows: self.take(rows.iter().copied(), Arrangement::packed(&layout))?,
                layout,
            })
        })
    }

    /// The inverse of [`Rows::pack`], for a field or a model's output: one `[T, ...]` tensor for each part becomes one
    /// tensor in this batch's order and shape, with `pad` on its padding.
    ///
    /// # Errors
    /// If the plan was made for other lengths, or the outputs do not match its parts or each other.
    pub fn unpack(&self, plan: &Plan, outputs: &[Tensor], pad: impl Into<Pad>) -> Result<Tensor> {
        let parts = self.each_part(plan, |part, _| Ok(Arrangement::packed(&plan.layout(part)?)))?;
        self.restore(plan, &parts, outputs, pad.into())
    }

    /// Each part of `plan`, padded on the right to its own longest row, aligned. It keeps to the budget of a plan that
    /// is [counted padded](crate::Counting::Padded). A filler is one empty row, with zeros in its per-row fields.
    ///
    /// # Errors
    /// As [`Rows::pack`].
    pub fn split(&self, plan: &Plan) -> Result<Vec<Rows>> {
        self.each_part(plan, |_, rows| {
            self.take(rows.iter().copied(), padded_part(plan, rows)?)
        })
    }

    /// The inverse of [`Rows::split`], as [`Rows::unpack`] is of packing.
    ///
    /// # Errors
    /// As [`Rows::unpack`].
    pub fn unsplit(&self, plan: &Plan, outputs: &[Tensor], pad: impl Into<Pad>) -> Result<Tensor> {
        self.restore(
            plan,
            &self.each_part(plan, |_, rows| padded_part(plan, rows))?,
            outputs,
            pad.into(),
        )
    }

    fn each_part<T>(
        &self,
        plan: &Plan,
        make: impl Fn(usize, &[usize]) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.check_lens(plan.lens(), "the plan")?;
        // Fillers can be many, and each owns a few small tensors.
        check_room(plan.len() as u64, 512 * (1 + self.fields.len()))?;
        let mut parts = Vec::with_capacity(plan.len());
        for (part, rows) in plan.iter().enumerate() {
            parts.push(make(part, rows)?);
        }
        Ok(parts)
    }

    fn restore(
        &self,
        plan: &Plan,
        parts: &[Arrangement],
        outputs: &[Tensor],
        pad: Pad,
    ) -> Result<Tensor> {
        let picks = plan.picks(outputs)?;
        let flat =
            |(part, output)| Arrangement::flatten(&parts[part], output, &format!("output {part}"));
        let outputs: Vec<Tensor> = outputs
            .iter()
            .enumerate()
            .map(flat)
            .collect::<Result<_>>()?;
        let runs = self.arrangement.runs(0, |row| {
            (picks[row].0, parts[picks[row].0].row(picks[row].1))
        });
        gather(&outputs, runs, &self.arrangement.leading, pad)
    }

    fn take(&self, rows: impl Iterator<Item = usize>, target: Arrangement) -> Result<Rows> {
        assemble(
            &[self],
            &rows.map(|row| (0, row)).collect::<Vec<_>>(),
            target,
        )
    }

    pub(super) fn check_lens(&self, lens: &[usize], what: &str) -> Result<()> {
        ensure!(
            lens.len() == self.len(),
            Mismatch,
            "{what} has {} rows, but the batch has {}",
            lens.len(),
            self.len()
        );
        for (row, (theirs, ours)) in lens.iter().zip(self.lens()).enumerate() {
            ensure!(
                theirs == ours,
                Mismatch,
                "row {row} has {ours} tokens, but {theirs} in {what}"
            );
        }
        Ok(())
    }
}

impl Plan {
    /// Joins one `[rows, ...]` output for each part, such as scores, into one `[B, ...]` tensor in the batch's order.
    /// A filler's output may have no rows or one, which is left out.
    ///
    /// # Errors
    /// If the outputs do not match the parts or each other.
    pub fn restore_rows(&self, outputs: &[Tensor]) -> Result<Tensor> {
        let picks = self.picks(outputs)?;
        let flat = |(part, (rows, output)): (usize, (&[usize], &Tensor))| {
            let count = rows.len().max(output.dims().starts_with(&[1]).into());
            flatten(output, &[count], &format!("output {part}"))
        };
        let outputs: Vec<Tensor> = self
            .iter()
            .zip(outputs)
            .enumerate()
            .map(flat)
            .collect::<Result<_>>()?;
        gather(&outputs, row_runs(&picks), &[picks.len()], Pad::ZERO)
    }

    /// For each row, its part and its place there.
    fn picks(&self, outputs: &[Tensor]) -> Result<Vec<Pick>> {
        ensure!(
            outputs.len() == self.len(),
            Mismatch,
            "there are {} outputs for {} parts",
            outputs.len(),
            self.len()
        );
        self.restore(
            self.iter()
                .enumerate()
                .flat_map(|(part, rows)| (0..rows.len()).map(move |row| (part, row))),
        )
    }
}

fn padded_part(plan: &Plan, rows: &[usize]) -> Result<Arrangement> {
    let mut lens: Vec<usize> = rows.iter().map(|&row| plan.lens()[row]).collect();
    lens.resize(rows.len().max(1), 0);
    Arrangement::padded(&lens, plan.width(rows), Side::Right)
}

fn row_runs(picks: &[Pick]) -> Vec<Run> {
    picks
        .iter()
        .enumerate()
        .map(|(to, &(source, from))| Run {
            source,
            from,
            to,
            len: 1,
        })
        .collect()
}

/// The picked rows of `batches`, which have the same fields, as `target` arranges them. Rows past the picks are empty.
fn assemble(batches: &[&Rows], picks: &[Pick], target: Arrangement) -> Result<Rows> {
    let origin = |row| {
        picks.get(row).map_or((0, &[][..]), |&(batch, row)| {
            (batch, batches[batch].arrangement.row(row))
        })
    };
    let token_runs = target.runs(0, origin);
    let mut rows = Rows::arranged(target, batches[0].device.clone());
    for (name, Field { tensor, kind }) in &batches[0].fields {
        let tensors = batches.iter().map(|batch| &batch.fields[name].tensor);
        let tensor = match *kind {
            Kind::Shared => Ok(tensor.clone()),
            Kind::PerToken(pad) => {
                let flat = tensors
                    .zip(batches)
                    .map(|(tensor, batch)| batch.arrangement.flatten(tensor, name));
                gather(
                    &flat.collect::<Result<Vec<_>>>()?,
                    token_runs.clone(),
                    &rows.arrangement.leading,
                    pad,
                )
            }
            Kind::PerRow(pad) => {
                let mut tensors: Vec<Tensor> = tensors.cloned().collect();
                pad.map_or(Ok(()), |pad| pad_trailing_axes(&mut tensors, pad))?;
                gather(&tensors, row_runs(picks), &[rows.len()], Pad::ZERO)
            }
        };
        rows.fields.insert(
            name.clone(),
            Field {
                tensor: tensor.map_err(in_field(name))?,
                kind: *kind,
            },
        );
    }
    Ok(rows)
}

/// Pads the end of every axis but the first to the largest size that any of the tensors has there.
fn pad_trailing_axes(tensors: &mut [Tensor], pad: Pad) -> Result<()> {
    for axis in 1..tensors.iter().map(Tensor::rank).min().unwrap_or(0) {
        let size = tensors
            .iter()
            .map(|tensor| tensor.dims()[axis])
            .max()
            .unwrap_or(0);
        for tensor in tensors
            .iter_mut()
            .filter(|tensor| tensor.dims()[axis] < size)
        {
            let len = tensor.dims()[axis];
            let turned = flatten(&tensor.transpose(0, axis)?, &[len], "the field")?;
            let padded = gather(
                &[turned],
                vec![Run {
                    source: 0,
                    from: 0,
                    to: 0,
                    len,
                }],
                &[size],
                pad,
            )?;
            *tensor = flatten(
                &padded.transpose(0, axis)?,
                &tensor.dims()[..1],
                "the field",
            )?;
        }
    }
    Ok(())
}

fn same_values(a: &Tensor, b: &Tensor) -> Result<bool> {
    let comparable =
        a.dims() == b.dims() && a.dtype() == b.dtype() && a.device().same_device(b.device());
    if !comparable || a.id() == b.id() || a.elem_count() == 0 {
        return Ok(comparable);
    }
    let both_nan = (a.ne(a)? * b.ne(b)?)?;
    Ok(a.eq(b)?
        .maximum(&both_nan)?
        .to_dtype(DType::U32)?
        .min_all()?
        .to_scalar::<u32>()?
        == 1)
}
