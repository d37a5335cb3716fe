//! What goes to standard error.

use std::fmt::Arguments;
use std::io::{IsTerminal, Write, stderr};

use indicatif::{ProgressBar, ProgressStyle};

/// Free: the characters in a full bar.
const BAR_WIDTH: usize = 30;

/// Free: the most lines of progress that a whole run leaves in a log.
const LOG_LINES: u64 = 10;

/// Writes a line to standard error.
///
/// Unlike `eprintln!` it makes one write, so that the lines of several ranks do not mix, and it
/// does not panic, so that a full log or a closed pipe does not end the run.
pub(crate) fn say(line: Arguments<'_>) {
    let _ = stderr().write_all(format!("{line}\n").as_bytes());
}

/// The steps done so far and the latest loss, shown in the way that suits the reader.
pub(crate) enum Progress {
    /// On a terminal: one bar, drawn again and again.
    Bar(ProgressBar),
    /// In a log, or under mpirun: a few lines, with a bar in each.
    Lines { total_steps: u64 },
    /// On the ranks that do not lead.
    Hidden,
}

impl Progress {
    pub(crate) fn new(done: u64, total_steps: u64, is_shown: bool) -> Progress {
        if !is_shown {
            return Progress::Hidden;
        }
        if !stderr().is_terminal() {
            return Progress::Lines { total_steps };
        }

        let template = format!("{{bar:{BAR_WIDTH}}} step {{pos}}/{{len}}  {{msg}}  {{eta}} left");
        let style = ProgressStyle::with_template(&template).expect("the template is valid");
        let bar = ProgressBar::new(total_steps).with_style(style);
        Progress::Bar(bar.with_position(done))
    }

    pub(crate) fn advance(&self, done: u64, loss: f64) {
        match self {
            Progress::Bar(bar) => {
                bar.set_message(format!("loss {loss:.3}"));
                bar.set_position(done);
            }
            Progress::Lines { total_steps } => log_if_due(done, *total_steps, loss),
            Progress::Hidden => {}
        }
    }

    pub(crate) fn finish(self) {
        if let Progress::Bar(bar) = self {
            // indicatif's `finish` would fill the bar, even for a run that stops early.
            bar.abandon();
        }
    }
}

fn log_if_due(done: u64, total_steps: u64, loss: f64) {
    let steps_between_lines = total_steps.div_ceil(LOG_LINES);
    if !done.is_multiple_of(steps_between_lines) && done != total_steps {
        return;
    }

    let filled = BAR_WIDTH as f64 * done as f64 / total_steps as f64;
    let bar = "#".repeat(filled as usize);
    say(format_args!(
        "[{bar:<BAR_WIDTH$}] step {done}/{total_steps}  loss {loss:.3}"
    ));
}
