use std::f64::consts::{SQRT_2, TAU};

use ndarray::{Array2, Axis, concatenate, s};

use super::{Kind, Pointwise, own_columns};
use crate::device::Batch;
use crate::tape::{OnReference, Var};

fn normal_distribution(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

fn normal_density(x: f64) -> f64 {
    (-0.5 * x * x).exp() / TAU.sqrt()
}

/// A highway's gate and its transformed input.
fn halves(gates: &Var, batch: &Batch) -> (Array2<f64>, Array2<f64>) {
    let gates = gates.value.get(batch);
    let (first, second) = gates.view().split_at(Axis(1), gates.ncols() / 2);
    (
        first.mapv(|a| 1.0 / (1.0 + (-a).exp())),
        second.mapv(|b| b.max(0.0)),
    )
}

impl OnReference for Pointwise {
    fn forward(&mut self, batch: &Batch) {
        let input = self.input.value.get(batch);
        let output = match &self.kind {
            Kind::Tanh => input.tanh(),
            Kind::Gelu => input.mapv(|x| x * normal_distribution(x)),
            Kind::Highway { gates } => {
                let (gate, transformed) = halves(gates, batch);
                &gate * transformed + (1.0 - &gate) * input
            }
            &Kind::Spread { heads } => {
                let mut output = Array2::zeros((input.nrows(), self.output.columns()));
                for (row, values) in input.outer_iter().enumerate() {
                    output
                        .slice_mut(s![row, own_columns(&self.input, heads, row)])
                        .assign(&values);
                }
                output
            }
        };
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let input = self.input.value.get(batch);
        let upstream = self.output.upstream().get(batch);
        let gradient = match &self.kind {
            Kind::Tanh => upstream * (1.0 - input.tanh().pow2()),
            Kind::Gelu => upstream * input.mapv(|x| normal_distribution(x) + x * normal_density(x)),
            Kind::Highway { gates } => {
                let (gate, transformed) = halves(gates, batch);
                let d_gate = &upstream * (&transformed - input) * &gate * (1.0 - &gate);
                let d_transformed = &upstream * &gate * transformed.mapv(|b| f64::from(b > 0.0));
                gates.add_gradient(batch, concatenate![Axis(1), d_gate, d_transformed]);
                upstream * (1.0 - gate)
            }
            &Kind::Spread { heads } => Array2::from_shape_fn(input.dim(), |(row, column)| {
                upstream[[row, own_columns(&self.input, heads, row).start + column]]
            }),
        };
        self.input.add_gradient(batch, gradient);
    }
}
