//! The CPU's matrix product: `out[m, n] = start + Σ_k left[m, k] × right[k, n]`.
//!
//! `right` is copied into panels a few vectors wide, which stay in cache while tiles of rows pass over them. Weights
//! are packed once and reused, which general libraries do not offer, and which the thin products of a recurrence need.
//! Each element is summed in order of `k` whatever the other sizes, so a row's result does not depend on other rows.

use std::cell::Cell;

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::vector::{load, store};
use super::{Cpu, Floats};

const TILE_ROWS: usize = 6;
/// The most rows of a panel that are used at once, so that they fit in the second-level cache.
const DEPTH: usize = 1024;
/// Products of fewer multiply-adds than this stay on one thread.
const SMALLEST_SHARED: usize = 1 << 21;

thread_local! {
    static PANEL: Cell<Floats> = Cell::default();
    static TILES: Cell<Floats> = Cell::default();
}

/// A right operand, laid out as `[panel][k][column within the panel]`.
#[derive(Default)]
pub struct Packed {
    floats: Floats,
    depth: usize,
    columns: usize,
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
        if accumulate { Start::Existing } else { Start::Zero }
    }
}

/// Element `[m, k]` is at `first + (m / TILE_ROWS) × tile_stride + (m % TILE_ROWS) × row_stride + k × depth_stride`.
#[derive(Clone, Copy)]
struct Left {
    first: *const f32,
    tile_stride: isize,
    row_stride: isize,
    depth_stride: isize,
}

// SAFETY: a `Left` only reads, and lives within `Cpu::matmul`, which holds a shared borrow of what it points to.
unsafe impl Sync for Left {}

/// A row-major view of `floats`.
pub fn matrix(floats: &[f32], columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((floats.len() / columns, columns), floats).expect("the slice holds whole rows")
}

pub fn matrix_mut(floats: &mut [f32], columns: usize) -> ArrayViewMut2<'_, f32> {
    ArrayViewMut2::from_shape((floats.len() / columns, columns), floats).expect("the slice holds whole rows")
}

impl Cpu {
    fn panel_width(&self) -> usize {
        self.lanes() * panel_vectors(self.lanes())
    }

    pub fn pack(&self, right: ArrayView2<f32>, into: &mut Packed) {
        (into.depth, into.columns) = right.dim();
        let floats = into.floats.reuse(into.depth * into.columns.next_multiple_of(self.lanes()));
        self.pack_panels(right, self.panel_width(), floats);
    }

    fn pack_panels(&self, source: ArrayView2<f32>, width: usize, floats: &mut [f32]) {
        let panel = width * source.nrows();
        let panels = self.task_rows(floats.len().div_ceil(panel), panel);
        self.each(source.axis_chunks_iter(Axis(1), width * panels).zip(floats.chunks_mut(panel * panels)), |task| {
            for (columns, floats) in task.0.axis_chunks_iter(Axis(1), width).zip(task.1.chunks_mut(panel)) {
                dispatch!(self.level(), simd => pack_panel(simd, columns, floats));
            }
        });
    }

    pub fn matmul(&self, mut out: ArrayViewMut2<f32>, start: Start, left: ArrayView2<f32>, right: Right) {
        let (rows, depth, columns) = (out.nrows(), left.ncols(), out.ncols());
        let right_shape = match right {
            Right::Plain(view) => view.dim(),
            Right::Packed(packed) => (packed.depth, packed.columns),
        };
        assert_eq!((left.nrows(), right_shape), (rows, (depth, columns)), "matmul: left rows and right shape");
        if rows * depth * columns == 0 {
            match start {
                Start::Zero => out.fill(0.0),
                Start::Bias(bias) => out.assign(&ndarray::aview1(bias)),
                Start::Existing => {}
            }
            return;
        }
        assert!(columns == 1 || out.strides()[1] == 1, "matmul: the rows of the output must be contiguous");
        let cpu = if rows * depth * columns < SMALLEST_SHARED { &self.alone() } else { self };

        let (row_stride, depth_stride) = (left.strides()[0], left.strides()[1]);
        let tile = TILE_ROWS as isize;
        let mut operand = Left { first: left.as_ptr(), tile_stride: tile * row_stride, row_stride, depth_stride };
        let mut tiles = TILES.take();
        let width = cpu.panel_width();
        if depth_stride != 1 && columns > width {
            // Walking down a column touches a new cache line at each step, and would do so for every panel.
            cpu.pack_panels(left.t(), TILE_ROWS, tiles.reuse(rows.next_multiple_of(TILE_ROWS) * depth));
            operand =
                Left { first: tiles.as_ptr(), tile_stride: tile * depth as isize, row_stride: 1, depth_stride: tile };
        }

        let cuts = if cpu.threads() == 1 { 1 } else { (6 * cpu.threads()).div_ceil(columns.div_ceil(width)) };
        let task_rows = rows.div_ceil(cuts).max(48).next_multiple_of(TILE_ROWS);
        let tasks = out.axis_chunks_iter_mut(Axis(1), width).enumerate().flat_map(|(panel, out)| {
            let blocks = out.into_axis_chunks_iter_mut(Axis(0), task_rows).enumerate();
            blocks.map(move |(block, out)| (panel * width, block * task_rows, out))
        });
        let operand = &operand;
        cpu.each(tasks, |(column, row, mut out)| {
            let (used, padded) = (out.ncols(), out.ncols().next_multiple_of(cpu.lanes()));
            let mut scratch = PANEL.take();
            for from in (0..depth).step_by(DEPTH) {
                let to = depth.min(from + DEPTH);
                let panel = match right {
                    Right::Packed(packed) => &packed.floats[column * depth..][from * padded..to * padded],
                    Right::Plain(view) => {
                        let (part, floats) =
                            (view.slice(s![from..to, column..column + used]), scratch.reuse((to - from) * padded));
                        dispatch!(cpu.level(), simd => pack_panel(simd, part, floats));
                        &scratch
                    }
                };
                let start = match start {
                    _ if from > 0 => Start::Existing,
                    Start::Bias(bias) => Start::Bias(&bias[column..column + used]),
                    other => other,
                };
                let offset = (row / TILE_ROWS) as isize * operand.tile_stride + from as isize * operand.depth_stride;
                let left = Left { first: operand.first.wrapping_offset(offset), ..*operand };
                dispatch!(cpu.level(), simd => multiply_panel(simd, &mut out, start, left, panel));
            }
            PANEL.set(scratch);
        });
        TILES.set(tiles);
    }
}

