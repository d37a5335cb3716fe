//! The bytes of a cursor that version 1 cannot hold: one of a mixture, of files, of a ramp or a
//! token budget that keeps the order, or one that was adopted within its epoch.
//!
//! The types here are the format and nothing else. postcard writes a struct's fields in order, and
//! an enum's variant as its position. So nothing here is ever moved, added or removed: that takes
//! a new version. A test spells out the bytes of every variant.

use det_rng::frame::Format;
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::identity::{Identity, OrderName, SizingName};
use crate::cursor::Cursor;
use crate::order::MAX_POSITIONS;
use crate::position::{EarlierCut, OpenChunk, Position};
use crate::sizes::{Counting, Limits};
use crate::{Error, ErrorKind, Result};

pub(super) const FORMAT: Format = Format::new("cursor", 2);

/// The body of a `cursor` frame, in version 2.
#[derive(Serialize, Deserialize)]
pub(super) struct Body {
    // The identity.
    key: [u8; 4],
    /// None stands for 2^63, which would take ten bytes in every endless mixture's cursor.
    epoch_len: Option<u64>,
    order: SavedOrder,
    sizing: SavedSizing,
    sizing_details: [u8; 4],
    pools: [u8; 4],
    features_per_shard: bool,
    shuffle: bool,

    // The position.
    epoch: u64,
    step: u64,
    draws: u64,
    seen: u64,
    chunk: Option<SavedChunk>,
}

#[derive(Serialize, Deserialize)]
enum SavedOrder {
    Whole,
    Files([u8; 4]),
    Mixture { sources: [u8; 4], weights: [u8; 4] },
}

/// The budgets that sort whole epochs are never adopted within one, and take neither files nor
/// mixtures. They are here so that this version holds every cursor.
#[derive(Serialize, Deserialize)]
enum SavedSizing {
    Fixed { size: u64 },
    ByFeature { feature: u64 },
    Sorted { padded: bool, budget: u64 },
    Ramp,
    Chunked(SavedLimits),
}

#[derive(Serialize, Deserialize)]
struct SavedLimits {
    padded: bool,
    tokens: u64,
    max_samples: Option<u64>,
}

/// A chunk's ends are saved as distances from `seen`, which are short.
#[derive(Serialize, Deserialize)]
struct SavedChunk {
    behind: u64,
    ahead: u64,
    /// The limits and the number of batches of each earlier cut.
    earlier: Vec<(SavedLimits, u64)>,
}

impl Body {
    pub(super) fn of(cursor: &Cursor) -> Body {
        let Cursor {
            identity,
            position,
            chunk,
        } = cursor;
        Body {
            key: identity.key.bytes,
            epoch_len: Some(identity.epoch_len).filter(|&len| len != MAX_POSITIONS),
            order: SavedOrder::of(identity.order),
            sizing: SavedSizing::of(identity.sizing),
            sizing_details: identity.sizing_details.bytes,
            pools: identity.pools.bytes,
            features_per_shard: identity.features_per_shard,
            shuffle: identity.shuffle,
            epoch: position.epoch,
            step: position.step,
            draws: position.draws,
            seen: position.seen,
            chunk: chunk.as_ref().map(|it| SavedChunk::of(it, position.seen)),
        }
    }

    pub(super) fn cursor(self) -> Result<Cursor> {
        let identity = Identity {
            key: Fingerprint { bytes: self.key },
            epoch_len: self.epoch_len.unwrap_or(MAX_POSITIONS),
            order: self.order.name(),
            sizing: self.sizing.name(),
            sizing_details: Fingerprint {
                bytes: self.sizing_details,
            },
            pools: Fingerprint { bytes: self.pools },
            features_per_shard: self.features_per_shard,
            shuffle: self.shuffle,
        };
        let position = Position {
            epoch: self.epoch,
            step: self.step,
            draws: self.draws,
            seen: self.seen,
        };
        let chunk = match self.chunk {
            Some(chunk) => Some(chunk.open_chunk(self.seen)?),
            None => None,
        };
        Ok(Cursor {
            identity,
            position,
            chunk,
        })
    }
}

impl SavedOrder {
    fn of(order: OrderName) -> SavedOrder {
        match order {
            OrderName::Whole => SavedOrder::Whole,
            OrderName::Files(files) => SavedOrder::Files(files.bytes),
            OrderName::Mixture { sources, weights } => SavedOrder::Mixture {
                sources: sources.bytes,
                weights: weights.bytes,
            },
        }
    }

    fn name(self) -> OrderName {
        match self {
            SavedOrder::Whole => OrderName::Whole,
            SavedOrder::Files(bytes) => OrderName::Files(Fingerprint { bytes }),
            SavedOrder::Mixture { sources, weights } => OrderName::Mixture {
                sources: Fingerprint { bytes: sources },
                weights: Fingerprint { bytes: weights },
            },
        }
    }
}

impl SavedSizing {
    fn of(sizing: SizingName) -> SavedSizing {
        match sizing {
            SizingName::Fixed { size } => SavedSizing::Fixed { size },
            SizingName::ByFeature { feature } => SavedSizing::ByFeature { feature },
            SizingName::Sorted { counting, budget } => SavedSizing::Sorted {
                padded: counting == Counting::Padded,
                budget,
            },
            SizingName::Ramp => SavedSizing::Ramp,
            SizingName::Chunked(limits) => SavedSizing::Chunked(SavedLimits::of(limits)),
        }
    }

