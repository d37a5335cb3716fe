//! Evenly spaced sets of numbers, described by a few digits.
//!
//! The ranks along some axes of a mesh lie at regular distances from the first of them. A [`Radix`]
//! is such a set of *offsets*: all the sums that take one multiple of each digit's stride.
//!
//! ```text
//! digit of size 2, stride 1:   0 or 1
//! digit of size 3, stride 4:   0, 4 or 8
//!
//! index    0  1  2  3  4  5
//! offset   0  1  4  5  8  9
//! ```
//!
//! An index is a number in mixed radix: 5 is 1 + 2 × 2, so its digits are 1 and 2, and its offset
//! is 1 × 1 + 2 × 4 = 9. Going either way takes a division or two for each digit, and 2^24 ranks
//! have at most 24 digits. A list of those ranks would take 64 MiB.
//!
//! A digit's *extent* is its size times its stride. **Each stride is a multiple of the extent of
//! the digit before**, so the digits never overlap and the offsets rise with the index. Digits of
//! size 1 are left out and touching ones are joined, so **equal sets have equal digits**.

/// A set of offsets, which starts at 0. With no digits it is just that.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Radix {
    /// By rising stride.
    digits: Vec<Digit>,
}

/// The first `size` multiples of `stride`, from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Digit {
    pub(super) size: usize,
    pub(super) stride: usize,
}

impl Digit {
    /// The least stride that a later digit can have.
    pub(super) fn extent(self) -> usize {
        self.size * self.stride
    }

    /// What this digit reads in `offset`, whatever the other digits do.
    pub(super) fn value_in(self, offset: usize) -> usize {
        offset / self.stride % self.size
    }
}

impl Radix {
    /// Each stride has to be a multiple of the extent before it.
    pub(super) fn new(digits: impl IntoIterator<Item = Digit>) -> Radix {
        let mut joined: Vec<Digit> = Vec::new();
        for digit in digits {
            if digit.size <= 1 {
                continue;
            }
            match joined.last_mut() {
                // They touch: 0 or 3, plus 0, 6, 12 or 18, gives the first 8 multiples of 3.
                Some(last) if last.extent() == digit.stride => last.size *= digit.size,
                _ => joined.push(digit),
            }
        }
        Radix { digits: joined }
    }

    /// `size` offsets that lie `stride` apart.
    pub(super) fn strided(size: usize, stride: usize) -> Radix {
        Radix::new([Digit { size, stride }])
    }

    pub(super) fn digits(&self) -> &[Digit] {
        &self.digits
    }

    /// The number of offsets.
    pub(super) fn len(&self) -> usize {
        self.digits.iter().map(|digit| digit.size).product()
    }

    /// The offset that is number `index` in rising order.
    #[inline]
    pub(super) fn offset(&self, index: usize) -> usize {
        let Some((last, earlier)) = self.digits.split_last() else {
            return 0;
        };

        let mut offset = 0;
        let mut rest = index;
        for digit in earlier {
            offset += rest % digit.size * digit.stride;
            rest /= digit.size;
        }
        // What is left is the last digit's value, so the usual single digit needs no division.
        offset + rest * last.stride
    }

    /// The inverse of [`Radix::offset`]. It reads only its own digits, so adding an offset of the
    /// [complement](Radix::complement) changes nothing.
    pub(super) fn index(&self, offset: usize) -> usize {
        let mut index = 0;
        // The highest digit first, as one reads a decimal number.
        for digit in self.digits.iter().rev() {
            index = index * digit.size + digit.value_in(offset);
        }
        index
    }

    /// The digits that fill the gaps between these, up to `len`, which the last extent divides.
    /// Every number below `len` is the sum of one offset of each, in exactly one way.
    pub(super) fn complement(&self, len: usize) -> Radix {
        let mut gaps = Vec::with_capacity(self.digits.len() + 1);
        let mut extent = 1;
        for digit in &self.digits {
            // The gap below this digit counts in units of the extent so far, up to its stride.
            // Where there is no gap it has size 1, and `Radix::new` drops it.
            gaps.push(Digit {
                size: digit.stride / extent,
                stride: extent,
            });
            extent = digit.extent();
        }
        // Above the last digit, the whole pattern repeats until it reaches `len`.
        gaps.push(Digit {
            size: len / extent,
            stride: extent,
        });
        Radix::new(gaps)
    }

    /// The only radix that could have `offsets`, which rise from 0, and a complement up to `len`.
    /// Only a few of the offsets are read, so the caller has to check the rest.
    ///
    /// It finds one digit at a time. If the digits so far account for the first `covered` offsets,
    /// the next digit goes up by one at every `covered`-th offset. `0 1 4 5 8 9` starts with the
    /// even run `0 1`, which is the first digit. Every second offset is then `0 4 8`, the next.
    pub(super) fn guess(offsets: &[u32], len: usize) -> Option<Radix> {
        let mut digits = Vec::new();
        let mut covered = 1;
        let mut extent = 1;
        while covered < offsets.len() {
            let digit = next_digit(offsets, covered);
            // In `0 1 3 4` the stride 3 is no multiple of the extent 2, and no complement can fill
            // the gap.
            if !digit.stride.is_multiple_of(extent) {
                return None;
            }
            covered *= digit.size;
            extent = digit.extent();
            digits.push(digit);
        }

        // `0 1 4` stops partway through its second digit. `0 2` has the extent 4, so its copies
        // cannot tile a length of 6.
        if covered != offsets.len() || !len.is_multiple_of(extent) {
            return None;
        }
        Some(Radix::new(digits))
    }
}

/// The digit that follows those of the first `covered` offsets. It lasts as long as every
/// `covered`-th offset is evenly spaced, so its size is at least 2.
fn next_digit(offsets: &[u32], covered: usize) -> Digit {
    let stride = offsets[covered] as usize;
    let mut size = 0;
    for &offset in offsets.iter().step_by(covered) {
        if offset as usize != size * stride {
            break;
        }
        size += 1;
    }
    Digit { size, stride }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn radix(sizes_and_strides: &[(usize, usize)]) -> Radix {
        let digits = sizes_and_strides.iter();
        Radix::new(digits.map(|&(size, stride)| Digit { size, stride }))
    }

    #[test]
    fn the_worked_example() {
        let example = radix(&[(2, 1), (3, 4)]);
        let offsets = [0, 1, 4, 5, 8, 9];
        for (index, offset) in offsets.into_iter().enumerate() {
            assert_eq!(example.offset(index), offset as usize);
            assert_eq!(example.index(offset as usize), index);
        }
        assert_eq!(example.complement(24), radix(&[(2, 2), (2, 12)]));
        assert_eq!(Radix::guess(&offsets, 12), Some(example));
    }

    #[test]
    fn equal_sets_have_equal_digits() {
        assert_eq!(radix(&[(2, 3), (1, 6), (4, 6)]), Radix::strided(8, 3));
    }

    #[test]
    fn no_guess_has_digits_that_overlap_or_do_not_fit() {
        assert_eq!(Radix::guess(&[0, 1, 3, 4], 12), None);
        assert_eq!(Radix::guess(&[0, 1, 4], 8), None);
        assert_eq!(Radix::guess(&[0, 2], 6), None);
    }
}
