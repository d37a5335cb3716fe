//! Meshes, against groups worked out from the coordinates.

use proptest::prelude::*;
use replica_group::{Error, Grouping, Key, MAX_RANKS, Mesh, Result};
use test_support::{assert_refused, seeded};

use crate::on_threads;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// A mesh, one of its ranks, and two nested choices of its axes, each in reverse order.
#[derive(Debug)]
struct Case {
    mesh: Mesh,
    offset: usize,
    rank: usize,
    outer: Vec<&'static str>,
    /// Some of `outer`.
    inner: Vec<&'static str>,
    /// The axes that are not in `outer`.
    others: Vec<&'static str>,
}

impl Case {
    /// Each axis has a size, and says whether it is in `outer` and, if so, in `inner`.
    fn new(axes: &[(usize, bool, bool)], offset: usize, pick: usize) -> Result<Case> {
        let sizes = axes.iter().map(|&(size, ..)| size);
        let mesh = Mesh::new(NAMES.into_iter().zip(sizes))?.with_offset(offset)?;
        let mut case = Case {
            rank: offset + pick % mesh.world_size(),
            mesh,
            offset,
            outer: Vec::new(),
            inner: Vec::new(),
            others: Vec::new(),
        };
        for (name, &(_, is_outer, is_inner)) in NAMES.into_iter().zip(axes).rev() {
            if !is_outer {
                case.others.push(name);
                continue;
            }
            case.outer.push(name);
            if is_inner {
                case.inner.push(name);
            }
        }
        Ok(case)
    }

    fn ranks(&self) -> Vec<usize> {
        (self.offset..self.offset + self.mesh.world_size()).collect()
    }
}

fn any_case() -> impl Strategy<Value = Case> {
    let axes = prop::collection::vec((1..4usize, any::<bool>(), any::<bool>()), 0..=5);
    (axes, 0..9usize, any::<usize>())
        .prop_map(|(axes, offset, pick)| Case::new(&axes, offset, pick).unwrap())
}

/// Whether two ranks have the same coordinates on every axis but `axes`.
fn differ_only_on(mesh: &Mesh, axes: &[&str], a: usize, b: usize) -> bool {
    mesh.axes()
        .all(|(name, _)| axes.contains(&name) || mesh.coord(a, name) == mesh.coord(b, name))
}

/// The groups of `ranks` whose coordinates in `mesh` agree off `axes`, by lowest rank.
fn groups_by_coords(mesh: &Mesh, ranks: &[usize], axes: &[&str]) -> Vec<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for &rank in ranks {
        let own = groups
            .iter_mut()
            .find(|group| differ_only_on(mesh, axes, group[0], rank));
        match own {
            Some(group) => group.push(rank),
            None => groups.push(vec![rank]),
        }
    }
    groups
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn coordinates_rise_with_the_ranks_and_lead_back_to_them(case in any_case()) {
        let mut all_coords = Vec::new();
        for rank in case.ranks() {
            let coords = case.mesh.coords(rank)?;
            prop_assert_eq!(case.mesh.rank_at(&coords)?, rank);
            all_coords.push(coords);
        }
        prop_assert!(all_coords.is_sorted());
    }

    #[test]
    fn groups_follow_the_coordinates(case in any_case()) {
        let grouping = case.mesh.along(&case.outer)?;
        let expected = groups_by_coords(&case.mesh, &case.ranks(), &case.outer);
        prop_assert!(grouping.groups().eq(expected));
        prop_assert_eq!(grouping.transpose(), case.mesh.along(&case.others)?);

        // An assignment does not carry the offset.
        let assigned = Grouping::from_assignment(grouping.world_size(), &grouping.assignment())?;
        prop_assert_eq!(assigned == grouping, case.offset == 0);
    }

    #[test]
    fn submeshes_follow_the_coordinates(case in any_case()) {
        let Case { mesh, rank, outer, inner, .. } = &case;
        let grouping = mesh.along(outer)?;
        let own_group: Vec<usize> = grouping.members(grouping.group_of(*rank)?)?.collect();

        let submesh = mesh.submesh(*rank, outer)?;
        for other in 0..case.offset + mesh.world_size() + 9 {
            prop_assert_eq!(submesh.coords(other).is_ok(), own_group.contains(&other));
        }
        prop_assert_eq!(submesh.submesh(*rank, inner)?, mesh.submesh(*rank, inner)?);

        let inner_grouping = submesh.along(inner)?;
        prop_assert!(inner_grouping.groups().eq(groups_by_coords(mesh, &own_group, inner)));
        prop_assert_eq!(Grouping::from_bytes(&inner_grouping.to_bytes())?, inner_grouping);
        prop_assert_eq!(Mesh::from_bytes(&submesh.to_bytes())?, submesh);
    }
}

