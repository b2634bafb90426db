//! Aligning tokens with their string, and a layer of spans with the tokens.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use super::split::is_word_boundary;
use super::{CharSpan, JOINER, Problem, Splitter, UNLABELLED, limits};

const HOW_TO_COUNT: &str =
    "offsets count code points from 0, not bytes or UTF-16 units, and the end is exclusive";

/// A layer as a tag for each token.
pub(super) struct Alignment {
    /// Bytes of the string.
    pub tokens: Vec<Range<usize>>,
    /// In IOB2.
    pub tags: Vec<Cow<'static, str>>,
    /// How many spans have no tags, for lying inside another.
    pub nested: usize,
}

struct Located<'a> {
    span: &'a CharSpan,
    bytes: Range<usize>,
}

fn fault(span: &CharSpan, cause: String, advice: &'static str) -> Problem {
    Problem::Span {
        start: span.start,
        end: span.end,
        cause,
        advice,
    }
}

/// Tags the `given` tokens, or else the words that the splitter finds in `text`. Each span comes
/// with the text that its file says it covers, if the file says so.
pub(super) fn align<'a>(
    text: &str,
    given: Option<&[impl AsRef<str>]>,
    spans: impl ExactSizeIterator<Item = (&'a CharSpan, Option<&'a str>)>,
) -> Result<Alignment, Problem> {
    let starts = if spans.len() == 0 {
        Vec::new()
    } else {
        character_starts(text)
    };
    let mut located = Vec::with_capacity(spans.len());
    for (span, quote) in spans {
        located.push(Located::new(span, quote, text, &starts, given.is_none())?);
    }
    let nested = keep_outermost(&mut located)?;
    let edges = located
        .iter()
        .flat_map(|span| [span.bytes.start, span.bytes.end]);
    let tokens = match given {
        Some(given) => locate(given, text).map_err(Problem::Record)?,
        None => Splitter::default().words_between(text, edges),
    };
    if tokens.len() > limits::SENTENCE_TOKENS {
        return Err(Problem::LongSentence);
    }
    let mut tags = vec![Cow::Borrowed("O"); tokens.len()];
    for located in &located {
        let covered = located.covered_tokens(text, &tokens)?;
        for token in covered.clone() {
            let prefix = if token == covered.start { "B-" } else { "I-" };
            tags[token] = match &located.span.label {
                Some(label) => [prefix, label].concat().into(),
                None => UNLABELLED.into(),
            };
        }
    }
    Ok(Alignment {
        tokens,
        tags,
        nested,
    })
}

impl<'a> Located<'a> {
    /// White space at the edges is left out if it `trims`; among given tokens it may be one.
    fn new(
        span: &'a CharSpan,
        quote: Option<&str>,
        text: &str,
        starts: &[u32],
        trims: bool,
    ) -> Result<Self, Problem> {
        let Some((&start, &end)) = starts.get(span.start).zip(starts.get(span.end)) else {
            let cause = format!(
                "runs past the text, which has {} characters",
                text.chars().count()
            );
            return Err(fault(span, cause, HOW_TO_COUNT));
        };
        let bytes = start as usize..end.max(start) as usize;
        let bytes = if trims { trimmed(text, bytes) } else { bytes };
        if bytes.is_empty() {
            return Err(fault(span, "covers no word".to_owned(), HOW_TO_COUNT));
        }
        let covered = || text[bytes.clone()].trim();
        if let Some(quote) = quote.filter(|quote| quote.trim() != covered()) {
            let cause = format!("covers {:?}, not {:?}", excerpt(covered()), excerpt(quote));
            return Err(fault(span, cause, HOW_TO_COUNT));
        }
        Ok(Self { span, bytes })
    }

    fn covered_tokens(&self, text: &str, tokens: &[Range<usize>]) -> Result<Range<usize>, Problem> {
        let first = tokens.partition_point(|token| token.end <= self.bytes.start);
        let end = tokens.partition_point(|token| token.start < self.bytes.end);
        if first >= end {
            return Err(fault(
                self.span,
                "covers no token".to_owned(),
                "move it onto a token, or remove it",
            ));
        }
        // Only the tokens at its edges can reach outside it.
        for token in [&tokens[first], &tokens[end - 1]] {
            let reaches_out =
                |word: &Range<usize>| word.start < self.bytes.start || word.end > self.bytes.end;
            let cut = reaches_out(token)
                .then(|| trimmed(text, token.clone()))
                .filter(reaches_out);
            if let Some(word) = cut {
                let advice = "make it cover whole tokens; offsets count code points from 0, and the end is exclusive";
                return Err(fault(
                    self.span,
                    format!("cuts the token {:?}", excerpt(&text[word])),
                    advice,
                ));
            }
        }
        Ok(first..end)
    }
}

