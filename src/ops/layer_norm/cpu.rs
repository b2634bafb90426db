use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::LayerNormOp;
use crate::device::vector::{self, load, starts};
use crate::device::{Batch, Cpu};
use crate::tape::OnCpu;

#[inline(always)]
fn mean<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let mut sum = S::f32s::splat(simd, 0.0);
    for at in starts::<S>(row.len()) {
        sum += load(simd, row, at);
    }
    sum.reduce_sum() / row.len() as f32
}

/// Returns the row's moments.
#[simd]
fn normalise<S: Simd>(
    simd: S,
    output: &mut [f32],
    [input, gain, bias]: [&[f32]; 3],
    epsilon: f32,
) -> [f32; 2] {
    let mean = mean(simd, input);
    for (output, input) in output.iter_mut().zip(input) {
        *output = input - mean;
    }
    let variance = vector::dot(simd, output, output) / input.len() as f32;
    let scale = (variance + epsilon).sqrt().recip();
    for ((output, gain), bias) in output.iter_mut().zip(gain).zip(bias) {
        *output = *output * scale * gain + bias;
    }
    [mean, scale]
}

/// `scratch` has two rows.
#[simd]
fn add_input_gradient<S: Simd>(
    simd: S,
    sums: &mut [f32],
    [input, gain, upstream]: [&[f32]; 3],
    [centre, scale]: [f32; 2],
    scratch: &mut [f32],
) {
    let (normalised, d_normalised) = scratch.split_at_mut(sums.len());
    for (normalised, input) in normalised.iter_mut().zip(input) {
        *normalised = (input - centre) * scale;
    }
    for ((d_normalised, upstream), gain) in d_normalised.iter_mut().zip(upstream).zip(gain) {
        *d_normalised = upstream * gain;
    }
    let shift = mean(simd, d_normalised);
    let along = vector::dot(simd, d_normalised, normalised) / sums.len() as f32;
    for ((sum, d_normalised), normalised) in sums.iter_mut().zip(&*d_normalised).zip(&*normalised) {
        *sum += (d_normalised - shift - normalised * along) * scale;
    }
}

impl OnCpu for LayerNormOp {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let width = self.input.columns();
        let input: &[f32] = &self.input.value.read(batch);
        let gain: &[f32] = &self.gain.value.read(batch);
        let bias: &[f32] = &self.bias.value.read(batch);
        let mut output = self.output.value.write(batch);
        let mut moments = self.moments.write(batch);
        let rows = cpu.task_rows(input.len() / width, width);
        let tasks = output
            .chunks_mut(rows * width)
            .zip(input.chunks(rows * width));
        cpu.each(
            tasks.zip(moments.as_chunks_mut().0.chunks_mut(rows)),
            |((output, input), moments)| {
                for ((output, input), moments) in output
                    .chunks_mut(width)
                    .zip(input.chunks(width))
                    .zip(moments)
                {
                    *moments = dispatch!(cpu.level(), simd => {
                        normalise(simd, output, [input, gain, bias], self.epsilon)
                    });
                }
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let width = self.input.columns();
        let input: &[f32] = &self.input.value.read(batch);
        let gain: &[f32] = &self.gain.value.read(batch);
        let upstream: &[f32] = &self.output.upstream().read(batch);
        let moments = self.moments.read(batch);
        let moments: &[[f32; 2]] = moments.as_chunks().0;
        if let Some(sink) = self.input.sink() {
            cpu.each_block(&mut sink.sums(cpu, batch), width, |first, block| {
                let mut scratch = vec![0.0; 2 * width];
                for (row, sums) in (first..).zip(block.chunks_mut(width)) {
                    let operands = [&input[row * width..], gain, &upstream[row * width..]];
                    dispatch!(cpu.level(), simd => {
                        add_input_gradient(simd, sums, operands, moments[row], &mut scratch)
                    });
                }
            });
        }
        if let Some(sink) = self.gain.sink() {
            let sums: &mut [f32] = &mut sink.sums(cpu, batch);
            for ((input, upstream), [centre, scale]) in
                input.chunks(width).zip(upstream.chunks(width)).zip(moments)
            {
                for ((sum, input), upstream) in sums.iter_mut().zip(input).zip(upstream) {
                    *sum += (input - centre) * scale * upstream;
                }
            }
        }
        if let Some(sink) = self.bias.sink() {
            let sums: &mut [f32] = &mut sink.sums(cpu, batch);
            upstream
                .chunks(width)
                .for_each(|upstream| vector::add(sums, upstream));
        }
    }
}
