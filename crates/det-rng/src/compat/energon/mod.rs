//! Megatron Energon's worker seeds, `WorkerRng` and `SystemRng`.
//!
//! Its seeds have 32 bits, so they repeat: workers 80,523 and 93,502 share one, and a million
//! per-sample seeds hold over a hundred pairs.
//!
//! ```
//! use det_rng::compat::energon::{TieRule, Worker, WorkerRng};
//! use det_rng::compat::torch::Rules;
//!
//! let worker = Worker::new(25, 64, 0, 0)?; // rank 25 of 64, with no loader workers
//! assert_eq!(worker.seed(6), 4147819435);
//! let mut rng = WorkerRng::new(worker.seed(6), Rules::V2_13, TieRule::V7_4_1);
//! let source = rng.choice_idx(&[0.7, 0.3])?;
//! # assert!(source < 2);
//! # Ok::<(), det_rng::Error>(())
//! ```

mod arg;
mod repr;
mod saved;
mod system_rng;
mod worker;
mod worker_rng;

pub use arg::{Arg, seed_from_args, seed_text};
pub use system_rng::SystemRng;
pub use worker::Worker;
pub use worker_rng::{TieRule, WorkerRng};
