use replica_group::compat::popxl;
use replica_group::{Grouping, Key, MAX_RANKS, Result};
use test_support::assert_refused;

/// Calls `check` on every canonical assignment that starts with `prefix`.
fn each_assignment(
    prefix: &mut Vec<usize>,
    ranks: usize,
    size: usize,
    check: &mut impl FnMut(&[usize]),
) {
    if prefix.len() == ranks {
        return check(prefix);
    }
    for group in 0..(ranks / size).min(prefix.iter().max().map_or(1, |last| last + 2)) {
        if prefix.iter().filter(|&&other| other == group).count() < size {
            prefix.push(group);
            each_assignment(prefix, ranks, size, check);
            prefix.pop();
        }
    }
}

fn strided(ranks: usize, stride: usize, size: usize) -> Vec<usize> {
    (0..ranks)
        .map(|rank| rank / (stride * size) * stride + rank % stride)
        .collect()
}

fn lies_inside(fine: &[usize], coarse: &[usize]) -> bool {
    (0..fine.len()).all(|a| (0..a).all(|b| fine[a] != fine[b] || coarse[a] == coarse[b]))
}

fn check_against_brute_force(assignment: &[usize], size: usize) -> Result<()> {
    let (grouping, ranks) = (
        Grouping::from_assignment(assignment.len(), assignment)?,
        assignment.len(),
    );
    let members = |group| (0..ranks).filter(move |&rank| assignment[rank] == group);
    let indices: Vec<usize> = (0..ranks)
        .map(|rank| {
            members(assignment[rank])
                .take_while(|&other| other < rank)
                .count()
        })
        .collect();
    assert_eq!(
        (
            &grouping.assignment()[..],
            grouping.group_size(),
            grouping.num_groups()
        ),
        (assignment, size, ranks / size)
    );
    assert!(
        grouping
            .groups()
            .eq((0..ranks / size).map(|group| members(group).collect::<Vec<_>>()))
    );
    for rank in 0..ranks {
        assert_eq!(
            (grouping.group_of(rank)?, grouping.index_in_group(rank)?),
            (assignment[rank], indices[rank])
        );
        assert_eq!(
            grouping.members(assignment[rank])?.nth(indices[rank]),
            Some(rank)
        );
    }
    assert_eq!(
        grouping.transpose(),
        Grouping::from_assignment(ranks, &indices)?
    );
    assert_eq!(Grouping::from_bytes(&grouping.to_bytes())?, grouping);

    // The largest size first, then the smallest stride.
    let mut shapes = (1..=ranks)
        .rev()
        .flat_map(|size| (1..=ranks).map(move |stride| (stride, size)));
    let (stride, fine_size) = shapes
        .find(|&(stride, size)| {
            ranks % (stride * size) == 0 && lies_inside(&strided(ranks, stride, size), assignment)
        })
        .unwrap();
    assert_eq!(grouping.stride(), (fine_size == size).then_some(stride));
    assert_eq!(
        grouping.refinement().grouping,
        Grouping::strided(ranks, stride, fine_size)?
    );
    assert_eq!(
        grouping.refinement().grouping.assignment(),
        strided(ranks, stride, fine_size)
    );
    for refinement in [grouping.refinement(), popxl::refinement(&grouping)] {
        let fine = refinement.grouping.assignment();
        assert!(refinement.grouping.stride().is_some() && lies_inside(&fine, assignment));
        assert_eq!(refinement.to_device_map.is_none(), fine_size == size);
        assert!(
            refinement
                .to_device_map
                .is_none_or(|map| (0..ranks).all(|rank| map[fine[rank]] == assignment[rank]))
        );
        assert!(refinement.to_host_map.is_none_or(|map| {
            (0..ranks / size).all(|group| map[group] == fine[members(group).next().unwrap()])
        }));
    }
    Ok(())
}

