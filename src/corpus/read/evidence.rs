//! Whether input has a token a row. Taking text for rows would lose every word but one on each
//! line, so short or regular lines are not enough: there has to be something in them that text does
//! not have.

use super::layout::{Layout, Row, candidate_lines, cells};
use super::markup::{is_markup, is_metadata};
use crate::corpus::label::is_sure_label;
use crate::corpus::punctuation::is_final_punctuation;
use crate::corpus::{ReadOptions, Separator, Splitting, tokenize};

/// The parts of speech of Universal Dependencies and of the Penn Treebank.
const PARTS_OF_SPEECH: &[&str] = &[
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN",
    "PUNCT", "SCONJ", "SYM", "VERB", "CC", "CD", "DT", "EX", "FW", "IN", "JJ", "JJR", "JJS", "MD",
    "NN", "NNP", "NNPS", "NNS", "PDT", "POS", "PRP", "PRP$", "RB", "RBR", "RBS", "RP", "TO", "UH",
    "VB", "VBD", "VBG", "VBN", "VBP", "VBZ", "WDT", "WP", "WRB",
];
/// Tokens have fewer characters than this on average, and lines of text have more.
const LONGEST_MEAN_TOKEN: usize = 12;

/// `sample` is whole lines that end in `\n`.
pub fn has_token_rows(sample: &str, options: &ReadOptions) -> bool {
    let Ok(Some(layout)) = Layout::detect(sample, None, options) else {
        return false;
    };
    let lines = candidate_lines(sample)
        .into_iter()
        .filter(|&(number, _)| number >= layout.skip);
    let rows: Vec<Row> = lines
        .map(|(_, line)| cells(layout.dialect, line))
        .filter(|row| !row.is_empty())
        .collect();
    let columns = &layout.columns;
    let separator = layout.dialect.separator;
    if rows.len() < 2 && separator != Separator::Tab {
        return false;
    }
    let words: Vec<&str> = rows
        .iter()
        .filter_map(|row| Some(&**row.get(columns.word)?))
        .collect();
    let are_short = words.iter().map(|word| word.chars().count()).sum::<usize>()
        < LONGEST_MEAN_TOKEN * words.len();
    let has_lone_stop = are_short
        && words
            .iter()
            .any(|word| !word.is_empty() && is_final_punctuation(word));
    if columns.width == 1 {
        return has_lone_stop || is_word_list(sample);
    }

    let most_rows = |holds: &dyn Fn(&Row) -> bool| {
        10 * rows.iter().filter(|row| holds(row)).count() >= 7 * rows.len()
    };
    let is_tag = |cell: &str| options.known_tags.iter().any(|tag| tag == cell);
    let is_named = |cell: &str| {
        PARTS_OF_SPEECH.contains(&cell) || (is_tag(cell) && cell.contains(char::is_alphabetic))
    };
    let is_spelled = |cell: &str| {
        columns
            .spelling
            .as_ref()
            .is_some_and(|spelling| spelling.parse(cell).is_some())
    };
    let is_label = |cell: &str| is_named(cell) || is_spelled(cell) || is_sure_label(cell);
    // "plan B" and "send e-mail" end in what could be labels, so one at least has to be
    // unmistakable.
    let is_unmistakable = |cell: &str| {
        is_named(cell) || (is_sure_label(cell) && cell.starts_with(char::is_uppercase))
    };
    let has_labels = |column: usize| {
        most_rows(&|row| row.len() == columns.width && is_label(&row[column]))
            && rows
                .iter()
                .any(|row| row.get(column).is_some_and(|cell| is_unmistakable(cell)))
    };
    // Between spaces, "price tag" is as likely to be text.
    let has_header = !layout.header.is_empty() && are_short && separator != Separator::Space;
    columns.conllu
        || has_header
        || (has_lone_stop && most_rows(&|row| row.len() == columns.width))
        || (0..columns.width)
            .filter(|&column| column != columns.word)
            .any(has_labels)
}

/// Whether no line has a space, and nearly all would be one word in running text too.
fn is_word_list(sample: &str) -> bool {
    let lines = sample
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !is_markup(line) && !is_metadata(line));
    let words = lines
        .clone()
        .filter(|line| tokenize(line, Splitting::Raw).flatten().count() == 1);
    !lines.clone().any(|line| line.contains(char::is_whitespace))
        && 10 * words.count() >= 8 * lines.count()
}
