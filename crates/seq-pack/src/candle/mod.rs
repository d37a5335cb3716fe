//! Plans and layouts applied to candle tensors.
//!
//! [`layout::indexing`](crate::layout::indexing) works out which places go where, and this module
//! turns that into tensors. Every movement of data is one [`gather`](gather::gather), or one
//! [`scatter`](scatter::scatter) if it has several outputs. [`device`] says what differs on a GPU.
//!
//! In shapes, `T` is the places of a packed batch, `B` the rows of a batch, and `S` the width of a
//! padded one. A per-token tensor's *leading* axes are `[T]` or `[B, S]`, and any after those are
//! its *trailing* axes, written `...`.

mod arranged;
mod attention;
mod confluence;
mod copy;
mod device;
mod gather;
mod host;
mod junction;
mod layout;
mod loss;
mod mailbox;
mod operation;
mod pad;
mod plan;
mod rows;
mod scatter;
mod sums;
mod tensor;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

pub use crate::layout::indexing::arrangement::Side;
pub use attention::Attention;
pub use loss::Loss;
pub use pad::Pad;
pub use rows::{Packed, Rows};
