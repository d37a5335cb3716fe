//! One tensor as plain data.

use std::fmt;

use crate::error::{ensure, reserve};
use crate::storage::with_values;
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
        Ok(TensorData { layout: Layout::row_major(self.layout.shape()), storage: self.values()? })
    }

    /// A Rust expression that rebuilds this, bit for bit. It uses `?`.
    pub fn to_rust(&self) -> String {
        let element = format!("{:?}", self.dtype()).to_lowercase();
        let literals: Vec<String> = match &self.storage {
            Storage::F16(values) => values
                .iter()
                .map(|value| format!("tensor_fuzz::half::f16::from_f32({})", real(value.to_f32(), "f32")))
                .collect(),
            Storage::BF16(values) => values
                .iter()
                .map(|value| format!("tensor_fuzz::half::bf16::from_f32({})", real(value.to_f32(), "f32")))
                .collect(),
            storage => with_values!(storage, values => values.iter().map(|value| real(value, &element)).collect()),
        };
        let path =
            if self.dtype().size_in_bytes() == 2 && self.dtype().is_float() { "tensor_fuzz::half::" } else { "" };
        let Layout { shape, strides, offset, .. } = &self.layout;
        let layout = format!("tensor_fuzz::Layout::new(&{shape:?}, &{strides:?}, {offset})?");
        format!("tensor_fuzz::TensorData::new(Vec::<{path}{element}>::from([{}]), {layout})?", literals.join(", "))
    }

    fn gather<T: Element>(&self, stored: &[T]) -> Result<Vec<T>> {
        let mut values = reserve(self.layout.elem_count() as u64)?;
        values.extend(self.layout.places().map(|place| stored[place]));
        Ok(values)
    }
}

/// A number as Rust reads it. `Debug` prints the digits that read back exactly.
fn real(value: impl fmt::Debug, element: &str) -> String {
    match format!("{value:?}").as_str() {
        "NaN" => format!("{element}::NAN"),
        "inf" => format!("{element}::INFINITY"),
        "-inf" => format!("{element}::NEG_INFINITY"),
        digits => digits.into(),
    }
}

/// The dtype, the layout and the first few elements.
impl fmt::Display for TensorData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 24;
        let places = self.layout.places().take(SHOWN);
        let shown: Vec<String> =
            with_values!(&self.storage, stored => places.map(|place| format!("{:?}", stored[place])).collect());
        let more = if self.layout.elem_count() > SHOWN { ", …" } else { "" };
        write!(f, "{:?} {} = [{}{more}]", self.dtype(), self.layout, shown.join(", "))
    }
}
