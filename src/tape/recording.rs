//! The graph of a tape, and the recording of one op in it.

use super::node::{Edges, Node, Op};
use super::var::{Gradient, Var};
use crate::device::{Batch, Device, Result, Rows, Tensor};

#[derive(Default)]
pub(super) struct Recording {
    pub nodes: Vec<Node>,
    /// Ops that follow the backward pass.
    pub updates: Vec<Box<dyn Op>>,
    pub gradients: Vec<Gradient>,
    /// What ops write, where its rows vary. The plan lends these their memory.
    pub temporaries: Vec<Tensor>,
    /// Temporaries that are read after a step, although later ops take them.
    pub kept: Vec<Tensor>,
    /// Multiply-adds of the forward pass, each times some numbers of rows.
    pub arithmetic: Vec<(Vec<Rows>, usize)>,
}

/// An op that is being recorded. Its results have gradients only if an input has one.
pub struct NewNode<'a> {
    recording: &'a mut Recording,
    device: &'a Device,
    edges: Edges,
}

impl<'a> NewNode<'a> {
    pub(super) fn new(
        recording: &'a mut Recording,
        device: &'a Device,
        inputs: Vec<Var>,
    ) -> NewNode<'a> {
        NewNode {
            recording,
            device,
            edges: Edges {
                inputs,
                ..Edges::default()
            },
        }
    }

    pub fn device(&self) -> &Device {
        self.device
    }

    pub fn has_backward(&self) -> bool {
        self.edges.input_gradients().next().is_some()
    }

    fn temporary(&mut self, rows: Rows, columns: usize) -> Result<Tensor> {
        let tensor = Tensor::unallocated(rows, columns);
        match rows {
            Rows::Fixed(_) => tensor.reserve(self.device, &Batch::default())?,
            Rows::Varying(_) => self.recording.temporaries.push(tensor.clone()),
        }
        Ok(tensor)
    }

    fn gradient(&mut self, value: &Tensor) -> Result<Option<Gradient>> {
        if !self.has_backward() {
            return Ok(None);
        }
        let gradient = Gradient::new(self.temporary(value.rows(), value.columns())?, None, false);
        self.recording.gradients.push(gradient.clone());
        Ok(Some(gradient))
    }

    /// A result of the op. It holds whatever another tensor left there, so the op must write all of
    /// it.
    pub fn output(&mut self, rows: Rows, columns: usize) -> Result<Var> {
        let value = self.temporary(rows, columns)?;
        let gradient = self.gradient(&value)?;
        self.edges.outputs.push(Var { value, gradient });
        Ok(self.edges.outputs[self.edges.outputs.len() - 1].clone())
    }

    /// A result that has a gradient which is there already, or none.
    pub fn output_with(
        &mut self,
        rows: Rows,
        columns: usize,
        gradient: Option<Gradient>,
    ) -> Result<Var> {
        let output = Var {
            value: self.temporary(rows, columns)?,
            gradient,
        };
        self.edges.outputs.push(output.clone());
        Ok(output)
    }

    /// `input`, for an op whose backward pass always writes its gradient. A constant gets one that
    /// nothing reads.
    pub fn with_gradient(&mut self, input: &Var) -> Result<Var> {
        if input.gradient.is_some() {
            return Ok(input.clone());
        }
        let input = Var {
            value: input.value.clone(),
            gradient: self.gradient(&input.value)?,
        };
        self.edges.inputs.push(input.clone());
        Ok(input)
    }

    /// A tensor that only the op uses, within one step.
    pub fn scratch(&mut self, rows: Rows, columns: usize) -> Result<Tensor> {
        let tensor = self.temporary(rows, columns)?;
        self.edges.scratch.push(tensor.clone());
        Ok(tensor)
    }

    /// Scratch that only the op's kernels use. On other devices it takes no memory.
    pub fn gpu_scratch(&mut self, rows: Rows, columns: usize) -> Result<Tensor> {
        self.scratch(
            rows,
            if matches!(self.device, Device::Gpu(_)) {
                columns
            } else {
                0
            },
        )
    }

    /// Notes that the forward pass already writes to the gradients of the inputs.
    pub fn write_gradients_early(&mut self) {
        self.edges.writes_gradients_early = true;
    }

    /// Notes that the forward pass takes `multiply_adds` times each of `factors`.
    pub fn count(&mut self, factors: &[Rows], multiply_adds: usize) {
        self.recording
            .arithmetic
            .push((factors.into(), multiply_adds));
    }

    pub fn record(self, op: impl Op + 'static) {
        self.recording.nodes.push(Node {
            op: Box::new(op),
            edges: self.edges,
        });
    }
}
