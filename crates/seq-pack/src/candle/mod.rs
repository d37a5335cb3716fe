//! Plans and layouts applied to candle tensors. Every movement of data is one [`gather`](gather::gather).

mod arrangement;
mod attention;
mod gather;
mod layout;
mod loss;
mod packed;
mod pad;
mod rearrange;
mod rows;
mod softmax;

pub use attention::Attention;
pub use loss::Loss;
pub use packed::Packed;
pub use pad::Pad;
pub use rearrange::Side;
pub use rows::Rows;
