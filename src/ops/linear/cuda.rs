use super::panels::{LayerPanels, panels_site};
use super::{Gemm, LinearOp, Operand};
use crate::device::{Launcher, Result};
use crate::ops::join::Scatter;
use crate::tape::{OnGpu, Var};

/// With fewer multiply-adds in a usual batch, the launches that pack cost more than they save.
const LEAST_PACKED_WORK: usize = 400_000_000;

impl LinearOp {
    /// The panels, if this step uses them. Tagging does at any size, so that a sentence's rounding
    /// is always the same.
    fn used_panels(&self, gpu: &Launcher) -> Option<&LayerPanels> {
        let panels = self.panels.as_ref()?;
        let inputs = self.input.columns();
        let outputs = self.output.columns();
        let pays = !gpu.may_split()
            || gpu.usual(self.input.rows()) * inputs * outputs >= LEAST_PACKED_WORK;
        (gpu.choose(panels_site(&self.weight.value), &[0, 1], pays.into()) == 1).then_some(panels)
    }

    fn factors(&self, gpu: &Launcher) -> (Operand, Operand) {
        let input = &self.input.value;
        let weight = &self.weight.value;
        match self.used_panels(gpu) {
            Some(panels) => panels.factors(gpu, input, weight),
            None => (Operand::of(gpu, input), Operand::of(gpu, weight)),
        }
    }
}

impl OnGpu for LinearOp {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        if let Some(panels) = self.used_panels(gpu) {
            panels.pack_factors(gpu, &self.input.value, &self.weight.value)?;
        }
        let (input, weight) = self.factors(gpu);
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
        let (input, weight) = self.factors(gpu);
        let (upstream, unsummed_bias) = match self.used_panels(gpu) {
            Some(panels) => (
                panels.pack_upstream(gpu, self.output.upstream(), self.bias.as_ref())?,
                None,
            ),
            None => (Operand::of(gpu, self.output.upstream()), self.bias.as_ref()),
        };
        let weights = || Gemm::weight_gradients(gpu, input, upstream, &self.weight, unsummed_bias);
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
