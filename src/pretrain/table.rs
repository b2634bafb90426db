//! Matrices that all threads update at once without locks (Hogwild), and the vector arithmetic on
//! their rows.

use std::cell::UnsafeCell;

use fearless_simd::{f32x16, prelude::*};
use memmap2::{MmapMut, MmapRaw};

use super::Error;

const LANES: usize = 16;

/// One cache line of a row.
#[repr(C, align(64))]
#[derive(Default)]
pub struct Line(UnsafeCell<[f32; LANES]>);

// SAFETY: threads do race on a line, by design: atomics would rule out vector instructions. A line
// is only ever copied in or out whole, no reference to its floats exists, every bit pattern is a
// float, and no address is computed from one without a bounds check. So a race can lose an update,
// which stochastic gradient descent tolerates, and nothing more.
unsafe impl Sync for Line {}

impl Line {
    #[inline(always)]
    fn get(&self) -> [f32; LANES] {
        // SAFETY: the pointer is to this line's own floats; see `Sync` above.
        unsafe { *self.0.get() }
    }

    #[inline(always)]
    fn set(&self, values: [f32; LANES]) {
        // SAFETY: as in `get`.
        unsafe { *self.0.get() = values }
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array(simd, self.get())
    }

    #[inline(always)]
    pub fn store<S: Simd>(&self, values: f32x16<S>) {
        self.set(values.to_array());
    }
}

/// A matrix whose rows are padded with zeros to whole cache lines.
pub struct Table {
    memory: MmapRaw,
    rows: usize,
    lines_per_row: usize,
}

impl Table {
    pub fn zeros(rows: usize, columns: usize) -> Result<Self, Error> {
        let lines_per_row = columns.div_ceil(LANES);
        let bytes = rows * lines_per_row * size_of::<Line>();
        let memory = MmapMut::map_anon(bytes).map_err(|_| Error::OutOfMemory { rows, columns })?;
        // Rows are visited at random, so small pages would miss the TLB on most of them. It is only
        // advice.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self {
            memory: memory.into(),
            rows,
            lines_per_row,
        })
    }

    #[inline(always)]
    pub fn row(&self, row: u32) -> &[Line] {
        assert!((row as usize) < self.rows);
        let start = self.memory.as_mut_ptr().cast::<Line>();
        // SAFETY: the mapping is page-aligned, zeroed, and holds `rows` rows of `lines_per_row`
        // lines.
        unsafe {
            std::slice::from_raw_parts(
                start.add(row as usize * self.lines_per_row),
                self.lines_per_row,
            )
        }
    }

    /// Every row with its padding, for use before and after training.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        // SAFETY: this is the whole mapping, and `&mut self` rules out any borrowed row.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr(), self.memory.len()) };
        bytemuck::cast_slice_mut(bytes).chunks_exact_mut(self.lines_per_row * LANES)
    }

    /// Draws the first `columns` of each row evenly from within `±bound`.
    pub fn randomize(&mut self, columns: usize, bound: f32, random: &mut fastrand::Rng) {
        for row in self.rows_mut() {
            row[..columns].fill_with(|| (2.0 * random.f32() - 1.0) * bound);
        }
    }

    /// The first `columns` of some rows, end to end.
    pub fn gather(&self, rows: impl ExactSizeIterator<Item = u32>, columns: usize) -> Vec<f32> {
        let mut values = Vec::with_capacity(rows.len() * columns);
        for row in rows {
            values.extend(self.row(row).iter().flat_map(Line::get).take(columns));
        }
        values
    }
}

/// A row of zeros for one thread's own use.
pub fn scratch_row(columns: usize) -> Vec<Line> {
    std::iter::repeat_with(Line::default)
        .take(columns.div_ceil(LANES))
        .collect()
}

#[inline(always)]
pub fn clear(row: &[Line]) {
    for line in row {
        line.set([0.0; LANES]);
    }
}

#[inline(always)]
pub fn dot<S: Simd>(simd: S, left: &[Line], right: &[Line]) -> f32 {
    let mut sum = f32x16::splat(simd, 0.0);
    for (left, right) in left.iter().zip(right) {
        sum = left.load(simd).mul_add(right.load(simd), sum);
    }
    sum.reduce_sum()
}

/// `target += scale * source`
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, target: &[Line], scale: f32, source: &[Line]) {
    for (target, source) in target.iter().zip(source) {
        target.store(source.load(simd).mul_add(scale, target.load(simd)));
    }
}
