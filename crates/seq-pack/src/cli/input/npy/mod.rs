//! Reading numpy's `.npy`: a vector of any integer type, or of floats that are whole, in either byte order.

use std::io::{self, Read};

use super::{Lengths, Reading, Result, number};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// numpy itself reads no longer header by default.
const MAX_HEADER_LEN: u32 = 1 << 16;

fn take<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes).map(|()| bytes)
}

fn explain(cause: io::Error, place: String) -> String {
    if cause.kind() == io::ErrorKind::UnexpectedEof {
        format!("the file is truncated {place}")
    } else {
        cause.to_string()
    }
}

/// The header, which is a Python dictionary, with no spaces and one kind of quote.
fn header(source: &mut impl Read) -> Result<String> {
    let in_header = |cause| explain(cause, "in its .npy header".into());
    let start: [u8; 8] = take(source).map_err(in_header)?;
    let len = match start.strip_prefix(MAGIC) {
        Some([1, _]) => u16::from_le_bytes(take(source).map_err(in_header)?).into(),
        Some([2 | 3, _]) => u32::from_le_bytes(take(source).map_err(in_header)?),
        _ => return Err("it does not start as a .npy file of version 1, 2 or 3 does".into()),
    };
    if len > MAX_HEADER_LEN {
        return Err(format!("its .npy header claims {len} bytes"));
    }
    let mut text = vec![0; len as usize];
    source.read_exact(&mut text).map_err(in_header)?;
    Ok(String::from_utf8_lossy(&text)
        .replace(char::is_whitespace, "")
        .replace('"', "'"))
}

pub(super) fn read(mut source: impl Read, reading: &Reading) -> Result<Lengths> {
    let header = header(&mut source)?;
    let entry = |start: &str, end: char| {
        header
            .split_once(start)
            .and_then(|(_, rest)| rest.split_once(end))
            .map(|(entry, _)| entry)
    };
    let (dtype, shape) = entry("'descr':'", '\'')
        .zip(entry("'shape':(", ')'))
        .ok_or(format!(
            "its .npy header {header:.80} has no plain dtype and shape"
        ))?;
    let (is_big_endian, kind, size) = match *dtype.as_bytes() {
        [
            order @ (b'<' | b'>' | b'|' | b'='),
            kind @ (b'i' | b'u'),
            size @ (b'1' | b'2' | b'4' | b'8'),
        ]
        | [order @ (b'<' | b'>'), kind @ b'f', size @ (b'4' | b'8')] => {
            (order == b'>', kind, usize::from(size - b'0'))
        }
        _ => return Err(format!("it holds the dtype {dtype:?}, and not integers")),
    };
    let sizes: Option<Vec<u64>> = shape
        .split_terminator(',')
        .map(|size| size.trim_end_matches('L').parse().ok())
        .collect();
    let sizes = sizes.filter(|sizes| sizes.iter().filter(|&&size| size != 1).count() <= 1);
    let len: u64 = sizes
        .ok_or(format!(
            "it has the shape ({shape}), but should be one length for each sequence"
        ))?
        .into_iter()
        .product();
    if let Some(column) = reading.column.as_ref().or(reading.count_column.as_ref()) {
        return Err(format!("a .npy vector has no column {column:?}"));
    }

    let mut lengths = Lengths::Listed(Vec::new());
    for index in 0..len {
        let mut bytes = [0; 8];
        source
            .read_exact(&mut bytes[..size])
            .map_err(|cause| explain(cause, format!("at entry {index} of {len}")))?;
        if is_big_endian {
            bytes[..size].reverse();
        }
        let (bits, unused) = (u64::from_le_bytes(bytes), 64 - 8 * size);
        let written = |text: String| number::parse(text.as_bytes(), Some('.'), "length");
        let value = match (kind, (bits << unused) as i64 >> unused) {
            (b'f', _) if size == 4 => {
                written(format!("{:?}", f64::from(f32::from_bits(bits as u32))))
            }
            (b'f', _) => written(format!("{:?}", f64::from_bits(bits))),
            (b'i', negative @ ..0) => written(negative.to_string()),
            _ => Ok(bits),
        };
        value
            .and_then(|value| lengths.push(value, None, reading))
            .map_err(|cause| format!("entry {index}: {cause}"))?;
    }
    if take::<1>(&mut source).is_ok() {
        Err(format!("more data follows its {len} entries"))
    } else {
        Ok(lengths)
    }
}
