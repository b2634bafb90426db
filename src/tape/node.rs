//! What an op must do, and what the tape knows of it.

use super::var::Var;
use crate::device::{Batch, Cpu, Launcher, Result, Tensor};

/// An op's equations, written plainly in `f64`.
pub trait OnReference {
    fn forward(&mut self, batch: &Batch);
    fn backward(&mut self, _batch: &Batch) {}
}

pub trait OnCpu {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch);
    fn backward(&mut self, _cpu: &Cpu, _batch: &Batch) {}
}

pub trait OnGpu {
    fn forward(&mut self, gpu: &Launcher) -> Result<()>;
    fn backward(&mut self, _gpu: &Launcher) -> Result<()> {
        Ok(())
    }
}

pub trait Op: OnReference + OnCpu + OnGpu + Send {}
impl<T: OnReference + OnCpu + OnGpu + Send> Op for T {}

/// A recorded op, with all that it reads and writes.
pub(super) struct Node {
    pub op: Box<dyn Op>,
    pub edges: Edges,
}

#[derive(Default)]
pub(super) struct Edges {
    pub inputs: Vec<Var>,
    /// A loss has none.
    pub outputs: Vec<Var>,
    /// What the forward pass leaves for the backward pass, or needs for itself.
    pub scratch: Vec<Tensor>,
    /// Whether the forward pass already writes to the gradients of the inputs.
    pub writes_gradients_early: bool,
}

impl Edges {
    pub fn values(&self) -> impl Iterator<Item = &Tensor> {
        self.inputs
            .iter()
            .chain(&self.outputs)
            .map(|var| &var.value)
            .chain(&self.scratch)
    }

    pub fn input_gradients(&self) -> impl Iterator<Item = &Tensor> {
        gradients(&self.inputs)
    }

    pub fn output_gradients(&self) -> impl Iterator<Item = &Tensor> {
        gradients(&self.outputs)
    }
}

fn gradients(vars: &[Var]) -> impl Iterator<Item = &Tensor> {
    vars.iter()
        .filter_map(|var| Some(&var.gradient.as_ref()?.tensor))
}
