//! Where a JSON record keeps its text, its tokens and its spans, under the keys that annotation
//! tools use.

use std::borrow::Cow;

use super::json::Json;
use crate::corpus::{CharSpan, Problem, UNLABELLED};

/// Label Studio keeps the text one level down, under this key.
const DATA_KEY: &str = "data";
const TEXT_KEYS: &[&str] = &["text", "content", "sentence"];
const WORD_KEYS: &[&str] = &["tokens", "words", "token", "word", "text", "sentence"];
const SPAN_KEYS: &[&str] = &[
    "spans",
    "entities",
    "ents",
    "label",
    "labels",
    "annotations",
];

pub fn text_of<'a>(record: &'a Json) -> Option<&'a str> {
    let under_any_key = |holder: &'a Json| holder.all(TEXT_KEYS).find_map(Json::text);
    let own = record.get(&["text"]).and_then(Json::text);
    own.or_else(|| under_any_key(record.get(&[DATA_KEY])?))
        .or_else(|| under_any_key(record))
}

pub fn word_list<'a>(record: &'a Json<'a>) -> Option<&'a [Json<'a>]> {
    record.all(WORD_KEYS).find_map(Json::list)
}

/// The items of the record's [`word_list`], each a string or an object that has one.
pub fn tokens_of<'a>(record: &'a Json<'a>) -> Result<Option<Vec<Cow<'a, str>>>, Problem> {
    let word = |token: &'a Json<'a>| match token {
        Json::Null => None,
        token => token
            .cell()
            .or_else(|| token.get(&["text", "form", "word"])?.cell()),
    };
    let Some(list) = word_list(record) else {
        return Ok(None);
    };
    let tokens: Option<Vec<_>> = list.iter().map(word).collect();
    tokens.map(Some).ok_or_else(|| not_text("tokens"))
}

pub fn not_text(key: &str) -> Problem {
    Problem::Record(format!("{key:?} has an item that is not text"))
}

/// The record's list of spans. Label Studio keeps it two levels down.
pub fn span_list<'a>(record: &'a Json<'a>) -> Option<&'a [Json<'a>]> {
    let lists = || record.all(SPAN_KEYS).filter_map(Json::list);
    let list = lists()
        .find(|list| list.first().is_some_and(|first| first.cell().is_none()))
        .or_else(|| lists().find(|list| list.is_empty()))?;
    Some(
        list.first()
            .and_then(|first| first.get(&["result"])?.list())
            .unwrap_or(list),
    )
}

/// The spans in a [`span_list`], and for each the text that it is said to cover.
pub fn spans_in<'a>(
    list: &'a [Json<'a>],
) -> Result<(Vec<CharSpan>, Vec<Option<&'a str>>), Problem> {
    let is_relation = |span: &Json| span.get(&["from_id"]).is_some();
    let mut spans = Vec::with_capacity(list.len());
    let mut quotes = Vec::with_capacity(list.len());
    for item in list.iter().filter(|item| !is_relation(item)) {
        let item = item
            .get(&["value"])
            .filter(|value| value.cell().is_none())
            .unwrap_or(item);
        spans.push(span(item)?);
        quotes.push(item.get(&["text"]).and_then(Json::text));
    }
    Ok((spans, quotes))
}

/// Reads `[start, end, label]`, or an object with such keys.
fn span(item: &Json) -> Result<CharSpan, Problem> {
    let field = |place: usize, keys: &[&str]| {
        item.list()
            .map_or_else(|| item.get(keys), |fields| fields.get(place))
    };
    let start = field(0, &["start_offset", "start_char", "start", "begin"]).and_then(Json::offset);
    let end = field(1, &["end_offset", "end_char", "end"]).and_then(Json::offset);
    let label = field(
        2,
        &["label", "labels", "type", "entity_group", "entity", "tag"],
    );
    let label = label.and_then(|label| label.list().map_or(Some(label), <[_]>::first)?.text());
    let (Some(start), Some(end), Some(label)) = (start, end, label) else {
        return Err(Problem::Record(
            "a span lacks a start, an end or the name of a label".to_owned(),
        ));
    };
    let is_unlabelled = matches!(label, UNLABELLED | "?");
    Ok(CharSpan {
        start,
        end,
        label: (!is_unlabelled).then(|| label.to_owned()),
    })
}
