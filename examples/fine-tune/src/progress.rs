//! What goes to standard error. A step takes seconds, so each has a line of its own.

use std::fmt::Arguments;
use std::io::{Write, stderr};
use std::time::Instant;

use indicatif::HumanDuration;

use crate::trainer::Outcome;

/// Writes a line in one piece, so that those of several ranks do not mix. Unlike `eprintln!`, it
/// lets the run go on if the log is full or closed.
pub(crate) fn say(line: Arguments<'_>) {
    let _ = stderr().write_all(format!("{line}\n").as_bytes());
}

/// Times the steps that this process takes.
pub(crate) struct Progress {
    total_steps: u64,
    start: Instant,
    steps: u64,
    tokens: u64,
}

impl Progress {
    pub(crate) fn new(total_steps: u64) -> Progress {
        Progress {
            total_steps,
            start: Instant::now(),
            steps: 0,
            tokens: 0,
        }
    }

    /// Reports a step, after which `done` steps of the run are done.
    pub(crate) fn advance(&mut self, done: u64, outcome: &Outcome) {
        self.steps += 1;
        self.tokens += outcome.tokens;
        let elapsed = self.start.elapsed();
        let speed = self.tokens as f64 / elapsed.as_secs_f64();

        let steps_left = u32::try_from(self.total_steps - done).unwrap_or(u32::MAX);
        let time_left = elapsed
            .div_f64(self.steps as f64)
            .saturating_mul(steps_left);
        say(format_args!(
            "step {done}/{}  loss {:.6}  {speed:.0} tokens/s  {:#} left",
            self.total_steps,
            outcome.loss,
            HumanDuration(time_left)
        ));
    }
}
