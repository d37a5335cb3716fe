//! The generators of numpy, torch, CPython and Megatron Energon, draw for draw.
//!
//! Use these to continue a Python pipeline's streams; use [`Key`](crate::Key) for anything new. Each generator imports
//! and exports its state in the original's own form. Quirks that change a value are reproduced. Where the original
//! returns nonsense for bad input, these return an error. An array of `k` values equals `k` calls.
//!
//! | Module | Releases | Covered | Not covered |
//! |---|---|---|---|
//! | [`numpy`] | 1.26.4, 2.4.6, 2.5.4 | `SeedSequence`; on `default_rng` and `RandomState`: `random`, `uniform`, int64 `integers` and `randint`, `choice` with `p` and replacement, `shuffle`, `permutation`, `spawn`, state | other bit generators and distributions, narrower integer dtypes, `choice` without replacement |
//! | [`torch`] | 2.5.1 to 2.10, 2.13 to 2.16, on the CPU | `manual_seed`, `rand` (f16, bf16, f32, f64), int64 `randint` and `random_()`, `randperm`, state | `randn`; CUDA generators; 2.7.0, 2.11 and 2.12, whose rules were not checked |
//! | [`python`] | CPython 3.11, 3.12 | `seed` with an integer, `random`, `uniform`, `getrandbits`, `randrange`, `shuffle`, state | `seed` with text, `gauss` and the other distributions |
//! | [`energon`] | 7.4.1, and 7.4.0 and earlier | the worker seed, `WorkerRng`, `SystemRng` | non-ASCII text nested inside a seed argument |
//!
//! `torch.randn` cannot be promised, because torch does not agree with itself: one build gives other bits for 39% of
//! `f32` values on its AVX2 and scalar paths. A cached normal in an imported state is kept and exported again.

pub mod energon;
mod int;
mod mt19937;
pub mod numpy;
pub mod python;
mod shuffle;
pub mod torch;

pub use int::Int;
