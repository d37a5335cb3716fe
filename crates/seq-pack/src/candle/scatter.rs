//! Several [gathers](super::gather) from one source, with one backward pass for them all.
//!
//! In its backward pass candle makes, and adds up, a gradient as large as the source for each
//! operation that reads it. So a gather for each of a batch's rows would take time in the square of
//! the batch. A scatter gives the outputs and gradients that those gathers would, and makes the
//! source's gradient once:
//!
//! ```text
//! source               10 20 30 40
//! outputs              30 40    10 -1      padded with -1
//! outputs' gradients    1  2     3  4
//! source's gradient     3  0  1  2
//! ```
//!
//! No output reads a place twice, but several outputs may read the same one. Its gradient is then
//! the sum of theirs.
//!
//! On the CPU each output is one copy, and a [`Junction`] collects the gradients. That takes custom
//! operations, which have no kernels elsewhere. So other devices gather all the outputs end to end,
//! and cut the result in halves, and those in halves again. No tensor is then read by more than two
//! operations, and each round of halving costs as much as the outputs together.

use std::slice;

use candle_core::Tensor;

use super::Pad;
use super::gather::{Gather, gather, trailing_axes};
use super::junction::Junction;
use super::tensor::reshape;
use crate::Result;
use crate::layout::indexing::element_count;
use crate::layout::indexing::runs::Run;

/// One output of a scatter.
pub(super) struct Destination {
    /// What is copied there, all from source 0.
    pub(super) runs: Vec<Run>,
    /// The axes that its places fill.
    pub(super) leading: Vec<usize>,
}

impl Destination {
    fn dims(&self, source: &Tensor) -> Vec<usize> {
        [&self.leading, trailing_axes(source)].concat()
    }
}

/// For each destination, what a [`gather`] from `source` gives.
pub(super) fn scatter(
    source: &Tensor,
    destinations: &[Destination],
    pad: Pad,
) -> Result<Vec<Tensor>> {
    if !source.device().is_cpu() {
        return by_halving(source, destinations, pad);
    }
    // A variable, or what comes from one, may need a gradient.
    if source.track_op() {
        return through_junction(source, destinations, pad);
    }

    let sources = slice::from_ref(source);
    let mut outputs = Vec::with_capacity(destinations.len());
    for Destination { runs, leading } in destinations {
        outputs.push(gather(sources, runs.clone(), leading, pad)?);
    }
    Ok(outputs)
}

/// On the CPU, in candle's graph.
fn through_junction(
    source: &Tensor,
    destinations: &[Destination],
    pad: Pad,
) -> Result<Vec<Tensor>> {
    let junction = Junction::after(source)?;
    let mut outputs = Vec::with_capacity(destinations.len());
    for destination in destinations {
        let gather = Gather::new(source, destination.runs.clone(), &destination.leading, pad)?;
        let flat = junction.branch(gather)?;
        outputs.push(reshape(&flat, &destination.dims(source))?);
    }
    Ok(outputs)
}

/// On any device, with candle's own operations and their gradients.
fn by_halving(source: &Tensor, destinations: &[Destination], pad: Pad) -> Result<Vec<Tensor>> {
    let mut runs = Vec::new();
    let mut places = 0;
    for destination in destinations {
        for &run in &destination.runs {
            let to = places + run.to;
            runs.push(Run { to, ..run });
        }
        places += element_count(&destination.leading)?;
    }
    // Unlike a copy, an `index_select` may read a place twice.
    let end_to_end =
        Gather::new(source, runs, &[places], pad)?.by_index(slice::from_ref(source))?;

    let mut outputs = Vec::with_capacity(destinations.len());
    cut(&end_to_end, destinations, &mut outputs)?;
    Ok(outputs)
}

