//! From the word LSTM's states to scores: the dense layer, attention and the scoring layers.
//!
//! No nonlinearity lies between most of these, so they can be *folded*: multiplied together once for a batch, or once
//! for good when tagging, rather than applied in turn to every token. Attention's value and output layers fold into
//! the scoring layer, so that each head mixes `K` scores in place of its values.

use super::network::{Layer, Network};
use super::settings::TransitionKind;
use crate::device::{Result, Segments, Tensor};
use crate::ops::{self, Heads, Part};
use crate::tape::Var;

#[derive(Clone)]
struct Attention {
    heads: Heads,
    input: Layer,
    output: Layer,
    /// Whether `output` gives emissions, rather than the input of the scoring layers.
    is_folded: bool,
}

#[derive(Clone)]
pub struct Head {
    dense: Option<Layer>,
    attention: Option<Attention>,
    /// After folded attention, this scores the residual alone, and has no bias.
    emissions: Layer,
    tables: Option<Layer>,
}

impl Network<'_> {
    /// The layer that does what `first` and then `second` do.
    fn compose(&mut self, first: &Layer, second: &Layer) -> Result<Layer> {
        Ok(Layer {
            weight: ops::linear(self.tape, &first.weight, &second.weight, None, None)?,
            bias: self.apply(second, &first.bias, None)?,
        })
    }

    /// `matrix`, whose last columns are those of the values, with them multiplied by `by`.
    fn fold_values(&mut self, matrix: &Var, by: &Var) -> Result<Var> {
        let first = matrix.columns() - by.value.height();
        let values =
            ops::join(self.tape, vec![Part { columns: first..matrix.columns(), ..Part::whole(matrix) }], None)?;
        let folded = ops::linear(self.tape, &values, by, None, None)?;
        ops::join(self.tape, vec![Part { columns: 0..first, ..Part::whole(matrix) }, Part::whole(&folded)], None)
    }
}

impl Attention {
    fn fold(&mut self, network: &mut Network, emissions: &Layer) -> Result<()> {
        (self.output, self.is_folded) = (network.compose(&self.output, emissions)?, true);
        let tags = emissions.bias.columns();
        if tags < self.heads.value_size {
            let by_head = ops::spread(network.tape, &self.output.weight, self.heads.count)?;
            self.input.weight = network.fold_values(&self.input.weight, &by_head)?;
            self.input.bias = network.fold_values(&self.input.bias, &by_head)?;
            // All that is left to do is to add up the heads.
            let sums: Vec<f32> =
                (0..self.heads.count * tags * tags).map(|at| f32::from(at / tags % tags == at % tags)).collect();
            self.output.weight = Var::constant(Tensor::from_floats(network.tape.device(), tags, &sums)?);
            self.heads.value_size = tags;
        }
        Ok(())
    }
}

impl Head {
    pub fn new(network: &mut Network, is_folded: bool) -> Result<Head> {
        let settings = network.model.settings();
        let mut head = Head {
            dense: (settings.attention.dense > 0).then(|| network.layer("dense")).transpose()?,
            attention: None,
            emissions: network.layer("emissions")?,
            tables: (settings.decoder.transitions == TransitionKind::Token)
                .then(|| network.layer("tables"))
                .transpose()?,
        };
        if let Some(size) = settings.attended_width().checked_div(settings.attention.heads) {
            let reach = (settings.attention.window > 0).then_some(settings.attention.window / 2);
            let heads = Heads { count: settings.attention.heads, key_size: size, value_size: size, reach };
            let (input, output) = (network.layer("attention.input")?, network.layer("attention.output")?);
            head.attention = Some(Attention { heads, input, output, is_folded: false });
        }
        if !is_folded || head.tables.is_some() {
            return Ok(head);
        }
        if let Some(attention) = &mut head.attention {
            attention.fold(network, &head.emissions)?;
            let no_bias = Tensor::from_floats(
                network.tape.device(),
                head.emissions.bias.columns(),
                &vec![0.0; head.emissions.bias.columns()],
            )?;
            head.emissions.bias = Var::constant(no_bias);
        }
        // In training, folding the dense layer into attention's input would cost more than a batch saves by it.
        if let Some(dense) = head.dense.take_if(|_| head.attention.is_none() || !network.tape.is_training()) {
            head.emissions = network.compose(&dense, &head.emissions)?;
            if let Some(attention) = &mut head.attention {
                attention.input = network.compose(&dense, &attention.input)?;
            }
        }
        Ok(head)
    }

    /// The emissions, with `sparse` added, and the tables.
    pub(super) fn apply(
        &self,
        network: &mut Network,
        mut states: Var,
        mut sparse: Option<Var>,
        sentences: Segments,
    ) -> Result<(Var, Option<Var>)> {
        if let Some(dense) = &self.dense {
            states = network.apply(dense, &states, None)?;
        }
        if let Some(attention) = &self.attention {
            let has_residual = network.model.settings.attention.residual;
            let input = network.apply(&attention.input, &states, None)?;
            let mixed = ops::attention(network.tape, &input, sentences, attention.heads)?;
            if attention.is_folded {
                if has_residual {
                    sparse = Some(network.apply(&self.emissions, &states, sparse.as_ref())?);
                }
                return Ok((network.apply(&attention.output, &mixed, sparse.as_ref())?, None));
            }
            states = network.apply(&attention.output, &mixed, has_residual.then_some(&states))?;
        }
        let tables = self.tables.as_ref().map(|tables| network.apply(tables, &states, None)).transpose()?;
        Ok((network.apply(&self.emissions, &states, sparse.as_ref())?, tables))
    }
}
