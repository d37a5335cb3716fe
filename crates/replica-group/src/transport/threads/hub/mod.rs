//! Where ranks on threads meet, and how they find that a wait can never end.
//!
//! Each communicator has a *venue*, and there is one operation, [`Hub::meet`]. Each member leaves a
//! parcel at the venue and sleeps. The last to arrive bundles the parcels, hands that one bundle to
//! every member, and wakes them. They read it after they have let go of the lock, so the lock never
//! covers any copying of values.
//!
//! One lock covers the whole job, so the hub always knows what every rank is doing. **While any
//! rank waits, another is running, and none that it waits for has ended.** Whoever would break that
//! *stops* the job instead: all who wait wake with an error, and so does every later meeting.
//!
//! | What happens | Who notices |
//! |---|---|
//! | A rank returns an error, or panics | that rank, as it ends |
//! | A rank finishes, but another needs it | whichever of the two comes second |
//! | All who are left wait, in different communicators | the last to wait or finish |
//!
//! None of that needs a clock. A rank that is stuck in its own code still counts as running, and is
//! the [watchdog](super::watch)'s to notice.

mod scene;

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

pub(super) use scene::Wait;

use crate::error::ensure;
use crate::{Error, ErrorKind, Grouping, Result};

/// The index of the venue of all the ranks.
pub(super) const WORLD: usize = 0;

/// What one rank brings to a meeting. Its type differs from one meeting to the next.
pub(super) type Parcel = Box<dyn Any + Send + Sync>;

/// Every member's parcel, in the order of the ranks. It is freed when its last reader is done.
pub(super) type Bundle = Arc<[Parcel]>;

/// What the threads of one job share. Every rank here is a rank of the whole job.
pub(super) struct Hub {
    state: Mutex<State>,
    /// One for each rank, so that a meeting wakes only its own members.
    alarms: Vec<Condvar>,
}

/// All that the lock covers.
struct State {
    /// What each rank is doing.
    activities: Vec<Activity>,
    /// How many ranks neither wait nor have ended. Those that are not yet spawned count.
    running: usize,
    /// One for each communicator, the world first.
    venues: Vec<Venue>,
    /// The venue that each split has made.
    splits: HashMap<Split, usize>,
    /// Why the job has stopped, if it has. The first reason stays.
    stopped_by: Option<Error>,
}

/// What a rank is doing. Once the job has stopped, only `Served` and `Ended` are still read.
enum Activity {
    Running,
    /// It has left its parcel at this venue, and some other member has not.
    Waiting(usize),
    /// Its meeting is complete, and it will wake to take this.
    Served(Bundle),
    /// Its work has returned or panicked.
    Ended,
}

/// Where the members of one communicator meet.
struct Venue {
    /// Their ranks, rising.
    members: Vec<usize>,
    /// The parcels of the meeting under way, each with its sender, in order of arrival.
    arrivals: Vec<(usize, Parcel)>,
    /// The meetings that are complete.
    meetings: u64,
    /// That of the first rank to come to the latest collective.
    intent: String,
}

/// One group of a split. Its members each work this out for themselves, and so find one venue.
#[derive(PartialEq, Eq, Hash)]
struct Split {
    parent: usize,
    grouping: Grouping,
    members: Vec<usize>,
}

impl Hub {
    pub(super) fn new(ranks: usize) -> Hub {
        let state = State {
            activities: (0..ranks).map(|_| Activity::Running).collect(),
            running: ranks,
            venues: vec![Venue::new((0..ranks).collect())],
            splits: HashMap::new(),
            stopped_by: None,
        };
        Hub {
            state: Mutex::new(state),
            alarms: (0..ranks).map(|_| Condvar::new()).collect(),
        }
    }

    /// The venue of one group of `grouping`, which splits the members of `parent`. `indices` says
    /// which of those members are in the group.
    pub(super) fn split(&self, parent: usize, grouping: &Grouping, indices: &[usize]) -> usize {
        // A plain reference, through which fields can be borrowed apart. A guard does not allow
        // that.
        let state = &mut *self.lock();
        let parent_members = &state.venues[parent].members;
        let split = Split {
            parent,
            grouping: grouping.clone(),
            members: indices.iter().map(|&index| parent_members[index]).collect(),
        };
        // Another member has got here first, or these ranks have made the same split before.
        if let Some(&venue) = state.splits.get(&split) {
            return venue;
        }

        let venue = state.venues.len();
        state.venues.push(Venue::new(split.members.clone()));
        state.splits.insert(split, venue);
        venue
    }

    /// Leaves the parcel of `rank` at `venue`, and waits for those of all the other members.
    /// The first meeting of a collective has an `intent`.
    pub(super) fn meet(
        &self,
        venue: usize,
        rank: usize,
        intent: Option<&str>,
        parcel: Parcel,
    ) -> Result<Bundle> {
        let mut state = self.lock();
        // A link can outlast its rank's work, as in a thread-local. The rank no longer counts as
        // running, so it must not wait.
        ensure!(
            !matches!(state.activities[rank], Activity::Ended),
            Launch,
            "this communicator has outlived its `Communicator::run_on_threads`"
        );
        if let Some(reason) = &state.stopped_by {
            return Err(reason.clone());
        }

        state.activities[rank] = Activity::Waiting(venue);
        state.running -= 1;
        state.venues[venue].admit(rank, intent, parcel);
        if state.venues[venue].is_complete() {
            self.serve(&mut state, venue);
        } else if let Some(reason) = state.reason_to_stop(&[venue]) {
            self.stop_locked(&mut state, reason);
        }

        // Even the last to arrive goes this way. It finds itself served, and does not sleep.
        self.wait_for_bundle(state, rank)
    }

