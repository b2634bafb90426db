//! Presets, files and `KEY=VALUE` laid over each other, and the checking of the result.

use toml::{Table, Value};

use super::settings::{
    CharacterFeature, Encoder, Method, Output, Scope, Settings, States, TransitionKind, Unit, named,
};
use super::{Error, Result};
use crate::corpus::InnerScheme;

pub struct Preset {
    pub name: &'static str,
    /// A comment that describes it, and the keys that differ from [`Settings::default`].
    source: &'static str,
}

macro_rules! presets {
    ($($name:literal)*) => {
        [$(Preset { name: $name, source: include_str!(concat!("presets/", $name, ".toml")) }),*]
    };
}

/// The first is what `engine train` uses when no other is named.
pub const PRESETS: &[Preset] = &presets!(
    "default" "cabilstm" "cabilstm-no-attention" "cabilstm-literal" "wlstm" "wbilstm" "cbilstm" "wbilstm-crf"
    "cbilstm-crf" "wbilstm-attention-crf" "cbilstm-attention-crf" "lstm-crf" "lstm-crf-no-characters" "lstm-cnn-crf"
    "lm-lstm-crf" "crf" "encoder"
);

impl Preset {
    pub fn find(name: &str) -> Result<&'static Preset> {
        PRESETS.iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let nearest = nearest(name, PRESETS.iter().map(|preset| preset.name.to_owned()));
            Error::Setting(format!(
                "there is no preset {name}\nhelp: the nearest is {nearest}; `engine presets` lists them"
            ))
        })
    }

    pub fn for_encoders() -> &'static Preset {
        Preset::find("encoder").expect("it is one of the presets")
    }

    /// The preset where none is named, given the keys or assignments that override it.
    pub fn usual<'a>(mut keys: impl Iterator<Item = &'a str>) -> &'static Preset {
        if keys.any(|key| key.trim_start().starts_with("encoder.name")) {
            Preset::for_encoders()
        } else {
            &PRESETS[0]
        }
    }

    pub fn description(&self) -> &'static str {
        self.source
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("# ")
    }

    pub fn settings(&self) -> Settings {
        toml::from_str(self.source).expect("the tests read every preset")
    }
}

fn nearest(typed: &str, known: impl Iterator<Item = String>) -> String {
    let likeness = |known: &String| {
        // A key may have been typed without its table, or in the wrong one.
        let [typed, known] = [typed, known].map(str::to_lowercase);
        let [last_typed, last_known] =
            [&typed, &known].map(|name| name.rsplit('.').next().unwrap_or_default());
        strsim::normalized_damerau_levenshtein(&typed, &known)
            + strsim::jaro_winkler(last_typed, last_known)
    };
    known
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .unwrap_or_default()
}

/// Each value with its dotted key.
pub(crate) fn flatten(table: Table) -> Vec<(String, Value)> {
    let entry = |(name, value): (String, Value)| match value {
        Value::Table(inner) => flatten(inner)
            .into_iter()
            .map(|(key, value)| (format!("{name}.{key}"), value))
            .collect(),
        value => vec![(name, value)],
    };
    table.into_iter().flat_map(entry).collect()
}

impl Settings {
    fn table(&self) -> Table {
        Table::try_from(self).expect("checked settings are TOML")
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("checked settings are TOML")
    }

    /// Every dotted key with its value.
    pub fn entries(&self) -> Vec<(String, Value)> {
        flatten(self.table())
    }

    /// Overrides the keys that a TOML document names.
    pub fn apply_toml(&mut self, document: &str) -> Result<()> {
        let table = document.parse().map_err(|error: toml::de::Error| {
            Error::Setting(error.to_string().trim_end().into())
        })?;
        flatten(table)
            .into_iter()
            .try_for_each(|(key, value)| self.set_value(&key, |_| value))
    }

    /// Applies `KEY=VALUE`. Text needs no quotes, and a list needs no brackets.
    pub fn assign(&mut self, assignment: &str) -> Result<()> {
        let Some((key, text)) = assignment.split_once('=') else {
            return Err(Error::Setting(format!(
                "{assignment} has no value\nhelp: write KEY=VALUE, such as lstm.hidden=100"
            )));
        };
        let parse = |text: &str| {
            text.trim()
                .parse()
                .unwrap_or_else(|_| Value::from(text.trim()))
        };
        self.set_value(key.trim(), |old| match (old, parse(text)) {
            (Value::Array(_), value) if !value.is_array() => {
                Value::Array(text.split_terminator(',').map(parse).collect())
            }
            (Value::String(_), value) if !value.is_str() => text.trim().into(),
            (_, value) => value,
        })
    }

