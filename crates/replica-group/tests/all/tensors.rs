//! Collectives on tensors that one thread simulates.

use replica_group::candle_core::{Device, Tensor};
use replica_group::{Grouping, Reduce, Result, Retrieval};
use test_support::assert_refused;

/// The groups [0, 3] and [1, 2], and a tensor for each rank.
fn example() -> Result<(Grouping, [Tensor; 4])> {
    let grouping = Grouping::from_assignment(4, &[0, 1, 1, 0])?;
    let per_rank = [[1i64, 8], [2, 7], [30, 6], [4, 50]];
    let tensors = per_rank.map(|values| Tensor::new(&values, &Device::Cpu).unwrap());
    Ok((grouping, tensors))
}

fn values(tensors: &[Tensor]) -> Vec<Vec<i64>> {
    tensors
        .iter()
        .map(|tensor| tensor.to_vec1().unwrap())
        .collect()
}

#[test]
fn each_group_has_its_own_collective() -> Result<()> {
    let (grouping, tensors) = example()?;

    let sums = grouping.simulate_all_reduce(&tensors, Reduce::Sum)?;
    assert_eq!(values(&sums), [[5, 58], [32, 13], [32, 13], [5, 58]]);

    let least = grouping.simulate_all_reduce(&tensors, Reduce::Min)?;
    assert_eq!(values(&least)[..2], [[1, 8], [2, 6]]);

    let scattered = grouping.simulate_reduce_scatter(&tensors, Reduce::Max)?;
    assert_eq!(values(&scattered), [[4], [30], [7], [50]]);

    let gathered = grouping.simulate_all_gather(&tensors)?;
    assert_eq!(values(&gathered)[2..], [[2, 7, 30, 6], [1, 8, 4, 50]]);

    let broadcast = grouping.simulate_broadcast(1, &tensors)?;
    assert_eq!(values(&broadcast), [[4, 50], [30, 6], [30, 6], [4, 50]]);
    Ok(())
}

#[test]
fn what_is_retrieved_can_be_spread_again() -> Result<()> {
    let (grouping, tensors) = example()?;
    let per_group = grouping.retrieve(&tensors, Retrieval::OnePerGroup)?;
    let replicas = grouping.retrieve(&grouping.spread(&per_group)?, Retrieval::AllReplicas)?;
    assert_eq!(replicas.to_vec2::<i64>()?, [[1, 8], [2, 7], [2, 7], [1, 8]]);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let (grouping, tensors) = example()?;
    let stacked = Tensor::stack(&tensors, 0)?;
    assert_refused(
        grouping.spread(&stacked),
        "[4, 2] does not start with the 2 groups",
    );
    assert_refused(
        grouping.simulate_all_gather(&tensors[1..]),
        "3 tensors for 4 ranks",
    );
    assert_refused(
        grouping.simulate_all_gather(&[&tensors[..3], &[stacked]].concat()),
        "rank 3 has ([4, 2], I64)",
    );
    assert_refused(
        Grouping::strided(4, 1, 4)?.simulate_reduce_scatter(&tensors, Reduce::Sum),
        "over 4 ranks",
    );
    Ok(())
}

#[test]
fn a_nan_wins_on_either_side() -> Result<()> {
    let grouping = Grouping::from_assignment(2, &[0, 0])?;
    let first = Tensor::new(&[f32::NAN, 1.0, 2.0], &Device::Cpu)?;
    let second = Tensor::new(&[1.0, f32::NAN, 3.0], &Device::Cpu)?;
    let tensors = [first, second];

    for (reduce, last) in [(Reduce::Min, 2.0), (Reduce::Max, 3.0)] {
        let reduced: Vec<f32> = grouping.simulate_all_reduce(&tensors, reduce)?[0].to_vec1()?;
        assert!(reduced[0].is_nan() && reduced[1].is_nan());
        assert_eq!(reduced[2], last);
    }
    Ok(())
}
