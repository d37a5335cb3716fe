//! What a check found.

use std::fmt;

use crate::Case;

/// What became of a case, or of a whole check.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The result was wrong.
    Disagreed,
    /// The code panicked.
    Panicked,
    /// The result was right.
    Agreed,
    /// The code returned an error, so there was nothing to compare.
    Refused,
    /// The check had nothing to compare, as with the gradient of an empty tensor.
    Skipped,
}

/// In lower case.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The smallest case found that fails in the same way.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Failure {
    /// In which way.
    pub verdict: Verdict,
    /// The case, shrunk.
    pub case: Case,
    /// The first differing element, the panic's message, or the error.
    pub detail: String,
}

/// What a [`Check`](crate::Check) found. It displays the shrunk case, a token that replays it and Rust that rebuilds
/// it.
#[derive(Debug, Clone)]
#[must_use = "a check proves nothing until its report is read; call `assert_passed`"]
pub struct Report {
    /// By [`Verdict`].
    pub(crate) counts: [u64; 5],
    pub(crate) failure: Option<Failure>,
    pub(crate) first_refusal: Option<String>,
}

const VERDICTS: [Verdict; 5] = [
    Verdict::Disagreed,
    Verdict::Panicked,
    Verdict::Agreed,
    Verdict::Refused,
    Verdict::Skipped,
];

impl Report {
    /// The first of disagreed, panicked, agreed, refused and skipped that any case earned.
    pub fn verdict(&self) -> Verdict {
        VERDICTS
            .into_iter()
            .find(|&verdict| self.count(verdict) > 0)
            .unwrap_or(Verdict::Skipped)
    }

    /// How many cases earned this verdict.
    pub fn count(&self, verdict: Verdict) -> u64 {
        self.counts[verdict as usize]
    }

    /// How many cases were run.
    pub fn cases(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// The shrunk case, if any disagreed, panicked, or was refused without [leave](crate::Check::allow_refusals).
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// The error of the first case that was refused, if any was.
    pub fn first_refusal(&self) -> Option<&str> {
        self.first_refusal.as_deref()
    }

    /// Whether some case agreed and there is no [failure](Report::failure).
    pub fn passed(&self) -> bool {
        self.verdict() == Verdict::Agreed && self.failure.is_none()
    }

    /// For tests.
    ///
    /// # Panics
    /// With the whole report, unless the check [passed](Report::passed).
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Beyond this, the token is more use than the source.
        const MAX_LISTED: usize = 10_000;
        let earned = VERDICTS
            .into_iter()
            .filter(|&verdict| self.count(verdict) > 0);
        let counts: Vec<String> = earned
            .map(|verdict| format!("{} {verdict}", self.count(verdict)))
            .collect();
        write!(f, "of {} cases, {}", self.cases(), counts.join(", "))?;
        let Some(Failure {
            verdict,
            case,
            detail,
        }) = &self.failure
        else {
            return self.first_refusal.as_ref().map_or(Ok(()), |refusal| {
                write!(f, "\nthe first refusal: {refusal}")
            });
        };
        write!(f, "\nthe smallest {verdict} case:\n{case}\n{detail}")?;
        write!(
            f,
            "\nto replay it: fuzzer.replay({:?})?",
            case.token().unwrap_or_default()
        )?;
        if case
            .tensors()
            .iter()
            .all(|tensor| tensor.storage().len() <= MAX_LISTED)
        {
            write!(f, "\nto rebuild it:\n{}", case.to_rust())?;
        }
        Ok(())
    }
}
