use super::SoftmaxLoss;
use crate::device::args::{BLOCK, SoftmaxArgs};
use crate::device::{Grid, Launcher, Result, Tensor, kernels};
use crate::ops::linear::{Gemm, Operand};
use crate::tape::OnGpu;

impl SoftmaxLoss {
    fn firsts(&self, gpu: &Launcher) -> impl ExactSizeIterator<Item = usize> {
        (0..gpu.capacity(self.input.rows())).step_by(self.chunk.height())
    }

    /// The chunk's rows of the input, and its scores.
    fn operands(&self, gpu: &Launcher, first: usize) -> (Operand, Operand) {
        let input = Operand::of(gpu, &self.input.value).slice(first, self.chunk.height());
        let columns = self.weight.columns();
        (
            input,
            Operand {
                rows: input.rows,
                usual_rows: input.usual_rows,
                columns,
                ..Operand::of(gpu, &self.chunk)
            },
        )
    }

    fn arguments(&self, gpu: &Launcher, first: usize, losses: &Tensor) -> SoftmaxArgs {
        let scores = self.operands(gpu, first).1;
        let skipped = 4 * first as u64;
        let targets = gpu.field(self.targets) + skipped;
        let losses = losses.address() + skipped;
        SoftmaxArgs {
            scores: scores.address,
            targets,
            losses,
            rows: scores.rows,
            classes: scores.columns as i32,
            stride: scores.stride as i32,
        }
    }

    fn launch_chunk(&self, gpu: &Launcher, first: usize) -> Result<()> {
        let (input, scores) = self.operands(gpu, first);
        Gemm::forward(
            gpu,
            scores,
            input,
            Operand::of(gpu, &self.weight.value),
            [Some(&self.bias), None],
        )?;
        let grid = Grid::new([scores.rows.limit as usize, 1, 1], BLOCK);
        // SAFETY: the chunk has these rows, and so have the targets and the losses from `first` on.
        unsafe {
            gpu.launch(
                kernels::SOFTMAX_FORWARD,
                grid,
                self.arguments(gpu, first, &self.losses.value),
            )
        }
    }
}

impl OnGpu for SoftmaxLoss {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        self.firsts(gpu)
            .try_for_each(|first| self.launch_chunk(gpu, first))
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let sink = self.input.sink();
        for first in self.firsts(gpu) {
            if self.firsts(gpu).len() > 1 {
                self.launch_chunk(gpu, first)?;
            }
            let (input, d_scores) = self.operands(gpu, first);
            let grid = Grid::over(d_scores.rows.limit as usize * d_scores.stride);
            // SAFETY: as in the forward pass.
            unsafe {
                gpu.launch(
                    kernels::SOFTMAX_BACKWARD,
                    grid,
                    self.arguments(gpu, first, self.losses.upstream()),
                )
            }?;
            Gemm::weight_gradients(gpu, input, d_scores, &self.weight, Some(&self.bias))?;
            if let Some(sink) = &sink {
                let gradient = Operand::of(gpu, sink.tensor).slice(first, self.chunk.height());
                Gemm::input_gradient(
                    gpu,
                    gradient,
                    d_scores,
                    Operand::of(gpu, &self.weight.value),
                    sink.accumulate,
                )?;
            }
        }
        Ok(())
    }
}
