//! A hash of what the numbers of a recipe mean.
//!
//! A token carries the fingerprint of its description. Replayed under another description, it is
//! refused, where it would otherwise give some unrelated case and seem to show a bug mended.
//!
//! Tokens are kept in people's tests, so **a description's fingerprint never changes**. Everything
//! that goes into it is spelled out in this folder, and nothing comes from a `Debug` or `Display`
//! meant for people, or from the order of an enum. An option that a later release adds may count
//! only when it is used.
//!
//! The hash is a chain of [`Key::child`] from `Key::new(0)`, and the fingerprint is the first 32
//! bits of the last key's stream. A *list* is each of its items as a text, and then the number 0.
//! The chain takes in:
//!
//! 1. The list of the parameters' names, the derived ones last.
//! 2. For each drawn parameter, the list of its [extremes](Domain::extremes), and then the number 1
//!    if it is a log-uniform real, or else 0.
//! 3. For each tensor, its name, sizes, steps, rank, filling, special values and dtype, as
//!    [`add_tensor`] spells out.
//!
//! Closures cannot be hashed. Weights, strictness and the probabilities of layouts are left out
//! because they decide only how often a recipe is drawn, and limits because they only reject one.
//!
//! # Example
//!
//! A description with only `Parameter::choice("scale", [0.5, 1e-5])` gives the chain `"scale"`, 0,
//! `"0.5"`, `"1e-5"`, 0, 0.

mod escaped;
mod real;

use det_rng::rand_core::Rng;
use det_rng::{Key, Label};

use super::domain::Domain;
use crate::describe::Filling;
use crate::{DType, Description, Size, Special, TensorSpec, Value};

/// The fingerprint of a description whose parameters have these domains.
pub(super) fn fingerprint(description: &Description, domains: &[Domain]) -> u32 {
    let mut chain = Chain { key: Key::new(0) };
    chain.add_list(description.parameter_names().iter());

    for domain in domains {
        chain.add_list(domain.extremes().iter().map(value_text));
        // Only among reals does the logarithm change the value that a pick stands for.
        match domain {
            Domain::Reals {
                logarithmic: true, ..
            } => chain.add(1),
            _ => chain.add(0),
        }
    }
    for spec in &description.tensors {
        add_tensor(&mut chain, spec);
    }
    chain.key.stream().next_u32()
}

fn add_tensor(chain: &mut Chain, spec: &TensorSpec) {
    chain.add(&spec.name);
    chain.add_list(spec.sizes.iter().map(size_text));
    chain.add_list(spec.steps.iter().map(size_text));
    chain.add_list(spec.rank.iter().map(size_text));

    match &spec.filling {
        Filling::Default => chain.add(0),
        Filling::Range(range) => {
            chain.add(1);
            chain.add(range.start.to_bits());
            chain.add(range.end.to_bits());
        }
        Filling::Indices(bound) => {
            chain.add(2);
            chain.add_list([size_text(bound)]);
        }
        Filling::Constructed(_) => chain.add(3),
    }

    // Unlike the other probabilities, this one is used when a recipe is built.
    chain.add(spec.probabilities.special.to_bits());
    chain.add_list(spec.specials.iter().copied().map(special_text));
    chain.add_list([value_text(&spec.dtype)]);
}

/// The hash so far.
struct Chain {
    key: Key,
}

impl Chain {
    fn add(&mut self, label: impl Label) {
        self.key = self.key.child(label);
    }

    fn add_list(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for text in texts {
            self.add(text.as_ref());
        }
        // A number never hashes as a text does, so it marks the end beyond doubt.
        self.add(0);
    }
}

/// An integer is in decimal, here and in a size.
fn value_text(value: &Value) -> String {
    match value {
        Value::Int(integer) => integer.to_string(),
        Value::Real(real) => real::text(*real),
        Value::Bool(true) => "true".into(),
        Value::Bool(false) => "false".into(),
        Value::Text(text) => quoted(text),
        Value::DType(dtype) => dtype_text(*dtype).into(),
        Value::Alias(name) => name.clone(),
    }
}

fn size_text(size: &Size) -> String {
    match size {
        Size::Fixed(number) => number.to_string(),
        Size::Named(name) => name.clone(),
    }
}

fn dtype_text(dtype: DType) -> &'static str {
    match dtype {
        DType::F16 => "F16",
        DType::BF16 => "BF16",
        DType::F32 => "F32",
        DType::F64 => "F64",
        DType::U8 => "U8",
        DType::U32 => "U32",
        DType::I16 => "I16",
        DType::I32 => "I32",
        DType::I64 => "I64",
    }
}

fn special_text(kind: Special) -> &'static str {
    match kind {
        Special::Zero => "0",
        Special::Huge => "1",
        Special::Subnormal => "2",
        Special::Infinite => "3",
        Special::Nan => "4",
    }
}

/// `text` in double quotes, with escapes as in a Rust literal. A single quote is not escaped.
fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' => quoted += r#"\""#,
            '\\' => quoted += r"\\",
            '\0' => quoted += r"\0",
            '\t' => quoted += r"\t",
            '\n' => quoted += r"\n",
            '\r' => quoted += r"\r",
            // In lower-case hexadecimal with no leading zeros, such as `\u{ad}`.
            _ if character.is_ascii_control() || escaped::is_escaped(character) => {
                quoted += &format!(r"\u{{{:x}}}", u32::from(character));
            }
            _ => quoted.push(character),
        }
    }
    quoted.push('"');
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Parameter;

    #[test]
    fn the_worked_example() {
        let scale = Parameter::choice("scale", [0.5, 1e-5]);
        let domains = [Domain::new(&scale.distribution).unwrap()];
        let description = Description::new().parameter(scale);

        let names = Key::new(0).child("scale").child(0);
        let last = names.child("0.5").child("1e-5").child(0).child(0);
        let expected = last.stream().next_u32();
        assert_eq!(fingerprint(&description, &domains), expected);
    }

    #[test]
    fn each_kind_of_value_has_its_text() {
        assert_eq!(value_text(&Value::Int(i64::MIN)), "-9223372036854775808");
        assert_eq!(value_text(&Value::Real(1.0)), "1.0");
        assert_eq!(value_text(&Value::Bool(false)), "false");
        assert_eq!(value_text(&Value::from("n")), "\"n\"");
        assert_eq!(value_text(&Value::DType(DType::BF16)), "BF16");
        assert_eq!(value_text(&Value::alias("a \"b\"")), "a \"b\"");
        assert_eq!(Special::BASIC.map(special_text), ["0", "1", "2", "3", "4"]);
    }

    #[test]
    fn texts_have_their_escapes() {
        let expectations = [
            ("", r#""""#),
            ("it's \"a\\b\"", r#""it's \"a\\b\"""#),
            ("\0\t\n\r", r#""\0\t\n\r""#),
            ("\x01\x1f ~\x7f", r#""\u{1}\u{1f} ~\u{7f}""#),
            ("¡é語🦀", r#""¡é語🦀""#),
            // A control, a separator, a format character and a combining accent.
            (
                "\u{80}\u{a0}\u{ad}e\u{301}",
                r#""\u{80}\u{a0}\u{ad}e\u{301}""#,
            ),
            // Private use, and two that Unicode 17.0 leaves unassigned.
            (
                "\u{e000}\u{378}\u{10ffff}",
                r#""\u{e000}\u{378}\u{10ffff}""#,
            ),
        ];
        for (text, expected) in expectations {
            assert_eq!(quoted(text), expected);
        }
    }
}
