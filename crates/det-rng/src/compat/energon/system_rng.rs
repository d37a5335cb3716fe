//! The three generators that Energon seeds together.

use std::fmt;

use super::{Arg, seed_from_args};
use crate::compat::numpy::{RandomState, RandomStateTuple};
use crate::compat::python::{Random, RandomTuple};
use crate::compat::torch::{Generator, Rules};
use crate::frame::Format;
use crate::{Error, ErrorKind, Result};

const FORMAT: Format = Format::new("sys-rng", 1);

/// The saved rule sets, by their number in the body. Append only.
const RULES: [Rules; 4] = [Rules::V2_5, Rules::V2_6, Rules::V2_7, Rules::V2_13];

/// Energon's `SystemRng` as a value: the generators that in Python are the globals of torch, numpy and `random`.
///
/// To save it, clone it or call [`SystemRng::to_bytes`]; to restore it, assign. To exchange state with Python, use
/// each field's `state` and `from_state`. It displays as a short fingerprint that is equal for equal states.
///
/// ```
/// use det_rng::compat::{energon::SystemRng, torch::Rules};
///
/// let mut rng = SystemRng::from_args(&[4147819435u32.into(), 17.into()], Rules::V2_13)?;
/// let saved = rng.to_bytes();
/// let flip = rng.python.random() < 0.5;
/// assert_eq!(SystemRng::from_bytes(&saved)?.python.random() < 0.5, flip);
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SystemRng {
    /// torch's default CPU generator.
    pub torch: Generator,
    /// `numpy.random`'s global state.
    pub numpy: RandomState,
    /// The `random` module's global state.
    pub python: Random,
}

impl SystemRng {
    /// `SystemRng.seed(seed)`.
    pub fn new(seed: u32, rules: Rules) -> SystemRng {
        SystemRng::from_parts(
            Generator::new(seed.into(), rules),
            RandomState::new(seed),
            Random::new(seed),
        )
    }

    /// `SystemRng.seed_args(*args)`.
    ///
    /// # Errors
    /// As [`seed_from_args`].
    pub fn from_args(args: &[Arg], rules: Rules) -> Result<SystemRng> {
        Ok(SystemRng::new(seed_from_args(args)?, rules))
    }

    /// `SystemRng.restore_state(state)`, from the three imported parts of a `SystemRngState`.
    pub fn from_parts(torch: Generator, numpy: RandomState, python: Random) -> SystemRng {
        SystemRng {
            torch,
            numpy,
            python,
        }
    }

    /// All three states, and torch's rules, in the [saved-state frame](crate::frame).
    pub fn to_bytes(&self) -> Vec<u8> {
        let rules = RULES
            .iter()
            .take_while(|&&rules| rules != self.torch.rules())
            .count() as u8;
        let body = (
            rules,
            self.torch.state(),
            self.numpy.state(),
            self.python.state(),
        );
        FORMAT
            .write(&body)
            .expect("numbers and short lists always serialise")
    }

    /// Loads what [`SystemRng::to_bytes`] saved.
    ///
    /// # Errors
    /// If the bytes are not a whole saved `SystemRng`.
    pub fn from_bytes(bytes: &[u8]) -> Result<SystemRng> {
        let (rules, torch, numpy, python): (u8, Vec<u8>, RandomStateTuple, RandomTuple) =
            FORMAT.read(bytes)?.body()?;
        let unknown = || {
            Error::new(
                ErrorKind::Damaged,
                format!("the saved sys-rng names the unknown rule set {rules}"),
            )
        };
        let torch =
            Generator::from_state(&torch, *RULES.get(usize::from(rules)).ok_or_else(unknown)?)?;
        Ok(SystemRng::from_parts(
            torch,
            RandomState::from_state(&numpy)?,
            Random::from_state(&python)?,
        ))
    }
}

impl serde::Serialize for SystemRng {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        crate::frame::serialize(&self.to_bytes(), serializer)
    }
}

impl<'de> serde::Deserialize<'de> for SystemRng {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<SystemRng, D::Error> {
        let bytes = crate::frame::deserialize(deserializer)?;
        SystemRng::from_bytes(&bytes).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for SystemRng {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(&super::sha1(&self.to_bytes())[..4]))
    }
}
