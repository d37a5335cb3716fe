//! Reading the fields that say which tokens are learnt, and how much.

use std::collections::{BTreeMap, BTreeSet};

use candle_core::{DType, Tensor};

use crate::candle::device;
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
    pub(super) fn name(&self) -> &str {
        match self {
            Filter::Marks { name } | Filter::Labels { name, .. } => name,
        }
    }

    /// The field, if it is of the right kind.
    pub(super) fn field<'a>(&self, rows: &'a Rows) -> Result<&'a Tensor> {
        match self {
            Filter::Marks { name } => one_value_a_place(rows, name, "the loss mask"),
            Filter::Labels { name, .. } => one_integer_a_place(rows, name),
        }
    }

    /// Clears `is_learnt` wherever the field, which [`read`] has made into `column`, lets no token
    /// through. Marks must be 0 or 1 wherever `is_token` is 1, but padding may hold anything.
    pub(super) fn apply(
        &self,
        rows: &Rows,
        column: &[i64],
        is_token: &[u8],
        is_learnt: &mut [u8],
    ) -> Result<()> {
        for (place, &value) in column.iter().enumerate() {
            let passes = match self {
                Filter::Labels { ignored, .. } => value != *ignored,
                Filter::Marks { .. } if value == 0 || value == 1 => value == 1,
                Filter::Marks { .. } if is_token[place] == 0 => false,
                Filter::Marks { name } => return Err(invalid_mark(rows, name, place)?),
            };
            is_learnt[place] &= u8::from(passes);
        }
        Ok(())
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

/// The fields of these names, with an integer for each place, of which there is at least one. They
/// come in one download, so the host waits for a device once, and not at all if there are no names.
pub(super) fn read<'a>(
    rows: &Rows,
    names: impl Iterator<Item = &'a str>,
) -> Result<BTreeMap<&'a str, Vec<i64>>> {
    let names: BTreeSet<&str> = names.collect();
    if names.is_empty() {
        return Ok(BTreeMap::new());
    }

    let mut columns = Vec::with_capacity(names.len());
    for name in &names {
        columns.push(as_integers(rows.token_field(name)?)?);
    }
    let dims = [columns.len(), columns[0].elem_count()];
    device::check_size(&dims, columns[0].device(), "the stack of the loss's fields")?;
    let columns = device::download(&Tensor::stack(&columns, 0)?)?.to_vec2()?;
    Ok(names.into_iter().zip(columns).collect())
}

/// `[places]`, as `I64`. Reals can only be marks, so any but 0 and 1 become 2.
fn as_integers(field: &Tensor) -> Result<Tensor> {
    let field = field.detach().flatten_all()?;
    if field.dtype().is_int() {
        return Ok(field.to_dtype(DType::I64)?);
    }
    let is_one = field.eq(&field.ones_like()?)?;
    let is_not_zero = field.ne(&field.zeros_like()?)?;
    // A 1 is not zero, so this `U8` subtraction cannot wrap. NaN counts as neither.
    let is_neither = (&is_not_zero - is_one)?;
    Ok((is_not_zero + is_neither)?.to_dtype(DType::I64)?)
}

/// The error for the mark at `place`, whose own value is read again for the message.
fn invalid_mark(rows: &Rows, name: &str, place: usize) -> Result<Error> {
    let mark = rows.token_field(name)?.flatten_all()?.get(place)?;
    let mark = device::download(&mark)?.to_dtype(DType::F64)?;
    let value = mark.to_scalar::<f64>()?;
    let message = format!("the loss mask {name:?} holds {value}, but must be 0 or 1");
    Ok(Error::new(ErrorKind::InvalidInput, message))
}
