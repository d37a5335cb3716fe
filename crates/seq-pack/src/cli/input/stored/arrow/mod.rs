//! Reading Arrow, in its file form or its stream form.
//!
//! Either is a series of *messages*: a schema, and then dictionaries and batches. Each has a
//! header, and a body in which the *buffers* of all the columns lie end to end. The file form also
//! has a footer, which lists the messages.
//!
//! `arrow-ipc` parses the headers. Its readers would take each whole body into memory, with the
//! columns that are not wanted, and pyarrow's `write_table` puts a whole dataset in one. So
//! [`buffers`] streams just the few that give a length.

mod buffers;
mod cells;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;

use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::read_footer_length;
use arrow_ipc::{Endianness, Message, root_as_footer, root_as_message};
use arrow_schema::{DataType, Fields};

use super::{Batch, Table, check_not_joined, damaged};
use crate::cli::input::columns::Probe;
use crate::cli::input::fault::invalid;
use crate::cli::input::number::Number;
use crate::{Error, ErrorKind, Result};
use buffers::{Body, Span};

/// The file form starts and ends with this.
const MAGIC: &[u8; 6] = b"ARROW1";
/// The end of the file form: the footer's length, and the magic.
const TRAILER_LEN: u64 = 10;
/// It comes before the length of a header, unless the writer is older than Arrow 0.15.
const CONTINUATION: u32 = u32::MAX;

/// Free: the longest header or footer. Each is read whole.
const MAX_HEADER_LEN: u64 = 1 << 26;

pub(super) struct Arrow<'a> {
    file: Span<'a>,
    fields: Fields,
    /// For each field, which dictionary it has, if any.
    dictionary_ids: Vec<Option<i64>>,
    /// Those of the wanted columns, by their ids. A null is `None`.
    dictionaries: HashMap<i64, Vec<Option<Number>>>,
    order: Order,
}

/// How the next message is found.
enum Order {
    /// It starts here, after the one before.
    Stream(u64),
    /// The footer says where each starts.
    File(std::vec::IntoIter<i64>),
}

/// A message's header, and where its body starts.
struct Header {
    bytes: Vec<u8>,
    end: u64,
}

impl Header {
    fn message(&self) -> Result<Message<'_>> {
        root_as_message(&self.bytes).map_err(damaged)
    }
}

impl<'a> Arrow<'a> {
    pub(super) fn open(file: &'a File, len: u64) -> Result<Arrow<'a>> {
        if read_array(Span::whole(file, len), 0)? == *MAGIC {
            return Arrow::open_file_form(file, len);
        }

        let file = Span::whole(file, len);
        let header = read_header(file, 0)?.ok_or_else(|| damaged("it has no schema"))?;
        let schema = header.message()?.header_as_schema();
        Arrow::new(file, schema, Order::Stream(header.end))
    }

    fn open_file_form(on_disk: &'a File, len: u64) -> Result<Arrow<'a>> {
        let file = Span::whole(on_disk, len);
        let footer_end = len.saturating_sub(TRAILER_LEN);
        let footer_len = read_footer_length(read_array(file, footer_end)?).map_err(damaged)? as u64;
        let footer_start = footer_end.checked_sub(footer_len);
        let footer_start = footer_start.ok_or_else(|| damaged("its footer is too long"))?;
        let bytes = read_whole(file, footer_start, footer_len)?;
        let footer = root_as_footer(&bytes).map_err(damaged)?;

        let batches = footer.recordBatches();
        let batches = batches.ok_or_else(|| damaged("its footer lists no batches"))?;
        let blocks = footer.dictionaries().into_iter().flatten().chain(batches);
        let mut starts = Vec::new();
        let mut end = 0;
        for block in blocks {
            starts.push(block.offset());
            // A header's few bytes are left out, since they only lengthen the search.
            end = end.max(to_size(block.offset())? + to_size(block.bodyLength())?);
        }
        check_not_joined(on_disk, MAGIC, footer_start.saturating_sub(end))?;
        Arrow::new(file, footer.schema(), Order::File(starts.into_iter()))
    }

    fn new(file: Span<'a>, schema: Option<arrow_ipc::Schema<'_>>, order: Order) -> Result<Self> {
        let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
        if schema.endianness() != Endianness::Little {
            return Err(invalid("it is big-endian; save it as Parquet"));
        }
        let converted = try_fb_to_schema(schema)
            .map_err(|cause| invalid(format!("its schema cannot be read: {cause}")))?;
        let fields = schema.fields().into_iter().flatten();
        Ok(Arrow {
            file,
            fields: converted.fields,
            dictionary_ids: fields.map(|field| Some(field.dictionary()?.id())).collect(),
            dictionaries: HashMap::new(),
            order,
        })
    }

    fn next_header(&mut self) -> Result<Option<Header>> {
        match &mut self.order {
            Order::File(starts) => {
                let Some(start) = starts.next() else {
                    return Ok(None);
                };
                let header = read_header(self.file, to_size(start)?)?;
                header
                    .ok_or_else(|| damaged("a batch is missing"))
                    .map(Some)
            }
            // The format lets a stream just stop, but every usual writer marks its end. One that
            // was killed stops between two batches.
            Order::Stream(start) if *start == self.file.len() => {
                Err(damaged("the stream has no mark of its end"))
            }
            Order::Stream(start) => {
                let Some(header) = read_header(self.file, *start)? else {
                    // Streams that were joined would lose all rows but the first one's.
                    if self.file.len() - *start > 2 * size_of::<u32>() as u64 {
                        return Err(invalid("more data follows the end of the stream"));
                    }
                    return Ok(None);
                };
                *start = header.end + to_size(header.message()?.bodyLength())?;
                Ok(Some(header))
            }
        }
    }

    /// Keeps the dictionary in `message`, if one of the `probes` needs it.
    fn add_dictionary(
        &mut self,
        message: Message<'_>,
        body: Span<'a>,
        probes: &[Probe],
    ) -> Result<()> {
        let dictionary = message.header_as_dictionary_batch();
        let dictionary = dictionary.ok_or_else(|| damaged("a message is of an unknown kind"))?;
        let id = dictionary.id();

        let mut columns = probes.iter().map(|probe| probe.column);
        let Some(column) = columns.find(|&column| self.dictionary_ids[column] == Some(id)) else {
            return Ok(());
        };
        let (DataType::Dictionary(_, value_type), Some(batch)) =
            (self.fields[column].data_type(), dictionary.data())
        else {
            return Err(damaged("a dictionary has no values"));
        };

        let values = self.dictionaries.entry(id).or_default();
        if !dictionary.isDelta() {
            values.clear();
        }
        let body = Body::new(body, batch, message.version(), [&**value_type])?;
        cells::read_dictionary(&body, value_type, values)
    }
}

impl Table for Arrow<'_> {
    fn format_name(&self) -> &'static str {
        match self.order {
            Order::Stream(_) => "Arrow stream",
            Order::File(_) => "Arrow file",
        }
    }

