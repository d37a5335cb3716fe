//! For the tests that hold a kernel to its composed form.

use candle_core::{DType, Device, Tensor, Var};
use det_rng::Key;

pub(super) fn random_variable(key: Key, dims: &[usize], dtype: DType) -> Var {
    let tensor = key.normal(0.0, 1.0).tensor(dims, dtype, &Device::Cpu);
    Var::from_tensor(&tensor.unwrap()).unwrap()
}

/// The two have the same values, and give each of `inputs` the same gradient.
#[track_caller]
pub(super) fn assert_same_function(found: &Tensor, expected: &Tensor, inputs: &[&Var]) {
    assert_close(found, expected);

    // Each output gets a weight of its own, so that errors in the gradient cannot cancel.
    let probe = random_variable(Key::new(0), found.dims(), found.dtype()).detach();
    let [found, expected] = [found, expected].map(|output| {
        let total = (output * &probe).unwrap().sum_all().unwrap();
        total.backward().unwrap()
    });
    for input in inputs {
        assert_close(found.get(input).unwrap(), expected.get(input).unwrap());
    }
}

#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor) {
    assert_eq!(found.dims(), expected.dims());
    let tolerance = match found.dtype() {
        DType::F64 => 1e-11,
        _ => 1e-4,
    };
    let [found, expected] = [found, expected].map(|tensor| {
        let flat = tensor.flatten_all().unwrap().to_dtype(DType::F64).unwrap();
        flat.to_vec1::<f64>().unwrap()
    });
    for (found, expected) in found.into_iter().zip(expected) {
        let allowed = tolerance * (1.0 + expected.abs());
        assert!((found - expected).abs() <= allowed, "{found} {expected}");
    }
}
