//! Each op alone on a tape, with random inputs.

use super::{Prepared, Workload, ragged};
use crate::device::{self, Batch, Device, Field, Index, Rows, Segments, Tensor};
use crate::model::Result;
use crate::ops::crf::{mask_of, mask_words};
use crate::ops::{self, Directions, Dropout, Group, Heads, Part, Recurrence, Rule, Scores};
use crate::tape::{Mode, Tape, Var};

/// Rows of an embedding table.
const VOCABULARY: usize = 10_000;

/// Records an op on random inputs, and returns its result.
pub type Record = fn(&mut Builder) -> Result<Var>;

/// The ops that no peer times.
pub const OTHERS: &[(&str, Record)] = &[
    ("embedding 700 x 300", |on| on.embedding(700, 300)),
    ("bag 700 x 9", |on| on.bag(700, 9)),
    ("max pool 30, batch 400 x 12", |on| {
        on.max_pool(30, &ragged(400, 1, 12))
    }),
    ("highway 700 x 600", |on| {
        on.apply([[700, 600], [700, 1200]], |tape, [x, gates]| {
            ops::highway(tape, x, gates)
        })
    }),
    ("layer norm 2048 x 768", |on| {
        on.apply(
            [[2048, 768], [1, 768], [1, 768]],
            |tape, [x, gain, bias]| ops::layer_norm::layer_norm(tape, x, gain, bias, 1e-5),
        )
    }),
    ("gelu 2048 x 3072", |on| {
        on.apply([[2048, 3072]], |tape, [x]| ops::gelu(tape, x))
    }),
    ("softmax loss 220 x 300 x 2000", |on| {
        on.softmax_loss(220, 300, 2000)
    }),
    ("adam 2500000", |on| on.adam(2_500_000)),
];

pub struct Builder {
    tape: Tape,
    batch: Batch,
    random: fastrand::Rng,
    /// Tensors to fill with random numbers, once they have memory.
    inputs: Vec<Tensor>,
}

impl Builder {
    fn segments(&mut self, lengths: &[usize]) -> Segments {
        let count = self.tape.layout.axis();
        let rows = self.tape.layout.axis();
        let segments = self.tape.layout.segments(count, rows);
        self.batch.set_segments(segments, lengths.iter().copied());
        segments
    }

    fn field(&mut self, rows: Rows, below: usize) -> Field {
        let field = self.tape.layout.field(rows, 1);
        self.batch.set(
            field,
            (0..self.batch.size(rows)).map(|_| self.random.u32(..below as u32)),
        );
        field
    }

    fn table(&mut self, reads: Rows, size: usize) -> Result<(Var, Index)> {
        let index = self.tape.index(reads);
        let table = self.tape.tensor(Rows::Fixed(VOCABULARY), size)?;
        self.batch.set_index(
            index,
            (0..self.batch.size(reads)).map(|_| self.random.u32(..VOCABULARY as u32)),
        );
        self.inputs.push(table.clone());
        Ok((self.tape.parameter(&table, Some(index))?, index))
    }

    fn input(&mut self, rows: Rows, columns: usize) -> Result<Var> {
        let tensor = self.tape.tensor(rows, columns)?;
        self.inputs.push(tensor.clone());
        Ok(self.tape.parameter(&tensor, None)?)
    }

    fn linear(&mut self, rows: Rows, inputs: usize, outputs: usize) -> Result<Var> {
        let input = self.input(rows, inputs)?;
        let weight = self.input(Rows::Fixed(inputs), outputs)?;
        let bias = self.input(Rows::Fixed(1), outputs)?;
        Ok(ops::linear(
            &mut self.tape,
            &input,
            &weight,
            Some(&bias),
            None,
        )?)
    }

    fn scores(&mut self, tags: usize, lengths: &[usize]) -> Result<Scores> {
        let sentences = self.segments(lengths);
        let side = Rows::Fixed(tags + 1);
        let emissions = self.input(sentences.rows, tags)?;
        let transitions = self.input(side, tags + 1)?;
        Ok(Scores {
            sentences,
            emissions,
            transitions,
            legal: self.tape.tensor(side, tags + 1)?,
            tables: None,
        })
    }

    /// An op that needs nothing but inputs of these shapes.
    fn apply<const N: usize>(
        &mut self,
        shapes: [[usize; 2]; N],
        op: impl FnOnce(&mut Tape, &[Var; N]) -> device::Result<Var>,
    ) -> Result<Var> {
        let inputs = shapes
            .into_iter()
            .map(|[rows, columns]| self.input(Rows::Fixed(rows), columns));
        let inputs = inputs.collect::<Result<Vec<Var>>>()?;
        Ok(op(
            &mut self.tape,
            inputs.first_chunk().expect("there is one for each shape"),
        )?)
    }

