//! tensor-fuzz on every function of the other crates that takes a tensor. None may refuse a layout or be changed by
//! one, which also shows that none trips over the faults that the hunt found in candle.

use std::collections::BTreeMap;

use candle_core::{Device, Result, Tensor, Var};
use det_rng::Key;
use replica_group::{Communicator, Grouping, Reduce, Retrieval};
use seq_pack::{Attention, Counting, Layout, Loss, Packed, Rows, Side, Splitter};
use tensor_fuzz::{
    Check, DType, Description, Fuzzer, Inputs, Parameter, Report, TensorSpec, Value, Verdict,
};

pub(crate) type Function = fn(&Inputs<'_>) -> Result<Tensor>;

fn tensor<const N: usize>(name: &str, sizes: [&str; N]) -> TensorSpec {
    TensorSpec::new(name, sizes)
        .dtype(Value::alias("dtype"))
        .values(-2.0..3.0)
        .awkward()
}

/// A padded batch with holes and a packed one, with sizes from `least` on.
pub(crate) fn check(dtypes: &[DType], least: usize, cases: u64) -> Check {
    let description = Description::new()
        .parameter(Parameter::choice("dtype", dtypes.iter().copied()))
        .sizes(["rows", "heads"], 1..=3)
        .sizes(["width", "dim", "a", "b"], least..=4)
        .derived("tokens", |p| Ok(p.int("a")? + p.int("b")?))
        .derived("total", |_| Ok(12))
        .tensor(
            tensor("mask", ["rows", "width"])
                .indices(2)
                .dtype(DType::U8),
        )
        .tensor(tensor("marks", ["rows", "width"]).indices(2))
        .tensor(tensor("x", ["rows", "width", "dim"]))
        .tensor(tensor("scores", ["rows", "dim"]))
        .tensor(tensor("ragged", ["tokens", "dim"]))
        .tensor(tensor("packed", ["total", "heads", "2"]))
        .tensor(tensor("keys", ["total", "1", "2"]));
    Fuzzer::new(Key::new(0), description).unwrap().check(cases)
}

fn rows(t: &Inputs<'_>) -> seq_pack::Result<Rows> {
    let rows = Rows::from_mask(&t["mask"])?
        .per_token("x", &t["x"], 1)?
        .per_token("marks", &t["marks"], 0)?;
    rows.per_row("scores", &t["scores"])?
        .per_row_padded("wide", &t["x"], 1)?
        .shared("table", &t["packed"])
}

fn layout(t: &Inputs<'_>) -> Result<Layout> {
    Ok(Layout::new(&[t.size("a")?, t.size("b")?])?
        .align(4)?
        .pad_to(12)?)
}

fn fields(parts: &[impl AsRef<Rows>], name: &str) -> Vec<Tensor> {
    parts
        .iter()
        .map(|part| part.as_ref().field(name).unwrap().clone())
        .collect()
}

fn packed(t: &Inputs<'_>) -> Result<(Rows, seq_pack::Plan, Vec<Packed>)> {
    let rows = rows(t)?;
    let plan = Splitter::new(6)
        .align(2)
        .count_divisor(2)
        .fillers(true)
        .plan(rows.lens())?;
    Ok((rows.clone(), plan.clone(), rows.pack(&plan)?))
}

fn ranks(t: &Inputs<'_>) -> Result<(Grouping, Vec<Tensor>)> {
    Ok((
        Grouping::strided(4, 2, None)?,
        (0..4)
            .map(|rank| t["packed"].narrow(0, 2 * rank, 2))
            .collect::<Result<_>>()?,
    ))
}

/// The functions through which gradients flow.
pub(crate) const DIFFERENTIABLE: &[Function] = &[
    |t| {
        packed(t).and_then(|(rows, plan, parts)| Ok(rows.unpack(&plan, &fields(&parts, "x"), 0)?))
    },
    |t| packed(t).and_then(|(_, plan, parts)| Ok(plan.restore_rows(&fields(&parts, "scores"))?)),
    |t| {
        packed(t).and_then(|(rows, plan, parts)| {
            Ok(Rows::concat(&parts)?
                .select(plan.backward_order())?
                .arrange_like(&rows)?
                .field("x")?
                .clone())
        })
    },
    |t| {
        let plan = Splitter::new(8)
            .counting(Counting::Padded)
            .plan(rows(t)?.lens())?;
        Ok(rows(t)?.unsplit(&plan, &fields(&rows(t)?.split(&plan)?, "x"), 0)?)
    },
    |t| {
        Ok(rows(t)?
            .pad(Side::Left)?
            .pad_to(5, Side::Right)?
            .next_tokens("x", 0)?)
    },
    |t| {
        Ok(Rows::from_samples("x", &rows(t)?.samples("x")?, 0)?
            .pad_to(4, Side::Left)?
            .field("x")?
            .clone())
    },
    |t| {
        let narrow = Rows::new(&vec![0; t.size("rows")?])?.per_row_padded("y", &t["x"], 1)?;
        Ok(Rows::concat(&[
            narrow,
            Rows::new(&[0; 12])?.per_row_padded("y", &t["packed"], 1)?,
        ])?
        .field("y")?
        .clone())
    },
    |t| Ok(layout(t)?.pack(&t["ragged"], 1)?),
    |t| Ok(layout(t)?.pack(&layout(t)?.unpack(&t["packed"])?, 0)?),
    |t| {
        Ok(
            Rows::from_samples("x", &layout(t)?.samples(&t["packed"])?, 0)?
                .pack_as(layout(t)?)?
                .field("x")?
                .clone(),
        )
    },
    |t| Ok(layout(t)?.next_tokens(&t["packed"], 0)?),
    |t| Ok(layout(t)?.zigzag(2)?.split(&t["packed"], 1)?),
    |t| {
        Ok(layout(t)?
            .zigzag(2)?
            .join(&[t["packed"].narrow(0, 6, 6)?, t["packed"].narrow(0, 0, 6)?])?)
    },
    |t| {
        Ok(Grouping::strided(2 * t.size("rows")?, 1, 2)?
            .spread(&t["x"])?
            .remove(1))
    },
    |t| {
        ranks(t).and_then(|(grouping, tensors)| {
            Ok(grouping.retrieve(&tensors, Retrieval::OnePerGroup)?)
        })
    },
    |t| {
        ranks(t)
            .and_then(|(grouping, tensors)| Ok(grouping.simulate_broadcast(1, &tensors)?.remove(1)))
    },
    |t| {
        ranks(t)
            .and_then(|(grouping, tensors)| Ok(grouping.simulate_all_gather(&tensors)?.remove(1)))
    },
    |t| {
        ranks(t).and_then(|(grouping, tensors)| {
            Ok(grouping
                .simulate_all_reduce(&tensors, Reduce::Sum)?
                .remove(1))
        })
    },
    |t| {
        ranks(t).and_then(|(grouping, tensors)| {
            Ok(grouping
                .simulate_reduce_scatter(&tensors, Reduce::Sum)?
                .remove(3))
        })
    },
];

/// Differentiable too, but on reals only.
pub(crate) const ON_REALS: &[Function] = &[
    |t| {
        let rows = Rows::from_lists("ids", &[[1u32, 0, 1, 1, 0, 0]; 2], 0, t["packed"].device())?;
        Ok(Loss::by_token().cross_entropy(
            &t["packed"].narrow(1, 0, 1)?.squeeze(1)?,
            rows,
            "ids",
            10,
        )?)
    },
    |t| {
        Ok(Communicator::alone()
            .leave_parallel(&Communicator::alone().enter_parallel(&t["packed"])?)?)
    },
    |t| Ok(Attention::causal().apply(&t["packed"], &t["keys"], &t["keys"], &layout(t)?)?),
    |t| {
        Ok(Attention::bidirectional().apply(
            &t["packed"],
            &t["packed"],
            &t["packed"],
            &layout(t)?,
        )?)
    },
];

pub(crate) const OTHERS: &[Function] = &[
    |t| Ok(rows(t)?.positions()?),
    |t| {
        Ok(Loss::by_sequence()
            .only("marks")
            .weights(rows(t)?, Loss::by_sequence().only("marks").count(rows(t)?)?)?)
    },
    |t| {
        Ok(Rows::concat(&[
            rows(t)?,
            Rows::from_mask(&t["marks"])?
                .per_token("x", &t["x"], 1)?
                .per_token("marks", &t["marks"], 0)?
                .per_row("scores", &t["scores"])?
                .per_row_padded("wide", &t["x"], 1)?
                .shared("table", &t["packed"].force_contiguous()?)?,
        ])?
        .field("x")?
        .clone())
    },
    |t| Ok(Communicator::alone().broadcast_tensor(0, &t["x"])?),
    |t| Ok(Communicator::alone().all_gather_tensor(&t["x"])?),
    |t| Ok(Communicator::alone().all_reduce_tensor(&t["x"], Reduce::Max)?),
    |t| Ok(Communicator::alone().reduce_scatter_tensor(&t["x"], Reduce::Sum)?),
    |t| {
        let variables = BTreeMap::from([(
            "x".into(),
            Var::zeros(t["x"].shape(), candle_core::DType::F32, t["x"].device())?,
        )]);
        Ok(Communicator::alone()
            .sum_gradients(&variables, 3, |_, gradients| gradients.add("x", &t["x"]))?
            .get("x")?)
    },
];

#[track_caller]
pub(crate) fn assert_all_agree(
    functions: &[Function],
    check: impl Fn(Function) -> tensor_fuzz::Result<Report>,
) {
    for (index, &function) in functions.iter().enumerate() {
        let report = check(function).unwrap();
        assert_eq!(
            report.count(Verdict::Agreed),
            report.cases(),
            "function {index}: {report}"
        );
    }
}

#[test]
fn no_layout_changes_a_result() {
    let all = check(
        &[
            DType::F32,
            DType::F64,
            DType::BF16,
            DType::F16,
            DType::U8,
            DType::U32,
            DType::I16,
            DType::I32,
            DType::I64,
        ],
        0,
        300,
    );
    assert_all_agree(&[DIFFERENTIABLE, OTHERS].concat(), |function| {
        all.layouts(function)
    });
    assert_all_agree(ON_REALS, |function| {
        check(&[DType::F32, DType::F64, DType::F16], 0, 300).layouts(function)
    });
}

#[test]
fn gradients_match_finite_differences() {
    assert_all_agree(&[DIFFERENTIABLE, ON_REALS].concat(), |function| {
        check(&[DType::F64], 1, 10).gradients(function)
    });
}

#[test]
fn packing_and_unpacking_gives_the_masked_batch() {
    let masked = |x: &[tensor_fuzz::ndarray::ArrayD<f64>], _: &_| {
        &x[2] * &x[0].clone().insert_axis(tensor_fuzz::ndarray::Axis(2))
    };
    let check = check(&[DType::F32, DType::I64], 0, 500)
        .device(&Device::Cpu)
        .tolerance(0.0);
    assert_all_agree(&DIFFERENTIABLE[..1], |function| {
        check.against_ndarray(function, masked)
    });
}
