//! The watchdog of ranks on threads.
//!
//! The hub knows when a wait can never end, but not when a rank is stuck in its own code. The
//! thread that has started the ranks has nothing else to do until they end, so it times their
//! waits. It looks at the hub a few times a second, and a meeting pays nothing for that.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::hub::{Hub, Wait};
use crate::topology::list_ranks;
use crate::watchdog::{Alarm, Limits, Ring, say};
use crate::{Error, ErrorKind};

/// How long the ranks have to return after an abort. Free, but `Watchdog` documents it.
const GRACE: Duration = Duration::from_secs(5);

/// A channel on which nothing is sent. Each rank holds a sender, so it closes when the last ends.
pub(super) type AllEnded = Receiver<Infallible>;

/// Times the waits at `hub` until every rank has ended.
pub(super) fn watch(hub: &Hub, limits: Limits, all_ended: &AllEnded) {
    let mut alarms: BTreeMap<Wait, Alarm> = BTreeMap::new();
    while !comes_within(all_ended, limits.tick()) {
        let waits = hub.waits();
        alarms.retain(|wait, _| waits.contains(wait));

        for wait in waits {
            let alarm = alarms.entry(wait).or_insert_with(|| Alarm::new(limits));
            let Some(ring) = alarm.look() else {
                continue;
            };
            let Some(report) = report(hub, wait, alarm) else {
                continue;
            };
            match ring {
                Ring::Warn => say(&report),
                Ring::Abort => return abort(hub, report, all_ended),
            }
        }
    }
}

fn comes_within(all_ended: &AllEnded, time: Duration) -> bool {
    all_ended.recv_timeout(time) == Err(RecvTimeoutError::Disconnected)
}

/// Says who waits for whom, and in what. `None` if the wait has just ended.
fn report(hub: &Hub, wait: Wait, alarm: &Alarm) -> Option<String> {
    let scene = hub.scene(wait)?;
    let mut report = format!(
        "ranks {} have {} for ranks {} {}",
        list_ranks(&scene.present),
        alarm.words(),
        list_ranks(&scene.absent),
        scene.place
    );
    // The caller hears of a failure only once every rank has returned, which may be never.
    if let Some(reason) = hub.stopped_by() {
        report += &format!(", since {reason}");
    }
    Some(report)
}

/// Stops the job, and ends the process if that does not bring every rank back.
fn abort(hub: &Hub, report: String, all_ended: &AllEnded) {
    say(&format!("the watchdog ends the job: {report}"));
    hub.stop(Error::new(ErrorKind::TimedOut, report));
    if comes_within(all_ended, GRACE) {
        return;
    }

    // A rank borrows from the caller, so the call cannot return and leave it running.
    if let Some(scene) = hub.scene(Wait::End) {
        let stuck = list_ranks(&scene.absent);
        say(&format!(
            "ranks {stuck} have not returned, so the process ends"
        ));
        std::process::exit(1);
    }
}
