//! JSON Lines for a command that needs no labels. Each record stands alone, and only the keys of use are parsed.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::annotated::{may_hold_words, text_of, tokens_of};
use super::json::Json;
use super::labels::LabelInventory;
use super::lines::Lines;
use super::parser::Parser;
use crate::corpus::{Document, FORBID, FORCE, LabelledText, Place, Problem};

/// The keys of a [`Document`]'s words. Those of annotation tools count only in a record that has none of these, since
/// beside them `sentence` or `data` may be anything.
const OWN_WORD_KEYS: [&str; 3] = ["text", "tokens", "words"];

pub struct Documents {
    place: Place,
}

impl Documents {
    pub fn new(file: &str) -> Self {
        Self { place: Place { file: file.to_owned(), line: 0 } }
    }
}

impl Parser for Documents {
    fn next(&mut self, lines: &mut Lines, _: &mut LabelInventory) -> Result<Option<LabelledText>, Problem> {
        loop {
            self.place.line = lines.number + 1;
            let Some(line) = lines.next()? else { return Ok(None) };
            if !line.trim().is_empty() {
                return document(line.trim_start_matches('\u{feff}'))?.to_text(&self.place).map(Some);
            }
        }
    }
}

fn document(line: &str) -> Result<Document, Problem> {
    let fields: IndexMap<String, &RawValue, foldhash::fast::RandomState> =
        serde_json::from_str(line).map_err(|error| unreadable(&error.to_string()))?;
    let has_own_key = fields.keys().any(|key| OWN_WORD_KEYS.contains(&key.as_str()));
    let holds_words = |key: &str| if has_own_key { OWN_WORD_KEYS.contains(&key) } else { may_hold_words(key) };
    let mut document = Document::default();
    let mut words = Vec::new();
    for (key, &value) in &fields {
        match key.as_str() {
            "id" => document.id = parse(key, value)?,
            "columns" => document.columns = parse(key, value)?,
            FORCE => document.force = parse(key, value)?,
            FORBID => document.forbid = parse(key, value)?,
            _ if holds_words(key) => words.push((Json::Text(key.into()), parse(key, value)?)),
            _ => {}
        }
    }
    let record = Json::Object(words);
    document.text = text_of(&record).map(str::to_owned);
    document.tokens = tokens_of(&record)?.map(|tokens| tokens.into_iter().map(Cow::into_owned).collect());
    Ok(document)
}

fn parse<'a, T: Deserialize<'a>>(key: &str, value: &'a RawValue) -> Result<T, Problem> {
    serde_json::from_str(value.get()).map_err(|error| unreadable(&format!("{error} of {key:?}")))
}

fn unreadable(cause: &str) -> Problem {
    let help = "each line is an object such as {\"text\": \"…\"} or {\"tokens\": [\"…\"]}";
    Problem::Document(format!("{cause}\nhelp: {help}"))
}
