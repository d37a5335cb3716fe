//! The two ends of a tensor-parallel block, with gradients.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::{CpuStorage, CustomOp1, Device, Layout, Shape, Storage, Tensor};

use super::collectives::Collective;
use crate::{Communicator, Result};

thread_local! {
    /// candle's operations have to be `Send` and a communicator is not, so it waits here for the backward pass.
    static WAITING: RefCell<BTreeMap<u64, Communicator>> = const { RefCell::new(BTreeMap::new()) };
}

/// Megatron's pair of operations, for layers whose weights are split among these ranks. Both sums follow the
/// [fixed tree](crate::tree_sum) and go through the host.
///
/// ```
/// use replica_group::{Communicator, Result, candle_core::Tensor};
///
/// /// `up` has this rank's columns of the first layer, and `down` its rows of the second.
/// fn feed_forward(tp: &Communicator, x: &Tensor, up: &Tensor, down: &Tensor) -> Result<Tensor> {
///     tp.leave_parallel(&tp.enter_parallel(x)?.matmul(up)?.relu()?.matmul(down)?)
/// }
/// ```
impl Communicator {
    /// The same values, for an input that every rank holds whole. Its gradient is summed over the ranks, so each has
    /// to take the same backward pass, on this thread.
    ///
    /// # Errors
    /// If candle cannot copy the tensor. The backward pass fails as [`Communicator::leave_parallel`] does.
    pub fn enter_parallel(&self, whole: &Tensor) -> Result<Tensor> {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        if self.world_size() == 1 {
            return Ok(whole.clone());
        }
        let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
        WAITING.with_borrow_mut(|waiting| waiting.insert(ticket, self.clone()));
        Boundary {
            value: whole.detach(),
            ticket: Some(ticket),
        }
        .apply(whole)
    }

    /// The sum of every rank's `part`. Each part's gradient is that of the sum, which all ranks are taken to share.
    ///
    /// # Errors
    /// On every rank, if the shapes or dtypes differ.
    pub fn leave_parallel(&self, part: &Tensor) -> Result<Tensor> {
        if self.world_size() == 1 {
            return Ok(part.clone());
        }
        Boundary {
            value: self.on_tensor(Collective::TreeSum, &part.detach())?,
            ticket: None,
        }
        .apply(part)
    }
}

/// Gives `value` in place of its input, and passes the gradient back: summed over the ranks if it has a ticket.
struct Boundary {
    value: Tensor,
    ticket: Option<u64>,
}

impl Boundary {
    fn apply(self, input: &Tensor) -> Result<Tensor> {
        if input.elem_count() == 0 || !input.track_op() {
            return Ok(self.value.clone());
        }
        Ok(input
            .to_device(&Device::Cpu)?
            .apply_op1(self)?
            .to_device(input.device())?)
    }
}

impl CustomOp1 for Boundary {
    fn name(&self) -> &'static str {
        "replica-group-boundary"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        let value = self.value.force_contiguous()?.to_device(&Device::Cpu)?;
        let (storage, _) = value.storage_and_layout();
        let Storage::Cpu(storage) = &*storage else {
            candle_core::bail!("a copy on the CPU is not there")
        };
        Ok((storage.clone(), value.shape().clone()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        let Some(ticket) = self.ticket else {
            return Ok(Some(gradient.clone()));
        };
        let Some(ranks) = WAITING.with_borrow(|waiting| waiting.get(&ticket).cloned()) else {
            candle_core::bail!(
                "the backward pass has to run on the thread that called `enter_parallel`"
            )
        };
        Ok(Some(
            ranks.on_tensor(Collective::TreeSum, &gradient.detach())?,
        ))
    }
}

impl Drop for Boundary {
    fn drop(&mut self) {
        _ = self
            .ticket
            .map(|ticket| WAITING.try_with(|waiting| waiting.borrow_mut().remove(&ticket)));
    }
}
