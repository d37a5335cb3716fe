//! The check that a kernel has to pass before it is used.
//!
//! The tests hold the source to the host's bits. What they cannot see is the user's own NVRTC,
//! driver and GPU, which might fuse or approximate an operation. So a freshly loaded kernel makes a
//! few small fills, chosen to reach each of its branches, and those are compared with the host's.

use super::{Bits, Launch, Variant};
use crate::fill::runs::Runs;
use crate::{Error, ErrorKind, Fill, Key, Result};

/// Runs past position 2^32 that start and end within tiles. The first can store whole quads, and
/// the second cannot. Free.
const RUNS: Runs = Runs {
    count: 3,
    len: 5001,
    start: (1 << 40) + 100,
    spacing: 7000,
};

/// So few thread blocks that each takes several turns. Free.
const BLOCKS: u32 = 3;

/// Between them, these reach every branch of every formula. A type refuses those that it cannot
/// hold.
pub(super) fn fills() -> [Fill; 15] {
    let key = Key::new(0);
    [
        key.uniform(-0.7, 1.9),
        key.normal(0.3, 1.7),
        // Subnormals in `f16`, and then in `f32` and `bf16`.
        key.normal(0.0, 1e-4),
        key.normal(0.0, 1e-38),
        // One for each proposal, of which the last is mirrored.
        key.truncated_normal(0.3, 1.7, -2.0, 3.0),
        key.truncated_normal(0.3, 1.7, -1.0, 1.0),
        key.truncated_normal(0.3, 1.7, 3.0, 3.5),
        key.truncated_normal(0.3, 1.7, -9.0, -2.0),
        key.integers(3..200),
        key.integers(-200..200),
        // A quarter of the first words are rejected.
        key.integers(i64::MIN..1 << 62),
        key.integers(..),
        key.bernoulli(0.3),
        key.bernoulli(1.0),
        key.dropout(0.1),
    ]
}

/// Checks the kernel `variant`, which `run` launches and reads back as bits.
pub(crate) fn check<T: Bits>(
    variant: Variant,
    run: impl Fn(&Launch) -> Result<Vec<u64>>,
) -> Result<()> {
    for fill in fills() {
        if Variant::of::<T>(&fill) != Ok(variant) {
            continue;
        }
        let mut launch = Launch::new::<T>(&fill, &RUNS)?;
        launch.blocks = BLOCKS;
        compare::<T>(&fill, &RUNS, &run(&launch)?)?;
    }
    Ok(())
}

/// Checks that `made` has the bits that the host gives these `runs`.
pub(super) fn compare<T: Bits>(fill: &Fill, runs: &Runs, made: &[u64]) -> Result<()> {
    let expected = runs.elements(&fill.kernel::<T>()?)?;
    assert_eq!(made.len(), expected.len(), "a launch fills its output");

    for (index, (&made, expected)) in made.iter().zip(expected).enumerate() {
        let expected = expected.bits();
        if made != expected {
            let message = format!(
                "element {index} of {:?} as {} has the bits {made:#x}, and not {expected:#x}",
                fill.distribution,
                T::NAME
            );
            return Err(Error::new(ErrorKind::Tensor, message));
        }
    }
    Ok(())
}
