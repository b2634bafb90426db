use ndarray::{Array2, Axis};

use super::LayerNormOp;
use crate::device::Batch;
use crate::tape::OnReference;

fn row_means(matrix: &Array2<f64>) -> Array2<f64> {
    matrix.sum_axis(Axis(1)).insert_axis(Axis(1)) / matrix.ncols() as f64
}

fn column_sums(matrix: &Array2<f64>) -> Array2<f64> {
    matrix.sum_axis(Axis(0)).insert_axis(Axis(0))
}

impl LayerNormOp {
    /// The normalised input, and each row's deviation.
    fn normalised(&self, batch: &Batch) -> (Array2<f64>, Array2<f64>) {
        let input = self.input.value.get(batch);
        let centred = &input - row_means(&input);
        let deviations = (row_means(&centred.pow2()) + f64::from(self.epsilon)).sqrt();
        (centred / &deviations, deviations)
    }
}

impl OnReference for LayerNormOp {
    fn forward(&mut self, batch: &Batch) {
        let output =
            self.normalised(batch).0 * self.gain.value.get(batch) + self.bias.value.get(batch);
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let (normalised, deviations) = self.normalised(batch);
        let upstream = self.output.upstream().get(batch);
        let d_normalised = &upstream * self.gain.value.get(batch);
        let along = row_means(&(&d_normalised * &normalised));
        let d_input = (&d_normalised - row_means(&d_normalised) - &normalised * along) / deviations;
        self.input.add_gradient(batch, d_input);
        self.gain
            .add_gradient(batch, column_sums(&(&upstream * normalised)));
        self.bias.add_gradient(batch, column_sums(&upstream));
    }
}
