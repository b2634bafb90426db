//! The neural part of a tagger: embedders, joined; any LSTMs over the words; and the head that scores
//! their states.

use super::categories::{CaseEmbedder, ColumnEmbedder};
use super::characters::CharacterEmbedder;
use super::contextual::ContextualEmbedder;
use super::embedder::{Embedder, Tokens};
use super::head::Head;
use super::language_model::LanguageModel;
use super::transformer::TransformerEmbedder;
use super::words::WordEmbedder;
use crate::device::{Field, Index, Result, Rows, Segments, Tensor};
use crate::model::example::tokens;
use crate::model::lexicon::Lexicon;
use crate::model::recorder::Recorder;
use crate::model::settings::{Settings, States};
use crate::ops::{Directions, Lstm, Part};
use crate::parameter::Parameters;
use crate::tape::Var;

pub struct SentenceEncoder {
    embedders: Vec<Box<dyn Embedder>>,
    lstms: Vec<Lstm>,
    dropout: f64,
    language_model: Option<LanguageModel>,
    pub head: Head,
}

/// What the embedders made of a batch's tokens.
pub struct Projected {
    /// Each token's input to the gates of the first LSTM, or with none to the head.
    pub gates: Var,
    keys: Option<Field>,
    character_states: Option<Var>,
}

fn boxed(embedder: impl Embedder + 'static) -> Box<dyn Embedder> {
    Box::new(embedder)
}

impl SentenceEncoder {
    /// A checkpoint numbers its tensors in the order in which they are declared here.
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        lexicon: &Lexicon,
        tags: usize,
    ) -> SentenceEncoder {
        let mut embedders = Vec::new();
        embedders.extend(WordEmbedder::new(parameters, settings, lexicon).map(boxed));
        embedders.extend(
            lexicon
                .pretrained
                .char_lm
                .clone()
                .map(ContextualEmbedder)
                .map(boxed),
        );
        let language_model = LanguageModel::new(parameters, settings, lexicon);
        embedders.extend(CharacterEmbedder::new(parameters, settings, lexicon).map(boxed));
        embedders.extend(CaseEmbedder::new(parameters, settings).map(boxed));
        for number in 0..settings.columns.numbers.len() {
            embedders.push(boxed(ColumnEmbedder::new(
                parameters, settings, lexicon, number,
            )));
        }
        embedders.extend(TransformerEmbedder::new(parameters, settings, lexicon).map(boxed));

        let directions = if settings.lstm.bidirectional {
            Directions::Both
        } else {
            Directions::Forward
        };
        let mut width = embedders.iter().map(|embedder| embedder.width()).sum();
        let mut lstms = Vec::new();
        for layer in 0..settings.lstm.layers {
            let lstm = Lstm::new(
                parameters,
                &format!("lstm.{layer}"),
                width,
                settings.lstm.hidden,
                directions,
            );
            width = lstm.width();
            lstms.push(lstm);
        }
        let head = Head::new(parameters, settings, width, tags);
        SentenceEncoder {
            embedders,
            lstms,
            dropout: settings.lstm.dropout,
            language_model,
            head,
        }
    }

    /// The width of [`Projected::gates`], if they depend on nothing but each token's word.
    pub fn cacheable_width(&self) -> Option<usize> {
        let sees_context = self
            .embedders
            .iter()
            .any(|embedder| embedder.sees_context());
        (!sees_context).then(|| self.lstms[0].projection.outputs())
    }

    /// Embeds the batch's tokens, which have these rows.
    pub fn project(&self, recorder: &mut Recorder, rows: Rows) -> Result<Projected> {
        let keys = recorder
            .tape
            .is_training()
            .then(|| dropout_keys(recorder, rows));
        let mut parts = Vec::new();
        let mut character_states = None;
        for embedder in &self.embedders {
            let embedded = embedder.forward(recorder, Tokens { rows, keys })?;
            parts.extend(embedded.parts);
            character_states = character_states.or(embedded.states);
        }
        let joined = recorder.join(parts, self.dropout, keys)?;
        let gates = match self.lstms.first() {
            Some(lstm) => lstm.projection.forward(recorder.tape, &joined)?,
            None => joined,
        };
        Ok(Projected {
            gates,
            keys,
            character_states,
        })
    }

    /// The states of each LSTM. With `lookup`, `gates` is a table.
    pub fn recur(
        &self,
        recorder: &mut Recorder,
        gates: &Var,
        lookup: Option<Index>,
        sentences: Segments,
        keys: Option<Field>,
    ) -> Result<Vec<Var>> {
        let mut layers: Vec<Var> = Vec::new();
        for lstm in &self.lstms {
            let states = match layers.last() {
                None => lstm.recur(recorder.tape, gates, sentences, lookup, false)?,
                Some(below) => {
                    let gates = lstm.projection.forward(recorder.tape, below)?;
                    lstm.recur(recorder.tape, &gates, sentences, None, false)?
                }
            };
            layers.push(recorder.join(vec![Part::whole(&states)], self.dropout, keys)?);
        }
        Ok(layers)
    }

    /// The head's input. With a `loss`, the language model adds its own to that.
    pub fn forward(
        &self,
        recorder: &mut Recorder,
        sentences: Segments,
        loss: Option<&Tensor>,
    ) -> Result<Var> {
        let projected = self.project(recorder, sentences.rows)?;
        let layers = self.recur(recorder, &projected.gates, None, sentences, projected.keys)?;
        // Once it is frozen, its loss would only steer the few weights that are not.
        let language_model = self
            .language_model
            .as_ref()
            .filter(|model| !recorder.tape.is_frozen(&model.softmax.weight));
        if let Some((language_model, loss)) = language_model.zip(loss) {
            let states = match language_model.states {
                // Above the first layer, a state has seen the word that it would predict.
                States::Words => &layers[0],
                States::Characters => projected
                    .character_states
                    .as_ref()
                    .expect("checked settings have characters"),
            };
            language_model.forward(recorder, states, loss)?;
        }
        Ok(layers.last().unwrap_or(&projected.gates).clone())
    }
}

fn dropout_keys(recorder: &mut Recorder, rows: Rows) -> Field {
    recorder.field(rows, 1, |reading, batch, field| {
        let noise = reading.noise.expect("training has noise");
        let place = |token| {
            if reading.settings.lstm.variational {
                0
            } else {
                token
            }
        };
        batch.set(
            field,
            tokens(reading.examples).map(|(example, token)| noise.key(example, place(token))),
        );
    })
}
