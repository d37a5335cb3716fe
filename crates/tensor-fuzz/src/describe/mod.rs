//! What the caller says about a family of cases. Nothing here draws a random number.
//!
//! A [`Description`] lists each [`Parameter`] and each [`TensorSpec`]. Once a fuzzer has drawn a
//! [`Value`] for every parameter, it has the case's [`Parameters`], and [`resolve()`] reads each
//! tensor's shape from those. The native fuzzer and `compat` share all of this.

mod closure;
mod description;
mod parameter;
mod parameters;
pub(crate) mod presets;
mod resolve;
mod size;
mod spec;
mod special;
mod value;

pub use closure::Request;
pub use description::Description;
pub use parameter::Parameter;
pub use parameters::Parameters;
pub use size::Size;
pub use spec::TensorSpec;
pub use special::Special;
pub use value::Value;

pub(crate) use parameter::{Choice, Distribution};
pub(crate) use resolve::{Resolved, Shortcuts, resolve};
pub(crate) use spec::{Filling, Limit, MAX_RANK};
