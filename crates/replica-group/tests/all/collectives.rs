//! The collectives on slices, splitting and the agreement checks, among ranks on threads.

use std::process::Command;

use replica_group::{Communicator, Element, ErrorKind, Grouping, Mesh, Reduce, Result};
use test_support::assert_refused;

use crate::{add_vectors, mixed_values, on_threads};

#[test]
fn each_rank_has_its_number_and_returns_in_its_turn() -> Result<()> {
    for ranks in [1, 2, 7] {
        let found = on_threads(ranks, |world| Result::<_>::Ok(format!("{world:?}")))?;
        let expected: Vec<String> = (0..ranks)
            .map(|rank| format!("Communicator {{ rank: {rank}, size: {ranks}, .. }}"))
            .collect();
        assert_eq!(found, expected);
    }
    Ok(())
}

#[test]
fn the_most_ranks_work_and_one_more_is_refused() -> Result<()> {
    let totals = on_threads(1024, |world| {
        let mut total = [world.rank() as u32];
        world.all_reduce(&mut total, Reduce::Sum).map(|()| total)
    })?;
    assert_eq!(totals, [[1023 * 512]; 1024]);

    for (ranks, kind, message) in [
        (0, ErrorKind::InvalidInput, "there are 0 ranks"),
        (1025, ErrorKind::TooLarge, "over the limit of 1024"),
        (usize::MAX, ErrorKind::TooLarge, "over the limit of 1024"),
    ] {
        let result = on_threads(ranks, Communicator::barrier);
        assert_eq!(result.as_ref().unwrap_err().kind(), kind);
        assert_refused(result, message);
    }
    Ok(())
}

#[test]
fn a_launchers_variables_are_ignored() {
    // Half a launch, which `Communicator::run` would refuse.
    let test = "collectives::each_rank_has_its_number_and_returns_in_its_turn";
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", test])
        .envs([("RANK", "5"), ("OMPI_COMM_WORLD_SIZE", "9")])
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("ok. 1 passed"), "{output:?}");
}

/// Checks every collective on `len` values against sums taken in the order of the ranks.
fn check_collectives(ranks: usize, len: usize) -> Result<()> {
    let each_rank: Vec<Vec<f32>> = (0..ranks).map(|rank| mixed_values(rank, len)).collect();
    let in_order = each_rank.iter().cloned().reduce(add_vectors).unwrap();
    if ranks > 2 && len > 100 {
        let backwards = each_rank.iter().rev().cloned().reduce(add_vectors).unwrap();
        assert!(in_order != backwards, "the order should matter");
    }

    on_threads(ranks, move |world| {
        let own = &each_rank[world.rank()];
        assert!(world.all_gather(own)? == each_rank.concat());

        let mut values = own.clone();
        world.broadcast(ranks / 2, &mut values)?;
        assert!(values == each_rank[ranks / 2]);

        let mut values = own.clone();
        world.all_reduce(&mut values, Reduce::Sum)?;
        assert!(values == in_order);

        let share_len = len / ranks;
        let share = world.reduce_scatter(&own[..share_len * ranks], Reduce::Sum)?;
        assert!(share == in_order[world.rank() * share_len..][..share_len]);
        Result::<()>::Ok(())
    })?;
    Ok(())
}

#[test]
fn values_are_moved_exactly_and_added_in_the_order_of_the_ranks() -> Result<()> {
    for ranks in 1..=6 {
        for len in [0, 1, 5, 1001] {
            check_collectives(ranks, len)?;
        }
    }
    // More than one call to the transport carries.
    check_collectives(3, (1 << 20) + 50)
}

/// The sum, the least and the greatest of one value from each rank.
fn reductions<T: Element>(world: &Communicator, each_rank: [T; 3]) -> Result<[T; 3]> {
    let mut results = [each_rank[world.rank()]; 3];
    world.all_reduce(&mut results[0..1], Reduce::Sum)?;
    world.all_reduce(&mut results[1..2], Reduce::Min)?;
    world.all_reduce(&mut results[2..3], Reduce::Max)?;
    Ok(results)
}

