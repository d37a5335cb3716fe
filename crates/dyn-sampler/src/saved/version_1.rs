//! The bytes of a cursor over one dataset, with a fixed or drawn size or a budget that sorts.
//!
//! The types here are the format and nothing else, so the types that the sampler works with can
//! change freely. postcard writes a struct's fields in order, without their names. So a field
//! here is never moved, added or removed: that takes a new version, with types of its own.

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::identity::{Identity, OrderName, SizingName};
use crate::Result;
use crate::cursor::Cursor;
use crate::error::ensure;
use crate::position::Position;
use crate::sizes::Counting;

pub(super) const FORMAT: Format = Format::new("cursor", 1);

/// The body of a `cursor` frame, in version 1.
#[derive(Serialize, Deserialize)]
pub(super) struct Body {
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

impl Body {
    /// The cursor in this version, if that can hold it.
    pub(super) fn of(cursor: &Cursor) -> Option<Body> {
        let Cursor {
            identity, position, ..
        } = *cursor;
        // An adopted cursor has steps behind it, but its draws start again.
        if identity.order != OrderName::Whole || position.step > position.draws {
            return None;
        }
        let (sizing_tag, sizing_number) = match identity.sizing {
            SizingName::Fixed { size } => (SizingTag::Fixed, size),
            SizingName::ByFeature { feature } => (SizingTag::ByFeature, feature),
            SizingName::Sorted { counting, budget } => match counting {
                Counting::Packed => (SizingTag::Packed, budget),
                Counting::Padded => (SizingTag::Padded, budget),
            },
            SizingName::Ramp | SizingName::Chunked(_) => return None,
        };
        Some(Body {
            key: identity.key.bytes,
            dataset_len: identity.epoch_len,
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
        })
    }

    pub(super) fn cursor(self) -> Result<Cursor> {
        let position = Position {
            epoch: self.epoch,
            step: self.step,
            draws: self.draws,
            seen: self.seen,
        };
        ensure!(
            position.step <= position.draws,
            Damaged,
            "the saved cursor is damaged: {position:?} is impossible with {} samples",
            self.dataset_len
        );

        let identity = Identity {
            key: Fingerprint { bytes: self.key },
            epoch_len: self.dataset_len,
            order: OrderName::Whole,
            sizing: self.sizing(),
            sizing_details: Fingerprint {
                bytes: self.sizing_details,
            },
            pools: Fingerprint { bytes: self.pools },
            features_per_shard: self.features_per_shard,
            shuffle: self.shuffle,
        };
        Ok(Cursor {
            identity,
            position,
            chunk: None,
        })
    }

    fn sizing(&self) -> SizingName {
        let number = self.sizing_number;
        let counting = match self.sizing_tag {
            SizingTag::Fixed => return SizingName::Fixed { size: number },
            SizingTag::ByFeature => return SizingName::ByFeature { feature: number },
            SizingTag::Packed => Counting::Packed,
            SizingTag::Padded => Counting::Padded,
        };
        SizingName::Sorted {
            counting,
            budget: number,
        }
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

    fn sorted(counting: Counting) -> SizingName {
        SizingName::Sorted {
            counting,
            budget: 9,
        }
    }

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
            (2, sorted(Counting::Packed)),
            (3, sorted(Counting::Padded)),
        ];
        for (tag, sizing) in sizings {
            let identity = Identity {
                key: Fingerprint { bytes: *b"kkkk" },
                epoch_len: 300,
                order: OrderName::Whole,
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

            let cursor = Cursor {
                identity,
                position,
                chunk: None,
            };
            let bytes = cursor.to_bytes();
            let body = &bytes[HEADER_LEN..bytes.len() - CHECKSUM_LEN];
            assert_eq!(body, expected.concat());

            assert_eq!(Cursor::from_bytes(&bytes)?, cursor);
        }
        Ok(())
    }
}
