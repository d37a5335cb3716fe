//! A tensor as plain data.

pub(crate) mod data;
pub(crate) mod layout;
pub(crate) mod rust;
pub(crate) mod storage;
