//! Python systems reproduced exactly, quirks included, for runs that must continue unchanged.

pub mod torch;
