//! The kernel's tests that need no GPU. `cargo xtask cuda` runs those that need a C++ compiler.

mod programs;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use half::{bf16, f16};
use proptest::prelude::*;
use test_support::{assert_refused, seeded};

use self::programs::Host;
use super::{Bits, Launch, Variant, most_tiles, probe};
use crate::fill::runs::Runs;
use crate::{Fill, Key};

/// Calls a generic function once for each element type.
macro_rules! for_each_type {
    ($function:ident $arguments:tt) => {
        $function::<f16> $arguments;
        $function::<bf16> $arguments;
        $function::<f32> $arguments;
        $function::<f64> $arguments;
        $function::<u8> $arguments;
        $function::<u32> $arguments;
        $function::<i16> $arguments;
        $function::<i32> $arguments;
        $function::<i64> $arguments;
    };
}

/// A device would fault on a misaligned store, so here that traps, as does an index out of range.
static HOST: LazyLock<Host> = LazyLock::new(|| {
    let options = "-ffp-contract=off -fsanitize=undefined -fsanitize-undefined-trap-on-error";
    Host::build("exact", &every_variant(), options)
});

/// The kernels for `T` that the probe has fills for.
fn variants<T: Bits>() -> BTreeSet<Variant> {
    let fills = probe::fills();
    fills.iter().flat_map(Variant::of::<T>).collect()
}

fn every_variant() -> Vec<Variant> {
    fn add<T: Bits>(all: &mut Vec<Variant>) {
        all.extend(variants::<T>());
    }
    let mut all = Vec::new();
    for_each_type!(add(&mut all));
    all
}

/// Compares the kernel with the Rust fill, on a grid of `blocks` or else on its own.
fn assert_same<T: Bits>(fill: &Fill, runs: &Runs, blocks: Option<u32>) {
    // A refused fill is never launched.
    let Ok(variant) = Variant::of::<T>(fill) else {
        return;
    };
    let mut launch = Launch::new::<T>(fill, runs).unwrap();
    launch.blocks = blocks.unwrap_or(launch.blocks);
    if let Err(difference) = probe::compare::<T>(fill, runs, &HOST.run::<T>(variant, &launch)) {
        panic!("{difference}, in {runs:?} on {} blocks", launch.blocks);
    }
}

/// Every distribution, and parameters at the edges of each type.
fn fills_at_the_edges(key: Key) -> Vec<Fill> {
    let mut fills = vec![
        key.uniform(0.0, 1.0),
        // Rounding would cross these bounds in 16 bits, in `f32` and in `f64`.
        key.uniform(0.999, 1.01),
        key.uniform(1.0, 1.000_000_5),
        key.uniform(1.0, 1.0 + 1e-15),
        key.uniform(-65_504.0, 65_504.0),
        key.uniform(-1e300, 1e300),
        key.normal(-1.0, 0.0),
        key.truncated_normal(0.0, 0.02, -0.04, 0.04),
        // On the borders between the proposals.
        key.truncated_normal(0.0, 1.0, -1.0, 1.5),
        key.truncated_normal(0.0, 1.0, 0.5, 1.5),
        key.truncated_normal(0.0, 1.0, 0.0, f64::INFINITY),
        key.truncated_normal(0.0, 1.0, f64::NEG_INFINITY, -0.0),
        key.truncated_normal(0.0, 1.0, 1e4, 2e4),
        key.truncated_normal(5.0, 3.0, 0.999, 1.001),
        key.integers(7..8),
        key.integers(0..256),
        key.integers(-256..=256),
        key.integers(-2048..=2048),
        key.integers(-32_768..32_768),
        key.integers(-1 << 24..=1 << 24),
        key.integers(-1 << 31..1 << 31),
        key.integers(0..1 << 32),
        key.integers(-1 << 53..=1 << 53),
        // Almost half of the words are rejected.
        key.integers(-1..=i64::MAX),
        key.integers(..),
    ];
    // Each type's subnormals, and values that round to a zero of either sign.
    for tiny in [1e-4, 1e-7, 1e-39, 1e-44, 1e-310] {
        fills.push(key.uniform(-tiny, tiny));
        fills.push(key.normal(0.0, tiny));
        fills.push(key.truncated_normal(0.0, tiny, -tiny, 0.0));
    }
    for probability in [0.0, 0.1, 0.999, 1.0] {
        fills.push(key.bernoulli(probability));
        fills.push(key.dropout(probability));
    }
    fills
}

#[test]
fn worked_example() {
    let runs = Runs::of_slice(&[1000], 0, &(100..400)).unwrap();
    let launch = Launch::new::<f32>(&Key::new(0).uniform(0.0, 1.0), &runs).unwrap();
    assert_eq!(launch.runs, [1, 300, 100, 1000, 2]);
    assert_eq!(launch.blocks, 1);
}

#[test]
fn the_probe_has_a_fill_for_every_kernel() {
    fn check<T: Bits>() {
        let fills = fills_at_the_edges(Key::new(0));
        let wanted: BTreeSet<_> = fills.iter().flat_map(Variant::of::<T>).collect();
        assert_eq!(variants::<T>(), wanted);
    }
    for_each_type!(check());
    // Five formulas for each of four floats, and two for each of five integers.
    assert_eq!(every_variant().len(), 30);
}

#[test]
#[ignore = "needs a C++ compiler"]
fn every_distribution_and_type_has_the_hosts_bits() {
    let runs = Runs::of_whole(&[4100]).unwrap();
    for fill in fills_at_the_edges(Key::new(1)) {
        for_each_type!(assert_same(&fill, &runs, None));
    }
}

