//! Turning a library's panic into an error.
//!
//! The `parquet` and `arrow` crates check most of what they read, but index and assert on the rest.
//! To the user that is a damaged file like any other.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::damaged;
use crate::Result;

thread_local! {
    static IS_GUARDED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn catching_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(silence_guarded_panics);

    IS_GUARDED.set(true);
    // All that the work changes is its own, and is dropped with it.
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_GUARDED.set(false);

    outcome.unwrap_or_else(|_| Err(damaged("its parts do not fit together")))
}

/// The hook prints a panic before it can be caught. Every other panic still reaches it.
fn silence_guarded_panics() {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !IS_GUARDED.get() {
            hook(panic);
        }
    }));
}

#[cfg(test)]
mod tests {
    use test_support::assert_refused;

    use super::*;

    #[test]
    fn a_panic_is_an_error() {
        assert_refused(catching_panics::<()>(|| panic!("out of bounds")), "damaged");
        assert!(!IS_GUARDED.get());
        assert_eq!(catching_panics(|| Ok(5)), Ok(5));
    }
}
