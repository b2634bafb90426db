use bytemuck::Zeroable;

use super::{Dropout, Join, Scatter};
use crate::device::args::{self, BLOCK, JoinArgs, JoinPart, ScatterArgs};
use crate::device::{Grid, Launcher, Result, kernels};
use crate::tape::{OnGpu, Var};

pub fn dropout_arguments(gpu: &Launcher, dropout: Option<Dropout>) -> args::Dropout {
    let Some(Dropout {
        keys,
        salt,
        threshold,
        scale,
    }) = dropout
    else {
        return args::Dropout::zeroed();
    };
    args::Dropout {
        keys: gpu.field(keys),
        salt,
        threshold,
        scale,
    }
}

impl OnGpu for Join {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let mut arguments = JoinArgs {
            addend: self
                .addend
                .as_ref()
                .map_or(0, |addend| addend.value.address()),
            out: self.output.value.address(),
            rows: gpu.size(self.output.rows()),
            columns: self.output.columns() as i32,
            dropout: dropout_arguments(gpu, self.dropout),
            ..JoinArgs::zeroed()
        };
        for (slot, part) in arguments.parts.iter_mut().zip(&self.parts) {
            *slot = JoinPart {
                source: part.source.value.address() + 4 * part.columns.start as u64,
                ids: part.index.map_or(0, |index| gpu.field(index.ids)),
                stride: part.source.columns() as i32,
                width: part.columns.len() as i32,
            };
        }
        // SAFETY: the parts' widths add up to the output's, and their ids are rows of their
        // sources.
        unsafe {
            gpu.launch(
                kernels::JOIN_FORWARD,
                Grid::over(gpu.elements(&self.output.value)),
                arguments,
            )
        }
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        self.scatters()
            .try_for_each(|(scatter, source)| scatter.launch(gpu, source))
    }
}

impl Scatter<'_> {
    pub fn launch(&self, gpu: &Launcher, source: &Var) -> Result<()> {
        let Some(sink) = source.sink() else {
            return Ok(());
        };
        if !sink.accumulate && !self.covers(source) {
            gpu.clear(sink.tensor)?;
        }
        let width = self.columns.len();
        let arguments = ScatterArgs {
            upstream: self.upstream.address(),
            gradient: sink.tensor.address() + 4 * self.columns.start as u64,
            groups: gpu.size(source.rows()),
            upstream_stride: self.upstream.columns() as i32,
            gradient_stride: source.columns() as i32,
            first: self.first as i32,
            width: width as i32,
            accumulate: sink.accumulate.into(),
            dropout: dropout_arguments(gpu, self.dropout),
            ..ScatterArgs::zeroed()
        };
        let Some(index) = self.index else {
            let grid = Grid::over(gpu.capacity(source.rows()) * width);
            // SAFETY: both gradients have these rows, and the columns lie within them.
            return unsafe { gpu.launch(kernels::SCATTER_IN_PLACE, grid, arguments) };
        };
        let inverse = index.inverse.expect("indices are invertible in training");
        let arguments = ScatterArgs {
            ids: if source.touched().is_some() {
                0
            } else {
                gpu.field(inverse.ids)
            },
            starts: gpu.field(inverse.starts),
            readers: gpu.field(inverse.readers),
            owners: self.owners.map_or(0, |owners| gpu.field(owners)),
            groups: gpu.size(inverse.count),
            ..arguments
        };
        let grid = Grid::new([gpu.capacity(inverse.count), width.div_ceil(32), 1], BLOCK);
        // SAFETY: the inverse lists rows of the two gradients, and the columns lie within them.
        unsafe { gpu.launch(kernels::SCATTER_GROUPS, grid, arguments) }
    }
}
