//! The layers of BERT (Devlin et al. 2019), which RoBERTa, XLM-R and DistilBERT share:
//!
//! ```text
//! x = norm(piece + position)
//! x = norm(x + linear(attention(linear(x))))      in each block
//! x = norm(x + linear(gelu(linear(x))))
//! ```

use std::ops::Range;

use crate::device::{Field, Index, Result, Segments};
use crate::hub::Architecture;
use crate::ops::layer_norm::LayerNorm;
use crate::ops::{self, Dropout, Embedding, Heads, Linear, Part};
use crate::parameter::Parameters;
use crate::tape::{Tape, Var};

/// Begins the name of each parameter.
pub const PREFIX: &str = "encoder.";
/// Dropout's sites here come after those of the rest of the network.
const FIRST_SITE: u32 = 1000;

/// What the layers need of a batch.
#[derive(Clone, Copy)]
pub struct Context {
    pub windows: Segments,
    /// Each piece's place in its window.
    pub positions: Index,
    /// In training: the rate, and a key for each piece and for each word.
    pub dropout: Option<(f64, [Field; 2])>,
}

/// Whether a matrix has a row for each piece or for each word.
#[derive(Clone, Copy)]
enum Level {
    Pieces,
    Words,
}

impl Context {
    fn dropout(&self, level: Level, site: u32) -> Option<Dropout> {
        let (rate, keys) = self.dropout?;
        Dropout::new(rate, keys[level as usize], FIRST_SITE + site)
    }
}

fn gather(tape: &mut Tape, states: &Var, rows: Index) -> Result<Var> {
    ops::join(tape, vec![Part::lookup(states, rows)], None)
}

/// The end of each half of a block: a linear layer, dropout, the residual connection and the norm.
struct Output {
    linear: Linear,
    norm: LayerNorm,
}

impl Output {
    fn new(parameters: &mut Parameters, name: &str, inputs: usize, sizes: &Architecture) -> Output {
        Output {
            linear: Linear::new(parameters, &format!("{name}.output"), inputs, sizes.width),
            norm: LayerNorm::new(
                parameters,
                &format!("{name}.norm"),
                sizes.width,
                sizes.epsilon,
            ),
        }
    }

    fn forward(
        &self,
        tape: &mut Tape,
        branch: &Var,
        residual: &Var,
        dropout: Option<Dropout>,
    ) -> Result<Var> {
        let linear = self.linear.vars(tape)?;
        let sum = if dropout.is_some() {
            let branch = linear.forward(tape, branch, None)?;
            ops::residual(tape, residual, &branch, dropout)?
        } else {
            linear.forward(tape, branch, Some(residual))?
        };
        self.norm.forward(tape, &sum)
    }
}

struct Block {
    number: u32,
    heads: Heads,
    attention_input: Linear,
    attention_output: Output,
    feed_forward_input: Linear,
    feed_forward_output: Output,
}

impl Block {
    fn new(parameters: &mut Parameters, sizes: &Architecture, number: usize) -> Block {
        let Architecture {
            width,
            inner_width,
            heads,
            ..
        } = *sizes;
        let attention = format!("{PREFIX}{number}.attention");
        let feed_forward = format!("{PREFIX}{number}.feed_forward");
        Block {
            number: number as u32,
            heads: Heads {
                count: heads,
                key_size: width / heads,
                value_size: width / heads,
                reach: None,
            },
            attention_input: Linear::new(
                parameters,
                &format!("{attention}.input"),
                width,
                3 * width,
            ),
            attention_output: Output::new(parameters, &attention, width, sizes),
            feed_forward_input: Linear::new(
                parameters,
                &format!("{feed_forward}.input"),
                width,
                inner_width,
            ),
            feed_forward_output: Output::new(parameters, &feed_forward, inner_width, sizes),
        }
    }

    /// With `first_pieces`, only those rows are wanted. After attention the others are left out.
    fn forward(
        &self,
        tape: &mut Tape,
        mut input: Var,
        context: Context,
        first_pieces: Option<Index>,
    ) -> Result<Var> {
        let dropout = |level, site: u32| context.dropout(level, 3 * self.number + site);
        let projected = self.attention_input.forward(tape, &input)?;
        let mut mixed = ops::attention(
            tape,
            &projected,
            context.windows,
            self.heads,
            dropout(Level::Pieces, 1),
        )?;
        let mut level = Level::Pieces;
        if let Some(rows) = first_pieces {
            mixed = gather(tape, &mixed, rows)?;
            input = gather(tape, &input, rows)?;
            level = Level::Words;
        }
        let attended = self
            .attention_output
            .forward(tape, &mixed, &input, dropout(level, 2))?;
        let inner = self.feed_forward_input.forward(tape, &attended)?;
        let inner = ops::gelu(tape, &inner)?;
        self.feed_forward_output
            .forward(tape, &inner, &attended, dropout(level, 3))
    }
}

/// What is done to the pieces' vectors before the first block.
struct Embeddings {
    /// With the embedding of the first segment added, since no text has a second.
    positions: Embedding,
    norm: LayerNorm,
}

impl Embeddings {
    fn new(parameters: &mut Parameters, sizes: &Architecture) -> Embeddings {
        Embeddings {
            positions: Embedding::new(
                parameters,
                &format!("{PREFIX}positions"),
                sizes.positions,
                sizes.width,
                0.0,
            ),
            norm: LayerNorm::new(
                parameters,
                &format!("{PREFIX}norm"),
                sizes.width,
                sizes.epsilon,
            ),
        }
    }

    fn forward(&self, tape: &mut Tape, vectors: &Var, context: Context) -> Result<Var> {
        let positions = self.positions.forward(tape, context.positions)?;
        let positions = ops::join(tape, vec![positions], None)?;
        let sum = ops::residual(tape, vectors, &positions, None)?;
        let normalised = self.norm.forward(tape, &sum)?;
        ops::join(
            tape,
            vec![Part::whole(&normalised)],
            context.dropout(Level::Pieces, 0),
        )
    }
}

/// Some neighbouring layers of a transformer. The embeddings go with the first.
pub struct Stack {
    embeddings: Option<Embeddings>,
    blocks: Vec<Block>,
}

impl Stack {
    /// `rate_factor` is that of a layer's parameters.
    pub fn new(
        parameters: &mut Parameters,
        sizes: &Architecture,
        layers: Range<usize>,
        rate_factor: impl Fn(usize) -> f32,
    ) -> Stack {
        let embeddings = layers.contains(&0).then(|| {
            parameters.with_rate_factor(rate_factor(0), |parameters| {
                Embeddings::new(parameters, sizes)
            })
        });
        let block = |layer| {
            parameters.with_rate_factor(rate_factor(layer), |parameters| {
                Block::new(parameters, sizes, layer)
            })
        };
        Stack {
            embeddings,
            blocks: layers.map(block).collect(),
        }
    }

    /// The last layer's state of each piece, or of only the `first_pieces`.
    pub fn forward(
        &self,
        tape: &mut Tape,
        mut states: Var,
        context: Context,
        mut first_pieces: Option<Index>,
    ) -> Result<Var> {
        if let Some(embeddings) = &self.embeddings {
            states = embeddings.forward(tape, &states, context)?;
        }
        for (number, block) in self.blocks.iter().enumerate() {
            let is_last = number + 1 == self.blocks.len();
            states = block.forward(tape, states, context, first_pieces.take_if(|_| is_last))?;
        }
        match first_pieces {
            Some(rows) => gather(tape, &states, rows),
            None => Ok(states),
        }
    }
}
