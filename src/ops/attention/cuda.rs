use bytemuck::Zeroable;

use super::Attention;
use crate::device::args::{AttentionArgs, BLOCK};
use crate::device::{Error, Grid, Kernel, Launcher, Result, kernels};
use crate::ops::join::dropout_arguments;
use crate::tape::OnGpu;

impl Attention {
    /// `copies` is how many tiles of values, of scores and of one column the kernel holds.
    fn launch(
        &self,
        gpu: &Launcher,
        kernel: Kernel<AttentionArgs>,
        copies: usize,
        arguments: AttentionArgs,
    ) -> Result<()> {
        let heads = self.heads;
        let shared = |tile: usize| {
            tile * (2 * (heads.key_size | 1) + copies * ((heads.value_size | 1) + (tile | 1) + 1))
        };
        let tile = [32, 16, 8, 4, 1]
            .into_iter()
            .find(|&tile| shared(tile) <= Grid::MOST_SHARED);
        let tile = tile
            .ok_or_else(|| Error::TooLarge(format!("an attention head of {}", heads.key_size)))?;
        // See `OwnTile`.
        let is_tiled = gpu.capacity(self.sentences.longest) > tile;
        let later_tiles = if is_tiled {
            gpu.capacity(self.sentences.rows).div_ceil(tile)
        } else {
            0
        };
        let blocks = [
            gpu.capacity(self.sentences.count) + later_tiles,
            heads.count,
            1,
        ];
        let arguments = AttentionArgs {
            inputs: self.input.value.address(),
            offsets: gpu.field(self.sentences.offsets),
            owners: gpu.field(self.sentences.owners),
            out: self.output.value.address(),
            normalizers: self.normalizers.address(),
            count: gpu.size(self.sentences.count),
            rows: gpu.size(self.sentences.rows),
            heads: heads.count as i32,
            key_size: heads.key_size as i32,
            value_size: heads.value_size as i32,
            reach: heads.reach() as i32,
            tile: tile as i32,
            dropout: dropout_arguments(gpu, self.dropout),
            scale: heads.scale() as f32,
            ..arguments
        };
        // SAFETY: `attention` checked the input's columns, and made the other tensors to fit.
        unsafe {
            gpu.launch(
                kernel,
                Grid::new(blocks, BLOCK).sharing(shared(tile)),
                arguments,
            )
        }
    }
}

impl OnGpu for Attention {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        self.launch(gpu, kernels::ATTENTION_FORWARD, 1, AttentionArgs::zeroed())
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let Some(sink) = self.input.sink() else {
            return Ok(());
        };
        assert!(!sink.accumulate, "attention: the input has another use");
        let upstream = self.output.upstream().address();
        let gradient = sink.tensor.address();
        self.launch(
            gpu,
            kernels::ATTENTION_BACKWARD,
            2,
            AttentionArgs {
                upstream,
                gradient,
                ..AttentionArgs::zeroed()
            },
        )
    }
}
