//! torch's CPU generator.
//!
//! ```
//! use det_rng::compat::torch::{Generator, Rules};
//!
//! let mut generator = Generator::new(42, Rules::for_version("2.16.0+cpu")?);
//! assert_eq!(generator.rand_f32(), 0.88226926);
//! # Ok::<(), det_rng::Error>(())
//! ```

mod generator;
mod randperm;
mod rules;
mod state;

pub use generator::Generator;
pub use rules::Rules;
