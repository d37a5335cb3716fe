//! The shapes that each kind of operation takes. Every tensor gets every awkward layout; none is aimed at a known bug.

use tensor_fuzz::{DType, Description, Parameter, Size, TensorSpec, Value};

const AXES: [&str; 4] = ["a", "b", "c", "d"];

fn base() -> Description {
    Description::new().parameter(Parameter::choice("dtype", [DType::F32, DType::F64]))
}

fn real(name: &str, sizes: impl IntoIterator<Item = impl Into<Size>>) -> TensorSpec {
    TensorSpec::new(name, sizes)
        .dtype(Value::alias("dtype"))
        .values(-3.0..3.0)
        .awkward()
}

fn product(description: Description, name: &str, a: &'static str, b: &'static str) -> Description {
    description.derived(name, move |p| Ok(p.int(a)? * p.int(b)?))
}

fn ranked(least_rank: usize) -> Description {
    base().sizes(["rank"], least_rank..=4).sizes(AXES, 1..=5)
}

fn any(name: &str) -> TensorSpec {
    real(name, AXES).rank("rank")
}

pub(crate) fn one() -> Description {
    ranked(0).tensor(any("x"))
}

pub(crate) fn two() -> Description {
    one().tensor(any("y"))
}

pub(crate) fn broadcasting() -> Description {
    ranked(0)
        .tensor(any("x").probability_broadcastable(0.2))
        .tensor(any("y").probability_broadcastable(0.2))
}

pub(crate) fn selecting() -> Description {
    two().tensor(any("mask").indices(2).dtype(DType::U8))
}

/// A tensor, one of its axes as `dim`, that axis's `len`, and two small numbers.
pub(crate) fn along() -> Description {
    let description = ranked(1)
        .sizes(["dim", "i", "j"], 0..=3)
        .constraint("dim is an axis", |p| Ok(p.int("dim")? < p.int("rank")?));
    description
        .derived("len", |p| Ok(p.int(AXES[p.size("dim")?])?))
        .tensor(any("x"))
}

/// As `along`, with a `y` that is `n` long on that axis and otherwise alike.
pub(crate) fn along_with_other() -> Description {
    let resize = |description: Description, axis: usize| {
        description.derived(&format!("y{axis}"), move |p| {
            Ok(p.int(if p.size("dim")? == axis {
                "n"
            } else {
                AXES[axis]
            })?)
        })
    };
    (0..4)
        .fold(along().sizes(["n"], 1..=5), resize)
        .tensor(other("y"))
}

fn other(name: &str) -> TensorSpec {
    real(name, ["y0", "y1", "y2", "y3"]).rank("rank")
}

/// With `ids` in the shape of `y`.
pub(crate) fn scattering() -> Description {
    along_with_other().tensor(other("ids").indices("len"))
}

/// With a vector of `n` `ids`.
pub(crate) fn indexing() -> Description {
    along_with_other().tensor(real("ids", ["n"]).indices("len"))
}

pub(crate) fn table() -> Description {
    base()
        .sizes(["m", "k", "n"], 1..=5)
        .tensor(real("x", ["m", "k"]))
        .tensor(real("ids", ["n"]).indices("m"))
}

pub(crate) fn vectors() -> Description {
    base()
        .sizes(["k"], 1..=9)
        .tensor(real("x", ["k"]))
        .tensor(real("y", ["k"]))
}

pub(crate) fn matrix_and_vector() -> Description {
    base()
        .sizes(["m", "k"], 1..=5)
        .tensor(real("x", ["m", "k"]))
        .tensor(real("y", ["k"]))
}

/// A tensor with up to two batch axes before `last`.
fn batched(
    description: Description,
    name: &'static str,
    last: [&'static str; 2],
    broadcastable: f64,
) -> Description {
    let size = |description: Description, axis: usize| {
        description.derived(&format!("{name}{axis}"), move |p| {
            Ok(p.int(
                axis.checked_sub(p.size("rank")? - 2)
                    .map_or(AXES[axis], |index| last[index.min(1)]),
            )?)
        })
    };
    let tensor = real(name, (0..4).map(|axis| format!("{name}{axis}")))
        .rank("rank")
        .probability_broadcastable(broadcastable);
    (0..4).fold(description, size).tensor(tensor)
}

fn left_matrices() -> Description {
    batched(
        base()
            .sizes(["rank"], 2..=4)
            .sizes(["a", "b", "m", "k", "n"], 1..=4),
        "x",
        ["m", "k"],
        0.0,
    )
}

pub(crate) fn matrices() -> Description {
    batched(left_matrices(), "y", ["k", "n"], 0.0)
}

pub(crate) fn broadcasting_matrices() -> Description {
    batched(left_matrices(), "y", ["k", "n"], 0.1)
}

pub(crate) fn linear() -> Description {
    left_matrices()
        .tensor(real("weight", ["n", "k"]))
        .tensor(real("bias", ["n"]))
}

pub(crate) fn norm() -> Description {
    left_matrices()
        .tensor(real("weight", ["k"]))
        .tensor(real("bias", ["k"]))
}

/// A batch of signals or images, with the sizes of a window and a target.
fn spatial(axes: usize) -> Description {
    let description = base()
        .sizes(["batch", "channels", "kh", "kw", "stride"], 1..=3)
        .sizes(["h", "w", "th", "tw"], 1..=6);
    product(
        description.sizes(["groups"], 1..=2),
        "inputs",
        "channels",
        "groups",
    )
    .tensor(real("x", ["batch", "inputs", "h", "w"]).rank(2 + axes))
}

pub(crate) fn signals() -> Description {
    spatial(1)
}

pub(crate) fn images() -> Description {
    spatial(2).parameter(Parameter::choice("align", [false, true]))
}

pub(crate) fn pooling() -> Description {
    spatial(2).constraint("the window fits", |p| {
        Ok(p.int("kh")? <= p.int("h")? && p.int("kw")? <= p.int("w")?)
    })
}

pub(crate) fn channel_norm() -> Description {
    spatial(2)
        .tensor(real("weight", ["inputs"]))
        .tensor(real("bias", ["inputs"]))
}

pub(crate) fn convolution<const AXES: usize, const TRANSPOSED: bool>() -> Description {
    let description = spatial(AXES)
        .sizes(["filters", "dilation"], 1..=2)
        .sizes(["padding", "extra"], 0..=1);
    let kernel = if TRANSPOSED {
        ["inputs", "filters", "kh", "kw"]
    } else {
        ["outputs", "channels", "kh", "kw"]
    };
    let fits = |p: &tensor_fuzz::Parameters, size, kernel| {
        let (reach, size, padding) = (
            p.int("dilation")? * (p.int(kernel)? - 1),
            p.int(size)?,
            2 * p.int("padding")?,
        );
        tensor_fuzz::Result::<bool>::Ok(if TRANSPOSED {
            (size - 1) * p.int("stride")? + reach >= padding && p.int("extra")? < p.int("stride")?
        } else {
            reach < size + padding
        })
    };
    product(description, "outputs", "filters", "groups")
        .constraint("there is an output", move |p| {
            Ok(fits(p, "h", "kh")? && (AXES == 1 || fits(p, "w", "kw")?))
        })
        .tensor(real("kernel", kernel).rank(2 + AXES))
}
