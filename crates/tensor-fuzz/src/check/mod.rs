//! Running cases, catching panics, and shrinking what fails.

pub(crate) mod report;
pub(crate) mod shrink;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::check::shrink::Shrinker;
use crate::error::ensure;
use crate::{Case, Failure, Fuzzer, Report, Result, Verdict};

/// How many failing cases are shrunk, the smallest result being kept. One alone can stick in a local minimum.
const SHRUNK_CASES: usize = 3;

/// A verdict, and why.
pub(crate) type Outcome = (Verdict, String);

/// Runs a closure on a fuzzer's first cases, from [`Fuzzer::check`].
///
/// A panic is caught and reported. To keep shrinking quiet, the first check adds to the process's panic hook, which
/// then skips the panics that a check is catching and passes on all others.
#[derive(Debug, Clone)]
#[must_use]
pub struct Check {
    fuzzer: Fuzzer,
    cases: u64,
    /// In place of the fuzzer's own.
    replayed: Option<Case>,
    allow_refusals: bool,
    #[cfg(feature = "candle")]
    pub(crate) options: crate::candle::Options,
}

impl Fuzzer {
    /// Starts a check on the cases `0..cases`.
    pub fn check(&self, cases: u64) -> Check {
        Check {
            fuzzer: self.clone(),
            cases,
            replayed: None,
            allow_refusals: false,
            #[cfg(feature = "candle")]
            options: Default::default(),
        }
    }

    /// Starts a check on just the case of a [token](Case::token), to see that a bug is mended and stays so.
    ///
    /// # Errors
    /// As [`Fuzzer::replay`].
    pub fn check_token(&self, token: &str) -> Result<Check> {
        Ok(Check {
            replayed: Some(self.replay(token)?),
            ..self.check(1)
        })
    }
}

impl Check {
    /// Lets the code return an error for some cases, as for layouts that it does not support. By default that fails.
    pub fn allow_refusals(self, allow_refusals: bool) -> Check {
        Check {
            allow_refusals,
            ..self
        }
    }

    /// Checks anything about the plain data: `holds` returns what is wrong with a case, or panics.
    ///
    /// ```
    /// use tensor_fuzz::{Description, Fuzzer, Key};
    ///
    /// let fuzzer = Fuzzer::new(Key::new(0), Description::new().sizes(["n"], 0..=1000))?;
    /// let report = fuzzer.check(100).property(|case| match case.parameters().size("n")? {
    ///     0..70 => Ok(()),
    ///     _ => Err("too large".into()),
    /// })?;
    /// assert_eq!(report.failure().unwrap().case.parameters().size("n")?, 70);
    /// # Ok::<(), tensor_fuzz::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no cases, or one cannot be made. A failing case is not an error, but part of the report.
    pub fn property(
        &self,
        mut holds: impl FnMut(&Case) -> Result<(), Box<dyn std::error::Error>>,
    ) -> Result<Report> {
        self.run(|case| {
            Ok(holds(case).map_or_else(
                |wrong| (Verdict::Disagreed, wrong.to_string()),
                |()| (Verdict::Agreed, String::new()),
            ))
        })
    }

    pub(crate) fn run(&self, mut judge: impl FnMut(&Case) -> Result<Outcome>) -> Result<Report> {
        ensure!(
            self.cases > 0,
            InvalidInput,
            "a check of 0 cases could not fail"
        );
        let mut judge = |case: &Case| {
            caught(|| judge(case)).unwrap_or_else(|message| {
                Ok((Verdict::Panicked, format!("it panicked: {message}")))
            })
        };
        let mut report = Report {
            counts: [0; 5],
            failure: None,
            first_refusal: None,
        };
        let case = |k| {
            self.replayed
                .clone()
                .map_or_else(|| self.fuzzer.case(k), Ok)
        };
        let mut earliest: [Vec<(u64, String)>; 5] = Default::default();
        for k in 0..self.cases {
            let (verdict, detail) = judge(&case(k)?)?;
            report.counts[verdict as usize] += 1;
            if earliest[verdict as usize].len() < SHRUNK_CASES {
                earliest[verdict as usize].push((k, detail));
            }
        }
        report.first_refusal = earliest[Verdict::Refused as usize]
            .first()
            .map(|(_, detail)| detail.clone());

        let mut bad = [Verdict::Disagreed, Verdict::Panicked]
            .into_iter()
            .chain((!self.allow_refusals).then_some(Verdict::Refused));
        let Some(verdict) = bad.find(|&verdict| report.count(verdict) > 0) else {
            return Ok(report);
        };
        let mut failures = Vec::new();
        for (k, mut detail) in std::mem::take(&mut earliest[verdict as usize]) {
            let mut shrinker = Shrinker::new(&self.fuzzer, case(k)?);
            while let Some(case) = shrinker.propose() {
                if let Some((_, why)) = judge(&case).ok().filter(|outcome| outcome.0 == verdict) {
                    detail = why;
                    shrinker.accept(case);
                }
            }
            failures.push(Failure {
                verdict,
                case: shrinker.best,
                detail,
            });
        }
        let size = |failure: &Failure| {
            failure
                .case
                .tensors()
                .iter()
                .map(|tensor| tensor.layout().elem_count() + tensor.storage().len())
                .sum::<usize>()
        };
        Ok(Report {
            failure: failures.into_iter().min_by_key(size),
            ..report
        })
    }
}

/// The result of `work`, or its panic's message.
fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    thread_local!(static CATCHING: Cell<bool> = const { Cell::new(false) });
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                earlier(info)
            }
        }));
    });
    let was_catching = CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(was_catching);
    result.map_err(|payload| {
        let text = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref::<&str>().copied());
        text.unwrap_or("no message").into()
    })
}
