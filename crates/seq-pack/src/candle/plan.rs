//! The methods of [`Plan`] that take tensors.

use candle_core::Tensor;

use super::Pad;
use super::gather::gather;
use super::tensor::flatten;
use crate::error::ensure;
use crate::layout::indexing::picks;
use crate::{Plan, Result};

impl Plan {
    /// Joins one `[rows, ...]` output for each part, such as scores, into one `[B, ...]` tensor in
    /// the batch's order. A filler's output may have no rows or one, which is left out.
    ///
    /// ```
    /// use seq_pack::Splitter;
    /// use seq_pack::candle_core::{Device, Tensor};
    ///
    /// let plan = Splitter::new(9).plan(&[2, 3, 6, 7])?;
    /// assert!(plan.iter().eq([[0, 3], [1, 2]]));
    /// let scores = [
    ///     Tensor::new(&[10u32, 40], &Device::Cpu)?,
    ///     Tensor::new(&[20u32, 30], &Device::Cpu)?,
    /// ];
    /// assert_eq!(plan.restore_rows(&scores)?.to_vec1::<u32>()?, [10, 20, 30, 40]);
    /// # Ok::<(), seq_pack::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the outputs do not match the parts or each other.
    pub fn restore_rows(&self, outputs: &[Tensor]) -> Result<Tensor> {
        check_one_for_each_part(outputs, self)?;

        let mut sources = Vec::with_capacity(outputs.len());
        for (part, (rows, output)) in self.iter().zip(outputs).enumerate() {
            // `Rows::split` gives a filler one empty row, and `Rows::pack` gives it none.
            let is_filler_with_a_row = rows.is_empty() && output.dims().starts_with(&[1]);
            let row_count = if is_filler_with_a_row { 1 } else { rows.len() };
            sources.push(flatten(output, &[row_count], &format!("output {part}"))?);
        }

        // No pick names a filler, so its row, if it has one, is never read.
        let row_count = self.lens().len();
        let picks = picks::restoring(self.iter(), row_count);
        let runs = picks::per_row_runs(&picks);
        gather(&sources, runs, &[row_count], Pad::ZERO)
    }
}

pub(super) fn check_one_for_each_part(outputs: &[Tensor], plan: &Plan) -> Result<()> {
    ensure!(
        outputs.len() == plan.len(),
        Mismatch,
        "there are {} outputs for {} parts",
        outputs.len(),
        plan.len()
    );
    Ok(())
}
