//! How much of a text the pretrained vectors cover.

use super::Model;
use super::settings::named;
use super::vocabulary::characters;
use crate::corpus::Sentence;

/// How many of some tokens have a vector of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    pub covered: usize,
    pub total: usize,
}

impl Model {
    /// The tokens of `sentences` that the pretrained word vectors cover, if the model has any.
    pub fn word_coverage(&self, sentences: &[Sentence]) -> Option<Coverage> {
        let vectors = self.lexicon.pretrained.words.as_ref()?;
        let mut coverage = Coverage {
            covered: 0,
            total: 0,
        };
        for sentence in sentences
            .iter()
            .map(|sentence| self.settings.view(sentence))
        {
            coverage.total += sentence.len();
            coverage.covered += sentence
                .words()
                .filter(|word| vectors.own_vector(word).is_some())
                .count();
        }
        Some(coverage)
    }

    /// The characters of `sentences` that the pretrained character vectors cover, if the model has
    /// any.
    pub fn character_coverage(&self, sentences: &[Sentence]) -> Option<Coverage> {
        let pretrained = self.lexicon.text_profile.pretrained_characters;
        let mut coverage = Coverage {
            covered: 0,
            total: 0,
        };
        named(&self.settings.pretrained.characters)?;
        for sentence in sentences
            .iter()
            .map(|sentence| self.settings.view(sentence))
        {
            for character in sentence.words().flat_map(characters) {
                coverage.total += 1;
                coverage.covered += usize::from(
                    self.lexicon
                        .characters
                        .find(character)
                        .is_some_and(|at| (at as usize) < pretrained),
                );
            }
        }
        Some(coverage)
    }
}
