//! Rounding operands to integers, whose products take half the time of floats'.
//!
//! Weights are rounded to 8 bits with a scale for each column, and the other operand to 14 bits
//! with a scale for each row. Two neighbours along `k` are held as 16-bit integers in the place of
//! one float, and are multiplied as a pair.

use fearless_simd::dispatch;
use ndarray::ArrayView2;

use super::DEPTH;
use crate::device::Cpu;

pub const MAX_WEIGHT: f32 = 127.0;
const MAX_ACTIVATION: f32 = 8191.0;

const _: () = assert!(
    2 * DEPTH * MAX_WEIGHT as usize * MAX_ACTIVATION as usize <= i32::MAX as usize,
    "sums must fit"
);

/// The scale at which `largest` becomes the integer `max`. It is never zero, so that values can be
/// divided by it.
#[inline(always)]
pub fn scale_for(largest: f32, max: f32) -> f32 {
    largest.max(1e-20) / max
}

/// Adding 1.5 × 2^23 leaves the nearest whole number in the low bits.
#[inline(always)]
fn round(value: f32) -> u16 {
    (value + 12_582_912.0).to_bits() as u16
}

/// The pairs, `[⌈k / 2⌉, n]`, and each column's scale.
pub fn round_columns(cpu: &Cpu, right: ArrayView2<f32>) -> (Vec<f32>, Vec<f32>) {
    let columns = right.ncols();
    let right = right.as_standard_layout();
    let rows = right
        .as_slice()
        .expect("the layout is standard")
        .chunks_exact(columns);
    let mut scales = vec![0.0f32; columns];
    let mut pairs = vec![0u32; right.nrows().div_ceil(2) * columns];
    dispatch!(cpu.level(), _ => {
        for row in rows.clone() {
            for (largest, value) in scales.iter_mut().zip(row) {
                *largest = largest.max(value.abs());
            }
        }
        scales
            .iter_mut()
            .for_each(|scale| *scale = scale_for(*scale, MAX_WEIGHT));
        for (k, row) in rows.enumerate() {
            for ((pair, value), scale) in pairs[k / 2 * columns..].iter_mut().zip(row).zip(&scales)
            {
                *pair |= u32::from(round(value / scale)) << (k % 2 * 16);
            }
        }
    });
    (bytemuck::cast_slice(&pairs).to_vec(), scales)
}

/// Writes the pairs, `[m, ⌈k / 2⌉]`, and each row's scale.
pub fn round_rows(cpu: &Cpu, left: ArrayView2<f32>, pairs: &mut [f32], scales: &mut [f32]) {
    let depth = left.ncols();
    let left = left.as_standard_layout();
    let rows = left
        .as_slice()
        .expect("the layout is standard")
        .chunks_exact(depth);
    let rounded =
        bytemuck::cast_slice_mut::<f32, u16>(pairs).chunks_exact_mut(depth.next_multiple_of(2));
    dispatch!(cpu.level(), _ => {
        for ((row, rounded), scale) in rows.zip(rounded).zip(scales) {
            // Without their signs, floats are in the order of their bits, whose maximum the compiler
            // vectorises.
            let mut largest = 0;
            for value in row {
                largest = value.abs().to_bits().max(largest);
            }
            *scale = scale_for(f32::from_bits(largest), MAX_ACTIVATION);
            let factor = scale.recip();
            for (rounded, value) in rounded.iter_mut().zip(row) {
                *rounded = round(value * factor);
            }
        }
    });
}
