//! What the caller says about a family of cases.

pub(crate) mod closure;
pub(crate) mod description;
pub(crate) mod parameter;
pub(crate) mod presets;
pub(crate) mod size;
pub(crate) mod spec;
pub(crate) mod value;
