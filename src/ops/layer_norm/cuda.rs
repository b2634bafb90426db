use bytemuck::Zeroable;

use super::LayerNormOp;
use crate::device::args::{BLOCK, LayerNormArgs, NORM_SHARE_ROWS, NormGradient};
use crate::device::{Descriptor, Grid, Launcher, Result, kernels};
use crate::tape::{OnGpu, Var};

impl LayerNormOp {
    fn arguments(&self, gpu: &Launcher) -> LayerNormArgs {
        LayerNormArgs {
            input: self.input.value.address(),
            gain: self.gain.value.address(),
            bias: self.bias.value.address(),
            out: self.output.value.address(),
            moments: self.moments.address(),
            rows: gpu.size(self.input.rows()),
            columns: self.input.columns() as i32,
            epsilon: self.epsilon,
            ..LayerNormArgs::zeroed()
        }
    }
}

fn gradient(var: &Var) -> NormGradient {
    let Some(sink) = var.sink() else {
        return NormGradient::zeroed();
    };
    NormGradient {
        sums: sink.tensor.address(),
        accumulate: sink.accumulate.into(),
    }
}

impl OnGpu for LayerNormOp {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let grid = Grid::over(32 * gpu.capacity(self.input.rows()));
        // SAFETY: `layer_norm` checked the shapes of the gain and the bias, and made the other
        // tensors to fit.
        unsafe { gpu.launch(kernels::LAYER_NORM_FORWARD, grid, self.arguments(gpu)) }
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let rows = gpu.capacity(self.input.rows());
        let split = gpu.split(Descriptor::SPLIT_BLOCKS_EACH);
        let column_blocks = split.most_blocks(
            2 * self.input.columns().div_ceil(32),
            rows.div_ceil(NORM_SHARE_ROWS),
        );
        let arguments = LayerNormArgs {
            upstream: self.output.upstream().address(),
            d_input: gradient(&self.input),
            d_gain: gradient(&self.gain),
            d_bias: gradient(&self.bias),
            split,
            column_blocks: column_blocks as i32,
            ..self.arguments(gpu)
        };
        // SAFETY: as in the forward pass, and each gradient has the shape of its variable.
        unsafe {
            gpu.launch(
                kernels::LAYER_NORM_BACKWARD,
                Grid::over(column_blocks * BLOCK + 32 * rows),
                arguments,
            )
        }
    }
}
