//! Checking that all ranks mean the same, and naming those that do not.
//!
//! Ranks that call different collectives, or pass buffers of different lengths, would hang or mix
//! up their values. So every collective [begins](begin) by putting its *intent* into words, such as
//! "an all-gather of 6 f32", and the ranks exchange hashes of those words.
//!
//! Every rank sees every hash, so **either all go on or all fail**, and they stay in step for the
//! next collective. Agreement costs 8 bytes from each rank. The words themselves travel only after
//! a disagreement, to make its message:
//!
//! ```text
//! ranks [1] differ from the rest: rank 1 has a barrier, but rank 0 has an all-gather of 6 f32
//! ```

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;

use sha1::{Digest, Sha1};

use super::member::Member;
use crate::topology::list_ranks;
use crate::transport::{Blame, Link};
use crate::{Error, ErrorKind, Result};

/// The bytes of a rank's account of itself that the others get to show. Free.
const ACCOUNT_BYTES: usize = 200;

/// The intent of a rank that could not prepare its share of a collective.
const FAILED: &str = "an error of its own";

/// A hash that is the same in every process. It is never 0, which the MPI transport keeps for
/// saying that a rank has finished.
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    let digest = Sha1::digest(bytes);
    let first_bytes = std::array::from_fn(|index| digest[index]);
    u64::from_le_bytes(first_bytes) | 1
}

/// The start of every collective: it goes on only if all ranks have the same intent. Whatever is
/// checked after this from the intent alone then fails on all of them or on none.
pub(super) fn begin(member: &Member, intent: impl Display) -> Result<()> {
    let Some(link) = &member.link else {
        return Ok(());
    };

    let intent = intent.to_string();
    let hashes = link.announce(&intent, hash(intent.as_bytes()))?;
    if hashes.iter().all(|&other| other == hashes[0]) {
        return Ok(());
    }

    // Every rank has seen the same hashes, so all of them come to this second exchange.
    let accounts = Accounts::gather(link, &intent)?;
    // If a rank could not prepare, its error is the cause and this one only an echo. Otherwise the
    // ranks are all equally at fault.
    let one_failed = hashes.contains(&hash(FAILED.as_bytes()));
    link.replace_blame(if one_failed { Blame::Told } else { Blame::Own });
    Err(disagreement(&hashes, &accounts))
}

/// [Begins](begin) a collective for which this rank first has to `prepare` something.
///
/// If that fails, the rank cannot just return, since the others would wait for it. It announces the
/// failure as its intent, so they fail too, and then returns its own error.
pub(crate) fn prepare_and_begin<T, E: From<Error>>(
    member: &Member,
    prepare: impl FnOnce() -> Result<T, E>,
    intent: impl FnOnce(&T) -> String,
) -> Result<T, E> {
    // A failure to prepare is this rank's own, unless a collective inside `prepare` says otherwise.
    let earlier_blame = member.replace_blame(Blame::Own);
    let prepared = prepare();
    let blame_for_preparing = member.replace_blame(earlier_blame);

    match prepared {
        Ok(prepared) => {
            begin(member, intent(&prepared))?;
            Ok(prepared)
        }
        Err(error) => {
            // Whatever comes of telling the others, it says less than `error` does.
            let _ = begin(member, FAILED);
            // `begin` may have marked this rank as told or interrupted, but it returns the error
            // from `prepare`.
            member.replace_blame(blame_for_preparing);
            Err(error)
        }
    }
}

/// What each rank meant to do, in its own words.
struct Accounts {
    /// [`ACCOUNT_BYTES`] for each rank, cut short or padded with zeros.
    bytes: Vec<u8>,
}

impl Accounts {
    fn gather(link: &Link, intent: &str) -> Result<Accounts> {
        // In a group, its own numbers alone would point at the wrong process.
        let account = match link.rank_in_job() {
            Some(rank) => format!("(rank {rank} of the job) has {intent}"),
            None => format!("has {intent}"),
        };
        let mut account = account.into_bytes();
        account.resize(ACCOUNT_BYTES, 0);

        let mut bytes = vec![0; ACCOUNT_BYTES * link.size()];
        link.all_gather(&account, &mut bytes)?;
        Ok(Accounts { bytes })
    }

    fn of(&self, rank: usize) -> String {
        let bytes = &self.bytes[rank * ACCOUNT_BYTES..][..ACCOUNT_BYTES];
        // The cut may have gone through a character.
        let text = String::from_utf8_lossy(bytes);
        text.trim_end_matches('\0').to_owned()
    }
}

/// Names the ranks that differ from the majority, and quotes one rank of each side.
fn disagreement(hashes: &[u64], accounts: &Accounts) -> Error {
    let usual = first_of_majority(hashes);
    let odd: Vec<usize> = (0..hashes.len())
        .filter(|&rank| hashes[rank] != hashes[usual])
        .collect();

    // The hashes are not all equal, so there is an odd rank.
    let message = format!(
        "ranks {} differ from the rest: rank {} {}, but rank {usual} {}",
        list_ranks(&odd),
        odd[0],
        accounts.of(odd[0]),
        accounts.of(usual)
    );
    Error::new(ErrorKind::Mismatch, message)
}

/// The lowest rank among those whose hash is the commonest.
fn first_of_majority(hashes: &[u64]) -> usize {
    let mut votes: BTreeMap<u64, usize> = BTreeMap::new();
    for &hash in hashes {
        *votes.entry(hash).or_default() += 1;
    }
    (0..hashes.len())
        .min_by_key(|&rank| (Reverse(votes[&hashes[rank]]), rank))
        .expect("a communicator has ranks")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Communicator;

    #[test]
    fn the_worked_example() {
        let result = Communicator::run_on_threads(3, |world| match world.rank() {
            1 => world.barrier(),
            _ => world.all_gather(&[0f32; 6]).map(drop),
        });
        assert_eq!(
            result.unwrap_err().to_string(),
            "ranks [1] differ from the rest: rank 1 has a barrier, \
             but rank 0 has an all-gather of 6 f32"
        );
    }

    #[test]
    fn a_tie_goes_to_the_side_of_the_lowest_rank() {
        assert_eq!(first_of_majority(&[9, 5, 5]), 1);
        assert_eq!(first_of_majority(&[1, 9, 5, 5, 9]), 1);
    }
}
