//! A launcher's variables, as `NAME=VALUE` lines. A launch that is accepted has to be possible.

#![no_main]

use replica_group::{Launch, MAX_RANKS};

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    let variables = text.lines().filter_map(|line| line.split_once('='));
    let Ok(launch) = Launch::from_vars(variables) else {
        return;
    };

    let world_size = launch.world_size();
    assert!(launch.rank() < world_size);
    assert!(world_size <= MAX_RANKS);

    // A launcher need not say how the ranks are spread over machines.
    let local_size = launch.local_size().unwrap_or(world_size);
    let local_rank = launch.local_rank().unwrap_or(0);
    assert!(local_rank < local_size);
    assert!(local_size <= world_size);
}
