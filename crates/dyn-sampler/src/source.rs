//! Answers about one source: how far it has come at any position, and where its samples are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::error::ensure;
use crate::order::Corpus;
use crate::settings::Settings;

/// One of a sampler's sources, from [`Sampler::source`](crate::Sampler::source) or
/// [`Sampler::sources`](crate::Sampler::sources). A sampler without a mixture has one, named `""`,
/// whose passes are the epochs.
///
/// Every answer is found at once. Positions count along the order from the start of the run, as
/// [`Cursor::position`](crate::Cursor::position) does. A dropped tail keeps its positions, and a
/// token budget may move a sample within its chunk of the order.
///
/// ```
/// use dyn_sampler::{Key, Mixture, Sampler, Sizing};
///
/// let mixture = Mixture::by_weights().source("web", 9000, 3.0).source("code", 100, 1.0);
/// let sampler = Sampler::over_mixture(Key::new(42), mixture, Sizing::fixed(1)).build()?;
///
/// let code = sampler.source("code")?;
/// assert_eq!(code.count_before(1000), 250);
/// assert_eq!(code.passes_before(1000), 2.5);
/// assert_eq!(code.runs_out_at(), Some(398));
///
/// // Where does its sample 17 come for the third time?
/// let position = code.position_of(17, 2)?.expect("the source keeps its weight");
/// let step = sampler.epoch(0).get(position).expect("the mixture is endless");
/// assert_eq!(step.batch(0)?.indices(), [9000 + 17]);
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Clone)]
pub struct Source {
    settings: Arc<Settings>,
    number: usize,
}

impl Source {
    pub(crate) fn new(settings: &Arc<Settings>, number: usize) -> Source {
        Source {
            settings: Arc::clone(settings),
            number,
        }
    }

    fn corpus(&self) -> &Corpus {
        &self.settings.corpus
    }

    fn len(&self) -> u64 {
        self.corpus().dataset(self.number).len
    }

    /// How many sources were added before it. A [batch](crate::Batch::sources) knows it by this.
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.corpus().name(self.number)
    }

    /// The indices that its samples have in a batch.
    pub fn indices(&self) -> Range<usize> {
        let start = self.corpus().first_index(self.number) as usize;
        start..start + self.len() as usize
    }

    /// How many of the positions before `position` hold its samples.
    pub fn count_before(&self, position: u64) -> u64 {
        self.corpus().count_before(self.number, position)
    }

    /// How many times those go through it: the count over its length, or 0 if it is empty.
    pub fn passes_before(&self, position: u64) -> f64 {
        self.count_before(position) as f64 / self.len().max(1) as f64
    }

    /// The first position before which all its samples have come, or `None` if they never all do.
    pub fn runs_out_at(&self) -> Option<u64> {
        let Some(last_count) = self.len().checked_sub(1) else {
            return Some(0);
        };
        Some(self.corpus().position_of(self.number, last_count)? + 1)
    }

    /// The position of one of its samples in a pass, both counted from 0. It is `None` if the
    /// source never gets that far.
    ///
    /// # Errors
    /// If it has no such sample, or the sampler's budget sorts whole epochs and so has no order.
    pub fn position_of(&self, index_in_source: usize, pass: u64) -> Result<Option<u64>> {
        let len = self.len();
        ensure!(
            (index_in_source as u64) < len,
            InvalidInput,
            "there is no sample {index_in_source} among the {len} of the source {:?}",
            self.name()
        );
        ensure!(
            !self.settings.identity.sizing.sorts_epochs(),
            InvalidInput,
            "{} sorts whole epochs, so a sample has no position; use `packed_tokens` or \
             `padded_tokens`",
            self.settings.identity.sizing
        );

        let order = self.corpus().pass(self.number, pass);
        let in_pass = order.position_of(index_in_source as u64);
        let count = u128::from(pass) * u128::from(len) + u128::from(in_pass);
        match u64::try_from(count) {
            Ok(count) => Ok(self.corpus().position_of(self.number, count)),
            Err(_) => Ok(None),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.name())
            .field("indices", &self.indices())
            .finish_non_exhaustive()
    }
}
