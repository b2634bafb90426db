//! Everything that chooses a model and its training. `docs/settings.md` describes each key.
//!
//! A stored model lacks the keys that were added after it, and gets their defaults. So a new key's
//! default must leave models as they were.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::corpus::{Arabic, InnerScheme};

/// Declares a table of settings, each with its default.
macro_rules! table {
    (
        $(#[$about:meta])*
        $name:ident { $($(#[$doc:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$doc])* pub $key: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}

macro_rules! choice {
    ($name:ident { $($(#[$doc:meta])* $variant:ident),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }
    };
}

table!(Settings {
    words: Words = Words::default(),
    characters: Characters = Characters::default(),
    pretrained: Pretrained = Pretrained::default(),
    encoder: Transformer = Transformer::default(),
    columns: Columns = Columns::default(),
    lstm: Lstm = Lstm::default(),
    attention: Attention = Attention::default(),
    features: Features = Features::default(),
    decoder: Decoder = Decoder::default(),
    language_model: LanguageModel = LanguageModel::default(),
    training: Training = Training::default(),
});

choice!(Unit {
    Word,
    /// Every character is a token with a label, and a word takes the label of its first one.
    Character,
});

table!(Words {
    unit: Unit = Unit::Word,
    size: usize = 300,
    lowercase: bool = false,
    arabic: Arabic = Arabic::Keep,
    /// The size of an embedding of the word's capitalisation.
    case_size: usize = 0,
    /// How often a word that was seen once is shown as unknown in training.
    hide_singletons: f64 = 0.5,
    /// A word that was seen `n` times is shown as unknown with probability
    /// `hide_rare / (hide_rare + n)`.
    hide_rare: f64 = 0.0,
});

choice!(Encoder { None, Lstm, Cnn });

choice!(Scope { Word, Sentence });

choice!(CharacterFeature {
    None,
    Column,
    Gazetteer
});

table!(Characters {
    encoder: Encoder = Encoder::None,
    scope: Scope = Scope::Word,
    size: usize = 64,
    /// Units in each direction, or filters.
    hidden: usize = 150,
    width: usize = 3,
    /// Of a longer word, the encoder reads this many characters, half from each end.
    longest: usize = 64,
    highway: bool = false,
    dropout: f64 = 0.0,
    initial_range: f64 = 1.732,
    feature: CharacterFeature = CharacterFeature::None,
    feature_column: usize = 2,
    feature_size: usize = 16,
});

table!(Pretrained {
    /// Each of these files is left out while its name is empty.
    words: PathBuf = PathBuf::new(),
    characters: PathBuf = PathBuf::new(),
    char_lm: PathBuf = PathBuf::new(),
    /// Whether the vectors go on learning with the tagger.
    tune: bool = true,
});

table!(Transformer {
    /// On the Hugging Face Hub, or a folder. While it is empty, the model has no encoder.
    name: PathBuf = PathBuf::new(),
    /// How many of its layers are kept, from the lowest up. With 0, that is fitted to the device.
    layers: usize = 0,
    /// How many of those are trained, from the top down. With 0, that is fitted too, unless the
    /// learning rate is 0.
    trained: usize = 0,
    /// The learning rate of the top layer.
    rate: f64 = 0.00015,
    /// Each layer's rate is this many times that of the one above. With 0, it is fitted to their number.
    layer_decay: f64 = 0.0,
    dropout: f64 = 0.1,
});

impl Transformer {
    /// How many layers lie below those that are trained.
    pub fn frozen(&self) -> usize {
        self.layers - self.trained
    }
}

/// The file that a setting names, if any.
pub fn named(path: &Path) -> Option<&Path> {
    Some(path).filter(|path| !path.as_os_str().is_empty())
}

table!(Columns {
    /// Counted from 1, as they stand in the file.
    numbers: Vec<usize> = Vec::new(),
    size: usize = 30,
});

table!(Lstm {
    /// With none, and no encoder, the model has no neural part.
    layers: usize = 1,
    hidden: usize = 200,
    bidirectional: bool = true,
    dropout: f64 = 0.25,
    /// One mask for all tokens of a sentence.
    variational: bool = true,
});

table!(Attention {
    dense: usize = 0,
    heads: usize = 0,
    residual: bool = true,
    /// A token sees `window / 2` tokens to either side. With 0, it sees the whole sentence.
    window: usize = 0,
});

table!(Features {
    /// With 0, there are no sparse features.
    window: usize = 0,
    affixes: usize = 3,
    capitals: bool = true,
    punctuation: bool = true,
    first_word: bool = true,
    columns: Vec<usize> = Vec::new(),
    gazetteers: Vec<PathBuf> = Vec::new(),
    clusters: Vec<PathBuf> = Vec::new(),
    cluster_prefixes: Vec<usize> = vec![4, 6, 10, 20],
});

choice!(Output { Crf, Softmax });

choice!(TransitionKind {
    Fixed,
    /// A full table is also scored at each token.
    Token,
});

table!(Decoder {
    kind: Output = Output::Crf,
    transitions: TransitionKind = TransitionKind::Fixed,
    legal_only: bool = true,
    scheme: InnerScheme = InnerScheme::Bio,
    tanh: bool = false,
    /// Whether a penalty on `O` is chosen on the dev set, which trades precision for recall.
    balance: bool = false,
    /// Whether the temperature of probabilities is chosen on the dev set.
    calibrate: bool = false,
});

choice!(States { Characters, Words });

table!(LanguageModel {
    weight: f64 = 0.0,
    /// Which LSTM predicts the words to either side.
    states: States = States::Characters,
    least_count: usize = 5,
    /// Only so many of the most frequent words are told apart. With 0, all are.
    most_words: usize = 0,
});

choice!(Method { Adam, Sgd, Lbfgs });

choice!(Schedule {
    /// The rate is divided by `1 + decay × epoch`.
    Inverse,
    /// It falls in a straight line to zero at the end of the last epoch.
    Linear,
});

table!(Training {
    optimizer: Method = Method::Adam,
    learning_rate: f64 = 0.001,
    /// The rate rises from zero over so many epochs.
    warmup: f64 = 0.0,
    schedule: Schedule = Schedule::Inverse,
    decay: f64 = 0.05,
    /// Decoupled from the gradient, as in AdamW.
    weight_decay: f64 = 0.0,
    momentum: f64 = 0.9,
    /// With 0, gradients are not clipped.
    clip: f64 = 0.82,
    /// The model is a running average of the weights over about this many epochs.
    average: f64 = 0.0,
    /// How often an entity is swapped for another of its type.
    swap_mentions: f64 = 0.0,
    /// How often a sentence is shown in lower case, in capitals or in title case.
    change_case: f64 = 0.0,
    l1: f64 = 0.1,
    l2: f64 = 0.1,
    batch_sentences: usize = 32,
    /// Batches are made smaller where an epoch would otherwise have fewer than this.
    least_batches: usize = 1,
    batch_tokens: usize = 4000,
    /// With an encoder, 0 is as many as suit the size of the data.
    epochs: usize = 40,
    /// With 0, training never stops early.
    patience: usize = 5,
    /// A later epoch is kept in place of the best if its dev F1 is less than this below.
    tolerance: f64 = 0.0,
    seed: u64 = 1,
});

impl Settings {
    pub fn is_neural(&self) -> bool {
        self.lstm.layers > 0 || self.has_encoder()
    }

    pub fn has_encoder(&self) -> bool {
        named(&self.encoder.name).is_some()
    }

    pub fn has_characters(&self) -> bool {
        self.characters.encoder != Encoder::None
    }

    pub fn has_language_model(&self) -> bool {
        self.language_model.weight > 0.0
    }

    /// Whether each training word has weights of its own.
    pub fn has_word_table(&self) -> bool {
        if named(&self.pretrained.words).is_some() {
            self.pretrained.tune
        } else {
            self.words.size > 0
        }
    }

    pub fn character_column(&self) -> Option<usize> {
        (self.characters.feature == CharacterFeature::Column)
            .then_some(self.characters.feature_column)
    }

    /// The columns that are embedded, each with a vocabulary: `columns.numbers`, then that of the
    /// characters' feature.
    pub fn embedded_columns(&self) -> Vec<usize> {
        self.columns
            .numbers
            .iter()
            .copied()
            .chain(self.character_column())
            .collect()
    }

    /// The columns besides the words that input must have.
    pub fn input_columns(&self) -> Vec<usize> {
        let mut columns = [self.embedded_columns(), self.features.columns.clone()].concat();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// These settings with all that fine-tuning may change taken from `asked`.
    pub fn fine_tuned_as(&self, asked: &Settings) -> Settings {
        let mut settings = Settings {
            training: asked.training.clone(),
            ..self.clone()
        };
        settings.words.hide_singletons = asked.words.hide_singletons;
        settings.words.hide_rare = asked.words.hide_rare;
        settings.characters.dropout = asked.characters.dropout;
        settings.encoder.rate = asked.encoder.rate;
        settings.encoder.layer_decay = asked.encoder.layer_decay;
        settings.encoder.dropout = asked.encoder.dropout;
        settings.lstm.dropout = asked.lstm.dropout;
        settings.lstm.variational = asked.lstm.variational;
        settings.decoder.legal_only = asked.decoder.legal_only;
        settings.decoder.balance = asked.decoder.balance;
        settings.decoder.calibrate = asked.decoder.calibrate;
        settings.language_model.weight = asked.language_model.weight;
        settings
    }

    /// The files that these settings name.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let Pretrained {
            words,
            characters,
            char_lm,
            ..
        } = &self.pretrained;
        let features = &self.features;
        features
            .gazetteers
            .iter()
            .chain(&features.clusters)
            .chain([words, characters, char_lm])
            .filter_map(|path| named(path))
    }

    /// These settings as a model stores them: it holds what the files said, and only their names.
    pub fn without_paths(&self) -> Settings {
        let mut settings = self.clone();
        let Pretrained {
            words,
            characters,
            char_lm,
            ..
        } = &mut settings.pretrained;
        let features = &mut settings.features;
        for path in features
            .gazetteers
            .iter_mut()
            .chain(&mut features.clusters)
            .chain([words, characters, char_lm])
        {
            *path = path.file_name().unwrap_or_default().into();
        }
        // A folder such as `.` has no name of its own.
        if let Some(last) = self.encoder.name.components().next_back() {
            settings.encoder.name = last.as_os_str().into();
        }
        settings
    }
}
