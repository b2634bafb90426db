use bytemuck::Zeroable;

use super::Average;
use crate::device::args::{AverageArgs, Averaged, BLOCK, MOST_SLOTS};
use crate::device::{Grid, Launcher, Result, kernels};
use crate::tape::OnGpu;

/// Enough to keep the memory busy, and few enough to leave quickly in the steps that take no
/// average.
const BLOCKS_EACH: usize = 4;

impl OnGpu for Average {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        for group in self.pairs.chunks(MOST_SLOTS) {
            let share = gpu.field(self.share);
            let mut arguments = AverageArgs {
                share,
                slot_count: group.len() as i32,
                ..AverageArgs::zeroed()
            };
            for (slot, (weights, average)) in arguments.slots.iter_mut().zip(group) {
                let length = gpu.elements(weights) as i32;
                *slot = Averaged {
                    values: weights.address(),
                    average: average.address(),
                    length,
                };
            }
            let largest = group
                .iter()
                .map(|(weights, _)| gpu.elements(weights))
                .max()
                .unwrap_or(0);
            let blocks = largest
                .div_ceil(BLOCK)
                .min(BLOCKS_EACH * gpu.card().multiprocessors);
            // SAFETY: `average` checked that the tensors of a pair have one shape.
            unsafe {
                gpu.launch(
                    kernels::AVERAGE_WEIGHTS,
                    Grid::new([blocks, 1, 1], BLOCK),
                    arguments,
                )
            }?;
        }
        Ok(())
    }
}
