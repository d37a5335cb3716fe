//! What stands in for MPI in a build without it. No link can exist, so a communicator is always alone.

use std::fmt::Display;

use super::Reduce;
use crate::{Error, ErrorKind, Grouping, Launch, Result};

pub trait Carried {}
impl<T> Carried for T {}

#[derive(Clone)]
pub(super) enum Link {}

impl Link {
    pub(super) fn join(launch: Option<Launch>) -> Result<Link> {
        let place = launch
            .filter(|launch| launch.world_size() > 1)
            .map_or("one of several ranks".into(), |launch| {
                format!("rank {} of {}", launch.rank(), launch.world_size())
            });
        Err(Error::new(
            ErrorKind::Launch,
            format!("this process is {place}, but was built without replica-group's `mpi` feature"),
        ))
    }

    pub(super) fn supervise<R, E: Display>(&self, _: impl FnOnce() -> Result<R, E>) -> R {
        match *self {}
    }

    pub(super) fn place(&self) -> (usize, usize) {
        match *self {}
    }

    pub(super) fn rank_in_job(&self) -> Option<i32> {
        match *self {}
    }

    pub(super) fn split(&self, _: &Grouping, _: usize) -> Result<Link> {
        match *self {}
    }

    pub(super) fn announce(&self, _: u64) -> Result<Vec<u64>> {
        match *self {}
    }

    pub(super) fn broadcast<T>(&self, _: usize, _: &mut [T]) {
        match *self {}
    }

    pub(super) fn all_gather<T>(&self, _: &[T], _: &mut [T]) {
        match *self {}
    }

    pub(super) fn all_to_all<T>(&self, _: &[T], _: &mut [T]) {
        match *self {}
    }

    pub(super) fn all_reduce<T>(&self, _: &[T], _: &mut [T], _: Reduce) {
        match *self {}
    }

    pub(super) fn reduce_scatter<T>(&self, _: &[T], _: &mut [T], _: Reduce) {
        match *self {}
    }
}
