//! Seeds from Python's `str()` of some arguments.

use crate::Result;
use crate::compat::Int;
use crate::error::ensure;

/// Deeper than any real argument, and shallow enough for the stack.
const MAX_DEPTH: usize = 100;

/// A Python value that a seed can be made from.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Arg {
    /// `None`.
    None,
    /// A `bool`.
    Bool(bool),
    /// An `int`.
    Int(Int),
    /// A `float`.
    Float(f64),
    /// A `str`.
    Str(String),
    /// A `tuple`.
    Tuple(Vec<Arg>),
    /// A `list`.
    List(Vec<Arg>),
}

macro_rules! conversions {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl From<$type> for Arg {
            fn from(value: $type) -> Arg {
                Arg::$variant(value.into())
            }
        }
    )*)*};
}
conversions! {
    Bool: bool;
    Int: Int, u32, u64, usize, i32, i64;
    Float: f32, f64;
    Str: &str, String;
}

/// `SystemRng.get_seed_from_args(*args)`. As in Energon, `("a|b",)` and `("a", "b")` give one seed, as do `1` and
/// `"1"`.
///
/// # Errors
/// As [`seed_text`].
pub fn seed_from_args(args: &[Arg]) -> Result<u32> {
    let [a, b, c, d, ..] = super::sha1(seed_text(args)?.as_bytes());
    Ok(u32::from_be_bytes([a, b, c, d]))
}

/// The text that [`seed_from_args`] hashes, to compare with Python's `"|".join(map(str, args))` when seeds differ.
///
/// # Errors
/// If a tuple or list holds text that is not ASCII, whose quoting depends on Python's Unicode tables, or is nested
/// over 100 deep.
pub fn seed_text(args: &[Arg]) -> Result<String> {
    Ok(texts(args, 0)?.join("|"))
}

fn texts(args: &[Arg], depth: usize) -> Result<Vec<String>> {
    ensure!(
        depth <= MAX_DEPTH,
        TooLarge,
        "the arguments are nested over {MAX_DEPTH} deep"
    );
    let text = |arg: &Arg| {
        Ok(match arg {
            Arg::None => "None".into(),
            Arg::Bool(value) => if *value { "True" } else { "False" }.into(),
            Arg::Int(value) => value.to_string(),
            Arg::Float(value) => float_text(*value),
            Arg::Str(text) if depth == 0 => text.clone(),
            Arg::Str(text) => quoted(text)?,
            Arg::Tuple(items) => {
                format!(
                    "({}{})",
                    texts(items, depth + 1)?.join(", "),
                    if items.len() == 1 { "," } else { "" }
                )
            }
            Arg::List(items) => format!("[{}]", texts(items, depth + 1)?.join(", ")),
        })
    };
    args.iter().map(text).collect()
}

fn quoted(text: &str) -> Result<String> {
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
    let escape = |c: char| match c {
        '\t' | '\n' | '\r' | '\\' => c.escape_default().to_string(),
        _ if c == quote => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02x}", c as u8),
        _ => c.to_string(),
    };
    Ok(format!(
        "{quote}{}{quote}",
        text.chars().map(escape).collect::<String>()
    ))
}

fn float_text(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    // Rust finds the same number of digits as Python but can round a tie in the last one the other way. Formatting
    // again to that length rounds as Python does.
    let shortest = format!("{:e}", value.abs());
    let digit_count = shortest
        .bytes()
        .take_while(|&byte| byte != b'e')
        .filter(u8::is_ascii_digit)
        .count();
    let rounded = format!("{:.*e}", digit_count - 1, value.abs());
    let scientific = if rounded.parse() == Ok(value.abs()) {
        rounded
    } else {
        shortest
    };
    let (mantissa, exponent) = scientific
        .split_once('e')
        .expect("the `e` format has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is a small integer");

    let (sign, digits) = (
        if value.is_sign_negative() { "-" } else { "" },
        mantissa.replace('.', ""),
    );
    match exponent {
        -4..0 => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        0..16 => {
            let point = exponent as usize + 1;
            let padded = format!("{digits:0<width$}", width = point + 1);
            format!("{sign}{}.{}", &padded[..point], &padded[point..])
        }
        _ => format!("{sign}{mantissa}e{exponent:+03}"),
    }
}
