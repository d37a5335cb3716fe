//! Gradients summed over shards, and through the tensor-parallel pair.

use std::collections::BTreeMap;

use replica_group::candle_core::{DType, Device, Tensor, Var};
use replica_group::{Communicator, Error, Gradients, Result, tree_sum};
use test_support::assert_refused;

use crate::{add_vectors, mixed_values, on_threads};

const LEN: usize = 50;
const SHARDS: usize = 7;
const EMPTY_SHARD: usize = 2;

fn tensor(values: Vec<f32>) -> Result<Tensor> {
    Ok(Tensor::new(values, &Device::Cpu)?)
}

fn zero_variables(dtypes: &[(&str, DType)]) -> Result<BTreeMap<String, Var>> {
    let mut variables = BTreeMap::new();
    for &(name, dtype) in dtypes {
        variables.insert(name.to_owned(), Var::zeros(LEN, dtype, &Device::Cpu)?);
    }
    Ok(variables)
}

/// Gives "used" the shard's mixed values as its gradient, with a loss of 1, and "half" three parts.
fn compute_shard(used: &Var, shard: usize, gradients: &mut Gradients) -> Result<()> {
    if shard == EMPTY_SHARD {
        return Ok(());
    }
    let weighted = (used.as_tensor() * tensor(mixed_values(shard, LEN))?)?;
    gradients.backward(&(weighted.sum_all()? + 1.0)?)?;

    // In BF16, adding 1 to 256 would change nothing.
    let first = if shard == 0 { 251.0 } else { 0.0 };
    for value in [first, 1.0, 1.0] {
        gradients.add("half", &tensor(vec![value; LEN])?)?;
    }
    Ok(())
}

fn check_sum_of_gradients(world: &Communicator) -> Result<()> {
    let variables = zero_variables(&[
        ("used", DType::F32),
        ("unused", DType::F32),
        ("half", DType::BF16),
    ])?;
    let used = &variables["used"];
    let mut sum = world.sum_gradients(&variables, SHARDS, |shard, gradients| {
        compute_shard(used, shard, gradients)
    })?;

    let mut each_shard: Vec<_> = (0..SHARDS).map(|shard| mixed_values(shard, LEN)).collect();
    each_shard[EMPTY_SHARD].fill(0.0);
    let expected = tree_sum(each_shard.clone(), add_vectors).unwrap();
    let left_to_right = each_shard.into_iter().reduce(add_vectors).unwrap();
    assert_ne!(expected, left_to_right, "the order should matter");

    let store = sum.to_grad_store()?;
    assert_eq!(store.get(used).unwrap().to_vec1::<f32>()?, expected);
    assert_eq!(sum.loss(), 6.0);
    assert_eq!(sum.get("unused")?.to_vec1::<f32>()?, [0.0; LEN]);

    let half = sum.get("half")?;
    assert_eq!(half.dtype(), DType::BF16);
    assert_eq!(half.to_dtype(DType::F32)?.to_vec1::<f32>()?, [264.0; LEN]);

    assert_refused(sum.get("other"), "no variable \"other\"");
    assert_refused(
        sum.add("used", &Tensor::new(0f32, &Device::Cpu)?),
        "has the shape [], not [50]",
    );
    Ok(())
}

#[test]
fn gradients_are_summed_in_the_tree_with_empty_shards_as_zeros() -> Result<()> {
    check_sum_of_gradients(&Communicator::alone())?;
    for ranks in 1..=SHARDS {
        on_threads(ranks, check_sum_of_gradients)?;
    }
    Ok(())
}

#[test]
fn doubles_stay_doubles_between_ranks() -> Result<()> {
    on_threads(2, |world| {
        let variables = zero_variables(&[("x", DType::F64)])?;
        let sum = world.sum_gradients(&variables, 2, |shard, gradients| {
            gradients.add("x", &Tensor::full([1.0, 1e-12][shard], LEN, &Device::Cpu)?)
        })?;
        assert_eq!(sum.get("x")?.to_vec1::<f64>()?, [1.0 + 1e-12; LEN]);
        Ok::<_, Error>(())
    })?;
    Ok(())
}

#[test]
fn a_fault_on_one_rank_reaches_the_caller() {
    let wrong_name = on_threads(3, |world| {
        let variables = zero_variables(&[("x", DType::F32)])?;
        world.sum_gradients(&variables, 3, |shard, gradients| {
            gradients.add(["x", "x", "y"][shard], &tensor(vec![0.0; LEN])?)
        })
    });
    assert_refused(wrong_name, "there is no variable \"y\"");

    let other_variables = on_threads(3, |world| {
        let variables = zero_variables(&[(["x", "x", "y"][world.rank()], DType::F32)])?;
        world.sum_gradients(&variables, 3, |_, _| Ok::<_, Error>(()))
    });
    assert_refused(other_variables, "ranks [2] differ");
}

#[test]
fn the_tensor_parallel_pair_sums_in_the_tree_both_ways() -> Result<()> {
    for ranks in 1..=6 {
        let weights: Vec<_> = (0..ranks).map(|rank| mixed_values(rank, LEN)).collect();
        let expected = tree_sum(weights.clone(), add_vectors).unwrap();
        if ranks >= 4 {
            let left_to_right = weights.iter().cloned().reduce(add_vectors).unwrap();
            assert_ne!(expected, left_to_right, "the order should matter");
        }

        // Each rank multiplies ones by its weights. So the output is the sum of the weights, and
        // so is the input's gradient. A weight's gradient is the input, and is not summed.
        on_threads(ranks, move |tp| {
            let input = Var::ones(LEN, DType::F32, &Device::Cpu)?;
            let weight = Var::new(weights[tp.rank()].clone(), &Device::Cpu)?;
            let share = (tp.enter_parallel(&input)? * weight.as_tensor())?;
            let output = tp.leave_parallel(&share)?;
            assert_eq!(output.to_vec1::<f32>()?, expected);

            let store = output.sum_all()?.backward()?;
            assert_eq!(store.get(&input).unwrap().to_vec1::<f32>()?, expected);
            assert_eq!(store.get(&weight).unwrap().to_vec1::<f32>()?, [1.0; LEN]);
            Ok::<_, Error>(())
        })?;
    }
    Ok(())
}

#[test]
fn the_backward_pass_belongs_to_the_ranks_thread() -> Result<()> {
    let outputs = on_threads(2, |tp| {
        let input = Var::ones(LEN, DType::F32, &Device::Cpu)?;
        tp.enter_parallel(&input)
    })?;
    assert_refused(
        outputs[0].backward(),
        "has to run on the thread that called `enter_parallel`",
    );
    Ok(())
}

#[test]
fn a_rank_that_skips_the_backward_pass_is_named() {
    let result = on_threads(2, |tp| {
        let input = Var::ones(LEN, DType::F32, &Device::Cpu)?;
        let output = tp.leave_parallel(&tp.enter_parallel(&input)?)?;
        if tp.rank() == 0 {
            output.backward()?;
        }
        Ok::<_, Error>(())
    });
    assert_refused(result, "rank 1 has finished");
}