/// 32 values of a shard's dropout mask, from `start` on.
fn half_of_mask(shard: usize, start: usize) -> Result<[f32; 32]> {
    let mut half = [0.0; 32];
    let mask = Key::new(0).child(shard).dropout(0.5);
    mask.write_from(start as u64, &mut half)?;
    Ok(half)
}

#[test]
fn tensor_parallel_ranks_share_their_shards_and_masks() -> Result<()> {
    let mesh = Mesh::new([("dp", 2), ("tp", 2)])?;
    let data_parallel = mesh.along(["dp"])?;
    let shards = [0, 1, 2, 3].map(|rank| data_parallel.shards_of(rank, 4).unwrap());
    assert_eq!(shards, [0..2, 0..2, 2..4, 2..4]);

    // Each rank finds its shard and its half from the mesh, and joins halves with its peer.
    let joined_masks = on_threads(4, move |world| {
        let shard = world.split(&data_parallel)?.own_shards(4)?.start;
        let half = half_of_mask(shard, 32 * mesh.coord(world.rank(), "tp")?)?;
        let joined = world.split(&mesh.along(["tp"])?)?.all_gather(&half)?;
        Ok::<_, Error>(joined)
    })?;

    // That has to be the mask that one rank would draw for the whole shard.
    for (joined, shard) in joined_masks.iter().zip([0, 0, 2, 2]) {
        let mut whole = [0f32; 64];
        Key::new(0).child(shard).dropout(0.5).write(&mut whole)?;
        assert_eq!(joined, &whole);
        assert_ne!(whole[..32], whole[32..]);
    }
    assert_ne!(joined_masks[0], joined_masks[2]);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    assert_refused(
        Mesh::for_world(8, [("dp", 3), ("tp", 2)]),
        "dp 3 × tp 2 makes 6 ranks, but the world has 8",
    );
    assert_refused(
        Mesh::for_world(8, [("dp", None), ("tp", Some(3))]),
        "tp 3 does not divide the world's 8 ranks",
    );
    assert_refused(
        Mesh::for_world(8, [("dp", None), ("tp", None)]),
        "[\"dp\", \"tp\"]",
    );
    assert_refused(Mesh::new([("dp", usize::MAX), ("tp", 2)]), "over the limit");
    assert_refused(
        Mesh::new([("dp", MAX_RANKS)])?.with_offset(1),
        "past the limit",
    );
    assert_refused(
        Mesh::megatron("tp-dp-tp", [("tp", 2), ("dp", 2)]),
        "\"tp\" comes twice",
    );
    assert_refused(
        Mesh::megatron("tp", [("tp", 2), ("dp", 2)]),
        "leaves out \"dp\", which has size 2",
    );
    assert_refused(
        Mesh::new([("dp", 2)])?.along(["pp"]),
        "no axis \"pp\" in dp 2",
    );
    assert_refused(Mesh::new([("dp", 2)])?.rank_at(&[2]), "[2] are outside");
    Ok(())
}
