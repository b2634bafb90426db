//! What a model reads of each distinct word, looked up once rather than for each of its tokens.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::example::{Example, NumberedTypes};
use super::lexicon::Lexicon;
use super::settings::Settings;
use super::vocabulary::{Vocabulary, characters};

/// The kinds of capitalisation that are told apart.
pub const CASES: usize = 6;
/// The language model's classes before those of its words: unknown, and the edge of the sentence.
pub const EXTRA_CLASSES: usize = 2;
pub const EDGE_CLASS: u32 = 1;

pub struct WordType {
    /// In the table of word embeddings.
    pub row: u32,
    /// One of [`CASES`].
    pub case: u32,
    /// Among the words that the language model predicts.
    pub class: u32,
    characters: Range<usize>,
}

/// The types of a batch's tokens.
pub struct WordTypes {
    /// Training meets the same words in every epoch, so it keeps them from batch to batch.
    is_training: bool,
    /// Tells its own numbers in an example from those of another reader.
    id: usize,
    words: Vocabulary,
    types: Vec<WordType>,
    /// Rows of the table of characters, for all the types end to end.
    characters: Vec<u32>,
    of_tokens: Vec<u32>,
}

impl WordTypes {
    pub fn new(is_training: bool) -> WordTypes {
        static READERS: AtomicUsize = AtomicUsize::new(0);
        let id = READERS.fetch_add(1, Ordering::Relaxed);
        let words = Vocabulary::default();
        WordTypes {
            is_training,
            id,
            words,
            types: Vec::new(),
            characters: Vec::new(),
            of_tokens: Vec::new(),
        }
    }

    pub fn fill(&mut self, settings: &Settings, lexicon: &Lexicon, examples: &[&Example]) {
        if !self.is_training {
            self.words.clear();
            self.types.clear();
            self.characters.clear();
        }
        self.of_tokens.clear();
        for example in examples {
            if let Some(known) = example
                .word_types
                .get()
                .filter(|known| known.reader == self.id)
            {
                self.of_tokens.extend_from_slice(&known.numbers);
                continue;
            }
            let first = self.of_tokens.len();
            for word in example.sentence.words() {
                let number = self.words.add(word);
                if number as usize == self.types.len() {
                    self.add_type(settings, lexicon, word);
                }
                self.of_tokens.push(number);
            }
            if self.is_training {
                example.word_types.get_or_init(|| NumberedTypes {
                    reader: self.id,
                    numbers: self.of_tokens[first..].into(),
                });
            }
        }
    }

    fn add_type(&mut self, settings: &Settings, lexicon: &Lexicon, word: &str) {
        let first = self.characters.len();
        if settings.has_characters() {
            // The middle of a very long word is left out.
            let longest = settings.characters.longest;
            let length = if word.len() <= longest {
                0
            } else {
                word.chars().count()
            };
            let left_out = longest / 2..length.saturating_sub(longest.div_ceil(2));
            let kept = characters(word)
                .enumerate()
                .filter(|(place, _)| !left_out.contains(place));
            self.characters
                .extend(kept.map(|(_, character)| lexicon.characters.row(character)));
        }
        let predicted = if self.is_training {
            lexicon.predicted.find(word)
        } else {
            None
        };
        self.types.push(WordType {
            row: lexicon.word_row(settings, word),
            case: case(word),
            class: predicted.map_or(0, |number| number + EXTRA_CLASSES as u32),
            characters: first..self.characters.len(),
        });
    }

    /// How many types there are, in this batch or before it.
    pub fn count(&self) -> usize {
        self.types.len()
    }

    /// The number of the type of one of the batch's tokens.
    pub fn number(&self, token: usize) -> usize {
        self.of_tokens[token] as usize
    }

    pub fn of_token(&self, token: usize) -> &WordType {
        &self.types[self.number(token)]
    }

    pub fn of_tokens(&self) -> impl Iterator<Item = &WordType> {
        self.of_tokens
            .iter()
            .map(|&number| &self.types[number as usize])
    }

    pub fn characters(&self, token: usize) -> &[u32] {
        &self.characters[self.of_token(token).characters.clone()]
    }
}

fn case(word: &str) -> u32 {
    match (
        word.contains(char::is_uppercase),
        word.contains(char::is_lowercase),
    ) {
        (true, false) => 0,
        (true, true) if word.starts_with(char::is_uppercase) => 1,
        (true, true) => 2,
        _ if word.contains(char::is_numeric) => 3,
        _ if word.contains(char::is_alphabetic) => 4,
        _ => 5,
    }
}
