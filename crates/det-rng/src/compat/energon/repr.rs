//! Python's `repr` of a string and of a float, character for character.
//!
//! A float has the fewest digits that read back as the same value. From `0.0001` up to, but not
//! including, 10^16 it is written plainly, and always with a point. Outside that range it has an
//! exponent, as in `1e-05` or `1.5e+16`. A string has single quotes, as in `'a'`, unless double
//! ones save it an escape, as in `"it's"`.

use std::ops::Range;

use crate::Result;
use crate::error::ensure;

/// The powers of ten that Python writes without an exponent.
const PLAIN_EXPONENTS: Range<i32> = -4..16;

/// `repr(text)`, or an error if it is not ASCII.
pub(super) fn string(text: &str) -> Result<String> {
    ensure!(
        text.is_ascii(),
        InvalidInput,
        "{text:?} is inside a tuple or list, where only ASCII text is supported"
    );
    let quote = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };

    let mut quoted = String::from(quote);
    for character in text.chars() {
        match character {
            '\t' => quoted += r"\t",
            '\n' => quoted += r"\n",
            '\r' => quoted += r"\r",
            '\\' => quoted += r"\\",
            // Only the quote that encloses the text is escaped. The other kind stays bare.
            _ if character == quote => quoted.extend(['\\', quote]),
            _ if character.is_ascii_control() => {
                quoted += r"\x";
                quoted += &hex::encode([character as u8]);
            }
            _ => quoted.push(character),
        }
    }
    quoted.push(quote);
    Ok(quoted)
}

/// `repr(value)`.
pub(super) fn float(value: f64) -> String {
    if !value.is_finite() {
        // `inf`, `-inf` or `nan`. Rust writes the last as `NaN`.
        return value.to_string().to_lowercase();
    }

    // The sign bit, and not a comparison, so that -0.0 keeps its sign.
    let sign = if value.is_sign_negative() { "-" } else { "" };
    let scientific = shortest_scientific(value.abs());
    let (mantissa, exponent) = scientific
        .split_once('e')
        .expect("the `e` format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is a small integer");

    if !PLAIN_EXPONENTS.contains(&exponent) {
        // The exponent has a sign and at least two digits. The width of 3 counts the sign.
        return format!("{sign}{mantissa}e{exponent:+03}");
    }

    let digits = mantissa.replace('.', "");
    if exponent < 0 {
        // An exponent of -3 puts two zeros after the point: 1.5e-3 is 0.0015.
        let zeros = "0".repeat(exponent.unsigned_abs() as usize - 1);
        return format!("{sign}0.{zeros}{digits}");
    }

    // Zeros pad the digits until at least one follows the point: 1.5e3 has the digits 15, then
    // 15000, and is 1500.0.
    let whole_len = exponent as usize + 1;
    let padded = format!("{digits:0<width$}", width = whole_len + 1);
    let (whole, fraction) = padded.split_at(whole_len);
    format!("{sign}{whole}.{fraction}")
}

/// Python's digits for a finite value that is not negative, in Rust's form, such as `1.5e-7`.
fn shortest_scientific(magnitude: f64) -> String {
    let shortest = format!("{magnitude:e}");
    let mantissa = shortest.bytes().take_while(|&byte| byte != b'e');
    // One digit stands before the point.
    let decimals = mantissa.filter(u8::is_ascii_digit).count() - 1;

    // Rust finds the same number of digits as Python, but can round a tie in the last one the other
    // way: it ends 788.5122680664062 with a 3. Formatting again to that length rounds as Python
    // does, provided that it reads back.
    let rounded = format!("{magnitude:.decimals$e}");
    if rounded.parse() == Ok(magnitude) {
        rounded
    } else {
        shortest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_example() {
        assert_eq!(float(1e-4), "0.0001");
        assert_eq!(float(1e15), "1000000000000000.0");
        assert_eq!(float(1e-5), "1e-05");
        assert_eq!(float(1.5e16), "1.5e+16");
        assert_eq!(string("a").unwrap(), "'a'");
        assert_eq!(string("it's").unwrap(), r#""it's""#);
    }
}
