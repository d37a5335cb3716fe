//! The `seq-pack` command, and its readers of lengths. They need the `cli` feature.
//!
//! [`run`] is the whole command, for a program that ships it. [`read_files`] and [`read_lengths`]
//! are only its first step, for a program that packs the lengths itself:
//!
//! ```
//! use seq_pack::Packer;
//! use seq_pack::cli::{ReadOptions, read_lengths};
//!
//! let file = "id,seq_len\na,7\nb,2\nc,3\n";
//! let contents = read_lengths(file.as_bytes(), &ReadOptions::new())?;
//! let packing = Packer::new(10).pack(&contents.lengths.expand()?)?;
//! assert_eq!(packing.len(), 2);
//! # Ok::<(), seq_pack::Error>(())
//! ```

mod arguments;
mod command;
mod input;
mod output;
mod progress;
mod report;
mod stop;

pub use command::run;
pub use input::{Contents, Lengths, ReadOptions, read_files, read_lengths};
