//! Finishing the sum of gradients among several ranks, through the host.
//!
//! The [reproducible sum](crate::communicator::sum) adds vectors. So each of a rank's subtrees is
//! moved into *buckets*: a large variable is one by itself, and small neighbours share one, so that
//! they do not each cost a message. Each tensor is freed as it goes in, and each summed bucket as
//! its tensors come out. The gradients so never exist twice.
//!
//! A first bucket has the loss, and a *mark* for each variable: 1 if the subtree has a gradient for
//! it, and 0 if zeros stand in. Every rank reads the same summed marks, so all call the same
//! variables missing, whichever shards they hold. With room for 3 elements in a bucket:
//!
//! ```text
//!            loss  marks: a b c  |  a     b  |  c
//! rank 0       2          1 0 0  |  3 4   0  |  0
//! rank 1       5          1 1 0  |  1 1   0  |  0
//! sum          7          2 1 0  |  4 5   0  |  0
//! ```

use std::collections::BTreeMap;

use candle_core::{Device, Tensor, Var, WithDType};

use super::{Gradients, add_own_shards};
use crate::candle::devices::{download, upload};
use crate::communicator::Member;
use crate::communicator::agreement::hash;
use crate::communicator::sum::{Bucket, round_len, sum_subtrees};
use crate::{Element, Error, Result};

/// The variables that share a bucket, with their names. There is at least one.
type Sharing<'a> = Vec<(&'a String, &'a Var)>;

/// The sum over the shards of all the ranks. `T` is the type of `zero.dtype`.
pub(super) fn sum<T: Element + WithDType, E: From<Error>>(
    member: &Member,
    zero: Gradients,
    shards: usize,
    compute: impl FnMut(usize, &mut Gradients) -> Result<(), E>,
) -> Result<Gradients, E> {
    let plan = plan_buckets(&zero.variables, round_len(member.size));
    // Equal lengths would not show that the ranks have the same variables.
    let detail = format!(" for the variables {:016x}", fingerprint(&zero.variables));
    let summed = sum_subtrees::<T, E>(member, shards, &detail, || {
        let subtrees = add_own_shards(member, &zero, shards, compute)?;
        Ok(into_buckets(subtrees, &plan)?)
    })?;
    Ok(from_buckets(zero.clone(), summed, &plan)?)
}

/// A hash of the variables' names, shapes and dtypes, for the ranks of one job to compare.
fn fingerprint(variables: &BTreeMap<String, Var>) -> u64 {
    let mut described = Vec::new();
    for (name, variable) in variables {
        described.push((name, variable.dims(), variable.dtype()));
    }
    hash(format!("{described:?}").as_bytes())
}

/// Cuts the variables into runs of at most `room` elements, or else of one variable.
fn plan_buckets(variables: &BTreeMap<String, Var>, room: usize) -> Vec<Sharing<'_>> {
    let mut plan: Vec<Sharing> = Vec::new();
    let mut filled = 0;
    for (name, variable) in variables {
        filled += variable.elem_count();
        match plan.last_mut() {
            Some(sharing) if filled <= room => sharing.push((name, variable)),
            _ => {
                plan.push(vec![(name, variable)]);
                filled = variable.elem_count();
            }
        }
    }
    plan
}

fn into_buckets<T: WithDType>(
    mut subtrees: Vec<Gradients>,
    plan: &[Sharing],
) -> Result<Vec<Bucket<T>>> {
    let mut buckets = vec![Bucket::from_iter(subtrees.iter().map(loss_and_marks))];
    for sharing in plan {
        let mut bucket = Bucket::new();
        for subtree in &mut subtrees {
            bucket.push(take_values(subtree, sharing)?);
        }
        buckets.push(bucket);
    }
    Ok(buckets)
}

fn loss_and_marks<T: WithDType>(subtree: &Gradients) -> Vec<T> {
    let mut values = vec![T::from_f64(subtree.loss)];
    for name in subtree.variables.keys() {
        let is_given = subtree.sums.contains_key(name);
        values.push(T::from_f64(f64::from(is_given)));
    }
    values
}

/// Takes these variables' gradients out of `subtree`, and lays them end to end on the host.
fn take_values<T: WithDType>(subtree: &mut Gradients, sharing: &Sharing) -> Result<Vec<T>> {
    let mut parts = Vec::new();
    for &(name, variable) in sharing {
        let len = variable.elem_count();
        parts.push(match subtree.sums.remove(name) {
            Some(sum) if len > 0 => download(&sum)?.flatten_all()?.to_vec1()?,
            _ => vec![T::from_f64(0.0); len],
        });
    }
    // A variable by itself may be large, and needs no second copy.
    if parts.len() == 1 {
        return Ok(parts.swap_remove(0));
    }
    Ok(parts.concat())
}

/// Fills the empty `sum` from the summed buckets.
fn from_buckets<T: WithDType>(
    mut sum: Gradients,
    mut summed: Vec<Vec<T>>,
    plan: &[Sharing],
) -> Result<Gradients> {
    let loss_and_marks = summed.remove(0);
    sum.loss = loss_and_marks[0].to_f64();
    let mut marks = loss_and_marks[1..].iter();

    for (mut values, sharing) in summed.into_iter().zip(plan) {
        let mut start = 0;
        for (&(name, variable), mark) in sharing.iter().zip(&mut marks) {
            let len = variable.elem_count();
            if mark.to_f64() > 0.0 {
                // Not a view of the bucket, all of which candle would move to read one gradient.
                let own = match sharing.len() {
                    1 => std::mem::take(&mut values),
                    _ => values[start..start + len].to_vec(),
                };
                let on_host = Tensor::from_vec(own, variable.shape(), &Device::Cpu)?;
                let gradient = upload(&on_host, variable.device())?;
                sum.sums.insert(name.clone(), gradient);
            }
            start += len;
        }
    }
    Ok(sum)
}

#[cfg(test)]
mod tests {
    use candle_core::DType;

    use super::*;

    #[test]
    fn the_worked_example_misses_one_variable() -> Result<()> {
        let mut variables = BTreeMap::new();
        for (name, len) in [("a", 2), ("b", 1), ("c", 1)] {
            variables.insert(name.into(), Var::zeros(len, DType::F32, &Device::Cpu)?);
        }
        let zero = Gradients::zero(&variables);
        let plan = plan_buckets(&variables, 3);

        let mut first = zero.clone();
        first.loss = 2.0;
        first.add("a", &Tensor::new(&[3f32, 4.], &Device::Cpu)?)?;
        let buckets = into_buckets::<f32>(vec![first], &plan)?.concat();
        assert_eq!(buckets, [&[2., 1., 0., 0.][..], &[3., 4., 0.], &[0.]]);

        let summed = vec![vec![7f32, 2., 1., 0.], vec![4., 5., 0.], vec![0.]];
        let sum = from_buckets(zero, summed, &plan)?;
        assert_eq!(sum.loss(), 7.0);
        assert_eq!(sum.get("a")?.to_vec1::<f32>()?, [4., 5.]);
        assert_eq!(sum.missing(), ["c"]);
        Ok(())
    }
}
