//! Queries are taken a block at a time and the backward pass recomputes the softmax, so memory is
//! linear in length.

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::{Attention, Heads, dropout_column};
use crate::device::matmul::{Right, Start, matrix, matrix_mut};
use crate::device::{Batch, Cpu, Floats, split_rows, vector};
use crate::tape::OnCpu;

const QUERY_BLOCK: usize = 96;

thread_local! {
    static SCRATCH: Cell<[Floats; 2]> = Cell::default();
}

/// Some queries of one head, and the keys that any of them sees, as rows of the sentence.
struct Block {
    head: usize,
    queries: Range<usize>,
    keys: Range<usize>,
}

impl Heads {
    fn blocks(&self, length: usize) -> impl Iterator<Item = Block> {
        let reach = self.reach();
        (0..self.count).flat_map(move |head| {
            (0..length).step_by(QUERY_BLOCK).map(move |top| {
                let queries = top..length.min(top + QUERY_BLOCK);
                Block {
                    head,
                    keys: top.saturating_sub(reach)..length.min(queries.end + reach),
                    queries,
                }
            })
        })
    }

    fn operands<'a>(&self, input: ArrayView2<'a, f32>, block: &Block) -> [ArrayView2<'a, f32>; 3] {
        let [query, key, value] = self.input_columns(block.head);
        [
            (&block.queries, query),
            (&block.keys, key),
            (&block.keys, value),
        ]
        .map(|(rows, columns)| input.slice_move(s![rows.clone(), columns]))
    }

    /// The block's softmax, `[queries, keys]`.
    fn weights<'a>(
        &self,
        cpu: &Cpu,
        [query, key]: [ArrayView2<f32>; 2],
        block: &Block,
        scratch: &'a mut Floats,
    ) -> &'a mut [f32] {
        let weights = scratch.reuse(block.queries.len() * block.keys.len());
        cpu.matmul(
            matrix_mut(weights, block.keys.len()),
            Start::Zero,
            query,
            Right::Plain(key.t()),
        );
        dispatch!(cpu.level(), simd => softmax_rows(simd, weights, self, block));
        weights
    }
}

#[simd]
fn softmax_rows<S: Simd>(simd: S, scores: &mut [f32], heads: &Heads, block: &Block) {
    let scale = heads.scale() as f32;
    for (query, row) in block
        .queries
        .clone()
        .zip(scores.chunks_exact_mut(block.keys.len()))
    {
        let first = query.saturating_sub(heads.reach()) - block.keys.start;
        let end = row.len().min(query + heads.reach() + 1 - block.keys.start);
        vector::softmax(simd, &mut row[first..end], scale);
        if heads.reach.is_some() {
            row[..first].fill(0.0);
            row[end..].fill(0.0);
        }
    }
}

/// Turns the gradients of a softmax's results into those of its scores.
#[simd]
fn softmax_gradients<S: Simd>(
    simd: S,
    d_scores: &mut [f32],
    weights: &[f32],
    columns: usize,
    scale: f32,
) {
    for (d_scores, weights) in d_scores
        .chunks_exact_mut(columns)
        .zip(weights.chunks_exact(columns))
    {
        let expected = vector::dot(simd, d_scores, weights);
        for at in vector::starts::<S>(columns) {
            let d_score = (vector::load(simd, d_scores, at) - expected)
                * vector::load(simd, weights, at)
                * scale;
            vector::store::<S>(d_score, d_scores, at);
        }
    }
}

impl Attention {
    /// Applies dropout to a block's weights or their gradients. The sentence begins at `first_row`.
    fn drop_out(
        &self,
        cpu: &Cpu,
        batch: &Batch,
        first_row: usize,
        block: &Block,
        weights: &mut [f32],
    ) {
        let Some(dropout) = self.dropout else { return };
        let keys = &batch.get(dropout.keys)[first_row + block.queries.start..];
        let first_column = dropout_column(block.head, block.keys.start);
        dispatch!(cpu.level(), _ => {
            for (row, &key) in weights.chunks_exact_mut(block.keys.len()).zip(keys) {
                for (column, weight) in row.iter_mut().enumerate() {
                    *weight *= dropout.factor(key, first_column + column);
                }
            }
        });
    }

