use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::{ADAM_DECAYS, ADAM_EPSILON, Optimizer, Rule, Slot};
use crate::device::vector::{self, load, starts, store};
use crate::device::{Batch, Cpu};
use crate::tape::OnCpu;

/// Floats in a task. It is fixed, so that the norm is summed in the same order on any number of
/// threads.
const TASK: usize = 1 << 15;
/// A moment that decays below this is zero, since subnormal numbers are slow.
const NEGLIGIBLE: f32 = 1e-30;

#[derive(Clone, Copy)]
struct Step {
    rule: Rule,
    scale: f32,
    rate: f32,
    correction: f32,
    /// What weight decay leaves of a weight.
    shrinkage: f32,
}

/// Values and their two moments. A moment that is not in use is empty.
type Piece<'a> = [&'a mut [f32]; 3];

/// Cuts the next `length` floats off each part of `piece`.
fn take<'a>(piece: &mut Piece<'a>, length: usize) -> Piece<'a> {
    piece
        .each_mut()
        .map(|part| part.split_off_mut(..length).unwrap_or_default())
}

#[simd]
fn update<S: Simd>(simd: S, step: Step, gradient: &[f32], [values, first, second]: Piece) {
    let decay = step.rule.first_decay() as f32;
    let zero = S::f32s::splat(simd, 0.0);
    for at in starts::<S>(values.len()) {
        let gradient = load(simd, gradient, at) * step.scale;
        let change = if first.is_empty() {
            gradient / (1.0 - decay)
        } else {
            let share = if second.is_empty() { 1.0 } else { 1.0 - decay };
            let mean = load(simd, first, at).mul_add(decay, gradient * share);
            let mean = mean.abs().simd_lt(NEGLIGIBLE).select(zero, mean);
            store::<S>(mean, first, at);
            if second.is_empty() {
                mean
            } else {
                let square = load(simd, second, at).mul_add(
                    ADAM_DECAYS[1] as f32,
                    gradient * gradient * (1.0 - ADAM_DECAYS[1]) as f32,
                );
                store::<S>(square.simd_lt(NEGLIGIBLE).select(zero, square), second, at);
                mean / square.sqrt().mul_add(step.correction, ADAM_EPSILON as f32)
            }
        };
        store::<S>(
            change.mul_add(-step.rate, load(simd, values, at) * step.shrinkage),
            values,
            at,
        );
    }
}

impl OnCpu for Optimizer {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let gradients: Vec<_> = self
            .slots
            .iter()
            .map(|Slot { var, .. }| var.upstream().read(batch))
            .collect();
        let pieces = gradients.iter().flat_map(|gradient| gradient.chunks(TASK));
        let mut squares = vec![0.0; pieces.clone().count()];
        cpu.each(pieces.zip(&mut squares), |(piece, square)| {
            *square = dispatch!(cpu.level(), simd => vector::dot(simd, piece, piece));
        });
        let norm = squares
            .iter()
            .map(|&square| f64::from(square))
            .sum::<f64>()
            .sqrt();
        self.norms.write(batch)[0] += norm as f32;
        let Some(scale) = self.scale(norm) else {
            return;
        };
        let rates = batch.floats(self.rates);
        let step_of = |Slot { group, .. }: &Slot| Step {
            rule: self.rule,
            scale: scale as f32,
            rate: rates[0] * group.rate_factor,
            correction: rates[1],
            shrinkage: 1.0 - rates[2] * group.rate_factor * group.weight_decay,
        };

        let mut guards: Vec<_> = self
            .slots
            .iter()
            .map(
                |Slot {
                     var,
                     moments: [a, b],
                     ..
                 }| [&var.value, a, b].map(|tensor| tensor.write(batch)),
            )
            .collect();
        // A task is a piece of a parameter and its gradient; for a table, with the ids and the
        // piece's first row.
        let mut tasks = Vec::new();
        for ((slot, gradient), guards) in self.slots.iter().zip(&gradients).zip(&mut guards) {
            let var = &slot.var;
            let step = step_of(slot);
            let mut rest: Piece = guards.each_mut().map(|guard| &mut **guard);
            let columns = var.columns();
            let Some(touched) = var.touched() else {
                tasks.extend(
                    gradient
                        .chunks(TASK)
                        .map(|gradient| (step, take(&mut rest, gradient.len()), gradient, None)),
                );
                continue;
            };
            let rows = TASK.div_ceil(columns);
            let mut first_row = 0;
            for (ids, gradient) in batch
                .get(touched.ids)
                .chunks(rows)
                .zip(gradient.chunks(rows * columns))
            {
                let end = ids[ids.len() - 1] as usize + 1;
                tasks.push((
                    step,
                    take(&mut rest, (end - first_row) * columns),
                    gradient,
                    Some((ids, first_row)),
                ));
                first_row = end;
            }
        }
        cpu.each(tasks, |(step, mut piece, gradient, rows)| {
            let Some((ids, mut next_row)) = rows else {
                return dispatch!(cpu.level(), simd => update(simd, step, gradient, piece));
            };
            let columns = gradient.len() / ids.len();
            for (&id, gradient) in ids.iter().zip(gradient.chunks_exact(columns)) {
                take(&mut piece, (id as usize - next_row) * columns);
                next_row = id as usize + 1;
                dispatch!(cpu.level(), simd => {
                    update(simd, step, gradient, take(&mut piece, columns))
                });
            }
        });
    }
}
