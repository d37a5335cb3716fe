//! Collectives among several ranks. Each scenario is written once, and runs on both transports:
//! on threads always, and under `mpirun` with the `mpi` feature.

#[cfg(feature = "mpi")]
mod hangs;
#[cfg(feature = "mpi")]
mod launchers;
#[cfg(feature = "mpi")]
mod processes;
mod reductions;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use candle_core::{DType, Device, Tensor, Var};
use det_rng::Key;
use replica_group::{Communicator, Error, Grouping, Mesh, Reduce, tree_sum};
use test_support::assert_refused;

use self::reductions::every_place_is_reduced_alike;
use crate::contents;

/// What every rank does.
type Scenario = fn(&Communicator) -> Result<()>;

/// Makes a test on each transport of each scenario, which has to succeed on these numbers of ranks.
macro_rules! scenarios {
    ($($(#[$attribute:meta])* $name:ident on $ranks:expr;)*) => {
        mod on_threads {$(
            #[test]
            $(#[$attribute])*
            fn $name() -> anyhow::Result<()> {
                for ranks in $ranks {
                    super::Communicator::run_on_threads(ranks, super::$name)?;
                }
                Ok(())
            }
        )*}

        #[cfg(feature = "mpi")]
        mod under_mpi {$(
            #[test]
            $(#[$attribute])*
            fn $name() {
                for ranks in $ranks {
                    let command = super::processes::under_mpirun(ranks, stringify!($name));
                    super::processes::assert_done_among(ranks, command);
                }
            }
        )*}

        /// For a process that is told its scenario by name.
        #[cfg(feature = "mpi")]
        const SCENARIOS: &[(&str, Scenario)] = &[$((stringify!($name), $name)),*];
    };
}

scenarios! {
    collectives_match_the_simulation on [4];
    every_place_is_reduced_alike on [2, 3];
    a_split_may_leave_ranks_out on [4];
    any_submesh_can_be_split_off on [4];
    the_tensor_parallel_pair_sums_in_the_tree on [4];
    the_sum_has_the_same_bits on 1..=5;
    a_mismatch_is_an_error_on_every_rank on [3];
    #[ignore = "takes 13 GB of memory"]
    buffers_may_pass_two_gibibytes on [2];
}

/// `len` values for one shard or rank. Neighbours differ in size, so the order of addition shows.
fn mixed_values(shard: usize, len: usize) -> Result<Vec<f32>> {
    let spread = [1.0, 30.0, 0.3, 10.0, 3.0][shard % 5];
    let mut values = vec![0.0; len];
    let fill = Key::new(1).child(shard).normal(0.0, spread);
    fill.write(&mut values)?;
    Ok(values)
}

fn add_vectors(left: Vec<f32>, right: Vec<f32>) -> Vec<f32> {
    left.iter().zip(right).map(|(a, b)| a + b).collect()
}

/// The sum of the [`mixed_values`] of `shards` shards in the fixed tree. Unless there are too few
/// values to tell, it also asserts that other orders give something else.
fn expected_sum(shards: usize, len: usize) -> Result<Vec<f32>> {
    let values = (0..shards).map(|shard| mixed_values(shard, len));
    let values = values.collect::<Result<Vec<_>>>()?;
    let in_tree = tree_sum(values.iter().cloned(), add_vectors).unwrap();

    if len >= 100 {
        let forwards = values.iter().cloned().reduce(add_vectors).unwrap();
        let backwards = values.into_iter().rev().reduce(add_vectors).unwrap();
        assert!(in_tree != forwards, "the order should matter");
        assert!(in_tree != backwards, "the order should matter");
    }
    Ok(in_tree)
}

fn collectives_match_the_simulation(world: &Communicator) -> Result<()> {
    let groupings = [
        Grouping::strided(4, 1, 4)?,
        Grouping::strided(4, 2, 2)?,
        Grouping::strided(4, 1, 1)?,
        Grouping::from_assignment(4, &[0, 1, 1, 0])?,
    ];
    // The last takes several calls to the transport.
    let dtypes_and_widths = [
        (DType::U8, 3),
        (DType::I16, 3),
        (DType::BF16, 3),
        (DType::I64, 0),
        (DType::F64, 1),
        (DType::F32, 300_001),
    ];

    for grouping in groupings {
        let group = world.split(&grouping)?;
        assert_eq!(group.rank(), grouping.index_in_group(world.rank())?);
        assert_eq!(group.world_size(), grouping.group_size());
        group.barrier()?;

        for (dtype, width) in dtypes_and_widths {
            let tensors = whole_numbers(dtype, width)?;
            check_collectives(&group, &grouping, world.rank(), &tensors)?;
        }
        check_rounded_sums(&group, &grouping, world.rank())?;
    }
    Ok(())
}

/// A transposed `[4, width]` tensor for each of 4 ranks. Small whole numbers add exactly in any
/// order, so these show where every value goes, and [`check_rounded_sums`] sees to rounding.
fn whole_numbers(dtype: DType, width: usize) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for rank in 0..4usize {
        let fill = Key::new(0).child(rank).integers(0..50);
        tensors.push(fill.tensor((width, 4), dtype, &Device::Cpu)?.t()?);
    }
    Ok(tensors)
}

/// Checks each collective in the `group` of `rank` against the simulation of its `grouping`.
fn check_collectives(
    group: &Communicator,
    grouping: &Grouping,
    rank: usize,
    tensors: &[Tensor],
) -> Result<()> {
    let own = &tensors[rank];
    let root = group.world_size() - 1;
    let mut pairs = vec![
        (
            group.broadcast_tensor(root, own)?,
            grouping.simulate_broadcast(root, tensors)?,
        ),
        (
            group.all_gather_tensor(own)?,
            grouping.simulate_all_gather(tensors)?,
        ),
    ];
    for reduce in [Reduce::Sum, Reduce::Min, Reduce::Max] {
        pairs.push((
            group.all_reduce_tensor(own, reduce)?,
            grouping.simulate_all_reduce(tensors, reduce)?,
        ));
        pairs.push((
            group.reduce_scatter_tensor(own, reduce)?,
            grouping.simulate_reduce_scatter(tensors, reduce)?,
        ));
    }

    for (index, (found, simulated)) in pairs.iter().enumerate() {
        assert!(
            contents(found) == contents(&simulated[rank]),
            "collective {index} of {:?} in {grouping}",
            own.dtype()
        );
    }
    Ok(())
}

/// Checks the sums in the `group` of `rank` on values whose sum depends on the order of addition.
fn check_rounded_sums(group: &Communicator, grouping: &Grouping, rank: usize) -> Result<()> {
    const LEN: usize = 1000;
    let mut tensors = Vec::new();
    for rank in 0..4 {
        tensors.push(Tensor::new(mixed_values(rank, LEN)?, &Device::Cpu)?);
    }
    let simulated = grouping.simulate_all_reduce(&tensors, Reduce::Sum)?[rank].to_vec1::<f32>()?;
    if grouping.group_size() == 4 {
        assert!(simulated == expected_sum(4, LEN)?);
    }

    // The reproducible sum has the simulation's very bits.
    let in_tree = group.sum_shards(group.world_size(), |_| mixed_values(rank, LEN))?;
    assert!(in_tree == simulated, "the tree sum in {grouping}");

    // An ordinary one may add in any order. No sum here reaches 256, so each of the three additions
    // on either side is out by at most 2^-17.
    let ordinary = group.all_reduce_tensor(&tensors[rank], Reduce::Sum)?;
    for (found, expected) in ordinary.to_vec1::<f32>()?.into_iter().zip(simulated) {
        assert!((found - expected).abs() < 1e-4, "{found} for {expected}");
    }
    Ok(())
}

fn a_split_may_leave_ranks_out(world: &Communicator) -> Result<()> {
    let rank = world.rank();
    assert_refused(
        world.split(&Grouping::strided(2, 1, 2)?),
        "4 ranks cannot be split",
    );

    let middle = Mesh::new([("x", 2)])?.with_offset(1)?;
    let group = world.split(&middle.along(["x"])?)?;
    let expected: [&[u64]; 4] = [&[0], &[1, 2], &[1, 2], &[3]];
    assert_eq!(group.all_gather(&[rank as u64])?, expected[rank]);

    let agreed = group.agree("a rank", [rank as u8]);
    if group.world_size() == 1 {
        agreed?;
    } else {
        assert_refused(agreed, "rank 1 (rank 2 of the job) has a rank");
    }
    Ok(())
}

fn any_submesh_can_be_split_off(world: &Communicator) -> Result<()> {
    let rank = world.rank() as u64;
    let mesh = Mesh::new([("pp", 2), ("tp", 2)])?;
    for (axis, members) in [("tp", [0, 1]), ("tp", [2, 3]), ("pp", [0, 2])] {
        let grouping = mesh.submesh(members[0] as usize, [axis])?.along([axis])?;
        let group = world.split_subset(&grouping)?;
        assert_eq!(group.is_some(), members.contains(&rank));
        if let Some(group) = group {
            assert_eq!(group.all_gather(&[rank])?, members);
        }
    }

    let first_stage = mesh.submesh(0, ["tp"])?.along(["tp"])?;
    assert_refused(world.split(&first_stage), "use `split_subset`");
    let too_many = Grouping::strided(5, 1, 5)?;
    assert_refused(world.split_subset(&too_many), "4 ranks cannot be split");
    let own_stage = mesh.submesh(world.rank(), ["tp"])?.along(["tp"])?;
    assert_refused(world.split_subset(&own_stage), "ranks [2, 3] differ");
    Ok(())
}

fn the_tensor_parallel_pair_sums_in_the_tree(world: &Communicator) -> Result<()> {
    // Rank r multiplies a column of x by r + 1. So the sum is 10 times that column, and so is the
    // gradient of its square over 20.
    let x = Var::new(&[[0f32, 1.0], [0.0, 2.0]], &Device::Cpu)?;
    let column = world.enter_parallel(&x.narrow(1, 1, 1)?)?;
    let sum = world.leave_parallel(&(column * (world.rank() + 1) as f64)?)?;
    assert_eq!(sum.to_vec2::<f32>()?, [[10.0], [20.0]]);

    let store = (sum.sqr()? / 20.0)?.sum_all()?.backward()?;
    let gradient = store.get(&x).unwrap();
    assert_eq!(gradient.to_vec2::<f32>()?, [[0.0, 10.0], [0.0, 20.0]]);
    assert_refused(
        world.all_reduce_tensor(&sum, Reduce::Sum),
        "would lose the gradient",
    );

    // With ones as the input, the output and the input's gradient are both the sum of the weights.
    const LEN: usize = 1000;
    let expected = expected_sum(4, LEN)?;
    let ones = Var::ones(LEN, DType::F32, &Device::Cpu)?;
    let weights = Tensor::new(mixed_values(world.rank(), LEN)?, &Device::Cpu)?;
    let output = world.leave_parallel(&(world.enter_parallel(&ones)? * weights)?)?;
    assert!(output.to_vec1::<f32>()? == expected);

    let store = output.sum_all()?.backward()?;
    assert!(store.get(&ones).unwrap().to_vec1::<f32>()? == expected);
    Ok(())
}

fn the_sum_has_the_same_bits(world: &Communicator) -> Result<()> {
    for (shards, len) in [(5, 0), (7, 1), (8, 1000), (13, 400_003), (64, 7)] {
        let expected = expected_sum(shards, len)?;

        let mut asked = Vec::new();
        let found = world.sum_shards(shards, |shard| {
            asked.push(shard);
            mixed_values(shard, len)
        })?;
        assert!(found == expected, "{shards} shards of {len}");
        assert_eq!(asked, Vec::from_iter(world.own_shards(shards)?));

        let variables = one_variable("x", len)?;
        let sum = world.sum_gradients(&variables, shards, |shard, gradients| {
            let gradient = Tensor::new(mixed_values(shard, len)?, &Device::Cpu)?;
            anyhow::Ok(gradients.add("x", &gradient)?)
        })?;
        let found = sum.get("x")?.to_vec1::<f32>()?;
        assert!(found == expected, "gradients of {shards} shards of {len}");
    }
    Ok(())
}

fn one_variable(name: &str, len: usize) -> Result<BTreeMap<String, Var>> {
    let variable = Var::zeros(len, DType::F32, &Device::Cpu)?;
    Ok(BTreeMap::from([(name.to_owned(), variable)]))
}

/// Asserts that a collective failed because of rank 1, with a message that has `expected`.
#[track_caller]
fn assert_rank_1_differs<T>(result: Result<T, Error>, expected: &str) {
    let message = result.err().expect("there should be an error").to_string();
    assert!(message.starts_with("ranks [1] differ"), "{message}");
    assert!(message.contains(expected), "{message}");
}

fn a_mismatch_is_an_error_on_every_rank(world: &Communicator) -> Result<()> {
    mismatched_slices(world)?;
    mismatched_tensors(world)?;

    let failed = world.sum_shards(3, |shard| match shard {
        1 => bail!("no data"),
        _ => Ok(vec![0f32]),
    });
    match world.rank() {
        1 => assert_refused(failed, "no data"),
        _ => assert_refused(failed, "rank 1 has an error of its own"),
    }
    assert_refused(
        world.sum_shards(2, |_| Ok::<_, Error>(vec![0f32])),
        "3 ranks are more than the 2",
    );

    let ranks = world.all_gather(&[world.rank() as u8])?;
    assert_eq!(ranks, [0, 1, 2], "the ranks should still be in step");
    Ok(())
}

fn mismatched_slices(world: &Communicator) -> Result<()> {
    let is_odd = world.rank() == 1;
    let len = if is_odd { 6 } else { 3 };

    assert_rank_1_differs(
        world.agree("the cursor", [len as u8]),
        "rank 1 has the cursor",
    );
    assert_rank_1_differs(
        world.all_reduce(&mut vec![0f32; len], Reduce::Sum),
        "rank 1 has an all-reduce (Sum) of 6 f32, but rank 0 has an all-reduce (Sum) of 3 f32",
    );
    assert_rank_1_differs(
        world.reduce_scatter(&vec![0u8; len], Reduce::Max),
        "of 6 u8",
    );
    assert_rank_1_differs(world.sum_shards(3, |_| Ok(vec![0f32; len])), "of 6 f32");

    if is_odd {
        assert_rank_1_differs(world.all_gather(&[0u32]), "1 u32");
        assert_rank_1_differs(world.barrier(), "a barrier");
    } else {
        assert_rank_1_differs(world.all_gather(&[0f32]), "1 u32");
        assert_rank_1_differs(world.broadcast(0, &mut [0u8]), "a barrier");
    }

    let grouping = Grouping::strided(3, 1, if is_odd { 1 } else { 3 })?;
    assert_rank_1_differs(world.split(&grouping), "the grouping");
    Ok(())
}

/// In each of these the ranks would send as many values of the same type.
fn mismatched_tensors(world: &Communicator) -> Result<()> {
    let is_odd = world.rank() == 1;

    let shape = if is_odd { (6, 3) } else { (3, 6) };
    let tensor = Tensor::zeros(shape, DType::F32, &Device::Cpu)?;
    assert_rank_1_differs(world.all_reduce_tensor(&tensor, Reduce::Sum), "[6, 3]");

    let dtype = if is_odd { DType::F16 } else { DType::F32 };
    let tensor = Tensor::zeros((1, 1), dtype, &Device::Cpu)?;
    assert_rank_1_differs(world.broadcast_tensor(0, &tensor), "F16");

    let variables = one_variable(if is_odd { "x" } else { "y" }, 2)?;
    let sum = world.sum_gradients(&variables, 3, |_, _| Ok(()));
    assert_rank_1_differs(sum, "for the variables");
    Ok(())
}

fn buffers_may_pass_two_gibibytes(world: &Communicator) -> Result<()> {
    const LEN: usize = (1 << 31) + 6;
    let mut values = vec![1 + world.rank() as u8; LEN];
    values[LEN - 1] = 10;

    let all = world.all_gather(&values)?;
    assert_eq!(all.len(), 2 * LEN);
    assert_eq!(all[LEN - 2..LEN + 1], [1, 10, 2]);
    assert_eq!(all[2 * LEN - 2], 2);
    drop(all);

    let last = world.reduce_scatter(&values, Reduce::Sum)?.pop();
    assert_eq!(last, Some([3, 20][world.rank()]));

    let sum = world.sum_shards(2, |_| Ok::<_, Error>(values.clone()))?;
    assert_eq!(sum[LEN - 2..], [3, 20]);
    drop(sum);

    world.broadcast(1, &mut values)?;
    world.all_reduce(&mut values, Reduce::Sum)?;
    assert!(values[..LEN - 1].iter().all(|&value| value == 4));
    assert_eq!(values[LEN - 1], 20);
    Ok(())
}

/// Rank 1 of 3 does `instead`, while the others wait for it in a communicator of their own.
fn miss_a_barrier(world: &Communicator, instead: fn() -> Result<()>) -> Result<()> {
    let group = world.split(&Grouping::strided(3, 1, 3)?)?;
    if world.rank() == 1 {
        return instead();
    }
    Ok(group.barrier()?)
}

const RETURNS_AN_ERROR: Scenario = |world| miss_a_barrier(world, || bail!("out of luck"));
const PANICS: Scenario = |world| miss_a_barrier(world, || panic!("out of luck"));
const RETURNS_EARLY: Scenario = |world| miss_a_barrier(world, || Ok(()));

#[test]
fn on_threads_one_failing_rank_stops_the_job() {
    let error = Communicator::run_on_threads(3, RETURNS_AN_ERROR).unwrap_err();
    assert_eq!(error.to_string(), "out of luck");

    let panic = std::panic::catch_unwind(|| Communicator::run_on_threads(3, PANICS)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"out of luck"));

    let result = Communicator::run_on_threads(3, RETURNS_EARLY);
    assert_refused(result, "rank 1 has finished");
}
