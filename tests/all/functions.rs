//! Every function of the crates that takes a tensor, in a form that tensor-fuzz can call.

use std::collections::BTreeMap;

use candle_core::{Result, Tensor, Var};
use det_rng::Key;
use replica_group::{Communicator, Grouping, Reduce, Retrieval};
use seq_pack::{Attention, Counting, Layout, Loss, Packed, Plan, Rows, Side, Splitter};
use tensor_fuzz::{
    Check, DType, Description, Fuzzer, Inputs, Parameter, Report, TensorSpec, Value, Verdict,
};

pub(crate) type Call = fn(&Inputs<'_>) -> Result<Tensor>;

/// Some calls to the crates, on the inputs that [`check`] describes.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    name: &'static str,
    call: Call,
}

macro_rules! functions {
    ($($name:ident),* $(,)?) => {
        &[$(Function { name: stringify!($name), call: $name }),*]
    };
}

/// The functions through which gradients flow.
pub(crate) const DIFFERENTIABLE: &[Function] = functions![
    pack_and_unpack,
    restore_rows,
    concat_and_arrange,
    split_and_unsplit,
    pad_and_shift,
    rows_from_samples,
    concat_of_two_widths,
    layout_pack,
    layout_unpack,
    layout_samples,
    layout_shift,
    zigzag_split,
    zigzag_join,
    spread,
    retrieve,
    simulate_broadcast,
    simulate_all_gather,
    simulate_all_reduce,
    simulate_reduce_scatter,
];

/// Differentiable too, but on reals only.
pub(crate) const ON_REALS: &[Function] = functions![
    cross_entropy,
    head_cross_entropy,
    log_probs_by_row,
    head_log_probs,
    causal_attention,
    bidirectional_attention,
    windowed_attention
];

/// The functions that have no gradient.
pub(crate) const OTHERS: &[Function] = functions![
    positions,
    loss_weights,
    concat_of_two_masks,
    broadcast,
    all_gather,
    all_reduce,
    reduce_scatter,
    sum_gradients,
];

/// The places of the packed batch.
const PLACES: usize = 12;

/// Cases of a padded batch with holes, and of a packed batch of two sequences. The sizes that may
/// be empty start at `least`.
pub(crate) fn check(dtypes: &[DType], least: usize, cases: u64) -> Check {
    let mask = tensor("mask", ["rows", "width"]).indices(2);
    let description = Description::new()
        .parameter(Parameter::choice("dtype", dtypes.iter().copied()))
        .sizes(["rows", "heads"], 1..=3)
        // "a" and "b" are the lengths of the packed sequences.
        .sizes(["width", "dim", "a", "b"], least..=4)
        .derived("tokens", |sizes| Ok(sizes.int("a")? + sizes.int("b")?))
        .derived("places", |_| Ok(PLACES as i64))
        .tensor(mask.dtype(DType::U8))
        .tensor(tensor("marks", ["rows", "width"]).indices(2))
        .tensor(tensor("x", ["rows", "width", "dim"]))
        .tensor(tensor("scores", ["rows", "dim"]))
        .tensor(tensor("ragged", ["tokens", "dim"]))
        .tensor(tensor("packed", ["places", "heads", "2"]))
        .tensor(tensor("keys", ["places", "1", "2"]));
    Fuzzer::new(Key::new(0), description).unwrap().check(cases)
}

fn tensor<const N: usize>(name: &str, sizes: [&str; N]) -> TensorSpec {
    TensorSpec::new(name, sizes)
        .dtype(Value::alias("dtype"))
        .values(-2.0..3.0)
        .awkward()
}

/// Runs `check` on each function, and asserts that no case failed, or was refused or skipped.
#[track_caller]
pub(crate) fn assert_all_agree(
    functions: &[Function],
    check: impl Fn(Call) -> tensor_fuzz::Result<Report>,
) {
    for function in functions {
        assert_agrees(function.name, &check(function.call).unwrap());
    }
}

