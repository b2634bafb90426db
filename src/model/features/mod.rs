//! Sparse features. Each is a row of a table of scores, and a token's emissions are the sum of its
//! rows.
//!
//! An *attribute* is a named fact about a token, such as `s:ing`. One whose name starts with a
//! capital is also seen by the token's neighbours, and has a row for each place in the window. Any
//! other has one row. Only an attribute's hash is kept, whose lowest bit says which of the two it
//! is.

mod lists;

use std::fmt::{Arguments, Write};
use std::ops::Range;

pub use lists::{Clusters, Gazetteer, MATCHES};

use super::archive::{Archive, Contents};
use super::hashed::{HashedVocabulary, Key};
use super::settings::Features as Settings;
use super::{Result, Vocabulary};
use crate::corpus::{Arabic, Sentence};

/// The most words whose attributes an [`Extractor`] remembers.
const MOST_REMEMBERED: usize = 50_000;

#[derive(Clone)]
pub struct Features {
    attributes: HashedVocabulary,
    window: usize,
    /// The first row of each attribute.
    first_rows: Vec<u32>,
    rows: usize,
    gazetteers: Vec<Gazetteer>,
    clusters: Vec<Clusters>,
}

fn is_shared(attribute: &str) -> bool {
    attribute.starts_with(|first: char| first.is_ascii_uppercase())
}

fn cluster_attributes(
    settings: &Settings,
    list: usize,
    path: &str,
    mut visit: impl FnMut(Arguments),
) {
    for &length in &settings.cluster_prefixes {
        visit(format_args!(
            "B{list}/{length}:{}",
            path.get(..length).unwrap_or(path)
        ));
    }
}

/// The attributes that a word has wherever it stands.
fn word_attributes(
    settings: &Settings,
    clusters: &[Clusters],
    word: &str,
    mut visit: impl FnMut(Arguments),
) {
    let lower = word.to_lowercase();
    visit(format_args!("bias"));
    visit(format_args!("W:{lower}"));
    for length in 1..=settings.affixes {
        let starts = word.char_indices().map(|(at, _)| at);
        visit(format_args!(
            "p{length}:{}",
            &word[..starts.clone().nth(length).unwrap_or(word.len())]
        ));
        visit(format_args!(
            "s{length}:{}",
            &word[starts.rev().nth(length - 1).unwrap_or(0)..]
        ));
    }
    if settings.capitals {
        visit(format_args!(
            "Capital:{}",
            word.starts_with(char::is_uppercase)
        ));
        visit(format_args!(
            "upper:{}",
            word.contains(char::is_uppercase) && !word.contains(char::is_lowercase)
        ));
    }
    if settings.punctuation {
        visit(format_args!(
            "punctuation:{}",
            !word.contains(char::is_alphanumeric)
        ));
    }
    for (list, clusters) in clusters.iter().enumerate() {
        if let Some(path) = clusters.path(word, &lower) {
            cluster_attributes(settings, list, path, &mut visit);
        }
    }
}

fn first_word_attribute(is_first: bool) -> String {
    format!("first:{is_first}")
}

fn match_attribute(list: usize, mark: usize) -> String {
    format!("G{list}:{mark}")
}

fn column_attribute<'a>(
    name: &'a mut String,
    sentence: &Sentence,
    token: usize,
    column: usize,
) -> &'a str {
    named(
        name,
        format_args!(
            "K{column}:{}",
            sentence.column(token, column).unwrap_or_default()
        ),
    )
}

/// Formats into a buffer that is used again and again.
fn named<'a>(buffer: &'a mut String, name: Arguments) -> &'a str {
    buffer.clear();
    buffer.write_fmt(name).expect("a string takes any text");
    buffer
}

impl Features {
    /// With no attributes yet.
    pub fn new(
        key: Key,
        settings: &Settings,
        gazetteers: Vec<Gazetteer>,
        clusters: Vec<Clusters>,
    ) -> Features {
        let attributes = HashedVocabulary::new(key);
        Features {
            attributes,
            window: settings.window,
            first_rows: Vec::new(),
            rows: 0,
            gazetteers,
            clusters,
        }
    }

