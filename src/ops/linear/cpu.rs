use fearless_simd::dispatch;
use ndarray::ArrayView2;

use super::LinearOp;
use crate::device::matmul::{Right, Start, matrix, matrix_mut};
use crate::device::{Batch, Cpu, vector};
use crate::tape::{OnCpu, Var};

impl OnCpu for LinearOp {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let columns = self.output.columns();
        let input = self.input.value.read(batch);
        let mut output = self.output.value.write(batch);
        let bias = self.bias.as_ref().map(|bias| bias.value.read(batch));
        let start = bias.as_deref().map_or(Start::Zero, Start::Bias);
        let out = matrix_mut(&mut output, columns);
        let input = matrix(&input, self.input.columns());
        match self.weight.gradient {
            // Weights that change at every step are best packed a panel at a time, while it is in
            // cache.
            Some(_) => cpu.matmul(
                out,
                start,
                input,
                Right::Plain(matrix(&self.weight.value.read(batch), columns)),
            ),
            None => cpu.matmul(
                out,
                start,
                input,
                Right::Packed(&self.weight.value.packed(cpu, 1)[0]),
            ),
        }
        if let Some(addend) = &self.addend {
            add(cpu, &mut output, &addend.value.read(batch));
        }
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let inputs = self.input.columns();
        let outputs = self.output.columns();
        let upstream = self.output.upstream().read(batch);
        if let Some(sink) = self.addend.as_ref().and_then(Var::sink) {
            add(cpu, &mut sink.sums(cpu, batch), &upstream);
        }
        let upstream = matrix(&upstream, outputs);
        if let Some(sink) = self.input.sink() {
            let weight = self.weight.value.read(batch);
            let mut gradient = sink.tensor.write(batch);
            let transposed = Right::Plain(matrix(&weight, outputs).reversed_axes());
            cpu.matmul(
                matrix_mut(&mut gradient, inputs),
                Start::existing_if(sink.accumulate),
                upstream,
                transposed,
            );
        }
        let input = self.input.value.read(batch);
        weight_gradients(
            cpu,
            batch,
            matrix(&input, inputs),
            upstream,
            &self.weight,
            self.bias.as_ref(),
        );
    }
}

fn add(cpu: &Cpu, sums: &mut [f32], terms: &[f32]) {
    cpu.each_block(
        sums,
        1,
        |first, sums| dispatch!(cpu.level(), _ => vector::add(sums, &terms[first..])),
    );
}

pub fn weight_gradients(
    cpu: &Cpu,
    batch: &Batch,
    input: ArrayView2<f32>,
    upstream: ArrayView2<f32>,
    weight: &Var,
    bias: Option<&Var>,
) {
    let columns = weight.columns();
    if let Some(sink) = weight.sink() {
        let start = Start::existing_if(sink.accumulate);
        cpu.matmul(
            matrix_mut(&mut sink.tensor.write(batch), columns),
            start,
            input.t(),
            Right::Plain(upstream),
        );
    }
    if let Some(sink) = bias.and_then(Var::sink) {
        let share = cpu.task_rows(columns, upstream.nrows());
        let upstream = upstream.as_slice().expect("gradients are contiguous");
        cpu.each(
            sink.sums(cpu, batch).chunks_mut(share).enumerate(),
            |(task, sums)| {
                dispatch!(cpu.level(), _ => {
                    for row in upstream.chunks_exact(columns) {
                        vector::add(sums, &row[task * share..]);
                    }
                });
            },
        );
    }
}
