//! A fuzzer as a proptest strategy.

use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::check::Shrinker;
use crate::{Case, Fuzzer};

/// proptest chooses the number of each case, and shrinks it as a [`Check`](crate::Check) does.
///
/// ```
/// use proptest::prelude::*;
/// use tensor_fuzz::{Description, Fuzzer, Key, TensorSpec};
///
/// let description = Description::new()
///     .sizes(["n"], 0..=9)
///     .tensor(TensorSpec::new("x", ["n", "3"]).awkward());
/// let fuzzer = Fuzzer::new(Key::new(0), description)?;
///
/// proptest!(|(case in &fuzzer)| prop_assert_eq!(case.tensor("x")?.values()?.len() % 3, 0));
/// # Ok::<(), tensor_fuzz::Error>(())
/// ```
impl Strategy for Fuzzer {
    type Tree = CaseTree;
    type Value = Case;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let k = proptest::num::u64::ANY.new_tree(runner)?.current();
        let case = self.case(k).map_err(|error| error.to_string())?;
        Ok(CaseTree {
            shrinker: Shrinker::new(self.maker().clone(), case),
            trial: None,
        })
    }
}

/// The state of shrinking one [`Case`] under proptest.
#[derive(Debug, Clone)]
pub struct CaseTree {
    shrinker: Shrinker,
    /// The proposal that proptest is trying. With none, it sees the simplest case that failed.
    trial: Option<Case>,
}

// proptest tells how the current case fared by what it calls next: `simplify` after a failure, and
// `complicate` after a pass. Each returns whether the current case has changed.
impl ValueTree for CaseTree {
    type Value = Case;

    fn current(&self) -> Case {
        match &self.trial {
            Some(trial) => trial.clone(),
            None => self.shrinker.simplest().clone(),
        }
    }

    fn simplify(&mut self) -> bool {
        if let Some(failing) = self.trial.take() {
            self.shrinker.accept(failing);
        }
        self.trial = self.shrinker.propose();
        self.trial.is_some()
    }

    /// The trial passed, so try another, or at last return to the simplest that failed.
    fn complicate(&mut self) -> bool {
        // With no trial, the current case is the simplest that failed, and there is no way back
        // from that.
        if self.trial.is_none() {
            return false;
        }
        self.trial = self.shrinker.propose();
        true
    }
}
