//! Each finding, as the search shrinks it, held against a plain loop. `docs/candle-faults.md` lists them.

use candle_core::{DType, Device, Layout, Tensor};
use tensor_fuzz::{Case, Fuzzer, Key, TensorData, Verdict};

use crate::{examine, operations};

/// A tensor that is read by index, with axes of size 1 and missing leading axes broadcast.
struct Plain {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Plain {
    fn of(tensor: &TensorData) -> Plain {
        Plain {
            shape: tensor.layout().shape().to_vec(),
            values: tensor.values().unwrap().to_f64(),
        }
    }

    fn at(&self, index: &[usize]) -> f64 {
        self.values[self
            .shape
            .iter()
            .zip(&index[index.len() - self.shape.len()..])
            .fold(0, |flat, (size, i)| flat * size + i % size)]
    }
}

/// One element of an operation's result, by its definition.
fn element(name: &str, case: &Case, shape: &[usize], index: &[usize]) -> f64 {
    let (inputs, size) = (
        Vec::from_iter(case.tensors().iter().map(Plain::of)),
        |name| case.parameters().size(name).unwrap(),
    );
    let (x, (batch, last)) = (&inputs[0], index.split_at(index.len() - 2));
    let pairs = |a: usize, b: usize| (0..a).flat_map(move |i| (0..b).map(move |j| (i, j)));
    match name {
        "matmul" | "broadcast_matmul" => (0..size("k"))
            .map(|k| {
                x.at(&[batch, &[last[0], k]].concat())
                    * inputs[1].at(&[batch, &[k, last[1]]].concat())
            })
            .sum(),
        "Linear" => {
            (0..size("k"))
                .map(|k| x.at(&[batch, &[last[0], k]].concat()) * inputs[1].at(&[last[1], k]))
                .sum::<f64>()
                + inputs[2].at(&last[1..])
        }
        "conv1d" | "conv_transpose1d" => {
            let (filter, first) = (last[0], last[0] / size("filters") * size("channels"));
            let term = |((channel, tap), at): ((usize, usize), usize)| {
                let meets = |from: usize, to: usize| {
                    from * size("stride") + tap * size("dilation") == to + size("padding")
                };
                let weight = match name {
                    "conv1d" if meets(last[1], at) => inputs[1].at(&[filter, channel, tap]),
                    "conv_transpose1d" if meets(at, last[1]) => {
                        inputs[1].at(&[first + channel, filter % size("filters"), tap])
                    }
                    _ => 0.0,
                };
                weight * x.at(&[batch[0], first + channel, at])
            };
            pairs(size("channels"), size("kh"))
                .flat_map(|pair| (0..size("h")).map(move |at| (pair, at)))
                .map(term)
                .sum()
        }
        _ => {
            // The faults in resampling come where the size stays the same, and the result should be the input.
            assert_eq!(shape, x.shape, "{case}");
            x.at(index)
        }
    }
}

#[test]
fn fused_layers_lose_their_gradients() -> tensor_fuzz::Result<()> {
    let names = ["softmax_last_dim", "LayerNorm", "RmsNorm"];
    for operation in operations::all()
        .into_iter()
        .filter(|operation| names.contains(&operation.name))
    {
        let report = Fuzzer::new(Key::new(0), (operation.family)())?
            .check(60)
            .allow_refusals(true)
            .gradients(operation.run)?;
        assert!(
            report
                .failure()
                .is_some_and(|failure| failure.detail.contains("is missing")),
            "{}: {report}",
            operation.name
        );
    }
    Ok(())
}

#[test]
fn each_finding_comes_up_under_any_seed_and_a_plain_loop_confirms_it() -> tensor_fuzz::Result<()> {
    let names = [
        "matmul",
        "broadcast_matmul",
        "Linear",
        "conv1d",
        "conv_transpose1d",
        "upsample_bilinear2d",
    ];
    let found: Vec<_> = operations::all()
        .into_iter()
        .filter(|operation| names.contains(&operation.name))
        .collect();
    assert_eq!(found.len(), names.len());
    for (operation, seed) in found
        .iter()
        .flat_map(|operation| [1, 2, 3].map(|seed| (operation, seed)))
    {
        let report = examine(operation, seed, 3000)?;
        assert_eq!(
            report.verdict(),
            Verdict::Disagreed,
            "{}: {report}",
            operation.name
        );
        let case = &report.failure().unwrap().case;
        let [awkward, copied] = [case.clone(), case.to_contiguous()?]
            .map(|case| (operation.run)(&case.inputs(&Device::Cpu).unwrap()).unwrap());
        let shape = copied.dims();
        let strides = Layout::contiguous(shape);
        let index = |flat: usize| {
            Vec::from_iter(
                shape
                    .iter()
                    .zip(strides.stride())
                    .map(|(size, stride)| flat / stride % size),
            )
        };
        let matches = |result: &Tensor| {
            let values = result
                .flatten_all()
                .unwrap()
                .to_dtype(DType::F64)
                .unwrap()
                .to_vec1::<f64>()
                .unwrap();
            values.iter().enumerate().all(|(flat, value)| {
                (value - element(operation.name, case, shape, &index(flat))).abs() < 1e-4
            })
        };
        if operation.name == "conv_transpose1d" && !matches(&copied) {
            // This one goes wrong on contiguous input too. One signal at a time is right.
            let (inputs, size) = (case.inputs(&Device::Cpu)?, |name| {
                case.parameters().size(name).unwrap()
            });
            let [padding, extra, stride, dilation, groups] =
                ["padding", "extra", "stride", "dilation", "groups"].map(size);
            let alone = |signal: Tensor| {
                signal.conv_transpose1d(&inputs[1], padding, extra, stride, dilation, groups)
            };
            let signals = inputs[0]
                .chunk(size("batch"), 0)?
                .into_iter()
                .map(alone)
                .collect::<Result<Vec<_>, _>>()?;
            assert!(matches(&Tensor::cat(&signals, 0)?), "{report}");
        } else {
            assert!(
                matches(&copied) && !matches(&awkward),
                "{}: {report}",
                operation.name
            );
        }
    }
    Ok(())
}
