use fearless_simd::dispatch;

use super::SoftmaxLoss;
use crate::device::matmul::{Right, Start, matrix, matrix_mut};
use crate::device::{Batch, Cpu, vector};
use crate::ops::linear::cpu_weight_gradients;
use crate::tape::OnCpu;

impl SoftmaxLoss {
    /// Leaves the probabilities of the rows from `first` on in the chunk, and writes their losses.
    fn forward_chunk(&self, cpu: &Cpu, batch: &Batch, first: usize) {
        let inputs = self.input.columns();
        let classes = self.weight.columns();
        let mut losses = self.losses.value.write(batch);
        let mut chunk = self.chunk.write(batch);
        let rows = self.chunk.height().min(losses.len() - first);
        let scores = &mut chunk[..rows * classes];
        let input = &self.input.value.read(batch)[first * inputs..][..rows * inputs];
        let weight = self.weight.value.packed(cpu, 1);
        let bias = self.bias.value.read(batch);
        cpu.matmul(
            matrix_mut(scores, classes),
            Start::Bias(&bias),
            matrix(input, inputs),
            Right::Packed(&weight[0]),
        );
        let share = cpu.task_rows(rows, classes);
        let targets = batch.get(self.targets)[first..].chunks(share);
        cpu.each(
            scores
                .chunks_mut(share * classes)
                .zip(losses[first..].chunks_mut(share))
                .zip(targets),
            |((scores, losses), targets)| {
                for ((scores, loss), &target) in
                    scores.chunks_exact_mut(classes).zip(losses).zip(targets)
                {
                    let wanted = scores[target as usize];
                    *loss =
                        dispatch!(cpu.level(), simd => vector::softmax(simd, scores, 1.0)) - wanted;
                }
            },
        );
    }
}

impl OnCpu for SoftmaxLoss {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        (0..batch.size(self.input.rows()))
            .step_by(self.chunk.height())
            .for_each(|first| self.forward_chunk(cpu, batch, first));
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let all_rows = batch.size(self.input.rows());
        let inputs = self.input.columns();
        let classes = self.weight.columns();
        let upstream: &[f32] = &self.losses.upstream().read(batch);
        let targets = batch.get(self.targets);
        let sink = self.input.sink();
        for first in (0..all_rows).step_by(self.chunk.height()) {
            if all_rows > self.chunk.height() {
                self.forward_chunk(cpu, batch, first);
            }
            let rows = self.chunk.height().min(all_rows - first);
            let d_scores = &mut self.chunk.write(batch)[..rows * classes];
            cpu.each_block(d_scores, classes, |within, block| {
                dispatch!(cpu.level(), _ => {
                    for (row, d_scores) in (first + within..).zip(block.chunks_exact_mut(classes)) {
                        d_scores[targets[row] as usize] -= 1.0;
                        let factor = upstream[row];
                        d_scores.iter_mut().for_each(|d_score| *d_score *= factor);
                    }
                });
            });
            let d_scores = matrix(d_scores, classes);
            let span = first * inputs..(first + rows) * inputs;
            if let Some(sink) = &sink {
                let weight = self.weight.value.read(batch);
                let mut gradient = sink.tensor.write(batch);
                let transposed = Right::Plain(matrix(&weight, classes).reversed_axes());
                cpu.matmul(
                    matrix_mut(&mut gradient[span.clone()], inputs),
                    Start::existing_if(sink.accumulate),
                    d_scores,
                    transposed,
                );
            }
            let input = &self.input.value.read(batch)[span];
            cpu_weight_gradients(
                cpu,
                batch,
                matrix(input, inputs),
                d_scores,
                &self.weight,
                Some(&self.bias),
            );
        }
    }
}