    fn fields(&self) -> &Fields {
        &self.fields
    }

    fn next_batch(&mut self, probes: &[Probe]) -> Result<Option<Batch<'_>>> {
        while let Some(header) = self.next_header()? {
            let message = header.message()?;
            let span = self.file.part(header.end, to_size(message.bodyLength())?)?;
            let Some(batch) = message.header_as_record_batch() else {
                self.add_dictionary(message, span, probes)?;
                continue;
            };

            let types = self.fields.iter().map(|field| field.data_type());
            let body = Body::new(span, batch, message.version(), types)?;
            // An empty batch may lack even the first offset of its lists.
            if body.rows() == 0 {
                continue;
            }
            let mut cells = Vec::new();
            for &probe in probes {
                let id = self.dictionary_ids[probe.column];
                let dictionary = id.and_then(|id| self.dictionaries.get(&id));
                let data_type = self.fields[probe.column].data_type();
                cells.push(cells::open(
                    &body,
                    probe,
                    data_type,
                    dictionary.map(Vec::as_slice),
                )?);
            }
            return Ok(Some(Batch {
                rows: body.rows(),
                size: span.len(),
                cells,
            }));
        }
        Ok(None)
    }
}

/// The header at `start`, or `None` for the mark of a stream's end.
fn read_header(file: Span<'_>, mut start: u64) -> Result<Option<Header>> {
    let mut len = u32::from_le_bytes(read_array(file, start)?);
    start += size_of::<u32>() as u64;
    if len == CONTINUATION {
        len = u32::from_le_bytes(read_array(file, start)?);
        start += size_of::<u32>() as u64;
    }
    if len == 0 {
        return Ok(None);
    }
    Ok(Some(Header {
        bytes: read_whole(file, start, len.into())?,
        end: start + u64::from(len),
    }))
}

fn read_array<const N: usize>(file: Span<'_>, start: u64) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    let mut part = file.part(start, N as u64)?;
    part.read_exact(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

fn read_whole(file: Span<'_>, start: u64, len: u64) -> Result<Vec<u8>> {
    let mut part = file.part(start, len)?;
    if len > MAX_HEADER_LEN {
        let message = format!("a header of {len} bytes is over the limit of {MAX_HEADER_LEN}");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    let mut bytes = vec![0; len as usize];
    part.read_exact(&mut bytes).map_err(damaged)?;
    Ok(bytes)
}

/// The format's sizes and positions are signed.
fn to_size(size: i64) -> Result<u64> {
    u64::try_from(size).map_err(|_| damaged(format!("it has the size {size}")))
}
