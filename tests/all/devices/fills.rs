//! det-rng's fills, as a device makes them.
//!
//! A kernel that fails its own check leaves the work to the host, and the values are then right.
//! So each test first asks whether the device makes them itself.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};
use det_rng::{ErrorKind, Fill, Key};

use super::device;

const FLOATS: &[DType] = &[DType::F16, DType::BF16, DType::F32, DType::F64];
const INTEGERS: &[DType] = &[DType::U8, DType::U32, DType::I16, DType::I32, DType::I64];

/// Every distribution, with each dtype that can hold it.
fn fills() -> Vec<(Fill, DType)> {
    let key = Key::new(20);
    let reals = [
        key.uniform(-3.0, 5.0),
        key.uniform(-1e-39, 1e-39),
        key.normal(1.0, 2.0),
        key.normal(0.0, 1e-5),
        key.truncated_normal(0.0, 0.02, -0.04, 0.04),
        key.truncated_normal(0.0, 1.0, -0.5, 0.5),
        key.truncated_normal(0.0, 1.0, 3.0, 3.1),
        key.truncated_normal(0.0, 1.0, f64::NEG_INFINITY, -4.0),
        key.dropout(0.1),
        key.dropout(1.0),
    ];
    let mut all = vec![
        (key.integers(-1..=i64::MAX), DType::I64),
        (key.integers(..), DType::I64),
    ];
    for fill in reals {
        all.extend(FLOATS.iter().map(|&dtype| (fill.clone(), dtype)));
    }
    for fill in [key.integers(0..250), key.bernoulli(0.3)] {
        let dtypes = FLOATS.iter().chain(INTEGERS);
        all.extend(dtypes.map(|&dtype| (fill.clone(), dtype)));
    }
    all
}

/// Compares bytes, on the host: a device cannot convert every dtype, and -0 would equal 0.
#[track_caller]
pub(super) fn assert_same_bits(made: &Tensor, expected: &Tensor, fill: &Fill) -> Result<()> {
    assert_eq!(made.dims(), expected.dims());
    assert_eq!(made.dtype(), expected.dtype());

    let mut made_bytes = Vec::new();
    made.to_device(&Device::Cpu)?.write_bytes(&mut made_bytes)?;
    let mut expected_bytes = Vec::new();
    expected.write_bytes(&mut expected_bytes)?;
    assert!(made_bytes == expected_bytes, "{fill:?} differs as {made:?}");
    Ok(())
}

/// Checks the elements of a long vector from `start` on, without moving the rest to the host.
pub(super) fn assert_right_from(start: usize, vector: &Tensor, fill: &Fill) -> Result<()> {
    let len = (vector.elem_count() - start).min(10_000);
    let made = vector.narrow(0, start, len)?.force_contiguous()?;
    let range = start..start + len;
    let expected = fill.tensor_slice(vector.dims(), 0, range, vector.dtype(), &Device::Cpu)?;
    assert_same_bits(&made, &expected, fill)
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn every_distribution_and_dtype_has_the_cpus_bits() -> Result<()> {
    let device = device();
    for (fill, dtype) in fills() {
        fill.check_device(dtype, &device)?;
        for shape in [&[][..], &[0], &[3, 0], &[1], &[257], &[1000, 1001]] {
            let made = fill.tensor(shape, dtype, &device)?;
            assert!(made.device().same_device(&device));
            assert_same_bits(&made, &fill.tensor(shape, dtype, &Device::Cpu)?, &fill)?;
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn slices_have_the_cpus_bits() -> Result<()> {
    let slices = [
        (&[64, 2048][..], 1, 512..1024),
        (&[64, 2048], 0, 7..9),
        (&[7, 5, 333], 1, 1..4),
        (&[5000, 6], 1, 3..6),
        (&[5000, 6], 1, 0..6),
        (&[4, 5], 1, 2..2),
        (&[9, 1 << 50], 1, 1 << 40..(1 << 40) + 777),
        (&[usize::MAX], 0, usize::MAX - 999..usize::MAX),
    ];
    let device = device();
    for (fill, dtype) in fills() {
        fill.check_device(dtype, &device)?;
        for (whole, axis, range) in slices.clone() {
            let made = fill.tensor_slice(whole, axis, range.clone(), dtype, &device)?;
            let expected = fill.tensor_slice(whole, axis, range, dtype, &Device::Cpu)?;
            assert_same_bits(&made, &expected, &fill)?;
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn a_fill_may_pass_2_to_the_32_elements() -> Result<()> {
    let device = device();
    // A rehearsal is spared the 4 GiB.
    let boundary = if device.is_cuda() { 1 << 32 } else { 1 << 20 };
    let fill = Key::new(21).bernoulli(0.5);
    fill.check_device(DType::U8, &device)?;

    let vector = fill.tensor(boundary + 12_345, DType::U8, &device)?;
    for start in [0, boundary / 2 - 5000, boundary - 5000, boundary + 5000] {
        assert_right_from(start, &vector, &fill)?;
    }
    Ok(())
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn a_fill_that_does_not_fit_is_refused_and_harms_nothing() -> Result<()> {
    let device = device();
    let fill = Key::new(22).normal(0.0, 1.0);
    fill.check_device(DType::F32, &device)?;

    // The second has 2^64 bytes, which would wrap round to none.
    for len in [1 << 50, 1 << 62] {
        let error = fill.tensor(len, DType::F32, &device).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}");
    }
    assert_right_from(0, &fill.tensor(1000, DType::F32, &device)?, &fill)
}

#[test]
#[cfg_attr(not(feature = "cuda"), ignore = "needs a GPU")]
fn threads_may_use_a_kernel_for_the_first_time_together() {
    fn draw(device: &Device, seed: u64) -> Result<()> {
        let fill = Key::new(seed).dropout(0.5);
        fill.check_device(DType::F32, device)?;
        assert_right_from(90_000, &fill.tensor(100_000, DType::F32, device)?, &fill)
    }

    let shared = &device();
    std::thread::scope(|scope| {
        for seed in 0..2 {
            scope.spawn(move || draw(shared, seed).unwrap());
            scope.spawn(move || draw(&device(), seed).unwrap());
        }
    });
}
