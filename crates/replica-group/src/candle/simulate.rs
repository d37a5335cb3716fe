//! Every rank's tensors in one process.

use candle_core::Tensor;

use super::{dense, gathered, scattered, wide};
use crate::error::ensure;
use crate::{Grouping, Reduce, Result, tree_sum};

/// Which values [`Grouping::retrieve`] brings back: PopXL's retrieval modes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Retrieval {
    /// That of each group's first member.
    OnePerGroup,
    /// Every rank's.
    AllReplicas,
}

/// These take or give one tensor for each of the [ranks](Grouping::ranks), all of one shape and dtype, so that a
/// parallel layout can be tested in one process. Gradients flow through them.
///
/// ```
/// use replica_group::{Grouping, Reduce, candle_core::{Device, Tensor}};
///
/// let each_rank = [1f32, 2.0, 3.0, 4.0].map(|value| Tensor::new(value, &Device::Cpu).unwrap());
/// let sums = Grouping::strided(4, 2, None)?.simulate_all_reduce(&each_rank, Reduce::Sum)?;
/// assert_eq!(Tensor::stack(&sums, 0)?.to_vec1::<f32>()?, [4.0, 6.0, 4.0, 6.0]);
/// # Ok::<(), replica_group::Error>(())
/// ```
impl Grouping {
    /// Gives each rank its group's entry of a `[groups, ...]` tensor. The ranks of a group share storage.
    ///
    /// # Errors
    /// If the first axis is not the number of groups.
    pub fn spread(&self, per_group: &Tensor) -> Result<Vec<Tensor>> {
        let (dims, groups) = (per_group.dims(), self.num_groups());
        ensure!(
            dims.first() == Some(&groups),
            Mismatch,
            "the shape {dims:?} does not start with the {groups} groups"
        );
        let per_group = dense(per_group)?;
        self.assignment()
            .into_iter()
            .map(|group| Ok(per_group.get(group)?))
            .collect()
    }

    /// The inverse of [`Grouping::spread`]: `[groups, ...]`, or `[ranks, ...]` for all replicas.
    ///
    /// # Errors
    /// Unless there is one tensor for each rank, all alike, as for each method here.
    pub fn retrieve(&self, tensors: &[Tensor], retrieval: Retrieval) -> Result<Tensor> {
        let mut tensors = self.each_rank(tensors)?;
        if retrieval == Retrieval::OnePerGroup {
            tensors = (0..self.num_groups())
                .flat_map(|group| self.places(group).next())
                .map(|place| tensors[place].clone())
                .collect();
        }
        Ok(Tensor::stack(&tensors, 0)?)
    }

    /// Gives each rank the tensor of its group's member number `root`.
    ///
    /// # Errors
    /// If the groups have no such member.
    pub fn simulate_broadcast(&self, root: usize, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        ensure!(
            root < self.group_size(),
            InvalidInput,
            "there is no member {root} among {} to broadcast from",
            self.group_size()
        );
        self.each_group(tensors, |members| Ok(members[root].clone()))
    }

    /// Gives each rank its group's tensors joined on the first axis. Scalars become a vector.
    ///
    /// # Errors
    /// As [`Grouping::retrieve`].
    pub fn simulate_all_gather(&self, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        self.each_group(tensors, |members| {
            Ok(Tensor::stack(&members, 0)?.reshape(gathered(members[0].dims(), members.len()))?)
        })
    }

    /// Gives each rank its group's element-wise reduction, taken in the [fixed tree](tree_sum).
    ///
    /// # Errors
    /// As [`Grouping::retrieve`].
    pub fn simulate_all_reduce(&self, tensors: &[Tensor], reduce: Reduce) -> Result<Vec<Tensor>> {
        let combine = match reduce {
            Reduce::Sum => Tensor::add,
            Reduce::Min => |a: &Tensor, b: &Tensor| a.minimum(b),
            Reduce::Max => |a: &Tensor, b: &Tensor| a.maximum(b),
        };
        self.each_group(tensors, |members| {
            let dtype = members[0].dtype();
            let widened = members.iter().map(|member| member.to_dtype(wide(dtype)));
            Ok(tree_sum(widened, |a, b| combine(&a?, &b?))
                .expect("a group has members")?
                .to_dtype(dtype)?)
        })
    }

    /// Gives each rank its equal part, along the first axis, of its group's reduction.
    ///
    /// # Errors
    /// If the group size does not divide that axis.
    pub fn simulate_reduce_scatter(
        &self,
        tensors: &[Tensor],
        reduce: Reduce,
    ) -> Result<Vec<Tensor>> {
        let part = |(place, whole): (usize, &Tensor)| {
            let len = scattered(whole.dims(), self.group_size())?[0];
            Ok(whole.narrow(0, self.locate(place).1 * len, len)?)
        };
        self.simulate_all_reduce(tensors, reduce)?
            .iter()
            .enumerate()
            .map(part)
            .collect()
    }

    fn each_rank(&self, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        ensure!(
            tensors.len() == self.world_size(),
            Mismatch,
            "there are {} tensors for {} ranks",
            tensors.len(),
            self.world_size()
        );
        for (rank, tensor) in self.ranks().zip(tensors) {
            let [found, expected] =
                [tensor, &tensors[0]].map(|tensor| (tensor.dims(), tensor.dtype()));
            ensure!(
                found == expected,
                Mismatch,
                "rank {rank} has {found:?}, but the first has {expected:?}"
            );
        }
        tensors.iter().map(dense).collect()
    }

    /// Gives each rank the result of `combine` on its group's tensors.
    fn each_group(
        &self,
        tensors: &[Tensor],
        combine: impl Fn(Vec<Tensor>) -> Result<Tensor>,
    ) -> Result<Vec<Tensor>> {
        let tensors = self.each_rank(tensors)?;
        let results = (0..self.num_groups()).map(|group| {
            combine(
                self.places(group)
                    .map(|place| tensors[place].clone())
                    .collect(),
            )
        });
        let results = results.collect::<Result<Vec<Tensor>>>()?;
        Ok(self
            .assignment()
            .into_iter()
            .map(|group| results[group].clone())
            .collect())
    }
}
