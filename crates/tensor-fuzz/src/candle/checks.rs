//! The checks on functions of candle tensors.

use candle_core::{Device, Tensor};
#[cfg(feature = "ndarray")]
use ndarray::ArrayD;

use super::compare::{Output, compare};
use super::gradients;
use super::halt::Halt;
use super::tensors::Inputs;
use crate::check::Outcome;
use crate::error::ensure;
use crate::{Check, Report, Result};

/// Each check takes a closure from the [`Inputs`] to one tensor. If that returns an error, the case
/// is [refused](crate::Verdict::Refused), which fails the check unless
/// [allowed](Check::allow_refusals). Each returns an error only as [`Check::property`] does.
impl Check {
    /// Where the inputs are put: the CPU by default.
    pub fn device(mut self, device: &Device) -> Check {
        self.device = device.clone();
        self
    }

    /// Lets an element be off by `tolerance * (1 + |expected|)`. By default that follows the
    /// result's dtype: 1e-10 for `F64`, 1e-4 for `F32`, 1e-2 for `F16`, 6e-2 for `BF16`, 0.25 for
    /// `F8E4M3` and 0 for integers. NaN matches only NaN.
    pub fn tolerance(mut self, tolerance: f64) -> Check {
        self.tolerance = Some(tolerance);
        self
    }

    /// The same result on the fuzzed layouts as on fresh contiguous copies.
    ///
    /// ```
    /// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec};
    ///
    /// let description = Description::new()
    ///     .sizes(["m", "n"], 1..=8)
    ///     .tensor(TensorSpec::new("x", ["m", "n"]).awkward());
    /// let fuzzer = Fuzzer::new(Key::new(0), description)?;
    ///
    /// fuzzer.check(100).layouts(|inputs| inputs["x"].exp())?.assert_passed();
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the tolerance is negative or not finite, or as [`Check::property`].
    pub fn layouts(
        &self,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
    ) -> Result<Report> {
        self.run_on_tensors(|inputs| {
            let found = output_of(&mut operation, &inputs)?;
            let copy = inputs.case.to_contiguous()?;
            let expected = output_of(&mut operation, &copy.inputs(&self.device)?)?;
            Ok(self.compare(&found, &expected, "a contiguous copy"))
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
        let own_device = format!("{:?}", self.device.location());
        self.run_on_tensors(|inputs| {
            // `other` is the device under test, and the check's own is the authority.
            let found = output_of(&mut operation, &inputs.case.inputs(other)?)?;
            let expected = output_of(&mut operation, &inputs)?;
            Ok(self.compare(&found, &expected, &own_device))
        })
    }

    /// The same result as `reference` gives on the inputs as `f64` arrays.
    ///
    /// ```
    /// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec, ndarray::Axis};
    ///
    /// let description = Description::new()
    ///     .sizes(["m", "n"], 1..=8)
    ///     .tensor(TensorSpec::new("x", ["m", "n"]).awkward());
    /// let check = Fuzzer::new(Key::new(0), description)?.check(100);
    ///
    /// check.against_ndarray(|x| x[0].sum(1), |x, _| x[0].sum_axis(Axis(1)))?.assert_passed();
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Check::layouts`].
    #[cfg(feature = "ndarray")]
    pub fn against_ndarray(
        &self,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
        mut reference: impl FnMut(&[ArrayD<f64>], &crate::Parameters) -> ArrayD<f64>,
    ) -> Result<Report> {
        self.run_on_tensors(|inputs| {
            let found = output_of(&mut operation, &inputs)?;
            let mut arrays = Vec::new();
            for data in inputs.case.tensors() {
                arrays.push(data.to_array()?);
            }
            let expected = Output::of_array(&reference(&arrays, inputs.parameters()));
            Ok(self.compare(&found, &expected, "the reference"))
        })
    }

    /// Gradients that match central finite differences, for up to 48 elements of each
    /// floating-point input. A missing gradient is a failure wherever the result depends on the
    /// input.
    ///
    /// They are the gradients of the result's sum under random weights from 0.5 to 1.5, so that
    /// errors cannot cancel. `F64` inputs make the sharpest test. The default tolerance is 1e-5 for
    /// them and 2e-2 for `F32`, and shrinks with small gradients, such as a mean's, as far as
    /// rounding lets it. An element at a kink, such as `relu` at 0, or where the result is not
    /// finite, is passed over. Overlapping views are copied first.
    ///
    /// ```
    /// use tensor_fuzz::{DType, Description, Fuzzer, Key, TensorSpec};
    ///
    /// let x = TensorSpec::new("x", [2, 3]).dtype(DType::F64).awkward();
    /// let check = Fuzzer::new(Key::new(0), Description::new().tensor(x))?.check(20);
    ///
    /// assert!(check.gradients(|inputs| inputs["x"].tanh())?.passed());
    /// assert!(!check.gradients(|inputs| inputs["x"].detach().tanh())?.passed());
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Check::layouts`].
    pub fn gradients(
        &self,
        mut operation: impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
    ) -> Result<Report> {
        self.run_on_tensors(|inputs| {
            gradients::judge(&mut operation, inputs, &self.device, self.tolerance)
        })
    }

    /// As [`Check::run`], with each case's tensors on the check's device.
    fn run_on_tensors(
        &self,
        mut judge: impl FnMut(Inputs<'_>) -> Result<Outcome, Halt>,
    ) -> Result<Report> {
        if let Some(tolerance) = self.tolerance {
            ensure!(
                tolerance.is_finite() && tolerance >= 0.0,
                InvalidInput,
                "the tolerance {tolerance} is negative or not finite"
            );
        }
        self.run(|case| judge(case.inputs(&self.device)?).or_else(Halt::into_outcome))
    }

    fn compare(&self, found: &Output, expected: &Output, authority: &str) -> Outcome {
        compare(found, expected, authority, self.tolerance)
    }
}

/// Runs the code under test, and brings its result to the host.
fn output_of(
    operation: &mut impl FnMut(&Inputs<'_>) -> candle_core::Result<Tensor>,
    inputs: &Inputs<'_>,
) -> Result<Output, Halt> {
    let result = operation(inputs).map_err(Halt::Refusal)?;
    Ok(Output::of(&result)?)
}
