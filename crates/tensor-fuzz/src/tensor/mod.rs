//! A tensor as plain data: a [`Layout`] over a [`Storage`].

mod data;
mod layout;
pub(crate) mod rust;
mod scatter;
mod storage;

pub use data::TensorData;
pub use layout::Layout;
pub use storage::{DType, Element, Storage};

pub(crate) use layout::{Axes, allocation_len, strides_in_order};
pub(crate) use scatter::{filled, scatter};
pub(crate) use storage::{with_element_type, with_values};
