//! Trains a small byte-level transformer. Kill it, resume it on another number of ranks, and get
//! the same weights, bit for bit.
//!
//! Three habits keep that promise:
//!
//! 1. Every random value follows from the seed and from what it is for: a variable's name, or a
//!    step and a shard. There is no generator whose state would have to be saved.
//! 2. Work belongs to a fixed number of logical shards, whose gradients are added in a fixed order.
//!    The number of ranks decides only who computes which shard.
//! 3. A checkpoint holds everything that a step changes, and is saved whole or not at all.
//!
//! | Read | For |
//! |---|---|
//! | `main.rs` | how the process becomes one rank, or several |
//! | `run.rs` | a whole run: resuming, the loop and saving |
//! | `trainer.rs` | one step, and the state between steps |
//! | `text.rs`, `data.rs` | how a file becomes samples, and samples become batches |
//! | `model/` | the transformer, which stands alone, to be copied |

mod data;
mod model;
mod options;
mod progress;
mod report;
mod run;
mod text;
mod trainer;

pub use data::SHARDS;
pub use options::Options;
pub use run::run;
