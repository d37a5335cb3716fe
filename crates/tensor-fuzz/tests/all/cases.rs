//! What the cases of a description hold, and how they shrink.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tensor_fuzz::{
    Case, DType, Description, Fuzzer, Key, Layout, Parameter, Result, Special, TensorData,
    TensorSpec, Value,
};
use test_support::assert_refused;

use crate::fuzzer;

const DTYPES: [DType; 9] = [
    DType::F16,
    DType::BF16,
    DType::F32,
    DType::F64,
    DType::U8,
    DType::U32,
    DType::I16,
    DType::I32,
    DType::I64,
];

/// A tensor of up to four axes, in any dtype and any layout.
fn any_tensor() -> TensorSpec {
    TensorSpec::new("x", ["a", "b", "c", "d"])
        .rank("rank")
        .dtype(Value::alias("dtype"))
        .awkward()
}

/// `x`, with the parameters that [`any_tensor`] needs.
fn describe(x: TensorSpec) -> Description {
    Description::new()
        .sizes(["a", "b", "c", "d", "rank"], 0..=4)
        .parameter(Parameter::choice("dtype", DTYPES))
        .tensor(x)
}

/// The first tensor of each of many cases.
fn tensors(description: Description) -> Vec<TensorData> {
    fuzzer(description)
        .cases()
        .take(3000)
        .map(|case| case.unwrap().tensors()[0].clone())
        .collect()
}

#[test]
fn a_case_depends_on_its_key_and_number_alone() -> Result<()> {
    let original = fuzzer(describe(any_tensor()));
    let other_key = Fuzzer::new(Key::new(1), describe(any_tensor()))?;
    for (k, case) in (0..50).zip(original.cases()) {
        let case = case?;
        assert_eq!(case, fuzzer(describe(any_tensor())).case(k)?);
        assert_ne!(case, other_key.case(k)?);
        assert_eq!(other_key.replay(&case.token().unwrap())?, case);
    }

    let token = original.case(0)?.token().unwrap();
    assert_refused(original.replay(&token[..token.len() - 2]), "truncated");
    let unrelated = fuzzer(Description::new());
    assert_refused(unrelated.replay(&token), "another description");
    Ok(())
}

#[test]
fn every_kind_of_layout_comes_up_with_poison_around_it() -> Result<()> {
    let mut kinds = BTreeSet::new();
    for tensor in tensors(describe(any_tensor().values(-5.0..5.0))) {
        let places_in_view: BTreeSet<usize> = tensor.layout().places().collect();
        for (place, value) in tensor.storage().to_f64().into_iter().enumerate() {
            if places_in_view.contains(&place) {
                assert!((-5.0..5.0).contains(&value), "{value} in {tensor}");
            } else {
                assert!(value >= 77.0, "{value} around {tensor}");
            }
        }
        kinds.extend(kinds_of(&tensor, places_in_view.len()));

        #[cfg(feature = "candle")]
        assert_same_in_candle(&tensor)?;
        #[cfg(feature = "ndarray")]
        if tensor.dtype() == DType::F64 {
            assert_same_in_ndarray(&tensor)?;
        }
    }
    assert_eq!(kinds.len(), 8, "{kinds:?}");
    Ok(())
}

/// What is awkward about a tensor that reads `places` different places.
fn kinds_of(tensor: &TensorData, places: usize) -> Vec<&'static str> {
    let layout = tensor.layout();
    let is_contiguous = layout.is_contiguous();
    let has_zero_stride = layout.strides().contains(&0);
    let repeats_places = places < layout.elem_count();
    let stored = tensor.storage().to_f64();

    let kinds = [
        ("scalar", layout.shape().is_empty()),
        ("empty", layout.elem_count() == 0),
        ("offset", layout.offset() > 0 && is_contiguous),
        ("permuted", !layout.order().is_sorted() && !is_contiguous),
        ("stepped", layout.steps().contains(&3)),
        ("broadcast", repeats_places && has_zero_stride),
        ("overlapping", repeats_places && !has_zero_stride),
        ("negative", stored.iter().any(|&value| value < 0.0)),
    ];
    let present = kinds.into_iter().filter(|&(_, is_present)| is_present);
    present.map(|(kind, _)| kind).collect()
}

#[cfg(feature = "candle")]
fn assert_same_in_candle(tensor: &TensorData) -> Result<()> {
    use tensor_fuzz::candle_core::{DType, Device};

    let made = tensor.to_candle(&Device::Cpu)?;
    assert_eq!(made.dims(), tensor.layout().shape());
    assert_eq!(made.stride(), tensor.layout().strides());
    assert_eq!(made.layout().start_offset(), tensor.layout().offset());

    let flat = made.force_contiguous()?.flatten_all()?;
    let values = flat.to_dtype(DType::F64)?.to_vec1::<f64>()?;
    assert_eq!(values, tensor.values()?.to_f64());
    Ok(())
}