    fn set_value(&mut self, key: &str, value: impl FnOnce(&Value) -> Value) -> Result<()> {
        let mut table = self.table();
        let Some(slot) = key
            .split_once('.')
            .and_then(|(section, name)| table.get_mut(section)?.get_mut(name))
        else {
            let nearest = nearest(key, self.entries().into_iter().map(|(key, _)| key));
            return Err(Error::Setting(format!(
                "there is no setting {key}\nhelp: the nearest is {nearest}"
            )));
        };
        *slot = value(slot);
        let shown = slot.to_string();
        let invalid = |error: toml::de::Error| {
            Error::Setting(format!("{key} cannot be {shown}: {}", error.message()))
        };
        *self = table.try_into().map_err(invalid)?;
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        require(
            self.training.seed <= i64::MAX as u64,
            "training.seed must be under 2^63",
        )?;
        for (key, value) in
            flatten(Table::try_from(self).map_err(|error| Error::Setting(error.to_string()))?)
        {
            let (lowest, highest) = bounds(&key);
            let items = value
                .as_array()
                .map_or(std::slice::from_ref(&value), Vec::as_slice);
            require(
                items.len() <= MOST_ITEMS,
                &format!("{key} may have at most {MOST_ITEMS} entries"),
            )?;
            for number in items.iter().filter_map(|item| {
                item.as_float()
                    .or(item.as_integer().map(|whole| whole as f64))
            }) {
                require(
                    (lowest..=highest).contains(&number),
                    &format!("{key} is {number}, but must be from {lowest} to {highest}"),
                )?;
            }
        }
        let Settings {
            words,
            characters,
            pretrained,
            columns,
            lstm,
            attention,
            features,
            decoder,
            training,
            ..
        } = self;
        let reads_sentences =
            characters.encoder == Encoder::Lstm && characters.scope == Scope::Sentence;
        let is_pretrained = named(&pretrained.words)
            .or(named(&pretrained.char_lm))
            .is_some()
            || self.has_encoder();
        self.check_encoder()?;
        let embedded = words.size + words.case_size + columns.numbers.len();
        let has_inputs = embedded > 0 || self.has_characters() || is_pretrained;
        require(
            has_inputs || !self.is_neural(),
            "the LSTM has no input\nhelp: set words.size or characters.encoder",
        )?;
        let has_layers = has_inputs
            || attention.dense + attention.heads > 0
            || decoder.transitions == TransitionKind::Token;
        require(
            self.is_neural() || (features.window > 0 && !has_layers && !decoder.tanh),
            "with lstm.layers = 0, a model has sparse features and nothing else\nhelp: start from the crf preset",
        )?;
        require(
            training.optimizer != Method::Lbfgs || !self.is_neural(),
            "L-BFGS trains only models with lstm.layers = 0",
        )?;
        require(
            training.optimizer != Method::Lbfgs || training.average == 0.0,
            "L-BFGS has no use for training.average",
        )?;
        require(
            features.window % 2 == 1 || features.window == 0,
            "features.window must be odd, or 0 for no sparse features",
        )?;
        let reads_gazetteer = characters.feature == CharacterFeature::Gazetteer;
        require(
            features.window > 0
                || (features.columns.is_empty()
                    && features.clusters.is_empty()
                    && (features.gazetteers.is_empty() || reads_gazetteer)),
            "columns, gazetteers and clusters under [features] are only read with features.window of 1 or more",
        )?;
        require(
            !reads_gazetteer || !features.gazetteers.is_empty(),
            "characters.feature = gazetteer needs features.gazetteers",
        )?;
        require(
            self.has_characters()
                || (characters.feature == CharacterFeature::None && !characters.highway),
            "characters.feature and characters.highway need a characters.encoder",
        )?;
        require(
            characters.encoder != Encoder::Cnn || characters.scope == Scope::Word,
            "the character CNN needs characters.scope = word",
        )?;
        require(
            self.has_characters() || named(&pretrained.characters).is_none(),
            "pretrained.characters needs a characters.encoder\nhelp: with words.unit = character, set pretrained.words",
        )?;
        match self.language_model.states {
            _ if !self.has_language_model() => {}
            States::Characters => require(
                reads_sentences,
                "a language model on characters needs characters.encoder = lstm and characters.scope = sentence",
            )?,
            // Otherwise a state would have seen the word that it is to predict.
            States::Words => require(
                lstm.layers > 0 && lstm.bidirectional && !reads_sentences,
                "a language model on words needs a bidirectional LSTM and characters.scope = word\nhelp: language_model.weight = 0 turns it off",
            )?,
        }
        require(
            words.unit == Unit::Word || !(decoder.balance || named(&pretrained.char_lm).is_some()),
            "words.unit = character takes neither decoder.balance nor pretrained.char_lm",
        )?;
        require(
            attention.heads == 0 || self.attended_width().is_multiple_of(attention.heads),
            &format!(
                "attention.heads must divide the width that it attends over, {}",
                self.attended_width()
            ),
        )?;
        require(
            decoder.kind == Output::Crf || decoder.transitions == TransitionKind::Fixed,
            "a softmax decoder has no transitions",
        )?;
        require(
            words.unit == Unit::Word
                || (decoder.scheme == InnerScheme::Bio
                    && !self.has_characters()
                    && self.input_columns().is_empty()),
            "words.unit = character needs decoder.scheme = bio, no characters.encoder and no columns",
        )?;
        require(
            lstm.layers == 0 || lstm.hidden > 0,
            "lstm.hidden must be at least 1",
        )
    }

