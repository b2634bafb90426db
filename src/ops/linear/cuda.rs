use super::{Gemm, LinearOp, Operand};
use crate::device::{Launcher, Result};
use crate::ops::join::Scatter;
use crate::tape::{OnGpu, Var};

impl OnGpu for LinearOp {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let input = Operand::of(gpu, &self.input.value);
        let weight = Operand::of(gpu, &self.weight.value);
        let extras = [self.bias.as_ref(), self.addend.as_ref()];
        Gemm::forward(
            gpu,
            Operand::of(gpu, &self.output.value),
            input,
            weight,
            extras,
        )
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let input = Operand::of(gpu, &self.input.value);
        let weight = Operand::of(gpu, &self.weight.value);
        let upstream = Operand::of(gpu, self.output.upstream());
        let weights =
            || Gemm::weight_gradients(gpu, input, upstream, &self.weight, self.bias.as_ref());
        match self.weight.is_leaf() && self.bias.iter().all(Var::is_leaf) {
            true => gpu.on_side_stream(weights)?,
            false => weights()?,
        }
        if let Some(addend) = &self.addend {
            Scatter::whole(self.output.upstream()).launch(gpu, addend)?;
        }
        let Some(sink) = self.input.sink() else {
            return Ok(());
        };
        Gemm::input_gradient(
            gpu,
            Operand::of(gpu, sink.tensor),
            upstream,
            weight,
            sink.accumulate,
        )
    }
}
