//! Windows of a fixed length over a stream of documents. [`rounds`] has the documents' order.

mod offsets;
mod rounds;

use std::fmt;
use std::ops::Range;

use det_rng::Key;

pub use offsets::Offsets;

use self::rounds::Rounds;
use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// Frozen: the stripes for each document that a window holds on average.
const STRIPES_PER_DOCUMENT: u128 = 8;

/// Frozen: the fewest stripes, where there are that many documents.
const MIN_STRIPES: u128 = 64;

/// Frozen: the most stripes. Finding a window reads a few offsets for each.
const MAX_STRIPES: u128 = 4096;

/// Free: offsets lie below this, which leaves room to count past the last window.
const OFFSET_LIMIT: u64 = 1 << 63;

/// Cuts a stream of documents into windows of a fixed length, with the documents in a new order in
/// each epoch. It builds no index: any window is found from the documents' [`Offsets`] alone.
///
/// The windows are a dataset like any other. Give their number to a sampler, to a mixture, or as a
/// file's size, and [get](Windows::get) each sample's window in the sample's
/// [pass](crate::Sample::pass). A cursor knows only that number, so keep the rest the same.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing, Windows};
///
/// let documents = ["to be or not", "that is", "the question"].map(str::as_bytes);
/// let offsets = [0, 12, 19, 31];
///
/// // Five inputs and one more target. Each window starts on the last token of the one before.
/// let key = Key::new(42);
/// let windows = Windows::new(key.child("documents"), &offsets, 6)?.overlap(true)?;
/// let sampler = Sampler::builder(key, windows.len(), Sizing::fixed(2)).build()?;
///
/// for step in sampler.epoch(0) {
///     for sample in step.batch(0)?.samples() {
///         let mut tokens = Vec::new();
///         for span in windows.get(sample.pass, sample.index)? {
///             tokens.extend_from_slice(&documents[span.document][span.tokens]);
///         }
///         assert_eq!(tokens.len(), 6);
///     }
/// }
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Clone)]
pub struct Windows<O> {
    key: Key,
    offsets: O,
    tokens: u64,
    window_len: u64,
    overlap: bool,
    drop_last: bool,
    shuffle: bool,
}

/// The part of one document that lies in a window. It is never empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Span {
    /// The document's index, as it is stored.
    pub document: usize,
    /// The tokens, counted from the document's start.
    pub tokens: Range<usize>,
}

impl<O: Offsets> Windows<O> {
    /// Windows of `window_len` tokens. Give each stream a key of its own. This reads the offsets
    /// once, to check them.
    ///
    /// # Errors
    /// If the length is 0, or the offsets are missing, negative or falling.
    pub fn new(key: Key, offsets: O, window_len: usize) -> Result<Windows<O>> {
        ensure!(
            window_len > 0,
            InvalidInput,
            "a window has 0 tokens, but must have at least 1"
        );
        Ok(Windows {
            key,
            tokens: count_tokens(&offsets)?,
            offsets,
            window_len: window_len as u64,
            overlap: false,
            drop_last: false,
            shuffle: true,
        })
    }

    /// Starts each window on the last token of the one before. Where a window's inputs are all but
    /// its last token, every token of the stream but the first is then a target once.
    ///
    /// # Errors
    /// If a window has only one token.
    pub fn overlap(self, overlap: bool) -> Result<Windows<O>> {
        ensure!(
            !overlap || self.window_len > 1,
            InvalidInput,
            "windows that overlap need at least 2 tokens, but these have 1"
        );
        Ok(Windows { overlap, ..self })
    }

    /// Leaves out the last window if it is short, so that all have the same length. Its tokens are
    /// other ones in each epoch.
    #[must_use]
    pub fn drop_last(self, drop_last: bool) -> Windows<O> {
        Windows { drop_last, ..self }
    }

    /// Turn this off to keep the documents as they are stored, as for evaluation.
    #[must_use]
    pub fn shuffle(self, shuffle: bool) -> Windows<O> {
        Windows { shuffle, ..self }
    }

