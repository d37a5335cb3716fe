//! Reading the fields that say which tokens are learnt, and how much.
//!
//! They may be on a GPU, so they are combined by tensor operations, and only single numbers come to
//! the host.

use candle_core::{DType, Tensor};

use crate::error::ensure;
use crate::{Error, ErrorKind, Result, Rows};

/// A field that has to let a token through, for it to be a target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Filter {
    /// 0s and 1s, of which the 1s pass.
    Marks { name: String },
    /// Integers, of which all but one value pass.
    Labels { name: String, ignored: i64 },
}

impl Filter {
    /// The field, if it is of the right kind.
    pub(super) fn field<'a>(&self, rows: &'a Rows) -> Result<&'a Tensor> {
        match self {
            Filter::Marks { name } => one_value_a_place(rows, name, "the loss mask"),
            Filter::Labels { name, .. } => one_integer_a_place(rows, name),
        }
    }

    /// `[leading...]`, as `U8`: 1 where a token passes. On padding it may be either. `is_token` has
    /// at least one place.
    pub(super) fn passes(&self, rows: &Rows, is_token: &Tensor) -> Result<Tensor> {
        let field = self.field(rows)?;
        match self {
            Filter::Marks { name } => marks(field, name, is_token),
            Filter::Labels { ignored, .. } => Ok(field.to_dtype(DType::I64)?.ne(*ignored)?),
        }
    }
}

/// The field `name`, if it has one value for each place. An error calls it `what`.
pub(super) fn one_value_a_place<'a>(rows: &'a Rows, name: &str, what: &str) -> Result<&'a Tensor> {
    let field = rows.token_field(name)?;
    let dims = field.dims();
    ensure!(
        dims == rows.arrangement().leading(),
        Mismatch,
        "{what} {name:?} has trailing axes: {dims:?}"
    );
    Ok(field)
}

/// The field `name`, if it has one integer for each place.
pub(super) fn one_integer_a_place<'a>(rows: &'a Rows, name: &str) -> Result<&'a Tensor> {
    let field = rows.token_field(name)?;
    let dims = field.dims();
    let dtype = field.dtype();
    ensure!(
        dims == rows.arrangement().leading() && dtype.is_int(),
        Mismatch,
        "the field {name:?} is {dims:?} {dtype:?}, not one integer a place"
    );
    Ok(field)
}

/// `[T]` or `[B, S]`, as `U8`: where the `field` of this `name` is 1. It must be 0 or 1 wherever
/// `is_token` is 1, but its padding may hold anything. It has at least one place, since candle
/// refuses the maximum of none.
fn marks(field: &Tensor, name: &str, is_token: &Tensor) -> Result<Tensor> {
    let is_one = field.eq(&field.ones_like()?)?;
    let is_not_zero = field.ne(&field.zeros_like()?)?;
    // A 1 is not zero, so this `U8` subtraction cannot wrap. NaN counts as neither.
    let is_neither = (is_not_zero - &is_one)?;
    let is_invalid = is_neither.mul(is_token)?.flatten_all()?;
    if is_invalid.max(0)?.to_scalar::<u8>()? == 0 {
        return Ok(is_one);
    }

    // The rest only finds a value for the message. The greatest of 0s and 1s is at a faulty place.
    let invalid_place = is_invalid.argmax_keepdim(0)?;
    let value = field.flatten_all()?.index_select(&invalid_place, 0)?;
    let value = value.to_dtype(DType::F64)?.to_vec1::<f64>()?[0];
    let message = format!("the loss mask {name:?} holds {value}, but must be 0 or 1");
    Err(Error::new(ErrorKind::InvalidInput, message))
}