#[track_caller]
pub(crate) fn assert_agrees(name: &str, report: &Report) {
    let agreed = report.count(Verdict::Agreed);
    assert_eq!(agreed, report.cases(), "{name}: {report}");
}

// seq-pack's `Rows`.

/// The padded batch under `mask`, with a field of each kind.
fn rows_under(mask: &Tensor, table: &Tensor, inputs: &Inputs<'_>) -> seq_pack::Result<Rows> {
    Rows::from_mask(mask)?
        .per_token("x", &inputs["x"], 1)?
        .per_token("marks", &inputs["marks"], 0)?
        .per_row("scores", &inputs["scores"])?
        .per_row_padded("wide", &inputs["x"], 1)?
        .shared("table", table)
}

fn rows(inputs: &Inputs<'_>) -> seq_pack::Result<Rows> {
    rows_under(&inputs["mask"], &inputs["packed"], inputs)
}

/// `rows` in an even number of micro-batches, some of which may be empty.
fn pack(rows: &Rows) -> Result<(Plan, Vec<Packed>)> {
    let splitter = Splitter::new(6).align(2).count_divisor(2).fillers(true);
    let plan = splitter.plan(rows.lens())?;
    let parts = rows.pack(&plan)?;
    Ok((plan, parts))
}

fn field(rows: impl AsRef<Rows>, name: &str) -> Result<Tensor> {
    Ok(rows.as_ref().field(name)?.clone())
}

fn fields(parts: &[impl AsRef<Rows>], name: &str) -> Result<Vec<Tensor>> {
    parts.iter().map(|part| field(part, name)).collect()
}

pub(crate) fn pack_and_unpack(inputs: &Inputs<'_>) -> Result<Tensor> {
    let rows = rows(inputs)?;
    let (plan, parts) = pack(&rows)?;
    Ok(rows.unpack(&plan, &fields(&parts, "x")?, 0)?)
}

fn restore_rows(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (plan, parts) = pack(&rows(inputs)?)?;
    Ok(plan.restore_rows(&fields(&parts, "scores")?)?)
}

fn concat_and_arrange(inputs: &Inputs<'_>) -> Result<Tensor> {
    let rows = rows(inputs)?;
    let (plan, parts) = pack(&rows)?;
    let in_order = Rows::concat(&parts)?.select(plan.backward_order())?;
    field(in_order.arrange_like(&rows)?, "x")
}

fn split_and_unsplit(inputs: &Inputs<'_>) -> Result<Tensor> {
    let rows = rows(inputs)?;
    let splitter = Splitter::new(8).counting(Counting::Padded);
    let plan = splitter.plan(rows.lens())?;
    let parts = rows.split(&plan)?;
    Ok(rows.unsplit(&plan, &fields(&parts, "x")?, 0)?)
}

fn pad_and_shift(inputs: &Inputs<'_>) -> Result<Tensor> {
    let padded = rows(inputs)?.pad(Side::Left)?.pad_to(5, Side::Right)?;
    Ok(padded.next_tokens("x", 0)?)
}

fn rows_from_samples(inputs: &Inputs<'_>) -> Result<Tensor> {
    let samples = rows(inputs)?.samples("x")?;
    let rows = Rows::from_samples("x", &samples, 0)?;
    field(rows.pad_to(4, Side::Left)?, "x")
}

fn concat_of_two_widths(inputs: &Inputs<'_>) -> Result<Tensor> {
    let few = Rows::new(&vec![0; inputs.size("rows")?])?.per_row_padded("y", &inputs["x"], 1)?;
    let many = Rows::new(&[0; PLACES])?.per_row_padded("y", &inputs["packed"], 1)?;
    field(Rows::concat(&[few, many])?, "y")
}

fn concat_of_two_masks(inputs: &Inputs<'_>) -> Result<Tensor> {
    // The shared field has to be found equal, though it is laid out differently.
    let table = inputs["packed"].force_contiguous()?;
    let other = rows_under(&inputs["marks"], &table, inputs)?;
    field(Rows::concat(&[rows(inputs)?, other])?, "x")
}

