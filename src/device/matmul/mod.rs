//! The CPU's matrix product: `out[m, n] = start + Σ_k left[m, k] × right[k, n]`.
//!
//! `right` is copied into panels a few vectors wide, which stay in cache while tiles of rows pass
//! over them. Weights are packed once and reused, which general libraries do not offer, and which
//! the thin products of a recurrence need. Each element is summed in order of `k` whatever the
//! other sizes, so a row's result does not depend on other rows.

mod integers;
mod pack;
mod tile;

use std::cell::Cell;

use fearless_simd::dispatch;
pub use integers::{MAX_WEIGHT, scale_for};
use ndarray::{ArrayView2, ArrayViewMut2};
pub use pack::Packed;
use pack::{Source, pack_panel};
use tile::{Block, Left, ROW_PANELS, TILE_ROWS, multiply_block, multiply_row, panel_vectors};

use super::{Cpu, Floats};

/// The most rows of a panel that are used at once, so that they fit in the second-level cache.
const DEPTH: usize = 1024;
/// Floats of the left operand that pass over all packed panels together, staying in that cache too.
const LEFT_BLOCK: usize = 40_000;
/// Products of fewer multiply-adds than this stay on one thread.
const SMALLEST_SHARED: usize = 1 << 21;

thread_local! {
    static PANELS: Cell<Floats> = Cell::default();
    /// Changes at each product. Going back over the panels, a recurrence starts with those that are
    /// still in cache.
    static GOES_BACK: Cell<bool> = Cell::default();
    static TILES: Cell<[Floats; 2]> = Cell::default();
}

#[derive(Clone, Copy)]
pub enum Right<'a> {
    Plain(ArrayView2<'a, f32>),
    Packed(&'a Packed),
}

/// What the product is added to.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// The same row for every row.
    Bias(&'a [f32]),
    /// What `out` holds.
    Existing,
}

impl Start<'_> {
    pub fn existing_if(accumulate: bool) -> Self {
        if accumulate {
            Start::Existing
        } else {
            Start::Zero
        }
    }
}

/// A row-major view of `floats`.
#[inline]
pub fn matrix(floats: &[f32], columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((floats.len() / columns, columns), floats)
        .expect("the slice holds whole rows")
}

#[inline]
pub fn matrix_mut(floats: &mut [f32], columns: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((floats.len() / columns, columns), floats)
        .expect("the slice holds whole rows")
}

/// A product whose shapes have been checked.
struct Product<'a, 'b> {
    out: *mut f32,
    out_stride: usize,
    start: Start<'a>,
    left: Left,
    right: Right<'b>,
    /// In floats, or in pairs of integers.
    depth: usize,
    /// For integers: the scale of each row of `left`, and of each column of `right`.
    scales: Option<[&'a [f32]; 2]>,
}

// SAFETY: a `Product` lives within `Cpu::matmul`, which borrows all that it points to. Tasks write
// disjoint blocks.
unsafe impl Sync for Product<'_, '_> {}

impl Cpu {
    fn panel_width(&self) -> usize {
        self.lanes() * panel_vectors(self.lanes())
    }

