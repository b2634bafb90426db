//! Rounding operands to integers, whose products take half the time of floats'.
//!
//! Weights are rounded to 8 bits with a step for each column, and the other operand to 14 bits with a step for each
//! row. Two neighbours along `k` are held as 16-bit integers in the place of one float, and are multiplied as a pair.

use fearless_simd::dispatch;
use ndarray::ArrayView2;

use super::DEPTH;
use crate::device::Cpu;

pub const WEIGHT_STEPS: f32 = 127.0;
const ROW_STEPS: f32 = 8191.0;

const _: () = assert!(2 * DEPTH * WEIGHT_STEPS as usize * ROW_STEPS as usize <= i32::MAX as usize, "sums must fit");

/// What one step is worth when `largest` takes all of `steps`. It is never zero, so that values can be divided by it.
#[inline(always)]
pub fn step_for(largest: f32, steps: f32) -> f32 {
    largest.max(1e-20) / steps
}

/// Adding 1.5 × 2^23 leaves the nearest whole number in the low bits.
#[inline(always)]
fn round(value: f32) -> u16 {
    (value + 12_582_912.0).to_bits() as u16
}

/// The pairs, `[⌈k / 2⌉, n]`, and each column's step.
pub fn round_columns(cpu: &Cpu, right: ArrayView2<f32>) -> (Vec<f32>, Vec<f32>) {
    let (right, columns) = (right.as_standard_layout(), right.ncols());
    let rows = right.as_slice().expect("the layout is standard").chunks_exact(columns);
    let (mut steps, mut pairs) = (vec![0.0f32; columns], vec![0u32; right.nrows().div_ceil(2) * columns]);
    dispatch!(cpu.level(), _ => {
        for row in rows.clone() {
            for (largest, value) in steps.iter_mut().zip(row) {
                *largest = largest.max(value.abs());
            }
        }
        steps.iter_mut().for_each(|step| *step = step_for(*step, WEIGHT_STEPS));
        for (k, row) in rows.enumerate() {
            for ((pair, value), step) in pairs[k / 2 * columns..].iter_mut().zip(row).zip(&steps) {
                *pair |= u32::from(round(value / step)) << (k % 2 * 16);
            }
        }
    });
    (bytemuck::cast_slice(&pairs).to_vec(), steps)
}

/// Writes the pairs, `[m, ⌈k / 2⌉]`, and each row's step.
pub fn round_rows(cpu: &Cpu, left: ArrayView2<f32>, pairs: &mut [f32], steps: &mut [f32]) {
    let (left, depth) = (left.as_standard_layout(), left.ncols());
    let rows = left.as_slice().expect("the layout is standard").chunks_exact(depth);
    let rounded = bytemuck::cast_slice_mut::<f32, u16>(pairs).chunks_exact_mut(depth.next_multiple_of(2));
    dispatch!(cpu.level(), _ => for ((row, rounded), step) in rows.zip(rounded).zip(steps) {
        // Without their signs, floats are in the order of their bits, whose maximum the compiler vectorises.
        let mut largest = 0;
        for value in row {
            largest = value.abs().to_bits().max(largest);
        }
        *step = step_for(f32::from_bits(largest), ROW_STEPS);
        let factor = step.recip();
        for (rounded, value) in rounded.iter_mut().zip(row) {
            *rounded = round(value * factor);
        }
    });
}
