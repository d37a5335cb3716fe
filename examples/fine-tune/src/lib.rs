//! Trains LoRA adapters for a pretrained Llama-family model. Kill it, resume it on another number
//! of ranks, and get the same adapters, bit for bit.
//!
//! | Read | For |
//! |---|---|
//! | `run.rs` | a whole run: loading, resuming, the loop and saving |
//! | `trainer.rs` | one step, and the state between steps |
//! | `model.rs` | the whole model, with its adapters |
//! | `samples.rs`, `data.rs` | how lines become samples, and samples become packed batches |
//! | `adapters.rs` | the files that peft loads |
//! | `pretrained/` | the files that transformers saves, and downloading them |
//! | `operations/` | the model's operations, with backward passes that skip the frozen weights |

mod adapters;
mod data;
mod model;
mod operations;
mod options;
mod pretrained;
mod progress;
mod run;
mod samples;
mod trainer;

pub use data::SHARDS;
pub use model::Model;
pub use options::Options;
pub use pretrained::{Config, Weights};
pub use run::run;
