//! A packed micro-batch.

use candle_core::Tensor;

use super::Rows;
use crate::{Layout, Result};

/// Rows packed as `[T, ...]`, with the [`Layout`] that says where each lies.
#[derive(Debug, Clone)]
pub struct Packed {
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

    /// The same tensors as a batch of rows, which gives positions, targets and masks as tensors, and pads them again.
    pub fn rows(&self) -> &Rows {
        &self.rows
    }
}

impl AsRef<Rows> for Packed {
    fn as_ref(&self) -> &Rows {
        &self.rows
    }
}
