//! AReaL 2.0.0's choices of groups, and its padded sizes, offsets and positions.
//!
//! These keep AReaL's quirks:
//!
//! - [`ffd`] prefers the group with the fewest items over the lightest.
//! - [`kk`] falls back to it when a group overflows.
//! - Padded totals may exceed the budget or miss `batch_align`.
//! - Positions run on through the padding.
//!
//! They differ in three ways. Equal lengths are visited in the order of their indices, which AReaL
//! leaves to numpy's unstable sort. A setting of 0, which AReaL does not check, is an error. And
//! where AReaL silently breaks a divisor or equal sizes, these return an error.
//!
//! [`PaddedBatch::align`] was inferred from a description, so it alone is not known to be exact.
//!
//! ```
//! use seq_pack::compat::areal::{MicroBatchSpec, Padding};
//!
//! let spec = MicroBatchSpec::default().n_mbs(2).max_tokens_per_mb(256);
//! let plan = spec.split(&[127, 129, 40])?;
//! assert!(plan.iter().eq([&[0, 2][..], &[1]]));
//! let padded = spec.pad(&plan, &Padding::default().seq_align(8))?;
//! assert_eq!(padded[0].cu_seqlens(), [0, 128, 168, 256]);
//! # Ok::<(), seq_pack::Error>(())
//! ```

mod allocate;
mod pad;
mod spec;

pub use allocate::{balanced_greedy, ffd, kk};
pub use pad::{PaddedBatch, Padding};
pub use spec::{Algorithm, MicroBatchSpec};
