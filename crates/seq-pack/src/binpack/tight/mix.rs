//! What one pack holds, in terms of classes.

use crate::memory::{self, NoRoom};

/// What one pack holds, the longest class first.
pub(super) type Mix = Vec<Ingredient>;

/// One class in a [`Mix`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Ingredient {
    /// The index of the class.
    pub(super) class: usize,
    /// How many of its pieces the pack holds, at least 1.
    pub(super) copies: u32,
}

/// One term of the programme's solution: a mix, and how many packs to make of it.
#[derive(Debug)]
pub(super) struct Portion {
    pub(super) mix: Mix,
    /// Not a whole number, in general.
    pub(super) packs: f64,
}

impl Portion {
    /// What is left over once the whole packs are made.
    pub(super) fn fraction(&self) -> f64 {
        self.packs.fract()
    }
}

/// Adds `copies` pieces of `class` at the end of `mix`.
pub(super) fn add(mix: &mut Mix, class: usize, copies: u32) -> Result<(), NoRoom> {
    match mix.last_mut() {
        Some(last) if last.class == class => last.copies += copies,
        _ => memory::push(mix, Ingredient { class, copies })?,
    }
    Ok(())
}

/// The mix with one piece for each entry of `classes`, in which an index may come many times.
pub(super) fn mix_of(mut classes: Vec<usize>) -> Mix {
    classes.sort_unstable();

    let mut mix = Mix::new();
    for same in classes.chunk_by(usize::eq) {
        mix.push(Ingredient {
            class: same[0],
            copies: same.len() as u32,
        });
    }
    mix
}
