//! Each thread takes one direction of some sequences through all their steps, so threads never wait
//! for each other.

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{ArrayViewMut2, Axis};

use super::LstmOp;
use super::forest::{Forest, Level, NONE};
use crate::device::matmul::{Packed, Right, Start, matrix, matrix_mut};
use crate::device::vector::{self, load, sigmoid, starts, store, tanh};
use crate::device::{Batch, Cpu, Floats, split_rows};
use crate::tape::OnCpu;

#[derive(Default)]
pub struct Workspace {
    /// A lane for each run of sequences and each direction, in that order.
    lanes: Vec<Lane>,
    transposed: [Packed; 2],
}

/// One thread's share, with `H` the number of units.
#[derive(Default)]
struct Lane {
    direction: usize,
    hidden: usize,
    forest: Forest,
    /// `[1 + slots, H]`. Row 0 is the zero state that roots start from.
    states: Floats,
    /// As `states`.
    cells: Floats,
    /// `[nodes, 5H]`, in training: the four gates and `tanh(cell)`. Backwards, the gates become
    /// their sums' gradients.
    gates: Floats,
    /// `[1 + slots of a level, 4H]`: states × weight. Backwards, the gradients of those of all
    /// slots.
    products: Floats,
    /// `[2, 1 + slots, H]`: the gradients of states, and of cells.
    gradients: Floats,
    /// `[7, H]`: the state and cell of a node without a slot, or their gradients; and gates that
    /// are not kept.
    spare: Floats,
}

#[inline(always)]
fn row(floats: &[f32], number: usize, width: usize) -> &[f32] {
    &floats[number * width..][..width]
}

#[inline(always)]
fn row_mut(floats: &mut [f32], number: usize, width: usize) -> &mut [f32] {
    &mut floats[number * width..][..width]
}

/// Slots are stored one row down, so that `NONE` is row 0.
#[inline(always)]
fn place(slot: u32) -> usize {
    slot.wrapping_add(1) as usize
}

/// One direction's columns of a matrix.
#[derive(Clone, Copy)]
struct Columns<'a> {
    floats: &'a [f32],
    stride: usize,
    width: usize,
}

impl<'a> Columns<'a> {
    fn of(whole: &'a [f32], direction: usize, directions: usize, width: usize) -> Columns<'a> {
        Columns {
            floats: &whole[direction * width..],
            stride: directions * width,
            width,
        }
    }

    #[inline(always)]
    fn row(self, number: u32) -> &'a [f32] {
        &self.floats[number as usize * self.stride..][..self.width]
    }
}

/// The lane's rows and columns of the output, and the number of the first of those rows.
type Output<'a> = (ArrayViewMut2<'a, f32>, usize);

impl Lane {
    fn forward(
        &mut self,
        cpu: &Cpu,
        input: Columns,
        weight: &Packed,
        mut output: Output,
        is_training: bool,
    ) {
        let hidden = self.hidden;
        let slots = self.forest.slots;
        self.states.reuse((1 + slots) * hidden)[..hidden].fill(0.0);
        self.cells.reuse((1 + slots) * hidden)[..hidden].fill(0.0);
        self.gates.reuse(if is_training {
            self.forest.nodes.len() * 5 * hidden
        } else {
            0
        });
        self.spare.reuse(7 * hidden);
        let widest = self
            .forest
            .levels
            .iter()
            .map(|level| level.parents.len())
            .max()
            .unwrap_or(0);
        self.products.reuse((1 + widest) * 4 * hidden)[..4 * hidden].fill(0.0);
        for depth in 0..self.forest.levels.len() {
            let parents = &self.forest.levels[depth].parents;
            let states = matrix(
                &self.states[(1 + parents.start) * hidden..(1 + parents.end) * hidden],
                hidden,
            );
            let products = matrix_mut(
                &mut self.products[4 * hidden..(1 + parents.len()) * 4 * hidden],
                4 * hidden,
            );
            cpu.matmul(products, Start::Zero, states, Right::Packed(weight));
            dispatch!(cpu.level(), simd => {
                forward_cells(simd, self, depth, input, &mut output)
            });
        }
    }

    fn backward(&mut self, cpu: &Cpu, upstream: Columns, transposed: &Packed) {
        let hidden = self.hidden;
        let slots = self.forest.slots;
        self.products.reuse((1 + slots) * 4 * hidden);
        self.gradients.reuse(2 * (1 + slots) * hidden);
        for depth in (0..self.forest.levels.len()).rev() {
            dispatch!(cpu.level(), simd => {
                backward_cells(simd, self, depth, upstream)
            });
            let parents = &self.forest.levels[depth].parents;
            let first = (1 + parents.start) * hidden;
            let end = (1 + parents.end) * hidden;
            let products = matrix(&self.products[4 * first..4 * end], 4 * hidden);
            cpu.matmul(
                matrix_mut(&mut self.gradients[first..end], hidden),
                Start::Zero,
                products,
                Right::Packed(transposed),
            );
        }
    }
}

