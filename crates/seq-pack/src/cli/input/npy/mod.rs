//! Reading numpy's `.npy`: a vector of any integer type, or of floats that are whole, in either
//! byte order.
//!
//! The elements are streamed, and nothing is reserved for the number that the header claims. So a
//! false claim costs no memory, and shows as a truncated file.

mod header;

use std::io::{self, Read};

use npyz::{DType, Deserialize, NpyFile, NpyHeader, TypeChar};

use super::fault::{in_entry, invalid, read_failure, unreadable};
use super::lengths::{Collector, Entry};
use super::number::{Number, Quantity};
use super::options::ReadOptions;
use super::reading::Reading;
use crate::{Error, Result};
pub(super) use header::MAGIC;

pub(super) fn read(mut source: impl Read, options: &ReadOptions) -> Result<Reading> {
    let header = header::read(&mut source)?;
    let DType::Plain(dtype) = header.dtype() else {
        return Err(not_integers(&header.dtype().descr()));
    };

    match (dtype.type_char(), dtype.size_field()) {
        (TypeChar::Uint, 1) => read_vector::<u8>(header, source, options),
        (TypeChar::Uint, 2) => read_vector::<u16>(header, source, options),
        (TypeChar::Uint, 4) => read_vector::<u32>(header, source, options),
        (TypeChar::Uint, 8) => read_vector::<u64>(header, source, options),
        (TypeChar::Int, 1) => read_vector::<i8>(header, source, options),
        (TypeChar::Int, 2) => read_vector::<i16>(header, source, options),
        (TypeChar::Int, 4) => read_vector::<i32>(header, source, options),
        (TypeChar::Int, 8) => read_vector::<i64>(header, source, options),
        (TypeChar::Float, 4) => read_vector::<f32>(header, source, options),
        (TypeChar::Float, 8) => read_vector::<f64>(header, source, options),
        _ => Err(not_integers(&dtype.to_string())),
    }
}

fn not_integers(dtype: &str) -> Error {
    invalid(format!("it holds the dtype {dtype:?}, and not integers"))
}

/// Reads all that follows the header, whose dtype is `T`.
fn read_vector<T: Deserialize + Into<Number>>(
    header: NpyHeader,
    mut source: impl Read,
    options: &ReadOptions,
) -> Result<Reading> {
    // A column or a single line of a matrix is a vector too, and the same in either memory order.
    let long_axes = header.shape().iter().filter(|&&size| size != 1).count();
    if long_axes > 1 {
        return Err(header::not_a_vector(header.shape()));
    }
    options.refuse_column_flags("a .npy vector")?;

    let total = header.len();
    let elements = NpyFile::with_header(header, &mut source)
        .data::<T>()
        .map_err(|cause| invalid(cause.to_string()))?;

    let mut collector = Collector::new(options);
    for (index, element) in (0..total).zip(elements) {
        let element = element.map_err(|cause| missing_entry(index, total, cause))?;
        let number: Number = element.into();
        number
            .to_whole(Quantity::Length)
            .and_then(|len| collector.push(Entry::of_len(len)))
            .map_err(|error| in_entry(index, error))?;
    }

    // Saving twice to one open file puts a second array here, whose rows would go missing.
    if source.read(&mut [0]).map_err(unreadable)? > 0 {
        return Err(invalid(format!("more data follows its {total} entries")));
    }
    Ok(Reading::plain(".npy, a vector".into(), collector))
}

fn missing_entry(index: u64, total: u64, cause: io::Error) -> Error {
    read_failure(cause, &format!("at entry {index} of {total}"))
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::header::tests::with_header;
    use super::*;

    fn file(dtype: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}\n");
        [&with_header(&header), data].concat()
    }

    fn lens(dtype: &str, shape: &str, data: &[u8]) -> Result<Vec<u32>> {
        read(&file(dtype, shape, data)[..], &ReadOptions::new())?
            .lengths
            .expand()
    }

    #[test]
    fn every_integer_type_in_either_byte_order() {
        for kind in ['i', 'u'] {
            for size in [1, 2, 4, 8] {
                let mut data = vec![0; size];
                data[0] = 7;
                assert_eq!(lens(&format!("<{kind}{size}"), "(1,)", &data).unwrap(), [7]);
                data.reverse();
                assert_eq!(lens(&format!(">{kind}{size}"), "(1,)", &data).unwrap(), [7]);
            }
        }
    }

    #[test]
    fn a_float_must_be_whole() {
        assert_eq!(lens(">f8", "(1,)", &7f64.to_be_bytes()).unwrap(), [7]);
        let large = ((1 << 30) as f32).to_le_bytes();
        assert_eq!(lens("<f4", "(1,)", &large).unwrap(), [1 << 30]);
        assert_refused(
            lens("<f4", "(1,)", &2.5f32.to_le_bytes()),
            r#"entry 0: the length "2.5" is not a whole number"#,
        );
        assert_refused(lens("<f8", "(1,)", &f64::NAN.to_le_bytes()), "not a number");
    }

    #[test]
    fn at_most_one_axis_is_long() {
        assert_eq!(lens("|u1", "()", &[5]).unwrap(), [5]);
        assert_eq!(lens("|u1", "(1, 2, 1)", &[5, 7]).unwrap(), [5, 7]);
        assert!(lens("|u1", "(0,)", &[]).unwrap().is_empty());
        assert_refused(lens("|u1", "(2, 2)", &[5; 4]), "it has the shape (2,2)");
    }

    #[test]
    fn other_dtypes_are_named() {
        for dtype in ["|b1", "<f2", "<c8", "<U3", "|O", "<m8[s]"] {
            let message = format!("it holds the dtype {dtype:?}");
            assert_refused(lens(dtype, "(0,)", &[]), &message);
        }
    }

    #[test]
    fn the_data_must_be_as_long_as_the_header_says() {
        assert_refused(lens("|u1", "(1,)", &[5, 7]), "more data follows its 1");
        assert_refused(
            lens("<u2", "(18446744073709551615,)", &[5, 0, 7]),
            "truncated at entry 1 of 18446744073709551615",
        );
    }

    #[test]
    fn a_vector_has_no_columns() {
        let vector = file("|u1", "(1,)", &[5]);
        let options = ReadOptions::new();
        for options in [options.clone().column("a"), options.count_column("a")] {
            assert_refused(read(&vector[..], &options), r#"has no column "a""#);
        }
    }
}