    /// With dropout.
    fn embedding(&mut self, rows: usize, size: usize) -> Result<Var> {
        let (table, index) = self.table(Rows::Fixed(rows), size)?;
        let keys = self.field(Rows::Fixed(rows), 1 << 30);
        Ok(ops::join(
            &mut self.tape,
            vec![Part::lookup(&table, index)],
            Dropout::new(0.25, keys, 1),
        )?)
    }

    fn bag(&mut self, rows: usize, size: usize) -> Result<Var> {
        let bags = self.segments(&vec![20; rows]);
        let (table, index) = self.table(bags.rows, size)?;
        Ok(ops::bag(&mut self.tape, &table, index, bags.into())?)
    }

    fn max_pool(&mut self, size: usize, lengths: &[usize]) -> Result<Var> {
        let words = self.segments(lengths);
        let input = self.input(words.rows, size)?;
        Ok(ops::max_pool(&mut self.tape, &input, words)?)
    }

    fn softmax_loss(&mut self, rows: usize, inputs: usize, classes: usize) -> Result<Var> {
        let targets = self.field(Rows::Fixed(rows), classes);
        self.apply(
            [[rows, inputs], [inputs, classes], [1, classes]],
            |tape, [input, weight, bias]| ops::softmax_loss(tape, input, weight, bias, targets),
        )
    }

    /// With clipping.
    fn adam(&mut self, weights: usize) -> Result<Var> {
        let weights = self.input(Rows::Fixed(1), weights)?;
        ops::optimize(&mut self.tape, Rule::Adam, 1.0, |_| Group::default())?.set_rate(
            &mut self.batch,
            1e-3,
            1,
        );
        Ok(weights)
    }

    /// Returns the op's result, if gradients flow back from it.
    fn record(&mut self, workload: &Workload) -> Result<Option<Var>> {
        Ok(Some(match *workload {
            Workload::Linear {
                rows,
                inputs,
                outputs,
            } => self.linear(Rows::Fixed(rows), inputs, outputs)?,
            Workload::Bilstm {
                inputs,
                hidden,
                ref lengths,
            } => {
                let sequences = self.segments(lengths);
                let projected = self.linear(sequences.rows, inputs, 8 * hidden)?;
                let weight = self.input(Rows::Fixed(2 * hidden), 4 * hidden)?;
                ops::lstm(
                    &mut self.tape,
                    &projected,
                    &weight,
                    Recurrence {
                        sequences,
                        lookup: None,
                        directions: Directions::Both,
                        ends_only: false,
                    },
                )?
            }
            Workload::Attention {
                heads,
                size,
                ref lengths,
            } => {
                let sentences = self.segments(lengths);
                let input = self.input(sentences.rows, 3 * heads * size)?;
                ops::attention(
                    &mut self.tape,
                    &input,
                    sentences,
                    Heads {
                        count: heads,
                        key_size: size,
                        value_size: size,
                        reach: None,
                    },
                    None,
                )?
            }
            Workload::CrfLoss { tags, ref lengths } => {
                let scores = self.scores(tags, lengths)?;
                let allowed = self
                    .tape
                    .layout
                    .field(scores.sentences.rows, mask_words(tags));
                self.batch.set(
                    allowed,
                    (0..lengths.iter().sum())
                        .flat_map(|_: usize| mask_of(Some(self.random.u32(..tags as u32)), tags)),
                );
                ops::crf_loss(&mut self.tape, scores, allowed)?
            }
            Workload::Viterbi { tags, ref lengths } => {
                let scores = self.scores(tags, lengths)?;
                return Ok(ops::viterbi(&mut self.tape, scores, None).map(|_| None)?);
            }
            Workload::Other { record, .. } => record(self)?,
            Workload::Step { .. } => unreachable!("a step is a model's tape"),
        }))
    }
}

pub fn prepare(workload: &Workload, device: &Device) -> Result<Prepared> {
    let tape = Tape::new(
        device,
        if matches!(workload, Workload::Viterbi { .. }) {
            Mode::Infer
        } else {
            Mode::Train
        },
    );
    let mut builder = Builder {
        tape,
        batch: Batch::default(),
        random: fastrand::Rng::with_seed(1),
        inputs: Vec::new(),
    };
    let output = builder.record(workload)?;
    let Builder {
        mut tape,
        batch,
        mut random,
        inputs,
    } = builder;
    tape.reserve(&batch)?;
    // No op writes the last result's gradient, so it keeps these values.
    for tensor in inputs.iter().chain(output.as_ref().map(Var::upstream)) {
        tensor.upload(
            &(0..batch.size(tensor.rows()) * tensor.columns())
                .map(|_| 0.1 * (random.f32() - 0.5))
                .collect::<Vec<_>>(),
        )?;
    }
    Ok(Prepared { tape, batch })
}