#[simd]
fn forward_cells<S: Simd>(
    simd: S,
    lane: &mut Lane,
    depth: usize,
    input: Columns,
    output: &mut Output,
) {
    let Lane {
        hidden,
        forest,
        states,
        cells,
        gates,
        products,
        spare,
        ..
    } = lane;
    let hidden = *hidden;
    let Level {
        nodes,
        parents,
        outputs,
    } = &forest.levels[depth];
    let mut outputs = forest.outputs[outputs.clone()].iter().peekable();
    let (earlier_cells, later_cells) = cells.split_at_mut((1 + parents.end) * hidden);
    for (number, node) in nodes.clone().zip(&forest.nodes[nodes.clone()]) {
        // Rows of a large table lie far apart, and their fetching would otherwise take as long as
        // the arithmetic.
        if let Some(next) = forest.nodes.get(number + 1) {
            vector::prefetch(input.row(next.input_row));
        }
        let input = input.row(node.input_row);
        let product = row(products, place(node.parent) - parents.start, 4 * hidden);
        let previous = row(earlier_cells, place(node.parent), hidden);
        let (spare, unsaved) = spare.split_at_mut(2 * hidden);
        let (state, cell) = match node.slot {
            NONE => spare.split_at_mut(hidden),
            slot => (
                row_mut(states, place(slot), hidden),
                row_mut(later_cells, slot as usize - parents.end, hidden),
            ),
        };
        let saved = gates
            .get_mut(number * 5 * hidden..(number + 1) * 5 * hidden)
            .unwrap_or(unsaved);
        // Short loops of independent vectors let the processor overlap their long chains of
        // arithmetic.
        // Vectors past the end of a gate spill into the next, which is written after it.
        for (gate, doubling) in [1.0, 1.0, 2.0, 1.0].into_iter().enumerate() {
            for at in starts::<S>(hidden) {
                let at = gate * hidden + at;
                let sum = load(simd, input, at) + load(simd, product, at);
                store::<S>(
                    sigmoid(simd, sum * doubling).mul_add(doubling, 1.0 - doubling),
                    saved,
                    at,
                );
            }
        }
        let (saved, squashed) = saved.split_at_mut(4 * hidden);
        for at in starts::<S>(hidden) {
            let added = load(simd, saved, at) * load(simd, saved, 2 * hidden + at);
            let c = load(simd, saved, hidden + at).mul_add(load(simd, previous, at), added);
            let tanh_c = tanh(simd, c);
            store::<S>(c, cell, at);
            store::<S>(tanh_c, squashed, at);
            store::<S>(load(simd, saved, 3 * hidden + at) * tanh_c, state, at);
        }
        while let Some(&(_, output_row)) = outputs.next_if(|output| output.0 as usize == number) {
            let out = output.0.row_mut(output_row as usize - output.1);
            out.into_slice()
                .expect("rows are contiguous")
                .copy_from_slice(state);
        }
    }
}

#[simd]
fn backward_cells<S: Simd>(simd: S, lane: &mut Lane, depth: usize, upstream: Columns) {
    let Lane {
        hidden,
        forest,
        cells,
        gates,
        products,
        gradients,
        spare,
        ..
    } = lane;
    let hidden = *hidden;
    let Level {
        nodes,
        parents,
        outputs,
    } = &forest.levels[depth];
    let mut outputs = forest.outputs[outputs.clone()].iter().peekable();
    let (state_gradients, cell_gradients) = gradients.split_at_mut((1 + forest.slots) * hidden);
    let (earlier_gradients, later_gradients) =
        cell_gradients.split_at_mut((1 + parents.end) * hidden);
    let zero = S::f32s::splat(simd, 0.0);
    let one = S::f32s::splat(simd, 1.0);
    let mut last_parent = None;
    for (number, node) in nodes.clone().zip(&forest.nodes[nodes.clone()]) {
        let (d_state, d_cell) = match node.slot {
            NONE => {
                spare[..2 * hidden].fill(0.0);
                spare[..2 * hidden].split_at_mut(hidden)
            }
            slot => (
                row_mut(state_gradients, place(slot), hidden),
                row_mut(later_gradients, slot as usize - parents.end, hidden),
            ),
        };
        while let Some(&(_, output_row)) = outputs.next_if(|output| output.0 as usize == number) {
            vector::add(d_state, upstream.row(output_row));
        }
        // The children of a node lie together; the first one starts the parent's sums.
        let is_sibling = last_parent.replace(node.parent) == Some(node.parent);
        let previous = row(cells, place(node.parent), hidden);
        let d_previous = row_mut(earlier_gradients, place(node.parent), hidden);
        let saved = row_mut(gates, number, 5 * hidden);
        for at in starts::<S>(hidden) {
            // Lanes past the end of a gate read the next gate, and are never stored.
            macro_rules! saved {
                ($part:literal) => {
                    load(simd, saved, $part * hidden + at)
                };
            }
            let i = saved!(0);
            let f = saved!(1);
            let g = saved!(2);
            let o = saved!(3);
            let squashed = saved!(4);
            let dh = load(simd, d_state, at);
            let dc = (dh * o).mul_add(one - squashed * squashed, load(simd, d_cell, at));
            let d_sums = [
                dc * g * i * (one - i),
                dc * load(simd, previous, at) * f * (one - f),
                dc * i * (one - g * g),
                dh * squashed * o * (one - o),
            ];
            store::<S>(d_sums[0], row_mut(saved, 0, hidden), at);
            store::<S>(d_sums[1], row_mut(saved, 1, hidden), at);
            store::<S>(d_sums[2], row_mut(saved, 2, hidden), at);
            store::<S>(d_sums[3], row_mut(saved, 3, hidden), at);
            store::<S>(
                dc.mul_add(
                    f,
                    if is_sibling {
                        load(simd, d_previous, at)
                    } else {
                        zero
                    },
                ),
                d_previous,
                at,
            );
        }
        let d_product = row_mut(products, place(node.parent), 4 * hidden);
        match node.parent {
            NONE => {}
            _ if is_sibling => vector::add(d_product, saved),
            _ => d_product.copy_from_slice(&saved[..4 * hidden]),
        }
    }
}

