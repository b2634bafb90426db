use bytemuck::Zeroable;

use super::{Kind, Pool};
use crate::device::args::PoolArgs;
use crate::device::{Grid, Kernel, Launcher, Result, kernels};
use crate::tape::OnGpu;

impl Pool {
    fn launch(&self, gpu: &Launcher, kernel: Kernel<PoolArgs>, arguments: PoolArgs) -> Result<()> {
        let arguments = PoolArgs {
            input: self.input.value.address(),
            offsets: gpu.field(self.segments.offsets),
            out: self.output.value.address(),
            count: gpu.size(self.segments.count),
            columns: self.input.columns() as i32,
            ..arguments
        };
        // SAFETY: the output has a row for each segment, whose rows or ids lie within the input.
        unsafe {
            gpu.launch(
                kernel,
                Grid::over(gpu.elements(&self.output.value)),
                arguments,
            )
        }
    }
}

impl OnGpu for Pool {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        match self.kind {
            Kind::Max => self.launch(gpu, kernels::MAX_POOL_FORWARD, PoolArgs::zeroed()),
            Kind::Bag(index) => self.launch(
                gpu,
                kernels::BAG_FORWARD,
                PoolArgs {
                    ids: gpu.field(index.ids),
                    ..PoolArgs::zeroed()
                },
            ),
        }
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        if let Kind::Bag(index) = self.kind {
            return self.scatter(index).launch(gpu, &self.input);
        }
        let Some(sink) = self.input.sink() else {
            return Ok(());
        };
        if !sink.accumulate {
            gpu.clear(sink.tensor)?;
        }
        let upstream = self.output.upstream().address();
        let gradient = sink.tensor.address();
        self.launch(
            gpu,
            kernels::MAX_POOL_BACKWARD,
            PoolArgs {
                upstream,
                gradient,
                ..PoolArgs::zeroed()
            },
        )
    }
}
