//! The reproducible sum among ranks on threads.

use proptest::prelude::*;
use replica_group::{Communicator, Error, Result};
use test_support::{assert_refused, seeded};

use crate::{add_vectors, mixed_values, on_threads};

/// The tree, slowly and from the top down: the left child takes the largest power of two it can.
fn plain_tree(shards: &[Vec<f32>]) -> Vec<f32> {
    if let [only] = shards {
        return only.clone();
    }
    let (left, right) = shards.split_at(shards.len().next_power_of_two() / 2);
    add_vectors(plain_tree(left), plain_tree(right))
}

/// Checks that each rank gets the plain tree's bits, and computes only its own shards.
fn check_sum(ranks: usize, shards: usize, len: usize) -> Result<()> {
    let values: Vec<Vec<f32>> = (0..shards).map(|shard| mixed_values(shard, len)).collect();
    let expected = plain_tree(&values);
    if shards >= 4 && len >= 100 {
        let left_to_right = values.iter().cloned().reduce(add_vectors).unwrap();
        assert!(expected != left_to_right, "the order should matter");
    }

    let asked = on_threads(ranks, move |world| {
        let mut asked = Vec::new();
        let sum = world.sum_shards(shards, |shard| {
            asked.push(shard);
            Ok::<_, Error>(values[shard].clone())
        })?;
        assert!(sum == expected, "{shards} shards of {len} on {ranks} ranks");
        assert!(asked.iter().copied().eq(world.own_shards(shards)?));
        Ok::<_, Error>(asked)
    })?;
    assert!(asked.concat().into_iter().eq(0..shards));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

    #[test]
    fn every_number_of_ranks_gives_the_same_bits(shards in 1..25usize, len in 0..300usize) {
        for ranks in 1..=shards {
            check_sum(ranks, shards, len)?;
        }
    }
}

#[test]
fn long_vectors_take_several_rounds() -> Result<()> {
    // What one rank finishes in a round.
    const SLICE: usize = 1 << 15;
    for ranks in 1..=7 {
        // The last round is full, a single element, or uneven.
        for extra in [0, 1, 1001] {
            check_sum(ranks, 7, 2 * ranks * SLICE + extra)?;
        }
    }
    Ok(())
}

#[test]
fn integers_wrap() -> Result<()> {
    let sums = on_threads(3, |world| {
        world.sum_shards(5, |_| Ok::<_, Error>(vec![100u8, 1]))
    })?;
    assert_eq!(sums, [[244, 5]; 3]);
    Ok(())
}

/// A sum over 8 shards, in which the one numbered `short` has no values.
fn sum_with_short_shard(world: &Communicator, short: usize) -> Result<Vec<u8>> {
    world.sum_shards(8, |shard| Ok(vec![0; usize::from(shard != short)]))
}

#[test]
fn shards_of_different_lengths_are_refused() {
    assert_refused(
        Communicator::alone().sum_shards(3, |shard| Ok::<_, Error>(vec![0u8; shard / 2])),
        "one shard has 0 values, and a later one 1",
    );

    // On 3 ranks, shard 3 is added to shard 2 where it is computed, and shard 4 is not.
    assert_refused(
        on_threads(3, |world| sum_with_short_shard(world, 3)),
        "one shard has 1 values, and a later one 0",
    );
    assert_refused(
        on_threads(3, |world| sum_with_short_shard(world, 4)),
        "the shards have different numbers of values: [1, 0]",
    );
    assert_refused(
        on_threads(8, |world| sum_with_short_shard(world, 4)),
        "rank 4 has a sum over 8 shards of 0 u8",
    );
    assert_refused(
        on_threads(9, |world| sum_with_short_shard(world, 8)),
        "9 ranks are more than the 8 logical shards",
    );
}
