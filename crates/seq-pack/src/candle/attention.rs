//! Attention within each sequence of a packed batch.
//!
//! For each sequence and head this computes `softmax(scale * Q Kᵀ) V`, as if the sequence were
//! alone. One masked `[T, T]` matrix would do the same, but mostly hold scores between different
//! sequences, only to hide them. Here no such score is ever made:
//!
//! 1. Sequences of similar length are put into [buckets].
//! 2. Each bucket's queries, keys and values are gathered into stacks, padded with zeros.
//! 3. Two batched matrix products, with a [softmax](super::softmax) between them that hides the
//!    padding's keys, give the bucket's outputs.
//! 4. One gather puts all the real outputs back in their places, and leaves the padding's out.
//!
//! Each of those operations has a gradient, so candle finds the backward pass by itself.
//!
//! If all the scores are equal, an output is the mean of the values that its query sees. For causal
//! attention on sequences of 3 and 2 tokens, and one place of padding:
//!
//! ```text
//! values    2 4 6   10 20   99
//! outputs   2 3 4   10 15    0
//! ```

use std::slice;

use candle_core::{DType, Device, Tensor};

use super::Pad;
use super::gather::gather;
use super::softmax::MaskedSoftmax;
use super::tensor::{flatten, working_dtype};
use crate::error::ensure;
use crate::layout::indexing::buckets::{self, Bucket};
use crate::layout::indexing::visibility::Visibility;
use crate::{Error, ErrorKind, Layout, Result};

/// Differentiable attention on a packed batch that never crosses a sequence's boundary, on any
/// device.
///
/// Sequences of similar length run together, so memory follows the sum of the squared lengths
/// (within a factor of 1.6) and not the square of their sum. 16-bit inputs are computed in `F32`.
/// The output and the gradients are zero on padding. What the inputs hold there changes nothing,
/// even if it is NaN or infinite.
///
/// ```
/// use seq_pack::candle_core::{DType, Device, Tensor};
/// use seq_pack::{Attention, Layout};
///
/// let layout = Layout::new(&[5, 3])?;
/// let queries = Tensor::ones((8, 4, 16), DType::F32, &Device::Cpu)?;
/// // Two query heads share each key head.
/// let keys = Tensor::ones((8, 2, 16), DType::F32, &Device::Cpu)?;
/// let out = Attention::causal().apply(&queries, &keys, &keys, &layout)?;
/// assert_eq!(out.dims(), [8, 4, 16]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Attention {
    visibility: Visibility,
    scale: Option<f64>,
}

impl Attention {
    /// Each token sees itself and the earlier tokens of its sequence.
    pub fn causal() -> Attention {
        Attention {
            visibility: Visibility::Causal,
            scale: None,
        }
    }

    /// Each token sees its whole sequence.
    pub fn bidirectional() -> Attention {
        Attention {
            visibility: Visibility::Bidirectional,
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

    /// Takes queries `[T, heads, dim]`, keys `[T, kv_heads, dim]` and values
    /// `[T, kv_heads, value_dim]`, and gives `[T, heads, value_dim]`. Query head `h` uses key and
    /// value head `h / (heads / kv_heads)`.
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
        let total = layout.total();
        let sizes = check_shapes([queries.dims(), keys.dims(), values.dims()], total)?;
        let dtype = check_dtypes([queries.dtype(), keys.dtype(), values.dtype()])?;
        let scale = self.scale.unwrap_or(1.0 / (sizes.dim as f64).sqrt());
        ensure!(
            scale.is_finite(),
            InvalidInput,
            "the scale {scale} is not finite"
        );
        // With no places, there is not even a first one for the stand-in bucket below.
        if total == 0 {
            let shape = (0, sizes.heads, sizes.value_dim);
            return Ok(Tensor::zeros(shape, dtype, queries.device())?);
        }

        // Scaling the queries scales every score, without a pass over the scores.
        // They are converted first, so that a 16-bit query is not rounded again by the scaling.
        let inputs = Inputs {
            queries: (prepare(queries, total)? * scale)?,
            keys: prepare(keys, total)?,
            values: prepare(values, total)?,
            sizes,
        };

        let buckets = Bucket::all(layout);
        let mut outputs = Vec::with_capacity(buckets.len());
        for bucket in &buckets {
            outputs.push(self.attend(&inputs, bucket)?);
        }
        if buckets.is_empty() {
            // A filler must still give its inputs a gradient, of zero, so that every rank takes the
            // same backward pass. No run reads this output, but it links them to the result.
            outputs.push(self.attend(&inputs.blank()?, &Bucket::of_first_place())?);
        }

        let runs = buckets::unstacking_runs(&buckets);
        let output = gather(&outputs, runs, &[total], Pad::ZERO)?;
        Ok(output.to_dtype(dtype)?)
    }

    /// The block-diagonal `[T, T]` mask, as `U8`: 1 at `[query, key]` where that query may see that
    /// key. Padding sees only itself, so that no softmax is over nothing. [`Attention::apply`]
    /// needs no mask, and far less memory.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn mask(&self, layout: &Layout, device: &Device) -> Result<Tensor> {
        let total = layout.total();
        let mask = self.visibility.mask(layout)?;
        Ok(Tensor::from_vec(mask, (total, total), device)?)
    }

