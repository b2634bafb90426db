//! What a program hands over to be tagged, from which it becomes a labelled text.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::align::locate;
use super::schema::Schema;
use super::text::Original;
use super::{CharSpan, FORBID, FORCE, Id, LabelledText, Layer, Place, Problem, Sentence, limits};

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
    /// Beside `tokens`: the values of other columns that the model reads, by their numbers in its
    /// training files.
    pub columns: BTreeMap<String, Vec<String>>,
    /// Each of these is exactly one entity of its type.
    pub force: Vec<CharSpan>,
    /// No entity of its type, or with no label of any type, overlaps one of these.
    pub forbid: Vec<CharSpan>,
}

impl Document {
    pub fn text(text: impl Into<String>) -> Document {
        Document {
            text: Some(text.into()),
            ..Document::default()
        }
    }

    pub fn tokens(tokens: impl IntoIterator<Item = impl Into<String>>) -> Document {
        Document {
            tokens: Some(tokens.into_iter().map(Into::into).collect()),
            ..Document::default()
        }
    }

    /// Reads a JSON object. Other keys than those of a document are passed over.
    pub fn from_json(json: &[u8]) -> serde_json::Result<Document> {
        if !json.trim_ascii_start().starts_with(b"{") {
            // An array would be taken for the fields in their order.
            serde_json::from_slice::<serde_json::Map<_, _>>(json)?;
        }
        serde_json::from_slice(json)
    }

    /// The text, said to come from `place`. Its layers are [`FORCE`] and [`FORBID`], where those
    /// have spans.
    pub fn to_text(&self, place: &Place) -> Result<LabelledText, Problem> {
        let mut original = self.original().map_err(Problem::Document)?;
        original.id.clone_from(&self.id);
        for (name, spans) in [(FORCE, &self.force), (FORBID, &self.forbid)] {
            if !spans.is_empty() {
                original.layers.push(Layer {
                    name: name.to_owned(),
                    spans: spans.clone(),
                });
            }
        }
        let Some(tokens) = &self.tokens else {
            return Ok(LabelledText::unsplit(
                original,
                Schema::unlabelled(&place.file),
                place.line,
            ));
        };
        let columns = self
            .numbered_columns(tokens.len())
            .map_err(Problem::Document)?;
        let Sentence(text) =
            Sentence::with_columns(tokens, [""; 0], &columns).placed(place.clone());
        Ok(LabelledText {
            original: Some(original.into()),
            ..text
        })
    }

    /// The string, with the tokens where they stand in it.
    fn original(&self) -> Result<Original, String> {
        let is_unfit = |token: &String| token.is_empty() || token.len() > limits::TOKEN_BYTES;
        if let Some(at) = self.tokens.iter().flatten().position(is_unfit) {
            return Err(format!(
                "token {} is empty or over {} bytes",
                at + 1,
                limits::TOKEN_BYTES
            ));
        }
        match (&self.text, &self.tokens) {
            (Some(text), None) => Ok(Original {
                string: text.clone(),
                ..Original::default()
            }),
            (Some(text), Some(tokens)) => {
                let help = "give the tokens in order and spelled as in \"text\", or leave one of the two out";
                let tokens =
                    locate(tokens, text).map_err(|cause| format!("{cause}\nhelp: {help}"))?;
                Ok(Original {
                    string: text.clone(),
                    tokens: Some(tokens),
                    ..Original::default()
                })
            }
            (None, Some(tokens)) => Ok(Original::joining(tokens.iter().map(String::as_str))),
            (None, None) => Err(
                "there is no \"text\" and there are no \"tokens\"\nhelp: write {\"text\": \"…\"}"
                    .into(),
            ),
        }
    }

    fn numbered_columns(&self, token_count: usize) -> Result<Vec<(usize, &[String])>, String> {
        let mut columns = Vec::new();
        for (name, values) in &self.columns {
            let Some(number) = name.parse().ok().filter(|_| values.len() == token_count) else {
                return Err(format!(
                    "column {name:?} needs a number for its name and a value for each token"
                ));
            };
            columns.push((number, &values[..]));
        }
        Ok(columns)
    }
}
