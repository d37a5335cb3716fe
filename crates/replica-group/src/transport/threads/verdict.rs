//! Choosing the one failure that the caller hears of.
//!
//! When one rank fails, the others' collectives fail too, and most of them return that error or
//! unwrap it. The caller wants the cause and not these echoes. Its error type is opaque here, so
//! each rank keeps a note, its [`Blame`], of where the latest error that it was handed came from.
//!
//! Say rank 2 of 4 cannot read its shard in a sum that it shares with rank 0:
//!
//! | Rank | Returns | Blame |
//! |---|---|---|
//! | 0 | "rank 1 (rank 2 of the job) has an error of its own" | `Told` |
//! | 1 and 3 | "another rank has failed", from a later collective | `Interrupted` |
//! | 2 | "no such file" | `Own` |
//!
//! Rank 0 may well end first, but the caller gets "no such file".

use std::panic::resume_unwind;
use std::thread;

use crate::{Error, Result};

/// Whose fault it is if a rank fails. The earlier variants are nearer to the cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blame {
    /// Its own, or that of all the ranks of a collective alike.
    Own,
    /// A collective has told it that another rank could not prepare its share.
    Told,
    /// A collective has failed because the job had stopped.
    Interrupted,
}

/// How one rank's work ended.
pub(super) struct Outcome<R, E> {
    /// What it returned, or what it panicked with.
    pub(super) ending: thread::Result<Result<R, E>>,
    pub(super) blame: Blame,
}

impl<R, E> Outcome<R, E> {
    /// What the work returned. If it panicked, this goes on with the panic.
    fn into_result(self) -> Result<R, E> {
        self.ending.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Every rank's value if all went well, and otherwise the cause: an error, or a panic resumed.
///
/// `outcomes` are in the order of the ranks. `stopped_by` is why the job stopped, if it did.
pub(super) fn decide<R, E: From<Error>>(
    mut outcomes: Vec<Outcome<R, E>>,
    stopped_by: Option<Error>,
) -> Result<Vec<R>, E> {
    if let Some(rank) = culprit(&outcomes) {
        // If the culprit panicked, the panic goes on from here.
        let failure = outcomes.swap_remove(rank).into_result();
        return Err(failure.err().expect("a culprit has failed"));
    }
    // No rank failed by itself, as in a deadlock. The stop counts even if they all ignored it.
    if let Some(reason) = stopped_by {
        return Err(reason.into());
    }
    // Any failure stops the job, so by now every rank has succeeded.
    outcomes.into_iter().map(Outcome::into_result).collect()
}

/// The failed rank that is nearest to the cause, leaving out those that were only interrupted.
fn culprit<R, E>(outcomes: &[Outcome<R, E>]) -> Option<usize> {
    let mut suspects = Vec::new();
    for (rank, outcome) in outcomes.iter().enumerate() {
        let succeeded = matches!(outcome.ending, Ok(Ok(_)));
        if !succeeded && outcome.blame != Blame::Interrupted {
            suspects.push(rank);
        }
    }

    // Among equals a panic comes first, so that an error never hides a bug. Then the lowest rank
    // does, so that the choice does not depend on timing.
    suspects.into_iter().min_by_key(|&rank| {
        // `false` sorts first, and stands for a panic.
        let returned = outcomes[rank].ending.is_ok();
        (outcomes[rank].blame, returned, rank)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(blame: Blame) -> Outcome<(), ()> {
        let ending = Ok(Err(()));
        Outcome { ending, blame }
    }

    fn panic(blame: Blame) -> Outcome<(), ()> {
        let ending: thread::Result<_> = Err(Box::new(()));
        Outcome { ending, blame }
    }

    #[test]
    fn the_worked_example() {
        let blames = [
            Blame::Told,
            Blame::Interrupted,
            Blame::Own,
            Blame::Interrupted,
        ];
        assert_eq!(culprit(&blames.map(error)), Some(2));
    }

    #[test]
    fn a_panic_comes_first_only_among_equals() {
        assert_eq!(culprit(&[error(Blame::Own), panic(Blame::Own)]), Some(1));
        assert_eq!(culprit(&[panic(Blame::Told), error(Blame::Own)]), Some(1));
        assert_eq!(culprit(&[panic(Blame::Interrupted)]), None);
    }
}