    /// Sleeps, without the lock, until `rank` is served or the job stops.
    fn wait_for_bundle(&self, mut state: MutexGuard<'_, State>, rank: usize) -> Result<Bundle> {
        loop {
            // A complete meeting counts even if the job has stopped since. So when a collective
            // fails on all its ranks, each gets that error, however late it wakes.
            if let Activity::Served(bundle) = &state.activities[rank] {
                let bundle = bundle.clone();
                state.activities[rank] = Activity::Running;
                return Ok(bundle);
            }
            if let Some(reason) = &state.stopped_by {
                return Err(reason.clone());
            }
            let woken = self.alarms[rank].wait(state);
            state = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Ends a meeting at which every member has arrived.
    fn serve(&self, state: &mut State, venue: usize) {
        let venue = &mut state.venues[venue];
        // The order of arrival depends on timing. The venue's members rise, so this sorts the
        // parcels by rank in the communicator too.
        venue.arrivals.sort_unstable_by_key(|&(sender, _)| sender);
        let bundle: Bundle = venue.arrivals.drain(..).map(|(_, parcel)| parcel).collect();
        venue.meetings += 1;

        // They count as running from now, and not from when they wake. Otherwise a quick rank
        // that goes on to its next meeting would seem to be the last one left.
        state.running += venue.members.len();
        for &member in &venue.members {
            state.activities[member] = Activity::Served(bundle.clone());
            self.alarms[member].notify_one();
        }
    }

    /// Notes that the work of `rank` has succeeded. The job goes on, unless another rank needs it.
    pub(super) fn finish(&self, rank: usize) {
        let mut state = self.lock();
        state.activities[rank] = Activity::Ended;
        // After a stop `running` is no longer kept up. A rank that woke with an error was never
        // counted back in, so the subtraction could underflow.
        if state.stopped_by.is_some() {
            return;
        }

        state.running -= 1;
        // This rank may belong to any of the venues, so all at which someone waits are checked.
        if let Some(reason) = state.reason_to_stop(&state.busy_venues()) {
            self.stop_locked(&mut state, reason);
        }
    }

    /// Notes that the work of `rank` has failed, and stops the job.
    pub(super) fn fail(&self, rank: usize, how: &str) {
        let mut state = self.lock();
        // `running` stays as it is, since nothing reads it once the job has stopped.
        state.activities[rank] = Activity::Ended;
        let message = format!("another rank has failed: rank {rank} {how}");
        self.stop_locked(&mut state, Error::new(ErrorKind::Launch, message));
    }

    /// Makes every meeting that is not complete fail, now and later.
    pub(super) fn stop(&self, reason: Error) {
        self.stop_locked(&mut self.lock(), reason);
    }

    /// [`Hub::stop`], for a caller that holds the lock.
    fn stop_locked(&self, state: &mut State, reason: Error) {
        if state.stopped_by.is_some() {
            return;
        }
        state.stopped_by = Some(reason);
        for alarm in &self.alarms {
            alarm.notify_one();
        }
    }

    /// Why the job has stopped, if it has.
    pub(super) fn stopped_by(&self) -> Option<Error> {
        self.lock().stopped_by.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        // None of the caller's code runs under the lock, so its panics cannot poison it.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// The venues at which some rank waits.
    fn busy_venues(&self) -> Vec<usize> {
        let mut venues = BTreeSet::new();
        for activity in &self.activities {
            if let Activity::Waiting(venue) = activity {
                venues.insert(*venue);
            }
        }
        Vec::from_iter(venues)
    }

    /// Why some rank would wait for ever, if that is certain. `venues` are those at which ranks
    /// wait and something has just changed.
    fn reason_to_stop(&self, venues: &[usize]) -> Option<Error> {
        for &venue in venues {
            for &member in &self.venues[venue].members {
                if matches!(self.activities[member], Activity::Ended) {
                    let message = format!(
                        "rank {member} has finished, but another still needs it for a collective"
                    );
                    return Some(Error::new(ErrorKind::Mismatch, message));
                }
            }
        }

        // Only a running rank can complete a meeting.
        if self.running == 0 && !venues.is_empty() {
            return Some(self.deadlock());
        }
        None
    }
}

impl Venue {
    fn new(members: Vec<usize>) -> Venue {
        Venue {
            members,
            arrivals: Vec::new(),
            meetings: 0,
            intent: String::new(),
        }
    }

    fn admit(&mut self, rank: usize, intent: Option<&str>, parcel: Parcel) {
        if let Some(intent) = intent
            && self.arrivals.is_empty()
        {
            intent.clone_into(&mut self.intent);
        }
        self.arrivals.push((rank, parcel));
    }

    fn is_complete(&self) -> bool {
        self.arrivals.len() == self.members.len()
    }
}
