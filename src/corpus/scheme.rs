//! Tag schemes: from labels to spans, and back.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::{Label, Role, Sentence};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Io,
    Iob1,
    #[value(alias = "bio")]
    Iob2,
    #[value(alias = "iobes")]
    Bioes,
    #[value(alias = "biluo")]
    Bilou,
    Bmes,
    /// A tag for each token, such as its part of speech
    Plain,
}

/// The tokens `start..end`, and their entity type by name or by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span<Kind> {
    pub start: usize,
    pub end: usize,
    pub kind: Kind,
}

/// The entities among `len` labels, by conlleval's rule, under which every sequence has a reading.
pub fn spans<Kind: Copy + PartialEq>(
    len: usize,
    label: impl Fn(usize) -> Label<Kind>,
) -> impl Iterator<Item = Span<Kind>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let mut start = end;
        while start < len && label(start).role == Role::Outside {
            start += 1;
        }
        let mut last = (start < len).then(|| label(start))?;
        end = start + 1;
        while let Some(next) = (end < len).then(|| label(end)).filter(|next| next.continues(&last)) {
            (last, end) = (next, end + 1);
        }
        Some(Span { start, end, kind: last.kind })
    })
}

impl Scheme {
    /// The scheme that most entities in `sentences` follow.
    pub fn detect(sentences: &[Sentence]) -> Self {
        let (mut entities, mut closed, mut open_with_inside, mut open_with_begin) = (0, 0, 0, 0);
        let mut letters = [0usize; 256];
        for sentence in sentences {
            if sentence.is_plain() {
                return Self::Plain;
            }
            let letter = |i| sentence.letter(i);
            for (span, adjacent) in with_adjacency(sentence.spans()) {
                (span.start..span.end).for_each(|i| letters[usize::from(letter(i))] += 1);
                // Before an unlabelled word, no scheme need close an entity.
                entities += usize::from(!sentence.open_sides(&span).1);
                closed += usize::from(!Role::of(letter(span.end - 1)).is_open());
                let follows_unlabelled = span.start > 0 && sentence.label(span.start - 1).is_none();
                open_with_inside += usize::from(letter(span.start) == b'I' && !follows_unlabelled);
                open_with_begin += usize::from(letter(span.start) == b'B' && !adjacent);
            }
        }
        let count = |letter: u8| letters[usize::from(letter)];
        match () {
            () if closed * 2 > entities && count(b'L') + count(b'U') > count(b'E') + count(b'S') => Self::Bilou,
            () if closed * 2 > entities && count(b'M') > count(b'I') => Self::Bmes,
            () if closed * 2 > entities => Self::Bioes,
            () if open_with_begin >= open_with_inside => Self::Iob2,
            () if count(b'B') == 0 => Self::Io,
            () => Self::Iob1,
        }
    }

    /// The role that this scheme gives token `i` of `span`. `adjacent`: an entity of the same type ends at its start.
    #[inline]
    pub fn role<Kind>(self, span: &Span<Kind>, i: usize, adjacent: bool) -> Role {
        match (i == span.start, i + 1 == span.end && self.marks_ends()) {
            (true, true) => Role::Single,
            (false, true) => Role::End,
            (true, false) if self.marks_starts() || (self == Self::Iob1 && adjacent) => Role::Begin,
            _ => Role::Inside,
        }
    }

    /// The letter that this scheme has for `role`.
    pub fn letter(self, role: Role) -> u8 {
        let letters = match self {
            Self::Bilou => b"BILUO",
            Self::Bmes => b"BMESO",
            _ => b"BIESO",
        };
        letters[role as usize]
    }

    /// Whether every entity's first token says that it is the first.
    #[inline]
    pub fn marks_starts(self) -> bool {
        self == Self::Iob2 || self.marks_ends()
    }

    /// Whether every entity's last token says that it is the last.
    #[inline]
    pub fn marks_ends(self) -> bool {
        matches!(self, Self::Bioes | Self::Bilou | Self::Bmes)
    }

    /// Whether the tokens of `span` have the roles that this scheme gives them.
    pub fn is_well_formed<Kind>(self, span: &Span<Kind>, adjacent: bool, role: impl Fn(usize) -> Role) -> bool {
        (span.start..span.end).all(|i| role(i) == self.role(span, i, adjacent))
    }
}

/// Pairs each span with whether one of the same type ends where it starts.
pub fn with_adjacency<Kind: Copy + PartialEq>(
    spans: impl Iterator<Item = Span<Kind>>,
) -> impl Iterator<Item = (Span<Kind>, bool)> {
    let mut previous = None;
    spans.map(move |span| (span, previous.replace((span.end, span.kind)) == Some((span.start, span.kind))))
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain => f.write_str("plain tags"),
            scheme => f.write_str(&format!("{scheme:?}").to_uppercase()),
        }
    }
}
