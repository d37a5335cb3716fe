//! Reading a padded batch's mask from a tensor of any dtype.

use candle_core::{DType, Tensor, WithDType};

use crate::candle::device::download;
use crate::candle::tensor::flatten;
use crate::error::ensure;
use crate::layout::indexing::arrangement::Arrangement;
use crate::layout::indexing::mask::first_invalid;
use crate::{Error, ErrorKind, Result};

/// Where the rows of a `[B, S]` mask have their tokens.
pub(super) fn read(mask: &Tensor) -> Result<Arrangement> {
    ensure!(
        mask.rank() == 2,
        Mismatch,
        "the mask has the shape {:?}, not [rows, width]",
        mask.dims()
    );
    let (rows, width) = mask.dims2()?;
    // Moved first and converted after, since candle cannot convert every dtype on CUDA.
    let flat = download(&flatten(mask, &[rows, width], "the mask")?)?;

    // The usual dtypes are read as they are. `F64` holds every value of the others exactly.
    let bits = match flat.dtype() {
        DType::U8 => to_bits::<u8>(&flat)?,
        DType::I64 => to_bits::<i64>(&flat)?,
        _ => to_bits::<f64>(&flat.to_dtype(DType::F64)?)?,
    };

    if let Some(place) = first_invalid(&bits) {
        // `bits` has only a 2 there, so the value is read again for the message.
        let value = flat.get(place)?.to_dtype(DType::F64)?.to_scalar::<f64>()?;
        // A mask with a place has a width, so this does not divide by 0.
        let row = place / width;
        let column = place % width;
        let message =
            format!("the mask holds {value} in row {row} at {column}, but must be 0 or 1");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    Arrangement::masked(&bits, rows, width)
}

/// One byte for each value of a flat mask.
fn to_bits<T: WithDType>(flat: &Tensor) -> Result<Vec<u8>> {
    let values = flat.to_vec1::<T>()?;
    Ok(values.iter().map(|&value| to_bit(value)).collect())
}

/// 0 for zero, 1 for one, and 2 for anything else. An invalid value is not refused here, so that
/// the loop over a mask has no early exit and can be vectorised.
#[inline]
fn to_bit<T: WithDType>(value: T) -> u8 {
    if value == T::one() {
        1
    } else {
        2 * u8::from(value != T::zero())
    }
}
