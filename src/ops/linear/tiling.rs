//! Which tile a product takes on a GPU and how far it is split, unless it has been tuned.
//!
//! Times are estimates, in cycles of one multiprocessor. They come from counting the kernels'
//! instructions.

use bytemuck::Zeroable;

use crate::device::args::{
    F32_TILE_FLOATS, LARGEST_TILE, SLICE_DEPTH, Split, TENSOR_TILE_FLOATS, TILE_THREADS,
};
use crate::device::{Descriptor, Grid, Precision};

pub const TILES: [usize; 3] = [LARGEST_TILE, 64, 32];
/// Beside [`TILES`], the cycles for each multiply-add of a thread. The smallest tile is bound by
/// shared memory.
const MULTIPLY_ADD_CYCLES: [f64; 3] = [1.1, 1.15, 1.5];
/// For a block to find its work, and to clear and store each of a thread's sums.
const START_CYCLES: usize = 300;
const SUM_CYCLES: usize = 5;
/// For the last block of a split sum to learn that it is the last, and to add each partial sum.
const ARRIVAL_CYCLES: usize = 1500;
const PARTIAL_CYCLES: usize = 2;
/// The rows of other batches, in percent of the usual one's. A plan should suit them all.
const SPREAD: [usize; 5] = [70, 85, 100, 120, 140];

/// A tile, and the blocks for each multiprocessor up to which sums are split.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub tile: usize,
    pub blocks_each: usize,
}

impl Plan {
    /// The most that the memory for partial sums allows.
    pub fn most_blocks_each(tile: usize) -> usize {
        (Descriptor::PARTIAL_SUMS_EACH / (tile * tile)).min(Descriptor::SPLIT_BLOCKS_EACH)
    }
}

/// The launch of `blocks` tiles of `kernels/tile.cuh`.
pub fn tile_grid(blocks: [usize; 3], precision: Precision) -> Grid {
    let shared = if precision == Precision::F32 {
        F32_TILE_FLOATS
    } else {
        TENSOR_TILE_FLOATS
    };
    Grid::new(blocks, TILE_THREADS).sharing(shared)
}

/// Several products of `[rows, depth]` by `[depth, columns]`.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    pub products: usize,
}

impl Shape {
    pub fn tiles(&self, tile: usize) -> usize {
        self.rows.div_ceil(tile) * self.columns.div_ceil(tile) * self.products
    }

    pub fn slices(&self) -> usize {
        self.depth.div_ceil(SLICE_DEPTH)
    }

    fn shares(&self, plan: Plan, multiprocessors: usize) -> usize {
        let split = Split {
            blocks: (plan.blocks_each * multiprocessors) as i32,
            ..Split::zeroed()
        };
        split.shares(self.tiles(plan.tile), self.slices())
    }

    fn blocks(&self, plan: Plan, multiprocessors: usize) -> usize {
        self.tiles(plan.tile) * self.shares(plan, multiprocessors)
    }

    /// Until the busiest multiprocessor ends.
    fn cycles(&self, plan: Plan, multiply_add_cycles: f64, multiprocessors: usize) -> usize {
        let shares = self.shares(plan, multiprocessors);
        let sums = plan.tile * plan.tile / TILE_THREADS;
        let multiply_adds = sums * self.slices().div_ceil(shares) * SLICE_DEPTH;
        let of_block = START_CYCLES
            + sums * SUM_CYCLES
            + (multiply_adds as f64 * multiply_add_cycles) as usize;
        let of_split = if shares > 1 {
            ARRIVAL_CYCLES + shares * sums * PARTIAL_CYCLES
        } else {
            0
        };
        self.blocks(plan, multiprocessors).div_ceil(multiprocessors) * of_block + of_split
    }

    /// Of the plans that give every multiprocessor a block, or else of all, the one that ends
    /// first.
    pub fn quickest_plan(&self, multiprocessors: usize, may_split: bool, rows_vary: bool) -> Plan {
        let percents = if rows_vary { &SPREAD[..] } else { &[100] };
        let batches = percents.iter().map(|percent| Shape {
            rows: (self.rows * percent).div_ceil(100),
            ..*self
        });
        let mut ranked = Vec::new();
        for (tile, multiply_add_cycles) in TILES.into_iter().zip(MULTIPLY_ADD_CYCLES) {
            for blocks_each in 0..=if may_split {
                Plan::most_blocks_each(tile)
            } else {
                0
            } {
                let plan = Plan { tile, blocks_each };
                let leaves_idle = batches
                    .clone()
                    .any(|batch| batch.blocks(plan, multiprocessors) < multiprocessors);
                let cycles = batches
                    .clone()
                    .map(|batch| batch.cycles(plan, multiply_add_cycles, multiprocessors));
                ranked.push(((leaves_idle, cycles.sum::<usize>()), plan));
            }
        }
        ranked
            .into_iter()
            .min_by_key(|&(rank, _)| rank)
            .expect("there are tiles")
            .1
    }

    /// Tiles sum in different orders, so tagging takes the same one for a batch of any size.
    pub fn tile_for_any_rows(&self) -> usize {
        TILES
            .into_iter()
            .find(|tile| 4 * self.columns > 3 * tile)
            .unwrap_or(32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layers of the default, of CaBiLSTM and of XLM-R base, each with a typical batch.
    const LAYERS: [[usize; 3]; 11] = [
        [100, 32, 768],
        [416, 300, 1024],
        [416, 128, 700],
        [416, 256, 17],
        [100, 64, 1200],
        [832, 600, 1600],
        [832, 400, 400],
        [832, 400, 1200],
        [600, 768, 2304],
        [4096, 768, 768],
        [4096, 3072, 768],
    ];

    #[test]
    fn every_multiprocessor_gets_a_block() {
        for (multiprocessors, [rows, inputs, outputs]) in
            LAYERS.iter().flat_map(|&layer| [(28, layer), (132, layer)])
        {
            for (rows_vary, [rows, depth, columns]) in [
                (true, [rows, inputs, outputs]),
                (true, [rows, outputs, inputs]),
                (false, [inputs, rows, outputs]),
            ] {
                let shape = Shape {
                    rows,
                    depth,
                    columns,
                    products: 1,
                };
                let plan = shape.quickest_plan(multiprocessors, true, rows_vary);
                let blocks = shape.blocks(plan, multiprocessors);
                assert!(
                    blocks >= multiprocessors,
                    "{shape:?} has {blocks} blocks for {multiprocessors}"
                );
            }
        }
    }
}
