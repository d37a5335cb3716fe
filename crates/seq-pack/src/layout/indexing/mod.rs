//! The integer side of moving tokens between tensors: which places go where.
//!
//! Nothing here knows what a tensor is. An [`Arrangement`](arrangement::Arrangement) says where a
//! batch's rows lie, and padding, packing, selecting, joining and their inverses all come down to
//! a list of [`Run`](runs::Run)s from one arrangement to another. A tensor library only has to
//! carry that list out, once for each field.
//!
//! | Module | Works out |
//! |---|---|
//! | [`runs`] | copies along one axis, and their reverse |
//! | [`arrangement`] | the places of each row, and the runs between two arrangements |
//! | [`mask`] | the places of each row, from a mask of 0s and 1s |
//! | [`picks`] | which row of which batch each row of a result is |
//! | [`context`] | the runs between a packed batch and a context-parallel rank's share |
//! | [`buckets`] | which sequences and queries attention on a device takes together |
//! | [`visibility`] | which keys a query may see |

pub(crate) mod arrangement;
pub(crate) mod buckets;
pub(crate) mod context;
pub(crate) mod mask;
pub(crate) mod picks;
pub(crate) mod runs;
pub(crate) mod visibility;

use crate::{Error, ErrorKind, Result};

/// The number of elements in a tensor of this shape, unless that overflows.
pub(crate) fn element_count(dims: &[usize]) -> Result<usize> {
    // An axis of size 0 counts as 1 here. It makes the product 0, but the strides and the products
    // of the other axes could still overflow.
    let mut bound = 1usize;
    for &dim in dims {
        let Some(product) = bound.checked_mul(dim.max(1)) else {
            let message = format!("the shape {dims:?} has too many elements to count");
            return Err(Error::new(ErrorKind::TooLarge, message));
        };
        bound = product;
    }
    Ok(dims.iter().product())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_axis_does_not_hide_an_overflow() {
        assert_eq!(element_count(&[2, 3]), Ok(6));
        assert_eq!(element_count(&[2, 0]), Ok(0));
        assert!(element_count(&[0, usize::MAX, 2]).is_err());
    }
}
