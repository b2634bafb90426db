//! A vector for each token from its characters, by an LSTM or a CNN.

use super::embedder::{Embedded, Embedder, Tokens};
use super::spellings::Spellings;
use crate::device::Result;
use crate::model::features::MATCHES;
use crate::model::lexicon::Lexicon;
use crate::model::recorder::Recorder;
use crate::model::settings::{
    CharacterFeature, Characters, Encoder, Scope, Settings, States, named,
};
use crate::ops::{self, Directions, Embedding, Highway, Linear, Lstm, Part};
use crate::parameter::{Axis, Names, Parameters};
use crate::tape::Var;

enum CharacterEncoder {
    Lstm(Lstm),
    /// Filters over each character's window.
    Cnn(Linear),
}

pub struct CharacterEmbedder {
    characters: Embedding,
    /// Of a class that all characters of a token share.
    feature: Option<Embedding>,
    encoder: CharacterEncoder,
    highway: Option<Highway>,
    width: usize,
    feeds_language_model: bool,
    settings: Characters,
}

impl CharacterEmbedder {
    pub fn new(
        parameters: &mut Parameters,
        all: &Settings,
        lexicon: &Lexicon,
    ) -> Option<CharacterEmbedder> {
        if !all.has_characters() {
            return None;
        }
        let settings = all.characters.clone();
        let rows = Axis::Names(Names::Characters, lexicon.characters.len() + 1);
        let is_frozen = named(&all.pretrained.characters).is_some() && !all.pretrained.tune;
        let table = Embedding::table("characters", rows, settings.size, settings.initial_range)
            .frozen_if(is_frozen);
        let characters = Embedding {
            table: parameters.declare(table),
        };

        let column = all.columns.numbers.len();
        let classes = match settings.feature {
            CharacterFeature::None => None,
            CharacterFeature::Column => Some(Axis::Names(
                Names::Column(column),
                lexicon.columns[column].len() + 1,
            )),
            CharacterFeature::Gazetteer => {
                Some(Axis::Fixed(lexicon.features.gazetteers() * MATCHES))
            }
        };
        let feature = classes.map(|classes| {
            Embedding::new(
                parameters,
                "characters.feature",
                classes,
                settings.feature_size,
                settings.initial_range,
            )
        });

        let inputs = characters.size() + feature.as_ref().map_or(0, Embedding::size);
        let encoder = if settings.encoder == Encoder::Cnn {
            CharacterEncoder::Cnn(Linear::new(
                parameters,
                "characters.cnn",
                settings.width * inputs,
                settings.hidden,
            ))
        } else {
            CharacterEncoder::Lstm(Lstm::new(
                parameters,
                "characters.lstm",
                inputs,
                settings.hidden,
                Directions::Both,
            ))
        };
        let width = match &encoder {
            CharacterEncoder::Lstm(lstm) => lstm.width(),
            CharacterEncoder::Cnn(filters) => filters.outputs(),
        };
        let highway = settings
            .highway
            .then(|| Highway::new(parameters, "characters.highway", width));
        let feeds_language_model =
            all.has_language_model() && all.language_model.states == States::Characters;
        Some(CharacterEmbedder {
            characters,
            feature,
            encoder,
            highway,
            width,
            feeds_language_model,
            settings,
        })
    }

    /// A row for each character.
    fn embed(&self, recorder: &mut Recorder, spellings: &Spellings) -> Result<Var> {
        let mut parts = vec![self.characters.forward(recorder.tape, spellings.ids)?];
        if let Some((feature, index)) = self.feature.as_ref().zip(spellings.features) {
            parts.push(feature.forward(recorder.tape, index)?);
        }
        recorder.join(parts, self.settings.dropout, spellings.keys)
    }

    /// A row for each word or, where the LSTM reads sentences, for each character.
    fn encode(&self, recorder: &mut Recorder, spellings: &Spellings) -> Result<Var> {
        match &self.encoder {
            CharacterEncoder::Cnn(filters) => {
                let embedded = self.embed(recorder, spellings)?;
                let windows = spellings
                    .windows
                    .iter()
                    .map(|&place| Part::lookup(&embedded, place))
                    .collect();
                let windows = recorder.join(windows, 0.0, None)?;
                let filtered = filters.forward(recorder.tape, &windows)?;
                ops::max_pool(recorder.tape, &filtered, spellings.sequences)
            }
            CharacterEncoder::Lstm(lstm) => {
                let lookup = spellings.is_plain().then_some(spellings.ids);
                let input = match lookup {
                    Some(_) => self.characters.table.var(recorder.tape, None)?,
                    None => self.embed(recorder, spellings)?,
                };
                let projected = lstm.projection.forward(recorder.tape, &input)?;
                lstm.recur(
                    recorder.tape,
                    &projected,
                    spellings.sequences,
                    lookup,
                    self.settings.scope == Scope::Word,
                )
            }
        }
    }
}

impl Embedder for CharacterEmbedder {
    fn width(&self) -> usize {
        self.width
    }

    fn sees_context(&self) -> bool {
        self.settings.scope == Scope::Sentence || self.feature.is_some()
    }

    fn forward(&self, recorder: &mut Recorder, tokens: Tokens) -> Result<Embedded> {
        let spellings = Spellings::declare(&self.settings, recorder, tokens.rows);
        let encoded = self.encode(recorder, &spellings)?;
        let width = encoded.columns() / spellings.of_tokens.len();
        let part = |(number, &index)| Part {
            columns: number * width..(number + 1) * width,
            ..Part::lookup(&encoded, index)
        };
        let parts = spellings.of_tokens.iter().enumerate().map(part).collect();
        if self.highway.is_none() && !self.feeds_language_model {
            return Ok(Embedded {
                parts,
                states: None,
            });
        }
        let states = recorder.join(parts, self.settings.dropout, tokens.keys)?;
        let output = match &self.highway {
            Some(highway) => highway.forward(recorder.tape, &states)?,
            None => states.clone(),
        };
        Ok(Embedded {
            parts: vec![Part::whole(&output)],
            states: Some(states),
        })
    }
}