fn positions(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(rows(inputs)?.positions()?)
}

// seq-pack's `Layout`, losses and attention.

fn layout(inputs: &Inputs<'_>) -> Result<Layout> {
    let lens = [inputs.size("a")?, inputs.size("b")?];
    Ok(Layout::new(&lens)?.align(4)?.pad_to(PLACES)?)
}

fn layout_pack(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(layout(inputs)?.pack(&inputs["ragged"], 1)?)
}

fn layout_unpack(inputs: &Inputs<'_>) -> Result<Tensor> {
    let layout = layout(inputs)?;
    Ok(layout.pack(&layout.unpack(&inputs["packed"])?, 0)?)
}

fn layout_samples(inputs: &Inputs<'_>) -> Result<Tensor> {
    let layout = layout(inputs)?;
    let samples = layout.samples(&inputs["packed"])?;
    field(Rows::from_samples("x", &samples, 0)?.pack_as(layout)?, "x")
}

fn layout_shift(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(layout(inputs)?.next_tokens(&inputs["packed"], 0)?)
}

fn zigzag_split(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(layout(inputs)?.zigzag(2)?.split(&inputs["packed"], 1)?)
}

fn zigzag_join(inputs: &Inputs<'_>) -> Result<Tensor> {
    let mut halves = inputs["packed"].chunk(2, 0)?;
    halves.reverse();
    Ok(layout(inputs)?.zigzag(2)?.join(&halves)?)
}

fn loss_weights(inputs: &Inputs<'_>) -> Result<Tensor> {
    let rows = rows(inputs)?;
    let loss = Loss::by_sequence().only("marks");
    Ok(loss.weights(&rows, loss.count(&rows)?)?)
}

/// `[places, 2]`: logits for a vocabulary of two, or hidden states of that size.
fn pairs(inputs: &Inputs<'_>) -> Result<Tensor> {
    inputs["packed"].narrow(1, 0, 1)?.squeeze(1)
}

/// `[places, 2]`: a head for a vocabulary of twelve.
fn head(inputs: &Inputs<'_>) -> Result<Tensor> {
    inputs["keys"].squeeze(1)
}

/// Two rows of six tokens, and so ten targets.
fn two_rows(inputs: &Inputs<'_>) -> Result<Rows> {
    let device = inputs["packed"].device();
    Ok(Rows::from_lists(
        "ids",
        &[[1u32, 0, 1, 1, 0, 0]; 2],
        0,
        device,
    )?)
}

fn cross_entropy(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(Loss::by_token().cross_entropy(&pairs(inputs)?, two_rows(inputs)?, "ids", 10)?)
}

/// With token weights that have a gradient too.
fn head_cross_entropy(inputs: &Inputs<'_>) -> Result<Tensor> {
    let head = head(inputs)?;
    let rows = two_rows(inputs)?.per_token("weight", &head.get_on_dim(1, 0)?, 0)?;
    let loss = Loss::by_sequence().weighted("weight");
    Ok(loss.head_cross_entropy(&pairs(inputs)?, &head, rows, "ids", 2)?)
}

fn log_probs_by_row(inputs: &Inputs<'_>) -> Result<Tensor> {
    let rows = two_rows(inputs)?;
    let log_probs = Loss::by_token().log_probs(&pairs(inputs)?, &rows, "ids")?;
    Ok(rows.sum_by_row(&log_probs)?)
}

fn head_log_probs(inputs: &Inputs<'_>) -> Result<Tensor> {
    let loss = Loss::by_token().unshifted().ignoring("ids", 0);
    Ok(loss.head_log_probs(&pairs(inputs)?, &head(inputs)?, two_rows(inputs)?, "ids")?)
}

/// All the heads share one head of keys and values.
fn causal_attention(inputs: &Inputs<'_>) -> Result<Tensor> {
    let keys = &inputs["keys"];
    Ok(Attention::causal().apply(&inputs["packed"], keys, keys, &layout(inputs)?)?)
}

