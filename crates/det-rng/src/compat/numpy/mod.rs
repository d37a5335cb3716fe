//! numpy's `SeedSequence`, `default_rng` and `RandomState`.
//!
//! ```
//! use det_rng::compat::numpy;
//!
//! let mut rng = numpy::default_rng(42)?;
//! assert_eq!(rng.random(), 0.7739560485559633);
//! # Ok::<(), det_rng::Error>(())
//! ```

mod bit_generator;
mod choice;
mod generator;
mod masked;
mod random_state;
mod seed_sequence;

pub use bit_generator::{GeneratorState, Pcg64State};
pub use generator::{Generator, default_rng};
pub use random_state::{RandomState, RandomStateTuple};
pub use seed_sequence::SeedSequence;
