//! replica-group: listing the data-parallel groups of a large mesh.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use replica_group::Mesh;
use serde_json::json;

use crate::benchmark::{Benchmark, Setup};
use crate::check::{digest, is_permutation};
use crate::timing::{Times, alternate, time};

pub(super) const BENCHMARKS: &[Benchmark] = &[Benchmark::Timed {
    name: "mesh_groups",
    peer: "Megatron-Core's RankGenerator",
    target: 100.0,
    run: |setup| alternate(ROUNDS, || round(setup)),
}];

const ROUNDS: usize = 7;
const REPEATS: u32 = 50;

const AXIS_ORDER: &str = "tp-cp-ep-dp-pp";
const AXIS_SIZES: [(&str, usize); 5] = [("tp", 8), ("cp", 2), ("ep", 1), ("dp", 512), ("pp", 16)];
/// The product of the axes' sizes.
const WORLD_SIZE: usize = 131_072;

fn data_parallel_groups() -> replica_group::Result<Vec<Vec<usize>>> {
    let grouping = Mesh::megatron(AXIS_ORDER, AXIS_SIZES)?.along(["dp"])?;
    Ok(grouping.groups().collect())
}

fn round(setup: &mut Setup) -> Result<Times> {
    let (ours, groups) = time(REPEATS, data_parallel_groups);
    let ranks = groups?.concat();
    ensure!(
        is_permutation(ranks.iter().copied(), WORLD_SIZE),
        "a rank is missing or repeated"
    );

    let request = json!({
        "job": "mesh_groups",
        "order": AXIS_ORDER,
        "sizes": BTreeMap::from(AXIS_SIZES),
    });
    let Some(answer) = setup.python.ask(&request)? else {
        return Ok(Times::without_peer(ours));
    };
    // The digest is of all the groups end to end, so their order and the order within each have to
    // match the peer's.
    let words: Vec<u32> = ranks.iter().map(|&rank| rank as u32).collect();
    ensure!(answer.result == digest(&words), "the groups differ");
    Ok(Times::both(ours, answer.seconds))
}
