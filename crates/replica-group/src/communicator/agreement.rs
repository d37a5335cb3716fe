//! Checking that all ranks mean the same, and naming those that do not.

use std::collections::BTreeMap;

use sha1::{Digest, Sha1};

use super::Communicator;
use crate::{Error, ErrorKind, Result};

/// The bytes of a rank's intent that the others get to show.
const SHOWN_LEN: usize = 200;
const SHOWN_RANKS: usize = 16;

/// Never 0, which says that a rank has finished.
pub(crate) fn hash(bytes: &[u8]) -> u64 {
    let digest = Sha1::digest(bytes);
    u64::from_le_bytes(std::array::from_fn(|i| digest[i])) | 1
}

impl Communicator {
    /// Waits until every rank has called this.
    ///
    /// # Errors
    /// If another rank is in another collective, as for each of them.
    pub fn barrier(&self) -> Result<()> {
        self.begin(format_args!("a barrier"))
    }

    /// Checks that every rank has the same `fingerprint`: any bytes, such as the settings, a cursor or the weights.
    ///
    /// # Errors
    /// On every rank, naming `what` and the ranks that differ from the majority.
    pub fn agree(&self, what: &str, fingerprint: impl AsRef<[u8]>) -> Result<()> {
        self.begin(format_args!("{what} {:016x}", hash(fingerprint.as_ref())))
    }

    /// The start of every collective: it goes on only if all ranks have the same intent. Whatever is checked after
    /// this from the intent alone then fails on all of them or on none.
    pub(crate) fn begin(&self, intent: std::fmt::Arguments<'_>) -> Result<()> {
        let Some(link) = &self.link else {
            return Ok(());
        };
        let intent = intent.to_string();
        let hashes = link.announce(hash(intent.as_bytes()))?;
        if hashes.iter().all(|&other| other == hashes[0]) {
            return Ok(());
        }
        // In a group, its own numbers alone would point at the wrong process.
        let in_job = link
            .rank_in_job()
            .map_or(String::new(), |rank| format!("(rank {rank} of the job) "));
        let (mut own, mut texts) = (
            format!("{in_job}has {intent}").into_bytes(),
            vec![0; SHOWN_LEN * self.size],
        );
        own.resize(SHOWN_LEN, 0);
        link.all_gather(&own, &mut texts);

        let mut parties: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        hashes
            .iter()
            .enumerate()
            .for_each(|(rank, &hash)| parties.entry(hash).or_default().push(rank));
        let mut parties: Vec<Vec<usize>> = parties.into_values().collect();
        parties.sort_by_key(|ranks| (std::cmp::Reverse(ranks.len()), ranks[0]));
        let text = |rank: usize| {
            String::from_utf8_lossy(&texts[rank * SHOWN_LEN..][..SHOWN_LEN])
                .trim_end_matches('\0')
                .to_owned()
        };
        let mut odd = parties[1..].concat();
        odd.sort_unstable();
        let more = if odd.len() > SHOWN_RANKS {
            format!(" and {} more", odd.len() - SHOWN_RANKS)
        } else {
            String::new()
        };
        let (shown, usual) = (&odd[..odd.len().min(SHOWN_RANKS)], parties[0][0]);
        let message = format!(
            "ranks {shown:?}{more} differ from the rest: rank {} {}, but rank {usual} {}",
            odd[0],
            text(odd[0]),
            text(usual)
        );
        Err(Error::new(ErrorKind::Mismatch, message))
    }

    /// [Begins](Communicator::begin) a collective whose preparation may have failed here, so that the others hear of
    /// it.
    pub(crate) fn begin_with<T, E: From<Error>>(
        &self,
        prepared: Result<T, E>,
        intent: impl FnOnce(&T) -> String,
    ) -> Result<T, E> {
        let agreed = self.begin(format_args!(
            "{}",
            prepared
                .as_ref()
                .map_or("an error of its own".into(), intent)
        ));
        let prepared = prepared?;
        agreed?;
        Ok(prepared)
    }
}
