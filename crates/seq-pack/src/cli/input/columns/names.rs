//! What a column or a JSON field holds, going by its name.
//!
//! Names are compared by their words alone, so `seq_len`, `SeqLen` and `Seq. len` are one name.

/// Frozen: the most words in the name of a length. A longer name is a title or a sentence.
const MAX_WORDS_IN_LENGTH: usize = 3;

/// Free: the most bytes of a name that is split into words. Any cell may be tried as a name.
const MAX_NAME_LEN: usize = 1 << 10;

/// Free: words that suggest a number of something. They lead only to a warning.
const COUNT_WORDS: [&str; 2] = ["count", "counts"];
/// Free: words that suggest how many sequences a row stands for. They too lead only to a warning.
const SEQUENCE_COUNT_WORDS: [&str; 10] = [
    "freq",
    "frequency",
    "docs",
    "documents",
    "examples",
    "rows",
    "samples",
    "seqs",
    "sequences",
    "times",
];

/// How the name of an attention mask ends.
pub(super) const MASK_NAMES: [&str; 4] =
    ["attentionmask", "attentionmasks", "attnmask", "attnmasks"];

/// Free: the last words of names whose numbers tell rows apart, and measure nothing.
const LABEL_WORDS: [&str; 6] = ["id", "idx", "index", "label", "class", "year"];

/// What a name says about the values under it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::cli::input) enum Role {
    /// The length of the sequence.
    Length,
    /// A length of something, such as `prompt_len`, which may not be the one to pack.
    SomeLength,
    /// A list of tokens, or their number.
    Tokens,
    /// How many sequences have a length.
    Count,
    /// A number such as `num_docs`, which may be that of the sequences.
    LikelyCount,
    /// A number of anything, such as `word_count`.
    SomeCount,
    /// A list that has 0 for each item of padding.
    Mask,
    /// A sequence before it is tokenized.
    Text,
    /// A record's number or id, or no name at all.
    Index,
    /// Any other number that only names something, such as `doc_id` or `label`.
    Label,
    Other,
}

impl Role {
    pub(in crate::cli::input) fn of(name: &str) -> Role {
        let words = words(name);
        match words.concat().as_str() {
            "len" | "lens" | "length" | "lengths" | "seqlen" | "seqlens" | "seqlength"
            | "seqlengths" | "sequencelength" | "tokenlength" | "ntokens" | "numtokens"
            | "numberoftokens" | "tokencount" | "tokenscount" | "totaltokens" => Role::Length,
            "inputids" | "tokens" | "tokenids" => Role::Tokens,
            "n" | "cnt" | "count" | "counts" | "countstar" | "freq" | "frequency"
            | "occurrences" | "sequences" | "numsequences" | "numberofsequences" => Role::Count,
            "" | "id" | "idx" | "index" | "no" | "nr" | "row" | "unnamed0" | "indexlevel0" => {
                Role::Index
            }
            "text" | "content" | "document" | "sentence" | "word" => Role::Text,
            _ => Role::of_unknown_name(&words),
        }
    }

    fn of_unknown_name(words: &[String]) -> Role {
        // A spreadsheet's pivot table has "Count of length", which is no length.
        if let [first, second, ..] = words
            && first == "count"
            && second == "of"
        {
            return Role::Count;
        }

        let mentions_length = words
            .iter()
            .any(|word| matches!(word.as_str(), "len" | "lens" | "length" | "lengths"));
        if mentions_length && words.len() <= MAX_WORDS_IN_LENGTH {
            return Role::SomeLength;
        }
        let letters = words.concat();
        if MASK_NAMES.iter().any(|name| letters.ends_with(name)) {
            return Role::Mask;
        }
        if let Some(last) = words.last()
            && LABEL_WORDS.contains(&last.as_str())
        {
            return Role::Label;
        }
        if words
            .iter()
            .any(|word| SEQUENCE_COUNT_WORDS.contains(&word.as_str()))
        {
            return Role::LikelyCount;
        }
        if words
            .iter()
            .any(|word| COUNT_WORDS.contains(&word.as_str()))
        {
            return Role::SomeCount;
        }
        Role::Other
    }

    /// Whether its numbers only name things, and so are neither lengths nor counts.
    pub(in crate::cli::input) fn is_nominal(self) -> bool {
        matches!(self, Role::Index | Role::Label)
    }

    /// Whether the name speaks of a length, be it the right one or not.
    pub(in crate::cli::input) fn is_length(self) -> bool {
        matches!(self, Role::Length | Role::SomeLength)
    }
}

/// Whether `name` could be that of the lengths: it is the one that the caller `wanted` or, if the
/// caller gave none, it is named as a length or as tokens.
pub(in crate::cli::input) fn could_hold_lengths(
    name: &str,
    role: Role,
    wanted: Option<&str>,
) -> bool {
    match wanted {
        Some(wanted) => is_named(name, wanted),
        None => role.is_length() || role == Role::Tokens,
    }
}

/// Whether `name` is what the caller asked for, whatever its letter case and spacing.
pub(super) fn is_named(name: &str, wanted: &str) -> bool {
    if name == wanted {
        return true;
    }
    // Names with no words, such as `#` and `%`, would otherwise all be alike.
    let wanted_letters = words(wanted).concat();
    !wanted_letters.is_empty() && words(name).concat() == wanted_letters
}

/// How the name of a list's own mask starts: `chosen` for `chosen_input_ids`, or for `chosen`.
pub(super) fn mask_prefix_of(list: &str) -> String {
    let letters = words(list).concat();
    letters.strip_suffix("inputids").unwrap_or(&letters).into()
}

/// The words of a name, in lower case. Punctuation parts them, and so does a capital that follows
/// a small letter.
fn words(name: &str) -> Vec<String> {
    if name.len() > MAX_NAME_LEN {
        return vec![name.into()];
    }
    let mut spaced = String::new();
    let mut follows_small_letter = false;
    for character in name.chars() {
        if follows_small_letter && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
        follows_small_letter = character.is_lowercase();
    }

    spaced
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_its_words() {
        for name in ["seq_len", "SeqLen", "Seq. len", "SEQ-LEN"] {
            assert_eq!(words(name), ["seq", "len"]);
            assert!(is_named(name, "seqlen"));
        }
        assert!(is_named("#", "#"));
        assert!(!is_named("#", "%"));
    }

    #[test]
    fn a_name_gives_a_role() {
        let cases = [
            ("num_tokens", Role::Length),
            ("promptLen", Role::SomeLength),
            ("input_ids", Role::Tokens),
            ("InputIds", Role::Tokens),
            ("count_star()", Role::Count),
            ("Count of length", Role::Count),
            ("Unnamed: 0", Role::Index),
            ("", Role::Index),
            ("__index_level_0__", Role::Index),
            ("doc_id", Role::Label),
            ("num_docs", Role::LikelyCount),
            ("word_count", Role::SomeCount),
            ("decoder_attention_mask", Role::Mask),
            ("lengths of the texts", Role::Other),
            ("wavelength", Role::Other),
        ];
        for (name, role) in cases {
            assert_eq!(Role::of(name), role, "{name:?}");
        }
    }
}
