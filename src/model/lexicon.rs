//! What a model knows by name: words, characters, column values and sparse features.
//!
//! People share models whose training text they may not share. So all but single characters are
//! known by their hashes, and everything is numbered in an order that does not follow the text.

use std::borrow::Cow;

use super::Result;
use super::archive::{Archive, Contents};
use super::features::Features;
use super::hashed::{HashedVocabulary, Key};
use super::pretrained::{Pretrained, WordVectors};
use super::settings::{LanguageModel, Settings, Unit};
use super::text_profile::TextProfile;
use super::vocabulary::{SPACE, Vocabulary, characters};
use crate::corpus::{Arabic, Sentence};

#[derive(Clone)]
pub struct Lexicon {
    pub words: HashedVocabulary,
    pub characters: Vocabulary,
    /// One for each of [`Settings::embedded_columns`].
    pub columns: Vec<HashedVocabulary>,
    /// The words that the language model predicts.
    pub predicted: HashedVocabulary,
    pub features: Features,
    pub pretrained: Pretrained,
    pub text_profile: TextProfile,
}

impl Settings {
    /// The form under which a word is embedded.
    pub(crate) fn word_key<'a>(&self, word: &'a str) -> Cow<'a, str> {
        if self.words.lowercase && word.chars().any(char::is_uppercase) {
            word.to_lowercase().into()
        } else {
            word.into()
        }
    }

    /// The sentence as the model reads it: normalised, and for [`Unit::Character`] a token for each
    /// character and space.
    pub(crate) fn view<'a>(&self, sentence: &'a Sentence) -> Cow<'a, Sentence> {
        let normalised = self.normalised(sentence);
        match self.words.unit {
            Unit::Word => normalised,
            Unit::Character => Cow::Owned(Sentence::from_words(
                normalised
                    .words()
                    .flat_map(|word| [SPACE].into_iter().chain(characters(word)))
                    .skip(1),
            )),
        }
    }

    pub(crate) fn normalised<'a>(&self, sentence: &'a Sentence) -> Cow<'a, Sentence> {
        match self.words.arabic {
            Arabic::Keep => Cow::Borrowed(sentence),
            arabic => sentence.with_words(|word| arabic.apply(word)),
        }
    }
}

impl Lexicon {
    /// Holds what the files of `settings` say, and nothing of the training data yet.
    pub fn new(settings: &Settings, key: Key) -> Result<Lexicon> {
        Ok(Lexicon {
            words: HashedVocabulary::new(key),
            characters: Vocabulary::default(),
            columns: vec![HashedVocabulary::new(key); settings.embedded_columns().len()],
            predicted: HashedVocabulary::new(key),
            features: Features::read_lists(key, &settings.features, settings.words.arabic)?,
            pretrained: Pretrained::read_files(settings, key)?,
            text_profile: TextProfile::default(),
        })
    }

    /// Adds what is new in `sentences`, which changes the numbers of what was known.
    pub fn extend(&mut self, settings: &Settings, sentences: &[Sentence]) {
        let mut seen = Vocabulary::default();
        let mut counts = Vec::new();
        let columns = settings.embedded_columns();
        for sentence in sentences.iter().map(|sentence| settings.view(sentence)) {
            for (token, word) in sentence.words().enumerate() {
                let number = seen.add(word) as usize;
                counts.resize(seen.len(), 0);
                counts[number] += 1;
                for (values, &column) in self.columns.iter_mut().zip(&columns) {
                    values.add(sentence.column(token, column).unwrap_or_default());
                }
            }
            self.features.learn_columns(&settings.features, &sentence);
        }
        if settings.has_characters() {
            self.characters.add(SPACE);
        }
        self.text_profile
            .learn(seen.iter().zip(counts.iter().copied()));
        for word in seen.iter() {
            if settings.has_word_table() {
                self.words.add(&settings.word_key(word));
            }
            for character in characters(word).filter(|_| settings.has_characters()) {
                self.characters.add(character);
            }
        }
        if settings.has_language_model() {
            let LanguageModel {
                least_count,
                most_words,
                ..
            } = settings.language_model;
            let mut frequent: Vec<_> = seen
                .iter()
                .zip(counts)
                .filter(|&(_, count)| count >= least_count)
                .collect();
            frequent.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            frequent.truncate(if most_words > 0 {
                most_words
            } else {
                usize::MAX
            });
            frequent
                .iter()
                .for_each(|(word, _)| _ = self.predicted.add(word));
        }
        self.features.learn_words(&settings.features, seen.iter());
        self.sort();
    }

    /// In the table of word embeddings.
    pub fn word_row(&self, settings: &Settings, word: &str) -> u32 {
        self.words.row(&settings.word_key(word))
    }

    pub fn sort(&mut self) {
        self.words.sort();
        self.characters
            .sort_from(self.text_profile.pretrained_characters);
        self.columns.iter_mut().for_each(HashedVocabulary::sort);
        self.predicted.sort();
        self.features.sort();
    }

    pub fn store<'a>(&'a self, contents: &mut Contents<'a>) {
        contents.add_json("habits", &self.text_profile);
        contents.add_json("key", &self.words.key());
        self.pretrained.store(contents);
        contents.add_hashed("hashes.words", &self.words);
        contents.add_vocabulary("vocabulary.characters", &self.characters);
        contents.add_hashed("hashes.predicted", &self.predicted);
        for (number, values) in self.columns.iter().enumerate() {
            contents.add_hashed(format!("hashes.column.{number}"), values);
        }
        self.features.store(contents);
    }

    pub fn load(archive: &Archive, settings: &Settings) -> Result<Lexicon> {
        let key = archive.json("key")?;
        let columns = 0..settings.embedded_columns().len();
        let columns = columns.map(|number| archive.hashed(&format!("hashes.column.{number}"), key));
        let vectors = || WordVectors::load(archive, archive.hashed(WordVectors::WORDS, key)?);
        Ok(Lexicon {
            words: archive.hashed("hashes.words", key)?,
            characters: archive.vocabulary("vocabulary.characters")?,
            columns: columns.collect::<Result<_>>()?,
            predicted: archive.hashed("hashes.predicted", key)?,
            pretrained: Pretrained::load(archive, settings, vectors)?,
            text_profile: archive.json("habits")?,
            features: Features::load(archive, key, &settings.features)?,
        })
    }
}
