//! The families of cases that torch's benchmark fuzzer comes with.

use crate::{DType, Description, Parameter, TensorSpec, Value};

const STEPS: [(i32, f64); 5] = [(1, 0.8), (2, 0.06), (4, 0.06), (8, 0.04), (16, 0.04)];

fn axes(prefix: &str) -> [String; 3] {
    [0, 1, 2].map(|axis| format!("{prefix}{axis}"))
}

/// The tensors here are made for timing, and reach 2 GiB.
impl Description {
    /// One tensor `x` of 1 to 3 axes and 4,096 to 2^25 elements, whose sizes are often powers of two.
    pub fn unary(dtype: DType) -> Description {
        elementwise()
            .steps(&["x_step_"])
            .random_value()
            .tensor(main_tensor("dim", "x_step_", dtype))
    }

    /// `x` as in [`Description::unary`], and a `y` that broadcasts to it.
    pub fn binary(dtype: DType) -> Description {
        binary_with(dtype, "y_step_")
    }

    /// One tensor `x` for Fourier transforms. With `probability_regular`, a size has no prime factor above 5.
    pub fn spectral(dtype: DType, probability_regular: f64) -> Description {
        let is_regular =
            |size: &i32| (2i64.pow(14) * 3i64.pow(8) * 5i64.pow(6)) % i64::from(*size) == 0;
        let regular: Vec<i32> = (17..=16_384).filter(is_regular).collect();
        let weights = [
            ("k_regular_", probability_regular),
            ("k_any_", 1.0 - probability_regular),
        ];
        with_sizes("ndim", 16_384, "k_regular_", &regular, weights)
            .steps(&["step_"])
            .tensor(main_tensor("ndim", "step_", dtype))
    }

    fn each_axis(self, parameter: impl Fn(usize) -> Parameter) -> Description {
        (0..3).map(parameter).fold(self, Description::parameter)
    }

    fn steps(self, prefixes: &[&str]) -> Description {
        let names =
            (0..3).flat_map(|axis| prefixes.iter().map(move |prefix| format!("{prefix}{axis}")));
        names
            .map(|name| Parameter::weighted(&name, STEPS))
            .fold(self, Description::parameter)
    }

    fn random_value(self) -> Description {
        self.parameter(Parameter::uniform("random_value", 0..=u32::MAX))
    }
}

/// The original draws steps for `y` and then gives it those of `x`, so the caller says which.
pub(crate) fn binary_with(dtype: DType, y_steps: &str) -> Description {
    let size = |axis| {
        Parameter::weighted(
            &format!("y_k{axis}"),
            [(Value::alias(&format!("k{axis}")), 0.8), (1.into(), 0.2)],
        )
        .strict(true)
    };
    let description = elementwise()
        .each_axis(size)
        .steps(&["x_step_", "y_step_"])
        .random_value();
    description
        .tensor(main_tensor("dim", "x_step_", dtype))
        .tensor(tensor("y", "y_k", "dim", y_steps, dtype))
}

fn elementwise() -> Description {
    let powers: Vec<i32> = (4..=24).map(|bits| 1 << bits).collect();
    with_sizes(
        "dim",
        1 << 24,
        "k_pow2_",
        &powers,
        [("k_any_", 0.8), ("k_pow2_", 0.2)],
    )
}

/// A rank, and three sizes that are each either log-uniform up to `most` or one of the `special` ones.
fn with_sizes(
    rank: &str,
    most: i32,
    prefix: &str,
    special: &[i32],
    weights: [(&str, f64); 2],
) -> Description {
    let either =
        |axis| weights.map(|(prefix, weight)| (Value::alias(&format!("{prefix}{axis}")), weight));
    Description::new()
        .parameter(Parameter::weighted(rank, [(1, 0.3), (2, 0.4), (3, 0.3)]).strict(true))
        .each_axis(|axis| Parameter::log_uniform(&format!("k_any_{axis}"), 16..=most))
        .each_axis(|axis| Parameter::choice(&format!("{prefix}{axis}"), special.iter().copied()))
        .each_axis(|axis| Parameter::weighted(&format!("k{axis}"), either(axis)).strict(true))
}

fn tensor(name: &str, sizes: &str, rank: &str, steps: &str, dtype: DType) -> TensorSpec {
    TensorSpec::new(name, axes(sizes))
        .steps(axes(steps))
        .rank(rank)
        .dtype(dtype)
        .probability_unpermuted(0.75)
        .max_bytes(1 << 31)
}

fn main_tensor(rank: &str, steps: &str, dtype: DType) -> TensorSpec {
    tensor("x", "k", rank, steps, dtype).elements(4096..=1 << 25)
}
