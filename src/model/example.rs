//! Sentences as a model reads them, and the random choices that training makes about them.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::corpus::{Sentence, Target};
use crate::ops::mix;

/// A sentence as the model reads it.
#[derive(Clone)]
pub struct Example<'a> {
    pub sentence: Cow<'a, Sentence>,
    /// In training: a weight on each tag of each token. No input is made from these.
    pub tags: Vec<Target>,
    /// In training: the sentence's place in the corpus, on which its random choices depend.
    pub number: u32,
    /// How many characters the model takes one by one.
    pub characters: usize,
    /// In training: the type of each word, as the first reader numbered them.
    pub(super) word_types: OnceLock<NumberedTypes>,
}

#[derive(Clone)]
pub(super) struct NumberedTypes {
    pub reader: usize,
    pub numbers: Box<[u32]>,
}

impl<'a> Example<'a> {
    /// Without targets.
    pub fn new(sentence: Cow<'a, Sentence>, number: u32, characters: usize) -> Example<'a> {
        Example {
            sentence,
            tags: Vec::new(),
            number,
            characters,
            word_types: OnceLock::new(),
        }
    }

    pub fn has_soft_targets(&self) -> bool {
        self.tags.iter().any(Target::is_soft)
    }

    pub fn into_owned(self) -> Example<'static> {
        Example {
            sentence: Cow::Owned(self.sentence.into_owned()),
            tags: self.tags,
            number: self.number,
            characters: self.characters,
            word_types: self.word_types,
        }
    }

    /// Cuts `examples` into batches of at most so many sentences and tokens, and 12 characters for
    /// each of those tokens. A sentence that is longer than that has a batch to itself.
    pub fn batches<'b, 'c>(
        examples: &'b [&'c Example<'a>],
        sentences: usize,
        tokens: usize,
    ) -> Vec<&'b [&'c Example<'a>]> {
        let mut rest = examples;
        let mut batches = Vec::new();
        while !rest.is_empty() {
            let mut sums = (0, 0);
            let fitting = rest.iter().take(sentences).take_while(|example| {
                sums = (sums.0 + example.sentence.len(), sums.1 + example.characters);
                sums.0 <= tokens && sums.1 <= 12 * tokens
            });
            batches.extend(rest.split_off(..fitting.count().max(1)));
        }
        batches
    }
}

/// The source of a training step's random choices. They depend on nothing but the seed, the step
/// and the sentence.
#[derive(Clone, Copy)]
pub struct Noise<'a> {
    pub step_key: u32,
    /// For each row of the word table, how often it is replaced by the unknown word's.
    pub hiding: &'a [f32],
}

impl<'a> Noise<'a> {
    pub fn new(seed: u64, step: u64, hiding: &'a [f32]) -> Noise<'a> {
        let words = [seed >> 32, seed, step >> 32, step];
        Noise {
            step_key: words
                .into_iter()
                .fold(1, |key, word| mix(key).wrapping_add(word as u32)),
            hiding,
        }
    }

    pub(super) fn key(&self, example: &Example, place: usize) -> u32 {
        mix(mix(mix(self.step_key).wrapping_add(example.number)).wrapping_add(place as u32))
    }
}

/// Each token of each example, as the example and the token's place in it.
pub(super) fn tokens<'a>(
    examples: &'a [&'a Example],
) -> impl Iterator<Item = (&'a Example<'a>, usize)> + Clone {
    examples
        .iter()
        .flat_map(|&example| (0..example.sentence.len()).map(move |token| (example, token)))
}