#[test]
fn every_grouping_of_up_to_twelve_ranks() {
    let mut count = 0;
    for ranks in 1..=12 {
        for size in (1..=ranks).filter(|size| ranks % size == 0) {
            each_assignment(&mut Vec::new(), ranks, size, &mut |assignment| {
                check_against_brute_force(assignment, size).unwrap();
                count += 1;
            });
        }
    }
    // The sum over n and k of n! / (k!^(n/k) (n/k)!).
    assert_eq!(count, 33_574);
}

#[test]
fn shards_are_even_contiguous_runs_for_any_group_size() -> Result<()> {
    for shards in 1..20 {
        for size in 1..=shards {
            let grouping = Grouping::strided(2 * size, 2, None)?;
            let runs: Vec<_> = grouping
                .members(1)?
                .map(|rank| grouping.shards_of(rank, shards).unwrap())
                .collect();
            assert!(runs.iter().cloned().flatten().eq(0..shards));
            assert!(
                runs.iter()
                    .all(|run| (shards / size..=shards.div_ceil(size)).contains(&run.len()))
            );
        }
    }
    assert_refused(
        Grouping::strided(9, 1, None)?.shards_of(0, 8),
        "9 ranks are more than the 8 logical shards",
    );
    Ok(())
}

#[test]
fn a_groups_key_is_its_own() -> Result<()> {
    let grouping = Grouping::strided(4, 2, None)?;
    let [a, b, c, d] = [0, 1, 2, 3].map(|rank| grouping.key_of(rank, Key::new(0)).unwrap());
    assert!(a == c && b == d && a != b);
    Ok(())
}

#[test]
fn the_most_ranks_cost_nothing_when_strided_and_one_pass_otherwise() -> Result<()> {
    let grouping = Grouping::strided(MAX_RANKS, 1 << 10, 1 << 7)?;
    assert_eq!(grouping.transpose().transpose(), grouping);
    assert!(grouping.to_bytes().len() < 50 && grouping.to_string().len() < 200);
    assert_eq!(grouping.shards_of(MAX_RANKS - 1, MAX_RANKS)?.end, MAX_RANKS);
    let irregular: Vec<usize> = (0..1 << 20).map(|rank| [0, 1, 1, 0][rank % 4]).collect();
    assert_eq!(
        Grouping::from_assignment(1 << 20, &irregular)?
            .refinement()
            .grouping,
        Grouping::strided(1 << 20, 4, None)?
    );
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    assert_refused(Grouping::strided(MAX_RANKS + 1, 1, 1), "16777217 ranks");
    assert_refused(
        Grouping::strided(8, 2, 3),
        "the stride 2 times the group size 3 does not divide 8 ranks",
    );
    assert_refused(Grouping::strided(8, usize::MAX, 2), "does not divide");
    assert_refused(Grouping::strided(8, 0, None), "stride 0");
    assert_refused(
        Grouping::from_assignment(2, &[0, usize::MAX]),
        "before any is in group 1",
    );
    assert_refused(
        Grouping::from_assignment(3, &[0, 0, 1]),
        "group 1 has 1 ranks, but group 0 has 2",
    );
    assert_refused(
        Grouping::strided(4, 1, 2)?.group_of(4),
        "rank 4 is not one of the 4 ranks from 0 to 3",
    );
    assert_refused(
        Grouping::strided(4, 1, 2)?.members(2).map(Iterator::count),
        "no group 2",
    );
    Ok(())
}

#[test]
fn pinned_group_key_and_order_of_the_sum() -> replica_group::Result<()> {
    let key = Grouping::strided(4, 2, None)?.key_of(1, replica_group::Key::new(42))?;
    assert_eq!(
        key.to_string(),
        "8c2d9e5c5e324844fd7c4cff696408c867d3305d1d833636e65f1f80b37e3e8b"
    );
    // Added from left to right, the last four would be lost one by one.
    let values = [1e8f32, 0.0, 0.0, 0.0, 2.0, 2.0, 2.0, 2.0];
    let sum = replica_group::Communicator::alone()
        .sum_shards(8, |shard| replica_group::Result::Ok(vec![values[shard]]));
    assert_eq!(sum, Ok::<_, replica_group::Error>(vec![100_000_008.0]));
    Ok(())
}
