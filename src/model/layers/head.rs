//! From the word LSTM's states to scores: the dense layer, attention and the scoring layers.
//!
//! No nonlinearity lies between most of these, so they can be *folded*: multiplied together once
//! for a batch, or once for good when tagging, rather than applied in turn to every token.
//! Attention's value and output layers fold into the scoring layer, so that each head mixes `K`
//! scores in place of its values.

use crate::device::{Result, Segments, Tensor};
use crate::model::settings::{Settings, TransitionKind};
use crate::ops::{self, Heads, Linear, LinearVars, Part};
use crate::parameter::{Axis, Parameters};
use crate::tape::{Tape, Var};

/// `Layer` is [`Linear`], or [`LinearVars`] on a tape.
#[derive(Clone)]
struct SelfAttention<Layer> {
    heads: Heads,
    input: Layer,
    output: Layer,
    has_residual: bool,
}

pub struct Head {
    dense: Option<Linear>,
    attention: Option<SelfAttention<Linear>>,
    emissions: Linear,
    /// Scores a table of transitions at each token.
    tables: Option<Linear>,
}

/// A head on a tape, perhaps folded.
#[derive(Clone)]
pub struct HeadVars {
    dense: Option<LinearVars>,
    attention: Option<SelfAttention<LinearVars>>,
    /// Whether attention gives emissions, rather than the input of the scoring layers.
    is_attention_folded: bool,
    /// After folded attention, this scores the residual alone, and has no bias.
    emissions: LinearVars,
    tables: Option<LinearVars>,
}

impl Head {
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        inputs: usize,
        tags: usize,
    ) -> Head {
        let own = &settings.attention;
        let dense = (own.dense > 0).then(|| Linear::new(parameters, "dense", inputs, own.dense));
        let width = dense.as_ref().map_or(inputs, Linear::outputs);
        let attention = width.checked_div(own.heads).map(|size| SelfAttention {
            heads: Heads {
                count: own.heads,
                key_size: size,
                value_size: size,
                reach: (own.window > 0).then_some(own.window / 2),
            },
            input: Linear::new(parameters, "attention.input", width, 3 * width),
            output: Linear::new(parameters, "attention.output", width, width),
            has_residual: own.residual,
        });
        let emissions = Linear::new(parameters, "emissions", width, Axis::Tags(tags));
        let has_tables = settings.decoder.transitions == TransitionKind::Token;
        let tables =
            has_tables.then(|| Linear::new(parameters, "tables", width, Axis::TagPairs(tags)));
        Head {
            dense,
            attention,
            emissions,
            tables,
        }
    }

    pub fn vars(&self, tape: &mut Tape, is_folded: bool) -> Result<HeadVars> {
        let mut head = HeadVars {
            dense: self
                .dense
                .as_ref()
                .map(|dense| dense.vars(tape))
                .transpose()?,
            emissions: self.emissions.vars(tape)?,
            tables: self
                .tables
                .as_ref()
                .map(|tables| tables.vars(tape))
                .transpose()?,
            attention: None,
            is_attention_folded: false,
        };
        if let Some(SelfAttention {
            heads,
            input,
            output,
            has_residual,
        }) = &self.attention
        {
            let input = input.vars(tape)?;
            let output = output.vars(tape)?;
            head.attention = Some(SelfAttention {
                heads: *heads,
                input,
                output,
                has_residual: *has_residual,
            });
        }
        if is_folded && head.tables.is_none() {
            head.fold(tape)?;
        }
        Ok(head)
    }
}

/// `matrix`, whose last columns are those of the values, with them multiplied by `by`.
fn fold_values(tape: &mut Tape, matrix: &Var, by: &Var) -> Result<Var> {
    let first = matrix.columns() - by.value.height();
    let values = ops::join(
        tape,
        vec![Part {
            columns: first..matrix.columns(),
            ..Part::whole(matrix)
        }],
        None,
    )?;
    let folded = ops::linear(tape, &values, by, None, None)?;
    ops::join(
        tape,
        vec![
            Part {
                columns: 0..first,
                ..Part::whole(matrix)
            },
            Part::whole(&folded),
        ],
        None,
    )
}

impl SelfAttention<LinearVars> {
    fn fold(&mut self, tape: &mut Tape, emissions: &LinearVars) -> Result<()> {
        self.output = self.output.then(tape, emissions)?;
        let tags = emissions.bias.columns();
        if tags < self.heads.value_size {
            let by_head = ops::spread(tape, &self.output.weight, self.heads.count)?;
            self.input.weight = fold_values(tape, &self.input.weight, &by_head)?;
            self.input.bias = fold_values(tape, &self.input.bias, &by_head)?;
            // All that is left to do is to add up the heads.
            let sums: Vec<f32> = (0..self.heads.count * tags * tags)
                .map(|at| f32::from(at / tags % tags == at % tags))
                .collect();
            self.output.weight = Var::constant(Tensor::from_floats(tape.device(), tags, &sums)?);
            self.heads.value_size = tags;
        }
        Ok(())
    }
}

impl HeadVars {
    fn fold(&mut self, tape: &mut Tape) -> Result<()> {
        if let Some(attention) = &mut self.attention {
            attention.fold(tape, &self.emissions)?;
            self.is_attention_folded = true;
            let bias = &self.emissions.bias;
            self.emissions.bias = Var::constant(tape.tensor(bias.rows(), bias.columns())?);
        }
        // In training, folding the dense layer into attention's input would cost more than a batch
        // saves by it.
        if let Some(dense) = self
            .dense
            .take_if(|_| self.attention.is_none() || !tape.is_training())
        {
            self.emissions = dense.then(tape, &self.emissions)?;
            if let Some(attention) = &mut self.attention {
                attention.input = dense.then(tape, &attention.input)?;
            }
        }
        Ok(())
    }

    /// The emissions, with `sparse` added, and the tables.
    pub fn forward(
        &self,
        tape: &mut Tape,
        mut states: Var,
        mut sparse: Option<Var>,
        sentences: Segments,
    ) -> Result<(Var, Option<Var>)> {
        if let Some(dense) = &self.dense {
            states = dense.forward(tape, &states, None)?;
        }
        if let Some(attention) = &self.attention {
            let input = attention.input.forward(tape, &states, None)?;
            let mixed = ops::attention(tape, &input, sentences, attention.heads, None)?;
            if self.is_attention_folded {
                if attention.has_residual {
                    sparse = Some(self.emissions.forward(tape, &states, sparse.as_ref())?);
                }
                return Ok((
                    attention.output.forward(tape, &mixed, sparse.as_ref())?,
                    None,
                ));
            }
            states = attention.output.forward(
                tape,
                &mixed,
                attention.has_residual.then_some(&states),
            )?;
        }
        let tables = self
            .tables
            .as_ref()
            .map(|tables| tables.forward(tape, &states, None))
            .transpose()?;
        Ok((
            self.emissions.forward(tape, &states, sparse.as_ref())?,
            tables,
        ))
    }
}
