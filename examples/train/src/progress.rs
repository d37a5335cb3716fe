//! What goes to standard error.

use std::io::{IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};

/// A line in one write, so that ranks' lines do not mix, and with no panic if nobody is reading.
pub(crate) fn say(line: std::fmt::Arguments<'_>) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// A bar with the loss on a terminal. In a log, or under mpirun, ten lines with a bar in each.
pub(crate) struct Progress {
    bar: ProgressBar,
    steps: u64,
    in_lines: bool,
}

impl Progress {
    pub(crate) fn new(done: u64, steps: u64, shown: bool) -> Progress {
        let bar = if shown {
            ProgressBar::new(steps)
        } else {
            ProgressBar::hidden()
        };
        let style = ProgressStyle::with_template("{bar:30} step {pos}/{len}  {msg}  {eta} left")
            .expect("the template is valid");
        Progress {
            bar: bar.with_style(style).with_position(done),
            steps,
            in_lines: shown && !std::io::stderr().is_terminal(),
        }
    }

    pub(crate) fn advance(&self, done: u64, loss: f64) {
        self.bar.set_message(format!("loss {loss:.3}"));
        self.bar.set_position(done);
        if self.in_lines && (done.is_multiple_of(self.steps.div_ceil(10)) || done == self.steps) {
            let bar = "#".repeat((30.0 * done as f64 / self.steps as f64) as usize);
            say(format_args!(
                "[{bar:<30}] step {done}/{}  loss {loss:.3}",
                self.steps
            ));
        }
    }

    pub(crate) fn finish(self) {
        self.bar.abandon();
    }
}
