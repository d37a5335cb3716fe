//! What a column or a field is, by its name.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Length,
    /// A length of something, such as `prompt_len`, which may not be the one to pack.
    SomeLength,
    /// A list of tokens in JSON, or their number anywhere.
    Tokens,
    Count,
    /// A row's number or id, or no name at all.
    Index,
    Other,
}

impl Role {
    pub(super) fn is_length(self) -> bool {
        matches!(self, Role::Length | Role::SomeLength)
    }
}

/// The words of `seq_len`, `SeqLen` or `Seq. length`, in lower case.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut after_lower) = (String::new(), false);
    for c in name.chars() {
        spaced.extend(
            (after_lower && c.is_uppercase())
                .then_some(' ')
                .into_iter()
                .chain(c.to_lowercase()),
        );
        after_lower = c.is_lowercase();
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

pub(super) fn role(name: &str) -> Role {
    let words = words(name);
    match words.concat().as_str() {
        "inputids" | "tokens" | "tokenids" => Role::Tokens,
        "ntokens" | "numtokens" | "tokencount" | "tokenscount" | "totaltokens"
        | "numberoftokens" | "seqlen" | "seqlens" | "length" => Role::Length,
        "count" | "counts" | "frequency" | "freq" | "occurrences" | "numsequences" | "n"
        | "cnt" | "countstar" | "sequences" | "numberofsequences" => Role::Count,
        "" | "index" | "idx" | "id" | "row" | "no" | "nr" | "unnamed0" => Role::Index,
        "len" | "lens" | "lengths" | "seqlength" | "seqlengths" | "sequencelength"
        | "tokenlength" => Role::Length,
        _ if words.starts_with(&["count".into(), "of".into()]) => Role::Count,
        // A longer name with such a word is a title or a sentence.
        _ if words.len() <= 3
            && words
                .iter()
                .any(|word| ["len", "lens", "length", "lengths"].contains(&word.as_str())) =>
        {
            Role::SomeLength
        }
        _ => Role::Other,
    }
}

/// Whether `name` is what a flag asked for, whatever its letter case and spacing.
pub(super) fn is_named(name: &str, wanted: &str) -> bool {
    name == wanted || (words(name).concat() == words(wanted).concat() && !words(wanted).is_empty())
}