/// Appends an output for each of `destinations`, whose places lie end to end in `tensor`.
fn cut(tensor: &Tensor, destinations: &[Destination], outputs: &mut Vec<Tensor>) -> Result<()> {
    // candle panics on some empty views, so an empty output is made afresh.
    if tensor.elem_count() == 0 {
        for destination in destinations {
            let dims = destination.dims(tensor);
            outputs.push(Tensor::zeros(dims, tensor.dtype(), tensor.device())?);
        }
        return Ok(());
    }
    if let [destination] = destinations {
        // A view would take the storage of all the outputs along when it left the device.
        let output = tensor.force_contiguous()?;
        outputs.push(reshape(&output, &destination.dims(tensor))?);
        return Ok(());
    }

    let (front, back) = destinations.split_at(destinations.len() / 2);
    let mut front_places = 0;
    for destination in front {
        front_places += element_count(&destination.leading)?;
    }
    let back_places = tensor.dims()[0] - front_places;
    cut(&tensor.narrow(0, 0, front_places)?, front, outputs)?;
    cut(&tensor.narrow(0, front_places, back_places)?, back, outputs)
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Var};
    use det_rng::Key;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// The places of the source in the property below.
    const PLACES: usize = 6;

    #[test]
    fn the_worked_example_passes_its_gradient_back() -> Result<()> {
        let source = Var::new(&[10f32, 20., 30., 40.], &Device::Cpu)?;
        let destinations = [Run::new(0, 2, 0, 2), Run::new(0, 0, 0, 1)].map(|run| Destination {
            runs: vec![run],
            leading: vec![2],
        });
        let outputs = scatter(&source, &destinations, Pad::from(-1))?;
        let outputs = Tensor::cat(&outputs, 0)?;
        assert_eq!(outputs.to_vec1::<f32>()?, [30., 40., 10., -1.]);

        let output_gradients = Tensor::arange(1f32, 5., &Device::Cpu)?;
        let gradients = (outputs * output_gradients)?.sum_all()?.backward()?;
        let gradient = gradients.get(&source).unwrap();
        assert_eq!(gradient.to_vec1::<f32>()?, [3., 0., 1., 2.]);
        Ok(())
    }

    /// One run, which may be empty, with some padding before it.
    fn any_destination() -> impl Strategy<Value = [usize; 3]> {
        (0..PLACES).prop_flat_map(|from| [from..=from, 0..=2, 0..=PLACES - from])
    }

    fn whole_numbers(key: Key, dims: &[usize]) -> Result<Tensor> {
        Ok(key.integers(0..99).tensor(dims, DType::F64, &Device::Cpu)?)
    }

    fn values(tensor: &Tensor) -> Result<Vec<f64>> {
        Ok(tensor.flatten_all()?.to_vec1()?)
    }

    /// The gradient of a weighted sum of the outputs that `are_used`.
    fn gradient(outputs: &[Tensor], are_used: &[bool], source: &Var) -> Result<Vec<f64>> {
        // With this term there is a gradient even if no output is used.
        let mut total = source.sum_all()?;
        for (index, output) in outputs.iter().enumerate() {
            if are_used[index] && output.elem_count() > 0 {
                let weights = whole_numbers(Key::new(1).child(index), output.dims())?;
                total = (total + (output * weights)?.sum_all()?)?;
            }
        }
        values(total.backward()?.get(source).unwrap())
    }

    proptest! {
        #![proptest_config(test_support::seeded())]

        /// Halving is the path that CUDA takes, run on the CPU.
        #[test]
        fn both_paths_match_a_gather_for_each_output(
            drawn in vec(any_destination(), 0..7),
            are_used in vec(any::<bool>(), 7),
        ) {
            let source = Var::from_tensor(&whole_numbers(Key::new(0), &[PLACES, 2])?)?;
            let pad = Pad::from(-1);
            let mut destinations = Vec::new();
            let mut expected = Vec::new();
            for [from, to, len] in drawn {
                let runs = vec![Run::new(0, from, to, len)];
                let leading = vec![1, to + len];
                expected.push(gather(slice::from_ref(&source), runs.clone(), &leading, pad)?);
                destinations.push(Destination { runs, leading });
            }

            for path in [through_junction, by_halving] {
                let outputs = path(&source, &destinations, pad)?;
                prop_assert_eq!(outputs.len(), expected.len());
                for (output, expected) in outputs.iter().zip(&expected) {
                    prop_assert_eq!(output.dims(), expected.dims());
                    prop_assert_eq!(values(output)?, values(expected)?);
                }
                prop_assert_eq!(
                    gradient(&outputs, &are_used, &source)?,
                    gradient(&expected, &are_used, &source)?
                );
            }
        }
    }
}
