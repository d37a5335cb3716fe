//! Attention within each sequence of a packed batch.
//!
//! For each sequence and head this computes `softmax(scale * Q Kᵀ) V`, as if the sequence were
//! alone. One masked `[T, T]` matrix would do the same, but mostly hold scores between different
//! sequences, only to hide them. No such score is made here.
//!
//! This file checks the arguments. The CPU then runs the [`fused`] form, and other devices the
//! [`blocked`] one. The tests hold both to a plain form, `composed`.
//!
//! If all the scores are equal, an output is the mean of the values that its query sees. For causal
//! attention on sequences of 3 and 2 tokens, and one place of padding:
//!
//! ```text
//! values    2 4 6   10 20   99
//! outputs   2 3 4   10 15    0
//! ```

mod blocked;
#[cfg(test)]
mod composed;
mod fused;
mod stacks;

use candle_core::{DType, Device, Tensor};

use super::device::{self, BLOCK_ELEMENTS};
use crate::error::ensure;
use crate::kernel::attention::Sizes;
use crate::layout::indexing::visibility::Visibility;
use crate::{Error, ErrorKind, Layout, Result};

/// Differentiable attention on a packed batch that never crosses a sequence's boundary, on any
/// device.
///
/// Its memory grows only in proportion to the tokens: the scores are made in blocks, and made again
/// in the backward pass. On the CPU the blocks are small. It uses rayon's threads and the
/// processor's vectors, and has the same bits on any number of threads. On a GPU a block holds
/// 2^24 scores, or as many as the queries have elements if that is more, and three exist at a time.
///
/// 16-bit inputs are computed in `F32`. The output and the gradients are zero on padding. What the
/// inputs hold there changes nothing, even if it is NaN or infinite.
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
    window: Option<usize>,
    scale: Option<f64>,
}

impl Attention {
    /// Each token sees itself and the earlier tokens of its sequence.
    pub fn causal() -> Attention {
        Attention {
            visibility: Visibility::CAUSAL,
            window: None,
            scale: None,
        }
    }

    /// Each token sees its whole sequence.
    pub fn bidirectional() -> Attention {
        Attention {
            visibility: Visibility::BIDIRECTIONAL,
            window: None,
            scale: None,
        }
    }

    /// A sliding window: each token sees only those that are fewer than `tokens` positions away. So
    /// under causal attention it sees itself and `tokens - 1` before it, as with transformers'
    /// `sliding_window`. The time then grows only in proportion to the length.
    ///
    /// ```
    /// use seq_pack::candle_core::Device;
    /// use seq_pack::{Attention, Layout};
    ///
    /// let mask = Attention::causal().window(2).mask(&Layout::new(&[3])?, &Device::Cpu)?;
    /// assert_eq!(mask.to_vec2::<u8>()?, [[1, 0, 0], [1, 1, 0], [0, 1, 1]]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    pub fn window(self, tokens: usize) -> Attention {
        Attention {
            window: Some(tokens),
            ..self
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
    /// If the shapes or dtypes do not fit each other or the layout, the scale is not finite, or the
    /// window is 0. Off the CPU, also if a tensor has over 4,000,000,000 elements.
    pub fn apply(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        layout: &Layout,
    ) -> Result<Tensor> {
        let call = self.call(queries, keys, values, layout)?;
        // candle's operations do not all take a tensor with no elements.
        if layout.total() == 0 {
            let shape = (0, call.sizes.heads, call.sizes.value_dim);
            return Ok(Tensor::zeros(shape, queries.dtype(), queries.device())?);
        }

        if device::is_host(queries.device()) {
            fused::attend(&call)
        } else {
            blocked::attend(&call, BLOCK_ELEMENTS)
        }
    }

    /// The block-diagonal `[T, T]` mask, as `U8`: 1 at `[query, key]` where that query may see that
    /// key. Padding sees only itself, so that no softmax is over nothing. [`Attention::apply`]
    /// needs no mask, and far less memory.
    ///
    /// # Errors
    /// If it does not fit in memory, or the window is 0.
    pub fn mask(&self, layout: &Layout, device: &Device) -> Result<Tensor> {
        let total = layout.total();
        let visibility = self.visibility()?;
        if !device::is_host(device) {
            device::check_size(&[total, total], device, "the mask")?;
        }
        device::upload(visibility.mask(layout)?, &[total, total], device)
    }

    fn visibility(&self) -> Result<Visibility> {
        match self.window {
            Some(window) => self.visibility.within(window),
            None => Ok(self.visibility),
        }
    }

    /// Checks the arguments of [`Attention::apply`].
    fn call<'a>(
        &self,
        queries: &'a Tensor,
        keys: &'a Tensor,
        values: &'a Tensor,
        layout: &'a Layout,
    ) -> Result<Call<'a>> {
        let total = layout.total();
        let sizes = check_shapes([queries.dims(), keys.dims(), values.dims()], total)?;
        check_dtypes([queries.dtype(), keys.dtype(), values.dtype()])?;
        let scale = self.scale.unwrap_or(1.0 / (sizes.dim as f64).sqrt());
        ensure!(
            scale.is_finite(),
            InvalidInput,
            "the scale {scale} is not finite"
        );

        Ok(Call {
            visibility: self.visibility()?,
            queries,
            keys,
            values,
            sizes,
            scale,
            layout,
        })
    }
}

/// One call's arguments. The tensors have one dtype, and any layout.
struct Call<'a> {
    /// `[T, heads, dim]`
    queries: &'a Tensor,
    /// `[T, kv_heads, dim]`
    keys: &'a Tensor,
    /// `[T, kv_heads, value_dim]`
    values: &'a Tensor,
    sizes: Sizes,
    scale: f64,
    visibility: Visibility,
    layout: &'a Layout,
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

/// Checks that the queries, keys and values have one dtype, of floats.
fn check_dtypes(dtypes: [DType; 3]) -> Result<()> {
    let dtype = dtypes[0];
    let is_supported = matches!(dtype, DType::F16 | DType::BF16 | DType::F32 | DType::F64);
    ensure!(
        is_supported && dtypes == [dtype; 3],
        Mismatch,
        "queries, keys and values have the dtypes {dtypes:?}, not one of F16, BF16, F32 and F64"
    );
    Ok(())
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
