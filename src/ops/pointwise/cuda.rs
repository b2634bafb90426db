use bytemuck::Zeroable;

use super::{Kind, Pointwise};
use crate::device::args::PointwiseArgs;
use crate::device::{Grid, Kernel, Launcher, Result};
use crate::tape::OnGpu;

impl Pointwise {
    fn launch(&self, gpu: &Launcher, pass: &str, arguments: PointwiseArgs) -> Result<()> {
        let (name, gates, heads) = match &self.kind {
            Kind::Tanh => ("tanh", 0, 0),
            Kind::Gelu => ("gelu", 0, 0),
            Kind::Highway { gates } => ("highway", gates.value.address(), 0),
            &Kind::Spread { heads } => ("spread", 0, heads as i32),
        };
        let input = self.input.value.address();
        let out = self.output.value.address();
        let rows = gpu.size(self.input.rows());
        let columns = self.input.columns() as i32;
        let arguments = PointwiseArgs {
            input,
            gates,
            out,
            rows,
            columns,
            heads,
            ..arguments
        };
        let kernel = Kernel::named(&format!("{name}_{pass}"));
        // SAFETY: the output and the gates have the shapes that each kind asks of its input.
        unsafe {
            gpu.launch(
                kernel,
                Grid::over(gpu.elements(&self.input.value)),
                arguments,
            )
        }
    }
}

impl OnGpu for Pointwise {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        self.launch(gpu, "forward", PointwiseArgs::zeroed())
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let sink = self.input.sink().expect("it was given a gradient");
        let gate_gradient = match &self.kind {
            Kind::Highway { gates } => gates
                .sink()
                .expect("it was given a gradient")
                .tensor
                .address(),
            _ => 0,
        };
        let upstream = self.output.upstream().address();
        let gradient = sink.tensor.address();
        let accumulate = sink.accumulate.into();
        self.launch(
            gpu,
            "backward",
            PointwiseArgs {
                upstream,
                gradient,
                gate_gradient,
                accumulate,
                ..PointwiseArgs::zeroed()
            },
        )
    }
}
