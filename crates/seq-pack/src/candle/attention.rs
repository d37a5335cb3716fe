//! Attention within each sequence of a packed batch.

use std::ops::Range;

use candle_core::{DType, Device, Tensor};

use super::Pad;
use super::gather::{Run, flatten, gather};
use super::softmax::MaskedSoftmax;
use crate::error::ensure;
use crate::memory::reserve;
use crate::{Layout, Result};

/// Differentiable attention on a packed batch that never crosses a sequence's boundary, on any device.
///
/// Sequences of similar length run together, so memory follows the sum of the squared lengths (within a factor of 1.6)
/// and not the square of their sum. 16-bit inputs are computed in `F32`. The output is zero on padding.
///
/// ```
/// use seq_pack::{Attention, Layout, candle_core::{DType, Device, Tensor}};
///
/// let layout = Layout::new(&[5, 3])?;
/// let queries = Tensor::ones((8, 4, 16), DType::F32, &Device::Cpu)?;
/// let keys = Tensor::ones((8, 2, 16), DType::F32, &Device::Cpu)?; // two query heads to a key head
/// let out = Attention::causal().apply(&queries, &keys, &keys, &layout)?;
/// assert_eq!(out.dims(), [8, 4, 16]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Attention {
    causal: bool,
    scale: Option<f64>,
}

impl Attention {
    /// Each token sees itself and the earlier tokens of its sequence.
    pub fn causal() -> Attention {
        Attention {
            causal: true,
            scale: None,
        }
    }

    /// Each token sees its whole sequence.
    pub fn bidirectional() -> Attention {
        Attention {
            causal: false,
            scale: None,
        }
    }

    /// What the scores are multiplied by: `1 / sqrt(dim)` by default.
    pub fn scale(self, scale: f64) -> Attention {
        Attention {
            scale: Some(scale),
            ..self
        }
    }

    /// Takes queries `[T, heads, dim]`, keys `[T, kv_heads, dim]` and values `[T, kv_heads, value_dim]`, and gives
    /// `[T, heads, value_dim]`. Query head `h` uses key and value head `h / (heads / kv_heads)`.
    ///
    /// # Errors
    /// If the shapes or dtypes do not fit each other or the layout, or the scale is not finite.
    pub fn apply(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        layout: &Layout,
    ) -> Result<Tensor> {
        let (total, dtype, inputs) = (layout.total(), queries.dtype(), [queries, keys, values]);
        let shapes = inputs.map(Tensor::dims);
        let fitting = matches!(shapes, [&[t, heads, dim], &[kt, kv_heads, key_dim], &[vt, value_heads, value_dim]]
            if [t, kt, vt] == [total; 3] && (key_dim, value_heads) == (dim, kv_heads)
                && ![heads, dim, value_dim].contains(&0) && heads.is_multiple_of(kv_heads));
        ensure!(
            fitting,
            Mismatch,
            "queries, keys and values of the shapes {shapes:?} are not [{total}, heads, dim], [{total}, \
             kv_heads, dim] and [{total}, kv_heads, value_dim], with kv_heads dividing heads"
        );
        let dtypes = inputs.map(Tensor::dtype);
        let real = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64)
            && dtypes == [dtype; 3];
        ensure!(
            real,
            Mismatch,
            "queries, keys and values have the dtypes {dtypes:?}, not one of F16, BF16, F32 and F64"
        );
        let scale = self.scale.unwrap_or(1.0 / (shapes[0][2] as f64).sqrt());
        ensure!(
            scale.is_finite(),
            InvalidInput,
            "the scale {scale} is not finite"
        );
        if total == 0 {
            return Ok(Tensor::zeros(
                (0, shapes[0][1], shapes[2][2]),
                dtype,
                queries.device(),
            )?);
        }

        let precise = if dtype == DType::F64 {
            DType::F64
        } else {
            DType::F32
        };
        let prepare = |tensor: &Tensor| {
            Ok::<_, crate::Error>(flatten(tensor, &[total], "an input")?.to_dtype(precise)?)
        };
        let inputs = [
            (prepare(queries)? * scale)?,
            prepare(keys)?,
            prepare(values)?,
        ];
        let mut spans: Vec<Range<usize>> = layout.spans().filter(|span| !span.is_empty()).collect();
        spans.sort_by_key(|span| std::cmp::Reverse(span.len()));

        let (mut outputs, mut runs, mut rest) = (Vec::new(), Vec::new(), &spans[..]);
        while let Some(longest) = rest.first().map(Range::len) {
            let (bucket, shorter) =
                rest.split_at(rest.partition_point(|span| span.len() >= longest - longest / 5));
            let source = outputs.len();
            runs.extend(bucket.iter().enumerate().map(|(i, span)| Run {
                source,
                from: i * longest,
                to: span.start,
                len: span.len(),
            }));
            outputs.push(self.bucket(&inputs, bucket)?);
            rest = shorter;
        }
        if outputs.is_empty() {
            // A filler still gives its inputs a gradient, of zero, so that every rank takes the same backward pass.
            outputs.push(self.bucket(&inputs, std::slice::from_ref(&(0..1)))?);
        }
        runs.sort_unstable_by_key(|run| run.to);
        Ok(gather(&outputs, runs, &[total], Pad::ZERO)?.to_dtype(dtype)?)
    }

    /// The block-diagonal `[T, T]` mask, as `U8`: 1 where the query of a row may see the key of a column. Padding sees
    /// only itself, so that no softmax is over nothing. [`Attention::apply`] needs no mask, and far less memory.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn mask(&self, layout: &Layout, device: &Device) -> Result<Tensor> {
        let total = layout.total();
        let mut mask = reserve(total as u64 * total as u64)?;
        mask.resize(total * total, 0u8);
        mask.iter_mut().step_by(total + 1).for_each(|own| *own = 1);
        for span in layout.spans() {
            for query in span.clone() {
                mask[query * total..][span.start..if self.causal { query } else { span.end }]
                    .fill(1);
            }
        }
        Ok(Tensor::from_vec(mask, (total, total), device)?)
    }

    /// `[sequences * width, heads, value_dim]` for sequences padded to the length of the first.
    fn bucket(
        &self,
        [queries, keys, values]: &[Tensor; 3],
        spans: &[Range<usize>],
    ) -> Result<Tensor> {
        let (sequences, width, heads, kv_heads) =
            (spans.len(), spans[0].len(), queries.dim(1)?, keys.dim(1)?);
        // [sequences, kv_heads, width, dim]. The query heads that share a key head become more queries of it.
        let stack = |tensor: &Tensor| {
            let run = |(i, span): (usize, &Range<usize>)| Run {
                source: 0,
                from: span.start,
                to: i * width,
                len: span.len(),
            };
            let padded = gather(
                std::slice::from_ref(tensor),
                spans.iter().enumerate().map(run).collect(),
                &[sequences, width],
                Pad::ZERO,
            )?;
            Ok::<_, crate::Error>(padded.transpose(1, 2)?.force_contiguous()?.reshape((
                sequences,
                kv_heads,
                (),
                tensor.dim(2)?,
            ))?)
        };
        let scores = stack(queries)?.matmul(&stack(keys)?.t()?)?;
        let weights = MaskedSoftmax {
            lens: spans.iter().map(Range::len).collect(),
            causal: self.causal,
        }
        .apply(&scores)?;
        let out = weights
            .matmul(&stack(values)?)?
            .reshape((sequences, heads, width, ()))?;
        flatten(&out.transpose(1, 2)?, &[sequences, width], "the output")
    }
}
