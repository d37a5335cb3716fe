//! A packed micro-batch.

use candle_core::Tensor;

use super::Rows;
use crate::{Layout, Result};

/// Rows packed as `[T, ...]`, with the [`Layout`] that says where each lies. It comes from
/// [`Rows::pack`] or [`Rows::pack_as`].
///
/// ```
/// use seq_pack::candle_core::Device;
/// use seq_pack::{Layout, Rows};
///
/// let rows = Rows::from_lists("input_ids", &[vec![7u32], vec![8, 9]], 0, &Device::Cpu)?;
/// let packed = rows.pack_as(Layout::new(rows.lens())?.align(2)?)?;
/// assert_eq!(packed.field("input_ids")?.to_vec1::<u32>()?, [7, 0, 8, 9]);
/// assert_eq!(packed.layout().cu_seqlens_padded(), [0, 2, 4]);
/// assert_eq!(packed.rows().positions()?.to_vec1::<u32>()?, [0, 0, 0, 1]);
/// # Ok::<(), seq_pack::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Packed {
    /// Arranged as `layout` says.
    pub(super) rows: Rows,
    pub(super) layout: Layout,
}

impl Packed {
    /// A field: `[T, ...]` if it is per token.
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn field(&self, name: &str) -> Result<&Tensor> {
        self.rows.field(name)
    }

    /// The offsets, lengths and padding, for attention.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The same tensors as a batch of rows, which gives positions, targets and masks as tensors,
    /// and pads them again.
    pub fn rows(&self) -> &Rows {
        &self.rows
    }
}

impl AsRef<Rows> for Packed {
    fn as_ref(&self) -> &Rows {
        &self.rows
    }
}
