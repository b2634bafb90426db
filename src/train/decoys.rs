//! Sentences whose entities are replaced by made-up words, for an old model to label.
//!
//! Where every name in the data is of a new type, a network learns that every name is, and the new
//! type takes the entities of the old ones. Decoys are names that are not of the new type. Half are
//! random letters, and half differ from the real name in one letter, so that looking like a name is
//! no sign of the type either.

use crate::corpus::{Sentence, normalize};

/// Up to `count` decoys, two for a sentence, with no entity labelled in them.
pub fn decoys(sentences: &[Sentence], count: usize, seed: u64) -> Vec<Sentence> {
    let mut random = fastrand::Rng::with_seed(seed);
    let has_letters = |sentence: &Sentence, tokens: std::ops::Range<usize>| {
        tokens
            .into_iter()
            .any(|token| sentence.word(token).contains(char::is_alphabetic))
    };
    // A number cannot be made up letter by letter.
    let is_suitable = |sentence: &&Sentence| {
        sentence.spans().next().is_some()
            && sentence
                .spans()
                .all(|span| has_letters(sentence, span.start..span.end))
    };
    let mut chosen: Vec<&Sentence> = sentences.iter().filter(is_suitable).collect();
    random.shuffle(&mut chosen);
    chosen.truncate(count / 2);
    let characters = chosen
        .iter()
        .flat_map(|sentence| sentence.words())
        .flat_map(str::chars);
    let letters: Vec<char> = characters
        .filter(|character| character.is_alphabetic())
        .collect();
    let mut decoys = Vec::new();
    for sentence in chosen {
        for changes in [1, usize::MAX] {
            decoys.push(
                sentence
                    .with_entities_disguised(|word| made_up(word, changes, &letters, &mut random)),
            );
        }
    }
    decoys
}

/// `word` with up to `changes` of its letters drawn anew from `letters`, each in the case that it
/// had.
fn made_up(word: &str, changes: usize, letters: &[char], random: &mut fastrand::Rng) -> String {
    let mut characters: Vec<char> = word.chars().collect();
    let mut places: Vec<usize> = (0..characters.len())
        .filter(|&at| characters[at].is_alphabetic())
        .collect();
    random.shuffle(&mut places);
    for at in places.into_iter().take(changes) {
        let old = characters[at];
        let in_case = |letter: &char| match old.is_uppercase() {
            true => letter.to_uppercase().next(),
            false => letter.to_lowercase().next(),
        };
        let (before, after) = letters.split_at(random.usize(..letters.len()));
        characters[at] = after
            .iter()
            .chain(before)
            .filter_map(in_case)
            .find(|&letter| letter != old)
            .unwrap_or(old);
    }
    normalize(&String::from_iter(characters)).into_owned()
}
