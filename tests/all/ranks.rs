//! Collectives between real processes. Each test starts this same binary under mpirun, to run [`rank`].

use std::collections::BTreeMap;
use std::process::{Command, Output};

use anyhow::{Result, bail};
use candle_core::{DType, Device, Tensor, Var};
use det_rng::Key;
use replica_group::{Communicator, Error, Grouping, Mesh, Reduce, tree_sum};
use test_support::mpirun;

use crate::contents;

const SCENARIO: &str = "SAMESTEP_SCENARIO";

/// `timeout` turns a hang into status 124.
fn start(ranks: usize, scenario: &str) -> Output {
    let mut command = Command::new("timeout");
    command
        .arg("600")
        .args(mpirun::words(ranks).unwrap())
        .arg(std::env::current_exe().unwrap());
    command
        .args(["--exact", "ranks::rank", "--ignored", "--nocapture"])
        .env(SCENARIO, scenario)
        .output()
        .unwrap()
}

#[track_caller]
fn assert_succeeds(ranks: usize, scenario: &str) {
    let output = start(ranks, scenario);
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    assert!(
        output.status.success() && stdout.matches(&format!("done among {ranks}")).count() == ranks,
        "{stdout}\n{stderr}"
    );
}

#[test]
fn collectives_match_the_reference_in_one_process() {
    assert_succeeds(4, "collectives");
}

#[test]
fn the_sum_has_the_same_bits_on_any_number_of_ranks() {
    (1..=5).for_each(|ranks| assert_succeeds(ranks, "sum"));
}

#[test]
fn a_mismatch_is_an_error_on_every_rank() {
    assert_succeeds(3, "mismatch");
}

#[test]
#[ignore = "takes 13 GB of memory"]
fn buffers_may_pass_two_gibibytes() {
    assert_succeeds(2, "large");
}

#[test]
fn one_failing_rank_ends_the_job() {
    let causes = [
        ("error", "rank 1 ends the job: error: out of luck"),
        ("panic", "it panicked"),
        ("return", "has finished"),
        ("kill", ""),
    ];
    for (scenario, expected) in causes {
        let output = start(3, scenario);
        assert!(
            ![Some(0), Some(124)].contains(&output.status.code()),
            "{scenario}: {output:?}"
        );
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(expected),
            "{scenario}: {output:?}"
        );
    }
}

#[test]
fn torchrun_makes_no_mpi_world() {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "ranks::rank", "--ignored", "--nocapture"])
        .envs([("RANK", "1"), ("WORLD_SIZE", "2"), (SCENARIO, "sum")]);
    let output = command
        .envs([
            ("OMPI_MCA_ess_singleton_isolated", "1"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "self"),
        ])
        .output()
        .unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr)
                .contains("say rank 1 of 2, but MPI says rank 0 of 1"),
        "{output:?}"
    );
}

#[test]
#[ignore = "this is what the other tests here start"]
fn rank() -> Result<()> {
    let scenario = std::env::var(SCENARIO).unwrap_or("sum".into());
    Communicator::run(|world| {
        match scenario.as_str() {
            "collectives" => collectives(world)?,
            "sum" => sum(world)?,
            "mismatch" => mismatch(world)?,
            "large" => large(world)?,
            failure => return fail(world, failure),
        }
        println!("done among {}", world.world_size());
        Ok(())
    })
}

