//! The one pipeline, recorded on a tape:
//!
//! ```text
//! word embedding ┐
//! characters     ├─ join ─ (Bi)LSTM ─ [dense ─ attention] ─ scores (+ sparse features) ─ softmax | CRF
//! case, columns  ┘   └─ [highway ─ word language model: an extra loss]
//! ```

use super::inputs::{SentenceInputs, TokenInputs};
use super::settings::{Encoder, Scope, States, named};
use super::spelling::Spellings;
use super::{Head, Model};
use crate::device::{Field, Index, Result, Rows, Tensor};
use crate::ops::{self, Directions, Dropout, Part, Recurrence, Scores};
use crate::tape::{Tape, Var};

/// A linear layer's weights.
#[derive(Clone)]
pub(super) struct Layer {
    pub weight: Var,
    pub bias: Var,
}

pub struct Network<'a> {
    pub(super) model: &'a Model,
    pub(super) tape: &'a mut Tape,
    dropouts: u32,
}

impl<'a> Network<'a> {
    pub fn new(model: &'a Model, tape: &'a mut Tape) -> Network<'a> {
        Network { model, tape, dropouts: 0 }
    }

    pub(super) fn parameter(&mut self, name: &str) -> Result<Var> {
        self.indexed(name, None)
    }

    fn indexed(&mut self, name: &str, index: Option<Index>) -> Result<Var> {
        let (pretrained, weight) = (&self.model.settings.pretrained, &self.model.weights[name]);
        let is_frozen = name == "characters.table" && !pretrained.tune && named(&pretrained.characters).is_some();
        if is_frozen { Ok(Var::constant(weight.clone())) } else { self.tape.parameter(weight, index) }
    }

    pub(super) fn layer(&mut self, name: &str) -> Result<Layer> {
        Ok(Layer { weight: self.parameter(&format!("{name}.weight"))?, bias: self.parameter(&format!("{name}.bias"))? })
    }

    pub(super) fn apply(&mut self, layer: &Layer, input: &Var, addend: Option<&Var>) -> Result<Var> {
        ops::linear(self.tape, input, &layer.weight, Some(&layer.bias), addend)
    }

    fn linear(&mut self, name: &str, input: &Var) -> Result<Var> {
        let layer = self.layer(name)?;
        self.apply(&layer, input, None)
    }

    fn embedding(&mut self, name: &str, index: Index) -> Result<Part> {
        Ok(Part::lookup(&self.indexed(&format!("{name}.table"), Some(index))?, index))
    }

    /// Joins `parts`, with dropout where there are keys for it.
    pub(super) fn join(&mut self, parts: Vec<Part>, rate: f64, keys: Option<Field>) -> Result<Var> {
        self.dropouts += 1;
        ops::join(self.tape, parts, keys.and_then(|keys| Dropout::new(rate, keys, self.dropouts)))
    }

    pub(super) fn highway(&mut self, name: &str, input: Var) -> Result<Var> {
        if !self.model.settings.characters.highway {
            return Ok(input);
        }
        let gates = self.linear(name, &input)?;
        ops::highway(self.tape, &input, &gates)
    }

    /// The character encoder's output for each token, as parts to be joined.
    fn spell(&mut self, spellings: &Spellings) -> Result<Vec<Part>> {
        let settings = &self.model.settings.characters;
        let is_table = spellings.is_plain() && settings.encoder == Encoder::Lstm;
        let input = if is_table {
            self.parameter("characters.table")?
        } else {
            let mut parts = vec![self.embedding("characters", spellings.ids)?];
            parts.extend(spellings.features.map(|index| self.embedding("characters.feature", index)).transpose()?);
            self.join(parts, settings.dropout, spellings.keys)?
        };
        let encoded = if settings.encoder == Encoder::Cnn {
            let windows =
                self.join(spellings.windows.iter().map(|&place| Part::lookup(&input, place)).collect(), 0.0, None)?;
            let filtered = self.linear("characters.cnn", &windows)?;
            ops::max_pool(self.tape, &filtered, spellings.sequences)?
        } else {
            let (projected, recurrent) =
                (self.linear("characters.lstm", &input)?, self.parameter("characters.lstm.recurrent")?);
            let (lookup, ends_only) = (is_table.then_some(spellings.ids), settings.scope == Scope::Word);
            let over = Recurrence { sequences: spellings.sequences, lookup, directions: Directions::Both, ends_only };
            ops::lstm(self.tape, &projected, &recurrent, over)?
        };
        let width = encoded.columns() / spellings.of_tokens.len();
        let part =
            |(number, &index)| Part { columns: number * width..(number + 1) * width, ..Part::lookup(&encoded, index) };
        Ok(spellings.of_tokens.iter().enumerate().map(part).collect())
    }

    /// Each token's input to the gates of the first word LSTM; and, for the language model, its character states.
    pub fn project(&mut self, inputs: &TokenInputs) -> Result<(Var, Option<Var>)> {
        let settings = self.model.settings();
        let (mut parts, mut states) = (Vec::new(), None);
        let (pretrained, own) =
            (&self.model.lexicon.pretrained, inputs.words.map(|index| self.embedding("words", index)).transpose()?);
        if let Some((floats, vectors)) = inputs.vectors.zip(pretrained.words.as_ref()) {
            let correction = own.map(|own| self.join(vec![own], 0.0, None)).transpose()?;
            parts.push(Part::whole(&ops::given(self.tape, floats, (inputs.rows, vectors.dimensions()), correction)?));
        } else {
            parts.extend(own);
        }
        if let Some(((floats, _), char_lm)) = inputs.contexts.as_ref().zip(pretrained.char_lm.as_ref()) {
            parts.push(Part::whole(&ops::given(self.tape, *floats, (inputs.rows, char_lm.width()), None)?));
        }
        if let Some(spellings) = &inputs.spellings {
            let spelled = self.spell(spellings)?;
            let predicts = settings.has_language_model() && settings.language_model.states == States::Characters;
            if settings.characters.highway || predicts {
                let read = self.join(spelled, settings.characters.dropout, inputs.keys)?;
                parts.push(Part::whole(&self.highway("characters.highway", read.clone())?));
                states = Some(read);
            } else {
                parts.extend(spelled);
            }
        }
        parts.extend(inputs.cases.map(|index| self.embedding("case", index)).transpose()?);
        for (number, &index) in inputs.columns.iter().enumerate() {
            parts.push(self.embedding(&format!("column.{number}"), index)?);
        }
        let joined = self.join(parts, settings.lstm.dropout, inputs.keys)?;
        Ok((self.linear("lstm.0", &joined)?, states))
    }

    /// The word LSTMs, on what [`Network::project`] gave, or on a table of that. Returns each layer's states.
    pub fn recur(
        &mut self,
        projected: Var,
        mut lookup: Option<Index>,
        inputs: &SentenceInputs,
        keys: Option<Field>,
    ) -> Result<Vec<Var>> {
        let settings = &self.model.settings.lstm;
        let directions = if settings.bidirectional { Directions::Both } else { Directions::Forward };
        let (mut states, mut layers) = (projected, Vec::new());
        for layer in 0..settings.layers {
            if layer > 0 {
                states = self.linear(&format!("lstm.{layer}"), &states)?;
            }
            let recurrent = self.parameter(&format!("lstm.{layer}.recurrent"))?;
            let over = Recurrence { sequences: inputs.sentences, lookup: lookup.take(), directions, ends_only: false };
            states = ops::lstm(self.tape, &states, &recurrent, over)?;
            states = self.join(vec![Part::whole(&states)], settings.dropout, keys)?;
            layers.push(states.clone());
        }
        Ok(layers)
    }

    /// The lattice's scores, from the word LSTM's states, the sparse features, or both.
    pub fn score(&mut self, states: Option<(&Head, Var)>, inputs: &SentenceInputs) -> Result<Scores> {
        let mut sparse = None;
        if let Some((index, bags)) = inputs.features {
            let table = self.embedding("features", index)?.source;
            sparse = Some(ops::bag(self.tape, &table, index, bags)?);
        }
        let (mut emissions, tables) = match states {
            Some((head, states)) => head.apply(self, states, sparse, inputs.sentences)?,
            None => (sparse.expect("checked settings give a model an LSTM or features"), None),
        };
        if self.model.settings.decoder.tanh {
            emissions = ops::tanh(self.tape, &emissions)?;
        }
        let side = self.model.tags.len() + 1;
        let transitions = match self.model.weights.contains_key("crf.moves") {
            true => self.parameter("crf.moves")?,
            false => Var::constant(self.tape.tensor(Rows::Fixed(side), side)?),
        };
        let legal =
            Tensor::from_floats(self.tape.device(), side, &self.model.legal_transitions(self.tape.is_training()))?;
        Ok(Scores { sentences: inputs.sentences, emissions, transitions, legal, tables })
    }
}
