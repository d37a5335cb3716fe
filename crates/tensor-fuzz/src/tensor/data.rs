//! One tensor as plain data.

use std::fmt;

use crate::error::ensure;
use crate::memory::reserve;
use crate::tensor::storage::with_values;
use crate::{DType, Element, Layout, Result, Storage};

/// A tensor as plain data: a layout over a storage. In a fuzzed one, the storage outside the view holds a poison
/// value, so that a wrong read shows: 7777, or 77 in `u8`, or the last valid index in a tensor of indices.
#[derive(Debug, Clone, PartialEq)]
pub struct TensorData {
    pub(crate) layout: Layout,
    pub(crate) storage: Storage,
}

impl TensorData {
    /// A view of `storage`.
    ///
    /// # Errors
    /// If an element lies outside the storage.
    pub fn new(storage: impl Into<Storage>, layout: Layout) -> Result<TensorData> {
        let storage = storage.into();
        let fits = layout.elem_count() == 0 || layout.extent() <= storage.len();
        ensure!(
            fits,
            InvalidInput,
            "the layout {layout} needs {} elements, but the storage has {}",
            layout.extent(),
            storage.len()
        );
        Ok(TensorData { layout, storage })
    }

    /// The shape, strides and offset, and the properties that were drawn.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The whole storage, inside the view and outside.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// The elements in row-major order.
    ///
    /// # Errors
    /// If they do not fit in memory.
    pub fn values(&self) -> Result<Storage> {
        with_values!(&self.storage, stored => self.gather(stored).map(Storage::from))
    }

    /// A fresh, contiguous copy with no offset.
    ///
    /// # Errors
    /// As [`TensorData::values`].
    pub fn to_contiguous(&self) -> Result<TensorData> {
        Ok(TensorData {
            layout: Layout::row_major(self.layout.shape()),
            storage: self.values()?,
        })
    }

    fn gather<T: Element>(&self, stored: &[T]) -> Result<Vec<T>> {
        let mut values = reserve(self.layout.elem_count() as u64)?;
        values.extend(self.layout.places().map(|place| stored[place]));
        Ok(values)
    }
}

/// The dtype, the layout and the first few elements.
impl fmt::Display for TensorData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 24;
        let places = self.layout.places().take(SHOWN);
        let shown: Vec<String> = with_values!(&self.storage, stored => places.map(|place| format!("{:?}", stored[place])).collect());
        let more = if self.layout.elem_count() > SHOWN {
            ", …"
        } else {
            ""
        };
        write!(
            f,
            "{:?} {} = [{}{more}]",
            self.dtype(),
            self.layout,
            shown.join(", ")
        )
    }
}
