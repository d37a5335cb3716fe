//! Reading lengths as people have them. The format is told from the content, so a pipe is as good as a file.

mod json;
mod names;
mod npy;
mod number;
mod table;

use std::io::{BufReader, Cursor, Read};

use crate::MAX_TOKENS;
use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Errors here are just their messages.
type Result<T> = std::result::Result<T, String>;

/// How much of the start of a file its format and columns are told from.
const SAMPLE_LEN: u64 = 1 << 18;
const FOREIGN: [(&[u8], &str); 8] = [
    (b"\x1f\x8b", "compressed with gzip; pipe it through zcat"),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd; pipe it through zstdcat",
    ),
    (
        b"PK\x03\x04",
        "a zip archive, such as .xlsx or .npz; save it as CSV or .npy",
    ),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"),
    (b"PAR1", "Parquet; save its lengths as CSV or .npy"),
    (b"ARROW1", "Arrow; save its lengths as CSV or .npy"),
    (b"\xff\xfe\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0\xfe\xff", "UTF-32; save it as UTF-8"),
];

/// The flags that say how to read.
pub(crate) struct Reading {
    pub(crate) column: Option<String>,
    pub(crate) count_column: Option<String>,
    pub(crate) no_counts: bool,
    pub(crate) decimal: Option<char>,
    /// The capacity and the alignment, if a sequence over them is an error.
    pub(crate) limit: Option<(usize, usize)>,
}

pub(crate) enum Lengths {
    Listed(Vec<u32>),
    /// Each length and its count, in the file's order.
    Counted(Vec<(u32, u64)>),
}

impl Lengths {
    pub(crate) fn expand(self) -> Result<Vec<u32>> {
        let counts = match self {
            Lengths::Listed(lens) => return Ok(lens),
            Lengths::Counted(counts) => counts,
        };
        let (total, mut lens) = (
            counts
                .iter()
                .map(|&(_, count)| u128::from(count))
                .sum::<u128>(),
            Vec::new(),
        );
        if u32::try_from(total).is_err() || lens.try_reserve_exact(total as usize).is_err() {
            return Err(format!(
                "a plan for {total} sequences is over the limit of {} or does not fit in memory; leave out --output",
                u32::MAX
            ));
        }
        lens.extend(
            counts
                .into_iter()
                .flat_map(|(len, count)| std::iter::repeat_n(len, count as usize)),
        );
        Ok(lens)
    }

    /// Takes the next row. Either every row of a file has a count, or none has.
    #[inline]
    fn push(&mut self, len: u64, count: Option<u64>, reading: &Reading) -> Result<()> {
        if count == Some(0) {
            return Ok(());
        }
        if len > MAX_TOKENS as u64 {
            return Err(format!(
                "the length {len} is over the limit of {MAX_TOKENS}"
            ));
        }
        if let Some((capacity, align)) = reading
            .limit
            .filter(|&(capacity, align)| len as usize > capacity - capacity % align)
        {
            let aligned = if align > 1 {
                format!(", aligned to {align},")
            } else {
                String::new()
            };
            return Err(format!(
                "the length {len}{aligned} is over the capacity of {capacity}; pass --oversize cut, truncate or drop"
            ));
        }
        if count.is_some() && matches!(self, Lengths::Listed(lens) if lens.is_empty()) {
            *self = Lengths::Counted(Vec::new());
        }
        match (self, count) {
            (Lengths::Listed(lens), None) => lens.try_reserve(1).map(|()| lens.push(len as u32)),
            (Lengths::Counted(counts), Some(count)) => counts
                .try_reserve(1)
                .map(|()| counts.push((len as u32, count))),
            _ => return Err("some rows have a count and others do not; pass --no-counts".into()),
        }
        .map_err(|_| "the lengths do not fit in memory".into())
    }
}

fn sample(source: &mut impl Read) -> Result<Vec<u8>> {
    let mut sample = Vec::new();
    source
        .take(SAMPLE_LEN)
        .read_to_end(&mut sample)
        .map_err(|cause| cause.to_string())?;
    Ok(sample)
}

pub(crate) fn read(mut source: impl Read, extension: &str, reading: &Reading) -> Result<Lengths> {
    let raw = sample(&mut source)?;
    if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| raw.starts_with(magic)) {
        return Err(format!("it is {what}"));
    }
    if raw.starts_with(npy::MAGIC) || extension == "npy" {
        return npy::read(BufReader::new(Cursor::new(raw).chain(source)), reading);
    }
    // UTF-16 with no byte-order mark shows in the zero half of its first character.
    let unmarked = match raw[..] {
        [1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    };
    let mut text = DecodeReaderBytesBuilder::new()
        .encoding(unmarked)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(Cursor::new(raw).chain(source));
    let start = sample(&mut text)?;
    let whole = BufReader::with_capacity(1 << 16, Cursor::new(&start).chain(text));
    match start.trim_ascii_start().first() {
        None if (start.len() as u64) < SAMPLE_LEN => Err("it is empty".into()),
        _ if start.iter().take(16).any(|&byte| byte == 0) => {
            Err("it is neither text nor .npy".into())
        }
        Some(b'`' | b'/' | b'#') if extension.contains("json") => json::read(whole, reading),
        Some(b'[' | b'{') if !["csv", "tsv"].contains(&extension) => json::read(whole, reading),
        _ => table::read(
            whole,
            &table::columns::find(&start, (start.len() as u64) < SAMPLE_LEN, reading)?,
            reading,
        ),
    }
}
