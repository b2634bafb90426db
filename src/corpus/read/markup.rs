//! Lines that are not tokens, and tokens that end sentences.

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};
use unicode_segmentation::UnicodeSegmentation;

use crate::corpus::label::is_sure_label;

const ELEMENTS: [&str; 8] = ["s", "p", "doc", "document", "text", "title", "editor", "?xml"];

/// Whether a line marks a document or a sentence: `-DOCSTART-`, `<s>`, `<title>…</title>`.
/// Any other line that starts with `<`, and any with a label after it, is a token.
#[inline(always)]
pub fn is_markup(line: &str) -> bool {
    line.starts_with("-DOCSTART-") || (line.starts_with('<') && is_element(line))
}

fn is_element(line: &str) -> bool {
    let name = line[1..].trim_start_matches('/').split(['>', ' ']).next().unwrap_or("");
    let line = line.trim_end_matches([' ', '\t']).trim_end_matches([',', ';']);
    let is_heading = matches!(name, "title" | "editor") && line.split(' ').count() > 2 && !line.ends_with(" O");
    ELEMENTS.iter().any(|element| name.eq_ignore_ascii_case(element))
        && !line.contains('\t')
        && (line.ends_with('>') || is_heading)
}

/// Whether a line is a comment such as `# sent_id = 7` or `# Source: news`, which no row looks like.
#[inline]
pub fn is_metadata(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("# ") else { return false };
    let has_key =
        rest.split_once(['=', ':']).is_some_and(|(key, _)| key.starts_with(char::is_alphabetic) && !key.contains('-'));
    let ends_in_label = || rest.rsplit([' ', ',', ';']).next().is_some_and(is_sure_label);
    has_key && !rest.contains('\t') && (rest.contains(" =") || !ends_in_label())
}

/// Whether a token is made of full stops, question marks or exclamation marks, in any script.
#[inline]
pub fn is_final_punctuation(word: &str) -> bool {
    word.chars().all(|character| match character {
        '.' | '!' | '?' | '\u{6d4}' | '\u{61f}' | '\u{f0d}' => true,
        _ if character.is_ascii() || is_letter_quickly(character) || character.is_alphanumeric() => false,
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
        matches!(character.general_category(), GeneralCategory::ClosePunctuation | GeneralCategory::FinalPunctuation)
    };
    word == "''" || word.chars().all(closes)
}
