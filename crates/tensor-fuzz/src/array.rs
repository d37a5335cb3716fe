//! Cases as ndarray arrays.

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};

use crate::error::invalid;
use crate::{Element, Result, TensorData};

impl TensorData {
    /// A view with exactly this layout. An owned array could not overlap itself.
    ///
    /// # Errors
    /// If `T` is not the dtype.
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let wrong_type = || {
            invalid(format!(
                "the tensor holds {:?}, not {}",
                self.dtype(),
                std::any::type_name::<T>()
            ))
        };
        let stored = self
            .storage
            .as_slice::<T>()
            .ok_or_else(wrong_type)?
            .get(self.layout.offset()..)
            .unwrap_or_default();
        let shape = IxDyn(self.layout.shape()).strides(IxDyn(self.layout.strides()));
        ArrayViewD::from_shape(shape, stored)
            .map_err(|cause| invalid(format!("ndarray cannot view {}: {cause}", self.layout)))
    }

    /// A contiguous copy as `f64`, to compute a reference in.
    ///
    /// # Errors
    /// If it does not fit in memory.
    pub fn to_array(&self) -> Result<ArrayD<f64>> {
        ArrayD::from_shape_vec(self.layout.shape(), self.values()?.to_f64())
            .map_err(|cause| invalid(cause.to_string()))
    }
}
