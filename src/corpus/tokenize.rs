//! Splits raw text into sentences of words, each word a range of bytes in the untouched input.
//!
//! Words follow Unicode's word boundaries (UAX #29), rejoined where treebanks keep a token whole:
//! `Covid-19`, `20/10`, `75%`, `...`, `TP._Hồ_Chí_Minh`, addresses and hashtags. A line break
//! always ends a sentence.

use std::ops::Range;

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};
use unicode_segmentation::UnicodeSegmentation;

use super::punctuation::is_final_punctuation;

/// Stands between the syllables of a word, as in labelled Vietnamese.
pub const JOINER: char = '_';

/// How far a text has already been split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Splitting {
    /// Running text, whose sentences and words are still to be found.
    #[default]
    Raw,
    /// A sentence a line, with spaces or tabs between its words. A no-break space is part of a
    /// word.
    Spaces,
}

/// The sentences of `text`, none of them empty. `&text[word]` is the word as it was typed.
pub fn tokenize(text: &str, splitting: Splitting) -> impl Iterator<Item = Vec<Range<usize>>> {
    pieces(text, 0..text.len(), is_line_break).flat_map(move |line| match splitting {
        Splitting::Raw => sentences(text, &words(text, line)),
        Splitting::Spaces => {
            let words: Vec<_> = pieces(text, line, |c| c == ' ' || c.is_ascii_control()).collect();
            if words.is_empty() {
                Vec::new()
            } else {
                vec![words]
            }
        }
    })
}

/// The non-empty stretches of `text[within]` between separators.
fn pieces(
    text: &str,
    within: Range<usize>,
    separates: impl Fn(char) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    text[within]
        .split(separates)
        .filter(|piece| !piece.is_empty())
        .map(move |piece| range_of(piece, text))
}

/// Where `part`, a slice of `text`, lies in it.
fn range_of(part: &str, text: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

fn is_line_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Direction marks, joiners and the like, which mean nothing at the edge of a word.
fn is_invisible(c: char) -> bool {
    !c.is_ascii() && c.general_category() == GeneralCategory::Format
}

/// Latin and Arabic letters, between which Unicode never puts a boundary. Most words hold nothing
/// else.
fn is_plain_letter(c: char) -> bool {
    matches!(c, 'a'..='z' | 'A'..='Z' | 'À'..='Ö' | 'Ø'..='ö' | 'ø'..='ɏ' | '\u{1E00}'..='\u{1EFF}')
        || matches!(c, '\u{620}'..='\u{64A}' | '\u{671}'..='\u{6D3}')
}

fn words(text: &str, line: Range<usize>) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    for run in pieces(text, line, |c| {
        c.is_whitespace() || c.is_control() || c == '\u{200B}'
    }) {
        if text[run.clone()].chars().all(is_plain_letter) {
            words.push(run);
            continue;
        }
        let segments: Vec<&str> = text[run].split_word_bounds().collect();
        let mut rest = segments.as_slice();
        while !rest.is_empty() {
            let (word, after) = rest.split_at(segments_in_word(rest));
            let whole =
                &text[range_of(word[0], text).start..range_of(word[word.len() - 1], text).end];
            let visible = whole.trim_matches(is_invisible);
            if !visible.is_empty() {
                words.push(range_of(visible, text));
            }
            rest = after;
        }
    }
    words
}

/// How many of these segments, which have no space between them, make the first word.
fn segments_in_word(segments: &[&str]) -> usize {
    let is_word = |segment: &str| segment.starts_with(char::is_alphanumeric);
    let mut length = match segments {
        [scheme, ":", "/", "/", ..] if is_word(scheme) => return address_length(segments),
        [host, ..] if host.starts_with("www.") => return address_length(segments),
        ["#" | "@", name, ..] if is_word(name) => 2,
        _ => 1,
    };
    loop {
        let last = segments[length - 1];
        let after_number = last.ends_with(char::is_numeric);
        length += match segments[length..] {
            [next, ..] if next.starts_with('_') && next.len() > 1 => 1,
            [_, next, ..] if next.starts_with('_') && next.len() > 1 && is_word(last) => 2,
            [next, ..] if last.ends_with('_') && is_word(next) => 1,
            ["-" | "‐" | "‑" | "@" | "&", next, ..] if is_word(last) && is_word(next) => 2,
            ["/" | ":", next, ..] if after_number && next.starts_with(char::is_numeric) => 2,
            ["%" | "٪", ..] if after_number => 1,
            [next, ..] if next == last && matches!(next, "." | "!" | "?" | "-" | "۔" | "؟") => 1,
            _ => return length,
        };
    }
}

/// A web address runs to the next space, less any punctuation that follows it.
fn address_length(segments: &[&str]) -> usize {
    let is_inside = |segment: &&str| *segment == "/" || segment.starts_with(char::is_alphanumeric);
    segments
        .iter()
        .rposition(is_inside)
        .map_or(1, |last| last + 1)
}

fn sentences(text: &str, words: &[Range<usize>]) -> Vec<Vec<Range<usize>>> {
    let word = |index: usize| &text[words[index].clone()];
    let touches_previous = |index: usize| words[index - 1].end == words[index].start;
    let mut sentences = Vec::new();
    let mut start = 0;
    let mut next = 0;
    while next < words.len() {
        let stop = next;
        next += 1;
        if !is_stop(word(stop)) {
            continue;
        }
        // A quotation mark may open or close, so it closes only when no space comes before it.
        while next < words.len()
            && (is_stop(word(next))
                || matches!(word(next), ")" | "]" | "}")
                || touches_previous(next)
                    && matches!(word(next), "\"" | "'" | "”" | "’" | "“" | "‘" | "»" | "«"))
        {
            next += 1;
        }
        let abbreviates = word(stop) == "."
            && stop > start
            && touches_previous(stop)
            && (is_abbreviation(word(stop - 1))
                || stop == start + 1 && word(start).chars().all(char::is_numeric));
        let continues = next < words.len()
            && word(next).starts_with(|c: char| c.is_lowercase() || ",;:،؛".contains(c));
        if !abbreviates && !continues {
            sentences.push(words[start..next].to_vec());
            start = next;
        }
    }
    if start < words.len() {
        sentences.push(words[start..].to_vec());
    }
    sentences
}

fn is_stop(word: &str) -> bool {
    let first = word.split_inclusive(|_| true).next().unwrap_or_default();
    (first == "…" || is_final_punctuation(first)) && !word.ends_with(char::is_alphanumeric)
}

/// Initials and titles, whose full stop comes before a name rather than at the end of a sentence.
fn is_abbreviation(word: &str) -> bool {
    const TITLES: [&str; 15] = [
        "Mr", "Mrs", "Ms", "Dr", "Prof", "St", "TP", "Tp", "TX", "TT", "GS", "PGS", "TS", "ThS",
        "BS",
    ];
    let last = word.rsplit('.').next().unwrap_or(word);
    TITLES.contains(&last) || matches!(last.as_bytes(), [b'A'..=b'Z']) || last == "Đ"
}
