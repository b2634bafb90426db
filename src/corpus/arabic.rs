//! Optional normalisation of Arabic script.
//!
//! It undoes only how text was typeset. Letters that other normalisers merge stay apart, since
//! Sindhi and Urdu tell words apart by them: ڪ and ک, ي and ی and ے, ه and ھ and ہ, ا and آ, and
//! Sindhi's own ۽ and ۾.

use std::borrow::Cow;
use std::iter::once;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

const TATWEEL: char = '\u{640}';

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Arabic {
    /// Leave the text as it is
    #[default]
    Keep,
    /// Turn presentation forms into letters, and drop tatweel
    Forms,
    /// Drop vowel marks too
    Bare,
}

fn is_presentation_form(character: char) -> bool {
    matches!(character, '\u{fb50}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}')
}

/// Short vowels, nunation, shadda and sukun. Madda and hamza are parts of letters.
fn is_vowel_mark(character: char) -> bool {
    matches!(character, '\u{64b}'..='\u{652}' | '\u{656}'..='\u{658}' | '\u{670}')
}

impl Arabic {
    /// A word that would vanish, such as a row of tatweel, stays as it is.
    pub fn apply(self, word: &str) -> Cow<'_, str> {
        let is_dropped = |character: char| {
            character == TATWEEL || (self == Arabic::Bare && is_vowel_mark(character))
        };
        if self == Arabic::Keep
            || !word.contains(|character| is_dropped(character) || is_presentation_form(character))
        {
            return word.into();
        }
        let mut letters = String::new();
        for character in word.chars() {
            match is_presentation_form(character) {
                // The isolated form of a mark stands for a space and the mark.
                true => letters.extend(once(character).nfkc().skip_while(|&part| part == ' ')),
                false => letters.push(character),
            }
        }
        let kept: String = letters
            .chars()
            .filter(|&character| !is_dropped(character))
            .nfc()
            .collect();
        if kept.is_empty() {
            word.into()
        } else {
            kept.into()
        }
    }
}
