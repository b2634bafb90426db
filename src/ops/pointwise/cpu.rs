use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::{Kind, Pointwise, own_columns};
use crate::device::vector::{self, load, sigmoid, starts, store};
use crate::device::{Batch, Cpu};
use crate::tape::OnCpu;

#[simd]
fn tanh<S: Simd>(simd: S, output: &mut [f32], input: &[f32]) {
    for at in starts::<S>(output.len()) {
        store::<S>(vector::tanh(simd, load(simd, input, at)), output, at);
    }
}

/// The standard normal distribution function and density. The first is within 1e-7, by formula
/// 26.2.17 of Abramowitz and Stegun.
#[inline(always)]
fn normal<S: Simd>(simd: S, x: S::f32s) -> [S::f32s; 2] {
    const INVERSE_ROOT_OF_TAU: f32 = 0.398_942_3;
    let one = S::f32s::splat(simd, 1.0);
    let density = vector::exp(simd, x * x * -0.5) * INVERSE_ROOT_OF_TAU;
    let t = one / x.abs().mul_add(0.231_641_9, 1.0);
    let series = t
        .mul_add(1.330_274_5, -1.821_255_9)
        .mul_add(t, 1.781_477_9)
        .mul_add(t, -0.356_563_78)
        .mul_add(t, 0.319_381_53);
    let tail = density * series * t;
    [x.simd_gt(0.0).select(one - tail, tail), density]
}

#[simd]
fn gelu<S: Simd>(simd: S, output: &mut [f32], input: &[f32]) {
    for at in starts::<S>(output.len()) {
        let x = load(simd, input, at);
        let [distribution, _] = normal(simd, x);
        store::<S>(x * distribution, output, at);
    }
}

#[simd]
fn add_gelu_gradient<S: Simd>(simd: S, sums: &mut [f32], upstream: &[f32], input: &[f32]) {
    for at in starts::<S>(sums.len()) {
        let x = load(simd, input, at);
        let [distribution, density] = normal(simd, x);
        let slope = x.mul_add(density, distribution);
        store::<S>(
            load(simd, upstream, at).mul_add(slope, load(simd, sums, at)),
            sums,
            at,
        );
    }
}

#[simd]
fn highway<S: Simd>(simd: S, output: &mut [f32], input: &[f32], gates: &[f32]) {
    for at in starts::<S>(output.len()) {
        let input = load(simd, input, at);
        let transformed = load(simd, gates, output.len() + at).max(0.0);
        store::<S>(
            sigmoid(simd, load(simd, gates, at)).mul_add(transformed - input, input),
            output,
            at,
        );
    }
}

#[simd]
fn highway_gradients<S: Simd>(
    simd: S,
    d_input: &mut [f32],
    d_gates: &mut [f32],
    [upstream, input, gates]: [&[f32]; 3],
) {
    let (d_gate, d_transformed) = d_gates.split_at_mut(d_input.len());
    for at in starts::<S>(d_input.len()) {
        let gate = sigmoid(simd, load(simd, gates, at));
        let transformed = load(simd, gates, d_input.len() + at).max(0.0);
        let upstream = load(simd, upstream, at);
        let gated = upstream * gate;
        let carried = upstream - upstream * gate;
        store::<S>(
            carried * gate * (transformed - load(simd, input, at)),
            d_gate,
            at,
        );
        store::<S>(
            transformed.simd_gt(0.0).select(gated, transformed),
            d_transformed,
            at,
        );
        store::<S>(load(simd, d_input, at) + carried, d_input, at);
    }
}

impl OnCpu for Pointwise {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let columns = self.input.columns();
        let width = self.output.columns();
        cpu.each_block(
            &mut self.output.value.write(batch),
            width,
            |first, block| {
                let input = self.input.value.read(batch);
                for (row, output) in (first..).zip(block.chunks_exact_mut(width)) {
                    let input = &input[row * columns..];
                    match &self.kind {
                        Kind::Tanh => dispatch!(cpu.level(), simd => tanh(simd, output, input)),
                        Kind::Gelu => dispatch!(cpu.level(), simd => gelu(simd, output, input)),
                        Kind::Highway { gates } => {
                            let gates = &gates.value.read(batch)[2 * row * columns..];
                            dispatch!(cpu.level(), simd => highway(simd, output, input, gates));
                        }
                        &Kind::Spread { heads } => {
                            output.fill(0.0);
                            output[own_columns(&self.input, heads, row)]
                                .copy_from_slice(&input[..columns]);
                        }
                    }
                }
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let sink = self.input.sink().expect("it was given a gradient");
        let mut gradient = sink.sums(cpu, batch);
        let columns = self.input.columns();
        let upstream: &[f32] = &self.output.upstream().read(batch);
        match &self.kind {
            Kind::Tanh => {
                for ((sum, upstream), output) in gradient
                    .iter_mut()
                    .zip(upstream)
                    .zip(self.output.value.read(batch).iter())
                {
                    *sum += upstream * (1.0 - output * output);
                }
            }
            Kind::Gelu => {
                let input: &[f32] = &self.input.value.read(batch);
                cpu.each_block(&mut gradient, columns, |first_row, sums| {
                    let at = first_row * columns;
                    dispatch!(cpu.level(), simd => {
                        add_gelu_gradient(simd, sums, &upstream[at..], &input[at..])
                    });
                });
            }
            Kind::Highway { gates } => {
                let mut d_gates = gates
                    .sink()
                    .expect("it was given a gradient")
                    .tensor
                    .write(batch);
                let input: &[f32] = &self.input.value.read(batch);
                let gates: &[f32] = &gates.value.read(batch);
                let share = cpu.task_rows(gradient.len() / columns, columns) * columns;
                cpu.each(
                    gradient
                        .chunks_mut(share)
                        .zip(d_gates.chunks_mut(2 * share))
                        .enumerate(),
                    |(task, (d_input, d_gates))| {
                        let rows = d_input
                            .chunks_exact_mut(columns)
                            .zip(d_gates.chunks_exact_mut(2 * columns));
                        for (at, (d_input, d_gates)) in (task * share..).step_by(columns).zip(rows)
                        {
                            let operands = [&upstream[at..], &input[at..], &gates[2 * at..]];
                            dispatch!(cpu.level(), simd => {
                                highway_gradients(simd, d_input, d_gates, operands)
                            });
                        }
                    },
                );
            }
            &Kind::Spread { heads } => {
                for (row, (sums, upstream)) in gradient
                    .chunks_exact_mut(columns)
                    .zip(upstream.chunks_exact(heads * columns))
                    .enumerate()
                {
                    vector::add(sums, &upstream[own_columns(&self.input, heads, row)]);
                }
            }
        }
    }
}
