//! Python's unbounded integers, as far as seeds need them.

use std::{fmt, str::FromStr};

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

/// A Python integer of any size, for seeds and entropy. Convert one from any primitive, or parse decimal text.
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
    negative: bool,
    /// Base 2^32, least significant first, with no leading zeros; zero is `[0]`.
    limbs: Vec<u32>,
}

impl Int {
    pub(super) fn new(negative: bool, mut limbs: Vec<u32>) -> Int {
        limbs.resize(
            limbs
                .iter()
                .rposition(|&limb| limb != 0)
                .map_or(1, |last| last + 1),
            0,
        );
        Int {
            negative: negative && limbs != [0],
            limbs,
        }
    }

    pub(super) fn is_negative(&self) -> bool {
        self.negative
    }

    pub(super) fn limbs(&self) -> &[u32] {
        &self.limbs
    }

    /// The value, if it is neither negative nor 2^128 or more.
    pub fn to_u128(&self) -> Option<u128> {
        let fits = !self.negative && self.limbs.len() <= 4;
        fits.then(|| {
            self.limbs
                .iter()
                .rev()
                .fold(0, |high, &limb| high << 32 | u128::from(limb))
        })
    }
}

impl From<u128> for Int {
    fn from(value: u128) -> Int {
        Int::new(false, (0..4).map(|i| (value >> (32 * i)) as u32).collect())
    }
}

impl From<i128> for Int {
    fn from(value: i128) -> Int {
        Int {
            negative: value < 0,
            ..value.unsigned_abs().into()
        }
    }
}

macro_rules! from_narrower {
    ($($type:ty)*) => {$(
        impl From<$type> for Int {
            fn from(value: $type) -> Int {
                (value as i128).into()
            }
        }
    )*};
}
from_narrower!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

const BILLION: u64 = 1_000_000_000;

impl FromStr for Int {
    type Err = Error;

    fn from_str(text: &str) -> Result<Int> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{text:?} is not a decimal integer"),
            ));
        }
        // Parsing is quadratic. CPython has the same limit, for the same reason.
        ensure!(
            digits.len() <= 4300,
            TooLarge,
            "an integer of {} digits is over the limit of 4300",
            digits.len()
        );
        let mut limbs = Vec::new();
        for digit in digits.bytes() {
            let mut carry = u64::from(digit - b'0');
            for limb in &mut limbs {
                carry += u64::from(*limb) * 10;
                *limb = carry as u32;
                carry >>= 32;
            }
            limbs.extend((carry > 0).then_some(carry as u32));
        }
        Ok(Int::new(text.starts_with('-'), limbs))
    }
}

impl fmt::Display for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut rest, mut groups) = (self.limbs.clone(), Vec::new());
        while !rest.is_empty() {
            let mut remainder = 0;
            for limb in rest.iter_mut().rev() {
                let wide = remainder << 32 | u64::from(*limb);
                (*limb, remainder) = ((wide / BILLION) as u32, wide % BILLION);
            }
            groups.push(remainder);
            rest.pop_if(|limb| *limb == 0);
        }
        let padded: String = groups
            .iter()
            .rev()
            .map(|group| format!("{group:09}"))
            .collect();
        let digits = padded.trim_start_matches('0');
        f.pad_integral(
            !self.negative,
            "",
            if digits.is_empty() { "0" } else { digits },
        )
    }
}

impl fmt::Debug for Int {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
