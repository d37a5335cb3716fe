//! A frame inside something else: as hexadecimal text in formats such as JSON, and as bytes in others. It is for the
//! sibling crates, and not part of the API.

pub use serde;
use serde::de::{Deserializer, Error, Visitor};

pub fn serialize<S: serde::Serializer>(frame: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.serialize_str(&crate::hex::encode(frame))
    } else {
        serializer.serialize_bytes(frame)
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    if deserializer.is_human_readable() {
        deserializer.deserialize_str(FrameVisitor)
    } else {
        deserializer.deserialize_byte_buf(FrameVisitor)
    }
}

pub fn to_hex(frame: &[u8]) -> String {
    crate::hex::encode(frame)
}

pub fn from_hex(text: &str) -> crate::Result<Vec<u8>> {
    let message = "the saved state is not pairs of hexadecimal digits";
    crate::hex::decode(text)
        .ok_or_else(|| crate::Error::new(crate::ErrorKind::NotSavedState, message))
}

struct FrameVisitor;

impl Visitor<'_> for FrameVisitor {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("saved state, as bytes or hexadecimal text")
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<u8>, E> {
        from_hex(text).map_err(E::custom)
    }
}

/// Implements `Serialize` and `Deserialize` for a type through its `to_bytes` and `from_bytes`.
#[doc(hidden)]
#[macro_export]
macro_rules! __serde_through_frame {
    ($type:ty) => {
        const _: () = {
            use ::std::result::Result;
            use $crate::__embed::{self, serde};

            impl serde::Serialize for $type {
                fn serialize<S: serde::Serializer>(
                    &self,
                    serializer: S,
                ) -> Result<S::Ok, S::Error> {
                    __embed::serialize(&self.to_bytes(), serializer)
                }
            }

            impl<'de> serde::Deserialize<'de> for $type {
                fn deserialize<D: serde::Deserializer<'de>>(
                    deserializer: D,
                ) -> Result<Self, D::Error> {
                    Self::from_bytes(&__embed::deserialize(deserializer)?)
                        .map_err(serde::de::Error::custom)
                }
            }
        };
    };
}
