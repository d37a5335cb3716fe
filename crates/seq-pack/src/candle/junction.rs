//! An operation with several outputs, which candle's graph does not have, made from two that it
//! does. It is the CPU's path of a [scatter](super::scatter).
//!
//! Each output is a *branch*: a gather whose values come from a detached source. In the graph it
//! depends on the source only through the *hub*, a single number:
//!
//! ```text
//!                  +-- branch 0
//! source -- hub ---+-- branch 1
//!                  +-- branch 2
//! ```
//!
//! In the backward pass a branch leaves its gradient in a mailbox, and adds 1 to the hub's. candle
//! comes to the hub only after all the branches that the loss depends on. The hub then takes their
//! gradients out, and makes the source's with one gather on the reversed runs.
//!
//! **The hub takes just the gradients of its own pass.** Several threads may go back through one
//! graph at once, so each has its own mailbox. And a pass that fails halfway leaves gradients
//! behind, so the hub takes only the newest. Its own gradient, the sum of the 1s, says how many: a
//! loss that uses branches 0 and 2 gives it 2.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use candle_core::{CpuStorage, CustomOp1, CustomOp2, Layout, Shape, Tensor};

use super::Pad;
use super::gather::{Gather, gather, trailing_axes};
use super::tensor::flatten;
use crate::Result;
use crate::layout::indexing::runs::{self, Run};

/// Where the gathers from one source on the CPU branch off.
pub(super) struct Junction {
    /// Contiguous, and detached.
    source: Tensor,
    hub: Tensor,
    mailboxes: Arc<Mailboxes>,
}

impl Junction {
    pub(super) fn after(source: &Tensor) -> Result<Junction> {
        let mailboxes = Arc::new(Mailboxes::default());
        let hub = source.apply_op1(Hub {
            mailboxes: Arc::clone(&mailboxes),
        })?;
        Ok(Junction {
            source: source.detach(),
            hub,
            mailboxes,
        })
    }

    /// `[places, ...]`: what `gather` makes of the source.
    pub(super) fn branch(&self, gather: Gather) -> Result<Tensor> {
        let mailboxes = Arc::clone(&self.mailboxes);
        let branch = Branch { gather, mailboxes };
        Ok(self.source.apply_op2(&self.hub, branch)?)
    }
}

/// The gradient of one branch.
struct Parcel {
    /// `[places, ...]`, contiguous.
    gradient: Tensor,
    /// The branch's runs, from the source to those places.
    runs: Vec<Run>,
}

/// The parcels that wait for the hub: each thread's, the oldest first.
#[derive(Default)]
struct Mailboxes {
    by_thread: Mutex<HashMap<ThreadId, Vec<Parcel>>>,
}

impl Mailboxes {
    fn leave(&self, parcel: Parcel) {
        let thread = thread::current().id();
        self.lock().entry(thread).or_default().push(parcel);
    }

