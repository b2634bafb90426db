//! Self-contained pages. They run no script and load nothing, and users' text in them is escaped.

mod evaluation;

use std::fmt::Write;
use std::ops::Range;

pub use evaluation::evaluation;
use html_escape::{encode_double_quoted_attribute, encode_text};
use unicode_script::Script;

use crate::model::scripts;
use crate::tag::Tagged;

const PAGE_STYLE: &str = include_str!("page.css");
/// Safe to put in someone else's page.
const SENTENCE_STYLE: &str = include_str!("sentence.css");
pub const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'";
pub const PAGE_END: &str = "</body>\n</html>\n";

/// Everything up to the first content.
pub fn page_start(title: &str) -> String {
    let metadata = format!(
        "<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">"
    );
    format!(
        "<!DOCTYPE html>\n<html>\n<head>\n{metadata}\n<title>{}</title>\n<style>\n{PAGE_STYLE}{SENTENCE_STYLE}</style>\n</head>\n<body>\n",
        encode_text(title)
    )
}

/// The direction of most letters. A browser would go by the first, and get a sentence wrong that
/// opens with a name.
pub fn direction(text: &str) -> &'static str {
    let leftwards = [
        Script::Arabic,
        Script::Hebrew,
        Script::Syriac,
        Script::Thaana,
        Script::Nko,
        Script::Adlam,
    ]
    .map(Script::full_name);
    if scripts(text)
        .map(|script| if leftwards.contains(&script) { 1 } else { -1 })
        .sum::<i64>()
        > 0
    {
        "rtl"
    } else {
        "ltr"
    }
}

/// A number that tells labels apart by colour, the same on every page.
pub fn hue(label: &str) -> u32 {
    match label {
        "PER" => 210,
        "LOC" => 120,
        "ORG" => 30,
        "MISC" => 300,
        _ => crc32fast::hash(label.as_bytes()) % 360,
    }
}

/// A stretch of a sentence with a label.
pub struct Mark<'a> {
    /// Bytes of the sentence.
    pub bytes: Range<usize>,
    pub label: &'a str,
    pub probability: Option<f64>,
}

/// A sentence's entities; or with plain tags, each of its tokens.
pub fn marks(tagged: &Tagged, is_plain: bool) -> Vec<Mark<'_>> {
    let edges: Vec<usize> = tagged
        .text
        .char_indices()
        .map(|(at, _)| at)
        .chain([tagged.text.len()])
        .collect();
    let byte = |offset: usize| edges.get(offset.wrapping_sub(tagged.start)).copied();
    let mark = |start, end, label, probability| {
        Some(Mark {
            bytes: byte(start)?..byte(end)?,
            label,
            probability: Some(probability),
        })
    };
    if is_plain {
        let tokens = tagged
            .offsets
            .iter()
            .zip(&tagged.tags)
            .zip(&tagged.probabilities);
        return tokens
            .filter_map(|((&[start, end], tag), &probability)| {
                mark(start, end, tag.as_str(), probability)
            })
            .collect();
    }
    tagged
        .spans
        .iter()
        .filter_map(|span| mark(span.start, span.end, &span.label, span.probability))
        .collect()
}

/// A paragraph of `text` with `marks`, which are in order.
pub fn sentence(text: &str, marks: &[Mark]) -> String {
    let mut html = format!("<p class=\"nishan\" dir=\"{}\">", direction(text));
    let mut written = 0;
    for Mark {
        bytes,
        label,
        probability,
    } in marks
    {
        let Some((before, own)) = text.get(written..bytes.start).zip(text.get(bytes.clone()))
        else {
            continue;
        };
        let before = encode_text(before);
        let own = encode_text(own);
        let name = encode_double_quoted_attribute(label);
        let title = probability
            .map(|probability| format!(" title=\"{:.1}%\"", 100.0 * probability))
            .unwrap_or_default();
        write!(
            html,
            "{before}<mark data-label=\"{name}\" style=\"--hue:{}\"{title}>{own}</mark>",
            hue(label)
        )
        .expect("a string takes any text");
        written = bytes.end;
    }
    html + &encode_text(&text[written..]) + "</p>\n"
}

/// Sentences with their style, for a notebook or another page.
pub fn fragment(sentences: &[Tagged], is_plain: bool) -> String {
    let paragraphs = sentences
        .iter()
        .map(|tagged| sentence(&tagged.text, &marks(tagged, is_plain)));
    format!(
        "<style>\n{SENTENCE_STYLE}</style>\n{}",
        paragraphs.collect::<String>()
    )
}
