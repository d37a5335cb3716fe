//! A launcher's variables, as `NAME=VALUE` lines. A place that is accepted has to be possible.

#![no_main]

use replica_group::{Launch, MAX_RANKS};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(launch) = Launch::from_vars(text.lines().filter_map(|line| line.split_once('='))) {
        let (world_size, local_size) = (
            launch.world_size(),
            launch.local_size().unwrap_or(launch.world_size()),
        );
        assert!(launch.rank() < world_size && world_size <= MAX_RANKS);
        assert!(launch.local_rank().unwrap_or(0) < local_size && local_size <= world_size);
    }
});
