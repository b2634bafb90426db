use fearless_simd::dispatch;

use super::{Dropout, Join, Scatter};
use crate::device::{Batch, Cpu, vector};
use crate::tape::{OnCpu, Var};

/// Writes or adds `from`, after dropout, to `to`. They start at column `first` of `row` in the
/// joined matrix.
#[inline(always)]
fn carry<const ADD: bool>(
    to: &mut [f32],
    from: &[f32],
    dropout: Option<Dropout>,
    batch: &Batch,
    row: usize,
    first: usize,
) {
    let pairs = to.iter_mut().zip(from);
    let Some(dropout) = dropout else {
        for (to, &from) in pairs {
            *to = if ADD { *to + from } else { from };
        }
        return;
    };
    let key = batch.get(dropout.keys)[row];
    for (column, (to, from)) in pairs.enumerate() {
        let kept = from * dropout.factor(key, first + column);
        *to = if ADD { *to + kept } else { kept };
    }
}

impl OnCpu for Join {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let width = self.output.columns();
        cpu.each_block(
            &mut self.output.value.write(batch),
            width,
            |first_row, block| {
                for (first, part) in self.placed() {
                    let source = part.source.value.read(batch);
                    let stride = part.source.columns();
                    dispatch!(cpu.level(), _ => {
                        for (row, out) in (first_row..).zip(block.chunks_exact_mut(width)) {
                            let out = &mut out[first..first + part.columns.len()];
                            match part.row(batch, row) {
                                Some(id) => carry::<false>(
                                    out,
                                    &source[id * stride + part.columns.start..],
                                    self.dropout,
                                    batch,
                                    row,
                                    first,
                                ),
                                None => out.fill(0.0),
                            }
                        }
                    });
                }
                if let Some(addend) = &self.addend {
                    let addend = &addend.value.read(batch)[first_row * width..];
                    dispatch!(cpu.level(), _ => vector::add(block, addend));
                }
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        self.scatters()
            .for_each(|(scatter, source)| scatter.run(cpu, batch, source));
    }
}

impl Scatter<'_> {
    pub fn run(&self, cpu: &Cpu, batch: &Batch, source: &Var) {
        let Some(sink) = source.sink() else { return };
        let upstream: &[f32] = &self.upstream.read(batch);
        let stride = self.upstream.columns();
        let width = source.columns();
        let inverse = self
            .index
            .map(|index| index.inverse.expect("indices are invertible in training"));
        let owners = self.owners.map(|owners| batch.get(owners));
        let is_compact = source.touched().is_some();
        cpu.each_block(&mut sink.tensor.write(batch), width, |first_row, block| {
            let mut group = inverse.map_or(0, |inverse| {
                batch
                    .get(inverse.ids)
                    .partition_point(|&id| (id as usize) < first_row)
            });
            dispatch!(cpu.level(), _ => {
                for (row, gradient) in (first_row..).zip(block.chunks_exact_mut(width)) {
                    if !sink.accumulate {
                        gradient.fill(0.0);
                    }
                    let readers = match inverse {
                        None => &[row as u32],
                        Some(inverse) => {
                            if is_compact {
                                group = row;
                            } else if batch.get(inverse.ids).get(group) != Some(&(row as u32)) {
                                continue;
                            }
                            group += 1;
                            let starts = batch.get(inverse.starts);
                            &batch.get(inverse.readers)
                                [starts[group - 1] as usize..starts[group] as usize]
                        }
                    };
                    for &reader in readers {
                        let reader =
                            owners.map_or(reader, |owners| owners[reader as usize]) as usize;
                        let share = &upstream[reader * stride + self.first..];
                        carry::<true>(
                            &mut gradient[self.columns.clone()],
                            share,
                            self.dropout,
                            batch,
                            reader,
                            self.first,
                        );
                    }
                }
            });
        });
    }
}