fn collectives(world: &Communicator) -> Result<()> {
    let me = world.rank();
    let groupings = [
        Grouping::strided(4, 1, 4)?,
        Grouping::strided(4, 2, 2)?,
        Grouping::strided(4, 1, 1)?,
        Grouping::from_assignment(4, &[0, 1, 1, 0])?,
    ];
    for grouping in groupings {
        let group = world.split(&grouping)?;
        assert_eq!(
            (group.rank(), group.world_size()),
            (grouping.index_in_group(me)?, grouping.group_size())
        );
        group.barrier()?;
        // The last is several pieces long. Small whole numbers add exactly in any order.
        for (dtype, width) in [
            (DType::U8, 3),
            (DType::I16, 3),
            (DType::BF16, 3),
            (DType::I64, 0),
            (DType::F64, 1),
            (DType::F32, 300_001),
        ] {
            let draw = |rank: usize| {
                Ok(Key::new(0)
                    .child(rank)
                    .integers(0..50)
                    .tensor((width, 4), dtype, &Device::Cpu)?
                    .t()?)
            };
            let (all, root) = (
                (0..4).map(draw).collect::<Result<Vec<Tensor>>>()?,
                group.world_size() - 1,
            );
            let mut pairs = vec![
                (
                    group.broadcast_tensor(root, &all[me])?,
                    grouping.simulate_broadcast(root, &all)?,
                ),
                (
                    group.all_gather_tensor(&all[me])?,
                    grouping.simulate_all_gather(&all)?,
                ),
            ];
            for reduce in [Reduce::Sum, Reduce::Min, Reduce::Max] {
                pairs.push((
                    group.all_reduce_tensor(&all[me], reduce)?,
                    grouping.simulate_all_reduce(&all, reduce)?,
                ));
                pairs.push((
                    group.reduce_scatter_tensor(&all[me], reduce)?,
                    grouping.simulate_reduce_scatter(&all, reduce)?,
                ));
            }
            assert!(
                pairs
                    .iter()
                    .all(|(found, expected)| contents(found) == contents(&expected[me])),
                "{grouping}, {dtype:?}"
            );
        }
    }
    assert!(
        world
            .split(&Grouping::strided(2, 1, 2)?)
            .unwrap_err()
            .to_string()
            .contains("4 ranks cannot be split")
    );
    let inner = world.split(&Mesh::new([("x", 2)])?.with_offset(1)?.along(["x"])?)?;
    assert_eq!(
        inner.all_gather(&[me as u64])?,
        [&[0][..], &[1, 2], &[1, 2], &[3]][me]
    );
    let odd = inner
        .agree("a rank", [me as u8])
        .err()
        .map(|error| error.to_string());
    assert_eq!(
        odd.is_some_and(|odd| odd.contains("rank 1 (rank 2 of the job) has a rank")),
        [1, 2].contains(&me)
    );

    // Rank r multiplies x by r + 1, so the sum is 10x, and so is the gradient of half its square by 10.
    let x = Var::new(&[[0f32, 1.0], [0.0, 2.0]], &Device::Cpu)?;
    let sum =
        world.leave_parallel(&(world.enter_parallel(&x.narrow(1, 1, 1)?)? * (me + 1) as f64)?)?;
    let gradient = (sum.sqr()? / 20.0)?
        .sum_all()?
        .backward()?
        .remove(&x)
        .unwrap();
    assert_eq!(
        [contents(&sum).2, contents(&gradient).2],
        [&[10.0, 20.0][..], &[0.0, 10.0, 0.0, 20.0]]
    );
    assert!(
        world
            .all_reduce_tensor(&sum, Reduce::Sum)
            .unwrap_err()
            .to_string()
            .contains("would lose the gradient")
    );
    Ok(())
}

fn sum(world: &Communicator) -> Result<()> {
    for (shards, len) in [(5, 0), (7, 1), (8, 1000), (13, 400_003), (64, 7)] {
        let value = |shard: usize| {
            let mut values = vec![0f32; len];
            Key::new(1)
                .child(shard)
                .normal(0.0, 10f64.powi(shard as i32 % 5))
                .write(&mut values)
                .map(|()| values)
        };
        let add = |a: Vec<f32>, b: Vec<f32>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        let (expected, mut asked) = (
            tree_sum((0..shards).flat_map(value), add).unwrap(),
            Vec::new(),
        );
        let found = world.sum_shards(shards, |shard| {
            asked.push(shard);
            value(shard).map_err(Error::from)
        })?;
        assert!(
            found == expected && asked.into_iter().eq(world.own_shards(shards)?),
            "{shards} shards of {len}"
        );

        let variables = BTreeMap::from([("x".into(), Var::zeros(len, DType::F32, &Device::Cpu)?)]);
        let sum = world.sum_gradients(&variables, shards, |shard, gradients| {
            gradients.add("x", &Tensor::new(value(shard)?, &Device::Cpu)?)
        })?;
        assert_eq!(sum.get("x")?.to_vec1::<f32>()?, expected);
    }
    Ok(())
}

