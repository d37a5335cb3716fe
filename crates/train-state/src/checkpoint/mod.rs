//! Saves a set of files so that a kill or a power cut at any moment leaves the previous set or the
//! new one.
//!
//! Writing several files cannot be atomic, but renaming one folder is. So a folder has a name of
//! the form `step-N` only while it is complete, and anything half written or half removed lies in
//! `.partial`. Saving step 100 after step 50, and keeping one, goes through these states:
//!
//! | The folder holds | A run killed here resumes from |
//! |---|---|
//! | `step-00000050`, and the new files arriving in `.partial` | 50 |
//! | `step-00000050` and `step-00000100` | 100 |
//! | `step-00000100`, and the old files leaving `.partial` | 100 |
//! | `step-00000100` | 100 |
//!
//! No rename puts one folder over another, so saving step 100 a second time has two more states.
//! The first copy steps aside under a name that readers know:
//!
//! | The folder holds | A run killed here resumes from |
//! |---|---|
//! | `.replaced-step-00000100` | the first copy |
//! | `.replaced-step-00000100` and `step-00000100` | the second copy |
//!
//! `folder` finds checkpoints, and `loaded` checks one against its `manifest`. `saver` holds the
//! `lock`, and gives each save a `turn`, which makes those renames. A `draft` is a checkpoint on
//! its way, which other processes add to through a `contribution`.

mod contribution;
mod disk;
mod draft;
mod folder;
mod loaded;
mod lock;
mod manifest;
mod saver;
mod turn;

pub use contribution::Contribution;
pub use draft::{Draft, Saved};
pub use folder::Folder;
pub use loaded::Checkpoint;
pub use saver::Saver;