/// Only one value in thousands lies halfway between two of a 16-bit type's.
#[test]
#[ignore = "needs a C++ compiler"]
fn ties_round_to_even() {
    // These are multiples of 2^-17, and ties are common among so few digits.
    let fill = Key::new(2).uniform(64.0, 128.0);
    let runs = Runs::of_whole(&[1 << 20]).unwrap();
    assert_same::<f16>(&fill, &runs, Some(1));
    assert_same::<bf16>(&fill, &runs, Some(1));
}

#[test]
#[ignore = "needs a C++ compiler"]
fn slices_of_huge_tensors_have_the_hosts_bits() {
    let slices = [
        // Across position 2^32, and then across block 2^32.
        Runs::of_slice(&[1 << 33], 0, &((1 << 32) - 300..(1 << 32) + 300)),
        Runs::of_slice(&[1 << 40], 0, &((1 << 36) - 300..(1 << 36) + 300)),
        Runs::of_slice(&[5, 1 << 60], 1, &(1 << 59..(1 << 59) + 600)),
        // The last positions of all, as one run and as several.
        Runs::of_slice(&[usize::MAX], 0, &(usize::MAX - 600..usize::MAX)),
        Runs::of_slice(
            &[3, usize::MAX / 3],
            1,
            &(usize::MAX / 3 - 9..usize::MAX / 3),
        ),
    ];
    for runs in slices.map(Result::unwrap) {
        for fill in probe::fills() {
            assert_same::<f16>(&fill, &runs, None);
            assert_same::<f64>(&fill, &runs, None);
            assert_same::<i64>(&fill, &runs, None);
        }
    }
}

/// A slice that is not empty. Its last axis is often a multiple of a quad, or of a tile.
fn slices() -> impl Strategy<Value = Runs> {
    let last = prop_oneof![1..8usize, 1..700usize, (1..6usize).prop_map(|n| n * 128)];
    let dims = (1..5usize, 1..5usize, last).prop_map(<[usize; 3]>::from);
    (dims, 0..3usize, any::<[usize; 2]>()).prop_map(|(dims, axis, ends)| {
        let [a, b] = ends.map(|end| end % dims[axis]);
        Runs::of_slice(&dims, axis, &(a.min(b)..a.max(b) + 1)).unwrap()
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_run_has_more_tiles_than_are_launched(runs in slices(), tile_len in 7..=8u32) {
        let tile_len = 1 << tile_len;
        for index in 0..runs.count {
            let start = runs.start + index * runs.spacing;
            let tiles = (start + runs.len - 1) / tile_len - start / tile_len + 1;
            prop_assert!((tiles..=tiles + 1).contains(&most_tiles(&runs, tile_len)));
        }
    }

    #[test]
    #[ignore = "needs a C++ compiler"]
    fn any_slice_on_any_grid_has_the_hosts_bits(
        runs in slices(),
        blocks in prop::option::of(1..5u32),
        fill in any::<(u64, prop::sample::Index)>(),
    ) {
        let (seed, choice) = fill;
        let fills = fills_at_the_edges(Key::new(seed));
        for_each_type!(assert_same(choice.get(&fills), &runs, blocks));
    }
}

fn probe_on<T: Bits>(host: &Host, variant: Variant) -> crate::Result<()> {
    probe::check::<T>(variant, |launch| Ok(host.run::<T>(variant, launch)))
}

#[test]
#[ignore = "needs a C++ compiler"]
fn every_kernel_passes_the_probe() {
    fn check<T: Bits>() {
        for variant in variants::<T>() {
            probe_on::<T>(&HOST, variant).unwrap();
        }
    }
    for_each_type!(check());
}

#[test]
#[ignore = "needs a C++ compiler, and a processor with fused multiply-adds"]
fn the_probe_refuses_fused_multiply_adds() {
    let mut fused = Vec::from_iter(variants::<f32>());
    fused.retain(|variant| !["Integers", "Mask"].contains(&variant.formula));
    assert_eq!(fused.len(), 3);

    let host = Host::build("fused", &fused, "-O2 -march=native -ffp-contract=fast");
    for variant in fused {
        assert_refused(probe_on::<f32>(&host, variant), "as f32 has the bits");
    }
}

#[test]
#[ignore = "needs a C++ compiler and NVRTC"]
fn nvrtc_compiles_every_kernel_to_exact_arithmetic() {
    let variants = every_variant();
    let ptx = programs::ptx(&variants);
    for variant in variants {
        assert!(ptx.contains(&format!(".entry {}(", variant.name())));
    }

    // An instruction is such as `mul.rn.f32`. The driver may fuse one that names no rounding.
    let mut exact = BTreeSet::new();
    for word in ptx.split_whitespace() {
        if !word.ends_with(".f32") && !word.ends_with(".f64") {
            continue;
        }
        let parts = Vec::from_iter(word.split('.'));
        assert!(!parts.contains(&"ftz"), "{word} drops subnormals");
        match parts[0] {
            "add" | "sub" | "mul" | "div" | "sqrt" | "rcp" => {
                assert_eq!(parts[1], "rn", "{word} is not exact");
                exact.insert(word);
            }
            // These do no arithmetic. A word that starts with a dot is a declaration.
            "" | "mov" | "ld" | "st" | "cvt" | "neg" | "setp" | "selp" => {}
            _ => panic!("{word} is not in the definition"),
        }
    }
    assert!(exact.contains("mul.rn.f32") && exact.contains("sqrt.rn.f64"));
}
