//! Finding a column's buffers in the body of a batch, and streaming them from the file.
//!
//! A header lists *nodes* and *buffers*, for all the columns one after another. A node says how
//! many values an array has, and each type has a fixed number of both. So a column's are found by
//! counting those of the columns before it. A text and then a list of integers have
//!
//! ```text
//! nodes    text                   list              items
//! buffers  nulls, offsets, bytes  nulls, offsets    nulls, values
//! ```
//!
//! and the list starts at node 1 and buffer 3. Counting has to end at the header's own totals,
//! which shows that it was right.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use arrow_ipc::{CompressionType, MetadataVersion, RecordBatch};
use arrow_schema::{DataType, UnionMode};

use super::{read_array, to_size};
use crate::Result;
use crate::cli::input::source::BUFFER_LEN;
use crate::cli::input::stored::{damaged, item_type};

/// In place of a compressed buffer's full length, this says that it was left as it is.
const NOT_COMPRESSED: i64 = -1;

/// Some bytes of a file. Several can be read by turns, since each keeps its own position.
#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    file: &'a File,
    start: u64,
    len: u64,
}

impl<'a> Span<'a> {
    pub(super) fn whole(file: &'a File, len: u64) -> Span<'a> {
        Span {
            file,
            start: 0,
            len,
        }
    }

    pub(super) fn len(self) -> u64 {
        self.len
    }

    pub(super) fn part(self, start: u64, len: u64) -> Result<Span<'a>> {
        if start > self.len || len > self.len - start {
            return Err(damaged("a part of it lies past its end"));
        }
        Ok(Span {
            file: self.file,
            start: self.start + start,
            len,
        })
    }
}

impl Read for Span<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.start))?;
        let len = self.file.take(self.len).read(buffer)?;
        self.start += len as u64;
        self.len -= len as u64;
        Ok(len)
    }
}

/// The bytes of one buffer, as they were before any compression.
pub(super) type Bytes<'a> = BufReader<Box<dyn Read + 'a>>;

/// Where an array starts among a header's nodes and buffers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Place {
    pub(super) node: usize,
    pub(super) buffer: usize,
}

pub(super) struct Node {
    pub(super) len: u64,
    pub(super) has_nulls: bool,
}

pub(super) struct Body<'file, 'header> {
    span: Span<'file>,
    batch: RecordBatch<'header>,
    rows: u64,
    /// One for each column.
    places: Vec<Place>,
}

impl<'file, 'header> Body<'file, 'header> {
    /// The body in `span`, whose columns have the `types`.
    pub(super) fn new<'a>(
        span: Span<'file>,
        batch: RecordBatch<'header>,
        version: MetadataVersion,
        types: impl IntoIterator<Item = &'a DataType>,
    ) -> Result<Self> {
        let mut counter = Counter {
            next: Place::default(),
            version,
            view_buffers: &mut batch.variadicBufferCounts().into_iter().flatten(),
        };
        let mut places = Vec::new();
        for data_type in types {
            places.push(counter.next);
            counter.count(data_type);
        }

        let totals = Place {
            node: batch.nodes().map_or(0, |nodes| nodes.len()),
            buffer: batch.buffers().map_or(0, |buffers| buffers.len()),
        };
        if counter.next != totals {
            return Err(damaged("a batch does not fit the schema"));
        }
        Ok(Body {
            span,
            batch,
            rows: to_size(batch.length())?,
            places,
        })
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    /// Where a column starts, if it has a value for each row.
    pub(super) fn place(&self, column: usize) -> Result<Place> {
        let place = self.places[column];
        if self.node(place.node)?.len != self.rows {
            return Err(damaged("a column has too few or too many rows"));
        }
        Ok(place)
    }

    pub(super) fn node(&self, index: usize) -> Result<Node> {
        let node = self.batch.nodes().and_then(|nodes| nodes.iter().nth(index));
        let node = node.ok_or_else(|| damaged("an array is missing"))?;
        Ok(Node {
            len: to_size(node.length())?,
            has_nulls: node.null_count() != 0,
        })
    }

    pub(super) fn buffer(&self, index: usize) -> Result<Bytes<'file>> {
        let buffer = self.batch.buffers().and_then(|all| all.iter().nth(index));
        let buffer = buffer.ok_or_else(|| damaged("a buffer is missing"))?;
        let span = self
            .span
            .part(to_size(buffer.offset())?, to_size(buffer.length())?)?;

        let source: Box<dyn Read> = match self.batch.compression() {
            Some(compression) if span.len > 0 => decompress(span, compression.codec())?,
            _ => Box::new(span),
        };
        Ok(BufReader::with_capacity(BUFFER_LEN, source))
    }
}

fn decompress(span: Span<'_>, codec: CompressionType) -> Result<Box<dyn Read + '_>> {
    let full_len = i64::from_le_bytes(read_array(span, 0)?);
    let prefix_len = size_of::<i64>() as u64;
    let data = span.part(prefix_len, span.len - prefix_len)?;
    match codec {
        _ if full_len == NOT_COMPRESSED => Ok(Box::new(data)),
        CompressionType::LZ4_FRAME => Ok(Box::new(lz4_flex::frame::FrameDecoder::new(data))),
        CompressionType::ZSTD => Ok(Box::new(zstd::Decoder::new(data).map_err(damaged)?)),
        _ => Err(damaged(format!("it has the compression {codec:?}"))),
    }
}

struct Counter<'a> {
    next: Place,
    version: MetadataVersion,
    /// For each array of string views in turn, how many buffers hold its bytes.
    view_buffers: &'a mut dyn Iterator<Item = i64>,
}

impl Counter<'_> {
    /// Steps over an array, and those inside it.
    fn count(&mut self, data_type: &DataType) {
        self.next.node += 1;
        self.next.buffer = self.next.buffer.saturating_add(self.own_buffers(data_type));

        match data_type {
            DataType::Struct(fields) => {
                for field in fields {
                    self.count(field.data_type());
                }
            }
            DataType::Union(fields, _) => {
                for (_, field) in fields.iter() {
                    self.count(field.data_type());
                }
            }
            DataType::RunEndEncoded(ends, values) => {
                self.count(ends.data_type());
                self.count(values.data_type());
            }
            DataType::Map(entries, _) => self.count(entries.data_type()),
            _ => {
                if let Some(item) = item_type(data_type) {
                    self.count(item);
                }
            }
        }
    }

    fn own_buffers(&mut self, data_type: &DataType) -> usize {
        match data_type {
            DataType::Null | DataType::RunEndEncoded(..) => 0,
            DataType::Struct(_) | DataType::FixedSizeList(..) => 1,
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary => 3,
            DataType::ListView(_) | DataType::LargeListView(_) => 3,
            DataType::Utf8View | DataType::BinaryView => {
                let count = self.view_buffers.next().unwrap_or(0);
                (count as usize).saturating_add(2)
            }
            DataType::Union(_, mode) => {
                let has_nulls = self.version < MetadataVersion::V5;
                1 + usize::from(has_nulls) + usize::from(*mode == UnionMode::Dense)
            }
            // The nulls, and then values, offsets or a dictionary's keys.
            _ => 2,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worked_example() {
        let mut counter = Counter {
            next: Place::default(),
            version: MetadataVersion::V5,
            view_buffers: &mut std::iter::empty(),
        };
        counter.count(&DataType::Utf8);
        assert_eq!(counter.next, Place { node: 1, buffer: 3 });
        counter.count(&DataType::new_list(DataType::Int32, true));
        assert_eq!(counter.next, Place { node: 3, buffer: 7 });
    }
}
