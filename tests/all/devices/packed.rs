//! seq-pack on a GPU: gradients, empty and 16-bit tensors, tensors of many blocks, and memory.

use anyhow::Result;
use candle_core::{DType, Device, Tensor, Var};
use det_rng::Key;
use seq_pack::{Attention, Layout, Loss, Rows, Side, Splitter};

use super::device;
use crate::contents;

const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

/// Some calls to seq-pack, on variables of the shapes that a test gives.
type Function<'a> = &'a dyn Fn(&[Var]) -> Result<Tensor>;

fn variables(shapes: &[&[usize]], dtype: DType, device: &Device) -> Result<Vec<Var>> {
    let mut variables = Vec::new();
    for (index, &dims) in shapes.iter().enumerate() {
        let fill = Key::new(0).child(index).normal(0.0, 1.0);
        variables.push(Var::from_tensor(&fill.tensor(dims, dtype, device)?)?);
    }
    Ok(variables)
}

/// The output, and then the gradient of each input, on the CPU.
fn results(function: Function, inputs: &[Var]) -> Result<Vec<Tensor>> {
    let output = function(inputs)?;
    assert!(output.device().same_device(inputs[0].device()));
    // Each output gets a weight of its own, so that errors in the gradient cannot cancel.
    let fill = Key::new(1).normal(0.0, 1.0);
    let probe = fill.tensor(output.shape(), output.dtype(), output.device())?;
    let gradients = (&output * probe)?.sum_all()?.backward()?;

    let mut results = vec![output.to_device(&Device::Cpu)?];
    for input in inputs {
        let gradient = gradients.get(input).expect("an input has no gradient");
        results.push(gradient.to_device(&Device::Cpu)?);
    }
    Ok(results)
}

/// The output and the gradients are close to the CPU's, and have the same bits in a second run.
#[track_caller]
fn assert_as_on_the_cpu(shapes: &[&[usize]], dtype: DType, function: Function) -> Result<()> {
    // A 16-bit result is rounded once, so the two may be neighbours but no further apart.
    let tolerance = match dtype {
        DType::BF16 => 1e-2,
        DType::F16 => 2e-3,
        DType::F32 => 2e-4,
        _ => 1e-11,
    };
    let expected = results(function, &variables(shapes, dtype, &Device::Cpu)?)?;
    let inputs = variables(shapes, dtype, &device())?;
    let found = results(function, &inputs)?;
    let again = results(function, &inputs)?;

    for (index, expected) in expected.iter().enumerate() {
        let what = format!("result {index} in {dtype:?}");
        assert!(
            contents(&found[index]) == contents(&again[index]),
            "{what} varies"
        );
        let (dims, dtype, values) = contents(&found[index]);
        assert_eq!((&dims[..], dtype), (expected.dims(), expected.dtype()));
        for (found, expected) in values.into_iter().zip(contents(expected).2) {
            let allowed = tolerance * (1.0 + expected.abs());
            assert!(
                (found - expected).abs() <= allowed,
                "{what}: {found} for {expected}"
            );
        }
    }
    Ok(())
}

/// Rows whose `ids` are spread over the vocabulary, and whose first halves are no `answer`.
fn token_rows(lens: &[usize], vocabulary: usize, device: &Device) -> Result<Rows> {
    let mut ids = Vec::new();
    let mut answers = Vec::new();
    for &len in lens {
        let positions = 0..len;
        ids.push(Vec::from_iter(
            positions.clone().map(|at| (at * 7919 % vocabulary) as u32),
        ));
        answers.push(Vec::from_iter(positions.map(|at| u8::from(at >= len / 2))));
    }
    Ok(Rows::from_lists("ids", &ids, 0, device)?.per_token_from_lists("answer", &answers, 0)?)
}

