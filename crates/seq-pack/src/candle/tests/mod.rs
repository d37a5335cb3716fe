//! The devices' path, run on the CPU as [`device`](super::device) explains.
//!
//! The integration tests of tensors run again here, so both paths keep every promise that they
//! test. The other modules test what only a device needs.

#[path = "../../../tests/all/attention.rs"]
mod attention;
#[path = "../../../tests/all/log_probs.rs"]
mod log_probs;
#[path = "../../../tests/all/loss.rs"]
mod loss;
#[path = "../../../tests/all/round_trips.rs"]
mod round_trips;
#[path = "../../../tests/all/rows.rs"]
mod rows;

mod peak;
mod precision;
mod sizes;
mod transfers;
