//! Which tile a product takes on a GPU, unless it has been tuned.

use crate::device::args::{F32_TILE_FLOATS, LARGEST_TILE, SLICE_DEPTH, Split, TENSOR_TILE_FLOATS, TILE_THREADS};
use crate::device::{Grid, Precision};

pub const TILES: [usize; 3] = [LARGEST_TILE, 64, 32];
/// Beside [`TILES`], the time of a multiply-add. A smaller tile copies more for each.
const SLOWDOWNS: [f64; 3] = [1.0, 1.1, 1.6];
/// Starting a tile and storing it take as long as this much depth.
const FIXED_DEPTH: usize = 32;
/// Reading one share's partial sums takes as long as this much depth.
const SHARE_DEPTH: usize = 8;

/// The launch of `blocks` tiles of `kernels/tile.cuh`.
pub fn tile_grid(blocks: [usize; 3], precision: Precision) -> Grid {
    let shared = if precision == Precision::F32 { F32_TILE_FLOATS } else { TENSOR_TILE_FLOATS };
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

    /// Of the tiles that give every multiprocessor a block, or else of all, the one whose busiest ends first.
    pub fn quickest_tile(&self, multiprocessors: usize, split: Split) -> usize {
        let rank = |&(tile, slowdown): &(usize, f64)| {
            let shares = split.shares(self.tiles(tile), self.slices());
            let blocks = self.tiles(tile) * shares;
            let of_block = self.slices().div_ceil(shares) * SLICE_DEPTH + FIXED_DEPTH;
            let of_shares = if shares > 1 { shares * SHARE_DEPTH } else { 0 };
            let depth = blocks.div_ceil(multiprocessors) * of_block + of_shares;
            (blocks < multiprocessors, (slowdown * (tile * tile * depth) as f64) as u64)
        };
        TILES.into_iter().zip(SLOWDOWNS).min_by_key(rank).expect("there are tiles").0
    }

    /// Tiles sum in different orders, so tagging takes the same one for a batch of any size.
    pub fn tile_for_any_rows(&self) -> usize {
        TILES.into_iter().find(|tile| 4 * self.columns > 3 * tile).unwrap_or(32)
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::device::Descriptor;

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
        for (multiprocessors, [rows, inputs, outputs]) in LAYERS.iter().flat_map(|&layer| [(28, layer), (132, layer)]) {
            let split = Split { blocks: (Descriptor::SPLIT_BLOCKS_EACH * multiprocessors) as i32, ..Split::zeroed() };
            for [rows, depth, columns] in [[rows, inputs, outputs], [rows, outputs, inputs], [inputs, rows, outputs]] {
                let shape = Shape { rows, depth, columns, products: 1 };
                let tiles = shape.tiles(shape.quickest_tile(multiprocessors, split));
                let blocks = tiles * split.shares(tiles, shape.slices());
                assert!(blocks >= multiprocessors, "{shape:?} has {blocks} blocks for {multiprocessors}");
                assert!(blocks <= split.most_blocks(tiles, shape.slices()));
            }
        }
    }
}
