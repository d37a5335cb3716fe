//! What differs between releases of torch.

use half::{bf16, f16};

use crate::compat::real::F32_BITS;
use crate::{Error, ErrorKind, Result};

/// The length from which torch 2.6 and later draw 64 bits for each swap of `randperm`.
const LARGE_PERMUTATION: u64 = u32::MAX as u64 / 20;

/// Which releases of torch to follow. Each changed how some call turns words into values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Rules {
    /// 2.5.1.
    V2_5,
    /// 2.6.0: `randperm` of 214,748,364 or more draws 64 bits for each swap.
    V2_6,
    /// 2.7.1 to 2.10: `randint` draws 64 bits from a range of 2^28 on, not from 2^32.
    V2_7,
    /// 2.13 to 2.16: `rand` in f16 and bf16 rounds the f32 value.
    V2_13,
}

// Each release keeps the changes of those before it, so the methods compare by order.
impl Rules {
    /// The rules for a `torch.__version__`, such as `"2.6"` or `"2.10.0+cu128"`.
    ///
    /// ```
    /// use det_rng::compat::torch::Rules;
    ///
    /// assert_eq!(Rules::for_version("2.10.0+cu128"), Ok(Rules::V2_7));
    /// assert!(Rules::for_version("1.13.1").is_err());
    /// ```
    ///
    /// # Errors
    /// If that release is not one whose rules are known.
    pub fn for_version(version: &str) -> Result<Rules> {
        // A field that is no number, such as `cu128`, is `None`.
        let fields = version.split(['.', '+']);
        let numbers: Vec<Option<u32>> = fields.map(|field| field.parse().ok()).collect();

        match numbers[..] {
            [Some(2), Some(5), ..] => Ok(Rules::V2_5),
            [Some(2), Some(6), ..] => Ok(Rules::V2_6),
            // This leaves out 2.7.0, whose rules were not checked. A bare "2.7" is taken for a
            // later patch.
            [Some(2), Some(7)] | [Some(2), Some(7), Some(1..), ..] => Ok(Rules::V2_7),
            [Some(2), Some(8..=10), ..] => Ok(Rules::V2_7),
            [Some(2), Some(13..=16), ..] => Ok(Rules::V2_13),
            _ => {
                let message = format!(
                    "the rules of torch {version:?} are not known; \
                     2.5, 2.6, 2.7.1 to 2.10 and 2.13 to 2.16 are"
                );
                Err(Error::new(ErrorKind::InvalidInput, message))
            }
        }
    }

    /// Whether `randperm(len)` draws 64 bits for each swap, and not 32.
    pub(super) fn is_wide_randperm(self, len: u64) -> bool {
        self >= Rules::V2_6 && len >= LARGE_PERMUTATION
    }

    /// Whether `randint` among `count` values draws 64 bits, and not 32.
    #[inline]
    pub(super) fn is_wide_randint(self, count: u128) -> bool {
        if self >= Rules::V2_7 {
            count >= 1 << 28
        } else {
            count >= 1 << 32
        }
    }

    /// The random bits that `rand` takes for an `f16`.
    pub(super) fn f16_bits(self) -> u32 {
        if self >= Rules::V2_13 {
            F32_BITS
        } else {
            f16::MANTISSA_DIGITS
        }
    }

    /// The random bits that `rand` takes for a `bf16`.
    pub(super) fn bf16_bits(self) -> u32 {
        if self >= Rules::V2_13 {
            F32_BITS
        } else {
            bf16::MANTISSA_DIGITS
        }
    }
}
