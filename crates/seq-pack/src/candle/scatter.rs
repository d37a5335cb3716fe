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
//! Each output is one [copy], and a [`Junction`] collects the gradients.

use std::slice;

use candle_core::Tensor;

use super::Pad;
use super::copy::{Destination, copy};
use super::junction::Junction;
use crate::Result;

/// For each destination, what a gather from `source` gives. All their runs read source 0.
pub(super) fn scatter(
    source: &Tensor,
    destinations: &[Destination],
    pad: Pad,
) -> Result<Vec<Tensor>> {
    let copies = copy(slice::from_ref(source), destinations, pad)?;
    // Only a variable, or what comes from one, may need a gradient.
    if !source.track_op() {
        return Ok(copies);
    }

    let junction = Junction::after(source)?;
    let mut outputs = Vec::with_capacity(destinations.len());
    for (values, destination) in copies.into_iter().zip(destinations) {
        outputs.push(junction.branch(values, destination.clone())?);
    }
    Ok(outputs)
}

#[cfg(test)]
mod tests {
    use candle_core::{DType, Device, Var};
    use det_rng::Key;
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::candle::gather::gather;
    use crate::layout::indexing::runs::Run;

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

        #[test]
        fn a_scatter_matches_a_gather_for_each_output(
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

            let outputs = scatter(&source, &destinations, pad)?;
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
