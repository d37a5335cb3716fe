//! Where each row's tokens lie in a tensor, packed or padded.

use std::ops::Range;

use candle_core::{Device, Tensor, WithDType};

use super::gather::{Run, flatten, gather, product};
use super::{Pad, Side};
use crate::error::ensure;
use crate::memory::reserve;
use crate::{Layout, Result};

/// A row's places, counted over the leading axes together. Holes in a mask make it several spans.
pub(super) type Spans = [Range<usize>];

#[derive(Debug, Clone)]
pub(super) struct Arrangement {
    /// `[T]` or `[B, S]`.
    pub(super) leading: Vec<usize>,
    pub(super) lens: Vec<usize>,
    spans: Vec<Range<usize>>,
    /// Where each row starts in `spans`, and then its length.
    offsets: Vec<usize>,
}

impl Arrangement {
    fn of_spans(leading: Vec<usize>, spans: Vec<Range<usize>>) -> Arrangement {
        Arrangement {
            leading,
            lens: spans.iter().map(Range::len).collect(),
            offsets: (0..=spans.len()).collect(),
            spans,
        }
    }

    pub(super) fn packed(layout: &Layout) -> Arrangement {
        Arrangement::of_spans(vec![layout.total()], layout.spans().collect())
    }

    pub(super) fn padded(lens: &[usize], width: usize, side: Side) -> Result<Arrangement> {
        product(&[lens.len(), width])?;
        let span = |(row, &len): (usize, &usize)| {
            ensure!(
                len <= width,
                TooLong,
                "row {row} has {len} tokens, over the width of {width}"
            );
            let start = row * width + if side == Side::Left { width - len } else { 0 };
            Ok(start..start + len)
        };
        Ok(Arrangement::of_spans(
            vec![lens.len(), width],
            lens.iter().enumerate().map(span).collect::<Result<_>>()?,
        ))
    }

    /// `mask` holds 0 or 1 for each place of `rows` rows of `width`.
    pub(super) fn masked(mask: &[u8], rows: usize, width: usize) -> Result<Arrangement> {
        let mut arrangement = Arrangement {
            lens: reserve(rows as u64)?,
            ..Arrangement::of_spans(vec![rows, width], Vec::new())
        };
        for row in 0..rows {
            let (mut at, end, mut len) = (row * width, (row + 1) * width, 0);
            while at < end {
                let start = at + run_of(0, &mask[at..end]);
                at = start + run_of(1, &mask[start..end]);
                arrangement.spans.push(start..at);
                len += at - start;
            }
            arrangement.lens.push(len);
            arrangement.offsets.push(arrangement.spans.len());
        }
        Ok(arrangement)
    }

    pub(super) fn row(&self, row: usize) -> &Spans {
        &self.spans[self.offsets[row]..self.offsets[row + 1]]
    }

    /// The copies that fill each row from a source's spans, after skipping `skip` tokens of those.
    pub(super) fn runs<'a>(
        &self,
        skip: usize,
        origin: impl Fn(usize) -> (usize, &'a Spans),
    ) -> Vec<Run> {
        let mut runs = Vec::with_capacity(self.spans.len());
        for row in 0..self.lens.len() {
            let ((source, spans), mut skip) = (origin(row), skip);
            let (mut targets, mut target) = (self.row(row).iter(), 0..0);
            for span in spans {
                let skipped = skip.min(span.len());
                skip -= skipped;
                let mut span = span.start + skipped..span.end;
                while !span.is_empty() {
                    if target.is_empty() {
                        let Some(next) = targets.find(|next| !Range::is_empty(next)) else {
                            break;
                        };
                        target = next.clone();
                    }
                    let len = span.len().min(target.len());
                    runs.push(Run {
                        source,
                        from: span.start,
                        to: target.start,
                        len,
                    });
                    (span.start, target.start) = (span.start + len, target.start + len);
                }
            }
        }
        runs
    }

    pub(super) fn flatten(&self, tensor: &Tensor, what: &str) -> Result<Tensor> {
        flatten(tensor, &self.leading, what)
    }

    /// `tensor`, arranged as `from`, arranged like this.
    pub(super) fn take(
        &self,
        from: &Arrangement,
        tensor: &Tensor,
        skip: usize,
        pad: Pad,
    ) -> Result<Tensor> {
        gather(
            &[from.flatten(tensor, "the tensor")?],
            self.runs(skip, |row| (0, from.row(row))),
            &self.leading,
            pad,
        )
    }

    /// One tensor for each row, without padding.
    pub(super) fn samples(&self, tensor: &Tensor) -> Result<Vec<Tensor>> {
        let flat = [self.flatten(tensor, "the tensor")?];
        let sample = |(row, &len): (usize, &usize)| {
            let alone = Arrangement::packed(&Layout::new(&[len])?);
            gather(
                &flat,
                alone.runs(0, |_| (0, self.row(row))),
                &[len],
                Pad::ZERO,
            )
        };
        self.lens.iter().enumerate().map(sample).collect()
    }

    /// A tensor of `value(row, position)` on the tokens, and zero on the padding.
    pub(super) fn tabulate<T: WithDType>(
        &self,
        device: &Device,
        value: impl Fn(usize, usize) -> T,
    ) -> Result<Tensor> {
        let len = product(&self.leading)?;
        let mut values = reserve(len as u64)?;
        values.resize(len, T::zero());
        for row in 0..self.lens.len() {
            self.row(row)
                .iter()
                .cloned()
                .flatten()
                .enumerate()
                .for_each(|(position, place)| values[place] = value(row, position));
        }
        Ok(Tensor::from_vec(values, &self.leading[..], device)?)
    }
}

/// How many bytes at the start of `mask` equal `value`.
fn run_of(value: u8, mask: &[u8]) -> usize {
    let whole = 32
        * mask
            .as_chunks()
            .0
            .iter()
            .take_while(|&&chunk| chunk == [value; 32])
            .count();
    whole
        + mask[whole..]
            .iter()
            .take_while(|&&byte| byte == value)
            .count()
}
