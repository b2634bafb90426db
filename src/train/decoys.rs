//! Sentences whose entities are replaced by made-up words, for an old model to label.
//!
//! Where every name in the data is of a new type, a network learns that every name is, and the new type takes the
//! entities of the old ones. Decoys are names that are not of the new type.

use crate::corpus::{Sentence, normalize};

/// A decoy for each of up to `count` of `sentences`, with no entity labelled in it.
pub fn decoys(sentences: &[Sentence], count: usize, seed: u64) -> Vec<Sentence> {
    let mut random = fastrand::Rng::with_seed(seed);
    let has_letters = |sentence: &Sentence, tokens: std::ops::Range<usize>| {
        tokens.into_iter().any(|token| sentence.word(token).contains(char::is_alphabetic))
    };
    // A number cannot be made up letter by letter.
    let is_suitable = |sentence: &&Sentence| {
        sentence.spans().next().is_some() && sentence.spans().all(|span| has_letters(sentence, span.start..span.end))
    };
    let mut chosen: Vec<&Sentence> = sentences.iter().filter(is_suitable).collect();
    random.shuffle(&mut chosen);
    chosen.truncate(count);
    let characters = chosen.iter().flat_map(|sentence| sentence.words()).flat_map(str::chars);
    let letters: Vec<char> = characters.filter(|character| character.is_alphabetic()).collect();
    chosen
        .iter()
        .map(|sentence| sentence.with_entities_disguised(|word| made_up(word, &letters, &mut random)))
        .collect()
}

/// `word` with each letter drawn anew from `letters`, in the case that it had.
fn made_up(word: &str, letters: &[char], random: &mut fastrand::Rng) -> String {
    let mut made = String::new();
    for character in word.chars() {
        let drawn = if character.is_alphabetic() { letters[random.usize(..letters.len())] } else { character };
        match character.is_uppercase() {
            true => made.extend(drawn.to_uppercase().take(1)),
            false => made.extend(drawn.to_lowercase().take(1)),
        }
    }
    normalize(&made).into_owned()
}