    pub fn matmul(
        &self,
        mut out: ArrayViewMut2<f32>,
        start: Start,
        left: ArrayView2<f32>,
        right: Right,
    ) {
        let rows = out.nrows();
        let depth = left.ncols();
        let columns = out.ncols();
        let right_shape = match right {
            Right::Plain(view) => view.dim(),
            Right::Packed(packed) => packed.shape(self),
        };
        assert_eq!(
            (left.nrows(), right_shape),
            (rows, (depth, columns)),
            "matmul: left rows and right shape"
        );
        if rows * depth * columns == 0 {
            match start {
                Start::Zero => out.fill(0.0),
                Start::Bias(bias) => out.assign(&ndarray::aview1(bias)),
                Start::Existing => {}
            }
            return;
        }
        assert!(
            columns == 1 || out.strides()[1] == 1,
            "matmul: the rows of the output must be contiguous"
        );
        let cpu = if rows * depth * columns < SMALLEST_SHARED {
            &self.alone()
        } else {
            self
        };
        let out_stride =
            usize::try_from(out.strides()[0]).expect("matmul: the rows of the output must ascend");
        let out = out.as_mut_ptr();
        let operand = Left::of(left);
        let mut product = Product {
            out,
            out_stride,
            start,
            left: operand,
            right,
            depth,
            scales: None,
        };

        let [mut tiles, mut row_scales] = TILES.take();
        let width = cpu.panel_width();
        if let Right::Packed(Packed {
            scales: Some(scales),
            ..
        }) = right
        {
            product.depth = depth.div_ceil(2);
            integers::round_rows(
                cpu,
                left,
                tiles.reuse(rows * product.depth),
                row_scales.reuse(rows),
            );
            product.left = Left::of(matrix(&tiles, product.depth));
            product.scales = Some([&row_scales[..], scales]);
        } else if left.strides()[1] != 1 && columns > 4 * width {
            // Walking down a column touches a new cache line at each step, and would do so for
            // every panel.
            cpu.pack_tiles(left, tiles.reuse(rows.next_multiple_of(TILE_ROWS) * depth));
            product.left = Left::of_tiles(&tiles, depth);
        }

        if cpu.threads() == 1 {
            // SAFETY: that is the whole output, which this call has borrowed.
            unsafe { product.multiply(cpu, 0..rows, 0..columns) };
        } else {
            let panels = columns.div_ceil(width);
            let wanted = 4 * cpu.threads();
            let task_columns = panels.div_ceil(wanted) * width;
            let task_rows = rows
                .div_ceil(wanted.div_ceil(panels))
                .max(48)
                .next_multiple_of(TILE_ROWS);
            let tasks = pieces(0..columns, task_columns).flat_map(|columns| {
                pieces(0..rows, task_rows).map(move |rows| (rows, columns.clone()))
            });
            // SAFETY: the tasks are pieces of the output that do not overlap.
            cpu.each(tasks, |(rows, columns)| unsafe {
                product.multiply(cpu, rows, columns)
            });
        }
        TILES.set([tiles, row_scales]);
    }
}

type Range = std::ops::Range<usize>;

#[inline(always)]
fn pieces(whole: Range, length: usize) -> impl DoubleEndedIterator<Item = Range> + Clone {
    (0..whole.len().div_ceil(length)).map(move |piece| {
        whole.start + piece * length..whole.end.min(whole.start + (piece + 1) * length)
    })
}

impl Product<'_, '_> {
    /// `rows` starts at a tile's edge, and `columns` at a panel's.
    ///
    /// # Safety
    ///
    /// They must lie within the output, and no other task may have them.
    unsafe fn multiply(&self, cpu: &Cpu, rows: Range, columns: Range) {
        let width = cpu.panel_width();
        let lanes = cpu.lanes();
        let mut scratch = PANELS.take();
        let depth = self.depth.div_ceil(self.depth.div_ceil(DEPTH));
        let block_rows = (LEFT_BLOCK / depth).next_multiple_of(TILE_ROWS);
        // With one block of rows, each panel is used once, best while it is still in the
        // first-level cache.
        let is_row =
            rows.len() == 1 && depth == self.depth && matches!(self.right, Right::Packed(_));
        let group = match rows.len() {
            _ if is_row => ROW_PANELS * width,
            few if few <= block_rows => width,
            _ => 512usize.next_multiple_of(width),
        };
        let mut groups = pieces(columns, group);
        let goes_back = GOES_BACK.replace(!GOES_BACK.get());
        let groups = std::iter::from_fn(|| {
            if goes_back {
                groups.next_back()
            } else {
                groups.next()
            }
        });
        for (columns, depths) in groups.flat_map(|columns| {
            pieces(0..self.depth, depth).map(move |depths| (columns.clone(), depths))
        }) {
            let is_wide = is_row && columns.len() == group;
            if let Right::Plain(view) = self.right {
                let panels = scratch.reuse(depths.len() * columns.len().next_multiple_of(lanes));
                // Contiguous rows are taken a few at a time across all panels, so that memory is
                // read in order.
                for part in pieces(
                    0..depths.len(),
                    if view.strides()[1] == 1 && columns.len() > width {
                        16
                    } else {
                        DEPTH
                    },
                ) {
                    for (columns, panel) in
                        pieces(columns.clone(), width).zip(panels.chunks_mut(depths.len() * width))
                    {
                        let padded = panel.len() / depths.len();
                        let source = Source::new(
                            view,
                            depths.start + part.start..depths.start + part.end,
                            columns,
                        );
                        dispatch!(cpu.level(), simd => {
                            pack_panel(
                                simd,
                                source,
                                &mut panel[part.start * padded..part.end * padded],
                            )
                        });
                    }
                }
            }
            for rows in pieces(rows.clone(), block_rows) {
                for own in pieces(columns.clone(), if is_wide { group } else { width }) {
                    let padded = own.len().next_multiple_of(lanes);
                    let panel = match self.right {
                        Right::Packed(packed) => {
                            &packed.floats[own.start * self.depth + depths.start * padded..]
                        }
                        Right::Plain(_) => &scratch[(own.start - columns.start) * depths.len()..],
                    };
                    let block = Block {
                        out: self
                            .out
                            .wrapping_add(rows.start * self.out_stride + own.start),
                        out_stride: self.out_stride,
                        rows: rows.len(),
                        columns: own.len(),
                        start: match self.start {
                            _ if depths.start > 0 => Start::Existing,
                            Start::Bias(bias) => Start::Bias(&bias[own.clone()]),
                            other => other,
                        },
                        left: self.left.from(rows.start, depths.start),
                        panel: &panel[..depths.len() * padded],
                        scales: self
                            .scales
                            .map(|[left, right]| [&left[rows.clone()], &right[own]]),
                    };
                    // SAFETY: the block lies within the caller's rows and columns, and `matmul`
                    // checked the shapes.
                    unsafe {
                        match is_wide {
                            true => dispatch!(cpu.level(), simd => multiply_row(simd, block)),
                            false => dispatch!(cpu.level(), simd => multiply_block(simd, block)),
                        }
                    }
                }
            }
        }
        PANELS.set(scratch);
    }
}
