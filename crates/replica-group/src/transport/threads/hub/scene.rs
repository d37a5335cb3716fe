//! Who waits for whom at the hub, for the watchdog and for the report of a deadlock.

use std::collections::BTreeSet;

use super::{Activity, Hub, State, Venue};
use crate::topology::list_ranks;
use crate::watchdog::{END_OF_RUN, in_collective};
use crate::{Error, ErrorKind};

/// The most communicators that the report of a deadlock describes. Free.
const SHOWN_VENUES: usize = 8;

/// A wait that is under way. It keeps its value for as long as it lasts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wait {
    /// For the meeting of this number at a venue.
    Meeting { venue: usize, number: u64 },
    /// The ranks that have ended wait for the rest.
    End,
}

/// Who waits for whom, and where.
pub(crate) struct Scene {
    pub(crate) present: Vec<usize>,
    pub(crate) absent: Vec<usize>,
    pub(crate) place: String,
}

impl Hub {
    /// The waits that are under way.
    pub(crate) fn waits(&self) -> BTreeSet<Wait> {
        let state = self.lock();
        let mut waits = BTreeSet::new();
        for activity in &state.activities {
            match *activity {
                // After a stop, nobody waits for a meeting any more.
                Activity::Waiting(venue) if state.stopped_by.is_none() => {
                    let number = state.venues[venue].meetings;
                    waits.insert(Wait::Meeting { venue, number });
                }
                Activity::Ended => {
                    waits.insert(Wait::End);
                }
                _ => {}
            }
        }
        waits
    }

    /// Who is at `wait`, and who is not. `None` if it is over.
    pub(crate) fn scene(&self, wait: Wait) -> Option<Scene> {
        let state = self.lock();
        let scene = match wait {
            Wait::Meeting { venue, number } if state.venues[venue].meetings == number => {
                state.scene_at(venue)
            }
            Wait::Meeting { .. } => return None,
            Wait::End => state.scene_at_end(),
        };
        (!scene.absent.is_empty()).then_some(scene)
    }
}

impl State {
    /// Says who waits for whom, in each communicator.
    pub(super) fn deadlock(&self) -> Error {
        let venues = self.busy_venues();
        let mut waits: Vec<String> = venues
            .iter()
            .take(SHOWN_VENUES)
            .map(|&venue| self.describe_wait(venue))
            .collect();
        if venues.len() > SHOWN_VENUES {
            waits.push(format!("and {} more", venues.len() - SHOWN_VENUES));
        }

        let message = format!(
            "the ranks wait for each other in different communicators: {}",
            waits.join("; ")
        );
        Error::new(ErrorKind::Mismatch, message)
    }

    /// Such as `ranks [0, 1] wait for [2]`.
    fn describe_wait(&self, venue: usize) -> String {
        let scene = self.scene_at(venue);
        format!(
            "ranks {} wait for {}",
            list_ranks(&scene.present),
            list_ranks(&scene.absent)
        )
    }

    fn scene_at(&self, venue: usize) -> Scene {
        let Venue {
            members, intent, ..
        } = &self.venues[venue];
        let (present, absent) = members.iter().partition(
            |&&member| matches!(self.activities[member], Activity::Waiting(at) if at == venue),
        );
        Scene {
            present,
            absent,
            place: in_collective(&list_ranks(members), intent).to_string(),
        }
    }

    fn scene_at_end(&self) -> Scene {
        let (present, absent) = (0..self.activities.len())
            .partition(|&rank| matches!(self.activities[rank], Activity::Ended));
        Scene {
            present,
            absent,
            place: END_OF_RUN.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::super::WORLD;
    use super::*;
    use crate::Result;

    /// The one wait that is under way, once a rank has come to it.
    fn next_wait(hub: &Hub) -> Wait {
        loop {
            match hub.waits().pop_first() {
                Some(wait) => return wait,
                None => thread::yield_now(),
            }
        }
    }

    /// The watchdog times a wait for as long as it stays the same, so short ones must not add up.
    #[test]
    fn each_meeting_is_a_wait_of_its_own() -> Result<()> {
        let hub = Hub::new(2);
        let mut waits = BTreeSet::new();
        for _ in 0..3 {
            thread::scope(|scope| {
                scope.spawn(|| hub.meet(WORLD, 0, Some("a barrier"), Box::new(())));
                let wait = next_wait(&hub);
                let scene = hub.scene(wait);
                hub.meet(WORLD, 1, Some("a barrier"), Box::new(()))?;

                assert_eq!(scene.unwrap().absent, [1]);
                assert!(hub.scene(wait).is_none());
                assert!(waits.insert(wait));
                Ok::<_, Error>(())
            })?;
        }
        Ok(())
    }
}
