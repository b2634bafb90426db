//! The innermost loops: a tile of sums stays in vector registers while one panel passes.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;

use super::Start;
use crate::device::vector::{load, store};

pub const TILE_ROWS: usize = 6;

/// A tile's sums take 24 of 32 vector registers, or 12 of 16.
pub const fn panel_vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") {
        4
    } else {
        2
    }
}

/// Element `[m, k]` is at `first + (m / TILE_ROWS) × tile_stride + (m % TILE_ROWS) × row_stride + k
/// × depth_stride`.
#[derive(Clone, Copy)]
pub struct Left {
    first: *const f32,
    tile_stride: isize,
    row_stride: isize,
    depth_stride: isize,
}

impl Left {
    #[inline]
    pub fn of(view: ArrayView2<f32>) -> Left {
        let row_stride = view.strides()[0];
        let depth_stride = view.strides()[1];
        Left {
            first: view.as_ptr(),
            tile_stride: TILE_ROWS as isize * row_stride,
            row_stride,
            depth_stride,
        }
    }

    /// `tiles` is `[tile][k][row within the tile]`.
    pub fn of_tiles(tiles: &[f32], depth: usize) -> Left {
        let tile_stride = (TILE_ROWS * depth) as isize;
        let depth_stride = TILE_ROWS as isize;
        Left {
            first: tiles.as_ptr(),
            tile_stride,
            row_stride: 1,
            depth_stride,
        }
    }

    /// What is left from `row`, the first of a tile, and from `k` on.
    #[inline(always)]
    pub fn from(self, row: usize, k: usize) -> Left {
        let offset = (row / TILE_ROWS) as isize * self.tile_stride + k as isize * self.depth_stride;
        Left {
            first: self.first.wrapping_offset(offset),
            ..self
        }
    }
}

/// Some rows of the output, one panel wide. It is *valid* if `left` has these rows and the depth of
/// the panel, and if `out` has these rows and columns, which nothing else uses meanwhile.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub out: *mut f32,
    pub out_stride: usize,
    pub rows: usize,
    pub columns: usize,
    pub start: Start<'a>,
    pub left: Left,
    pub panel: &'a [f32],
    /// If each float of the operands is really two 16-bit integers: the scale of each row, and of
    /// each column.
    pub scales: Option<[&'a [f32]; 2]>,
}

/// # Safety
///
/// The block must be valid.
#[simd]
pub unsafe fn multiply_block<S: Simd>(simd: S, block: Block) {
    let vectors = block.columns.div_ceil(S::f32s::LEN);
    for top in (0..block.rows).step_by(TILE_ROWS) {
        macro_rules! tile {
            ($rows:literal, $vectors:literal) => {
                // SAFETY: the tile lies within the block.
                unsafe {
                    match block.scales {
                        None => multiply_tile::<S, $rows, $vectors, false>(simd, &block, top),
                        Some(_) => multiply_tile::<S, $rows, $vectors, true>(simd, &block, top),
                    }
                }
            };
        }
        macro_rules! tiles {
            ($($rows:literal)*) => {
                match (TILE_ROWS.min(block.rows - top), vectors) {
                    $(($rows, 1) => tile!($rows, 1),
                    ($rows, 2) => tile!($rows, 2),
                    ($rows, 3) if const { panel_vectors(S::f32s::LEN) == 4 } => tile!($rows, 3),
                    ($rows, 4) if const { panel_vectors(S::f32s::LEN) == 4 } => tile!($rows, 4),)*
                    _ => unreachable!("a tile is at most 6 rows by 4 vectors"),
                }
            };
        }
        tiles!(1 2 3 4 5 6);
    }
}

/// Panels that [`multiply_row`] takes at once.
pub const ROW_PANELS: usize = 4;

/// One row by several whole panels, which lie end to end in the block. One panel has too few sums
/// to keep the processor busy.
///
/// # Safety
///
/// The block must be valid.
#[simd]
pub unsafe fn multiply_row<S: Simd>(simd: S, block: Block) {
    // SAFETY: the caller vouches for the block.
    unsafe {
        match (block.scales, const { panel_vectors(S::f32s::LEN) }) {
            (None, 2) => row_by_panels::<S, 2, false>(simd, &block),
            (Some(_), 2) => row_by_panels::<S, 2, true>(simd, &block),
            (None, _) => row_by_panels::<S, 4, false>(simd, &block),
            (Some(_), _) => row_by_panels::<S, 4, true>(simd, &block),
        }
    }
}

