//! The choices for the end of an epoch.

/// What to do with the samples at the end of an epoch that do not fill a step.
///
/// ```
/// use dyn_sampler::{Key, Sampler, Sizing, Tail};
///
/// // Ten samples make two full steps of four, and leave two over.
/// let builder = Sampler::builder(Key::new(42), 10, Sizing::fixed(4));
/// for (tail, steps) in [(Tail::Keep, 3), (Tail::Drop, 2), (Tail::Fill, 3)] {
///     assert_eq!(builder.clone().tail(tail).build()?.epoch(0).len(), steps);
/// }
/// # Ok::<(), dyn_sampler::Error>(())
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tail {
    /// Train on them, in batches that may be short or empty.
    #[default]
    Keep,
    /// Leave them out. They are less than one step's worth, and other ones in each shuffled epoch.
    /// In [a mixture's epochs](crate::Mixture::epoch_len) they may be the same sources' turns.
    Drop,
    /// Fill the step with samples from the start of the epoch,
    /// [marked as repeats](crate::Batch::repeats).
    Fill,
}