#[test]
fn every_element_is_reduced_and_integers_wrap() -> Result<()> {
    on_threads(3, |world| {
        assert_eq!(reductions(world, [200u8, 100, 3])?, [47, 3, 200]);
        assert_eq!(reductions(world, [2, u32::MAX, 5])?, [6, 2, u32::MAX]);
        assert_eq!(reductions(world, [5, 2, u64::MAX])?, [6, 2, u64::MAX]);
        assert_eq!(reductions(world, [-32768i16, -1, 0])?, [32767, -32768, 0]);
        assert_eq!(reductions(world, [1i32, -4, 2])?, [-1, -4, 2]);
        assert_eq!(reductions(world, [1i64, 4, -2])?, [3, -2, 4]);
        assert_eq!(reductions(world, [0.5f32, -2.0, 4.0])?, [2.5, -2.0, 4.0]);
        assert_eq!(reductions(world, [4f64, 0.5, -2.0])?, [2.5, -2.0, 4.0]);

        // A sum that started from +0 would lose the sign.
        assert!(reductions(world, [-0f32; 3])?[0].is_sign_negative());
        Result::<()>::Ok(())
    })?;
    Ok(())
}

/// It has only to compile: `Element` must bring no second `min` or `max` into scope.
#[test]
fn an_element_can_have_other_bounds() {
    fn clamp<T: Element + Ord>(value: T, low: T, high: T) -> T {
        T::max(low, value).min(high)
    }
    assert_eq!(clamp(9u8, 1, 5), 5);
}

/// The rank in the job of each member of `group`.
fn members(group: &Communicator, world: &Communicator) -> Result<Vec<u32>> {
    group.all_gather(&[world.rank() as u32])
}

#[test]
fn splits_nest() -> Result<()> {
    let found = on_threads(8, |world| {
        let half = world.split(&Grouping::strided(8, 2, None)?)?;
        let pair = half.split(&Grouping::from_assignment(4, &[0, 1, 1, 0])?)?;
        let single = pair.split(&Grouping::strided(2, 1, 1)?)?;

        assert_eq!(half.rank(), world.rank() / 2);
        assert_eq!(members(&single, world)?, [world.rank() as u32]);
        members(&pair, world)
    })?;
    let expected = [[0, 6], [1, 7], [2, 4], [3, 5]];
    assert_eq!(found, [0, 1, 2, 3, 2, 3, 0, 1].map(|pair| expected[pair]));
    Ok(())
}

#[test]
fn a_rank_outside_the_grouping_is_left_alone() -> Result<()> {
    let found = on_threads(4, |world| {
        let middle = Mesh::new([("x", 2)])?.with_offset(1)?;
        assert_refused(
            world.split(&middle.clone().with_offset(2)?.along(["x"])?),
            "4 ranks cannot be split",
        );
        members(&world.split(&middle.along(["x"])?)?, world)
    })?;
    assert_eq!(found, [&[0][..], &[1, 2], &[1, 2], &[3]]);
    Ok(())
}

#[test]
fn the_same_split_twice_is_one_communicator() -> Result<()> {
    on_threads(2, |world| {
        let both = Grouping::strided(2, 1, 2)?;
        let splits = [world.split(&both)?, world.split(&both)?];
        splits[world.rank()].barrier()
    })?;
    Ok(())
}

#[test]
fn groups_go_at_their_own_pace() -> Result<()> {
    on_threads(6, |world| {
        let pair = world.split(&Grouping::strided(6, 1, 2)?)?;
        // The first pair returns at once, which the others must not take for a failure.
        for round in 0..world.rank() / 2 * 200 {
            let mut total = [round as u64];
            pair.all_reduce(&mut total, Reduce::Sum)?;
            assert_eq!(total, [2 * round as u64]);
        }
        Result::<()>::Ok(())
    })?;
    Ok(())
}

#[test]
fn a_disagreement_names_the_minority_and_leaves_the_ranks_in_step() -> Result<()> {
    on_threads(5, |world| {
        let is_odd = [0, 3].contains(&world.rank());
        let error = world.agree("the cursor", [u8::from(is_odd)]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Mismatch);
        let message = error.to_string();
        assert!(message.starts_with("ranks [0, 3] differ from the rest: rank 0 has the cursor"));
        assert!(message.contains("but rank 1 has the cursor"));

        assert_refused(
            world.broadcast(usize::from(is_odd), &mut [0u8]),
            "from rank 1, but rank 1 has a broadcast of 1 u8 from rank 0",
        );
        assert_refused(world.broadcast(5, &mut [0u8]), "no rank 5 among 5");
        assert_refused(
            world.reduce_scatter(&[0u8; 7], Reduce::Sum),
            "7 values cannot be scattered evenly over 5 ranks",
        );
        world.agree("the cursor", [7])
    })?;
    Ok(())
}

#[test]
fn a_long_list_of_ranks_is_cut_short() {
    let result = on_threads(20, |world| world.agree("a rank", [world.rank() as u8]));
    assert_refused(result, "15, 16] and 3 more differ from the rest");
}