/// # Safety
///
/// The block must be valid.
#[inline(always)]
unsafe fn row_by_panels<S: Simd, const VECTORS: usize, const INTEGERS: bool>(
    simd: S,
    block: &Block,
) {
    let lanes = S::f32s::LEN;
    let width = VECTORS * S::f32s::LEN;
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROW_PANELS];
    let depth = block.panel.len() / (ROW_PANELS * width);
    for k in 0..depth {
        // SAFETY: the left operand has a row, and the depth of the panels.
        let factor = S::f32s::splat(simd, unsafe { *block.left.from(0, k).first });
        for panel in 0..ROW_PANELS {
            let right = &block.panel[(panel * depth + k) * width..][..width];
            for vector in 0..VECTORS {
                let right = S::f32s::from_slice(simd, &right[vector * lanes..][..lanes]);
                sums[panel][vector] =
                    multiply_add::<S, INTEGERS>(factor, right, sums[panel][vector]);
            }
        }
    }
    // SAFETY: a block has at least one row.
    unsafe { finish_row::<S, INTEGERS>(simd, block, 0, std::hint::black_box(sums).as_flattened()) };
}

#[inline(always)]
fn multiply_add<S: Simd, const INTEGERS: bool>(
    left: S::f32s,
    right: S::f32s,
    sum: S::f32s,
) -> S::f32s {
    if !INTEGERS {
        return left.mul_add(right, sum);
    }
    (left
        .bitcast::<S::i16s>()
        .pairwise_dot_product(right.bitcast::<S::i16s>())
        + sum.bitcast::<S::i32s>())
    .bitcast()
}

/// # Safety
///
/// The block must be valid, and have `ROWS` rows from `top` on.
#[inline(always)]
#[expect(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]
unsafe fn multiply_tile<S: Simd, const ROWS: usize, const VECTORS: usize, const INTEGERS: bool>(
    simd: S,
    block: &Block,
    top: usize,
) {
    let lanes = S::f32s::LEN;
    let left = block.left.from(top, 0);
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
    let mut column = left.first;
    for right in block.panel.chunks_exact(VECTORS * lanes) {
        for row in 0..ROWS {
            // SAFETY: the left operand has the rows of the block and the depth of its panel.
            let factor = S::f32s::splat(simd, unsafe {
                *column.offset(row as isize * left.row_stride)
            });
            for vector in 0..VECTORS {
                let right = S::f32s::from_slice(simd, &right[vector * lanes..][..lanes]);
                sums[row][vector] = multiply_add::<S, INTEGERS>(factor, right, sums[row][vector]);
            }
        }
        column = column.wrapping_offset(left.depth_stride);
    }
    // Copying the sums out lets the loop above keep them in registers, whatever the indexing below.
    let finished = std::hint::black_box(sums);
    for row in 0..ROWS {
        // SAFETY: the row is one of the tile.
        unsafe { finish_row::<S, INTEGERS>(simd, block, top + row, &finished[row]) };
    }
}

/// # Safety
///
/// The block must be valid, and have this row.
#[inline(always)]
unsafe fn finish_row<S: Simd, const INTEGERS: bool>(
    simd: S,
    block: &Block,
    row: usize,
    sums: &[S::f32s],
) {
    // SAFETY: this row of the output has the block's columns, and no other task writes them.
    let out = unsafe {
        std::slice::from_raw_parts_mut(block.out.add(row * block.out_stride), block.columns)
    };
    for (vector, &(mut sum)) in sums.iter().enumerate() {
        let at = vector * S::f32s::LEN;
        if let (true, Some([of_rows, of_columns])) = (INTEGERS, block.scales) {
            sum = sum.bitcast::<S::i32s>().to_float::<S::f32s>()
                * load(simd, of_columns, at)
                * of_rows[row];
        }
        let total = match block.start {
            Start::Zero => sum,
            Start::Bias(bias) => sum + load(simd, bias, at),
            Start::Existing => sum + load(simd, out, at),
        };
        store::<S>(total, out, at);
    }
}