impl OnCpu for LstmOp {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let over = self.over;
        let hidden = self.hidden;
        let directions = self.over.directions.count();
        let offsets = batch.get(over.sequences.offsets);
        let runs = Cpu::runs(offsets, cpu.threads().div_ceil(directions));
        self.cpu
            .lanes
            .resize_with(runs.clone().count() * directions, Lane::default);

        let input = self.input.value.read(batch);
        let weights = self.weight.value.packed(cpu, directions);
        let input = &*input;
        let weights = &*weights;
        let mut output = self.output.value.write(batch);
        let first_row = |sequence: usize| {
            if over.ends_only {
                sequence
            } else {
                offsets[sequence] as usize
            }
        };
        let heights = runs
            .clone()
            .map(|run| first_row(run.end) - first_row(run.start));
        let shares = split_rows(&mut output, directions * hidden, heights)
            .zip(runs)
            .flat_map(|(block, run)| {
                let halves = matrix_mut(block, directions * hidden)
                    .into_axis_chunks_iter_mut(Axis(1), hidden);
                halves
                    .enumerate()
                    .map(move |(direction, half)| (run.clone(), direction, half))
            });
        let is_training = self.output.gradient.is_some();
        cpu.each(
            self.cpu.lanes.iter_mut().zip(shares),
            |(lane, (run, direction, half))| {
                lane.direction = direction;
                lane.hidden = hidden;
                lane.forest.plan(&over, batch, direction, run.clone());
                let input = Columns::of(input, direction, directions, 4 * hidden);
                lane.forward(
                    &cpu.alone(),
                    input,
                    &weights[direction],
                    (half, first_row(run.start)),
                    is_training,
                );
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let hidden = self.hidden;
        let directions = self.over.directions.count();
        let Workspace { lanes, transposed } = &mut self.cpu;
        let block = 4 * hidden * hidden;
        for (weight, packed) in self
            .weight
            .value
            .read(batch)
            .chunks(block)
            .zip(transposed.iter_mut())
        {
            cpu.pack(matrix(weight, 4 * hidden).reversed_axes(), packed);
        }
        let upstream: &[f32] = &self.output.upstream().read(batch);
        cpu.each(lanes.iter_mut(), |lane| {
            lane.backward(
                &cpu.alone(),
                Columns::of(upstream, lane.direction, directions, hidden),
                &transposed[lane.direction],
            );
        });

        if let Some(sink) = self.weight.sink() {
            let mut gradient = sink.tensor.write(batch);
            for (number, lane) in lanes.iter().enumerate() {
                let out = matrix_mut(row_mut(&mut gradient, lane.direction, block), 4 * hidden);
                let states = matrix(&lane.states[hidden..], hidden);
                let products = matrix(&lane.products[4 * hidden..], 4 * hidden);
                cpu.matmul(
                    out,
                    Start::existing_if(sink.accumulate || number >= directions),
                    states.t(),
                    Right::Plain(products),
                );
            }
        }
        let Some(sink) = self.input.sink() else {
            return;
        };
        let width = directions * 4 * hidden;
        let is_table = self.over.lookup.is_some();
        cpu.each_block(&mut sink.tensor.write(batch), width, |first_row, block| {
            if is_table {
                block.fill(0.0);
            }
            for lane in lanes.iter() {
                dispatch!(cpu.level(), _ => {
                    for (node, d_sums) in lane
                        .forest
                        .nodes
                        .iter()
                        .zip(lane.gates.chunks_exact(5 * hidden))
                    {
                        let Some(at) = (node.input_row as usize).checked_sub(first_row) else {
                            continue;
                        };
                        let Some(gradient) = block.get_mut(at * width..(at + 1) * width) else {
                            continue;
                        };
                        let gradient = row_mut(gradient, lane.direction, 4 * hidden);
                        if is_table {
                            vector::add(gradient, d_sums)
                        } else {
                            gradient.copy_from_slice(&d_sums[..4 * hidden])
                        }
                    }
                });
            }
        });
    }
}
