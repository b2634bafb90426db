use bytemuck::Zeroable;

use super::{ADAM_DECAYS, ADAM_EPSILON, Optimizer, Rule};
use crate::device::args::{BLOCK, MOST_SLOTS, Slot, UpdateArgs};
use crate::device::{Grid, Launcher, Result};
use crate::tape::OnGpu;

pub const MOST_BLOCKS: usize = 1024;

impl OnGpu for Optimizer {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let largest = self.slots.iter().map(|(var, _)| var.value.height() * var.columns()).max().unwrap_or(1);
        let blocks = largest.div_ceil(BLOCK).min(6 * gpu.card().multiprocessors).min(MOST_BLOCKS);
        // A launch's arguments hold only so many slots. Few models need a second group.
        let groups = self.slots.chunks(MOST_SLOTS).map(|group| UpdateArgs {
            slots: std::array::from_fn(|i| {
                group.get(i).map_or(Slot::zeroed(), |(var, [first, second])| Slot {
                    values: var.value.address(),
                    gradient: var.upstream().address(),
                    first: first.address(),
                    second: second.address(),
                    ids: var.touched().map_or(0, |touched| gpu.field(touched.ids)),
                    rows: gpu.size(var.upstream().rows()),
                    columns: var.columns() as i32,
                })
            }),
            rates: gpu.field(self.rates),
            squares: self.squares.address(),
            norms: 0,
            slot_count: group.len() as i32,
            square_count: (blocks * self.slots.len().div_ceil(MOST_SLOTS)) as i32,
            is_adam: matches!(self.rule, Rule::Adam).into(),
            clip: self.clip as f32,
            first_decay: self.rule.first_decay() as f32,
            second_decay: ADAM_DECAYS[1] as f32,
            epsilon: ADAM_EPSILON as f32,
        });
        let grid = Grid::new([blocks, 1, 1], BLOCK);
        for (number, arguments) in groups.clone().enumerate() {
            let squares = arguments.squares + 4 * (number * blocks) as u64;
            gpu.launch("gradient_squares", grid, UpdateArgs { squares, ..arguments })?;
        }
        groups.enumerate().try_for_each(|(number, arguments)| {
            let norms = if number == 0 { self.norms.address() } else { 0 };
            gpu.launch("update_weights", grid, UpdateArgs { norms, ..arguments })
        })
    }
}