    /// The number of windows, which is the same in every epoch.
    pub fn len(&self) -> usize {
        // Each window brings a stride of new tokens, after the one that it may share.
        let new_tokens = self.tokens.saturating_sub(u64::from(self.overlap));
        let count = if self.drop_last {
            new_tokens / self.stride()
        } else {
            new_tokens.div_ceil(self.stride())
        };
        // The number of tokens fits, and this is no larger.
        count as usize
    }

    /// Whether there are no windows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A window of an epoch, as the parts of the documents in it.
    ///
    /// # Errors
    /// If there is no such window, or the offsets have changed since they were checked.
    pub fn get(&self, epoch: u64, index: usize) -> Result<Vec<Span>> {
        let len = self.len();
        ensure!(
            index < len,
            InvalidInput,
            "there is no window {index} among {len}"
        );
        let start = index as u64 * self.stride();
        let end = start + self.window_len.min(self.tokens - start);

        let key = self.shuffle.then(|| self.key.child("windows").child(epoch));
        let rounds = Rounds::new(&self.offsets, self.stripes(), key);
        let (first_round, mut document_start) = rounds.find(start, self.tokens);

        let mut spans = Vec::new();
        for round in first_round..rounds.count() {
            for document in rounds.documents(round) {
                let tokens = rounds.tokens_in(document..document + 1);
                let document_end = document_start.saturating_add(tokens);

                let from = start.max(document_start) - document_start;
                let to = end.min(document_end) - document_start;
                if from < to {
                    let tokens = from as usize..to as usize;
                    spans.push(Span { document, tokens });
                }
                if document_end >= end {
                    return Ok(spans);
                }
                document_start = document_end;
            }
        }
        let message = format!("the offsets no longer cover the {} tokens", self.tokens);
        Err(Error::new(ErrorKind::InvalidInput, message))
    }

    /// The distance between the starts of two windows.
    fn stride(&self) -> u64 {
        self.window_len - u64::from(self.overlap)
    }

    /// The number of stripes, for a stream that has tokens.
    fn stripes(&self) -> usize {
        if !self.shuffle {
            return 1;
        }
        let documents = self.offsets.offset_count() as u128 - 1;
        let per_window = (documents * u128::from(self.window_len)).div_ceil(self.tokens.into());
        let wanted = per_window.saturating_mul(STRIPES_PER_DOCUMENT);
        wanted.clamp(MIN_STRIPES, MAX_STRIPES).min(documents) as usize
    }
}

impl<O> fmt::Debug for Windows<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Windows")
            .field("tokens", &self.tokens)
            .field("window_len", &self.window_len)
            .field("overlap", &self.overlap)
            .field("drop_last", &self.drop_last)
            .field("shuffle", &self.shuffle)
            .finish_non_exhaustive()
    }
}

/// Checks the offsets, and gives the number of tokens between the first and the last.
fn count_tokens(offsets: &impl Offsets) -> Result<u64> {
    let count = offsets.offset_count();
    ensure!(
        count > 0,
        InvalidInput,
        "there are no offsets, but there must be one more than there are documents"
    );

    let first = offsets.offset(0);
    let mut previous = first;
    for index in 0..count {
        let offset = offsets.offset(index);
        ensure!(
            offset < OFFSET_LIMIT,
            InvalidInput,
            "offset {index} is {}, or {offset} if it has no sign, but must be from 0 up to 2^63",
            offset.cast_signed()
        );
        ensure!(
            offset >= previous,
            InvalidInput,
            "offset {index} is {offset}, below the {previous} before it; offsets are running sums \
             of the documents' lengths"
        );
        previous = offset;
    }

    let tokens = previous - first;
    ensure!(
        usize::try_from(tokens).is_ok(),
        TooLarge,
        "{tokens} tokens are too many to count on this platform"
    );
    Ok(tokens)
}
