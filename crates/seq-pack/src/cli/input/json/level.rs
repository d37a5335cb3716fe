//! The bridge to serde, which hands over a JSON value without building it.
//!
//! What a value means depends on how deep it lies: a list may be a file's entries or a sequence's
//! tokens. Each depth is a [`Level`], which says what it makes of a scalar, a list and an object.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};

/// A value that holds no others. `true` and `false` are missing, since no level takes them.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Natural(u64),
    Negative(i64),
    Float(f64),
    Text(&'a str),
    Null,
}

/// How the values at one depth are read. Lists and objects are refused unless a level says more.
pub(super) trait Level: Sized {
    type Output;

    /// What should have been here, for a message.
    const EXPECTED: &str = "a length or a list of tokens";

    fn scalar<E: de::Error>(self, scalar: Scalar<'_>) -> Result<Self::Output, E>;

    fn list<'de, A: SeqAccess<'de>>(self, _items: A) -> Result<Self::Output, A::Error> {
        Err(de::Error::invalid_type(Unexpected::Seq, &Self::EXPECTED))
    }

    fn object<'de, A: MapAccess<'de>>(self, _fields: A) -> Result<Self::Output, A::Error> {
        Err(de::Error::invalid_type(Unexpected::Map, &Self::EXPECTED))
    }
}

/// Asks serde for the next value, to be read at this level.
pub(super) struct At<L>(pub(super) L);

impl<'de, L: Level> DeserializeSeed<'de> for At<L> {
    type Value = L::Output;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<L::Output, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<L: Level> At<L> {
    #[inline]
    fn level(self) -> L {
        self.0
    }
}

impl<'de, L: Level> Visitor<'de> for At<L> {
    type Value = L::Output;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(L::EXPECTED)
    }

    #[inline]
    fn visit_u64<E: de::Error>(self, number: u64) -> Result<L::Output, E> {
        self.level().scalar(Scalar::Natural(number))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<L::Output, E> {
        self.level().scalar(Scalar::Negative(number))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<L::Output, E> {
        self.level().scalar(Scalar::Float(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<L::Output, E> {
        self.level().scalar(Scalar::Text(text))
    }

    fn visit_unit<E: de::Error>(self) -> Result<L::Output, E> {
        self.level().scalar(Scalar::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<L::Output, A::Error> {
        self.level().list(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<L::Output, A::Error> {
        self.level().object(fields)
    }
}