/// Puts the spans in order and drops repeats and those inside another. Returns how many were inside
/// another.
fn keep_outermost(spans: &mut Vec<Located>) -> Result<usize, Problem> {
    spans.sort_by_key(|span| (span.bytes.start, Reverse(span.bytes.end)));
    let mut kept = 0;
    let mut nested = 0;
    for at in 0..spans.len() {
        let next = &spans[at];
        match spans[..kept]
            .last()
            .filter(|last| next.bytes.start < last.bytes.end)
        {
            None => {
                spans.swap(kept, at);
                kept += 1;
            }
            Some(last) if last.bytes == next.bytes && last.span.label == next.span.label => {}
            Some(last) if next.bytes.end <= last.bytes.end && last.bytes != next.bytes => {
                nested += 1
            }
            Some(last) => {
                let cause = format!("overlaps the span {}..{}", last.span.start, last.span.end);
                let advice = "a token can have only one label; shorten or remove one of the two";
                return Err(fault(next.span, cause, advice));
            }
        }
    }
    spans.truncate(kept);
    Ok(nested)
}

/// The byte at which each code point starts, and then the end.
fn character_starts(text: &str) -> Vec<u32> {
    let mut starts = vec![0; text.len() + 1];
    let mut count = 0;
    for (&byte, at) in text.as_bytes().iter().zip(0..) {
        starts[count] = at;
        count += usize::from(byte & 0xc0 != 0x80);
    }
    starts[count] = text.len() as u32;
    starts.truncate(count + 1);
    starts
}

/// The bytes of `text` at which each of `tokens` lies, in order; or else a message that names one
/// that is missing.
/// They may leave parts of the text out, and may have `_` where it has a space.
pub(super) fn locate(tokens: &[impl AsRef<str>], text: &str) -> Result<Vec<Range<usize>>, String> {
    let tokens = || tokens.iter().map(AsRef::as_ref);
    let spaced = |text: &str| text.replace(JOINER, " ");
    let found = find_in_order(tokens(), text, true)
        .or_else(|_| find_in_order(tokens(), text, false))
        .or_else(|_| find_in_order(tokens().map(spaced), &spaced(text), false));
    found.map_err(|missing| {
        format!(
            "the token {:?} is not in the text",
            excerpt(tokens().nth(missing).unwrap_or_default())
        )
    })
}

/// With `skips_to_words`, a token that does not come next is not looked for inside a longer word.
/// The error is the number of the token that is missing.
fn find_in_order(
    tokens: impl Iterator<Item = impl AsRef<str>>,
    text: &str,
    skips_to_words: bool,
) -> Result<Vec<Range<usize>>, usize> {
    let mut ranges = Vec::with_capacity(tokens.size_hint().0);
    let mut end = 0;
    for token in tokens {
        let token = token.as_ref();
        let rest = &text[end..];
        let spaces = rest.len()
            - rest
                .trim_start_matches(|any: char| any.is_whitespace() && !token.starts_with(any))
                .len();
        let is_whole =
            |&gap: &usize| is_word_boundary(rest, gap) && is_word_boundary(rest, gap + token.len());
        let gap = match rest[spaces..].starts_with(token) {
            true => Some(spaces),
            false => rest
                .match_indices(token)
                .map(|(gap, _)| gap)
                .find(|gap| !skips_to_words || is_whole(gap)),
        };
        let start = end + gap.ok_or(ranges.len())?;
        end = start + token.len();
        ranges.push(start..end);
    }
    Ok(ranges)
}

fn trimmed(text: &str, range: Range<usize>) -> Range<usize> {
    let rest = text[range.clone()].trim_start();
    let start = range.end - rest.len();
    start..start + rest.trim_end().len()
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}
