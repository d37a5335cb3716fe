//! Log-probabilities on the CPU: the kernels for [logits](crate::kernel::logits) and for a
//! [head](crate::kernel::head), as candle's operations.

use std::sync::OnceLock;

use candle_core::{
    Context, CpuStorage, CustomOp1, CustomOp2, DType, Layout, Result, Shape, Tensor, WithDType,
};

use crate::candle::host::{self, Held};
use crate::kernel::head::{Head, Prediction};
use crate::kernel::logits::Logits;
use crate::kernel::{Normaliser, Real};

/// `[places]`, from `logits` `[places, vocabulary]`, which are contiguous and in a working dtype.
pub(super) fn from_logits(logits: &Tensor, targets: Vec<Option<usize>>) -> crate::Result<Tensor> {
    match logits.dtype() {
        DType::F64 => Ok(FromLogits::<f64>::apply(logits, targets)?),
        _ => Ok(FromLogits::<f32>::apply(logits, targets)?),
    }
}

/// `[places]`, from `hidden` `[places, dim]` and `head` `[vocabulary, dim]`, which are contiguous
/// and in one working dtype.
pub(super) fn from_head(
    hidden: &Tensor,
    head: &Tensor,
    targets: Vec<Option<usize>>,
) -> crate::Result<Tensor> {
    match hidden.dtype() {
        DType::F64 => Ok(FromHead::<f64>::apply(hidden, head, targets)?),
        _ => Ok(FromHead::<f32>::apply(hidden, head, targets)?),
    }
}

struct FromLogits<T> {
    vocabulary: usize,
    targets: Vec<Option<usize>>,
    /// The forward pass leaves these for the backward pass.
    normalisers: OnceLock<Vec<Normaliser<T>>>,
}

impl<T: Real + WithDType> FromLogits<T> {
    fn apply(logits: &Tensor, targets: Vec<Option<usize>>) -> Result<Tensor> {
        logits.apply_op1(FromLogits::<T> {
            vocabulary: logits.dim(1)?,
            targets,
            normalisers: OnceLock::new(),
        })
    }

    fn kernel<'a>(&'a self, values: &'a [T]) -> Logits<'a, T> {
        Logits {
            values,
            vocabulary: self.vocabulary,
            targets: &self.targets,
        }
    }
}

impl<T: Real + WithDType> CustomOp1 for FromLogits<T> {
    fn name(&self) -> &'static str {
        "seq-pack-log-probs"
    }

    fn cpu_fwd(&self, logits: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let (log_probs, normalisers) = self.kernel(host::slice(logits, layout)?).forward();
        self.normalisers.get_or_init(|| normalisers);
        Ok((
            T::to_cpu_storage_owned(log_probs),
            self.targets.len().into(),
        ))
    }

    fn bwd(&self, logits: &Tensor, _: &Tensor, gradient: &Tensor) -> Result<Option<Tensor>> {
        let normalisers = self.normalisers.get().context("no forward pass has run")?;
        let held = Held::new(logits);
        let kernel = self.kernel(held.slice()?);
        host::gradient_of(logits, kernel.backward(normalisers, &gradient.to_vec1()?))
    }
}

struct FromHead<T> {
    dim: usize,
    targets: Vec<Option<usize>>,
    /// Whether each comes from a variable. candle would have a frozen matrix's gradient computed
    /// and kept like any other.
    hidden_is_trained: bool,
    head_is_trained: bool,
    /// The forward pass leaves these for the backward pass.
    predictions: OnceLock<Vec<Prediction<T>>>,
}

impl<T: Real + WithDType> FromHead<T> {
    fn apply(hidden: &Tensor, head: &Tensor, targets: Vec<Option<usize>>) -> Result<Tensor> {
        let operation = FromHead::<T> {
            dim: head.dim(1)?,
            targets,
            hidden_is_trained: hidden.track_op(),
            head_is_trained: head.track_op(),
            predictions: OnceLock::new(),
        };
        hidden.apply_op2(head, operation)
    }

    fn kernel<'a>(&'a self, hidden: &'a [T], head: &'a [T]) -> Head<'a, T> {
        Head {
            hidden,
            head,
            dim: self.dim,
            targets: &self.targets,
        }
    }
}

impl<T: Real + WithDType> CustomOp2 for FromHead<T> {
    fn name(&self) -> &'static str {
        "seq-pack-head-log-probs"
    }

    fn cpu_fwd(
        &self,
        hidden: &CpuStorage,
        hidden_layout: &Layout,
        head: &CpuStorage,
        head_layout: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        let kernel = self.kernel(
            host::slice(hidden, hidden_layout)?,
            host::slice(head, head_layout)?,
        );
        let (log_probs, predictions) = kernel.forward(self.hidden_is_trained);
        self.predictions.get_or_init(|| predictions);
        Ok((
            T::to_cpu_storage_owned(log_probs),
            self.targets.len().into(),
        ))
    }

    fn bwd(
        &self,
        hidden: &Tensor,
        head: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let predictions = self.predictions.get().context("no forward pass has run")?;
        let gradients = gradient.to_vec1()?;
        let held_hidden = Held::new(hidden);
        let held_head = Held::new(head);
        let kernel = self.kernel(held_hidden.slice()?, held_head.slice()?);

        let mut hidden_gradient = None;
        if self.hidden_is_trained {
            let values = kernel.hidden_gradient(predictions, &gradients);
            hidden_gradient = host::gradient_of(hidden, values)?;
        }
        let mut head_gradient = None;
        if self.head_is_trained {
            let values = kernel.head_gradient(predictions, &gradients);
            head_gradient = host::gradient_of(head, values)?;
        }
        Ok((hidden_gradient, head_gradient))
    }
}