    /// The last `count` parcels that this thread has left.
    fn take_newest(&self, count: usize) -> Vec<Parcel> {
        let thread = thread::current().id();
        let mut by_thread = self.lock();
        let parcels = by_thread.entry(thread).or_default();
        // Any before those belong to a pass that failed, or to one that this pass runs inside.
        parcels.split_off(parcels.len() - count)
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<ThreadId, Vec<Parcel>>> {
        // Each change is one call on the map, so a panic cannot leave it half made.
        self.by_thread
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// From the detached source and the hub, to one output.
struct Branch {
    gather: Gather,
    mailboxes: Arc<Mailboxes>,
}

impl CustomOp2 for Branch {
    fn name(&self) -> &'static str {
        "seq-pack-branch"
    }

    fn cpu_fwd(
        &self,
        source: &CpuStorage,
        source_layout: &Layout,
        _hub: &CpuStorage,
        _hub_layout: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        self.gather.cpu_fwd(source, source_layout)
    }

    fn bwd(
        &self,
        _source: &Tensor,
        hub: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>)> {
        self.mailboxes.leave(Parcel {
            // The gradient may come in any layout, and a gather needs it contiguous.
            gradient: flatten(gradient, &output.dims()[..1], "the gradient")?,
            runs: self.gather.runs().to_vec(),
        });
        Ok((None, Some(hub.ones_like()?)))
    }
}

/// From the source to a scalar whose value is never read.
struct Hub {
    mailboxes: Arc<Mailboxes>,
}

impl CustomOp1 for Hub {
    fn name(&self) -> &'static str {
        "seq-pack-hub"
    }

    fn cpu_fwd(&self, _: &CpuStorage, _: &Layout) -> candle_core::Result<(CpuStorage, Shape)> {
        // Its gradient has this dtype too, which counts any number of branches exactly.
        Ok((CpuStorage::F64(vec![0.0]), Shape::from(())))
    }

    fn bwd(
        &self,
        source: &Tensor,
        _hub: &Tensor,
        branch_count: &Tensor,
    ) -> candle_core::Result<Option<Tensor>> {
        let branch_count = branch_count.to_scalar::<f64>()? as usize;
        let parcels = self.mailboxes.take_newest(branch_count);
        Ok(Some(source_gradient(source, &parcels)?))
    }
}

/// Each parcel's gradient at the places that its branch read, and zeros at any that none did.
fn source_gradient(source: &Tensor, parcels: &[Parcel]) -> Result<Tensor> {
    let mut gradients = Vec::with_capacity(parcels.len());
    let mut all_runs = Vec::new();
    for (index, parcel) in parcels.iter().enumerate() {
        gradients.push(parcel.gradient.clone());
        // Once it is reversed, a run reads from its own parcel.
        for &run in &parcel.runs {
            all_runs.push(Run {
                source: index,
                ..run
            });
        }
    }

    let source_places = source.dims()[0];
    let reversed = runs::reversed(&all_runs);
    if !any_overlap(&reversed) {
        return gather(&gradients, reversed, &[source_places], Pad::ZERO);
    }

    // Several branches have read one place, so their gradients are added and not copied. Those of
    // the padding go to one more place after the source's, which is then left out.
    let mut indices = Vec::new();
    for Parcel { gradient, runs } in parcels {
        let places = gradient.dims()[0];
        indices.extend(runs::source_places(runs, places, source_places)?);
    }
    let indices = Tensor::new(indices, source.device())?;
    let dims = [&[source_places + 1], trailing_axes(source)].concat();
    let zeros = Tensor::zeros(dims, source.dtype(), source.device())?;
    let sums = zeros.index_add(&indices, &Tensor::cat(&gradients, 0)?, 0)?;
    Ok(sums.narrow(0, 0, source_places)?)
}

/// Whether any of `runs`, which rise in `to`, starts before the one before it ends.
fn any_overlap(runs: &[Run]) -> bool {
    runs.windows(2)
        .any(|pair| pair[1].to < pair[0].to + pair[0].len)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use candle_core::{Device, Var};

    use super::*;

    /// A source of three places, and a branch for each.
    fn three_branches() -> Result<(Var, Vec<Tensor>)> {
        let source = Var::new(&[1f32, 2., 3.], &Device::Cpu)?;
        let junction = Junction::after(&source)?;
        let mut branches = Vec::new();
        for place in 0..3 {
            let gather = Gather::new(&source, vec![Run::new(0, place, 0, 1)], &[1], Pad::ZERO)?;
            branches.push(junction.branch(gather)?);
        }
        Ok((source, branches))
    }

    fn gradient(loss: &Tensor, source: &Var) -> Result<Vec<f32>> {
        Ok(loss.backward()?.get(source).unwrap().to_vec1()?)
    }

    /// Passes values and gradients on, and calls its function in the backward pass.
    struct Tap<F>(F);

    impl<F: Fn() -> candle_core::Result<()>> CustomOp1 for Tap<F> {
        fn name(&self) -> &'static str {
            "tap"
        }

        fn cpu_fwd(
            &self,
            storage: &CpuStorage,
            layout: &Layout,
        ) -> candle_core::Result<(CpuStorage, Shape)> {
            Ok((storage.clone(), layout.shape().clone()))
        }

        fn bwd(
            &self,
            _: &Tensor,
            _: &Tensor,
            last: &Tensor,
        ) -> candle_core::Result<Option<Tensor>> {
            self.0()?;
            Ok(Some(last.clone()))
        }
    }

    #[test]
    fn the_worked_example_takes_two_branches_and_may_be_repeated() -> Result<()> {
        let (source, branches) = three_branches()?;
        let loss = (&branches[0] * &branches[2])?;
        for _ in 0..2 {
            assert_eq!(gradient(&loss, &source)?, [3., 0., 1.]);
        }
        assert_eq!(gradient(&branches[1], &source)?, [0., 1., 0.]);
        Ok(())
    }

    #[test]
    fn a_failed_pass_leaves_nothing_to_the_next() -> Result<()> {
        let (source, branches) = three_branches()?;
        let failing = branches[1].apply_op1(Tap(|| candle_core::bail!("no gradient")))?;
        // Whichever side candle takes first, a branch has left its gradient before the failure.
        let loss = Tensor::cat(&[&branches[0], &failing, &branches[2]], 0)?;
        assert!(loss.backward().is_err());

        assert_eq!(gradient(&branches[1], &source)?, [0., 1., 0.]);
        Ok(())
    }

    #[test]
    fn passes_on_two_threads_do_not_mix() -> Result<()> {
        let (source, branches) = three_branches()?;
        let barrier = Arc::new(Barrier::new(2));
        let waiting = branches[1].apply_op1(Tap(move || {
            barrier.wait();
            Ok(())
        }))?;

        // Each thread waits for the other with one of its gradients in the mailboxes.
        let loss = Tensor::cat(&[&branches[0], &waiting, &branches[2]], 0)?;
        let tenfold = (&loss * 10.0)?;
        thread::scope(|scope| {
            let other = scope.spawn(|| gradient(&tenfold, &source));
            assert_eq!(gradient(&loss, &source)?, [1.; 3]);
            assert_eq!(other.join().unwrap()?, [10.; 3]);
            Ok(())
        })
    }
}
