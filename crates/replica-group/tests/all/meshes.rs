use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use replica_group::{Grouping, Key, MAX_RANKS, Mesh, Result};
use test_support::assert_refused;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// The groups of `ranks` whose coordinates in `mesh` agree off `axes`, by lowest rank.
fn groups(mesh: &Mesh, ranks: &[usize], axes: &[&str]) -> Vec<Vec<usize>> {
    let fixed = |rank| {
        mesh.axes()
            .filter(|(name, _)| !axes.contains(name))
            .map(|(name, _)| mesh.coord(rank, name))
            .collect::<Vec<_>>()
    };
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for &rank in ranks {
        match groups
            .iter_mut()
            .find(|group| fixed(group[0]) == fixed(rank))
        {
            Some(group) => group.push(rank),
            None => groups.push(vec![rank]),
        }
    }
    groups
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn groups_and_submeshes_follow_the_coordinates(
        axes in prop::collection::vec((1..4usize, any::<(bool, bool)>()), 0..=5),
        offset in 0..9usize,
        pick: usize,
    ) {
        let mesh = Mesh::new(NAMES.into_iter().zip(axes.iter().map(|(size, _)| *size)))?.with_offset(offset)?;
        let ranks: Vec<usize> = (offset..offset + mesh.world_size()).collect();
        let coords: Vec<Vec<usize>> = ranks.iter().map(|&rank| mesh.coords(rank).unwrap()).collect();
        prop_assert!(coords.is_sorted() && coords.iter().map(|coords| mesh.rank_at(coords).unwrap()).eq(ranks.clone()));

        let named = |keep: fn((bool, bool)) -> bool| {
            NAMES
                .into_iter()
                .zip(&axes)
                .filter(|(_, axis)| keep(axis.1))
                .map(|(name, _)| name)
                .rev()
                .collect::<Vec<_>>()
        };
        let (outer, inner) = (named(|(outer, _)| outer), named(|(outer, inner)| outer && inner));
        let (grouping, rank) = (mesh.along(&outer)?, ranks[pick % ranks.len()]);
        prop_assert!(grouping.groups().eq(groups(&mesh, &ranks, &outer)));
        prop_assert_eq!(grouping.transpose(), mesh.along(named(|(outer, _)| !outer))?);
        prop_assert_eq!(Grouping::from_assignment(ranks.len(), &grouping.assignment())? == grouping, offset == 0);

        let (submesh, own): (_, Vec<usize>) =
            (mesh.submesh(rank, &outer)?, grouping.members(grouping.group_of(rank)?)?.collect());
        prop_assert!(submesh.along(&inner)?.groups().eq(groups(&mesh, &own, &inner)));
        prop_assert_eq!(submesh.submesh(rank, &inner)?, mesh.submesh(rank, &inner)?);
        prop_assert!((0..offset + ranks.len() + 9).all(|other| submesh.coords(other).is_ok() == own.contains(&other)));
        prop_assert_eq!(Grouping::from_bytes(&submesh.along(&inner)?.to_bytes())?, submesh.along(&inner)?);
        prop_assert_eq!(Mesh::from_bytes(&submesh.to_bytes())?, submesh);
    }
}

#[test]
fn tensor_parallel_ranks_share_their_shards_and_masks() -> Result<()> {
    let data_parallel = Mesh::new([("dp", 2), ("tp", 2)])?.along(["dp"])?;
    let shards = [0, 1, 2, 3].map(|rank| data_parallel.shards_of(rank, 4).unwrap());
    assert_eq!(shards, [0..2, 0..2, 2..4, 2..4]);
    let [a, b, c, d] = shards.map(|shards| {
        let mut mask = [0f32; 64];
        Key::new(0)
            .child("step")
            .child(7)
            .child(shards.start)
            .dropout(0.5)
            .write(&mut mask)
            .unwrap();
        mask
    });
    assert!(a == b && c == d && a != c);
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
