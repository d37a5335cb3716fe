use det_rng::candle_core::{DType, Device, Tensor};
use det_rng::{ErrorKind, Key, Variables, candle_nn};
use proptest::prelude::*;
use test_support::{assert_refused, seeded};

fn values(tensor: &Tensor) -> Vec<f64> {
    tensor
        .force_contiguous()
        .unwrap()
        .flatten_all()
        .unwrap()
        .to_dtype(DType::F64)
        .unwrap()
        .to_vec1()
        .unwrap()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_slice_equals_that_part_of_the_whole(
        dims in prop::collection::vec(1..12usize, 1..5),
        (axis, a, b) in any::<(usize, usize, usize)>(),
        dtype in prop::sample::select(vec![DType::F16, DType::BF16, DType::F32, DType::F64]),
    ) {
        let axis = axis % dims.len();
        let (a, b) = (a % dims[axis], b % dims[axis]);
        let (start, end) = (a.min(b), a.max(b) + 1);
        let fill = Key::new(1).normal(0.0, 1.0);
        let expected = fill.tensor(&dims[..], dtype, &Device::Cpu)?.narrow(axis, start, end - start)?;
        let slice = fill.tensor_slice(&dims[..], axis, start..end, dtype, &Device::Cpu)?;
        prop_assert_eq!((slice.dims(), slice.dtype(), values(&slice)), (expected.dims(), dtype, values(&expected)));
    }
}

#[test]
fn shapes_at_the_edges() {
    let fill = Key::new(2).integers(0..100);
    let mut expected = [0f64; 6];
    fill.write(&mut expected).unwrap();
    for dtype in [
        DType::U8,
        DType::U32,
        DType::I16,
        DType::I32,
        DType::I64,
        DType::F32,
    ] {
        assert_eq!(
            values(&fill.tensor((2, 3), dtype, &Device::Cpu).unwrap()),
            expected
        );
    }
    assert_eq!(
        fill.tensor((), DType::F64, &Device::Cpu)
            .unwrap()
            .to_scalar::<f64>()
            .unwrap(),
        expected[0]
    );
    let slice = |dims: &[usize], axis, range| {
        fill.tensor_slice(dims, axis, range, DType::F64, &Device::Cpu)
    };
    assert_eq!(slice(&[4, 5], 1, 2..2).unwrap().dims(), [4, 0]);
    assert_eq!(
        values(&slice(&[1 << 50, 2], 0, 1..3).unwrap()),
        expected[2..]
    );
    assert_refused(slice(&[4, 5], 2, 0..1), "no axis 2");
    assert_refused(slice(&[4, 5], 1, 3..6), "3..6");
    assert_refused(fill.tensor(3, DType::F4, &Device::Cpu), "F4");
    for dims in [
        [1 << 40, 1 << 40, 1],
        [1 << 30, 1 << 30, 1],
        [0, 1 << 40, 1 << 40],
    ] {
        assert_eq!(
            fill.tensor(&dims, DType::F32, &Device::Cpu)
                .unwrap_err()
                .kind(),
            ErrorKind::TooLarge
        );
    }
}

#[test]
fn variables_do_not_depend_on_the_building_order() {
    let build = |seed, names: &[&str]| {
        let variables = Variables::new(Key::new(seed));
        for name in names {
            candle_nn::linear(
                200,
                30,
                variables.builder(DType::F32, &Device::Cpu).pp(name),
            )
            .unwrap();
        }
        ["a.weight", "a.bias", "b.weight"].map(|name| values(&variables.by_name()[name]))
    };
    let [weight, bias, other] = build(1, &["a", "b"]);
    assert_eq!(
        [weight.clone(), bias.clone(), other.clone()],
        build(1, &["b", "extra", "a", "b"])
    );
    assert!(weight != other && weight != build(2, &["a", "b"])[0]);
    // candle's linear layer asks for Kaiming's variance of 2 / inputs, and a bias within 1 / √inputs.
    let variance = weight.iter().map(|x| x * x).sum::<f64>() / 6000.0;
    assert!((variance * 100.0 - 1.0).abs() < 0.08, "{variance}");
    assert!(bias.iter().all(|x| x.abs() <= 200f64.sqrt().recip()));
}

#[test]
fn a_variable_is_shared_and_keeps_its_shape() {
    let variables = Variables::new(Key::new(1));
    let builder = variables.builder(DType::F32, &Device::Cpu);
    let tensor = builder.get(3, "x").unwrap();
    variables
        .var_map()
        .set_one("x", Tensor::new(&[1f32, 2.0, 3.0], &Device::Cpu).unwrap())
        .unwrap();
    assert_eq!(values(&tensor), [1.0, 2.0, 3.0]);
    assert!(
        tensor.is_variable() && builder.contains_tensor("x") && builder.get_unchecked("y").is_err()
    );
    assert!(
        builder
            .get(4, "x")
            .unwrap_err()
            .to_string()
            .contains("\"x\" is [3] F32, not [4]")
    );
}
