//! Tensors with their gradients.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::Array2;

use crate::device::{Batch, Cpu, Inverse, Rows, Tensor};

/// A tensor, with its gradient if it has one.
#[derive(Clone)]
pub struct Var {
    pub value: Tensor,
    pub gradient: Option<Gradient>,
}

#[derive(Clone)]
pub struct Gradient {
    pub tensor: Tensor,
    /// For an embedding table: the gradient has a row for each id that the batch touched, and for
    /// no other.
    pub touched: Option<Inverse>,
    /// Whether the optimiser is the only reader.
    pub is_leaf: bool,
    written: Arc<AtomicBool>,
}

impl Gradient {
    pub(super) fn new(tensor: Tensor, touched: Option<Inverse>, is_leaf: bool) -> Gradient {
        Gradient {
            tensor,
            touched,
            is_leaf,
            written: Arc::default(),
        }
    }

    /// Before a pass, says whether its first writer adds to what is there.
    pub(super) fn begin_pass(&self, accumulates: bool) {
        self.written.store(accumulates, Ordering::Relaxed);
    }
}

/// Where an op's backward pass puts its share of a gradient.
pub struct Sink<'a> {
    pub tensor: &'a Tensor,
    /// The first op to write a gradient in a pass overwrites it, which saves clearing it. The
    /// others add to it.
    pub accumulate: bool,
}

impl Var {
    pub fn constant(value: Tensor) -> Var {
        Var {
            value,
            gradient: None,
        }
    }

    pub fn rows(&self) -> Rows {
        self.value.rows()
    }

    pub fn columns(&self) -> usize {
        self.value.columns()
    }

    /// The gradient of an op's own result, in its backward pass.
    pub fn upstream(&self) -> &Tensor {
        &self
            .gradient
            .as_ref()
            .expect("an op has a backward pass only if its results have gradients")
            .tensor
    }

    /// Claims the gradient for writing. An op calls this once a pass for each use of the variable.
    pub fn sink(&self) -> Option<Sink<'_>> {
        let gradient = self.gradient.as_ref()?;
        Some(Sink {
            tensor: &gradient.tensor,
            accumulate: gradient.written.swap(true, Ordering::Relaxed),
        })
    }

    /// On the reference device, adds `share` to the gradient. For a table, `share` has all of its
    /// rows.
    pub fn add_gradient(&self, batch: &Batch, mut share: Array2<f64>) {
        let Some(sink) = self.sink() else { return };
        if let Some(touched) = self.touched() {
            let ids: Vec<usize> = batch
                .get(touched.ids)
                .iter()
                .map(|&id| id as usize)
                .collect();
            share = share.select(ndarray::Axis(0), &ids);
        }
        if sink.accumulate {
            share += &sink.tensor.get(batch);
        }
        sink.tensor.set(share.view());
    }

    pub fn touched(&self) -> Option<Inverse> {
        self.gradient.as_ref()?.touched
    }

    pub fn is_leaf(&self) -> bool {
        self.gradient
            .as_ref()
            .is_none_or(|gradient| gradient.is_leaf)
    }
}

impl Sink<'_> {
    /// On the CPU, the gradient ready to be added to.
    pub fn sums(&self, cpu: &Cpu, batch: &Batch) -> parking_lot::MappedRwLockWriteGuard<'_, [f32]> {
        let mut sums = self.tensor.write(batch);
        if !self.accumulate {
            cpu.each_block(&mut sums, self.tensor.columns(), |_, block| block.fill(0.0));
        }
        sums
    }
}