#[cfg(feature = "ndarray")]
fn assert_same_in_ndarray(tensor: &TensorData) -> Result<()> {
    let view = tensor.view::<f64>()?;
    assert_eq!(view, tensor.to_array()?);

    let strides = Vec::from_iter(view.strides().iter().map(|&stride| stride as usize));
    assert_eq!(strides, tensor.layout().strides());
    assert_refused(tensor.view::<f32>(), "holds F64, not f32");
    Ok(())
}

#[test]
fn nothing_awkward_comes_unasked() -> Result<()> {
    let x = TensorSpec::new("x", ["n", "3"]).probability_unpermuted(1.0);
    for tensor in tensors(Description::new().sizes(["n"], 1..=4).tensor(x)) {
        assert_eq!(tensor, tensor.to_contiguous()?);
        let stored = tensor.storage().to_f64();
        assert!(stored.iter().all(|value| (0.0..1.0).contains(value)));
    }
    Ok(())
}

#[test]
fn special_values_come_on_request() -> Result<()> {
    // As text, which tells 0 from -0 and makes NaN equal itself.
    let mut found = BTreeSet::new();
    for tensor in tensors(describe(any_tensor().specials(1.0, Special::BASIC))) {
        if [DType::F32, DType::I16].contains(&tensor.dtype()) {
            for value in tensor.values()?.to_f64() {
                found.insert(format!("{:?}", value as f32));
            }
        }
    }
    let expected = [
        "0.0",
        "-0.0",
        "3.4028235e38",
        "-3.4028235e38",
        "1e-45",
        "-1e-45",
        "inf",
        "-inf",
        "NaN",
        "32767.0",
        "-32768.0",
    ];
    assert_eq!(found, expected.map(String::from).into());
    Ok(())
}

#[test]
fn indices_are_in_range_and_shapes_broadcast() -> Result<()> {
    let ids = TensorSpec::new("ids", ["a", "b", "c", "d"])
        .rank("rank")
        .indices("a")
        .awkward()
        .probability_broadcastable(0.3);
    let description = describe(any_tensor()).tensor(ids);

    let mut differing_shapes = 0;
    for case in fuzzer(description).cases().take(1000) {
        let case = case?;
        let ids = case.tensor("ids")?;
        let bound = case.parameters().real("a")?;
        assert_eq!(ids.dtype(), DType::U32);
        assert!(ids.values()?.to_f64().iter().all(|&index| index < bound));

        // Broadcasting lines shapes up from their last axes.
        let shape = ids.layout().shape();
        let full_shape = case.tensor("x")?.layout().shape();
        for (&size, &full_size) in shape.iter().rev().zip(full_shape.iter().rev()) {
            assert!(size == full_size || size == 1, "{case}");
        }
        if shape != full_shape {
            differing_shapes += 1;
        }
    }
    assert!(differing_shapes > 300);
    Ok(())
}

/// A transposed 2 × 3 tensor whose constructor counts up to `len`.
fn counting(len: i64) -> Result<Case> {
    let x = TensorSpec::new("x", [2, 3])
        .dtype(DType::I64)
        .probability_unpermuted(0.0)
        .constructor(move |_| Ok(Vec::from_iter(0..len).into()));
    fuzzer(Description::new().tensor(x)).case(0)
}

#[test]
fn a_constructor_gives_the_values_and_is_checked() -> Result<()> {
    let case = counting(6)?;
    let stored = case.tensor("x")?.storage().as_slice::<i64>();
    assert_eq!(stored, Some(&[0, 3, 1, 4, 2, 5][..]));
    assert_refused(counting(5), "made 5 I64 for the shape [2, 3]");
    Ok(())
}

#[test]
fn a_constructor_is_told_what_to_make_and_may_fail() -> Result<()> {
    let case_of = |x| fuzzer(Description::new().sizes(["n"], 3..=3).tensor(x)).case(0);
    let x = TensorSpec::new("x", ["n", "2"]).dtype(DType::U32);

    let describing = x.clone().constructor(|request| {
        let [height, width] = <[usize; 2]>::try_from(request.shape())?;
        let n = request.parameters().size("n")?;
        let told = [height, width, n, request.dtype().size_in_bytes(), 0, 0];
        Ok(Vec::from(told.map(|number| number as u32)).into())
    });
    let values = case_of(describing)?.tensor("x")?.values()?;
    assert_eq!(values, vec![3u32, 2, 3, 4, 0, 0].into());

    let failing = x.constructor(|_| Err("out of ink".into()));
    assert_refused(case_of(failing), "the tensor \"x\": out of ink");
    Ok(())
}

