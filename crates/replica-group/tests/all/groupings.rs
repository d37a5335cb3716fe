//! Groupings, against brute force.

use replica_group::compat::popxl;
use replica_group::{Communicator, Error, Grouping, Key, MAX_RANKS, Refinement, Result};
use test_support::assert_refused;

/// Calls `check` on every valid assignment of `ranks` to groups of `size` that starts with
/// `prefix`.
fn each_assignment(
    prefix: &mut Vec<usize>,
    ranks: usize,
    size: usize,
    check: &mut impl FnMut(&[usize]),
) {
    if prefix.len() == ranks {
        return check(prefix);
    }

    // The next rank joins a group that is not full, or starts the next one.
    let groups_so_far = prefix.iter().max().map_or(0, |last| last + 1);
    for group in 0..(groups_so_far + 1).min(ranks / size) {
        if members(prefix, group).len() < size {
            prefix.push(group);
            each_assignment(prefix, ranks, size, check);
            prefix.pop();
        }
    }
}

fn members(assignment: &[usize], group: usize) -> Vec<usize> {
    (0..assignment.len())
        .filter(|&rank| assignment[rank] == group)
        .collect()
}

fn strided_assignment(ranks: usize, stride: usize, size: usize) -> Vec<usize> {
    (0..ranks)
        .map(|rank| rank / (stride * size) * stride + rank % stride)
        .collect()
}

/// Whether any two ranks that share a group of `fine` share one of `coarse`.
fn lies_inside(fine: &[usize], coarse: &[usize]) -> bool {
    (0..fine.len()).all(|a| (0..a).all(|b| fine[a] != fine[b] || coarse[a] == coarse[b]))
}

/// The stride and size of the coarsest refinement: the largest size, then the smallest stride.
fn coarsest_by_trial(assignment: &[usize]) -> (usize, usize) {
    let ranks = assignment.len();
    for size in (1..=ranks).rev() {
        for stride in 1..=ranks {
            if ranks.is_multiple_of(stride * size)
                && lies_inside(&strided_assignment(ranks, stride, size), assignment)
            {
                return (stride, size);
            }
        }
    }
    unreachable!("groups of one lie inside any others")
}

fn check_queries(grouping: &Grouping, assignment: &[usize], size: usize) -> Result<()> {
    let ranks = assignment.len();
    let groups: Vec<Vec<usize>> = (0..ranks / size)
        .map(|group| members(assignment, group))
        .collect();
    assert_eq!(grouping.assignment(), assignment);
    assert_eq!(grouping.group_size(), size);
    assert_eq!(grouping.num_groups(), groups.len());
    assert_eq!(Vec::from_iter(grouping.groups()), groups);

    let mut indices = Vec::new();
    for (rank, &group) in assignment.iter().enumerate() {
        let index = groups[group].binary_search(&rank).unwrap();
        assert_eq!(grouping.group_of(rank)?, group);
        assert_eq!(grouping.index_in_group(rank)?, index);
        assert_eq!(grouping.members(group)?.nth(index), Some(rank));
        indices.push(index);
    }

    let transposed = Grouping::from_assignment(ranks, &indices)?;
    assert_eq!(grouping.transpose(), transposed);
    assert_eq!(&Grouping::from_bytes(&grouping.to_bytes())?, grouping);
    Ok(())
}

fn check_refinements(grouping: &Grouping, assignment: &[usize]) -> Result<()> {
    let ranks = assignment.len();
    let (stride, size) = coarsest_by_trial(assignment);
    let is_strided = size == grouping.group_size();
    assert_eq!(grouping.stride(), is_strided.then_some(stride));

    let fine = grouping.refinement().grouping;
    assert_eq!(fine, Grouping::strided(ranks, stride, size)?);
    assert_eq!(fine.assignment(), strided_assignment(ranks, stride, size));

    for refinement in [grouping.refinement(), popxl::refinement(grouping)] {
        assert_eq!(refinement.to_device_map.is_none(), is_strided);
        assert_eq!(refinement.to_host_map.is_none(), is_strided);
        check_refines(&refinement, assignment);
    }
    Ok(())
}

/// Checks that `refinement` is a valid one, whether or not it is the coarsest.
fn check_refines(refinement: &Refinement, assignment: &[usize]) {
    let fine = refinement.grouping.assignment();
    assert!(refinement.grouping.stride().is_some());
    assert!(lies_inside(&fine, assignment));

    for (rank, &group) in assignment.iter().enumerate() {
        if let Some(to_device) = &refinement.to_device_map {
            assert_eq!(to_device[fine[rank]], group);
        }
        if let Some(to_host) = &refinement.to_host_map {
            assert_eq!(to_host[group], fine[members(assignment, group)[0]]);
        }
    }
}

#[test]
fn every_grouping_of_up_to_twelve_ranks() {
    let mut count = 0;
    for ranks in 1..=12 {
        for size in (1..=ranks).filter(|size| ranks % size == 0) {
            each_assignment(&mut Vec::new(), ranks, size, &mut |assignment| {
                let grouping = Grouping::from_assignment(ranks, assignment).unwrap();
                check_queries(&grouping, assignment, size).unwrap();
                check_refinements(&grouping, assignment).unwrap();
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
            let even_lens = shards / size..=shards.div_ceil(size);

            let mut held = Vec::new();
            for rank in grouping.members(1)? {
                let run = grouping.shards_of(rank, shards)?;
                assert!(even_lens.contains(&run.len()));
                held.extend(run);
            }
            assert!(held.into_iter().eq(0..shards));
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
    let keys = [0, 1, 2, 3].map(|rank| grouping.key_of(rank, Key::new(0)).unwrap());
    assert_eq!(keys[0], keys[2]);
    assert_eq!(keys[1], keys[3]);
    assert_ne!(keys[0], keys[1]);
    Ok(())
}

#[test]
fn the_most_ranks_cost_nothing_when_strided_and_one_pass_otherwise() -> Result<()> {
    let strided = Grouping::strided(MAX_RANKS, 1 << 10, 1 << 7)?;
    assert_eq!(strided.transpose().transpose(), strided);
    assert!(strided.to_bytes().len() < 50);
    assert!(strided.to_string().len() < 200);
    assert_eq!(strided.shards_of(MAX_RANKS - 1, MAX_RANKS)?.end, MAX_RANKS);

    let assignment = [0, 1, 1, 0].repeat(1 << 18);
    let irregular = Grouping::from_assignment(1 << 20, &assignment)?;
    let fine = irregular.refinement().grouping;
    assert_eq!(fine, Grouping::strided(1 << 20, 4, None)?);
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
fn pinned_group_key_and_order_of_the_sum() -> Result<()> {
    let key = Grouping::strided(4, 2, None)?.key_of(1, Key::new(42))?;
    assert_eq!(
        key.to_string(),
        "8c2d9e5c5e324844fd7c4cff696408c867d3305d1d833636e65f1f80b37e3e8b"
    );

    // Added from left to right, the last four would be lost one by one.
    let values = [1e8f32, 0.0, 0.0, 0.0, 2.0, 2.0, 2.0, 2.0];
    let sum = Communicator::alone().sum_shards(8, |shard| Ok::<_, Error>(vec![values[shard]]))?;
    assert_eq!(sum, [100_000_008.0]);
    Ok(())
}
