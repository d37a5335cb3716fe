//! Weighted choice in constant time.

use crate::error::ensure;
use crate::{Result, Stream};

/// Weights prepared for [`Stream::weighted_index`], so that a draw takes the same short time however many there are.
///
/// ```
/// use det_rng::{Key, Weights};
///
/// let weights = Weights::new(&[3.0, 0.0, 1.0])?;
/// assert_ne!(Key::new(0).stream().weighted_index(&weights), 1);
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Weights {
    /// Walker's alias table. Zero weights have no column, so no rounding can choose one.
    columns: Vec<Column>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Column {
    own_share: f64,
    own: usize,
    alias: usize,
}

impl Weights {
    /// Prepares weights of any scale; they need not sum to 1.
    ///
    /// # Errors
    /// If a weight is negative or not finite, or none is positive.
    pub fn new(weights: &[f64]) -> Result<Weights> {
        check(weights.iter().copied())?;
        // Dividing by the largest keeps the sum finite.
        let largest = weights.iter().copied().fold(0.0, f64::max);
        let mut columns: Vec<Column> = (0..weights.len())
            .filter(|&index| weights[index] > 0.0)
            .map(|own| Column {
                own_share: weights[own] / largest,
                own,
                alias: own,
            })
            .collect();
        let scale =
            columns.len() as f64 / columns.iter().map(|column| column.own_share).sum::<f64>();
        columns
            .iter_mut()
            .for_each(|column| column.own_share *= scale);

        let (mut short, mut tall): (Vec<usize>, Vec<usize>) =
            (0..columns.len()).partition(|&i| columns[i].own_share < 1.0);
        while let (Some(receiver), Some(&donor)) = (short.pop(), tall.last()) {
            columns[receiver].alias = columns[donor].own;
            columns[donor].own_share =
                (columns[donor].own_share + columns[receiver].own_share) - 1.0;
            if columns[donor].own_share < 1.0 {
                short.extend(tall.pop());
            }
        }
        Ok(Weights { columns })
    }

    pub(crate) fn draw(&self, stream: &mut Stream) -> usize {
        let column = self.columns[stream.index(self.columns.len())];
        if stream.unit::<f64>() < column.own_share {
            column.own
        } else {
            column.alias
        }
    }
}

/// Refuses weights that describe no distribution.
pub(crate) fn check(weights: impl ExactSizeIterator<Item = f64>) -> Result<()> {
    let (count, mut any_positive) = (weights.len(), false);
    ensure!(count > 0, InvalidInput, "there are no weights to choose by");
    for (index, weight) in weights.enumerate() {
        ensure!(
            weight.is_finite(),
            InvalidInput,
            "weight {index} is {weight}, which is not finite"
        );
        ensure!(
            weight >= 0.0,
            InvalidInput,
            "weight {index} is {weight}, which is negative"
        );
        any_positive |= weight > 0.0;
    }
    ensure!(any_positive, InvalidInput, "all {count} weights are zero");
    Ok(())
}

/// Refuses a count of weights that is not the count of items.
pub(crate) fn check_count(weights: usize, items: usize) -> Result<()> {
    ensure!(
        weights == items,
        InvalidInput,
        "there are {weights} weights for {items} items"
    );
    Ok(())
}
