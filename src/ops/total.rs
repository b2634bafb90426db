//! The end of a tape: `sum += terms · weights`. The weights are the gradient from which the
//! backward pass starts.
//! The sum runs on from step to step, so that the host need not wait for each.

use ndarray::Array2;

use crate::device::args::{BLOCK, TotalArgs};
use crate::device::{Batch, Cpu, Field, Grid, Launcher, Result, Tensor, kernels};
use crate::tape::{OnCpu, OnGpu, OnReference, Tape, Var};

struct Total {
    terms: Var,
    weights: Field,
    sum: Tensor,
}

/// `weights` holds a float for each element of `terms`, and `sum` has one element.
pub fn total(tape: &mut Tape, terms: &Var, weights: Field, sum: &Tensor) {
    let mut node = tape.node([terms]);
    node.write_gradients_early();
    node.record(Total {
        terms: terms.clone(),
        weights,
        sum: sum.clone(),
    });
}

impl OnReference for Total {
    fn forward(&mut self, batch: &Batch) {
        let terms = self.terms.value.get(batch);
        let weights = batch.floats(self.weights);
        let weights = Array2::from_shape_fn(terms.dim(), |(row, column)| {
            weights[row * terms.ncols() + column].into()
        });
        self.sum
            .set((self.sum.get(batch) + (terms * &weights).sum()).view());
        self.terms.add_gradient(batch, weights);
    }
}

impl OnCpu for Total {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let terms = self.terms.value.read(batch);
        let weights = batch.floats(self.weights);
        self.sum.write(batch)[0] += terms
            .iter()
            .zip(weights)
            .map(|(term, weight)| f64::from(term * weight))
            .sum::<f64>() as f32;
        if let Some(sink) = self.terms.sink() {
            crate::device::vector::add(&mut sink.sums(cpu, batch), weights);
        }
    }
}

impl OnGpu for Total {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let (gradient, accumulate) = self.terms.sink().map_or((0, 0), |sink| {
            (sink.tensor.address(), sink.accumulate.into())
        });
        let arguments = TotalArgs {
            terms: self.terms.value.address(),
            weights: gpu.field(self.weights),
            gradient,
            sum: self.sum.address(),
            rows: gpu.size(self.terms.rows()),
            columns: self.terms.columns() as i32,
            accumulate,
        };
        // SAFETY: the weights and the gradient have the shape of the terms.
        unsafe { gpu.launch(kernels::TOTAL, Grid::new([1, 1, 1], BLOCK), arguments) }
    }
}
