//! What users give to be tagged, cut into sentences that remember where their words were.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Deserialize;

use super::claims::{Claim, Claims};
use super::{Demand, Error, Id, Result};
use crate::corpus::{self, Place, Sentence, Splitting, normalize, tokenize};
use crate::model::{Model, limits};

/// Running text with no punctuation is cut into sentences of this many words.
const LONGEST_SENTENCE: usize = 1000;
/// The most pieces without spaces between them that are tried as one known word.
const MOST_REJOINED: usize = 6;
/// The most bytes that a document's id may take in the output, where each sentence repeats it.
pub const MOST_ID_BYTES: usize = 256 << 20;

/// Raw text, or the tokens of one sentence.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Document {
    /// Given back with each sentence.
    pub id: Option<Id>,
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

/// A sentence that is ready to be tagged.
#[derive(Clone, Debug)]
pub struct Passage {
    pub sentence: Sentence,
    pub id: Option<Id>,
    /// None for a sentence that came as rows.
    pub(super) source: Option<Source>,
    pub(super) claims: Option<Arc<Claims>>,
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

    /// The whole of `text`, with `words` where they stand in it.
    fn locating(words: &[String], text: &str) -> std::result::Result<Source, String> {
        let help = "give the tokens in order and spelled as in \"text\", or leave one of the two out";
        let words = corpus::locate(words, text).map_err(|cause| format!("{cause}\nhelp: {help}"))?;
        Ok(Source { text: text.into(), words, start: 0, is_raw: false })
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
        Ok(Passage { sentence, id: None, source: None, claims: None })
    }

    /// Whether its document forces or forbids any span.
    pub fn has_claims(&self) -> bool {
        self.claims.is_some()
    }

    /// The claims on its words, which lie at `offsets`.
    pub(super) fn claims(&self, offsets: &[[usize; 2]]) -> impl Iterator<Item = &Claim> {
        self.claims.iter().flat_map(|claims| claims.on(offsets))
    }

    /// Its text as it was typed, unless it came as rows.
    pub fn text(&self) -> Option<&str> {
        self.source.as_ref().map(|source| &*source.text)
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

    /// Reads a JSON object. Other keys than those of a document are passed over.
    pub fn from_json(json: &[u8]) -> serde_json::Result<Document> {
        if !json.trim_ascii_start().starts_with(b"{") {
            // An array would be taken for the fields in their order.
            serde_json::from_slice::<serde_json::Map<_, _>>(json)?;
        }
        serde_json::from_slice(json)
    }

    /// The document's sentences. `place` names it in messages.
    pub fn passages(&self, model: &Model, splitting: Splitting, place: &Place) -> Result<Vec<Passage>> {
        let invalid = |cause: String| Error::Document { place: place.clone(), cause };
        let of_tokens = |tokens: &[String]| {
            let (sentence, source) = self.sentence_of(tokens).map_err(invalid)?;
            Ok::<_, Error>(Passage { source: Some(source), ..Passage::new(model, sentence.placed(place.clone()))? })
        };
        let mut passages = match (&self.tokens, &self.text) {
            (Some(tokens), _) => vec![of_tokens(tokens)?],
            (None, Some(text)) => Passage::split(model, text, splitting, 0, Place { line: 0, ..place.clone() })?,
            (None, None) => {
                return Err(invalid(
                    "there is no \"text\" and there are no \"tokens\"\nhelp: write {\"text\": \"…\"}".into(),
                ));
            }
        };
        // An id, and the number of a line, need a sentence to come back with.
        if passages.is_empty() && (self.id.is_some() || place.line > 0) {
            passages.push(of_tokens(&[])?);
        }
        if self.id.as_ref().is_some_and(|id| id.json().len() * passages.len() > MOST_ID_BYTES) {
            return Err(Error::LargeId { place: place.clone(), sentences: passages.len() });
        }
        let claims = self.claims(model, &passages).map_err(invalid)?;
        for passage in &mut passages {
            passage.sentence.set_line(place.line);
            passage.id.clone_from(&self.id);
            passage.claims.clone_from(&claims);
        }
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
        let source = match &self.text {
            Some(text) => Source::locating(tokens, text)?,
            None => Source::joining(tokens.iter().map(String::as_str)),
        };
        Ok((Sentence::with_columns(tokens, [""; 0], &columns), source))
    }

    fn claims(&self, model: &Model, passages: &[Passage]) -> std::result::Result<Option<Arc<Claims>>, String> {
        if self.force.is_empty() && self.forbid.is_empty() {
            return Ok(None);
        }
        let offsets: Vec<_> = passages.iter().flat_map(|passage| &passage.source).map(Source::offsets).collect();
        Ok(Some(Claims::new(&self.force, &self.forbid, model.tags(), &offsets)?.into()))
    }
}
