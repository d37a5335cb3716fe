//! A launcher's variables, as `NAME=VALUE` lines. A launch that is accepted has to be possible,
//! and no process that a launcher has given a rank may seem to have no launcher.

#![no_main]

use std::collections::BTreeMap;

use replica_group::{Launch, Launcher, MAX_RANKS};

/// Not `SLURM_PROCID`, which the one process of `sbatch` has too.
const RANKS: [&str; 10] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMI_ID",
    "PMIX_RANK",
    "MV2_COMM_WORLD_RANK",
    "JSM_NAMESPACE_RANK",
    "FLUX_TASK_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
];

libfuzzer_sys::fuzz_target!(|text: &str| check(text));

fn check(text: &str) {
    let mut variables = BTreeMap::new();
    variables.extend(text.lines().filter_map(|line| line.split_once('=')));
    let Ok(launch) = Launch::from_vars(&variables) else {
        return;
    };

    if launch.launcher() == Launcher::Alone {
        for name in RANKS {
            let value = variables.get(name).unwrap_or(&"");
            assert_eq!(value.trim(), "", "{name}");
        }
    }

    let world_size = launch.world_size();
    assert!(launch.rank() < world_size);
    assert!(world_size <= MAX_RANKS);

    // A launcher need not say how the ranks are spread over machines.
    let local_size = launch.local_size().unwrap_or(world_size);
    let local_rank = launch.local_rank().unwrap_or(0);
    assert!(local_rank < local_size);
    assert!(local_size <= world_size);

    // A job script's `WORLD_SIZE` changes nothing, unless torchrun's other variables come with it.
    let torchruns = ["LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK"];
    let gives_way = !matches!(launch.launcher(), Launcher::Alone | Launcher::Torchrun);
    if gives_way && !torchruns.iter().any(|name| variables.contains_key(name)) {
        variables.insert("WORLD_SIZE", "64");
        assert_eq!(Launch::from_vars(&variables), Ok(launch));
    }
}
