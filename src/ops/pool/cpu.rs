use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::{Kind, Pool};
use crate::device::vector::{load, starts, store};
use crate::device::{Batch, Cpu};
use crate::tape::OnCpu;

#[simd]
fn pool_rows<S: Simd>(simd: S, pool: &Pool, batch: &Batch, first: usize, block: &mut [f32]) {
    let input = pool.input.value.read(batch);
    let columns = pool.input.columns();
    for (rows, output) in batch
        .ranges(pool.segments)
        .skip(first)
        .zip(block.chunks_exact_mut(columns))
    {
        for at in starts::<S>(columns) {
            let mut pooled = S::f32s::splat(
                simd,
                if matches!(pool.kind, Kind::Max) {
                    f32::NEG_INFINITY
                } else {
                    0.0
                },
            );
            match pool.kind {
                Kind::Max => {
                    for row in rows.clone() {
                        pooled = pooled.max(load(simd, &input, row * columns + at));
                    }
                }
                Kind::Bag(index) => {
                    for &id in &batch.get(index.ids)[rows.clone()] {
                        pooled += load(simd, &input, id as usize * columns + at);
                    }
                }
            }
            store::<S>(pooled, output, at);
        }
    }
}

impl OnCpu for Pool {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        cpu.each_block(
            &mut self.output.value.write(batch),
            self.input.columns(),
            |first, block| {
                dispatch!(cpu.level(), simd => {
                    pool_rows(simd, self, batch, first, block)
                });
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        if let Kind::Bag(index) = self.kind {
            return self.scatter(index).run(cpu, batch, &self.input);
        }
        let Some(sink) = self.input.sink() else {
            return;
        };
        let mut gradient = sink.sums(cpu, batch);
        let columns = self.input.columns();
        let [input, output, upstream] = [
            &self.input.value,
            &self.output.value,
            self.output.upstream(),
        ]
        .map(|tensor| tensor.read(batch));
        for (segment, rows) in batch.ranges(self.segments).enumerate() {
            for (column, at) in (segment * columns..(segment + 1) * columns).enumerate() {
                if let Some(source) = rows
                    .clone()
                    .map(|row| row * columns + column)
                    .find(|&source| input[source] == output[at])
                {
                    gradient[source] += upstream[at];
                }
            }
        }
    }
}
