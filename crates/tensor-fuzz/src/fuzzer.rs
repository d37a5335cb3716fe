//! The public handle on a description's cases. The work is done in `generate` and `check`.

use std::sync::Arc;

use det_rng::Key;

use crate::generate::CaseMaker;
use crate::saved::SavedCase;
use crate::{Case, Check, Description, Result};

/// Makes the cases of a [`Description`].
///
/// Case `k` is a pure function of the key and `k`: the same on every platform and in every later
/// release, and made without the cases before it. A fuzzer is cheap to clone and to share.
///
/// ```
/// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec};
///
/// let description = Description::new()
///     .sizes(["m", "n"], 1..=8)
///     .tensor(TensorSpec::new("x", ["m", "n"]).awkward());
/// let fuzzer = Fuzzer::new(Key::new(42), description)?;
///
/// let case = fuzzer.case(1_000_000)?;
/// assert_eq!(case.tensor("x")?.layout().shape()[0], case.parameters().size("m")?);
/// # Ok::<(), tensor_fuzz::Error>(())
/// ```
// Its implementation of proptest's `Strategy` is in `strategy.rs`.
#[derive(Debug, Clone)]
pub struct Fuzzer(Arc<CaseMaker>);

impl Fuzzer {
    /// Checks a description.
    ///
    /// # Errors
    /// For an unknown or repeated name, a cycle of aliases, bad weights, an empty range, a size or
    /// step that can be something other than a suitable integer, or values that the dtype cannot
    /// hold.
    pub fn new(key: Key, description: Description) -> Result<Fuzzer> {
        let maker = CaseMaker::new(key, description)?;
        Ok(Fuzzer(Arc::new(maker)))
    }

    /// Case number `k`.
    ///
    /// # Errors
    /// If 20,000 attempts are rejected, saying by what and how often; or if a closure of the
    /// description fails.
    pub fn case(&self, k: u64) -> Result<Case> {
        self.maker().case(k)
    }

    /// The cases from number 0 on, without end.
    pub fn cases(&self) -> impl Iterator<Item = Result<Case>> + use<> {
        let fuzzer = self.clone();
        (0..=u64::MAX).map(move |k| fuzzer.case(k))
    }

    /// The share of attempts that are rejected in making the first `cases` cases. No tensor is
    /// filled. For no cases it is −0.0, which equals 0 but prints with its sign.
    ///
    /// # Errors
    /// As [`Fuzzer::case`].
    pub fn rejection_rate(&self, cases: u64) -> Result<f64> {
        let rejections: f64 = (0..cases)
            .map(|k| self.maker().rejections(k).map(f64::from))
            .sum::<Result<_>>()?;
        // Each case ends with one accepted attempt. With no cases, the rate is not 0/0 but the
        // empty sum, −0.0, whose bits are frozen.
        let attempts = rejections + cases as f64;
        Ok(rejections / attempts.max(1.0))
    }

    /// The case of a [token](Case::token), drawn or shrunk. It needs the same description, but not
    /// the same key.
    ///
    /// ```
    /// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec};
    ///
    /// let description = Description::new().tensor(TensorSpec::new("x", [2, 3]).awkward());
    /// let case = Fuzzer::new(Key::new(1), description.clone())?.case(7)?;
    /// let token = case.token().unwrap();
    ///
    /// assert_eq!(Fuzzer::new(Key::new(2), description)?.replay(&token)?, case);
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the token is damaged or comes from another description. A change inside a closure cannot
    /// be seen.
    pub fn replay(&self, token: &str) -> Result<Case> {
        self.maker().replay(SavedCase::from_token(token)?)
    }

    /// Starts a check on the cases `0..cases`.
    pub fn check(&self, cases: u64) -> Check {
        Check::of_first_cases(self.maker().clone(), cases)
    }

    /// Starts a check on just the case of a [token](Case::token), to see that a bug is mended and
    /// stays so.
    ///
    /// # Errors
    /// As [`Fuzzer::replay`].
    pub fn check_token(&self, token: &str) -> Result<Check> {
        let case = self.replay(token)?;
        Ok(Check::of_one_case(self.maker().clone(), case))
    }

    pub(crate) fn maker(&self) -> &Arc<CaseMaker> {
        &self.0
    }
}
