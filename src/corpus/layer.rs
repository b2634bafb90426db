//! Named layers of spans.

use serde::Deserialize;

use super::Span;

/// The layer of spans that tagging must make entities of.
pub const FORCE: &str = "force";
/// The layer of spans that tagging must keep entities out of.
pub const FORBID: &str = "forbid";

/// The code points `start..end` of a text's string.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct CharSpan {
    pub start: usize,
    pub end: usize,
    /// An entity type or a plain tag. `None` leaves it open.
    pub label: Option<String>,
}

/// One kind of annotation, such as entities or parts of speech. Its spans may nest and overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    pub name: String,
    pub spans: Vec<CharSpan>,
}

impl Layer {
    /// The layer of some spans of tokens, where `offsets` has each token's code points.
    pub(super) fn of_tokens<'a>(
        name: String,
        offsets: &[[usize; 2]],
        spans: impl Iterator<Item = Span<Option<&'a str>>>,
    ) -> Self {
        let in_characters = |span: Span<Option<&str>>| CharSpan {
            start: offsets[span.start][0],
            end: offsets[span.end - 1][1],
            label: span.kind.map(str::to_owned),
        };
        let mut spans: Vec<CharSpan> = spans.map(in_characters).collect();
        spans.sort_by_key(|span| span.start);
        Self { name, spans }
    }
}
