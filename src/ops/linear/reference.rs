use ndarray::Axis;

use super::LinearOp;
use crate::device::Batch;
use crate::tape::OnReference;

impl OnReference for LinearOp {
    fn forward(&mut self, batch: &Batch) {
        let mut output = self
            .input
            .value
            .get(batch)
            .dot(&self.weight.value.get(batch));
        for extra in self.bias.iter().chain(&self.addend) {
            output += &extra.value.get(batch);
        }
        self.output.value.set(output.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let upstream = self.output.upstream().get(batch);
        self.input
            .add_gradient(batch, upstream.dot(&self.weight.value.get(batch).t()));
        self.weight
            .add_gradient(batch, self.input.value.get(batch).t().dot(&upstream));
        if let Some(bias) = &self.bias {
            bias.add_gradient(batch, upstream.sum_axis(Axis(0)).insert_axis(Axis(0)));
        }
        if let Some(addend) = &self.addend {
            addend.add_gradient(batch, upstream);
        }
    }
}
