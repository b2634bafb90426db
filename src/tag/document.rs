//! What users give to be tagged, cut into sentences that remember where their words were.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;

use super::{Error, Result};
use crate::corpus::{self, Place, Sentence, Splitting, normalize, tokenize};
use crate::model::{Model, limits};

/// Running text with no punctuation is cut into sentences of this many words.
const LONGEST_SENTENCE: usize = 1000;
/// The most pieces without spaces between them that are tried as one known word.
const MOST_REJOINED: usize = 6;
/// The most spans that a document may force or forbid.
pub const MOST_DEMANDS: usize = 10_000;

/// Raw text, or the tokens of one sentence.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Document {
    /// Given back with each sentence.
    pub id: Option<Value>,
    pub text: Option<String>,
    /// With `text` too, these are looked for in it.
    #[serde(alias = "words")]
    pub tokens: Option<Vec<String>>,
    /// Beside `tokens`: the values of other columns that the model reads, by their numbers in its training files.
    pub columns: BTreeMap<String, Vec<String>>,
    /// Each of these is exactly one entity of its type.
    pub force: Vec<Demand>,
    /// No entity of its type, or with no label of any type, overlaps one of these.
    pub forbid: Vec<Demand>,
}

/// Code points of the text, or of the tokens with a space between each two.
#[derive(Clone, Debug, Deserialize)]
pub struct Demand {
    pub start: usize,
    pub end: usize,
    pub label: Option<String>,
}

/// A checked [`Demand`], whose type has its number.
#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub characters: Range<usize>,
    pub kind: Option<u32>,
    pub is_forced: bool,
}

/// A sentence that is ready to be tagged.
#[derive(Clone, Debug)]
pub struct Passage {
    pub sentence: Sentence,
    pub id: Option<Value>,
    /// None for a sentence that came as rows.
    pub(super) source: Option<Source>,
    pub(super) claims: Vec<Claim>,
}

/// A sentence as it was typed.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub text: String,
    /// Bytes of `text`.
    pub words: Vec<Range<usize>>,
    /// The code points of the input before `text`.
    pub start: usize,
    /// Whether we chose its words, and so may join them.
    pub is_raw: bool,
}

impl Source {
    pub fn joining<'a>(words: impl Iterator<Item = &'a str>) -> Source {
        let mut source = Source { text: String::new(), words: Vec::new(), start: 0, is_raw: false };
        for word in words {
            source.text.push_str(if source.words.is_empty() { "" } else { " " });
            source.words.push(source.text.len()..source.text.len() + word.len());
            source.text.push_str(word);
        }
        source
    }

    /// `words` where they stand in `text`, if they all do, in order and with only spaces between them.
    fn locating(words: &[String], text: &str) -> Option<Source> {
        let (mut rest, mut ranges) = (text, Vec::new());
        for word in words {
            rest = rest.trim_start().strip_prefix(word.as_str())?;
            ranges.push(text.len() - rest.len() - word.len()..text.len() - rest.len());
        }
        Some(Source { text: text.into(), words: ranges, start: 0, is_raw: false })
    }

    /// Each word's code points in the input.
    pub fn offsets(&self) -> Vec<[usize; 2]> {
        let (mut byte, mut count) = (0, self.start);
        let mut advance = |to: usize| {
            count += self.text[std::mem::replace(&mut byte, to)..to].chars().count();
            count
        };
        self.words.iter().map(|word| [advance(word.start), advance(word.end)]).collect()
    }
}

impl Passage {
    /// Checks that `model` can read `sentence`.
    pub fn new(model: &Model, sentence: Sentence) -> Result<Passage> {
        limits::check_sentence(model.settings(), &sentence)?;
        Ok(Passage { sentence, id: None, source: None, claims: Vec::new() })
    }

    /// The sentences of running text, which begins at `place` after `start` code points of the input.
    pub fn split(
        model: &Model,
        text: &str,
        splitting: Splitting,
        mut start: usize,
        mut place: Place,
    ) -> Result<Vec<Passage>> {
        let (mut passages, mut byte) =
            (Vec::new(), text.strip_prefix('\u{feff}').map_or(0, |rest| text.len() - rest.len()));
        start += usize::from(byte > 0);
        let text = &text[std::mem::take(&mut byte)..];
        for mut words in tokenize(text, splitting) {
            if splitting == Splitting::Raw {
                rejoin_known(model, text, &mut words);
            }
            for words in words.chunks(LONGEST_SENTENCE) {
                let (first, end) = (words[0].start, words[words.len() - 1].end);
                let skipped = &text[std::mem::replace(&mut byte, first)..first];
                start += skipped.chars().count();
                place.line += u64::from(place.line > 0) * skipped.matches('\n').count() as u64;
                let sentence = Sentence::from_words(words.iter().map(|word| &text[word.clone()])).placed(place.clone());
                let words = words.iter().map(|word| word.start - first..word.end - first).collect();
                let source = Source { text: text[first..end].into(), words, start, is_raw: true };
                passages.push(Passage { source: Some(source), ..Passage::new(model, sentence)? });
            }
        }
        Ok(passages)
    }
}

