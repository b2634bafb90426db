//! The spans that a document forces or forbids. Its sentences share one list of them, in which each
//! finds its own.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::corpus::{CharSpan, TagSet};

/// The most spans that a document may force or forbid.
pub const MOST_CONSTRAINTS: usize = 10_000;
pub const CONTRADICTION: &str = "the forced and forbidden spans contradict each other";

/// A checked [`CharSpan`], whose type has its number.
#[derive(Clone, Debug)]
pub struct SpanConstraint {
    pub characters: Range<usize>,
    pub kind: Option<u32>,
    pub is_forced: bool,
}

#[derive(Debug)]
pub struct SpanConstraints {
    /// The constraints of a group say the same of their characters. They are in order, and do not
    /// overlap.
    groups: Vec<Vec<SpanConstraint>>,
}

impl SpanConstraints {
    /// `sentences` has the code points of each word of each sentence. An error is a message for the
    /// user.
    pub fn new(
        force: &[CharSpan],
        forbid: &[CharSpan],
        tags: &TagSet,
        sentences: &[Vec<[usize; 2]>],
    ) -> Result<SpanConstraints, String> {
        if force.len() + forbid.len() > MOST_CONSTRAINTS {
            return Err(format!(
                "at most {MOST_CONSTRAINTS} spans may be forced or forbidden"
            ));
        }
        let mut groups: BTreeMap<_, Vec<SpanConstraint>> = BTreeMap::new();
        for (spans, is_forced) in [(force, true), (forbid, false)] {
            for span in spans {
                let constraint = check(span, is_forced, tags, sentences)?;
                groups
                    .entry((is_forced, constraint.kind))
                    .or_default()
                    .push(constraint);
            }
        }
        let groups = groups
            .into_values()
            .map(|group| merged(group, tags.is_plain()));
        Ok(SpanConstraints {
            groups: groups.collect::<Result<_, _>>()?,
        })
    }

    /// The constraints on any of the words at these `offsets`, or on the spaces between them.
    pub fn on(&self, offsets: &[[usize; 2]]) -> impl Iterator<Item = &SpanConstraint> {
        let start = offsets.first().map_or(0, |word| word[0]);
        let end = offsets.last().map_or(0, |word| word[1]);
        self.groups.iter().flat_map(move |group| {
            let first = group.partition_point(|constraint| constraint.characters.end <= start);
            group[first..]
                .iter()
                .take_while(move |constraint| constraint.characters.start < end)
        })
    }
}

fn check(
    span: &CharSpan,
    is_forced: bool,
    tags: &TagSet,
    sentences: &[Vec<[usize; 2]>],
) -> Result<SpanConstraint, String> {
    let &CharSpan {
        start,
        end,
        ref label,
    } = span;
    let unknown = |label| {
        format!(
            "the model has no label {label:?}\nhelp: it has {}",
            tags.kinds().join(", ")
        )
    };
    let kind = label
        .as_ref()
        .map(|label| tags.find_kind(label).ok_or_else(|| unknown(label)))
        .transpose()?;
    let first =
        sentences.partition_point(|words| words.last().is_some_and(|last| last[1] <= start));
    let words = sentences.get(first).map_or(&[][..], Vec::as_slice);
    let has_edge =
        |side: usize, at: usize| words.binary_search_by_key(&at, |word| word[side]).is_ok();
    if start >= end || words.first().is_none_or(|word| word[0] >= end) {
        Err(format!("the span from {start} to {end} holds no token"))
    } else if is_forced && kind.is_none() {
        Err(format!(
            "the forced span from {start} to {end} has no \"label\""
        ))
    } else if is_forced && !(has_edge(0, start) && has_edge(1, end)) {
        Err(format!(
            "the forced span from {start} to {end} cuts a token or crosses the end of a sentence\nhelp: give \"tokens\" to choose them yourself"
        ))
    } else {
        Ok(SpanConstraint {
            characters: start..end,
            kind,
            is_forced,
        })
    }
}

/// Joins the constraints of `group` that overlap. Two forced entities may overlap only if they are
/// the same.
fn merged(mut group: Vec<SpanConstraint>, is_plain: bool) -> Result<Vec<SpanConstraint>, String> {
    group.sort_by_key(|constraint| constraint.characters.start);
    let mut merged: Vec<SpanConstraint> = Vec::new();
    for constraint in group {
        match merged
            .last_mut()
            .filter(|last| constraint.characters.start < last.characters.end)
        {
            None => merged.push(constraint),
            Some(last)
                if constraint.is_forced
                    && !is_plain
                    && last.characters != constraint.characters =>
            {
                return Err(CONTRADICTION.into());
            }
            Some(last) => last.characters.end = last.characters.end.max(constraint.characters.end),
        }
    }
    Ok(merged)
}
