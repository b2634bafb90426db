//! Copying operands into the order in which the innermost loops read them.

use std::marker::PhantomData;

use fearless_simd::{Simd, dispatch, f32x4, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, Axis};

use super::tile::TILE_ROWS;
use super::{Range, integers, matrix, pieces};
use crate::device::vector::{load, starts, store};
use crate::device::{Cpu, Floats};

/// With fewer rows or columns than this, integers would save nothing.
const SMALLEST_ROUNDED: usize = 32;

/// A right operand, laid out as `[panel][k][column within the panel]`.
#[derive(Default)]
pub struct Packed {
    pub(super) floats: Floats,
    /// If the floats are really pairs of integers: the scale of each column.
    pub(super) scales: Option<Vec<f32>>,
    shape: (usize, usize),
    lanes: usize,
}

impl Packed {
    pub(super) fn shape(&self, cpu: &Cpu) -> (usize, usize) {
        assert_eq!(
            self.lanes,
            cpu.lanes(),
            "matmul: the operand was packed for other vectors"
        );
        self.shape
    }
}

impl Cpu {
    pub fn pack(&self, right: ArrayView2<f32>, into: &mut Packed) {
        into.shape = right.dim();
        into.lanes = self.lanes();
        let is_rounded =
            self.uses_integers() && right.nrows().min(right.ncols()) >= SMALLEST_ROUNDED;
        let (pairs, scales) = is_rounded
            .then(|| integers::round_columns(self, right))
            .unzip();
        let right = pairs
            .as_ref()
            .map_or(right.view(), |pairs| matrix(pairs, right.ncols()));
        into.scales = scales;
        let width = self.panel_width();
        let (depth, columns) = right.dim();
        let floats = into
            .floats
            .reuse(depth * columns.next_multiple_of(self.lanes()));
        let share = self.task_rows(columns.div_ceil(width), width * depth) * width;
        self.each(
            pieces(0..columns, share).zip(floats.chunks_mut(share * depth)),
            |(columns, floats)| {
                for (columns, panel) in pieces(columns, width).zip(floats.chunks_mut(width * depth))
                {
                    dispatch!(self.level(), simd => {
                        pack_panel(simd, Source::new(right, 0..depth, columns), panel)
                    });
                }
            },
        );
    }

    /// Lays a left operand out as `[tile][k][row within the tile]`.
    pub(super) fn pack_tiles(&self, left: ArrayView2<f32>, tiles: &mut [f32]) {
        let depth = left.ncols();
        let share = self.task_rows(left.nrows().div_ceil(TILE_ROWS), TILE_ROWS * depth) * TILE_ROWS;
        self.each(
            left.axis_chunks_iter(Axis(0), share)
                .zip(tiles.chunks_mut(share * depth)),
            |(left, tiles)| {
                // A few values of `k` at a time, so that each cache line of the source is fetched
                // once.
                for depths in pieces(0..depth, 16) {
                    for (rows, tile) in
                        pieces(0..left.nrows(), TILE_ROWS).zip(tiles.chunks_mut(TILE_ROWS * depth))
                    {
                        let source = Source::new(left.reversed_axes(), depths.clone(), rows);
                        for (k, to) in tile.as_chunks_mut::<TILE_ROWS>().0[depths.clone()]
                            .iter_mut()
                            .enumerate()
                        {
                            match source.row(k).and_then(<[f32]>::first_chunk) {
                                Some(whole) => *to = *whole,
                                None => {
                                    (0..source.columns).for_each(|row| to[row] = source.get(k, row))
                                }
                            }
                        }
                    }
                }
            },
        );
    }
}

/// Part of a view. Its accessors, unlike the view's own, cost no more than their address
/// arithmetic.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    first: *const f32,
    depth: usize,
    columns: usize,
    row_stride: isize,
    column_stride: isize,
    view: PhantomData<&'a f32>,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn new(view: ArrayView2<'a, f32>, rows: Range, columns: Range) -> Source<'a> {
        assert!(
            rows.end <= view.nrows() && columns.end <= view.ncols(),
            "pack: outside the matrix"
        );
        let row_stride = view.strides()[0];
        let column_stride = view.strides()[1];
        let first = view.as_ptr().wrapping_offset(
            rows.start as isize * row_stride + columns.start as isize * column_stride,
        );
        Source {
            first,
            depth: rows.len(),
            columns: columns.len(),
            row_stride,
            column_stride,
            view: PhantomData,
        }
    }

    #[inline(always)]
    fn get(&self, k: usize, column: usize) -> f32 {
        assert!(k < self.depth && column < self.columns);
        // SAFETY: the element is within the part, which `new` checked against the view.
        unsafe {
            *self
                .first
                .offset(k as isize * self.row_stride + column as isize * self.column_stride)
        }
    }

    /// Row `k`, if there is one and it is contiguous.
    #[inline(always)]
    fn row(&self, k: usize) -> Option<&'a [f32]> {
        // SAFETY: the row is within the part, and its elements are neighbours.
        let row = || unsafe {
            std::slice::from_raw_parts(
                self.first.offset(k as isize * self.row_stride),
                self.columns,
            )
        };
        (k < self.depth && self.column_stride == 1).then(row)
    }

    #[inline(always)]
    fn transposed(self) -> Source<'a> {
        let Source {
            depth,
            columns,
            row_stride,
            column_stride,
            ..
        } = self;
        Source {
            depth: columns,
            columns: depth,
            row_stride: column_stride,
            column_stride: row_stride,
            ..self
        }
    }
}

/// Copies `source` into row-major `panel`, whose rows may be longer and are then filled with zeros.
#[simd]
pub fn pack_panel<S: Simd>(simd: S, source: Source, panel: &mut [f32]) {
    let width = panel.len() / source.depth;
    if source.column_stride == 1 {
        for (k, to) in panel.chunks_exact_mut(width).enumerate() {
            let from = source.row(k).unwrap_or_default();
            for at in starts::<S>(width) {
                store::<S>(load(simd, from, at), to, at);
            }
        }
        return;
    }
    if source.columns < width {
        panel.fill(0.0);
    }
    let mut done_rows = 0;
    let mut done_columns = 0;
    if source.row_stride == 1 {
        done_rows = source.depth / 4 * 4;
        done_columns = source.columns / 4 * 4;
        for first in (0..done_columns).step_by(4) {
            let column = |number: usize| {
                source
                    .transposed()
                    .row(first + number)
                    .unwrap_or_default()
                    .as_chunks::<4>()
                    .0
            };
            let columns = [column(0), column(1), column(2), column(3)];
            for (square, to) in panel.chunks_exact_mut(4 * width).enumerate() {
                macro_rules! column {
                    ($number:literal) => {
                        f32x4::load_array_ref(simd, &columns[$number][square])
                    };
                }
                let even = column!(0).interleave(column!(2));
                let odd = column!(1).interleave(column!(3));
                let upper = even.0.interleave(odd.0);
                let lower = even.1.interleave(odd.1);
                upper.0.store_slice(&mut to[first..][..4]);
                upper.1.store_slice(&mut to[width + first..][..4]);
                lower.0.store_slice(&mut to[2 * width + first..][..4]);
                lower.1.store_slice(&mut to[3 * width + first..][..4]);
            }
        }
    }
    for column in 0..source.columns {
        for k in if column < done_columns { done_rows } else { 0 }..source.depth {
            panel[k * width + column] = source.get(k, column);
        }
    }
}
