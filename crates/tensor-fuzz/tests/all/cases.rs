use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tensor_fuzz::{
    DType, Description, Fuzzer, Key, Layout, Parameter, Result, Special, TensorData, TensorSpec,
    Value,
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

fn describe(tensor: impl Fn(TensorSpec) -> TensorSpec) -> Description {
    let x = TensorSpec::new("x", ["a", "b", "c", "d"])
        .rank("rank")
        .dtype(Value::alias("dtype"))
        .awkward();
    Description::new()
        .sizes(["a", "b", "c", "d", "rank"], 0..=4)
        .parameter(Parameter::choice("dtype", DTYPES))
        .tensor(tensor(x))
}

fn tensors(description: Description) -> Vec<TensorData> {
    fuzzer(description)
        .cases()
        .take(3000)
        .map(|case| case.unwrap().tensors()[0].clone())
        .collect()
}

#[test]
fn a_case_depends_on_its_key_and_number_alone() -> Result<()> {
    let (fuzzer, other) = (
        fuzzer(describe(|x| x)),
        Fuzzer::new(Key::new(1), describe(|x| x))?,
    );
    for (k, case) in (0..50).zip(fuzzer.cases()) {
        let case = case?;
        assert!(case == crate::fuzzer(describe(|x| x)).case(k)? && case != other.case(k)?);
        assert_eq!(other.replay(&case.token().unwrap())?, case);
    }
    let token = fuzzer.case(0)?.token().unwrap();
    assert_refused(fuzzer.replay(&token[..token.len() - 2]), "truncated");
    assert_refused(
        crate::fuzzer(Description::new()).replay(&token),
        "another description",
    );
    Ok(())
}

#[test]
fn every_kind_of_layout_comes_up_with_poison_around_it() -> Result<()> {
    let mut kinds = BTreeSet::new();
    for tensor in tensors(describe(|x| x.values(-5.0..5.0))) {
        let (layout, stored) = (tensor.layout(), tensor.storage().to_f64());
        let seen: BTreeSet<usize> = layout.places().collect();
        assert!((0..stored.len()).all(|place| if seen.contains(&place) {
            (-5.0..5.0).contains(&stored[place])
        } else {
            stored[place] >= 77.0
        }));
        let is_broadcast = layout.strides().contains(&0);
        let traits = [
            ("scalar", layout.shape().is_empty()),
            ("empty", layout.elem_count() == 0),
            ("offset", layout.offset() > 0 && layout.is_contiguous()),
            (
                "permuted",
                !layout.order().is_sorted() && !layout.is_contiguous(),
            ),
            ("stepped", layout.steps().contains(&3)),
            (
                "broadcast",
                is_broadcast && seen.len() < layout.elem_count(),
            ),
            (
                "overlapping",
                !is_broadcast && seen.len() < layout.elem_count(),
            ),
            ("negative", stored.iter().any(|&value| value < 0.0)),
        ];
        kinds.extend(
            traits
                .into_iter()
                .filter(|(_, has)| *has)
                .map(|(name, _)| name),
        );

        #[cfg(feature = "candle")]
        {
            use tensor_fuzz::candle_core::{DType, Device};
            let made = tensor.to_candle(&Device::Cpu)?;
            assert_eq!(
                (made.dims(), made.stride(), made.layout().start_offset()),
                (layout.shape(), layout.strides(), layout.offset())
            );
            assert_eq!(
                made.force_contiguous()?
                    .flatten_all()?
                    .to_dtype(DType::F64)?
                    .to_vec1::<f64>()?,
                tensor.values()?.to_f64()
            );
        }
        #[cfg(feature = "ndarray")]
        if tensor.dtype() == DType::F64 {
            let view = tensor.view::<f64>()?;
            assert!(
                view == tensor.to_array()?
                    && view
                        .strides()
                        .iter()
                        .map(|&stride| stride as usize)
                        .eq(layout.strides().iter().copied())
            );
            assert_refused(tensor.view::<f32>(), "holds F64, not f32");
        }
    }
    assert_eq!(kinds.len(), 8, "{kinds:?}");
    Ok(())
}

#[test]
fn nothing_awkward_comes_unasked() {
    let plain = Description::new()
        .sizes(["n"], 1..=4)
        .tensor(TensorSpec::new("x", ["n", "3"]).probability_unpermuted(1.0));
    for tensor in tensors(plain) {
        assert!(
            tensor == tensor.to_contiguous().unwrap()
                && tensor
                    .storage()
                    .to_f64()
                    .iter()
                    .all(|value| (0.0..1.0).contains(value))
        );
    }
}

#[test]
fn special_values_come_on_request() {
    let found: BTreeSet<String> = tensors(describe(|x| x.specials(1.0, Special::BASIC)))
        .iter()
        .filter(|tensor| [DType::F32, DType::I16].contains(&tensor.dtype()))
        .flat_map(|tensor| tensor.values().unwrap().to_f64())
        .map(|value| format!("{:?}", value as f32))
        .collect();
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
}

#[test]
fn indices_are_in_range_and_shapes_broadcast() -> Result<()> {
    let description = describe(|x| x).tensor(
        TensorSpec::new("ids", ["a", "b", "c", "d"])
            .rank("rank")
            .indices("a")
            .awkward()
            .probability_broadcastable(0.3),
    );
    let mut differing = 0;
    for case in fuzzer(description).cases().take(1000) {
        let case = case?;
        let (x, ids, bound) = (
            case.tensor("x")?.layout().shape(),
            case.tensor("ids")?,
            case.parameters().real("a")?,
        );
        assert!(
            ids.dtype() == DType::U32 && ids.values()?.to_f64().iter().all(|&index| index < bound)
        );
        assert!(
            ids.layout()
                .shape()
                .iter()
                .rev()
                .zip(x.iter().rev())
                .all(|(size, full)| size == full || *size == 1)
        );
        differing += usize::from(ids.layout().shape() != x);
    }
    assert!(differing > 300);
    Ok(())
}

#[test]
fn a_constructor_gives_the_values_and_is_checked() -> Result<()> {
    let counting = |len: i64| {
        TensorSpec::new("x", [2, 3])
            .dtype(DType::I64)
            .probability_unpermuted(0.0)
            .constructor(move |_| Ok(Vec::from_iter(0..len).into()))
    };
    let case = fuzzer(Description::new().tensor(counting(6))).case(0)?;
    assert_eq!(
        case.tensor("x")?.storage().as_slice::<i64>(),
        Some(&[0, 3, 1, 4, 2, 5][..])
    );
    assert_refused(
        fuzzer(Description::new().tensor(counting(5))).case(0),
        "made 5 I64 for the shape [2, 3]",
    );
    assert_refused(
        TensorData::new(vec![0u8; 5], Layout::new(&[2, 3], &[3, 1], 0)?),
        "needs 6 elements",
    );
    assert_refused(Layout::new(&[1 << 40, 1 << 40], &[0, 0], 0), "too large");
    Ok(())
}

fn no_nan_in_a_square() -> Fuzzer {
    let x = TensorSpec::new("x", ["m", "n"])
        .values(2.0..9.0)
        .specials(0.05, [Special::Nan])
        .awkward();
    fuzzer(
        Description::new()
            .sizes(["m", "n"], 0..=30)
            .constraint("square", |p| {
                Ok(p.int("m")? == p.int("n")? && p.int("n")? >= 2)
            })
            .tensor(x),
    )
}

#[track_caller]
fn assert_shrunk(case: &tensor_fuzz::Case) {
    let (x, values) = (&case.tensors()[0], case.tensors()[0].storage().to_f64());
    assert_eq!(
        (
            x.layout().shape(),
            x.layout().strides(),
            x.layout().offset()
        ),
        (&[2, 2][..], &[2, 1][..], 0),
        "{case}"
    );
    assert_eq!(
        values.iter().filter(|&&value| value == 2.0).count(),
        3,
        "{case}"
    );
}

#[test]
fn shape_layout_and_values_shrink_within_the_constraints() -> Result<()> {
    let report = no_nan_in_a_square().check(20).property(|case| {
        assert!(
            !case
                .tensor("x")?
                .values()?
                .to_f64()
                .iter()
                .any(|value| value.is_nan()),
            "a NaN"
        );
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
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 20_000,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&no_nan_in_a_square(), |case| {
        proptest::prop_assert!(
            !case
                .tensor("x")?
                .values()?
                .to_f64()
                .iter()
                .any(|value| value.is_nan())
        );
        Ok(())
    });
    let Err(TestError::Fail(_, case)) = result else {
        panic!("no failure: {result:?}")
    };
    assert_shrunk(&case);
}

#[test]
fn a_constructor_is_told_what_to_make_and_may_fail() -> Result<()> {
    let describing = TensorSpec::new("x", ["n", "2"])
        .dtype(DType::U32)
        .constructor(|request| {
            let ([rows, columns], n) = (
                <[usize; 2]>::try_from(request.shape())?,
                request.parameters().size("n")?,
            );
            let noise = request.key().stream().integer(0..1)?;
            Ok(Vec::from_iter(
                [rows, columns, n, request.dtype().size_in_bytes() + noise].map(|size| size as u32),
            )
            .into())
        });
    let with = |x| fuzzer(Description::new().sizes(["n"], 2..=2).tensor(x)).case(0);
    assert_eq!(
        with(describing.clone())?.tensor("x")?.values()?.to_f64(),
        [2.0, 2.0, 2.0, 4.0]
    );
    assert_refused(
        with(describing.constructor(|_| Err("out of ink".into()))),
        "the tensor \"x\": out of ink",
    );
    Ok(())
}

#[test]
fn equal_views_are_equal_however_they_were_drawn() -> Result<()> {
    let case = fuzzer(Description::new().tensor(TensorSpec::new("x", [3]).steps([2]))).case(0)?;
    let (drawn, same, other) = (
        case.tensor("x")?.layout(),
        Layout::new(&[3], &[2], 0)?,
        Layout::new(&[3], &[2], 1)?,
    );
    let hash = |layout: &Layout| BuildHasherDefault::<DefaultHasher>::new().hash_one(layout);
    assert!(drawn.steps() != same.steps() && *drawn == same && hash(drawn) == hash(&same));
    assert!(*drawn != other && hash(drawn) != hash(&other));
    Ok(())
}
