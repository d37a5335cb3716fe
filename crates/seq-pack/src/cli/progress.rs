//! Progress on standard error. It shows on a terminal only, and is gone once it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Free: the time between redraws, which go on while the work reports nothing.
const TICK: Duration = Duration::from_millis(200);

/// For work of unknown size.
pub(super) fn spinner(activity: &'static str) -> ProgressBar {
    let template = "{msg} {spinner} {elapsed}";
    start(ProgressBar::new_spinner(), template, activity)
}

/// For work that ends when the bar reaches `total`.
pub(super) fn bar(activity: &'static str, total: u64) -> ProgressBar {
    let template = "{msg} {wide_bar} {percent}%";
    start(ProgressBar::new(total), template, activity)
}

fn start(bar: ProgressBar, template: &str, activity: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bar.with_style(style).with_message(activity);
    bar.enable_steady_tick(TICK);
    bar.with_finish(ProgressFinish::AndClear)
}
