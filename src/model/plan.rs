//! The weights that a model has: their names, their shapes and how they start.

use super::char_lm::Sizes;
use super::features::MATCHES;
use super::lexicon::Lexicon;
use super::renumbering::Places;
use super::settings::{CharacterFeature, Encoder, Output, Settings, States, TransitionKind};

/// The kinds of capitalisation that are told apart.
pub const CASES: usize = 6;
/// The language model's classes besides its words: unknown, and the edge of the sentence.
pub const EXTRA_CLASSES: usize = 2;

/// Where the old elements go when the vocabulary or the set of tags grows.
#[derive(Clone, Copy)]
enum Growth {
    /// They keep their rows and columns, except those that a vocabulary numbers.
    Appended,
    /// The last row and column, those of the sentence's edge, stay last.
    Moves,
    /// Each row is a square table.
    Tables,
}

pub struct Weight {
    pub name: String,
    pub shape: [usize; 2],
    /// It starts uniformly within ± this.
    range: f64,
    growth: Growth,
}

impl Weight {
    pub fn len(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    pub fn initial(&self, seed: u64) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(seed ^ u64::from(crc32fast::hash(self.name.as_bytes())) << 32);
        (0..self.len()).map(|_| self.range as f32 * (2.0 * random.f32() - 1.0)).collect()
    }

    /// Copies the values that this weight had when it was smaller into their places in `grown`.
    pub fn inherit(&self, grown: &mut [f32], old: &[f32], old_columns: usize, places: &Places) {
        let columns = self.shape[1];
        let edge = |at: usize| if at + 1 == old_columns { columns - 1 } else { at };
        let (old_side, side) = (old_columns.isqrt(), columns.isqrt());
        for (row, values) in old.chunks_exact(old_columns).enumerate() {
            for (column, &value) in values.iter().enumerate() {
                grown[match self.growth {
                    Growth::Appended => places.row(row) * columns + places.column(column),
                    Growth::Moves => edge(row) * columns + edge(column),
                    Growth::Tables => row * columns + column / old_side * side + column % old_side,
                }] = value;
            }
        }
    }
}

#[derive(Default)]
struct Plan(Vec<Weight>);

impl Plan {
    fn add(&mut self, name: impl Into<String>, shape: [usize; 2], range: f64, growth: Growth) {
        self.0.push(Weight { name: name.into(), shape, range, growth });
    }

    /// Returns the embedding's size.
    fn table(&mut self, name: &str, rows: usize, size: usize, range: f64) -> usize {
        if size > 0 {
            self.add(format!("{name}.table"), [rows, size], range, Growth::Appended);
        }
        size
    }

    fn layer(&mut self, name: &str, [inputs, outputs]: [usize; 2], fan_in: usize, growth: Growth) {
        let range = (fan_in as f64).sqrt().recip();
        self.add(format!("{name}.weight"), [inputs, outputs], range, growth);
        self.add(format!("{name}.bias"), [1, outputs], range, growth);
    }

    fn linear(&mut self, name: &str, inputs: usize, outputs: usize) -> usize {
        self.layer(name, [inputs, outputs], inputs, Growth::Appended);
        outputs
    }

    fn lstm(&mut self, name: &str, inputs: usize, hidden: usize, width: usize) -> usize {
        self.layer(name, [inputs, 4 * width], hidden, Growth::Appended);
        self.add(format!("{name}.recurrent"), [width, 4 * hidden], (hidden as f64).sqrt().recip(), Growth::Appended);
        width
    }

    /// Returns the width of a word's encoding.
    fn characters(&mut self, settings: &Settings, lexicon: &Lexicon) -> usize {
        let characters = &settings.characters;
        let mut inputs =
            self.table("characters", lexicon.characters.len() + 1, characters.size, characters.initial_range);
        let classes = match characters.feature {
            CharacterFeature::None => 0,
            CharacterFeature::Column => lexicon.columns[settings.columns.numbers.len()].len() + 1,
            CharacterFeature::Gazetteer => lexicon.features.gazetteers() * MATCHES,
        };
        if classes > 0 {
            inputs += self.table("characters.feature", classes, characters.feature_size, characters.initial_range);
        }
        let width = match characters.encoder {
            Encoder::Cnn => self.linear("characters.cnn", characters.width * inputs, characters.hidden),
            _ => self.lstm("characters.lstm", inputs, characters.hidden, 2 * characters.hidden),
        };
        if characters.highway {
            self.linear("characters.highway", width, 2 * width);
        }
        width
    }

    fn language_model(&mut self, settings: &Settings, lexicon: &Lexicon) {
        let on_characters = settings.language_model.states == States::Characters;
        let hidden = if on_characters { settings.characters.hidden } else { settings.lstm.hidden };
        for direction in ["forward", "backward"].into_iter().filter(|_| settings.characters.highway) {
            self.linear(&format!("language_model.{direction}"), hidden, 2 * hidden);
        }
        self.linear("language_model.softmax", hidden, lexicon.predicted.len() + EXTRA_CLASSES);
    }

    fn network(&mut self, settings: &Settings, lexicon: &Lexicon, tags: usize) {
        let vectors = lexicon.pretrained.words.as_ref();
        let (mut width, range) = vectors.map_or((settings.words.size, 0.1), |vectors| (vectors.dimensions(), 0.0));
        if settings.has_word_table() {
            self.table("words", lexicon.words.len() + 1, width, range);
        }
        width += lexicon.pretrained.char_lm.as_ref().map_or(0, |model| model.width());
        if settings.has_language_model() {
            self.language_model(settings, lexicon);
        }
        if settings.has_characters() {
            width += self.characters(settings, lexicon);
        }
        width += self.table("case", CASES, settings.words.case_size, 0.5);
        for (number, values) in lexicon.columns.iter().take(settings.columns.numbers.len()).enumerate() {
            width += self.table(&format!("column.{number}"), values.len() + 1, settings.columns.size, 0.3);
        }
        for layer in 0..settings.lstm.layers {
            width = self.lstm(&format!("lstm.{layer}"), width, settings.lstm.hidden, settings.lstm_width());
        }
        if settings.attention.dense > 0 {
            width = self.linear("dense", width, settings.attention.dense);
        }
        if settings.attention.heads > 0 {
            self.linear("attention.input", width, 3 * width);
            self.linear("attention.output", width, width);
        }
        self.linear("emissions", width, tags);
        if settings.decoder.transitions == TransitionKind::Token {
            self.layer("tables", [width, tags * tags], width, Growth::Tables);
        }
    }
}

pub fn plan(settings: &Settings, lexicon: &Lexicon, tags: usize) -> Vec<Weight> {
    let mut plan = Plan::default();
    if settings.is_neural() {
        plan.network(settings, lexicon, tags);
    }
    if settings.features.window > 0 {
        plan.table("features", lexicon.features.rows(), tags, 0.0);
    }
    if settings.decoder.kind == Output::Crf {
        plan.add("crf.moves", [tags + 1, tags + 1], 0.0, Growth::Moves);
    }
    plan.0
}

pub fn char_lm(Sizes { size, hidden }: Sizes, characters: usize) -> Vec<Weight> {
    let mut plan = Plan::default();
    plan.table("char_lm", characters + 1, size, 1.0);
    plan.lstm("char_lm.lstm", size, hidden, 2 * hidden);
    for direction in ["forward", "backward"] {
        plan.linear(&format!("char_lm.{direction}"), hidden, characters + 2);
    }
    plan.0
}
