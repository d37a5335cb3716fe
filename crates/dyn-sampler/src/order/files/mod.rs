//! A dataset that is stored in many files. [`tape`] has the order that keeps few of them open.

mod tape;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use det_rng::{Integer, Key, Permutation};

pub(crate) use tape::Tape;

use crate::error::ensure;
use crate::memory::{check_room, reserve};
use crate::{Error, ErrorKind, Result};

/// Free: the most read heads. A larger limit on open files is met with this many.
const MAX_HEADS: u64 = 1 << 32;

/// A dataset in files, shuffled so that few of them are in use at once. Its samples are numbered
/// file after file. It is cheap to clone.
///
/// A file is *in use* from the first of its samples in an epoch to the last. At most `max_open` are
/// in use at any position, so each file is fetched once and can then be let go. A step that
/// finishes some files also begins their successors.
///
/// As a sampler's only dataset, it gives each shard almost its own files, on any number of shards.
/// For that, make `max_open` several times the number of shards, or best an even multiple of it.
/// In a [`Mixture`](crate::Mixture) or under a token budget the limit holds, but any shard may read
/// any open file.
///
/// ```
/// use dyn_sampler::{Files, Key, Sampler, Sizing};
///
/// let files = Files::new(&vec![500; 10_000], 64)?;
/// let sampler = Sampler::over_files(Key::new(42), files.clone(), Sizing::fixed(128))
///     .shards(8)
///     .build()?;
///
/// let step = sampler.epoch(0).get(0).expect("there are samples");
/// assert!(step.files(3)?.len() < 12); // what shard 3 should have fetched by now
/// for &sample in step.batch(3)?.indices() {
///     let (file, index_in_file) = files.locate(sample)?;
/// }
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Clone)]
pub struct Files {
    /// The index of each file's first sample, and then the number of samples.
    starts: Arc<Vec<u64>>,
    max_open: u64,
    shuffle_within: bool,
}

impl Files {
    /// Files of `sizes` samples each, in any integer type. A file may be empty.
    ///
    /// # Errors
    /// If a size is negative, `max_open` is 0, or there are over 2^63 samples.
    pub fn new(sizes: &[impl Integer], max_open: usize) -> Result<Files> {
        ensure!(
            max_open > 0,
            InvalidInput,
            "the limit on open files is 0, but must be at least 1"
        );

        let mut starts = reserve(sizes.len() as u64 + 1)?;
        let mut samples: usize = 0;
        starts.push(0);
        for (file, &size) in sizes.iter().enumerate() {
            let Ok(size) = TryInto::<usize>::try_into(size) else {
                let message = format!("file {file} has {size:?} samples, which is not a count");
                return Err(Error::new(ErrorKind::InvalidInput, message));
            };
            let total = samples as u128 + size as u128;
            ensure!(
                total <= u128::from(Permutation::MAX_LEN) && usize::try_from(total).is_ok(),
                TooLarge,
                "files 0 to {file} hold {total} samples, over the limit of 2^63"
            );
            samples += size;
            starts.push(samples as u64);
        }
        // Each epoch lays out a table of the same size, where it could not report a failure.
        check_room(starts.len() as u64, size_of::<u64>())?;

        Ok(Files {
            starts: Arc::new(starts),
            max_open: max_open as u64,
            shuffle_within: true,
        })
    }

    /// Turn this off for a format that is read from front to back, such as a tar archive. The files
    /// still come in a new order in each epoch. Up to `max_open` of them are also entered part-way,
    /// by a second reader.
    #[must_use]
    pub fn shuffle_within(self, shuffle_within: bool) -> Files {
        Files {
            shuffle_within,
            ..self
        }
    }

    /// The number of samples in all the files.
    pub fn samples(&self) -> usize {
        // `new` checked that it fits.
        self.starts[self.count()] as usize
    }

    /// The file that holds a sample, and the sample's index in that file.
    ///
    /// # Errors
    /// If there is no such sample.
    pub fn locate(&self, sample: usize) -> Result<(usize, usize)> {
        let samples = self.samples();
        ensure!(
            sample < samples,
            InvalidInput,
            "there is no sample {sample} among {samples}"
        );
        let file = self.file_of(sample as u64);
        Ok((file, sample - self.starts[file] as usize))
    }

    /// The number of files.
    fn count(&self) -> usize {
        self.starts.len() - 1
    }

    fn size(&self, file: usize) -> u64 {
        self.starts[file + 1] - self.starts[file]
    }

    /// The file of a sample that exists.
    pub(crate) fn file_of(&self, sample: u64) -> usize {
        // Empty files share their start with the next one, and this takes the last of those.
        self.starts.partition_point(|&start| start <= sample) - 1
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("files", &self.count())
            .field("samples", &self.samples())
            .field("max_open", &self.max_open)
            .field("shuffle_within", &self.shuffle_within)
            .finish()
    }
}

/// One of a sampler's files, from [`Step::files`](crate::Step::files).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileId {
    /// The number of its source in the mixture, or 0 if there is none.
    pub source: usize,
    /// Its index in that source's [`Files`].
    pub file: usize,
}

/// [`Files`] as one sampler reads them.
#[derive(Debug)]
pub(crate) struct Reading {
    files: Files,
    heads: u64,
    /// The most files that one chunk of a token budget may draw on, where that needs watching.
    chunk_limit: Option<u64>,
    /// Laying a tape out visits every file, and a mixture asks for it at every batch.
    latest: Mutex<Option<Arc<Tape>>>,
}

impl Reading {
    /// `in_chunks` says that a token budget will rearrange stretches of the order.
    pub(crate) fn new(files: Files, in_chunks: bool) -> Result<Reading> {
        let max_open = files.max_open;
        let mut heads = max_open;
        let mut chunk_limit = None;

        // All the files of a chunk are in use together. Frozen: the heads hold half of the limit,
        // and the other half is for the files that they move on to within a chunk.
        if in_chunks && files.count() as u64 > max_open {
            ensure!(
                max_open >= 2,
                InvalidInput,
                "a token budget's batches run on from one file into the next, so it needs a limit \
                 of at least 2 open files, not 1"
            );
            heads = max_open / 2;
            chunk_limit = Some(2 * heads);
        }

        Ok(Reading {
            heads: heads.min(files.samples() as u64).clamp(1, MAX_HEADS),
            files,
            chunk_limit,
            latest: Mutex::new(None),
        })
    }

    pub(crate) fn files(&self) -> &Files {
        &self.files
    }

    pub(crate) fn chunk_limit(&self) -> Option<u64> {
        self.chunk_limit
    }

    /// Frozen: the numbers that stand for these files in a fingerprint. They are all that decides
    /// the order.
    pub(crate) fn describe(&self) -> impl Iterator<Item = u64> {
        let settings = [
            self.heads,
            u64::from(self.files.shuffle_within),
            self.files.count() as u64,
        ];
        settings
            .into_iter()
            .chain(self.files.starts.iter().copied())
    }

    /// The order that `key` gives the samples.
    pub(crate) fn tape(&self, key: Key) -> Arc<Tape> {
        // A panic cannot leave half a tape behind it, so a poisoned lock is as good as any.
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(tape) = latest.as_ref()
            && tape.key() == key
        {
            return Arc::clone(tape);
        }

        // Let go of the old tape first, so that its memory can serve the new one.
        *latest = None;
        let tape = Arc::new(Tape::new(self.files.clone(), self.heads, key));
        *latest = Some(Arc::clone(&tape));
        tape
    }
}