    /// Runs `work` in parallel on each sentence, with its rows, its rows of the input and of
    /// `written`, and scratch.
    fn each_sentence(
        &self,
        cpu: &Cpu,
        batch: &Batch,
        (written, width): (&mut [f32], usize),
        work: impl Fn(Range<usize>, ArrayView2<f32>, ArrayViewMut2<f32>, &mut [Floats; 2]) + Sync,
    ) {
        let input = self.input.value.read(batch);
        let input = matrix(&input, self.input.columns());
        let sentences = batch.ranges(self.sentences);
        cpu.each(
            split_rows(written, width, sentences.clone().map(|rows| rows.len())).zip(sentences),
            |(written, rows)| {
                let mut scratch = SCRATCH.take();
                work(
                    rows.clone(),
                    input.slice(s![rows, ..]),
                    matrix_mut(written, width),
                    &mut scratch,
                );
                SCRATCH.set(scratch);
            },
        );
    }
}

impl OnCpu for Attention {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch) {
        let heads = self.heads;
        let alone = cpu.alone();
        let mut output = self.output.value.write(batch);
        self.each_sentence(
            cpu,
            batch,
            (&mut output, self.output.columns()),
            |rows, input, mut output, [scratch, _]| {
                for block in heads.blocks(rows.len()) {
                    let [query, key, value] = heads.operands(input, &block);
                    let weights = heads.weights(&alone, [query, key], &block, scratch);
                    self.drop_out(cpu, batch, rows.start, &block, weights);
                    let weights = matrix(weights, block.keys.len());
                    let out = output.slice_mut(s![block.queries, heads.output_columns(block.head)]);
                    alone.matmul(out, Start::Zero, weights, Right::Plain(value));
                }
            },
        );
    }

    fn backward(&mut self, cpu: &Cpu, batch: &Batch) {
        let Some(sink) = self.input.sink() else {
            return;
        };
        assert!(!sink.accumulate, "attention: the input has another use");
        let heads = self.heads;
        let alone = cpu.alone();
        let upstream = self.output.upstream().read(batch);
        let mut gradient = sink.tensor.write(batch);
        let upstream = matrix(&upstream, self.output.columns());
        self.each_sentence(
            cpu,
            batch,
            (&mut gradient, self.input.columns()),
            |rows, input, mut gradient, [first, second]| {
                let has_blocks = rows.len() > QUERY_BLOCK;
                if has_blocks {
                    gradient.fill(0.0);
                }
                for block in heads.blocks(rows.len()) {
                    let [query, key, value] = heads.operands(input, &block);
                    let columns = block.keys.len();
                    let queries = rows.start + block.queries.start..rows.start + block.queries.end;
                    let upstream = upstream.slice(s![queries, heads.output_columns(block.head)]);
                    let weights = heads.weights(&alone, [query, key], &block, first);
                    let d_scores = second.reuse(weights.len());
                    alone.matmul(
                        matrix_mut(d_scores, columns),
                        Start::Zero,
                        upstream,
                        Right::Plain(value.t()),
                    );
                    self.drop_out(cpu, batch, rows.start, &block, d_scores);
                    dispatch!(cpu.level(), simd => {
                        softmax_gradients(simd, d_scores, weights, columns, heads.scale() as f32)
                    });
                    self.drop_out(cpu, batch, rows.start, &block, weights);
                    let weights = matrix(weights, columns);
                    let d_scores = matrix(d_scores, columns);
                    let products = [
                        (&block.queries, d_scores, key),
                        (&block.keys, d_scores.t(), query),
                        (&block.keys, weights.t(), upstream),
                    ];
                    for (columns, (rows, left, right)) in
                        heads.input_columns(block.head).into_iter().zip(products)
                    {
                        alone.matmul(
                            gradient.slice_mut(s![rows.clone(), columns]),
                            Start::existing_if(has_blocks),
                            left,
                            Right::Plain(right),
                        );
                    }
                }
            },
        );
    }
}