fn mismatch(world: &Communicator) -> Result<()> {
    let is_odd = world.rank() == 1;
    let (len, tensor) = (
        if is_odd { 6 } else { 3 },
        |shape: (usize, usize), dtype| Tensor::zeros(shape, dtype, &Device::Cpu).unwrap(),
    );
    let variables = BTreeMap::from([(
        if is_odd { "x" } else { "y" }.into(),
        Var::zeros(2, DType::F32, &Device::Cpu)?,
    )]);
    let errors = [
        (
            world.agree("the cursor", [len as u8]).err(),
            "rank 1 has the cursor",
        ),
        (
            world.all_reduce(&mut vec![0f32; len], Reduce::Sum).err(),
            "rank 1 has an all-reduce (Sum) of 6 f32, but rank 0 has an all-reduce (Sum) of 3 f32",
        ),
        (
            if is_odd {
                world.all_gather(&[0u32]).err()
            } else {
                world.all_gather(&[0f32]).err()
            },
            "1 u32",
        ),
        (
            if is_odd {
                world.barrier().err()
            } else {
                world.broadcast(0, &mut [0u8]).err()
            },
            "a barrier",
        ),
        (
            world.reduce_scatter(&vec![0u8; len], Reduce::Max).err(),
            "of 6 u8",
        ),
        (
            world
                .all_reduce_tensor(&tensor((len, 18 / len), DType::F32), Reduce::Sum)
                .err(),
            "[6, 3]",
        ),
        (
            world
                .broadcast_tensor(
                    0,
                    &tensor((1, 1), if is_odd { DType::F16 } else { DType::F32 }),
                )
                .err(),
            "F16",
        ),
        (
            world.sum_shards(3, |_| Ok(vec![0f32; len])).err(),
            "of 6 f32",
        ),
        (
            world.sum_gradients(&variables, 3, |_, _| Ok(())).err(),
            "for the variables",
        ),
        (
            world
                .split(&Grouping::strided(3, 1, if is_odd { 1 } else { 3 })?)
                .err(),
            "the grouping",
        ),
    ];
    for (error, expected) in errors {
        let message = error.expect("there should be an error").to_string();
        assert!(
            message.starts_with("ranks [1] differ") && message.contains(expected),
            "{message}"
        );
    }
    let failed = world.sum_shards(3, |shard| {
        if shard == 1 {
            bail!("no data")
        } else {
            Ok(vec![0f32])
        }
    });
    assert!(failed.unwrap_err().to_string().contains(if is_odd {
        "no data"
    } else {
        "rank 1 has an error of its own"
    }));
    assert!(
        world
            .sum_shards(2, |_| Ok::<_, Error>(vec![0f32]))
            .unwrap_err()
            .to_string()
            .contains("3 ranks are more than the 2")
    );
    assert_eq!(
        world.all_gather(&[world.rank() as u8])?,
        [0, 1, 2],
        "the ranks are still in step"
    );
    Ok(())
}

fn large(world: &Communicator) -> Result<()> {
    const LEN: usize = (1 << 31) + 6;
    let mut values = vec![1 + world.rank() as u8; LEN];
    values[LEN - 1] = 10;
    let all = world.all_gather(&values)?;
    assert_eq!(
        (all.len(), &all[LEN - 2..LEN + 1], all[2 * LEN - 2]),
        (2 * LEN, &[1, 10, 2][..], 2)
    );
    drop(all);
    assert_eq!(
        world.reduce_scatter(&values, Reduce::Sum)?.last(),
        Some(&[3, 20][world.rank()])
    );
    assert_eq!(
        world.sum_shards(2, |_| Ok::<_, Error>(values.clone()))?[LEN - 2..],
        [3, 20]
    );
    world.broadcast(1, &mut values)?;
    world.all_reduce(&mut values, Reduce::Sum)?;
    assert!(values[..LEN - 1].iter().all(|&value| value == 4) && values[LEN - 1] == 20);
    Ok(())
}

/// Rank 1 fails while the others wait for it in a communicator of their own.
fn fail(world: &Communicator, how: &str) -> Result<()> {
    let group = world.split(&Grouping::strided(3, 1, 3)?)?;
    match how {
        _ if world.rank() != 1 => Ok(group.barrier()?),
        "error" => bail!("out of luck"),
        "panic" => panic!("out of luck"),
        "kill" => Ok(Command::new("sh")
            .args(["-c", "kill -9 $PPID"])
            .status()
            .map(drop)?),
        _ => Ok(()),
    }
}
