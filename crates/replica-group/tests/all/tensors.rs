use std::collections::BTreeMap;

use replica_group::candle_core::{DType, Device, Tensor, Var};
use replica_group::{Communicator, Grouping, Key, Reduce, Result, Retrieval, tree_sum};
use test_support::assert_refused;

fn rows(tensors: &[Tensor]) -> Vec<Vec<i64>> {
    tensors
        .iter()
        .map(|tensor| tensor.to_vec1().unwrap())
        .collect()
}

#[test]
fn collectives_in_one_process() -> Result<()> {
    let grouping = Grouping::from_assignment(4, &[0, 1, 1, 0])?;
    let tensors =
        [[1i64, 8], [2, 7], [30, 6], [4, 50]].map(|row| Tensor::new(&row, &Device::Cpu).unwrap());
    assert_eq!(
        rows(&grouping.simulate_all_reduce(&tensors, Reduce::Sum)?),
        [[5, 58], [32, 13], [32, 13], [5, 58]]
    );
    assert_eq!(
        rows(&grouping.simulate_all_reduce(&tensors, Reduce::Min)?)[..2],
        [[1, 8], [2, 6]]
    );
    assert_eq!(
        rows(&grouping.simulate_reduce_scatter(&tensors, Reduce::Max)?),
        [[4], [30], [7], [50]]
    );
    assert_eq!(
        rows(&grouping.simulate_all_gather(&tensors)?)[2..],
        [[2, 7, 30, 6], [1, 8, 4, 50]]
    );
    assert_eq!(
        rows(&grouping.simulate_broadcast(1, &tensors)?),
        [[4, 50], [30, 6], [30, 6], [4, 50]]
    );

    let per_group = grouping.retrieve(&tensors, Retrieval::OnePerGroup)?;
    let replicas = grouping.retrieve(&grouping.spread(&per_group)?, Retrieval::AllReplicas)?;
    assert_eq!(replicas.to_vec2::<i64>()?, [[1, 8], [2, 7], [2, 7], [1, 8]]);

    assert_refused(
        grouping.spread(&replicas),
        "[4, 2] does not start with the 2 groups",
    );
    assert_refused(
        grouping.simulate_all_gather(&tensors[1..]),
        "3 tensors for 4 ranks",
    );
    assert_refused(
        grouping.simulate_all_gather(&[&tensors[..3], &[replicas]].concat()),
        "rank 3 has ([4, 2], I64)",
    );
    assert_refused(
        Grouping::strided(4, 1, 4)?.simulate_reduce_scatter(&tensors, Reduce::Sum),
        "over 4 ranks",
    );
    Ok(())
}

#[test]
fn gradients_are_summed_in_the_tree_with_empty_shards_as_zeros() -> Result<()> {
    let variable = |name: &str, dtype| {
        (
            name.to_owned(),
            Var::zeros(50, dtype, &Device::Cpu).unwrap(),
        )
    };
    let variables = BTreeMap::from([
        variable("used", DType::F32),
        variable("unused", DType::F32),
        variable("half", DType::BF16),
    ]);
    let gradient = |shard: usize| {
        Key::new(0)
            .child(shard)
            .normal(0.0, f64::from(shard != 2))
            .tensor(50, DType::F32, &Device::Cpu)
            .unwrap()
    };
    let sum = Communicator::alone().sum_gradients(&variables, 7, |shard, gradients| {
        if shard != 2 {
            gradients.backward(
                &((variables["used"].as_tensor() * gradient(shard))?.sum_all()? + 1.0)?,
            )?;
            // In BF16, adding 1 to 256 would change nothing.
            for part in [if shard == 0 { 251f32 } else { 0.0 }, 1.0, 1.0] {
                gradients.add("half", &Tensor::full(part, 50, &Device::Cpu)?)?;
            }
        }
        Result::<()>::Ok(())
    })?;
    let expected = tree_sum((0..7).map(gradient), |a, b| (a + b).unwrap())
        .unwrap()
        .to_vec1::<f32>()?;
    assert_ne!(
        expected,
        (0..7)
            .map(gradient)
            .reduce(|a, b| (a + b).unwrap())
            .unwrap()
            .to_vec1::<f32>()?,
        "the order should matter"
    );
    assert_eq!(
        sum.to_grad_store()?
            .get(&variables["used"])
            .unwrap()
            .to_vec1::<f32>()?,
        expected
    );
    assert_eq!(
        (sum.loss(), sum.get("unused")?.to_vec1::<f32>()?),
        (6.0, vec![0.0; 50])
    );
    assert_eq!(
        (
            sum.get("half")?.dtype(),
            sum.get("half")?.to_dtype(DType::F32)?.to_vec1::<f32>()?[0]
        ),
        (DType::BF16, 264.0)
    );
    assert_refused(sum.get("other"), "no variable \"other\"");
    assert_refused(
        sum.clone().add("used", &Tensor::new(0f32, &Device::Cpu)?),
        "has the shape [], not [50]",
    );
    assert_refused(
        Communicator::alone().sum_shards(3, |shard| {
            Ok::<_, replica_group::Error>(vec![0u8; shard / 2])
        }),
        "one shard has 0 values, and a later one 1",
    );
    Ok(())
}
