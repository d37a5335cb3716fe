//! The two ends of a tensor-parallel block, with gradients.
//!
//! Inside the block each rank has its own share of the weights. Outside it, all ranks hold the same
//! tensors. The two ends mirror each other:
//!
//! | | Forward | Backward |
//! |---|---|---|
//! | [`enter`] | unchanged | summed over the ranks |
//! | [`leave`] | summed over the ranks | unchanged |
//!
//! The input feeds every rank's share, so its gradient is the sum of theirs. The output is the sum
//! of the shares, so each share's gradient is that of the output.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use candle_core::{
    CpuStorage, CudaStorage, CustomOp1, Layout, MetalStorage, Shape, Storage, Tensor,
};

use super::collectives::{self, Collective};
use super::devices::check_size;
use crate::Result;
use crate::communicator::Member;
use crate::communicator::agreement::prepare_and_begin;

const OTHER_DEVICE: &str = "the output of a tensor-parallel block is not on its input's device";

pub(super) fn enter(member: &Member, whole: &Tensor) -> Result<Tensor> {
    if member.size == 1 {
        return pass_through(member, whole);
    }
    let boundary = Boundary {
        output: whole.detach(),
        backward: Backward::SumOver(Ticket::deposit(member)),
    };
    boundary.attach_to(whole)
}

pub(super) fn leave(member: &Member, share: &Tensor) -> Result<Tensor> {
    if member.size == 1 {
        return pass_through(member, share);
    }
    // A collective refuses a tensor that tracks a gradient. The boundary restores the connection.
    let boundary = Boundary {
        output: collectives::run(member, Collective::TreeSum, &share.detach())?,
        backward: Backward::Unchanged,
    };
    boundary.attach_to(share)
}

/// Either end of a block on one rank, where both ways are unchanged. It still begins a collective,
/// which is where the rank learns that its job has stopped.
fn pass_through(member: &Member, tensor: &Tensor) -> Result<Tensor> {
    prepare_and_begin(
        member,
        || Ok(tensor.clone()),
        |_| "an end of a tensor-parallel block".into(),
    )
}

/// One end of a block, as a node of candle's graph. Its output is already known, and it is there
/// only to decide what the backward pass does.
struct Boundary {
    output: Tensor,
    backward: Backward,
}

/// What a [`Boundary`] does with its output's gradient.
enum Backward {
    Unchanged,
    SumOver(Ticket),
}

impl Boundary {
    /// The output, as a function of `input`.
    fn attach_to(self, input: &Tensor) -> Result<Tensor> {
        let has_gradient = input.elem_count() > 0 && input.track_op();
        if !has_gradient {
            return Ok(self.output);
        }

        check_size(input)?;
        Ok(input.apply_op1(self)?)
    }

    /// A copy of the output on its own device, so that neither way crosses the bus for it.
    fn copy_of_output(&self) -> candle_core::Result<(Storage, Shape)> {
        // candle takes the storage to be exactly the result, which a view's is not.
        let output = self.output.force_contiguous()?;
        let (storage, layout) = output.storage_and_layout();
        Ok((storage.try_clone(layout)?, output.shape().clone()))
    }
}

impl CustomOp1 for Boundary {
    fn name(&self) -> &'static str {
        "replica-group-boundary"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        match self.copy_of_output()? {
            (Storage::Cpu(storage), shape) => Ok((storage, shape)),
            _ => candle_core::bail!("{OTHER_DEVICE}"),
        }
    }

    fn cuda_fwd(&self, _: &CudaStorage, _: &Layout) -> candle_core::Result<(CudaStorage, Shape)> {
        match self.copy_of_output()? {
            (Storage::Cuda(storage), shape) => Ok((storage, shape)),
            _ => candle_core::bail!("{OTHER_DEVICE}"),
        }
    }

    fn metal_fwd(
        &self,
        _: &MetalStorage,
        _: &Layout,
    ) -> candle_core::Result<(MetalStorage, Shape)> {
        match self.copy_of_output()? {
            (Storage::Metal(storage), shape) => Ok((storage, shape)),
            _ => candle_core::bail!("{OTHER_DEVICE}"),
        }
    }

    fn bwd(
        &self,
        _input: &Tensor,
        _output: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        let Backward::SumOver(ticket) = &self.backward else {
            return Ok(Some(gradient.clone()));
        };
        let Some(member) = ticket.member() else {
            candle_core::bail!(
                "the backward pass has to run on the thread that called `enter_parallel`"
            )
        };
        // This is a collective: it waits until every rank's backward pass has reached a boundary.
        let sum = collectives::run(&member, Collective::TreeSum, &gradient.detach())?;
        Ok(Some(sum))
    }
}

thread_local! {
    /// The members that this thread's [`Ticket`]s stand for.
    static DEPOSITS: RefCell<BTreeMap<u64, Member>> = const { RefCell::new(BTreeMap::new()) };
}

/// Stands for a [`Member`] in candle's graph. The graph has to be `Send` and a member is not, so
/// the member stays on its thread until the ticket is dropped.
struct Ticket {
    number: u64,
}

impl Ticket {
    fn deposit(member: &Member) -> Ticket {
        // One counter for all threads, so that a ticket taken to another thread finds nothing
        // there, and never some other rank's member.
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);

        DEPOSITS.with_borrow_mut(|deposits| deposits.insert(number, member.clone()));
        Ticket { number }
    }

    /// `None` on any thread but the one that made the deposit.
    fn member(&self) -> Option<Member> {
        DEPOSITS.with_borrow(|deposits| deposits.get(&self.number).cloned())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // If the thread is ending, its deposits may be gone already. On another thread this finds
        // nothing, and the member stays until its own thread ends.
        let _ = DEPOSITS.try_with(|deposits| deposits.borrow_mut().remove(&self.number));
    }
}