    /// Attention within one bucket, as `[sequences * width, heads, value_dim]`.
    fn attend(&self, inputs: &Inputs, bucket: &Bucket) -> Result<Tensor> {
        let sequences = bucket.sequences();
        let width = bucket.width();
        let Sizes {
            heads,
            kv_heads,
            value_dim,
            ..
        } = inputs.sizes;

        // [sequences, kv_heads, heads / kv_heads * width, dim]
        let queries = stack(&inputs.queries, bucket, kv_heads)?;
        // [sequences, kv_heads, width, dim]
        let keys = stack(&inputs.keys, bucket, kv_heads)?;

        // Both are [sequences, kv_heads, heads / kv_heads * width, width].
        let scores = queries.matmul(&keys.t()?)?;
        let softmax = MaskedSoftmax {
            lens: bucket.lens(),
            visibility: self.visibility,
        };
        let weights = softmax.apply(&scores)?;

        // [sequences, kv_heads, width, value_dim]
        let values = stack(&inputs.values, bucket, kv_heads)?;
        // [sequences, kv_heads, heads / kv_heads * width, value_dim]
        let output = weights.matmul(&values)?;

        // The query heads that `stack` joined are separated again.
        let by_head = output.reshape((sequences, heads, width, value_dim))?;
        // [sequences, width, heads, value_dim]
        let by_token = by_head.transpose(1, 2)?;
        flatten(&by_token, &[sequences, width], "the output")
    }
}

/// The inputs, contiguous and in the working dtype.
struct Inputs {
    /// `[T, heads, dim]`, already scaled.
    queries: Tensor,
    /// `[T, kv_heads, dim]`
    keys: Tensor,
    /// `[T, kv_heads, value_dim]`
    values: Tensor,
    sizes: Sizes,
}

impl Inputs {
    /// One place of zeros, through which the inputs get a gradient of zeros. A place of their own
    /// padding would not do: it may hold NaN, and 0 times NaN is NaN.
    fn blank(&self) -> Result<Inputs> {
        Ok(Inputs {
            queries: one_blank_place(&self.queries)?,
            keys: one_blank_place(&self.keys)?,
            values: one_blank_place(&self.values)?,
            sizes: self.sizes,
        })
    }
}

/// `[1, ...]`: a gather from `input` with no runs, which is all padding.
fn one_blank_place(input: &Tensor) -> Result<Tensor> {
    gather(slice::from_ref(input), Vec::new(), &[1], Pad::ZERO)
}

/// The sizes of the inputs' trailing axes. None is 0, and `kv_heads` divides `heads`.
#[derive(Clone, Copy)]
struct Sizes {
    heads: usize,
    kv_heads: usize,
    dim: usize,
    value_dim: usize,
}

/// The sizes in the shapes of the queries, keys and values, if they fit each other and `total`.
fn check_shapes(shapes: [&[usize]; 3], total: usize) -> Result<Sizes> {
    // The sizes are read from one shape each. The comparison with `expected` checks all the rest.
    if let [&[_, heads, dim], &[_, kv_heads, _], &[_, _, value_dim]] = shapes {
        let expected = [
            [total, heads, dim],
            [total, kv_heads, dim],
            [total, kv_heads, value_dim],
        ];
        let none_is_empty = ![heads, kv_heads, dim, value_dim].contains(&0);
        if shapes == expected && none_is_empty && heads.is_multiple_of(kv_heads) {
            return Ok(Sizes {
                heads,
                kv_heads,
                dim,
                value_dim,
            });
        }
    }

    let message = format!(
        "queries, keys and values of the shapes {shapes:?} are not [{total}, heads, dim], \
         [{total}, kv_heads, dim] and [{total}, kv_heads, value_dim], with kv_heads dividing heads"
    );
    Err(Error::new(ErrorKind::Mismatch, message))
}

/// The one dtype of the queries, keys and values.
fn check_dtypes(dtypes: [DType; 3]) -> Result<DType> {
    let dtype = dtypes[0];
    let is_supported = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
    ensure!(
        is_supported && dtypes == [dtype; 3],
        Mismatch,
        "queries, keys and values have the dtypes {dtypes:?}, not one of F16, BF16, F32 and F64"
    );
    Ok(dtype)
}

/// A `[T, ...]` input, made contiguous and converted to the working dtype.
fn prepare(input: &Tensor, total: usize) -> Result<Tensor> {
    let contiguous = flatten(input, &[total], "an input")?;
    Ok(contiguous.to_dtype(working_dtype(input.dtype()))?)
}

/// A bucket's sequences from a `[T, heads, dim]` input, as
/// `[sequences, kv_heads, heads / kv_heads * width, dim]`.
///
/// The query heads that share a key head become more queries of that head, one after another, so
/// the keys and values need not be repeated. Keys and values have only `kv_heads` heads already.
fn stack(input: &Tensor, bucket: &Bucket, kv_heads: usize) -> Result<Tensor> {
    let (_, heads, dim) = input.dims3()?;
    let sequences = bucket.sequences();
    let width = bucket.width();

    let runs = bucket.stacking_runs();
    // [sequences, width, heads, dim]
    let padded = gather(slice::from_ref(input), runs, &[sequences, width], Pad::ZERO)?;
    // [sequences, heads, width, dim]
    let by_head = padded.transpose(1, 2)?.force_contiguous()?;
    // Neighbouring heads share a key head: 4 heads on 2 key heads join as 0 with 1, and 2 with 3.
    Ok(by_head.reshape((sequences, kv_heads, heads / kv_heads * width, dim))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example_averages_what_each_token_sees() -> Result<()> {
        let layout = Layout::new(&[3, 2])?.pad_to(6)?;
        let values = Tensor::new(&[2f64, 4., 6., 10., 20., 99.], &Device::Cpu)?;
        let values = values.reshape((6, 1, 1))?;
        let zeros = values.zeros_like()?;

        let output = Attention::causal().apply(&zeros, &zeros, &values, &layout)?;
        let output = output.flatten_all()?.to_vec1::<f64>()?;
        for (found, expected) in output.iter().zip([2., 3., 4., 10., 15., 0.]) {
            assert!((found - expected).abs() < 1e-12, "{output:?}");
        }
        Ok(())
    }
}
