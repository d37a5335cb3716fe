//! The numbers that a caller may set on a check.

use crate::Result;
use crate::error::ensure;

/// Each is `None` for a default that follows the dtype.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Settings {
    pub(super) tolerance: Option<f64>,
    /// The nudge of a finite difference.
    pub(super) step: Option<f64>,
}

impl Settings {
    pub(super) fn validate(self) -> Result<()> {
        if let Some(tolerance) = self.tolerance {
            ensure!(
                tolerance.is_finite() && tolerance >= 0.0,
                InvalidInput,
                "the tolerance {tolerance} is negative or not finite"
            );
        }
        if let Some(step) = self.step {
            ensure!(
                step > 0.0 && step <= 1.0,
                InvalidInput,
                "the step {step} is not above 0 and at most 1"
            );
        }
        Ok(())
    }
}