/// Copies `source` into row-major `panel`, whose rows may be longer and are then filled with zeros.
#[simd]
fn pack_panel<S: Simd>(simd: S, source: ArrayView2<f32>, panel: &mut [f32]) {
    let (depth, columns) = source.dim();
    let width = panel.len() / depth;
    let (first, row_stride, column_stride) = (source.as_ptr(), source.strides()[0], source.strides()[1]);
    if column_stride == 1 {
        for (k, to) in panel.chunks_exact_mut(width).enumerate() {
            // SAFETY: row `k` of `source` is `columns` consecutive floats.
            let from = unsafe { std::slice::from_raw_parts(first.offset(k as isize * row_stride), columns) };
            match (<&mut [f32; TILE_ROWS]>::try_from(&mut *to), <&[f32; TILE_ROWS]>::try_from(from)) {
                (Ok(to), Ok(from)) => *to = *from,
                _ => {
                    for at in super::vector::starts::<S>(width) {
                        store::<S>(load(simd, from, at), to, at);
                    }
                }
            }
        }
        return;
    }
    if columns < width {
        panel.fill(0.0);
    }
    // A block of rows at a time, so that both sides of the transposition stay in the first-level cache.
    for (block, to) in panel.chunks_mut(16 * width).enumerate() {
        for column in 0..columns {
            for (k, to) in (16 * block..).zip(to.chunks_exact_mut(width)) {
                // SAFETY: `k` and `column` are within the shape of `source`.
                to[column] = unsafe { *first.offset(k as isize * row_stride + column as isize * column_stride) };
            }
        }
    }
}

#[simd]
fn multiply_panel<S: Simd>(simd: S, out: &mut ArrayViewMut2<f32>, start: Start, mut left: Left, panel: &[f32]) {
    let vectors = out.ncols().div_ceil(S::f32s::LEN);
    for out in out.axis_chunks_iter_mut(Axis(0), TILE_ROWS) {
        macro_rules! with_vectors {
            ($($rows:literal)*) => {
                match (out.nrows(), vectors) {
                    $(($rows, 1) => multiply_tile::<S, $rows, 1>(simd, out, start, left, panel),
                    ($rows, 2) => multiply_tile::<S, $rows, 2>(simd, out, start, left, panel),
                    ($rows, 3) if const { panel_vectors(S::f32s::LEN) == 4 } => multiply_tile::<S, $rows, 3>(simd, out, start, left, panel),
                    ($rows, 4) if const { panel_vectors(S::f32s::LEN) == 4 } => multiply_tile::<S, $rows, 4>(simd, out, start, left, panel),)*
                    _ => unreachable!("a tile is at most 6 rows by 4 vectors"),
                }
            };
        }
        with_vectors!(1 2 3 4 5 6);
        left.first = left.first.wrapping_offset(left.tile_stride);
    }
}

/// A tile's sums take 24 of 32 vector registers, or 12 of 16.
const fn panel_vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

#[inline(always)]
fn multiply_tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    mut out: ArrayViewMut2<f32>,
    start: Start,
    left: Left,
    panel: &[f32],
) {
    let lanes = S::f32s::LEN;
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
    let mut column = left.first;
    for right in panel.chunks_exact(VECTORS * lanes) {
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `matmul` checked that the left operand has the rows of `out` and the depth of `panel`.
            let factor = S::f32s::splat(simd, unsafe { *column.offset(row as isize * left.row_stride) });
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = factor.mul_add(S::f32s::from_slice(simd, &right[vector * lanes..][..lanes]), *sum);
            }
        }
        column = column.wrapping_offset(left.depth_stride);
    }
    // Copying the sums out lets the loop above keep them in registers, whatever the indexing below.
    let finished = std::hint::black_box(sums);
    for (sums, out) in finished.iter().zip(out.rows_mut()) {
        let out = out.into_slice().expect("matmul checked that rows are contiguous");
        for (vector, &sum) in sums.iter().enumerate() {
            let at = vector * lanes;
            let total = match start {
                Start::Zero => sum,
                Start::Bias(bias) => sum + load(simd, bias, at),
                Start::Existing => sum + load(simd, out, at),
            };
            store::<S>(total, out, at);
        }
    }
}
