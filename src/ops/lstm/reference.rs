use std::ops::Range;

use ndarray::{Array1, Array2, Axis, concatenate, s};

use super::LstmOp;
use crate::device::Batch;
use crate::tape::OnReference;

struct Step {
    input_row: usize,
    output_row: Option<usize>,
    gates: [Array1<f64>; 4],
    previous_state: Array1<f64>,
    previous_cell: Array1<f64>,
    cell: Array1<f64>,
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl LstmOp {
    fn span(&self, direction: usize, gates: usize) -> Range<usize> {
        direction * gates * self.hidden..(direction + 1) * gates * self.hidden
    }

    /// Every step of every sequence in one direction.
    fn unroll(&self, batch: &Batch, direction: usize) -> Vec<Vec<Step>> {
        let input = self.input.value.get(batch);
        let weight = self.weight.value.get(batch);
        let weight = weight.slice(s![self.span(direction, 1), ..]);
        let unroll_one = |(sequence, rows): (usize, Range<usize>)| {
            let mut state = Array1::zeros(self.hidden);
            let mut cell = Array1::zeros(self.hidden);
            let take_step = |step| {
                let row = self.over.row(&rows, direction, step);
                let input_row = self.over.input_row(batch, row);
                let sums =
                    &input.slice(s![input_row, self.span(direction, 4)]) + &state.dot(&weight);
                let gate = |number, squash| sums.slice(s![self.span(number, 1)]).mapv(squash);
                let [i, f, g, o] = [
                    gate(0, sigmoid as fn(f64) -> f64),
                    gate(1, sigmoid),
                    gate(2, f64::tanh),
                    gate(3, sigmoid),
                ];
                let previous_state = state.clone();
                let previous_cell = cell.clone();
                cell = &f * &cell + &i * &g;
                state = &o * &cell.tanh();
                let output_row = if self.over.ends_only {
                    (step + 1 == rows.len()).then_some(sequence)
                } else {
                    Some(row)
                };
                Step {
                    input_row,
                    output_row,
                    gates: [i, f, g, o],
                    previous_state,
                    previous_cell,
                    cell: cell.clone(),
                }
            };
            (0..rows.len()).map(take_step).collect()
        };
        batch
            .ranges(self.over.sequences)
            .enumerate()
            .map(unroll_one)
            .collect()
    }
}

impl OnReference for LstmOp {
    fn forward(&mut self, batch: &Batch) {
        let mut output = self.output.value.get(batch);
        for direction in 0..self.over.directions.count() {
            for step in self.unroll(batch, direction).iter().flatten() {
                if let Some(row) = step.output_row {
                    output
                        .slice_mut(s![row, self.span(direction, 1)])
                        .assign(&(&step.gates[3] * &step.cell.tanh()));
                }
            }
        }
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let upstream = self.output.upstream().get(batch);
        let weight = self.weight.value.get(batch);
        let mut input_gradient = Array2::zeros(self.input.value.get(batch).dim());
        let mut weight_gradient = Array2::zeros(weight.dim());
        for direction in 0..self.over.directions.count() {
            let units = self.span(direction, 1);
            for sequence in self.unroll(batch, direction) {
                let mut d_state = Array1::<f64>::zeros(self.hidden);
                let mut d_cell = Array1::<f64>::zeros(self.hidden);
                for step in sequence.iter().rev() {
                    if let Some(row) = step.output_row {
                        d_state += &upstream.slice(s![row, units.clone()]);
                    }
                    let [i, f, g, o] = &step.gates;
                    let squashed = step.cell.tanh();
                    d_cell += &(&d_state * o * (1.0 - squashed.pow2()));
                    let d_sums = concatenate![
                        Axis(0),
                        &d_cell * g * i * (1.0 - i),
                        &d_cell * &step.previous_cell * f * (1.0 - f),
                        &d_cell * i * (1.0 - g.pow2()),
                        &d_state * &squashed * o * (1.0 - o)
                    ];
                    input_gradient
                        .slice_mut(s![step.input_row, self.span(direction, 4)])
                        .scaled_add(1.0, &d_sums);
                    for (unit, &state) in units.clone().zip(&step.previous_state) {
                        weight_gradient.row_mut(unit).scaled_add(state, &d_sums);
                    }
                    d_state = weight.slice(s![units.clone(), ..]).dot(&d_sums);
                    d_cell *= f;
                }
            }
        }
        self.input.add_gradient(batch, input_gradient);
        self.weight.add_gradient(batch, weight_gradient);
    }
}
