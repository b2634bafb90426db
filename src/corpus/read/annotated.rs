//! From text with character spans, as annotation tools export it, to tokens with labels.

use std::borrow::Cow;
use std::ops::Range;

use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

use super::json::Json;
use crate::corpus::{JOINER, Problem, Splitting, UNLABELLED, limits, tokenize};

const SPAN_KEYS: &[&str] = &["spans", "entities", "ents", "label", "labels", "annotations"];

pub struct Annotated<'a> {
    pub words: Vec<Cow<'a, str>>,
    /// In IOB2.
    pub labels: Vec<Cow<'a, str>>,
    /// How many spans were left out for lying inside another.
    pub nested: usize,
}

struct Mark<'a> {
    /// As the file has them, in code points.
    start: usize,
    end: usize,

    bytes: Range<usize>,
    label: &'a str,
}

impl Mark<'_> {
    fn fault(&self, cause: String, advice: &'static str) -> Problem {
        Problem::Span { start: self.start, end: self.end, cause, advice }
    }
}

pub fn text_of<'a>(record: &'a Json) -> Option<&'a str> {
    record
        .get(&["data"])
        .into_iter()
        .chain([record])
        .flat_map(|holder| holder.all(&["text", "content", "sentence"]))
        .find_map(Json::text)
}

/// The record's list of spans. Label Studio keeps it two levels down.
pub fn spans_of<'a>(record: &'a Json<'a>) -> Option<&'a [Json<'a>]> {
    let lists = || record.all(SPAN_KEYS).filter_map(Json::list);
    let list = lists()
        .find(|list| list.first().is_some_and(|first| first.cell().is_none()))
        .or_else(|| lists().find(|list| list.is_empty()))?;
    Some(list.first().and_then(|first| first.get(&["result"])?.list()).unwrap_or(list))
}

/// Labels the record's own `tokens`, or else the words that are found in `text`.
pub fn annotate<'a>(
    text: &'a str,
    tokens: Option<Vec<Cow<'a, str>>>,
    spans: &'a [Json<'a>],
) -> Result<Annotated<'a>, Problem> {
    let offsets = if spans.is_empty() { Vec::new() } else { character_starts(text) };
    let byte = |offset: usize| offsets.get(offset).map(|&at| at as usize);
    let is_relation = |span: &Json| span.get(&["from_id"]).is_some();
    let mut marks = spans
        .iter()
        .filter(|span| !is_relation(span))
        .map(|span| mark(span, text, byte, tokens.is_none()))
        .collect::<Result<Vec<_>, _>>()?;
    let nested = keep_outermost(&mut marks)?;
    let ranges = match &tokens {
        Some(tokens) => locate(tokens, text).map_err(Problem::Record)?,
        None => split(text, &marks),
    };
    if ranges.len() > limits::SENTENCE_TOKENS {
        return Err(Problem::LongSentence);
    }
    let mut labels = vec![Cow::Borrowed("O"); ranges.len()];
    for mark in &marks {
        let inside = ranges.partition_point(|word| word.end <= mark.bytes.start)
            ..ranges.partition_point(|word| word.start < mark.bytes.end);
        if inside.is_empty() {
            return Err(mark.fault("covers no token".to_owned(), "move it onto a token, or remove it"));
        }
        for i in inside.clone() {
            let word = trimmed(text, ranges[i].clone());
            if word.start < mark.bytes.start || word.end > mark.bytes.end {
                let advice = "make it cover whole tokens; offsets count code points from 0, and the end is exclusive";
                return Err(mark.fault(format!("cuts the token {:?}", excerpt(&text[word])), advice));
            }
            let prefix = if i == inside.start { "B-" } else { "I-" };
            labels[i] = if matches!(mark.label, UNLABELLED | "?") {
                UNLABELLED.into()
            } else {
                [prefix, mark.label].concat().into()
            };
        }
    }
    let words = tokens.unwrap_or_else(|| ranges.into_iter().map(|word| text[word].into()).collect());
    Ok(Annotated { words, labels, nested })
}

/// The byte at which each code point starts, and then the end.
fn character_starts(text: &str) -> Vec<u32> {
    let (mut starts, mut count) = (vec![0; text.len() + 1], 0);
    for (&byte, at) in text.as_bytes().iter().zip(0..) {
        starts[count] = at;
        count += usize::from(byte & 0xc0 != 0x80);
    }
    starts[count] = text.len() as u32;
    starts.truncate(count + 1);
    starts
}

