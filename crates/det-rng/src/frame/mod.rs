//! The frame around all saved state, in this crate and its siblings.
//!
//! | Bytes | Content (numbers are little-endian) |
//! |---|---|
//! | 4 | `SMST` |
//! | 8 | the kind, ASCII, padded with zeros |
//! | 2 | the version of the body, from 1 |
//! | 4 | the length of the body |
//! | 4 | CRC-32 of the 18 bytes above, so that a damaged length is not mistaken for a truncation |
//! | | the body, in [postcard](https://postcard.jamesmunns.com/wire-format) |
//! | 4 | CRC-32 of the body |
//!
//! Use it for state of your own that should be as hard to misread:
//!
//! ```
//! use det_rng::{ErrorKind, frame::Format};
//!
//! const PROGRESS: Format = Format::new("progress", 1);
//! let bytes = PROGRESS.write(&(1200u64, 0.25f64))?;
//! assert_eq!(PROGRESS.read(&bytes)?.body::<(u64, f64)>()?, (1200, 0.25));
//! assert_eq!(PROGRESS.read(&bytes[..30]).unwrap_err().kind(), ErrorKind::Damaged);
//! # Ok::<(), det_rng::Error>(())
//! ```

mod embed;

use serde::{Deserialize, Serialize};

pub use embed::{deserialize, serialize};

use crate::error::ensure;
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8; 4] = b"SMST";
const HEADER_LEN: usize = 22;

/// A kind of saved state and its newest version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    kind: &'static str,
    version: u16,
}

/// A frame that has passed every check.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    kind: &'static str,
    version: u16,
    body: &'a [u8],
}

impl Format {
    /// A format whose kind is 1 to 8 printable ASCII characters, and whose version is at least 1.
    pub const fn new(kind: &'static str, version: u16) -> Format {
        Format { kind, version }
    }

    fn padded_kind(&self) -> Result<[u8; 8]> {
        let Format { kind, version } = *self;
        let printable =
            (1..=8).contains(&kind.len()) && kind.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(
            printable,
            InvalidInput,
            "the kind {kind:?} is not 1 to 8 printable ASCII characters"
        );
        ensure!(
            version > 0,
            InvalidInput,
            "the format {kind:?} has version 0, but versions start at 1"
        );
        Ok(std::array::from_fn(|i| {
            kind.as_bytes().get(i).copied().unwrap_or(0)
        }))
    }

    /// Frames `body` under the newest version.
    ///
    /// # Errors
    /// If the format is invalid, postcard cannot write the body, or the body takes 4 GiB or more.
    pub fn write(&self, body: &impl Serialize) -> Result<Vec<u8>> {
        let kind = self.kind;
        let body = postcard::to_allocvec(body).map_err(|cause| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("cannot save the {kind}: {cause}"),
            )
        })?;
        let len = body.len();
        ensure!(
            u32::try_from(len).is_ok(),
            TooLarge,
            "the {kind} takes {len} bytes, but a frame holds under 4 GiB"
        );
        let header = [
            MAGIC,
            &self.padded_kind()?[..],
            &self.version.to_le_bytes(),
            &(len as u32).to_le_bytes(),
        ]
        .concat();
        Ok([&header[..], &checksum(&header), &body, &checksum(&body)].concat())
    }

    /// Checks a frame of this kind, of the newest version or any earlier one. It allocates nothing.
    ///
    /// # Errors
    /// Foreign, truncated and damaged bytes, trailing bytes, another kind and a later version each have their own
    /// message.
    pub fn read<'a>(&self, bytes: &'a [u8]) -> Result<Frame<'a>> {
        let (kind, len) = (self.kind, bytes.len());
        let padded_kind = self.padded_kind()?;
        // One wrong bit in the magic is damage, which the header's checksum reports.
        let wrong_bits: u32 = bytes
            .iter()
            .zip(MAGIC)
            .map(|(byte, magic)| (byte ^ magic).count_ones())
            .sum();
        ensure!(
            wrong_bits <= 1,
            NotSavedState,
            "this is not a saved {kind}: it does not start with \"SMST\""
        );
        ensure!(
            len >= HEADER_LEN,
            Damaged,
            "the saved {kind} is truncated: {len} bytes are less than its header"
        );
        let (header, rest) = bytes.split_at(HEADER_LEN);
        let intact = header.starts_with(MAGIC) && checksum(&header[..18]) == header[18..];
        ensure!(
            intact,
            Damaged,
            "the saved {kind} is damaged: its header fails its checksum"
        );

        let body_len = u32::from_le_bytes([header[14], header[15], header[16], header[17]]);
        let whole = HEADER_LEN as u64 + u64::from(body_len) + 4;
        ensure!(
            len as u64 >= whole,
            Damaged,
            "the saved {kind} is truncated: it has {len} of {whole} bytes"
        );
        let extra = len as u64 - whole;
        ensure!(
            extra == 0,
            Damaged,
            "the saved {kind} is followed by {extra} trailing bytes"
        );
        let (body, body_checksum) = rest.split_at(rest.len() - 4);
        ensure!(
            checksum(body) == body_checksum,
            Damaged,
            "the saved {kind} is damaged: its body fails its checksum"
        );

        ensure!(
            header[4..12] == padded_kind,
            NotSavedState,
            "expected a saved {kind}, but this is a saved {}",
            String::from_utf8_lossy(&header[4..12])
                .trim_end_matches('\0')
                .escape_debug()
        );
        let (version, newest) = (u16::from_le_bytes([header[12], header[13]]), self.version);
        ensure!(
            version > 0,
            Damaged,
            "the saved {kind} is damaged: it claims version 0"
        );
        ensure!(
            version <= newest,
            LaterVersion,
            "the saved {kind} has version {version}, from a later release; this one reads up to version {newest}"
        );
        Ok(Frame {
            kind,
            version,
            body,
        })
    }
}

impl<'a> Frame<'a> {
    /// The version that the body was written in, which says what type to read it as.
    pub fn version(&self) -> u16 {
        self.version
    }

    /// Decodes the body.
    ///
    /// # Errors
    /// If the body is not exactly one `T`.
    pub fn body<T: Deserialize<'a>>(&self) -> Result<T> {
        let kind = self.kind;
        let (value, rest) = postcard::take_from_bytes(self.body).map_err(|cause| {
            Error::new(
                ErrorKind::Damaged,
                format!("the saved {kind} is damaged: its body cannot be read ({cause})"),
            )
        })?;
        ensure!(
            rest.is_empty(),
            Damaged,
            "the saved {kind} is damaged: its body has {} unread bytes",
            rest.len()
        );
        Ok(value)
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}