fn bidirectional_attention(inputs: &Inputs<'_>) -> Result<Tensor> {
    let packed = &inputs["packed"];
    Ok(Attention::bidirectional().apply(packed, packed, packed, &layout(inputs)?)?)
}

fn windowed_attention(inputs: &Inputs<'_>) -> Result<Tensor> {
    let keys = &inputs["keys"];
    let attention = Attention::causal().window(2);
    Ok(attention.apply(&inputs["packed"], keys, keys, &layout(inputs)?)?)
}

// replica-group's simulated ranks.

/// Four ranks in two groups, and a tensor for each rank.
fn four_ranks(inputs: &Inputs<'_>) -> Result<(Grouping, Vec<Tensor>)> {
    let mut tensors = Vec::new();
    for rank in 0..4 {
        tensors.push(inputs["packed"].narrow(0, 2 * rank, 2)?);
    }
    Ok((Grouping::strided(4, 2, None)?, tensors))
}

fn spread(inputs: &Inputs<'_>) -> Result<Tensor> {
    let pairs = Grouping::strided(2 * inputs.size("rows")?, 1, 2)?;
    Ok(pairs.spread(&inputs["x"])?.remove(1))
}

fn retrieve(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (grouping, tensors) = four_ranks(inputs)?;
    Ok(grouping.retrieve(&tensors, Retrieval::OnePerGroup)?)
}

fn simulate_broadcast(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (grouping, tensors) = four_ranks(inputs)?;
    Ok(grouping.simulate_broadcast(1, &tensors)?.remove(1))
}

fn simulate_all_gather(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (grouping, tensors) = four_ranks(inputs)?;
    Ok(grouping.simulate_all_gather(&tensors)?.remove(1))
}

fn simulate_all_reduce(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (grouping, tensors) = four_ranks(inputs)?;
    let mut sums = grouping.simulate_all_reduce(&tensors, Reduce::Sum)?;
    Ok(sums.remove(1))
}

fn simulate_reduce_scatter(inputs: &Inputs<'_>) -> Result<Tensor> {
    let (grouping, tensors) = four_ranks(inputs)?;
    let mut slices = grouping.simulate_reduce_scatter(&tensors, Reduce::Sum)?;
    Ok(slices.remove(3))
}

// replica-group's collectives.

fn broadcast(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(Communicator::alone().broadcast_tensor(0, &inputs["x"])?)
}

fn all_gather(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(Communicator::alone().all_gather_tensor(&inputs["x"])?)
}

fn all_reduce(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(Communicator::alone().all_reduce_tensor(&inputs["x"], Reduce::Max)?)
}

fn reduce_scatter(inputs: &Inputs<'_>) -> Result<Tensor> {
    Ok(Communicator::alone().reduce_scatter_tensor(&inputs["x"], Reduce::Sum)?)
}

fn sum_gradients(inputs: &Inputs<'_>) -> Result<Tensor> {
    let x = &inputs["x"];
    let variable = Var::zeros(x.shape(), candle_core::DType::F32, x.device())?;
    let variables = BTreeMap::from([("x".into(), variable)]);
    let sum = Communicator::alone().sum_gradients(&variables, 3, |_, shard| shard.add("x", x))?;
    Ok(sum.get("x")?)
}

/// A tensor-parallel block in which rank `r` contributes `((r + 1) * x)^2`.
///
/// Alone, entering and leaving are clones, so it takes several ranks to test them. Each rank runs
/// the whole check: all draw the same cases and get the same sums, so their collectives line up.
pub(crate) fn tensor_parallel(ranks: &Communicator, inputs: &Inputs<'_>) -> Result<Tensor> {
    let whole = ranks.enter_parallel(&inputs["packed"])?;
    let part = (whole * (ranks.rank() + 1) as f64)?.sqr()?;
    Ok(ranks.leave_parallel(&part)?)
}
