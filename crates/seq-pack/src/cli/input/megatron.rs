//! Reading the `.idx` of a Megatron dataset, which lists the length of each sequence in its `.bin`.
//!
//! All of it is little-endian:
//!
//! | Part | Bytes |
//! |---|---|
//! | `MMIDIDX` and two zeros | 9 |
//! | the version, 1 | 8 |
//! | the type of a token | 1 |
//! | the number of sequences, and that of the bounds of documents | 8 each |
//! | the length of each sequence | 4 each |
//! | where each sequence starts in the `.bin` | 8 each |
//! | the bounds of documents | 8 each |
//! | in a multimodal dataset, the mode of each sequence | 1 each |
//!
//! A row is a sequence, as Megatron's `IndexedDataset` numbers them.

use std::io::{self, Read};

use super::fault::{in_entry, invalid, read_failure, unreadable};
use super::lengths::{Collector, Entry};
use super::number::{Number, Quantity};
use super::options::ReadOptions;
use super::reading::Reading;
use crate::Result;
use crate::cli::report::grouped;

pub(super) const MAGIC: &[u8; 9] = b"MMIDIDX\0\0";

pub(super) fn read(mut source: impl Read, options: &ReadOptions) -> Result<Reading> {
    options.refuse_column_flags("a Megatron .idx file")?;

    if read_header_part(&mut source)? != *MAGIC {
        return Err(invalid("it does not start as a Megatron .idx file does"));
    }
    let version = u64::from_le_bytes(read_header_part(&mut source)?);
    if version != 1 {
        return Err(invalid(format!("its .idx version is {version}, and not 1")));
    }
    let [_token_type] = read_header_part(&mut source)?;
    let sequences = u64::from_le_bytes(read_header_part(&mut source)?);
    let bounds = u64::from_le_bytes(read_header_part(&mut source)?);

    let mut collector = Collector::new(options);
    for index in 0..sequences {
        let mut bytes = [0; 4];
        source
            .read_exact(&mut bytes)
            .map_err(|cause| read_failure(cause, &format!("at entry {index} of {sequences}")))?;
        Number::from(i32::from_le_bytes(bytes))
            .to_whole(Quantity::Length)
            .and_then(|len| collector.push(Entry::of_len(len)))
            .map_err(|error| in_entry(index, error))?;
    }

    // The rest is not needed, but its size shows whether the header was understood. fairseq has
    // the same magic over another layout.
    let rest = u128::from(io::copy(&mut source, &mut io::sink()).map_err(unreadable)?);
    let expected = 8 * (u128::from(sequences) + u128::from(bounds));
    if rest != expected && rest != expected + u128::from(sequences) {
        return Err(invalid(format!(
            "the file is truncated or damaged: {rest} bytes follow its lengths, and not {expected}"
        )));
    }

    let documents = grouped(bounds.saturating_sub(1));
    let layout = format!("Megatron .idx, the sequences of {documents} documents");
    Ok(Reading::plain(layout, collector))
}

fn read_header_part<const N: usize>(source: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    source
        .read_exact(&mut bytes)
        .map_err(|cause| read_failure(cause, "in its .idx header"))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;

    /// An index of `lens`, all in one document.
    fn index(lens: &[i32]) -> Vec<u8> {
        let mut file = MAGIC.to_vec();
        file.extend(1u64.to_le_bytes());
        file.push(8);
        file.extend((lens.len() as u64).to_le_bytes());
        file.extend(2u64.to_le_bytes());
        file.extend(lens.iter().flat_map(|len| len.to_le_bytes()));
        file.resize(file.len() + 8 * (lens.len() + 2), 0);
        file
    }

    fn lens(file: &[u8]) -> Result<Vec<u32>> {
        read(file, &ReadOptions::new())?.lengths.expand()
    }

    #[test]
    fn a_row_is_a_sequence_with_or_without_modes() {
        let mut file = index(&[5, 0, 70_000]);
        assert_eq!(lens(&file).unwrap(), [5, 0, 70_000]);
        file.extend([0, 1, 0]);
        assert_eq!(lens(&file).unwrap(), [5, 0, 70_000]);
    }

    #[test]
    fn a_file_of_any_other_size_is_refused() {
        let file = index(&[5, 7]);
        for len in 0..file.len() {
            assert_refused(lens(&file[..len]), "truncated");
        }
        assert_refused(lens(&[&file[..], &[0]].concat()), "33 bytes follow");
    }

    #[test]
    fn a_bad_length_or_version_is_named() {
        let mut file = index(&[5, -1]);
        assert_refused(lens(&file), "entry 1: the length \"-1\" is negative");
        file[MAGIC.len()] = 2;
        assert_refused(lens(&file), "version is 2");
    }
}