    fn name(self) -> SizingName {
        match self {
            SavedSizing::Fixed { size } => SizingName::Fixed { size },
            SavedSizing::ByFeature { feature } => SizingName::ByFeature { feature },
            SavedSizing::Sorted { padded, budget } => SizingName::Sorted {
                counting: counting(padded),
                budget,
            },
            SavedSizing::Ramp => SizingName::Ramp,
            SavedSizing::Chunked(limits) => SizingName::Chunked(limits.limits()),
        }
    }
}

impl SavedLimits {
    fn of(limits: Limits) -> SavedLimits {
        SavedLimits {
            padded: limits.counting == Counting::Padded,
            tokens: limits.tokens,
            max_samples: limits.max_samples,
        }
    }

    fn limits(self) -> Limits {
        Limits {
            counting: counting(self.padded),
            tokens: self.tokens,
            max_samples: self.max_samples,
        }
    }
}

fn counting(padded: bool) -> Counting {
    if padded {
        Counting::Padded
    } else {
        Counting::Packed
    }
}

impl SavedChunk {
    fn of(chunk: &OpenChunk, seen: u64) -> SavedChunk {
        let mut earlier = Vec::new();
        for cut in &chunk.earlier {
            earlier.push((SavedLimits::of(cut.limits), cut.batches));
        }
        SavedChunk {
            behind: seen - chunk.positions.start,
            ahead: chunk.positions.end - seen,
            earlier,
        }
    }

    fn open_chunk(self, seen: u64) -> Result<OpenChunk> {
        let SavedChunk { behind, ahead, .. } = self;
        let Some((start, end)) = seen.checked_sub(behind).zip(seen.checked_add(ahead)) else {
            let message = format!(
                "the saved cursor is damaged: no chunk reaches {behind} back and {ahead} on from \
                 position {seen}"
            );
            return Err(Error::new(ErrorKind::Damaged, message));
        };

        let mut earlier = Vec::new();
        for (limits, batches) in self.earlier {
            let limits = limits.limits();
            earlier.push(EarlierCut { limits, batches });
        }
        Ok(OpenChunk {
            positions: start..end,
            earlier,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frame's header before a body, and its checksum after.
    const HEADER_LEN: usize = 22;
    const CHECKSUM_LEN: usize = 4;

    const LIMITS: Limits = Limits {
        counting: Counting::Padded,
        tokens: 9,
        max_samples: Some(3),
    };

    fn print(bytes: &[u8; 4]) -> Fingerprint {
        Fingerprint { bytes: *bytes }
    }

    fn cursor(epoch_len: u64, order: OrderName, sizing: SizingName) -> Cursor {
        let identity = Identity {
            key: print(b"kkkk"),
            epoch_len,
            order,
            sizing,
            sizing_details: print(b"dddd"),
            pools: print(b"pppp"),
            features_per_shard: false,
            shuffle: true,
        };
        let position = Position {
            epoch: 5,
            step: 7,
            draws: 6,
            seen: 8,
        };
        Cursor {
            identity,
            position,
            chunk: None,
        }
    }

    /// Checks the bytes of the length, the order, the sizing and the chunk, and that they load.
    fn check(cursor: Cursor, [epoch_len, order, sizing, chunk]: [&[u8]; 4]) {
        let counters = [0, 1, 5, 7, 6, 8];
        let expected = [
            b"kkkk",
            epoch_len,
            order,
            sizing,
            b"ddddpppp",
            &counters,
            chunk,
        ];

        let bytes = cursor.to_bytes();
        let body = &bytes[HEADER_LEN..bytes.len() - CHECKSUM_LEN];
        assert_eq!(body, expected.concat());
        assert_eq!(Cursor::from_bytes(&bytes).unwrap(), cursor);
    }

    #[test]
    fn each_sizing_is_these_bytes() {
        let sorted = SizingName::Sorted {
            counting: Counting::Packed,
            budget: 9,
        };
        let sizings: [(SizingName, &[u8]); 5] = [
            (SizingName::Fixed { size: 9 }, &[0, 9]),
            (SizingName::ByFeature { feature: 9 }, &[1, 9]),
            (sorted, &[2, 0, 9]),
            (SizingName::Ramp, &[3]),
            (SizingName::Chunked(LIMITS), &[4, 1, 9, 1, 3]),
        ];
        for (sizing, bytes) in sizings {
            let cursor = cursor(30, OrderName::Whole, sizing);
            check(cursor, [&[1, 30], &[0], bytes, &[0]]);
        }
    }

    #[test]
    fn each_order_is_these_bytes() {
        let files = cursor(30, OrderName::Files(print(b"ffff")), SizingName::Ramp);
        check(files, [&[1, 30], b"\x01ffff", &[3], &[0]]);

        let mixture = OrderName::Mixture {
            sources: print(b"ssss"),
            weights: print(b"wwww"),
        };
        let endless = cursor(MAX_POSITIONS, mixture, SizingName::Ramp);
        check(endless, [&[0], b"\x02sssswwww", &[3], &[0]]);
    }

    #[test]
    fn an_open_chunk_is_these_bytes() {
        let mut cursor = cursor(30, OrderName::Whole, SizingName::Chunked(LIMITS));
        let limits = Limits {
            counting: Counting::Packed,
            tokens: 12,
            max_samples: None,
        };
        cursor.chunk = Some(OpenChunk {
            positions: 1..20,
            earlier: vec![EarlierCut { limits, batches: 2 }],
        });
        let chunk = [1, 7, 12, 1, 0, 12, 0, 2];
        check(cursor, [&[1, 30], &[0], &[4, 1, 9, 1, 3], &chunk]);
    }
}
