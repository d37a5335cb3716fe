//! Whole numbers, however they are written. The arithmetic is on the digits, so nothing is rounded.

use super::Result;

/// Whether the text is meant as a number, even a wrong one.
pub(super) fn looks_numeric(text: &str) -> bool {
    let text = undress(text);
    let is_placeholder = ["nan", "inf", "-inf", "null", "none", "na", "n/a", "<na>"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    let has_words = text.contains(' ') && text.contains(char::is_alphabetic);
    let is_spreadsheet_error = text.starts_with('#')
        && (text.ends_with(['!', '?']) || text == "#N/A")
        && !text.contains(' ');
    is_placeholder
        || is_spreadsheet_error
        || (!has_words
            && text
                .trim_start_matches(['-', '+', '.', '(', '−'])
                .starts_with(|c: char| c.is_ascii_digit()))
}

/// Without the spaces and quotes that a spreadsheet or a person puts around it.
pub(super) fn undress(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'=\u{feff}\u{200b}\u{1a}".contains(c))
}

/// `what` is `length` or `count`, for the message.
#[inline]
pub(super) fn parse(bytes: &[u8], decimal: Option<char>, what: &str) -> Result<u64> {
    if (1..19).contains(&bytes.len()) && bytes.iter().all(u8::is_ascii_digit) {
        return Ok(bytes
            .iter()
            .fold(0, |number, digit| number * 10 + u64::from(digit - b'0')));
    }
    let text = String::from_utf8_lossy(bytes);
    match undress(&text) {
        "" => Err(format!("the {what} is missing")),
        text => written(text, decimal).map_err(|cause| {
            format!(
                "the {what} {:?} {cause}",
                text.chars().take(40).collect::<String>()
            )
        }),
    }
}

fn written(text: &str, decimal: Option<char>) -> std::result::Result<u64, &'static str> {
    const NOT_A_NUMBER: &str = "is not a number";
    let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
    let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (
            mantissa,
            Some(exponent.parse::<i16>().map_err(|_| NOT_A_NUMBER)?),
        ),
        None => (unsigned, None),
    };
    if decimal.is_none() && mantissa.contains(' ') && !mantissa.contains(char::is_alphabetic) {
        return Err(
            "could be two columns; name each in the header, or pass --decimal . if the space groups thousands",
        );
    }
    let mark = match (decimal, mantissa.rfind(['.', ','])) {
        (Some(mark), _) => mark,
        (None, None) => '.',
        (None, Some(at)) => {
            let (last, marks) = (
                char::from(mantissa.as_bytes()[at]),
                mantissa.matches(['.', ',']).count(),
            );
            if marks == 1
                && exponent.is_none()
                && (1..=3).contains(&at)
                && mantissa.len() == at + 4
                && !mantissa.starts_with('0')
            {
                return Err(
                    "could have a decimal mark or a thousands mark; say which mark is decimal with --decimal . \
                     or --decimal ,",
                );
            }
            // A mark that comes twice groups thousands.
            if mantissa.matches(last).count() == 1 {
                last
            } else {
                '\0'
            }
        }
    };
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let groups: Vec<&str> = whole
        .split(['.', ',', ' ', '\'', '’', '_', '\u{a0}', '\u{202f}'])
        .collect();
    let is_grouped = groups.len() == 1
        || ((1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3));
    let digits = groups.concat() + fraction;
    if !is_grouped || digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(NOT_A_NUMBER);
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Ok(0);
    }
    if text.starts_with(['-', '−']) {
        return Err("is negative");
    }
    let power = i64::from(exponent.unwrap_or(0)) + (digits.len() - significant.len()) as i64
        - fraction.len() as i64;
    let power = u32::try_from(power).map_err(|_| "is not a whole number")?;
    significant
        .parse::<u64>()
        .ok()
        .and_then(|number| number.checked_mul(10u64.checked_pow(power)?))
        .ok_or("is too large")
}
