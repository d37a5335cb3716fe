//! From a description and a key to a case.
//!
//! A case is made in two stages. Drawing gives a *recipe*, a short list of numbers. Building turns
//! the recipe into parameters and tensors, and needs no key. Replaying and shrinking start from a
//! recipe, and so run the second stage alone.
//!
//! | Module | Job |
//! |---|---|
//! | [`maker`] | runs the others, and draws again when an attempt is rejected |
//! | [`validate`] | finds a description's mistakes before any case is drawn |
//! | [`recipe`] | what each number of a recipe means, and how it is drawn |
//! | [`domain`] | a parameter's value from its number |
//! | [`outline`] | a tensor's layout from its numbers |
//! | [`elements`] | a tensor's elements from its numbers, and the poison around them |
//! | [`value_range`] | the range that the elements come from, and its plain values |
//! | [`fingerprint`] | a hash of what the numbers mean, which a token carries |
//! | [`portable`] | a logarithm and a power that are the same on every platform |

mod domain;
mod elements;
mod fingerprint;
mod maker;
mod outline;
mod portable;
pub(crate) mod recipe;
mod validate;
mod value_range;

pub(crate) use maker::CaseMaker;

/// The tensor that the worked examples of `recipe`, `outline` and `elements` follow.
#[cfg(test)]
mod example {
    use super::CaseMaker;
    use crate::{DType, Description, Key, TensorData, TensorSpec};

    pub(super) const RECIPE: [u64; 17] = [1, 2, 9, 0, u64::MAX, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0];

    pub(super) fn maker() -> CaseMaker {
        let x = TensorSpec::new("x", ["m", "n"]).dtype(DType::I32).awkward();
        let description = Description::new().sizes(["m", "n"], 1..=4).tensor(x);
        CaseMaker::new(Key::new(0), description).unwrap()
    }

    pub(super) fn tensor(recipe: [u64; 17]) -> TensorData {
        let case = maker().build(recipe.into()).unwrap().unwrap();
        case.tensors()[0].clone()
    }
}
