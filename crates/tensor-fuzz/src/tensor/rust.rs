//! Cases as Rust source, to paste into a test.

use std::fmt;

use crate::tensor::storage::with_values;
use crate::{Case, Layout, Storage, TensorData};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false \
    final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct \
    super trait true try type typeof unsafe unsized use virtual where while yield";

impl Case {
    /// Rust statements that rebuild the tensors with candle, as `let` bindings of their names. They use `?`.
    pub fn to_rust(&self) -> String {
        let binding = |(name, tensor): (&String, &TensorData)| {
            let name: String = name
                .chars()
                .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
                .collect();
            let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
                && !KEYWORDS.split(' ').any(|word| word == name);
            let prefix = if is_plain { "" } else { "tensor_" };
            format!(
                "let {prefix}{name} = {}.to_candle(&tensor_fuzz::candle_core::Device::Cpu)?;\n",
                tensor.to_rust()
            )
        };
        self.names.iter().zip(&self.tensors).map(binding).collect()
    }
}

impl TensorData {
    /// A Rust expression that rebuilds this, bit for bit. It uses `?`.
    pub fn to_rust(&self) -> String {
        let element = format!("{:?}", self.dtype()).to_lowercase();
        let literals: Vec<String> = match &self.storage {
            Storage::F16(values) => values
                .iter()
                .map(|value| {
                    format!(
                        "tensor_fuzz::half::f16::from_f32({})",
                        real(value.to_f32(), "f32")
                    )
                })
                .collect(),
            Storage::BF16(values) => values
                .iter()
                .map(|value| {
                    format!(
                        "tensor_fuzz::half::bf16::from_f32({})",
                        real(value.to_f32(), "f32")
                    )
                })
                .collect(),
            storage => {
                with_values!(storage, values => values.iter().map(|value| real(value, &element)).collect())
            }
        };
        let path = if self.dtype().size_in_bytes() == 2 && self.dtype().is_float() {
            "tensor_fuzz::half::"
        } else {
            ""
        };
        let Layout {
            shape,
            strides,
            offset,
            ..
        } = &self.layout;
        let layout = format!("tensor_fuzz::Layout::new(&{shape:?}, &{strides:?}, {offset})?");
        format!(
            "tensor_fuzz::TensorData::new(Vec::<{path}{element}>::from([{}]), {layout})?",
            literals.join(", ")
        )
    }
}

/// A number as Rust reads it. `Debug` prints the digits that read back exactly.
fn real(value: impl fmt::Debug, element: &str) -> String {
    match format!("{value:?}").as_str() {
        "NaN" => format!("{element}::NAN"),
        "inf" => format!("{element}::INFINITY"),
        "-inf" => format!("{element}::NEG_INFINITY"),
        digits => digits.into(),
    }
}
