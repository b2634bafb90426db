//! Word segmentation as tagging: each syllable is a token, and each word is a span of them.

use super::{Corpus, JOINER, Sentence};

/// The one entity type of a segmenter.
pub const WORD: &str = "WORD";

/// The parts of `word` between joiners and spaces. A word that has none, such as `_`, is its own.
pub fn syllables(word: &str) -> Vec<&str> {
    let parts: Vec<&str> = word
        .split([JOINER, ' '])
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() { vec![word] } else { parts }
}

impl Corpus {
    /// The corpus that teaches a tagger how this one's words are made of syllables.
    pub fn for_segmenting(&self) -> Corpus {
        let begin = format!("B-{WORD}");
        let inside = format!("I-{WORD}");
        let sentence = |sentence: &Sentence| {
            let parts = sentence
                .words()
                .flat_map(|word| syllables(word).into_iter().enumerate());
            let (words, labels): (Vec<_>, Vec<_>) = parts
                .map(|(place, part)| (part, if place == 0 { &begin } else { &inside }))
                .unzip();
            Sentence::labelled(words, labels).placed(sentence.place())
        };
        Corpus::from_sentences(self.sentences.iter().map(sentence).collect())
    }
}
