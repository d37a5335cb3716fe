//! The checks that compare two results.

use candle_core::{Device, Tensor};

use super::Inputs;
use super::compare::{Output, compare};
use crate::check::Outcome;
use crate::error::ensure;
use crate::{Case, Check, Report, Result, Verdict};

/// The result of the closure on the host, or else the case is refused.
macro_rules! or_refused {
    ($result:expr) => {
        match $result {
            Ok(tensor) => tensor,
            Err(error) => return Ok($crate::candle::checks::refused(&error)),
        }
    };
}
pub(super) use or_refused;

pub(super) fn refused(error: &candle_core::Error) -> Outcome {
    // Later lines are a backtrace.
    (
        Verdict::Refused,
        error.to_string().lines().next().unwrap_or_default().into(),
    )
}

/// Each check takes a closure from the [`Inputs`] to one tensor. If that returns an error, the case is
/// [refused](Verdict::Refused), which fails the check unless [allowed](Check::allow_refusals). Each returns an error
/// only as [`Check::property`] does.
impl Check {
    /// Where the inputs are put: the CPU by default.
    pub fn device(mut self, device: &Device) -> Check {
        self.options.device = Some(device.clone());
        self
    }

    /// Lets an element be off by `tolerance * (1 + |expected|)`. By default that follows the result's dtype: 1e-10 for
    /// `F64`, 1e-4 for `F32`, 1e-2 for `F16`, 6e-2 for `BF16` and 0 for integers. NaN matches only NaN.
    pub fn tolerance(mut self, tolerance: f64) -> Check {
        self.options.tolerance = Some(tolerance);
        self
    }

    /// The same result on the fuzzed layouts as on fresh contiguous copies.
    ///
    /// # Errors
    /// If the tolerance is negative or not finite, or as [`Check::property`].
    pub fn layouts(
        &self,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
    ) -> Result<Report> {
        self.run_on_tensors(|case, inputs| {
            let found = Output::of(&or_refused!(operation(&inputs)))?;
            let fresh = case.to_contiguous()?;
            Ok(self.compare(
                &found,
                &Output::of(&or_refused!(operation(&fresh.inputs(self.on())?)))?,
                "a contiguous copy",
            ))
        })
    }

    /// The same result on `other` as on the check's own [device](Check::device).
    ///
    /// # Errors
    /// As [`Check::layouts`].
    pub fn against_device(
        &self,
        other: &Device,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
    ) -> Result<Report> {
        self.run_on_tensors(|case, inputs| {
            let found = Output::of(&or_refused!(operation(&case.inputs(other)?)))?;
            Ok(self.compare(
                &found,
                &Output::of(&or_refused!(operation(&inputs)))?,
                &format!("{:?}", self.on().location()),
            ))
        })
    }

    /// The same result as `reference` gives on the inputs as `f64` arrays.
    ///
    /// ```
    /// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec, ndarray::Axis};
    ///
    /// let description = Description::new().sizes(["m", "n"], 1..=8).tensor(TensorSpec::new("x", ["m", "n"]).awkward());
    /// let fuzzer = Fuzzer::new(Key::new(0), description)?;
    /// fuzzer.check(100).against_ndarray(|x| x[0].sum(1), |x, _| x[0].sum_axis(Axis(1)))?.assert_passed();
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Check::layouts`].
    #[cfg(feature = "ndarray")]
    pub fn against_ndarray(
        &self,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
        mut reference: impl FnMut(&[ndarray::ArrayD<f64>], &crate::Parameters) -> ndarray::ArrayD<f64>,
    ) -> Result<Report> {
        self.run_on_tensors(|case, inputs| {
            let found = Output::of(&or_refused!(operation(&inputs)))?;
            let expected = reference(
                &case
                    .tensors()
                    .iter()
                    .map(crate::TensorData::to_array)
                    .collect::<Result<Vec<_>>>()?,
                case.parameters(),
            );
            let expected = Output {
                shape: expected.shape().to_vec(),
                dtype: None,
                values: expected.iter().copied().collect(),
                integers: None,
            };
            Ok(self.compare(&found, &expected, "the reference"))
        })
    }

    pub(super) fn on(&self) -> &Device {
        self.options.device.as_ref().unwrap_or(&Device::Cpu)
    }

    pub(super) fn run_on_tensors(
        &self,
        mut judge: impl FnMut(&Case, Inputs<'_>) -> Result<Outcome>,
    ) -> Result<Report> {
        let tolerance = self.options.tolerance.unwrap_or(0.0);
        ensure!(
            tolerance.is_finite() && tolerance >= 0.0,
            InvalidInput,
            "the tolerance {tolerance} is negative or not finite"
        );
        self.run(|case| judge(case, case.inputs(self.on())?))
    }

    fn compare(&self, found: &Output, expected: &Output, source: &str) -> Outcome {
        compare(found, expected, source, self.options.tolerance)
    }
}
