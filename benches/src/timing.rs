//! Measuring time.
//!
//! The speed of a shared machine drifts. So ours and its peer take turns, in rounds, and a slow
//! spell falls on both. The median of the rounds then leaves out the odd one that was interrupted.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;

/// Free: the bytes of an allocation that is large enough to make glibc tidy its heap.
const TIDYING_BYTES: usize = 1 << 16;

/// The seconds that ours and its peer took for the same work.
#[derive(Clone, Copy)]
pub(crate) struct Times {
    pub(crate) ours: f64,
    /// A Python peer has no time without `--peers`.
    pub(crate) peer: Option<f64>,
}

impl Times {
    pub(crate) fn both(ours: f64, peer: f64) -> Times {
        Times {
            ours,
            peer: Some(peer),
        }
    }

    pub(crate) fn without_peer(ours: f64) -> Times {
        Times { ours, peer: None }
    }

    /// How many times as fast as the peer ours is.
    pub(crate) fn ratio(self) -> Option<f64> {
        Some(self.peer? / self.ours)
    }
}

/// The mean seconds of `repeats` calls, and the last result. Dropping that one is not timed.
pub(crate) fn time<T>(repeats: u32, mut work: impl FnMut() -> T) -> (f64, T) {
    // glibc tidies freed memory at the next large allocation. One side must not pay for what the
    // other freed.
    drop(black_box(Vec::<u8>::with_capacity(TIDYING_BYTES)));

    let start = Instant::now();
    // One call fewer than `repeats`. The last comes after the loop, so that its result is kept.
    for _ in 1..repeats {
        drop(black_box(work()));
    }
    let result = black_box(work());
    let seconds = start.elapsed().as_secs_f64();

    (seconds / f64::from(repeats), result)
}

/// The median times of `rounds` calls of `round`, which times ours and then the peer, and checks
/// both results.
pub(crate) fn alternate(rounds: usize, mut round: impl FnMut() -> Result<Times>) -> Result<Times> {
    let mut ours = Vec::new();
    let mut peer = Vec::new();
    for _ in 0..rounds {
        let times = round()?;
        ours.push(times.ours);
        peer.extend(times.peer);
    }

    // A Python peer gives no times without `--peers`, and an empty list has no median.
    if peer.is_empty() {
        return Ok(Times::without_peer(median(ours)));
    }
    Ok(Times::both(median(ours), median(peer)))
}

/// The middle value, or the greater of the two in the middle.
pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A time in the unit that suits it.
pub(crate) fn format_seconds(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{:.2} µs", seconds * 1e6),
        ..1.0 => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}
