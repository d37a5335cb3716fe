//! A number of packs that no packing can go below.

use super::best_fit::{Class, Limits};

/// Martello and Toth's L2, or the count of sequences over the most in a pack.
///
/// Sequences over half the capacity take a pack each. For any length k up to half, those from k to half have to go in
/// what room of at least k the long ones leave, or else in new packs.
pub(crate) fn lower(classes: &[Class], limits: Limits) -> u64 {
    let capacity = u128::from(limits.capacity);
    let (long, short) =
        classes.split_at(classes.partition_point(|class| class.len > limits.capacity / 2));
    let (mut tokens, mut room, mut overflow) = (0, 0, 0);
    let mut roomiest_first = long.iter().rev().peekable();
    for class in short {
        tokens += u128::from(class.len) * u128::from(class.count);
        while let Some(host) =
            roomiest_first.next_if(|host| limits.capacity - host.len >= class.len)
        {
            room += (capacity - u128::from(host.len)) * u128::from(host.count);
        }
        overflow = tokens.saturating_sub(room).max(overflow);
    }
    let count = |classes: &[Class]| classes.iter().map(|class| class.count).sum::<u64>();
    (count(long) + overflow.div_ceil(capacity) as u64)
        .max(count(classes).div_ceil(limits.max_sequences))
}
