//! JSON Lines for a command that needs no labels. Each record stands alone.

use std::borrow::Cow;

use super::annotated::{text_of, tokens_of};
use super::json::Json;
use super::labels::LabelInventory;
use super::lines::Lines;
use super::parser::Parser;
use crate::corpus::{Document, LabelledText, Place, Problem};

pub struct Documents {
    place: Place,
}

impl Documents {
    pub fn new(file: &str) -> Self {
        Self {
            place: Place {
                file: file.to_owned(),
                line: 0,
            },
        }
    }
}

impl Parser for Documents {
    fn next(
        &mut self,
        lines: &mut Lines,
        _: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem> {
        loop {
            self.place.line = lines.number + 1;
            let Some(line) = lines.next()? else {
                return Ok(None);
            };
            if !line.trim().is_empty() {
                return document(line.trim_start_matches('\u{feff}'))?
                    .to_text(&self.place)
                    .map(Some);
            }
        }
    }
}

/// The keys of annotation tools count only in a record that has neither `text` nor `tokens`, since
/// beside those `sentence` or `data` may be anything.
fn document(line: &str) -> Result<Document, Problem> {
    let mut document = Document::from_json(line.as_bytes()).map_err(unreadable)?;
    if document.text.is_none() && document.tokens.is_none() {
        let record: Json = serde_json::from_str(line).map_err(unreadable)?;
        document.text = text_of(&record).map(str::to_owned);
        document.tokens =
            tokens_of(&record)?.map(|tokens| tokens.into_iter().map(Cow::into_owned).collect());
    }
    Ok(document)
}

fn unreadable(error: serde_json::Error) -> Problem {
    let help = "each line is an object such as {\"text\": \"…\"} or {\"tokens\": [\"…\"]}";
    Problem::Document(format!("{error}\nhelp: {help}"))
}