fn fields(parts: &[impl AsRef<Rows>]) -> Result<Vec<Tensor>> {
    let mut fields = Vec::new();
    for part in parts {
        fields.push(part.as_ref().field("x")?.clone());
    }
    Ok(fields)
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn gathers_and_their_gradients_are_the_same() -> Result<()> {
    let lens = [5, 0, 9, 1, 30, 3];
    let plan = Splitter::new(32)
        .align(2)
        .count_divisor(4)
        .fillers(true)
        .plan(&lens)?;
    for dtype in FLOATS {
        assert_as_on_the_cpu(&[&[48, 3]], dtype, &|inputs| {
            let rows = Rows::new(&lens)?.per_token("x", &inputs[0], -1)?;
            let padded = rows.pad(Side::Left)?;
            Ok(padded.unpack(&plan, &fields(&padded.pack(&plan)?)?, 7)?)
        })?;
        assert_as_on_the_cpu(&[&[48, 3]], dtype, &|inputs| {
            let rows = Rows::new(&lens)?.per_token("x", &inputs[0], 0)?;
            let repeats = rows.select(&[4, 0, 4, 1, 4])?;
            let joined = Rows::from_samples("x", &repeats.samples("x")?, 0)?;
            Ok(joined.next_tokens("x", -100)?)
        })?;
        assert_as_on_the_cpu(&[&[6, 30, 2]], dtype, &|inputs| {
            Ok(Rows::new(&lens)?.pad(Side::Right)?.sum_by_row(&inputs[0])?)
        })?;
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn attention_and_its_gradients_are_the_same() -> Result<()> {
    let layout = Layout::new(&[40, 0, 7, 33, 1])?.align(4)?.pad_to(96)?;
    let shapes: [&[usize]; 3] = [&[96, 6, 16], &[96, 2, 16], &[96, 2, 8]];
    for attention in [Attention::causal(), Attention::bidirectional()] {
        for attention in [attention.clone(), attention.window(5)] {
            for dtype in FLOATS {
                assert_as_on_the_cpu(&shapes, dtype, &|inputs| {
                    Ok(attention.apply(&inputs[0], &inputs[1], &inputs[2], &layout)?)
                })?;
            }
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn the_losses_and_their_gradients_are_the_same() -> Result<()> {
    let lens = [9, 0, 1, 30];
    let loss = Loss::by_sequence().only("answer");
    for dtype in FLOATS {
        assert_as_on_the_cpu(&[&[40, 99], &[40]], dtype, &|inputs| {
            let rows = token_rows(&lens, 99, inputs[0].device())?;
            let rows = rows.per_token("advantage", &inputs[1], 0)?;
            let loss = loss.clone().weighted("advantage");
            Ok(loss.cross_entropy(&inputs[0], &rows, "ids", loss.count(&rows)?)?)
        })?;
        assert_as_on_the_cpu(&[&[40, 8], &[99, 8]], dtype, &|inputs| {
            // The rows may stay on the CPU.
            let rows = token_rows(&lens, 99, &Device::Cpu)?;
            Ok(rows.sum_by_row(&loss.head_log_probs(&inputs[0], &inputs[1], &rows, "ids")?)?)
        })?;
    }
    Ok(())
}

/// A block on a GPU has 2^24 elements.
#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn tensors_of_several_blocks_are_the_same() -> Result<()> {
    let layout = Layout::new(&[3000, 900, 800, 60, 40])?;
    let shapes: [&[usize]; 3] = [&[4800, 8, 4], &[4800, 2, 4], &[4800, 2, 4]];
    for attention in [Attention::causal(), Attention::bidirectional().window(700)] {
        assert_as_on_the_cpu(&shapes, DType::F32, &|inputs| {
            Ok(attention.apply(&inputs[0], &inputs[1], &inputs[2], &layout)?)
        })?;
    }

    let loss = Loss::by_token();
    assert_as_on_the_cpu(&[&[400, 50_000]], DType::F32, &|inputs| {
        let rows = token_rows(&[250, 150], 50_000, inputs[0].device())?;
        Ok(loss.log_probs(&inputs[0], &rows, "ids")?)
    })?;
    assert_as_on_the_cpu(&[&[800, 8], &[50_000, 8]], DType::F32, &|inputs| {
        let rows = token_rows(&[500, 300], 50_000, inputs[0].device())?;
        Ok(loss.head_log_probs(&inputs[0], &inputs[1], &rows, "ids")?)
    })
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn empty_shards_and_fillers_work() -> Result<()> {
    let device = device();
    let loss = Loss::by_sequence().only("answer").ignoring("ids", 3);
    let head = Var::ones((5, 4), DType::BF16, &device)?;

    for lens in [&[][..], &[0, 0]] {
        let empty = token_rows(lens, 5, &device)?;
        let filler = empty.pack_as(Layout::new(lens)?.pad_to(3)?)?;
        for rows in [&empty, &empty.pad(Side::Left)?, filler.rows()] {
            let leading = rows.mask()?.dims().to_vec();
            assert_eq!(rows.positions()?.dims(), leading);
            assert_eq!(rows.next_tokens("ids", 9)?.dims(), leading);
            assert_eq!(rows.samples("ids")?.len(), lens.len());
            assert_eq!(loss.count(rows)?, 0);
            assert_eq!(loss.mask(rows)?.dims(), leading);
            assert_eq!(loss.weights(rows, 0)?.dims(), leading);

            let hidden = Var::zeros([&leading[..], &[4]].concat(), DType::BF16, &device)?;
            let log_probs = loss.log_probs(&hidden, rows, "ids")?;
            assert_eq!(rows.sum_by_row(&log_probs)?.dims(), [lens.len()]);
            for share in [
                loss.cross_entropy(&hidden, rows, "ids", 7)?,
                loss.head_cross_entropy(&hidden, &head, rows, "ids", 7)?,
            ] {
                assert_eq!(share.to_scalar::<f32>()?, 0.0);
                let gradients = share.backward()?;
                assert_eq!(gradients.get(&hidden).is_some(), hidden.elem_count() > 0);
            }
        }

        let nothing = Tensor::zeros((0, 2, 4), DType::BF16, &device)?;
        let output =
            Attention::causal().apply(&nothing, &nothing, &nothing, &Layout::new(lens)?)?;
        assert_eq!(output.dims(), [0, 2, 4]);
        assert_as_on_the_cpu(&[&[3, 2, 4]], DType::BF16, &|inputs| {
            let input = &inputs[0];
            Ok(Attention::causal().apply(input, input, input, filler.layout())?)
        })?;
    }

    let no_width = Tensor::zeros((2, 0), DType::F32, &device)?;
    assert_eq!(Rows::from_mask(&no_width)?.lens(), [0, 0]);
    Ok(())
}

#[test]
#[cfg(feature = "cuda")]
fn what_candle_cannot_do_on_a_gpu_is_refused() -> Result<()> {
    use test_support::assert_refused;

    // The CPU of a rehearsal can do these.
    if device().is_cpu() {
        return Ok(());
    }
    let layout = Layout::new(&[1, 3])?;
    let huge = Tensor::zeros((), DType::U8, &device())?.broadcast_as((4, 1 << 30))?;
    assert_refused(layout.unpack(&huge), "the limit is 4000000000");
    let short = Tensor::new(&[1i32, 2, 3, 4], &device())?;
    assert_refused(layout.next_tokens(&short, 0), "cannot index I32");
    Ok(())
}

#[test]
#[cfg(any(feature = "cuda", target_os = "linux"))]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn neither_copies_nor_scores_nor_logits_are_kept() -> Result<()> {
    let name = "devices::packed::neither_copies_nor_scores_nor_logits_are_kept";
    test_support::in_own_process(name, || {
        let device = device();
        let lens: Vec<usize> = (224..288).collect();
        let plan = Splitter::new(1024).plan(&lens)?;
        let field = Var::ones((lens.iter().sum(), 512), DType::F32, &device)?;
        let rows = Rows::new(&lens)?.per_token("x", &field, 0)?;
        // The field has 32 MiB. candle takes three times that to store a gradient.
        assert_peak_within("pack and unpack", 256, &device, &|| {
            Ok(rows.unpack(&plan, &fields(&rows.pack(&plan)?)?, 0)?)
        })?;

        // The scores would take 2 GiB.
        let layout = Layout::new(&[8192])?;
        let input = Var::ones((8192, 8, 8), DType::F32, &device)?;
        assert_peak_within("attention", 256, &device, &|| {
            Ok(Attention::causal().apply(&input, &input, &input, &layout)?)
        })?;

        // The logits would take 1 GiB.
        let rows = token_rows(&[4096], 1 << 16, &device)?;
        let hidden = Var::ones((4096, 16), DType::F32, &device)?;
        let head = Var::ones((1 << 16, 16), DType::F32, &device)?;
        assert_peak_within("the head's loss", 256, &device, &|| {
            Ok(Loss::by_token().head_cross_entropy(&hidden, &head, &rows, "ids", 4095)?)
        })
    })
}

/// Both passes together take some memory, but at most so many mebibytes.
#[cfg(any(feature = "cuda", target_os = "linux"))]
fn assert_peak_within(
    what: &str,
    mebibytes: u64,
    device: &Device,
    forward: &dyn Fn() -> Result<Tensor>,
) -> Result<()> {
    let before = super::peak::reset(device)?;
    forward()?.sum_all()?.backward()?;
    let bytes = super::peak::since_reset(device)? - before;
    println!("{what}: {} MiB", bytes >> 20);
    assert!(
        (1..=mebibytes << 20).contains(&bytes),
        "{what}: {bytes} bytes"
    );
    Ok(())
}
