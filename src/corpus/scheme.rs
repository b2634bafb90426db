//! Tag schemes: from labels to spans, and back.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Label, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Io,
    Iob1,
    #[cfg_attr(feature = "cli", value(alias = "bio"))]
    Iob2,
    #[cfg_attr(feature = "cli", value(alias = "iobes"))]
    Bioes,
    #[cfg_attr(feature = "cli", value(alias = "biluo"))]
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
        while let Some(next) = (end < len)
            .then(|| label(end))
            .filter(|next| next.continues(&last))
        {
            last = next;
            end += 1;
        }
        Some(Span {
            start,
            end,
            kind: last.kind,
        })
    })
}

impl Scheme {
    /// The role that this scheme gives token `i` of `span`. `adjacent`: an entity of the same type
    /// ends at its start.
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
    pub fn is_well_formed<Kind>(
        self,
        span: &Span<Kind>,
        adjacent: bool,
        role: impl Fn(usize) -> Role,
    ) -> bool {
        (span.start..span.end).all(|i| role(i) == self.role(span, i, adjacent))
    }
}

/// Pairs each span with whether one of the same type ends where it starts.
pub fn with_adjacency<Kind: Copy + PartialEq>(
    spans: impl Iterator<Item = Span<Kind>>,
) -> impl Iterator<Item = (Span<Kind>, bool)> {
    let mut previous = None;
    spans.map(move |span| {
        (
            span,
            previous.replace((span.end, span.kind)) == Some((span.start, span.kind)),
        )
    })
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain => f.write_str("plain tags"),
            scheme => f.write_str(&format!("{scheme:?}").to_uppercase()),
        }
    }
}