    pub fn read_lists(key: Key, settings: &Settings, arabic: Arabic) -> Result<Features> {
        let gazetteers = settings
            .gazetteers
            .iter()
            .map(|path| Gazetteer::read(path, key, arabic));
        let clusters = settings
            .clusters
            .iter()
            .map(|path| Clusters::read(path, key, arabic));
        Ok(Features::new(
            key,
            settings,
            gazetteers.collect::<Result<_>>()?,
            clusters.collect::<Result<_>>()?,
        ))
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    fn hash(&self, attribute: &str) -> u64 {
        self.attributes.key().hash(attribute) & !1 | u64::from(is_shared(attribute))
    }

    /// How many rows the attribute with this hash has.
    fn height(&self, hash: u64) -> usize {
        if hash & 1 == 1 { self.window } else { 1 }
    }

    pub fn add(&mut self, attribute: &str) {
        let hash = self.hash(attribute);
        if self.window > 0 && self.attributes.add_hash(hash) {
            self.first_rows.push(self.rows as u32);
            self.rows += self.height(hash);
        }
    }

    /// Gives the attributes their rows anew, in the order that they have.
    fn lay_out(&mut self) {
        self.first_rows.clear();
        self.rows = 0;
        for hash in self.attributes.hashes() {
            self.first_rows.push(self.rows as u32);
            self.rows += self.height(hash);
        }
    }

    pub fn sort(&mut self) {
        self.attributes.sort();
        self.lay_out();
    }

    /// For each row, its place in `other`, which must have all of these attributes.
    pub fn rows_in(&self, other: &Features) -> Vec<u32> {
        let first_rows = self
            .attributes
            .numbers_in(&other.attributes)
            .map(|number| other.first_rows[number as usize]);
        let placed = first_rows.zip(self.attributes.hashes());
        placed
            .flat_map(|(first, hash)| first..first + self.height(hash) as u32)
            .collect()
    }

    pub fn learn_columns(&mut self, settings: &Settings, sentence: &Sentence) {
        let mut name = String::new();
        for &column in &settings.columns {
            (0..sentence.len())
                .for_each(|token| self.add(column_attribute(&mut name, sentence, token, column)));
        }
    }

    /// Adds the attributes of `words`, and those that come from places and lists.
    pub fn learn_words<'a>(&mut self, settings: &Settings, words: impl Iterator<Item = &'a str>) {
        if settings.window == 0 {
            return;
        }
        let clusters = std::mem::take(&mut self.clusters);
        let mut name = String::new();
        for word in words {
            word_attributes(settings, &clusters, word, |attribute| {
                self.add(named(&mut name, attribute))
            });
        }
        for (list, path) in clusters
            .iter()
            .enumerate()
            .flat_map(|(list, clusters)| clusters.paths().map(move |path| (list, path)))
        {
            cluster_attributes(settings, list, path, |attribute| {
                self.add(named(&mut name, attribute))
            });
        }
        self.clusters = clusters;
        let matches = (0..self.gazetteers.len() * MATCHES)
            .map(|at| match_attribute(at / MATCHES, at % MATCHES));
        for attribute in matches.chain(
            [false, true]
                .map(first_word_attribute)
                .into_iter()
                .filter(|_| settings.first_word),
        ) {
            self.add(&attribute);
        }
    }

    fn first_row(&self, attribute: &str) -> Option<u32> {
        Some(self.first_rows[self.attributes.find_hash(self.hash(attribute))? as usize])
    }

    /// Whether `word` was in the training data, in any letter case.
    pub fn knows(&self, word: &str) -> bool {
        !self.rows_of_word(word).is_empty()
    }

    /// The rows of the attribute that is `word` itself.
    pub fn rows_of_word(&self, word: &str) -> Range<usize> {
        let first = (self.rows > 0)
            .then(|| self.first_row(&format!("W:{}", word.to_lowercase())))
            .flatten();
        first.map_or(0..0, |first| first as usize..first as usize + self.window)
    }

    pub fn gazetteers(&self) -> usize {
        self.gazetteers.len()
    }

    /// For each token: 0, or a number for the first gazetteer that has it and its place in the
    /// entry.
    pub fn gazetteer_classes(&self, sentence: &Sentence) -> Vec<u32> {
        let mut marks = Vec::new();
        self.gazetteers
            .iter()
            .for_each(|gazetteer| gazetteer.mark(sentence, &mut marks));
        let class = |token: usize| {
            let mut of_token = marks[token..].iter().step_by(sentence.len()).zip(0..);
            of_token
                .find(|(mark, _)| **mark > 0)
                .map_or(0, |(&mark, list)| list * MATCHES as u32 + u32::from(mark))
        };
        (0..sentence.len()).map(class).collect()
    }

