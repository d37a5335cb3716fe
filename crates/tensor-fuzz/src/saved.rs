//! A case as text that replays it: its recipe, and a fingerprint of what the recipe's numbers mean.

use det_rng::Key;
use det_rng::frame::Format;
use det_rng::rand_core::Rng;

use crate::describe::parameter::Domain;
use crate::describe::spec::Source;
use crate::error::{ensure, invalid};
use crate::{Case, Description, Error, ErrorKind, Fuzzer, Result};

const FORMAT: Format = Format::new("case", 1);

/// Of everything but the closures and the chances, which only decide how often a recipe is drawn. It is saved, so an
/// option that a later release adds may count only when it is used.
pub(crate) fn fingerprint(description: &Description, domains: &[Domain]) -> u32 {
    fn with_all(key: Key, items: impl IntoIterator<Item = impl ToString>) -> Key {
        items
            .into_iter()
            .fold(key, |key, item| key.child(item.to_string()))
            .child(0)
    }
    let mut key = with_all(Key::new(0), description.names().iter());
    for domain in domains {
        key = with_all(key, domain.extremes());
        key = key.child(u8::from(matches!(
            domain,
            Domain::Reals {
                logarithmic: true,
                ..
            }
        )));
    }
    for tensor in &description.tensors {
        key = with_all(
            with_all(
                with_all(key.child(&tensor.name), &tensor.sizes),
                &tensor.steps,
            ),
            &tensor.rank,
        );
        key = match &tensor.source {
            Source::Default => key.child(0),
            Source::Range(range) => key
                .child(1)
                .child(range.start.to_bits())
                .child(range.end.to_bits()),
            Source::Indices(bound) => with_all(key.child(2), [bound]),
            Source::Custom(_) => key.child(3),
        };
        let (probability, kinds) = &tensor.specials;
        key = with_all(
            key.child(probability.to_bits()),
            kinds.iter().map(|&kind| kind as u8),
        );
        key = with_all(key, [&tensor.dtype]);
    }
    key.stream().next_u32()
}

impl Case {
    /// Text that [`Fuzzer::replay`] turns back into this case, in this release and every later one. A case from
    /// `compat` has none.
    pub fn token(&self) -> Option<String> {
        FORMAT
            .write(&(self.fingerprint, self.recipe.as_ref()?))
            .ok()
            .map(hex::encode)
    }
}

impl Fuzzer {
    /// The case of a [token](Case::token), drawn or shrunk. It needs the same description, but not the same key.
    ///
    /// # Errors
    /// If the token is damaged or comes from another description. A change inside a closure cannot be seen.
    pub fn replay(&self, token: &str) -> Result<Case> {
        let frame = hex::decode(token.trim()).map_err(|_| {
            let message = "the saved state is not pairs of hexadecimal digits";
            Error::new(ErrorKind::NotSavedState, message)
        })?;
        let (fingerprint, recipe): (u32, Vec<u64>) = FORMAT.read(&frame)?.body()?;
        let fits = (fingerprint, recipe.len()) == (self.0.fingerprint, self.0.limits.len())
            && recipe
                .iter()
                .zip(&self.0.limits)
                .all(|(number, most)| number <= most);
        ensure!(fits, Mismatch, "the token comes from another description");
        self.build(recipe)?.ok_or_else(|| {
            invalid("the token's case is rejected by this description's constraints".into())
        })
    }
}