#[test]
fn a_constructor_gets_the_key_that_its_tensor_would_be_drawn_from() -> Result<()> {
    let x = TensorSpec::new("x", [6]);
    let drawing = x.clone().constructor(|request| {
        let mut elements = vec![0f32; 6];
        request.key().uniform(0.0, 1.0).write(&mut elements)?;
        Ok(elements.into())
    });
    let drawn = fuzzer(Description::new().tensor(x));
    let constructed = fuzzer(Description::new().tensor(drawing));

    for k in 0..10 {
        let case = constructed.case(k)?;
        assert_eq!(case.tensors(), drawn.case(k)?.tensors());
        assert_ne!(case.tensors(), constructed.case(k + 1)?.tensors());
        assert_eq!(constructed.replay(&case.token().unwrap())?, case);
    }
    Ok(())
}

#[test]
fn a_layout_has_to_fit_its_storage_and_be_countable() -> Result<()> {
    let layout = Layout::new(&[2, 3], &[3, 1], 0)?;
    assert_refused(TensorData::new(vec![0u8; 5], layout), "needs 6 elements");
    assert_refused(Layout::new(&[1 << 40, 1 << 40], &[0, 0], 0), "too large");
    Ok(())
}

#[test]
fn equal_views_are_equal_however_they_were_drawn() -> Result<()> {
    let x = TensorSpec::new("x", [3]).steps([2]);
    let case = fuzzer(Description::new().tensor(x)).case(0)?;
    let drawn = case.tensor("x")?.layout();
    let hasher = BuildHasherDefault::<DefaultHasher>::new();

    let same = Layout::new(&[3], &[2], 0)?;
    assert_ne!(drawn.steps(), same.steps());
    assert_eq!(*drawn, same);
    assert_eq!(hasher.hash_one(drawn), hasher.hash_one(&same));

    let offset = Layout::new(&[3], &[2], 1)?;
    assert_ne!(*drawn, offset);
    assert_ne!(hasher.hash_one(drawn), hasher.hash_one(&offset));
    Ok(())
}

/// Squares of at least 2 × 2, with a NaN here and there.
fn squares_with_nans() -> Fuzzer {
    let x = TensorSpec::new("x", ["m", "n"])
        .values(2.0..9.0)
        .specials(0.05, [Special::Nan])
        .awkward();
    let description = Description::new()
        .sizes(["m", "n"], 0..=30)
        .constraint("square", |p| {
            Ok(p.int("m")? == p.int("n")? && p.int("n")? >= 2)
        })
        .tensor(x);
    fuzzer(description)
}

fn has_nan(case: &Case) -> Result<bool> {
    let values = case.tensor("x")?.values()?.to_f64();
    Ok(values.into_iter().any(f64::is_nan))
}

/// Asserts that `case` is the smallest square, in a plain layout, with all but its NaN plain.
#[track_caller]
fn assert_shrunk(case: &Case) {
    let x = &case.tensors()[0];
    assert_eq!(x.layout().shape(), [2, 2], "{case}");
    assert_eq!(x.layout().strides(), [2, 1], "{case}");
    assert_eq!(x.layout().offset(), 0, "{case}");

    let stored = x.storage().to_f64();
    let plain = stored.iter().filter(|&&value| value == 2.0).count();
    assert_eq!(plain, 3, "{case}");
}

#[test]
fn shape_layout_and_values_shrink_within_the_constraints() -> Result<()> {
    let report = squares_with_nans().check(20).property(|case| {
        assert!(!has_nan(case)?, "a NaN");
        Ok(())
    })?;
    assert!(report.to_string().contains("it panicked: a NaN"));
    assert_shrunk(&report.failure().unwrap().case);
    Ok(())
}

#[cfg(feature = "proptest")]
#[test]
fn proptest_shrinks_them_too() {
    use proptest::test_runner::{Config, TestError, TestRunner};

    let config = Config {
        max_shrink_iters: 20_000,
        ..test_support::seeded()
    };
    let result = TestRunner::new(config).run(&squares_with_nans(), |case| {
        proptest::prop_assert!(!has_nan(&case)?);
        Ok(())
    });
    let Err(TestError::Fail(_, case)) = result else {
        panic!("no failure: {result:?}")
    };
    assert_shrunk(&case);
}
