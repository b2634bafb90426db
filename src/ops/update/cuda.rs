use bytemuck::Zeroable;

use super::{ADAM_DECAYS, ADAM_EPSILON, Optimizer, Rule, Slot};
use crate::device::args::{self, BLOCK, MOST_SLOTS, UPDATED_AT_ONCE, UpdateArgs};
use crate::device::{Grid, Launcher, Result, kernels};
use crate::tape::{OnGpu, Var};

/// For one parameter.
pub const MOST_BLOCKS: usize = 1024;
/// What the parameters share for each multiprocessor, so that all blocks are on the card at once.
const BLOCKS_EACH: usize = 4;

impl Optimizer {
    fn arguments(&self, gpu: &Launcher) -> UpdateArgs {
        UpdateArgs {
            rates: gpu.field(self.rates),
            squares: self.squares.address(),
            is_adam: matches!(self.rule, Rule::Adam).into(),
            clip: self.clip as f32,
            first_decay: self.rule.first_decay() as f32,
            second_decay: ADAM_DECAYS[1] as f32,
            epsilon: ADAM_EPSILON as f32,
            ..UpdateArgs::zeroed()
        }
    }
}

impl OnGpu for Optimizer {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        // The blocks set the order of the norm's sum, so they must not depend on the capacity.
        let elements = |var: &Var| gpu.usual(var.upstream().rows()) * var.columns();
        let all: usize = self
            .slots
            .iter()
            .map(|Slot { var, .. }| elements(var))
            .sum();
        let of_block = all
            .div_ceil(BLOCKS_EACH * gpu.card().multiprocessors)
            .max(1);
        let of_block = of_block.next_multiple_of(UPDATED_AT_ONCE * BLOCK);

        // A launch's arguments hold only so many slots. Few models need a second one.
        let mut launches = Vec::new();
        let mut square_count = 0;
        for slots in self.slots.chunks(MOST_SLOTS) {
            let mut arguments = self.arguments(gpu);
            let mut blocks = 0;
            for (
                number,
                Slot {
                    var,
                    moments: [first, second],
                    group,
                },
            ) in slots.iter().enumerate()
            {
                blocks += elements(var).div_ceil(of_block).clamp(1, MOST_BLOCKS);
                arguments.end_blocks[number] = blocks as i32;
                arguments.slots[number] = args::Slot {
                    values: var.value.address(),
                    gradient: var.upstream().address(),
                    first: first.address(),
                    second: second.address(),
                    ids: var.touched().map_or(0, |touched| gpu.field(touched.ids)),
                    rows: gpu.size(var.upstream().rows()),
                    columns: var.columns() as i32,
                    rate_factor: group.rate_factor,
                    weight_decay: group.weight_decay,
                };
            }
            let grid = Grid::new([blocks, 1, 1], BLOCK);
            let squares = arguments.squares + 4 * square_count as u64;
            // SAFETY: `squares` has a float for each block that a slot may have.
            unsafe {
                gpu.launch(
                    kernels::GRADIENT_SQUARES,
                    grid,
                    UpdateArgs {
                        squares,
                        ..arguments
                    },
                )
            }?;
            square_count += blocks as i32;
            launches.push((grid, arguments));
        }
        launches
            .into_iter()
            .enumerate()
            .try_for_each(|(number, (grid, arguments))| {
                let norms = if number == 0 { self.norms.address() } else { 0 };
                // SAFETY: the moments that the rule reads have the shapes of their parameters.
                unsafe {
                    gpu.launch(
                        kernels::UPDATE_WEIGHTS,
                        grid,
                        UpdateArgs {
                            norms,
                            square_count,
                            ..arguments
                        },
                    )
                }
            })
    }
}
