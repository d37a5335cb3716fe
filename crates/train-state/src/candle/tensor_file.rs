//! Safetensors files as streams, with one tensor on the host at a time.
//!
//! The `safetensors` library writes to memory or to a path, and reads from memory. A checkpoint's
//! files are hashed as they are written, and may be larger than the host's memory. So the library
//! makes and checks the header, and the tensors' bytes are moved here.
//!
//! A file is the header's length in 8 bytes, the header as JSON, and then the tensors end to end.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use candle_core::Tensor;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::{ensure, list};
use crate::{Checkpoint, Error, ErrorKind, Result};

/// The bytes that give the header's length. The header is padded to a multiple of as many.
const LEN_BYTES: usize = size_of::<u64>();

/// The header's entry for notes, which no tensor can be called.
const NOTES_ENTRY: &str = "__metadata__";

/// Tensors by name.
pub(super) type Tensors = BTreeMap<String, Tensor>;

/// Writes `tensors`, and perhaps one note under a name. More would come out in hash order.
pub(super) fn write(
    out: &mut dyn Write,
    tensors: &Tensors,
    note: Option<(&str, String)>,
) -> io::Result<()> {
    if tensors.contains_key(NOTES_ENTRY) {
        let message = format!("safetensors keeps the name {NOTES_ENTRY} for itself");
        return Err(io::Error::other(message));
    }
    // The widest elements come first, so that each tensor is aligned for a reader that maps it.
    let mut ordered = Vec::from_iter(tensors);
    ordered.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size_in_bytes()));

    let mut entries = Vec::new();
    let mut start = 0;
    for &(name, tensor) in &ordered {
        let end = start + tensor.elem_count() * tensor.dtype().size_in_bytes();
        let info = TensorInfo {
            dtype: tensor.dtype().into(),
            shape: tensor.dims().into(),
            data_offsets: (start, end),
        };
        entries.push((name.clone(), info));
        start = end;
    }
    let notes = note.map(|(name, text)| HashMap::from([(name.into(), text)]));
    let header = Metadata::new(notes, entries).map_err(io::Error::other)?;
    let mut header = serde_json::to_vec(&header)?;
    header.resize(header.len().next_multiple_of(LEN_BYTES), b' ');

    // candle writes element by element, which is quick only into a buffer whose type is known.
    let mut out = BufWriter::new(out);
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for (_, tensor) in ordered {
        if tensor.elem_count() > 0 {
            tensor.write_bytes(&mut out).map_err(io::Error::other)?;
        }
    }
    out.flush()
}

/// One safetensors file of a checkpoint, whose header has been read.
pub(super) struct TensorFile {
    name: String,
    file: File,
    header: Metadata,
    /// Where the first tensor starts in the file.
    data_start: u64,
}

impl TensorFile {
    pub(super) fn open(checkpoint: &Checkpoint, name: &str) -> Result<TensorFile> {
        let file = File::open(checkpoint.file(name)?);
        file.map_err(Error::from)
            .and_then(|file| TensorFile::read_header(name, file))
            .map_err(|error| error.during(format_args!("cannot read {name} as safetensors")))
    }

    fn read_header(name: &str, mut file: File) -> Result<TensorFile> {
        let file_len = file.metadata()?.len();
        let mut header_len = [0; LEN_BYTES];
        ensure!(file_len >= LEN_BYTES as u64, Damaged, "it has no header");
        file.read_exact(&mut header_len)?;
        let header_len = u64::from_le_bytes(header_len);

        // This parses as it reads, so a wrong length allocates nothing.
        let json = io::BufReader::new((&file).take(header_len));
        let header: Metadata = serde_json::from_reader(json)
            .map_err(|cause| Error::wrap(ErrorKind::Damaged, cause))?;

        let data_start = header_len.saturating_add(LEN_BYTES as u64);
        let expected_len = data_start.saturating_add(header.data_len() as u64);
        ensure!(
            file_len == expected_len,
            Damaged,
            "it has {file_len} bytes, but its header describes {expected_len}"
        );
        Ok(TensorFile {
            name: name.into(),
            file,
            header,
            data_start,
        })
    }

    pub(super) fn note(&self, name: &str) -> Option<&String> {
        self.header.metadata().as_ref()?.get(name)
    }

    /// Checks that the file has just these names, each with the same shape and dtype.
    pub(super) fn check_holds(&self, expected: &Tensors) -> Result<()> {
        let mut differences = Vec::new();
        for (name, tensor) in expected {
            let dtype = Dtype::from(tensor.dtype());
            match self.header.info(name) {
                None => differences.push(format!("it has no {name}")),
                Some(saved) if saved.dtype == dtype && saved.shape == tensor.dims() => {}
                Some(saved) => differences.push(format!(
                    "its {name} is {} {:?}, not {dtype} {:?}",
                    saved.dtype,
                    saved.shape,
                    tensor.dims()
                )),
            }
        }
        for name in self.header.offset_keys() {
            if !expected.contains_key(&name) {
                differences.push(format!("it also has {name}"));
            }
        }
        ensure!(
            differences.is_empty(),
            Mismatch,
            "{} comes from another model: {}",
            self.name,
            list(&differences)
        );
        Ok(())
    }

    /// The tensor `name`, on the device of `like`, which [has passed](TensorFile::check_holds).
    pub(super) fn read(&mut self, name: &str, like: &Tensor) -> Result<Tensor> {
        let info = self.header.info(name).expect("the names have been checked");
        let (start, end) = info.data_offsets;
        let mut bytes = vec![0; end - start];
        self.file
            .seek(SeekFrom::Start(self.data_start + start as u64))
            .and_then(|_| self.file.read_exact(&mut bytes))
            .map_err(|cause| {
                Error::from(cause).during(format_args!("cannot read {}", self.name))
            })?;
        let tensor = Tensor::from_raw_buffer(&bytes, like.dtype(), like.dims(), like.device())?;
        Ok(tensor)
    }
}
