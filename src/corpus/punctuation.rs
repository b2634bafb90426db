//! Tokens that end sentences.

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};
use unicode_segmentation::UnicodeSegmentation;

/// Whether a token is made of full stops, question marks or exclamation marks, in any script.
#[inline]
pub fn is_final_punctuation(word: &str) -> bool {
    word.chars().all(|character| match character {
        '.' | '!' | '?' | '\u{6d4}' | '\u{61f}' | '\u{f0d}' => true,
        _ if character.is_ascii()
            || is_letter_quickly(character)
            || character.is_alphanumeric() =>
        {
            false
        }
        // Unicode's sentence boundaries know the terminators of the other scripts.
        _ => {
            character.general_category() == GeneralCategory::OtherPunctuation
                && format!("a{character} A").split_sentence_bounds().count() > 1
        }
    })
}

/// Latin, Greek, Cyrillic and the basic Arabic letters, without a look-up.
#[inline]
fn is_letter_quickly(character: char) -> bool {
    matches!(character, '\u{c0}'..='\u{52f}' | '\u{620}'..='\u{6d3}' | '\u{1e00}'..='\u{1eff}')
}

/// Whether a token is a closing bracket or quotation mark, which stays with the sentence before it.
pub fn is_closing(word: &str) -> bool {
    let closes = |character: char| {
        matches!(
            character.general_category(),
            GeneralCategory::ClosePunctuation | GeneralCategory::FinalPunctuation
        )
    };
    word == "''" || word.chars().all(closes)
}