    pub fn store(&self, contents: &mut Contents) {
        contents.add_hashed("hashes.features", &self.attributes);
        self.gazetteers
            .iter()
            .enumerate()
            .for_each(|(number, gazetteer)| gazetteer.store(contents, number));
        self.clusters
            .iter()
            .enumerate()
            .for_each(|(number, clusters)| clusters.store(contents, number));
    }

    pub fn load(archive: &Archive, key: Key, settings: &Settings) -> Result<Features> {
        let gazetteers =
            (0..settings.gazetteers.len()).map(|number| Gazetteer::load(archive, key, number));
        let clusters =
            (0..settings.clusters.len()).map(|number| Clusters::load(archive, key, number));
        let mut features = Features::new(
            key,
            settings,
            gazetteers.collect::<Result<_>>()?,
            clusters.collect::<Result<_>>()?,
        );
        features.attributes = archive.hashed("hashes.features", key)?;
        features.lay_out();
        Ok(features)
    }
}

/// Finds the rows of tokens, for one model. It remembers the attributes of words, most of which are
/// repeats.
#[derive(Default)]
pub struct Extractor {
    words: Vocabulary,
    /// For each remembered word, where its own attributes and its shared ones are in `remembered`.
    places: Vec<[Range<usize>; 2]>,
    remembered: Vec<u32>,
    name: String,
    /// The first rows of the shared attributes of a sentence's tokens, and where each token's
    /// begin.
    shared: Vec<u32>,
    shared_starts: Vec<usize>,
    numbers: Vec<usize>,
    marks: Vec<u8>,
    /// The rows of the attributes that do not depend on words: not first, first, then each
    /// gazetteer's matches.
    fixed: Vec<Option<u32>>,
}

impl Extractor {
    fn remember(&mut self, features: &Features, settings: &Settings, word: &str) -> usize {
        let number = self.words.add(word) as usize;
        if number == self.places.len() {
            let start = self.remembered.len();
            let mut shared = Vec::new();
            word_attributes(settings, &features.clusters, word, |attribute| {
                let attribute = named(&mut self.name, attribute);
                if is_shared(attribute) {
                    &mut shared
                } else {
                    &mut self.remembered
                }
                .extend(features.first_row(attribute));
            });
            let middle = self.remembered.len();
            self.remembered.extend(shared);
            self.places
                .push([start..middle, middle..self.remembered.len()]);
        }
        number
    }

    /// Appends the rows of each token to `rows`, and how many it has to `counts`.
    pub fn extract(
        &mut self,
        features: &Features,
        settings: &Settings,
        sentence: &Sentence,
        rows: &mut Vec<u32>,
        counts: &mut Vec<usize>,
    ) {
        if self.words.len() > MOST_REMEMBERED {
            *self = Extractor::default();
        }
        if self.fixed.is_empty() {
            let matches = (0..features.gazetteers() * MATCHES)
                .map(|at| match_attribute(at / MATCHES, at % MATCHES));
            self.fixed.extend(
                [false, true]
                    .map(first_word_attribute)
                    .into_iter()
                    .chain(matches)
                    .map(|name| features.first_row(&name)),
            );
        }
        self.marks.clear();
        features
            .gazetteers
            .iter()
            .for_each(|gazetteer| gazetteer.mark(sentence, &mut self.marks));
        self.numbers.clear();
        self.shared.clear();
        self.shared_starts.clear();
        for (token, word) in sentence.words().enumerate() {
            let number = self.remember(features, settings, word);
            self.numbers.push(number);
            self.shared_starts.push(self.shared.len());
            self.shared.extend(
                self.remembered[self.places[number][1].clone()]
                    .iter()
                    .copied(),
            );
            for &column in &settings.columns {
                self.shared.extend(features.first_row(column_attribute(
                    &mut self.name,
                    sentence,
                    token,
                    column,
                )));
            }
            for list in 0..features.gazetteers() {
                self.shared.extend(
                    self.fixed[2
                        + list * MATCHES
                        + usize::from(self.marks[list * sentence.len() + token])],
                );
            }
        }
        self.shared_starts.push(self.shared.len());

        let reach = settings.window / 2;
        for (token, &number) in self.numbers.iter().enumerate() {
            let start = rows.len();
            rows.extend_from_slice(&self.remembered[self.places[number][0].clone()]);
            rows.extend(self.fixed[usize::from(token == 0)]);
            for near in token.saturating_sub(reach)..sentence.len().min(token + reach + 1) {
                for first in &self.shared[self.shared_starts[near]..self.shared_starts[near + 1]] {
                    rows.push(first + (near + reach - token) as u32);
                }
            }
            counts.push(rows.len() - start);
        }
    }
}
