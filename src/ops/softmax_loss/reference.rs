use ndarray::{Array2, Axis};

use super::SoftmaxLoss;
use crate::device::Batch;
use crate::tape::OnReference;

impl SoftmaxLoss {
    fn log_probabilities(&self, batch: &Batch) -> Array2<f64> {
        let mut scores = self
            .input
            .value
            .get(batch)
            .dot(&self.weight.value.get(batch))
            + self.bias.value.get(batch);
        for mut row in scores.rows_mut() {
            row -= row.fold(f64::NEG_INFINITY, |a, &b| a.max(b));
            row -= row.exp().sum().ln();
        }
        scores
    }
}

impl OnReference for SoftmaxLoss {
    fn forward(&mut self, batch: &Batch) {
        let logarithms = self.log_probabilities(batch);
        let targets = batch.get(self.targets);
        let losses = Array2::from_shape_fn((targets.len(), 1), |(row, _)| {
            -logarithms[[row, targets[row] as usize]]
        });
        self.losses.value.set(losses.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let mut gradients = self.log_probabilities(batch).exp();
        for (row, &target) in batch.get(self.targets).iter().enumerate() {
            gradients[[row, target as usize]] -= 1.0;
        }
        gradients *= &self.losses.upstream().get(batch);
        self.input
            .add_gradient(batch, gradients.dot(&self.weight.value.get(batch).t()));
        self.weight
            .add_gradient(batch, self.input.value.get(batch).t().dot(&gradients));
        self.bias
            .add_gradient(batch, gradients.sum_axis(Axis(0)).insert_axis(Axis(0)));
    }
}
