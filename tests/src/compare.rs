//! Comparing a result with its expectation.

use anyhow::{Context, Result, bail};
use serde_json::Value;

/// Checks that every leaf of `expected` is in `actual`, which may have more fields, such as a
/// state beside its hash. `path` says where in the case they are, for the message.
pub(crate) fn compare(expected: &Value, actual: &Value, path: &str) -> Result<()> {
    match (expected, actual) {
        (Value::Object(expected), Value::Object(actual)) => {
            for (name, expected) in expected {
                let path = format!("{path}.{name}");
                let actual = actual.get(name);
                let actual = actual.with_context(|| format!("{path} was not produced"))?;
                compare(expected, actual, &path)?;
            }
        }
        (Value::Array(expected), Value::Array(actual)) => {
            if expected.len() != actual.len() {
                let count = actual.len();
                bail!("{path} has {count} entries, not {}", expected.len());
            }
            for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                compare(expected, actual, &format!("{path}[{index}]"))?;
            }
        }
        _ if expected == actual => {}
        _ => {
            // Cut short, since a generator's state is thousands of digits.
            let actual = actual.to_string();
            bail!("{path} is {actual:.200}, not {:.200}", expected.to_string());
        }
    }
    Ok(())
}
