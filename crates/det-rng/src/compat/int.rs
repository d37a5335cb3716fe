//! Python's unbounded integers, as far as seeds need them.
//!
//! numpy and CPython both seed from an integer's *limbs*, its digits in base 2^32. Energon hashes
//! its decimal text. So this type converts between those two forms, and has no other arithmetic.

use std::fmt;
use std::str::FromStr;

use crate::error::ensure;
use crate::{Error, Result};

/// The most decimal digits that are parsed. Parsing is quadratic, and CPython has the same limit
/// for the same reason. Free.
const MAX_DIGITS: usize = 4300;

/// The decimal digits that one division yields: the most that always fit a limb. Free.
const GROUP_DIGITS: usize = 9;

/// A Python integer of any size, for seeds and entropy. Convert one from any primitive, or parse
/// decimal text.
///
/// ```
/// use det_rng::compat::Int;
///
/// let entropy: Int = "243799254704924441050048792905230269161243799".parse()?;
/// assert_eq!(Int::from(-7).to_string(), "-7");
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Int {
    /// Never set for zero.
    negative: bool,
    /// The magnitude, least significant first, with no leading zeros; zero is `[0]`.
    limbs: Vec<u32>,
}

impl Int {
    /// Brings any limbs into the one form that a value has, so that equal values compare equal.
    pub(super) fn new(negative: bool, mut limbs: Vec<u32>) -> Int {
        trim_leading_zeros(&mut limbs);
        let is_zero = limbs.is_empty();
        if is_zero {
            limbs.push(0);
        }
        Int {
            negative: negative && !is_zero,
            limbs,
        }
    }

    /// The value, if it is neither negative nor 2^128 or more.
    pub fn to_u128(&self) -> Option<u128> {
        // There are no leading zeros, so a fifth limb means 2^128 or more.
        if self.negative || self.limbs.len() > 4 {
            return None;
        }
        let mut value = 0;
        for &limb in self.limbs.iter().rev() {
            value = (value << u32::BITS) | u128::from(limb);
        }
        Some(value)
    }

    pub(super) fn is_negative(&self) -> bool {
        self.negative
    }

    /// The magnitude in base 2^32, least significant first. There is at least one limb.
    pub(super) fn limbs(&self) -> &[u32] {
        &self.limbs
    }
}

fn limbs_of(magnitude: u128) -> Vec<u32> {
    Vec::from([0, 32, 64, 96].map(|shift| (magnitude >> shift) as u32))
}

impl From<u128> for Int {
    fn from(value: u128) -> Int {
        Int::new(false, limbs_of(value))
    }
}

impl From<i128> for Int {
    fn from(value: i128) -> Int {
        Int::new(value < 0, limbs_of(value.unsigned_abs()))
    }
}

macro_rules! from_narrower {
    ($($type:ty)*) => {$(
        impl From<$type> for Int {
            fn from(value: $type) -> Int {
                // Every one of these types fits an `i128`, so the cast is exact.
                Int::from(value as i128)
            }
        }
    )*};
}
from_narrower!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

impl FromStr for Int {
    type Err = Error;

    fn from_str(text: &str) -> Result<Int> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        ensure!(
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()),
            InvalidInput,
            "{text:?} is not a decimal integer"
        );
        ensure!(
            digits.len() <= MAX_DIGITS,
            TooLarge,
            "an integer of {} digits is over the limit of {MAX_DIGITS}",
            digits.len()
        );

        let mut limbs = Vec::new();
        for digit in digits.bytes() {
            append_decimal_digit(&mut limbs, digit - b'0');
        }
        Ok(Int::new(text.starts_with('-'), limbs))
    }
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Division yields the groups of digits from the right. Zero has a limb too, so it gets one
        // group.
        let mut rest = self.limbs.clone();
        let mut groups = Vec::new();
        while !rest.is_empty() {
            groups.push(divide(&mut rest, 10u32.pow(GROUP_DIGITS as u32)));
        }

        let mut digits = String::new();
        for group in groups.iter().rev() {
            // Only the leftmost group goes without its leading zeros.
            let width = if digits.is_empty() { 0 } else { GROUP_DIGITS };
            digits += &format!("{group:0width$}");
        }
        f.pad_integral(!self.negative, "", &digits)
    }
}

impl fmt::Debug for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Multiplies by ten, and adds `digit`.
fn append_decimal_digit(limbs: &mut Vec<u32>, digit: u8) {
    let mut carry = u64::from(digit);
    for limb in limbs.iter_mut() {
        let sum = u64::from(*limb) * 10 + carry;
        // The cast keeps the low half. The high half is at most 9, and is carried.
        *limb = sum as u32;
        carry = sum >> u32::BITS;
    }
    if carry > 0 {
        limbs.push(carry as u32);
    }
}

/// Long division. It leaves the quotient, with no limbs if that is zero, and returns the remainder.
fn divide(limbs: &mut Vec<u32>, divisor: u32) -> u32 {
    let divisor = u64::from(divisor);
    let mut remainder = 0;
    for limb in limbs.iter_mut().rev() {
        let dividend = (remainder << u32::BITS) | u64::from(*limb);
        // The remainder from the limb above is below the divisor, so the quotient fits one limb.
        *limb = (dividend / divisor) as u32;
        remainder = dividend % divisor;
    }
    trim_leading_zeros(limbs);
    remainder as u32
}

fn trim_leading_zeros(limbs: &mut Vec<u32>) {
    while limbs.last() == Some(&0) {
        limbs.pop();
    }
}
