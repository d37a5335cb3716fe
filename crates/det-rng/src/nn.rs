//! A model's variables, initialised from a key.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{MutexGuard, PoisonError};

use candle_core::{DType, Device, Shape, Tensor, Var};
use candle_nn::init::{Init, NormalOrUniform};
use candle_nn::var_builder::SimpleBackend;
use candle_nn::{VarBuilder, VarMap};

use crate::Key;

/// The variables of a model. Each is initialised from the key and its own full name, so adding a layer, or building
/// in another order, changes no other variable. Clones share the variables.
///
/// ```
/// use det_rng::{Key, Variables, candle_core::{DType, Device}, candle_nn};
///
/// let variables = Variables::new(Key::new(42).child("init"));
/// let builder = variables.builder(DType::F32, &Device::Cpu);
/// let layer = candle_nn::linear(16, 4, builder.pp("head"))?;
/// assert!(variables.by_name().keys().eq(["head.bias", "head.weight"]));
/// # Ok::<(), det_rng::Error>(())
/// ```
#[derive(Clone)]
pub struct Variables {
    key: Key,
    map: VarMap,
}

impl Variables {
    /// No variables yet. The one named `name` will be drawn from `key.child(name)`.
    pub fn new(key: Key) -> Variables {
        Variables {
            key,
            map: VarMap::new(),
        }
    }

    /// A builder that creates each variable when it is first asked for, as the layer's own [`Init`] says.
    pub fn builder(&self, dtype: DType, device: &Device) -> VarBuilder<'static> {
        VarBuilder::from_backend(Box::new(Backend(self.clone())), dtype, device.clone())
    }

    /// The variables so far, in the order of their names. Use this wherever order matters: a [`VarMap`] has none.
    pub fn by_name(&self) -> BTreeMap<String, Var> {
        self.lock()
            .iter()
            .map(|(name, variable)| (name.clone(), variable.clone()))
            .collect()
    }

    /// The same variables as candle's own map, which saves and loads safetensors. Build the model first and load
    /// afterwards: candle fills only the variables that exist, and says nothing of the rest.
    pub fn var_map(&self) -> VarMap {
        self.map.clone()
    }

    fn lock(&self) -> MutexGuard<'_, std::collections::HashMap<String, Var>> {
        self.map
            .data()
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables")
            .field("key", &self.key)
            .field("names", &self.by_name().keys())
            .finish()
    }
}

fn initialise(
    key: Key,
    shape: Shape,
    init: Init,
    dtype: DType,
    device: &Device,
) -> candle_core::Result<Var> {
    let fill = match init {
        Init::Const(_) => return init.var(shape, dtype, device),
        Init::Uniform { lo, up } if lo == up => return Init::Const(lo).var(shape, dtype, device),
        Init::Uniform { lo, up } => key.uniform(lo, up),
        Init::Randn { mean, stdev } => key.normal(mean, stdev),
        Init::Kaiming {
            dist,
            fan,
            non_linearity,
        } => {
            let std = non_linearity.gain() / (fan.for_shape(&shape).max(1) as f64).sqrt();
            match dist {
                NormalOrUniform::Normal => key.normal(0.0, std),
                NormalOrUniform::Uniform => key.uniform(-3f64.sqrt() * std, 3f64.sqrt() * std),
            }
        }
    };
    Var::from_tensor(&fill.tensor(shape, dtype, device)?)
}

struct Backend(Variables);

impl SimpleBackend for Backend {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        // The lock is not held while drawing: a fill runs on rayon, whose threads may be building layers too.
        let existing = self.0.lock().get(name).cloned();
        let variable = match existing {
            Some(variable) => variable,
            None => {
                let fresh = initialise(self.0.key.child(name), shape.clone(), init, dtype, device)
                    .map_err(|cause| {
                        cause.context(format!("cannot initialise the variable {name:?}"))
                    })?;
                self.0
                    .lock()
                    .entry(name.to_owned())
                    .or_insert(fresh)
                    .clone()
            }
        };
        if (variable.shape(), variable.dtype()) != (&shape, dtype) {
            let (has_shape, has_dtype) = (variable.shape(), variable.dtype());
            candle_core::bail!(
                "the variable {name:?} is {has_shape:?} {has_dtype:?}, not {shape:?} {dtype:?}"
            );
        }
        Ok(variable.into_inner())
    }

    fn get_unchecked(
        &self,
        name: &str,
        dtype: DType,
        device: &Device,
    ) -> candle_core::Result<Tensor> {
        match self.0.lock().get(name) {
            Some(variable) => variable.to_device(device)?.to_dtype(dtype),
            None => candle_core::bail!(
                "the variable {name:?} does not exist yet, and creating it needs a shape"
            ),
        }
    }

    fn contains_tensor(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }
}
