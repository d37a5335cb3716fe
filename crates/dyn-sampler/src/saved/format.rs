//! The bytes of a cursor.
//!
//! The types here are the format and nothing else, so the types that the sampler works with can
//! change freely. postcard writes a struct's fields in order, without their names. So a field
//! here is never moved, added or removed: that takes a new version, with types of its own.

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::identity::{Identity, SizingName};
use crate::Result;
use crate::position::Position;

const FORMAT: Format = Format::new("cursor", 1);

/// The body of a `cursor` frame, in version 1.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedCursor {
    // The identity.
    key: [u8; 4],
    dataset_len: u64,
    sizing_tag: SizingTag,
    /// The size, the feature or the budget, as the tag says.
    sizing_number: u64,
    sizing_details: [u8; 4],
    pools: [u8; 4],
    features_per_shard: bool,
    shuffle: bool,

    // The position.
    epoch: u64,
    step: u64,
    draws: u64,
    seen: u64,
}

impl SavedCursor {
    pub(crate) fn new(identity: Identity, position: Position) -> SavedCursor {
        let (sizing_tag, sizing_number) = match identity.sizing {
            SizingName::Fixed { size } => (SizingTag::Fixed, size),
            SizingName::ByFeature { feature } => (SizingTag::ByFeature, feature),
            SizingName::Packed { budget } => (SizingTag::Packed, budget),
            SizingName::Padded { budget } => (SizingTag::Padded, budget),
        };
        SavedCursor {
            key: identity.key.bytes,
            dataset_len: identity.dataset_len,
            sizing_tag,
            sizing_number,
            sizing_details: identity.sizing_details.bytes,
            pools: identity.pools.bytes,
            features_per_shard: identity.features_per_shard,
            shuffle: identity.shuffle,
            epoch: position.epoch,
            step: position.step,
            draws: position.draws,
            seen: position.seen,
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        let number = self.sizing_number;
        let sizing = match self.sizing_tag {
            SizingTag::Fixed => SizingName::Fixed { size: number },
            SizingTag::ByFeature => SizingName::ByFeature { feature: number },
            SizingTag::Packed => SizingName::Packed { budget: number },
            SizingTag::Padded => SizingName::Padded { budget: number },
        };
        Identity {
            key: Fingerprint { bytes: self.key },
            dataset_len: self.dataset_len,
            sizing,
            sizing_details: Fingerprint {
                bytes: self.sizing_details,
            },
            pools: Fingerprint { bytes: self.pools },
            features_per_shard: self.features_per_shard,
            shuffle: self.shuffle,
        }
    }

    pub(crate) fn position(&self) -> Position {
        Position {
            epoch: self.epoch,
            step: self.step,
            draws: self.draws,
            seen: self.seen,
        }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        FORMAT.write(self).expect("integers always serialise")
    }

    /// Checks the frame, and not whether the numbers in it make sense.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<SavedCursor> {
        Ok(FORMAT.read(bytes)?.body()?)
    }
}

/// The kind of sizing. It is saved as the number that the conversions below give it, whatever the
/// order of the variants.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
enum SizingTag {
    Fixed,
    ByFeature,
    Packed,
    Padded,
}

impl From<SizingTag> for u32 {
    fn from(tag: SizingTag) -> u32 {
        match tag {
            SizingTag::Fixed => 0,
            SizingTag::ByFeature => 1,
            SizingTag::Packed => 2,
            SizingTag::Padded => 3,
        }
    }
}

impl TryFrom<u32> for SizingTag {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<SizingTag, &'static str> {
        match number {
            0 => Ok(SizingTag::Fixed),
            1 => Ok(SizingTag::ByFeature),
            2 => Ok(SizingTag::Packed),
            3 => Ok(SizingTag::Padded),
            _ => Err("no such sizing"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frame's header before a body, and its checksum after.
    const HEADER_LEN: usize = 22;
    const CHECKSUM_LEN: usize = 4;

    #[test]
    fn the_body_is_these_bytes() -> Result<()> {
        let position = Position {
            epoch: 5,
            step: 6,
            draws: 7,
            seen: 8,
        };
        let sizings = [
            (0, SizingName::Fixed { size: 9 }),
            (1, SizingName::ByFeature { feature: 9 }),
            (2, SizingName::Packed { budget: 9 }),
            (3, SizingName::Padded { budget: 9 }),
        ];
        for (tag, sizing) in sizings {
            let identity = Identity {
                key: Fingerprint { bytes: *b"kkkk" },
                dataset_len: 300,
                sizing,
                sizing_details: Fingerprint { bytes: *b"dddd" },
                pools: Fingerprint { bytes: *b"pppp" },
                features_per_shard: false,
                shuffle: true,
            };
            let expected: [&[u8]; 7] = [
                b"kkkk",
                &[0xac, 0x02], // 300, seven bits to a byte
                &[tag, 9],
                b"dddd",
                b"pppp",
                &[0, 1],
                &[5, 6, 7, 8],
            ];

            let bytes = SavedCursor::new(identity, position).to_bytes();
            let body = &bytes[HEADER_LEN..bytes.len() - CHECKSUM_LEN];
            assert_eq!(body, expected.concat());

            let loaded = SavedCursor::from_bytes(&bytes)?;
            assert_eq!(loaded.identity(), identity);
            assert_eq!(loaded.position(), position);
        }
        Ok(())
    }
}