/// Keeps whole what the training data kept whole, such as `Tp.` or `a/c`, though Unicode's rules cut it.
fn rejoin_known(model: &Model, text: &str, words: &mut Vec<Range<usize>>) {
    let (mut kept, mut next) = (0, 0);
    while next < words.len() {
        // The stop that ends a sentence is left alone.
        let touching = words[next..words.len().max(next + 2) - 1].windows(2).take(MOST_REJOINED - 1);
        let reach = touching.take_while(|pair| pair[0].end == pair[1].start).count();
        let is_known = |last: &usize| model.knows(&normalize(&text[words[next].start..words[*last].end]));
        let last = (next + 1..=next + reach).rev().find(is_known).unwrap_or(next);
        words[kept] = words[next].start..words[last].end;
        (kept, next) = (kept + 1, last + 1);
    }
    words.truncate(kept);
}

impl Document {
    pub fn text(text: impl Into<String>) -> Document {
        Document { text: Some(text.into()), ..Document::default() }
    }

    pub fn tokens(tokens: impl IntoIterator<Item = impl Into<String>>) -> Document {
        Document { tokens: Some(tokens.into_iter().map(Into::into).collect()), ..Document::default() }
    }

    /// The document's sentences. `place` names it in messages.
    pub fn passages(&self, model: &Model, splitting: Splitting, place: &Place) -> Result<Vec<Passage>> {
        let invalid = |cause: String| Error::Document { place: place.clone(), cause };
        let mut passages = match (&self.tokens, &self.text) {
            (Some(tokens), _) => {
                let (sentence, source) = self.sentence_of(tokens).map_err(invalid)?;
                vec![Passage { source: Some(source), ..Passage::new(model, sentence.placed(place.clone()))? }]
            }
            (None, Some(text)) => {
                let mut passages = Passage::split(model, text, splitting, 0, Place { line: 0, ..place.clone() })?;
                passages.iter_mut().for_each(|passage| passage.sentence.set_line(place.line));
                passages
            }
            (None, None) => {
                return Err(invalid(
                    "there is no \"text\" and there are no \"tokens\"\nhelp: write {\"text\": \"…\"}".into(),
                ));
            }
        };
        passages.iter_mut().for_each(|passage| passage.id.clone_from(&self.id));
        self.hand_out_claims(model, &mut passages).map_err(invalid)?;
        Ok(passages)
    }

    fn sentence_of(&self, tokens: &[String]) -> std::result::Result<(Sentence, Source), String> {
        if let Some(at) = tokens.iter().position(|token| token.is_empty() || token.len() > corpus::limits::TOKEN_BYTES)
        {
            return Err(format!("token {} is empty or over {} bytes", at + 1, corpus::limits::TOKEN_BYTES));
        }
        let mut columns = Vec::new();
        for (number, values) in &self.columns {
            let column = number.parse().ok().filter(|_| values.len() == tokens.len());
            columns.push((
                column.ok_or(format!("column {number:?} needs a number for its name and a value for each token"))?,
                &values[..],
            ));
        }
        let located = self.text.as_ref().and_then(|text| Source::locating(tokens, text));
        Ok((
            Sentence::with_columns(tokens, [""; 0], &columns),
            located.unwrap_or_else(|| Source::joining(tokens.iter().map(String::as_str))),
        ))
    }

    fn hand_out_claims(&self, model: &Model, passages: &mut [Passage]) -> std::result::Result<(), String> {
        match self.force.len() + self.forbid.len() {
            0 => return Ok(()),
            count if count > MOST_DEMANDS => {
                return Err(format!("at most {MOST_DEMANDS} spans may be forced or forbidden"));
            }
            _ => {}
        }
        let offsets: Vec<_> = passages.iter().flat_map(|passage| &passage.source).map(Source::offsets).collect();
        let demands =
            self.force.iter().map(|demand| (demand, true)).chain(self.forbid.iter().map(|demand| (demand, false)));
        for (&Demand { start, end, ref label }, is_forced) in demands {
            let known = || model.tags().kinds().join(", ");
            let find = |label: &String| {
                model
                    .tags()
                    .find_kind(label)
                    .ok_or_else(|| format!("the model has no label {label:?}\nhelp: it has {}", known()))
            };
            let claim = Claim { characters: start..end, kind: label.as_ref().map(find).transpose()?, is_forced };
            let first = offsets.partition_point(|words| words.last().is_some_and(|last| last[1] <= start));
            let count = offsets[first..].partition_point(|words| words.first().is_some_and(|word| word[0] < end));
            let has_edge = |side: usize, at: usize| offsets[first].binary_search_by_key(&at, |word| word[side]).is_ok();
            if start >= end || count == 0 {
                return Err(format!("the span from {start} to {end} holds no token"));
            } else if is_forced && claim.kind.is_none() {
                return Err(format!("the forced span from {start} to {end} has no \"label\""));
            } else if is_forced && !(has_edge(0, start) && has_edge(1, end)) {
                return Err(format!(
                    "the forced span from {start} to {end} cuts a token or crosses the end of a sentence\nhelp: give \"tokens\" to choose them yourself"
                ));
            }
            passages[first..first + count].iter_mut().for_each(|passage| passage.claims.push(claim.clone()));
        }
        Ok(())
    }
}
