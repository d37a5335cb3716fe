//! Timing one wait.
//!
//! Whoever watches a wait [looks](Alarm::look) at its alarm again and again. It rings a warning
//! each time that the wait has doubled, so a long hang cannot flood a log. With a warning after 60
//! seconds and an abort after 300, it warns at 60, 120 and 240, and aborts at 300.
//!
//! **Only time that the watcher sees go by counts.** A scheduler may suspend a whole job for hours,
//! and its ranks must not abort when they wake. So a gap between two looks counts as a second at
//! most.

use std::time::{Duration, Instant};

/// The most that a gap between two looks counts. Free, but over [`LONGEST_TICK`].
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// The bounds on a watcher's sleep between two looks. Free.
const SHORTEST_TICK: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_millis(250);

/// How often a watcher looks before the first ring, at least. Free: it rings up to two ticks late.
const TICKS_TO_RING: u32 = 16;

/// How long a wait may last. Neither time is 0, and [`Duration::MAX`] means never.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) warn_after: Duration,
    pub(crate) abort_after: Duration,
}

impl Limits {
    /// Free: most steps and checkpoints take under a minute, and a needless warning costs a line.
    /// A needless abort would cost the job.
    pub(crate) const DEFAULT: Limits = Limits {
        warn_after: Duration::from_secs(60),
        abort_after: Duration::MAX,
    };

    /// How long a watcher sleeps between two looks.
    pub(crate) fn tick(self) -> Duration {
        let first_ring = self.warn_after.min(self.abort_after);
        (first_ring / TICKS_TO_RING).clamp(SHORTEST_TICK, LONGEST_TICK)
    }
}

/// What a wait has come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ring {
    Warn,
    Abort,
}

/// The clock of one wait.
pub(crate) struct Alarm {
    /// `warn_after` is that of the next warning.
    limits: Limits,
    waited: Duration,
    last_look: Instant,
}

impl Alarm {
    /// The alarm of a wait that starts now.
    pub(crate) fn new(limits: Limits) -> Alarm {
        Alarm {
            limits,
            waited: Duration::ZERO,
            last_look: Instant::now(),
        }
    }

    /// Counts the time since the last look, and says whether anything has fallen due in it.
    pub(crate) fn look(&mut self) -> Option<Ring> {
        let now = Instant::now();
        let gap = now - self.last_look;
        self.last_look = now;
        self.count(gap)
    }

    fn count(&mut self, gap: Duration) -> Option<Ring> {
        self.waited += gap.min(LONGEST_GAP);
        if self.waited >= self.limits.abort_after {
            return Some(Ring::Abort);
        }
        if self.waited < self.limits.warn_after {
            return None;
        }
        while self.limits.warn_after <= self.waited {
            self.limits.warn_after = self.limits.warn_after.saturating_mul(2);
        }
        Some(Ring::Warn)
    }

    #[cfg(feature = "mpi")]
    pub(crate) fn waited(&self) -> Duration {
        self.waited
    }

    /// How long the wait will have lasted at the next ring.
    #[cfg(feature = "mpi")]
    pub(crate) fn due(&self) -> Duration {
        self.limits.warn_after.min(self.limits.abort_after)
    }

    /// Such as `waited 60.0 s`.
    pub(crate) fn words(&self) -> String {
        format!("waited {:.1} s", self.waited.as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_worked_example() {
        let mut alarm = Alarm::new(Limits {
            warn_after: 60 * SECOND,
            abort_after: 300 * SECOND,
        });
        let mut rings = Vec::new();
        for second in 1..=300 {
            rings.extend(alarm.count(SECOND).map(|ring| (second, ring)));
        }

        let warnings = [60, 120, 240].map(|second| (second, Ring::Warn));
        assert_eq!(rings[..3], warnings);
        assert_eq!(rings[3..], [(300, Ring::Abort)]);
    }

    #[test]
    fn a_suspension_does_not_count() {
        let mut alarm = Alarm::new(Limits::DEFAULT);
        assert_eq!(alarm.count(3600 * SECOND), None);
        assert_eq!(alarm.words(), "waited 1.0 s");
    }
}
