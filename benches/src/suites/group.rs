//! replica-group's row.

use anyhow::ensure;
use replica_group::Mesh;
use serde_json::json;

use crate::harness::{Row, alternate, digest, is_permutation, time};

const ORDER: &str = "tp-cp-ep-dp-pp";
const SIZES: [(&str, usize); 5] = [("tp", 8), ("cp", 2), ("ep", 1), ("dp", 512), ("pp", 16)];

pub(crate) const ROWS: &[Row] = &[Row::timed(
    "mesh_groups",
    "Megatron-Core's RankGenerator",
    100.0,
    |bench| {
        alternate(7, || {
            let (ours, groups) = time(50, || {
                Mesh::megatron(ORDER, SIZES)?
                    .along(["dp"])
                    .map(|grouping| Vec::from_iter(grouping.groups()))
            });
            let ranks = groups?.concat();
            ensure!(
                is_permutation(ranks.iter().copied(), 131_072),
                "a rank is missing or repeated"
            );
            let request = json!({ "job": "mesh_groups", "order": ORDER, "sizes": std::collections::BTreeMap::from(SIZES) });
            let peer = bench.python(request, |found| {
                ensure!(
                    found == digest(&Vec::from_iter(ranks.iter().map(|&rank| rank as u32))),
                    "the groups differ"
                );
                Ok(())
            })?;
            Ok((ours, peer))
        })
    },
)];
