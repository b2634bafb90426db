//! The weights that layers own, each with all that the rest of the engine needs to know of it.
//!
//! A layer declares its parameters as it is made, before they have memory. Files, fine-tuning,
//! quantising, freezing and the optimiser then walk the list of [`Parameters`], and know no layer
//! by name.

use std::borrow::Cow;
use std::ops::Deref;

use indexmap::IndexMap;

use crate::device::{self, Batch, Device, Index, Rows, Tensor};
use crate::tape::{Tape, Var};

/// A vocabulary whose entries number an axis. They are numbered anew when it grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Names {
    Words,
    Characters,
    /// The values of one of the embedded columns.
    Column(usize),
    Features,
    /// The words that a language model predicts.
    Predicted,
}

/// What the rows or the columns of a parameter stand for, which tells where they go when a model
/// grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    Fixed(usize),
    /// With its length, which counts any entries for unknown names.
    Names(Names, usize),
    /// This and the following have the number of tags. New tags come after the old ones.
    Tags(usize),
    /// The sentence's edge stays last.
    TagsAndEdge(usize),
    /// A square table, from a tag to a tag.
    TagPairs(usize),
}

impl Axis {
    pub fn length(self) -> usize {
        match self {
            Axis::Fixed(length) | Axis::Names(_, length) | Axis::Tags(length) => length,
            Axis::TagsAndEdge(tags) => tags + 1,
            Axis::TagPairs(tags) => tags * tags,
        }
    }
}

impl From<usize> for Axis {
    fn from(length: usize) -> Axis {
        Axis::Fixed(length)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Rows are looked up. The first is for unknown names.
    Embedding,
    /// Each column makes one output.
    Weight,
    /// One row that is added to the outputs, or multiplies them.
    Bias,
    Transitions,
}

#[derive(Clone, Copy, Debug)]
pub enum Init {
    /// Within ± this.
    Uniform(f64),
    Constant(f32),
}

/// Clones share their tensor.
#[derive(Clone)]
pub struct Parameter {
    /// As in the model file.
    pub name: String,
    pub axes: [Axis; 2],
    pub role: Role,
    /// Whether no training ever changes it.
    pub is_frozen: bool,
    /// Multiplies its learning rate.
    pub rate_factor: f32,
    init: Init,
    tensor: Tensor,
}

impl Deref for Parameter {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl Parameter {
    pub fn new(name: impl Into<String>, axes: [Axis; 2], role: Role, init: Init) -> Parameter {
        let tensor = Tensor::unallocated(Rows::Fixed(axes[0].length()), axes[1].length());
        Parameter {
            name: name.into(),
            axes,
            role,
            is_frozen: false,
            rate_factor: 1.0,
            init,
            tensor,
        }
    }

    pub fn frozen_if(self, is_frozen: bool) -> Parameter {
        Parameter { is_frozen, ..self }
    }

    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    pub fn shape(&self) -> [usize; 2] {
        self.axes.map(Axis::length)
    }

    pub fn elements(&self) -> usize {
        self.shape().iter().product()
    }

    /// Its values before training, which depend on nothing but the seed, its name and its shape.
    pub fn initial(&self, seed: u64) -> Vec<f32> {
        let mut random =
            fastrand::Rng::with_seed(seed ^ u64::from(crc32fast::hash(self.name.as_bytes())) << 32);
        let draw = |_| match self.init {
            Init::Uniform(range) => range as f32 * (2.0 * random.f32() - 1.0),
            Init::Constant(value) => value,
        };
        (0..self.elements()).map(draw).collect()
    }

    /// Puts it on a tape. `index` is as in [`Tape::parameter`]. A frozen one may be on another device, and is then copied.
    pub fn var(&self, tape: &mut Tape, index: Option<Index>) -> device::Result<Var> {
        if self.is_frozen {
            Ok(Var::constant(self.tensor.to(tape.device())?))
        } else {
            tape.parameter(&self.tensor, index)
        }
    }
}

/// The parameters of a network by name, in the order in which its layers declared them.
#[derive(Clone, Default)]
pub struct Parameters {
    by_name: IndexMap<String, Parameter>,
    are_frozen: bool,
}

impl Deref for Parameters {
    type Target = IndexMap<String, Parameter>;

    fn deref(&self) -> &Self::Target {
        &self.by_name
    }
}

impl Parameters {
    /// A list that freezes whatever is declared in it.
    pub fn frozen() -> Parameters {
        Parameters {
            are_frozen: true,
            ..Parameters::default()
        }
    }

    /// Gives all that `declare` declares this factor on its learning rate.
    pub fn with_rate_factor<T>(
        &mut self,
        factor: f32,
        declare: impl FnOnce(&mut Parameters) -> T,
    ) -> T {
        let first = self.len();
        let layer = declare(self);
        for parameter in self.by_name[first..].values_mut() {
            parameter.rate_factor = factor;
        }
        layer
    }

    pub fn declare(&mut self, mut parameter: Parameter) -> Parameter {
        parameter.is_frozen |= self.are_frozen;
        let known = self
            .by_name
            .insert(parameter.name.clone(), parameter.clone());
        assert!(
            known.is_none(),
            "two parameters are called {}",
            parameter.name
        );
        parameter
    }

    pub fn elements(&self) -> usize {
        self.values().map(Parameter::elements).sum()
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.values().map(Parameter::tensor)
    }

    /// The one that has this tensor.
    pub fn owner(&self, tensor: &Tensor) -> Option<&Parameter> {
        self.values().find(|parameter| parameter.is(tensor))
    }

    /// Gives parameters that have just been declared their memory, and the values that `values_of`
    /// has for each.
    pub fn allocate<'a, E: From<device::Error>>(
        &self,
        device: &Device,
        mut values_of: impl FnMut(&Parameter) -> Result<Cow<'a, [f32]>, E>,
    ) -> Result<(), E> {
        for parameter in self.values() {
            let values = values_of(parameter)?;
            parameter.reserve(device, &Batch::default())?;
            parameter.upload(&values)?;
        }
        Ok(())
    }

    /// As [`Parameters::allocate`], with the values of the same parameters elsewhere.
    pub fn allocate_as(&self, device: &Device, source: &Parameters) -> device::Result<()> {
        for (name, parameter) in self.iter() {
            parameter.reserve(device, &Batch::default())?;
            parameter.assign(&source[name])?;
        }
        Ok(())
    }
}
