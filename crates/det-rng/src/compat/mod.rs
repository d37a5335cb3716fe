//! The generators of numpy, torch, CPython and Megatron Energon, draw for draw.
//!
//! Use these to continue a Python pipeline's streams; use [`Key`](crate::Key) for anything new.
//! Each generator imports and exports its state in the original's own form. Quirks that change a
//! value are reproduced. Where the original returns nonsense for bad input, these return an error.
//! An array of `k` values equals `k` calls.
//!
//! | Module | Releases |
//! |---|---|
//! | [`numpy`] | 1.26.4, 2.4.6, 2.5.4 |
//! | [`torch`] | 2.5.1 to 2.11, 2.12.1 to 2.16, on the CPU; see [`torch::Rules`] |
//! | [`python`] | CPython 3.11, 3.12 |
//! | [`energon`] | 7.4.1, and 7.4.0 and earlier |
//!
//! # What is covered
//!
//! - **numpy:** `SeedSequence`; and on `default_rng` and `RandomState`: `random`, `uniform`, int64
//!   `integers` and `randint`, `choice` with `p` and replacement, `shuffle`, `permutation`, `spawn`
//!   and the state.
//! - **torch:** `manual_seed`, `rand` (f16, bf16, f32, f64), int64 `randint` and `random_()`,
//!   `randperm` and the state.
//! - **CPython:** `seed` with an integer, `random`, `uniform`, `getrandbits`, `randrange`,
//!   `shuffle` and the state.
//! - **Energon:** the worker seed, `WorkerRng` and `SystemRng`.
//!
//! # What is not
//!
//! - **numpy:** other bit generators and distributions, narrower integer dtypes, and `choice`
//!   without replacement.
//! - **torch:** `randn`, CUDA generators, and 2.12.0, whose rules were not checked.
//! - **CPython:** `seed` with text, and `gauss` and the other distributions.
//! - **Energon:** non-ASCII text nested inside a seed argument.
//!
//! `torch.randn` cannot be promised, because torch does not agree with itself: one build gives
//! other bits for 39% of `f32` values on its AVX2 and scalar paths. A cached normal in an imported
//! state is kept and exported again.

// Unless it is marked as free, every number in these modules is the original's, and so frozen.

pub mod energon;
mod int;
mod mt19937;
pub mod numpy;
pub mod python;
mod real;
mod shuffle;
pub mod torch;
mod words;

pub use int::Int;