    fn check_encoder(&self) -> Result<()> {
        if !self.has_encoder() {
            return require(
                self.training.epochs > 0,
                "training.epochs = 0 is only for a model with an encoder\nhelp: name one with --encoder, such as FacebookAI/xlm-roberta-base",
            );
        }
        require(
            self.encoder.layers == 0 || self.encoder.trained <= self.encoder.layers,
            "encoder.trained may be at most encoder.layers",
        )?;
        require(
            !self.has_language_model() || self.language_model.states == States::Characters,
            "an encoder sees the words that a language model would predict\nhelp: start from the encoder preset, or set language_model.weight = 0",
        )?;
        require(
            self.words.unit == Unit::Word && named(&self.pretrained.char_lm).is_none(),
            "an encoder takes neither words.unit = character nor pretrained.char_lm",
        )?;
        require(
            self.lstm.layers > 0 || self.attention.dense > 0 || self.attention.heads == 0,
            "with lstm.layers = 0, attention.heads needs attention.dense",
        )
    }

    /// The width of the LSTM's output.
    fn lstm_width(&self) -> usize {
        self.lstm.hidden * if self.lstm.bidirectional { 2 } else { 1 }
    }

    /// The width after the dense layer, if there is one.
    fn attended_width(&self) -> usize {
        if self.attention.dense > 0 {
            self.attention.dense
        } else {
            self.lstm_width()
        }
    }
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds {
        Ok(())
    } else {
        Err(Error::Setting(otherwise.into()))
    }
}

const MOST_ITEMS: usize = 8;

/// The range of a number, or of each number in a list.
fn bounds(key: &str) -> (f64, f64) {
    match key {
        "lstm.dropout" | "encoder.dropout" | "characters.dropout" | "training.momentum" => {
            (0.0, 0.99)
        }
        "words.hide_singletons"
        | "encoder.rate"
        | "encoder.layer_decay"
        | "training.weight_decay"
        | "training.swap_mentions"
        | "training.change_case" => (0.0, 1.0),
        "lstm.layers" => (0.0, 8.0),
        "characters.width" => (1.0, 11.0),
        "features.window" | "features.affixes" => (0.0, 11.0),
        "characters.longest" => (2.0, 1024.0),
        "columns.numbers"
        | "features.columns"
        | "characters.feature_column"
        | "features.cluster_prefixes" => (1.0, 1000.0),
        "characters.size" | "characters.hidden" | "characters.feature_size" | "columns.size" => {
            (1.0, 4096.0)
        }
        "training.batch_sentences"
        | "training.least_batches"
        | "training.batch_tokens"
        | "language_model.least_count" => (1.0, 1e6),
        "training.epochs" | "training.patience" | "language_model.most_words" => (0.0, 1e6),
        "training.seed" => (0.0, f64::INFINITY),
        "training.learning_rate" | "training.clip" => (0.0, f64::from(f32::MAX)),
        _ => (0.0, 4096.0),
    }
}
