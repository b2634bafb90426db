//! What the training text was like, so that tagging can warn of text that is not.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use unicode_script::{Script, UnicodeScript};

use crate::corpus::JOINER;

/// A script that has a smaller share of the letters counts as never seen.
const RAREST_SCRIPT: f64 = 0.002;
/// With a larger share of joined words, raw text needs a segmenter.
const RAREST_JOINED: f64 = 0.03;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TextProfile {
    pub scripts: BTreeSet<String>,
    /// Whether words are often syllables with `_` or spaces between them, and which.
    pub joiner: Option<char>,
    /// How many of the first characters in the vocabulary came with a vector.
    pub pretrained_characters: usize,
}

/// The script of each letter that has one of its own.
pub fn scripts(word: &str) -> impl Iterator<Item = &'static str> {
    let letters = word.chars().filter(|character| character.is_alphabetic());
    let scripts = letters.map(|letter| {
        if letter.is_ascii() {
            Script::Latin
        } else {
            letter.script()
        }
    });
    scripts
        .filter(|script| !matches!(script, Script::Common | Script::Inherited | Script::Unknown))
        .map(Script::full_name)
}

impl TextProfile {
    /// Takes in words with their counts.
    pub fn learn<'a>(&mut self, words: impl Iterator<Item = (&'a str, usize)> + Clone) {
        let mut letters = BTreeMap::new();
        for (word, count) in words.clone() {
            scripts(word).for_each(|script| *letters.entry(script).or_insert(0) += count);
        }
        let least = RAREST_SCRIPT * letters.values().sum::<usize>() as f64;
        self.scripts.extend(
            letters
                .iter()
                .filter(|(_, count)| **count as f64 >= least)
                .map(|(name, _)| name.to_string()),
        );
        let count = |holds: &dyn Fn(&str) -> bool| {
            words
                .clone()
                .filter(|word| holds(word.0))
                .map(|word| word.1)
                .sum::<usize>() as f64
        };
        let is_common = |&joiner: &char| {
            count(&|word| word.trim_matches(joiner).contains(joiner))
                > RAREST_JOINED * count(&|_| true)
        };
        self.joiner = [JOINER, ' '].into_iter().find(is_common).or(self.joiner);
    }
}
