//! From a description and a key to a case.

pub(crate) mod elements;
pub(crate) mod portable;
pub(crate) mod recipe;
pub(crate) mod validate;
