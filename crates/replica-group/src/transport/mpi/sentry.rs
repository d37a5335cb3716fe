//! The watchdog of the MPI calls that block: start-up, shutdown, and the moving of values.
//!
//! The thread that is in such a call can do nothing else, so a second one times it. The two share a
//! counter, which goes up as a call begins and again as it ends. **A counter that stays at one odd
//! number is a call that has not returned.** So a call pays two stores, and reads no clock.
//!
//! Only the first thread may call MPI. The second therefore cannot ask who is missing, and to end
//! the job it ends its own process, which the launcher notices.

use std::convert::Infallible;
use std::fmt::{Display, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::watchdog::{Alarm, Limits, Ring, say};
use crate::{Error, ErrorKind, Result};

/// How long the process has to exit in good order. Free.
const GRACE: Duration = Duration::from_secs(5);

/// The handle of the watching thread, which ends when this is dropped.
pub(super) struct Sentry {
    post: Arc<Post>,
    _keeps_watching: Sender<Infallible>,
}

/// What the two threads share.
#[derive(Default)]
struct Post {
    /// Odd during a call. Only the thread that calls MPI writes it.
    counter: AtomicU64,
    /// Where this rank is, or last was, such as `in MPI's start-up`.
    place: Mutex<String>,
}

impl Sentry {
    pub(super) fn start(rank: usize, limits: Limits) -> Result<Sentry> {
        let post = Arc::new(Post::default());
        let (sender, receiver) = mpsc::channel();

        let watched = post.clone();
        let spawned = thread::Builder::new()
            .name("watchdog".into())
            .spawn(move || watch(&watched, rank, limits, &receiver));
        if let Err(cause) = spawned {
            let message = format!("the watchdog could not get a thread: {cause}");
            return Err(Error::new(ErrorKind::Launch, message));
        }
        Ok(Sentry {
            post,
            _keeps_watching: sender,
        })
    }

    /// Notes where the calls from now on wait.
    pub(super) fn move_to(&self, place: impl Display) {
        // Written over the last one, so that a collective allocates nothing for it.
        let mut text = self.post.place();
        text.clear();
        let _ = write!(text, "{place}");
    }

    pub(super) fn place(&self) -> String {
        self.post.place().clone()
    }

    /// Makes a call that may block.
    pub(super) fn guard<R>(&self, call: impl FnOnce() -> R) -> R {
        self.enter();
        let result = call();
        self.advance(1);
        result
    }

    /// Notes the start of a call.
    pub(super) fn enter(&self) {
        self.advance(1);
    }

    /// Tells the sentry that a guarded call is not blocked, and times its wait itself.
    pub(super) fn reassure(&self) {
        self.advance(2);
    }

    fn advance(&self, steps: u64) {
        let counter = &self.post.counter;
        counter.store(counter.load(Ordering::Relaxed) + steps, Ordering::Relaxed);
    }
}

impl Post {
    fn place(&self) -> MutexGuard<'_, String> {
        self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The whole life of the watching thread. Nothing is sent to `dismissed`, which only closes.
fn watch(post: &Post, rank: usize, limits: Limits, dismissed: &Receiver<Infallible>) {
    let mut timed_call = 0;
    let mut alarm = Alarm::new(limits);
    while dismissed.recv_timeout(limits.tick()) == Err(RecvTimeoutError::Timeout) {
        let counter = post.counter.load(Ordering::Relaxed);
        if counter != timed_call || counter.is_multiple_of(2) {
            timed_call = counter;
            alarm = Alarm::new(limits);
            continue;
        }
        let Some(ring) = alarm.look() else {
            continue;
        };

        let wait = format!("has {} {}", alarm.words(), post.place());
        match ring {
            Ring::Warn => say(&format!("rank {rank} {wait}")),
            Ring::Abort => {
                say(&format!("rank {rank} ends the job: it {wait}"));
                end_process();
            }
        }
    }
}

fn end_process() -> ! {
    // Exiting runs MPI's own clean-up, which may need a lock that the blocked call holds.
    let _ = thread::Builder::new().spawn(|| {
        thread::sleep(GRACE);
        std::process::abort();
    });
    std::process::exit(1)
}
