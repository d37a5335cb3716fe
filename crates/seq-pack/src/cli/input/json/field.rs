//! The two deepest levels: the value of a field, and the tokens in it.

use serde::de::{self, SeqAccess};

use super::level::{At, Level, Scalar};
use crate::cli::input::number::{self, Quantity};

/// The value of a length's or a count's field: a number, or a list that stands for its length.
pub(super) struct Field {
    pub(super) quantity: Quantity,
    /// The decimal mark of a number in quotes. A bare number's is always a point.
    pub(super) decimal: Option<char>,
}

/// The number that a [`Field`] gives.
pub(super) struct FieldValue {
    pub(super) number: u64,
    /// Whether it is the length of a list.
    pub(super) is_list: bool,
}

impl Level for Field {
    type Output = FieldValue;

    #[inline]
    fn scalar<E: de::Error>(self, scalar: Scalar<'_>) -> Result<FieldValue, E> {
        let number = match scalar {
            Scalar::Natural(number) => Ok(number),
            Scalar::Negative(number) => number::from_stored(number, self.quantity),
            Scalar::Float(number) => number::from_stored(number, self.quantity),
            Scalar::Text(text) => number::parse(text.as_bytes(), self.decimal, self.quantity),
            // It is refused as missing, like an empty cell.
            Scalar::Null => number::parse(b"", None, self.quantity),
        };
        Ok(FieldValue {
            number: number.map_err(E::custom)?,
            is_list: false,
        })
    }

    fn list<'de, A: SeqAccess<'de>>(self, tokens: A) -> Result<FieldValue, A::Error> {
        Ok(FieldValue {
            number: count_tokens(tokens)?,
            is_list: true,
        })
    }
}

pub(super) fn count_tokens<'de, A: SeqAccess<'de>>(mut tokens: A) -> Result<u64, A::Error> {
    let mut count = 0;
    while tokens.next_element_seed(At(Token))?.is_some() {
        count += 1;
    }
    Ok(count)
}

/// One token, whose value does not matter. It may not be a list, or a batch of one sequence such as
/// `[[5, 7]]` would count as one token.
struct Token;

impl Level for Token {
    type Output = ();

    const EXPECTED: &str = "a token, in a flat list";

    #[inline]
    fn scalar<E: de::Error>(self, _: Scalar<'_>) -> Result<(), E> {
        Ok(())
    }
}
