//! Selecting rows by their indices, which may repeat.

use det_rng::Integer;

use super::Rows;
use super::assemble::{assemble, take};
use super::divide::{Share, divide};
use crate::layout::indexing::arrangement::Arrangement;
use crate::layout::indexing::picks::Layers;
use crate::{Error, ErrorKind, Result};

/// The rows of `batch` with these indices, end to end.
pub(super) fn select(batch: &Rows, indices: &[impl Integer]) -> Result<Rows> {
    let selection = check_indices(indices, batch.len())?;
    let layers = Layers::new(&selection, batch.len());

    // The target comes first, so that a selection over the limit on tokens is refused before
    // anything is copied.
    let target = end_to_end(batch, &selection)?;
    let has_repeats = layers.rows.len() > 1;
    if !has_repeats {
        return take(batch, selection, target);
    }

    // A gather may not read a row twice, so each repeat is read from a copy of its own. The
    // backward pass adds up the gradients that come from the copies.
    let mut shares = Vec::with_capacity(layers.rows.len());
    for rows in &layers.rows {
        let target = end_to_end(batch, rows)?;
        shares.push(Share { rows, target });
    }
    let copies = divide(batch, shares)?;

    let copies: Vec<&Rows> = copies.iter().collect();
    assemble(&copies, &layers.picks, target)
}

/// The indices as `usize`, if each is that of a row.
fn check_indices(indices: &[impl Integer], row_count: usize) -> Result<Vec<usize>> {
    let mut rows = Vec::with_capacity(indices.len());
    for &index in indices {
        // A negative index fails the conversion, and gets the same error as one that is too large.
        match index.try_into() {
            Ok(row) if row < row_count => rows.push(row),
            _ => {
                let message = format!("there is no row {index:?} among {row_count}");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        }
    }
    Ok(rows)
}

/// The places that these `rows` of `batch` take when they lie end to end.
fn end_to_end(batch: &Rows, rows: &[usize]) -> Result<Arrangement> {
    let lens: Vec<usize> = rows.iter().map(|&row| batch.lens()[row]).collect();
    Arrangement::end_to_end(&lens)
}
