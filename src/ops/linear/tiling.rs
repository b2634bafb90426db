//! Which tile a product takes on a GPU and how far it is split, unless it has been tuned.
//!
//! Times are estimates, in cycles of one multiprocessor. They come from counting the kernels'
//! instructions.

use bytemuck::Zeroable;

use crate::device::args::{
    F32_TILE_FLOATS, PANEL_ROWS, PANEL_TILE_FLOATS, SLICE_DEPTH, Split, TENSOR_TILE_FLOATS,
    TILE_THREADS,
};
use crate::device::{Descriptor, Grid, Precision};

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
}

/// A size of tile, and the cycles that it takes for each multiply-add of a thread.
type Tile = (usize, f64);

/// Kernels that differ only in their tile and transposition.
pub struct Family {
    /// As in the names of its kernels.
    pub name: &'static str,
    /// Largest first.
    tiles: &'static [Tile],
    /// Sums are split at multiples of this.
    slice_depth: usize,
    shared_floats: usize,
}

impl Family {
    /// Those of `kernels/tile.cuh`.
    pub fn plain(precision: Precision) -> Family {
        let (tiles, shared_floats): (&[Tile], _) = match precision {
            Precision::F32 => (&[(128, 1.1), (64, 1.15), (32, 1.5)], F32_TILE_FLOATS),
            _ => (&[(128, 1.1), (64, 1.15), (32, 1.5)], TENSOR_TILE_FLOATS),
        };
        Family {
            name: precision.name(),
            tiles,
            slice_depth: SLICE_DEPTH,
            shared_floats,
        }
    }

    /// Those of `kernels/gemm_panels.cu`.
    pub fn panels(precision: Precision) -> Family {
        let (name, tiles): (_, &[Tile]) = match precision {
            Precision::Bf16 => ("bf16_panels", &[(128, 0.08), (64, 0.16)]),
            _ => ("tf32_panels", &[(128, 0.16), (64, 0.32)]),
        };
        Family {
            name,
            tiles,
            slice_depth: PANEL_ROWS,
            shared_floats: PANEL_TILE_FLOATS,
        }
    }

    pub fn tile_sizes(&self) -> Vec<usize> {
        self.tiles.iter().map(|&(size, _)| size).collect()
    }

    pub fn grid(&self, blocks: [usize; 3]) -> Grid {
        Grid::new(blocks, TILE_THREADS).sharing(self.shared_floats)
    }

    pub fn slices(&self, shape: Shape) -> usize {
        shape.depth.div_ceil(self.slice_depth)
    }

    fn shares(&self, shape: Shape, plan: Plan, multiprocessors: usize) -> usize {
        let split = Split {
            blocks: (plan.blocks_each * multiprocessors) as i32,
            ..Split::zeroed()
        };
        split.shares(shape.tiles(plan.tile), self.slices(shape))
    }

    fn blocks(&self, shape: Shape, plan: Plan, multiprocessors: usize) -> usize {
        shape.tiles(plan.tile) * self.shares(shape, plan, multiprocessors)
    }

    /// Until the busiest multiprocessor ends.
    fn cycles(
        &self,
        shape: Shape,
        plan: Plan,
        multiply_add_cycles: f64,
        multiprocessors: usize,
    ) -> usize {
        let shares = self.shares(shape, plan, multiprocessors);
        let sums = plan.tile * plan.tile / TILE_THREADS;
        let multiply_adds = sums * self.slices(shape).div_ceil(shares) * self.slice_depth;
        let of_block = START_CYCLES
            + sums * SUM_CYCLES
            + (multiply_adds as f64 * multiply_add_cycles) as usize;
        let of_split = if shares > 1 {
            ARRIVAL_CYCLES + shares * sums * PARTIAL_CYCLES
        } else {
            0
        };
        self.blocks(shape, plan, multiprocessors)
            .div_ceil(multiprocessors)
            * of_block
            + of_split
    }

    /// Of the plans that give every multiprocessor a block, or else of all, the one that ends
    /// first.
    pub fn quickest_plan(
        &self,
        usual: Shape,
        multiprocessors: usize,
        may_split: bool,
        rows_vary: bool,
    ) -> Plan {
        let percents = if rows_vary { &SPREAD[..] } else { &[100] };
        let batches = percents.iter().map(|percent| Shape {
            rows: (usual.rows * percent).div_ceil(100),
            ..usual
        });
        let mut ranked = Vec::new();
        for &(tile, multiply_add_cycles) in self.tiles {
            for blocks_each in 0..=if may_split {
                Plan::most_blocks_each(tile)
            } else {
                0
            } {
                let plan = Plan { tile, blocks_each };
                let leaves_idle = batches
                    .clone()
                    .any(|batch| self.blocks(batch, plan, multiprocessors) < multiprocessors);
                let cycles = batches
                    .clone()
                    .map(|batch| self.cycles(batch, plan, multiply_add_cycles, multiprocessors));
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
    pub fn tile_for_any_rows(&self, columns: usize) -> usize {
        let sizes = self.tile_sizes();
        sizes
            .iter()
            .copied()
            .find(|tile| 4 * columns > 3 * tile)
            .unwrap_or(sizes[sizes.len() - 1])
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
        let family = Family::plain(Precision::F32);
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
                let plan = family.quickest_plan(shape, multiprocessors, true, rows_vary);
                let blocks = family.blocks(shape, plan, multiprocessors);
                assert!(
                    blocks >= multiprocessors,
                    "{shape:?} has {blocks} blocks for {multiprocessors}"
                );
            }
        }
    }
}