/// Reads `[start, end, label]`, or an object with such keys. White space is trimmed unless it may be a token.
fn mark<'a>(
    span: &'a Json<'a>,
    text: &str,
    byte: impl Fn(usize) -> Option<usize>,
    trims: bool,
) -> Result<Mark<'a>, Problem> {
    let span = span.get(&["value"]).filter(|value| value.cell().is_none()).unwrap_or(span);
    let field = |place: usize, keys: &[&str]| span.list().map_or_else(|| span.get(keys), |fields| fields.get(place));
    let start = field(0, &["start_offset", "start_char", "start", "begin"]).and_then(Json::offset);
    let end = field(1, &["end_offset", "end_char", "end"]).and_then(Json::offset);
    let label = field(2, &["label", "labels", "type", "entity_group", "entity", "tag"]);
    let label = label.and_then(|label| label.list().map_or(Some(label), <[_]>::first)?.text());
    let (Some(start), Some(end), Some(label)) = (start, end, label) else {
        return Err(Problem::Record("a span lacks a start, an end or the name of a label".to_owned()));
    };
    let mut mark = Mark { start, end, bytes: 0..0, label };
    let counting = "offsets count code points from 0, not bytes or UTF-16 units, and the end is exclusive";
    let Some((from, to)) = byte(start).zip(byte(end)) else {
        return Err(mark.fault(format!("runs past the text, which has {} characters", text.chars().count()), counting));
    };
    mark.bytes = if trims { trimmed(text, from..to.max(from)) } else { from..to.max(from) };
    if mark.bytes.is_empty() {
        return Err(mark.fault("covers no word".to_owned(), counting));
    }
    let covered = text[mark.bytes.clone()].trim();
    match span.get(&["text"]).and_then(Json::text) {
        Some(said) if said.trim() != covered => {
            Err(mark.fault(format!("covers {:?}, not {:?}", excerpt(covered), excerpt(said)), counting))
        }
        _ => Ok(mark),
    }
}

/// Puts the marks in order and drops repeats and those inside another. Returns how many were inside another.
fn keep_outermost(marks: &mut Vec<Mark>) -> Result<usize, Problem> {
    marks.sort_by_key(|mark| (mark.bytes.start, std::cmp::Reverse(mark.bytes.end)));
    let (mut kept, mut nested) = (Vec::<Mark>::with_capacity(marks.len()), 0);
    for mark in marks.drain(..) {
        match kept.last().filter(|last| mark.bytes.start < last.bytes.end) {
            None => kept.push(mark),
            Some(last) if last.bytes == mark.bytes && last.label == mark.label => {}
            Some(last) if mark.bytes.end <= last.bytes.end && last.bytes != mark.bytes => nested += 1,
            Some(last) => {
                let cause = format!("overlaps the span {}..{}", last.start, last.end);
                return Err(mark.fault(cause, "a token can have only one label; shorten or remove one of the two"));
            }
        }
    }
    *marks = kept;
    Ok(nested)
}

/// The bytes of `text` at which each of `tokens` lies, in order; or else a message that names one that is missing.
/// They may leave parts of the text out, and may have `_` where it has a space.
pub fn locate(tokens: &[impl AsRef<str>], text: &str) -> Result<Vec<Range<usize>>, String> {
    let tokens = || tokens.iter().map(AsRef::as_ref);
    let spaced = |text: &str| text.replace(JOINER, " ");
    let found = find_in_order(tokens(), text, true)
        .or_else(|_| find_in_order(tokens(), text, false))
        .or_else(|_| find_in_order(tokens().map(spaced), &spaced(text), false));
    found.map_err(|missing| {
        format!("the token {:?} is not in the text", excerpt(tokens().nth(missing).unwrap_or_default()))
    })
}

/// With `skips_to_words`, a token that does not come next is not looked for inside a longer word. The error is the
/// number of the token that is missing.
fn find_in_order(
    tokens: impl Iterator<Item = impl AsRef<str>>,
    text: &str,
    skips_to_words: bool,
) -> Result<Vec<Range<usize>>, usize> {
    let (mut ranges, mut end) = (Vec::new(), 0);
    for token in tokens {
        let (token, rest) = (token.as_ref(), &text[end..]);
        let spaces =
            rest.len() - rest.trim_start_matches(|any: char| any.is_whitespace() && !token.starts_with(any)).len();
        let is_whole = |&gap: &usize| is_seam(rest, gap) && is_seam(rest, gap + token.len());
        let gap = match rest[spaces..].starts_with(token) {
            true => Some(spaces),
            false => rest.match_indices(token).map(|(gap, _)| gap).find(|gap| !skips_to_words || is_whole(gap)),
        };
        let start = end + gap.ok_or(ranges.len())?;
        end = start + token.len();
        ranges.push(start..end);
    }
    Ok(ranges)
}

/// Whether a word could end at this byte of `text`.
fn is_seam(text: &str, at: usize) -> bool {
    let is_wordy = |any: char| any.is_alphanumeric() || any.general_category_group() == GeneralCategoryGroup::Mark;
    !(text[..at].ends_with(is_wordy) && text[at..].starts_with(is_wordy))
}

/// The words of `text`. One such as `York-based` is split where a span ends at its punctuation.
fn split(text: &str, marks: &[Mark]) -> Vec<Range<usize>> {
    let edges = marks.iter().flat_map(|mark| [mark.bytes.start, mark.bytes.end]);
    let mut seams = edges.filter(|&at| is_seam(text, at)).peekable();
    let mut words = Vec::new();
    for mut word in tokenize(text, Splitting::Raw).flatten() {
        while let Some(seam) = seams.next_if(|&seam| seam < word.end) {
            if seam > word.start {
                words.push(word.start..seam);
                word.start = seam;
            }
        }
        words.push(word);
    }
    words
}

fn trimmed(text: &str, range: Range<usize>) -> Range<usize> {
    let rest = text[range.clone()].trim_start();
    let start = range.end - rest.len();
    start..start + rest.trim_end().len()
}

fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}
