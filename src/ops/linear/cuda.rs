use super::{Gemm, Linear, Operand};
use crate::device::{Launcher, Result};
use crate::ops::join::Scatter;
use crate::tape::{OnGpu, Var};

impl OnGpu for Linear {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let (out, input) = (Operand::of(gpu, &self.output.value), Operand::of(gpu, &self.input.value));
        Gemm::forward(gpu, out, input, &self.weight, [self.bias.as_ref(), self.addend.as_ref()])
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let (upstream, input) = (Operand::of(gpu, self.output.upstream()), Operand::of(gpu, &self.input.value));
        let weights = || Gemm::weight_gradients(gpu, input, upstream, &self.weight, self.bias.as_ref());
        match self.weight.is_leaf() && self.bias.iter().all(Var::is_leaf) {
            true => gpu.aside(weights)?,
            false => weights()?,
        }
        if let Some(addend) = &self.addend {
            Scatter::whole(self.output.upstream()).launch(gpu, addend)?;
        }
        let Some(sink) = self.input.sink() else { return Ok(()) };
        Gemm::input_gradient(gpu, Operand::of(gpu, sink.tensor), upstream, &self.weight, sink.accumulate)
    }
}
