//! Catching the caller's panics without printing them.
//!
//! Shrinking may set off one panic thousands of times, and the panic hook would print each. There
//! is one hook for the whole process, and tests run side by side, so it cannot be swapped for the
//! length of a check. It is wrapped once instead, and each thread says when to keep quiet.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Whether this thread is inside [`catch_quietly`].
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// The result of `work`, or the message of its panic.
pub(super) fn catch_quietly<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(wrap_hook);

    // Restored and not cleared, since the caller's code may run a check of its own.
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);

    // `as_ref` looks inside the box. With `&payload`, the box itself would be the `Any`, and no
    // downcast would match.
    result.map_err(|payload| message(payload.as_ref()).into())
}

fn wrap_hook() {
    let earlier_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_CATCHING.get() {
            earlier_hook(info);
        }
    }));
}

/// `panic!` throws a `String` or a `&str`, but `panic_any` can throw anything.
fn message(payload: &(dyn Any + Send)) -> &str {
    if let Some(formatted) = payload.downcast_ref::<String>() {
        formatted
    } else if let Some(literal) = payload.downcast_ref::<&str>() {
        literal
    } else {
        "no message"
    }
}
