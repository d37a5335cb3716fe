//! What the originals' two engines, MT19937 and PCG64, have in common.

/// An engine's raw draws, in the order that numpy and torch take them.
pub(super) trait Words {
    fn next_u32(&mut self) -> u32;

    fn next_u64(&mut self) -> u64;

    /// The same as calling [`Words::next_u32`] for each of `out`, but faster.
    fn next_words(&mut self, out: &mut [u32]);
}
