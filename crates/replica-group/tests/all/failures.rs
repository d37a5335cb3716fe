//! What the caller hears when ranks on threads fail. None of these may hang.

use std::cell::RefCell;
use std::panic::{catch_unwind, panic_any};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use replica_group::{Communicator, Error, Grouping};
use test_support::assert_refused;

use crate::on_threads;

/// A caller's error type, which shows whose error it is.
#[derive(Debug, PartialEq)]
enum Failure {
    /// This rank's own.
    Own(usize),
    /// One that a collective returned.
    Collective(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Collective(error.to_string())
    }
}

type Work = fn(&Communicator) -> Result<(), Failure>;

/// Asserts how four ranks fail. It tries many times, since the threads race.
#[track_caller]
fn assert_fails_with(expected: &Failure, work: Work) {
    for _ in 0..50 {
        assert_eq!(&on_threads(4, work).unwrap_err(), expected);
    }
}

/// The pairs [0, 1] and [2, 3] for a stride of 1, or [0, 2] and [1, 3] for a stride of 2.
fn pair(world: &Communicator, stride: usize) -> Result<Communicator, Error> {
    world.split(&Grouping::strided(4, stride, 2)?)
}

/// A sum whose closure fails on rank `culprit` of the job.
fn failing_sum(group: &Communicator, world: &Communicator, culprit: usize) -> Result<(), Failure> {
    group.sum_shards(4, |_| {
        if world.rank() == culprit {
            return Err(Failure::Own(culprit));
        }
        Ok(vec![0f32])
    })?;
    Ok(())
}

/// Gives the other ranks time to get ahead. Only the order that is tested depends on it.
fn dawdle() {
    thread::sleep(Duration::from_millis(2));
}

#[test]
fn the_caller_gets_the_failing_ranks_own_error() {
    assert_fails_with(&Failure::Own(2), |world| {
        if world.rank() == 2 {
            return Err(Failure::Own(2));
        }
        Ok(world.barrier()?)
    });
}

#[test]
fn the_other_ranks_hear_who_failed() {
    // Checked outside the ranks, where a bystander's failed assertion would give way to the cause.
    let (sender, receiver) = mpsc::channel();
    let result = on_threads(4, move |world| {
        if world.rank() == 2 {
            return Err(Failure::Own(2));
        }
        sender.send(world.barrier()).unwrap();
        Ok(())
    });

    assert_eq!(result, Err(Failure::Own(2)));
    for _ in 0..3 {
        assert_refused(receiver.recv().unwrap(), "rank 2 returned an error");
    }
}

#[test]
fn a_failure_stops_communicators_that_the_rank_is_not_in() {
    assert_fails_with(&Failure::Own(3), |world| {
        let pair = pair(world, 1)?;
        if world.rank() == 3 {
            return Err(Failure::Own(3));
        }
        loop {
            pair.barrier()?;
        }
    });
}

#[test]
fn a_bystander_may_unwrap_replace_or_ignore_its_error() {
    assert_fails_with(&Failure::Own(3), |world| match world.rank() {
        0 => world.barrier().map_err(|_| Failure::Own(0)),
        1 => world.barrier().map_err(|error| panic!("{error}")),
        2 => world.barrier().or(Ok(())),
        _ => Err(Failure::Own(3)),
    });
}

#[test]
fn a_panic_is_resumed_with_its_payload() {
    let works: [Work; 2] = [
        |world| match world.rank() {
            2 => panic_any(Failure::Own(2)),
            _ => Ok(world.barrier()?),
        },
        // In the middle of a collective, and with bystanders that panic too.
        |world| {
            let sum = world.sum_shards(4, |shard| match shard {
                2 => panic_any(Failure::Own(2)),
                _ => Ok::<_, Error>(vec![0u8]),
            });
            sum.unwrap();
            Ok(())
        },
    ];
    for work in works {
        let payload = catch_unwind(|| on_threads(4, work)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&Failure::Own(2)));
    }
}

#[test]
fn the_rank_whose_closure_failed_comes_before_those_that_it_told() {
    assert_fails_with(&Failure::Own(2), |world| failing_sum(world, world, 2));

    // Even if it ends last, or the ranks meet again first.
    assert_fails_with(&Failure::Own(2), |world| {
        let result = failing_sum(world, world, 2);
        world.all_gather(&[0u8])?;
        if world.rank() == 2 {
            dawdle();
        }
        result
    });

    // And before those that it only interrupted.
    assert_fails_with(&Failure::Own(2), |world| {
        failing_sum(&pair(world, 2)?, world, 2)?;
        Ok(world.barrier()?)
    });
}

#[test]
fn a_failure_is_traced_through_a_sum_inside_a_sum() {
    assert_fails_with(&Failure::Own(3), |world| {
        let inner = pair(world, 1)?;
        let outer = pair(world, 2)?;
        // Rank 2's closure fails too, but only because rank 3's does.
        outer.sum_shards(2, |_| failing_sum(&inner, world, 3).map(|()| vec![0u8]))?;
        Ok(())
    });
}

#[test]
fn a_failure_that_the_ranks_got_over_is_not_blamed_for_the_next() {
    assert_fails_with(&Failure::Own(3), |world| {
        assert!(failing_sum(world, world, 1).is_err());
        failing_sum(world, world, 3)
    });
}

#[test]
fn among_equals_the_lowest_rank_is_chosen() {
    assert_fails_with(&Failure::Own(0), |world| {
        let result = world.agree("a rank", [world.rank() as u8]);
        result.map_err(|_| Failure::Own(world.rank()))
    });
    assert_fails_with(&Failure::Own(1), |world| match world.rank() {
        0 => Ok(()),
        rank => Err(Failure::Own(rank)),
    });
}

#[test]
fn a_rank_that_returns_too_early_is_named() {
    let message = "rank 1 has finished, but another still needs it for a collective";
    let expected = Failure::Collective(message.into());

    // It returns before the others wait, and then after.
    assert_fails_with(&expected, |world| {
        let pair = pair(world, 2)?;
        if world.rank() != 1 {
            dawdle();
            pair.barrier()?;
        }
        Ok(())
    });
    assert_fails_with(&expected, |world| {
        if world.rank() == 1 {
            dawdle();
        } else {
            // Ignoring the error does not hide it.
            let _ = world.barrier();
        }
        Ok(())
    });
}

#[test]
fn ranks_that_wait_in_different_communicators_are_named() {
    let message = "the ranks wait for each other in different communicators: \
                   ranks [0, 1, 3] wait for [2]; ranks [2] wait for [3]";
    assert_fails_with(&Failure::Collective(message.into()), |world| {
        let pair = pair(world, 1)?;
        let chosen = if world.rank() == 2 { &pair } else { world };
        Ok(chosen.barrier()?)
    });
}

#[test]
fn a_deadlock_is_found_when_the_last_running_rank_returns() {
    let result = on_threads(4, |world| {
        let pair = pair(world, 1)?;
        let same_pair = pair.split(&Grouping::strided(2, 1, 2)?)?;
        match world.rank() {
            0 => pair.barrier()?,
            1 => same_pair.barrier()?,
            _ => dawdle(),
        }
        Ok::<_, Error>(())
    });
    assert_refused(result, "ranks [0] wait for [1]; ranks [1] wait for [0]");
}

/// Tries a barrier as its thread ends, which is the only way for a communicator to outlive its run.
struct Kept {
    communicator: Communicator,
    results: Sender<Result<(), Error>>,
}

impl Drop for Kept {
    fn drop(&mut self) {
        let _ = self.results.send(self.communicator.barrier());
    }
}

#[test]
fn a_communicator_kept_past_its_run_gives_an_error() -> Result<(), Error> {
    thread_local!(static KEPT: RefCell<Option<Kept>> = const { RefCell::new(None) });

    let (sender, receiver) = mpsc::channel();
    on_threads(2, move |world| {
        KEPT.set(Some(Kept {
            communicator: world.clone(),
            results: sender.clone(),
        }));
        world.barrier()
    })?;

    for _ in 0..2 {
        let result = receiver.recv_timeout(Duration::from_secs(60)).unwrap();
        assert_refused(result, "has outlived its `Communicator::run_on_threads`");
    }
    Ok(())
}
