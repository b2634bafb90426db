//! Sentences from JSON Lines. A record's lists are its columns, so they are chosen among as a table's are.

use std::borrow::Cow;

use super::annotated::{annotate, spans_of, text_of};
use super::columns::{Columns, LABEL_NAMES, POS_NAMES, Sample, is_prediction_name, simplify};
use super::draft::Draft;
use super::json::Json;
use super::labels::LabelBook;
use super::lines::{Lines, without_stray_mark};
use crate::corpus::echo::{PREDICTED, Source};
use crate::corpus::{Format, Labels, Problem, ReadOptions, Scheme, Sentence, limits};

/// How many records are looked at to tell what their lists hold.
const SAMPLE_RECORDS: usize = 1_000;
const WORD_KEYS: &[&str] = &["tokens", "words", "token", "word", "text", "sentence"];
/// The name of the column that is made from character spans.
const SPANS: &str = "spans";

/// The keys that a file's records have.
pub struct Keys {
    /// The lists besides the words, which are column 1. With spans, those are the last column.
    lists: Vec<String>,
    has_spans: bool,
    pub columns: Columns,
}

pub struct Records {
    keys: Keys,
    draft: Draft,
    /// How many spans were left out for lying inside another, and the line of the first.
    pub nested: Option<(usize, u64)>,
}

type Cells<'a> = Vec<Cow<'a, str>>;

/// Whether a file that starts like this is JSON. The row of a token `{` or `[` does not count.
pub fn is_json(sample: &str) -> bool {
    let mut lines = sample.lines().map(str::trim).filter(|line| !line.is_empty()).take(3);
    lines.any(|line| {
        if line.starts_with("[\"") && line.ends_with("}]") {
            return true;
        }
        let first_key =
            line.trim_start_matches(['[', ' ']).strip_prefix('{').and_then(|rest| rest.trim_start().strip_prefix('"'));
        first_key
            .or(line.strip_prefix('"').filter(|_| sample.trim_start().starts_with(['{', '['])))
            .is_some_and(|rest| rest.contains("\":") || rest.contains("\" :"))
    })
}

impl Keys {
    pub fn detect(sample: &str, options: &ReadOptions) -> Result<Self, Problem> {
        if sample.trim_start().starts_with('[') {
            return Err(Problem::JsonArray);
        }
        let parsed = sample.lines().take(SAMPLE_RECORDS).filter_map(|line| serde_json::from_str::<Json>(line).ok());
        let records: Vec<Json> =
            parsed.filter(|record| word_list(record).is_some() || text_of(record).is_some()).collect();
        let mut lists = list_keys(&records)?;
        let has_tags = lists.iter().any(|key| LABEL_NAMES.contains(&&*simplify(key)));
        let has_spans = match options.format {
            Some(Format::Spans) => true,
            _ => !has_tags && records.iter().any(|record| text_of(record).is_some() && spans_of(record).is_some()),
        };
        if records.is_empty() && !has_spans {
            // Reading the first line will say what is wrong with it.
            lists.push("tags".to_owned());
        }
        let names: Vec<_> = ["tokens"]
            .into_iter()
            .chain(lists.iter().map(String::as_str))
            .chain(has_spans.then_some(SPANS))
            .map(str::to_owned)
            .collect();
        let tables: Vec<_> = records.iter().filter_map(|record| table(record, &lists, has_spans).ok()).collect();
        let column = |column: usize| {
            let cells = tables.iter().flat_map(|(table, _)| (0..table[0].len()).map(move |i| table[column].get(i)));
            cells.take(limits::SENTENCE_TOKENS / names.len()).map(|cell| cell.map_or("", |cell| cell.trim())).collect()
        };
        let sample = Sample { columns: (0..names.len()).map(column).collect(), names };
        let mut columns = Columns::choose(&sample, false, options)?;
        if let Some(label) = columns.label {
            let is_numbered = |record: &Json| {
                matches!(record.get(&[&sample.names[label]]).and_then(Json::list), Some([Json::Number(_), ..]))
            };
            if options.scheme != Some(Scheme::Plain)
                && options.labels != Labels::Optional
                && records.iter().any(is_numbered)
            {
                return Err(Problem::NumberedLabels(sample.names[label].clone()));
            }
            if has_spans && label == lists.len() + 1 {
                (columns.spelling, columns.has_entities) = (Some(Default::default()), true);
            }
        }
        Ok(Self { lists, has_spans, columns })
    }

    pub fn format(&self) -> Format {
        if self.has_spans { Format::Spans } else { Format::Jsonl }
    }
}

/// The keys, besides that of the words, whose lists have a value for each word.
fn list_keys(records: &[Json]) -> Result<Vec<String>, Problem> {
    let mut keys = Vec::<String>::new();
    for record in records {
        let words = word_list(record);
        for (key, value) in record.entries() {
            let Some(list @ [first, ..]) = value.list() else { continue };
            if first.cell().is_none()
                || words.is_some_and(|words| std::ptr::eq(words, list))
                || keys.iter().any(|old| old.eq_ignore_ascii_case(key))
            {
                continue;
            }
            let name = simplify(key);
            let is_known = (LABEL_NAMES.contains(&&*name) && name != SPANS) || POS_NAMES.contains(&&*name);
            let fits = |other: &Json| {
                let lengths = other.get(&[key]).and_then(Json::list).zip(word_list(other));
                lengths.is_none_or(|(list, words)| list.len() == words.len())
            };
            if is_prediction_name(&name)
                || (words.is_some_and(|words| is_known || words.len() == list.len())
                    && (is_known || records.iter().all(fits)))
            {
                keys.push(key.to_owned());
            }
            if keys.len() >= limits::COLUMNS {
                return Err(Problem::ManyColumns);
            }
        }
    }
    Ok(keys)
}

fn word_list<'a>(record: &'a Json<'a>) -> Option<&'a [Json<'a>]> {
    record.all(WORD_KEYS).find_map(Json::list)
}

/// A record's columns, and how many nested spans it has. A list that the record lacks is empty.
fn table<'a>(record: &'a Json<'a>, lists: &[String], has_spans: bool) -> Result<(Vec<Cells<'a>>, usize), Problem> {
    let word = |token: &'a Json<'a>| match token {
        Json::Null => None,
        token => token.cell().or_else(|| token.get(&["text", "form", "word"])?.cell()),
    };
    let not_text = |key: &str| Problem::Record(format!("{key:?} has an item that is not text"));
    let tokens = word_list(record)
        .map(|list| list.iter().map(word).collect::<Option<Cells>>().ok_or_else(|| not_text("tokens")))
        .transpose()?;
    let (words, from_spans, nested) = match (tokens, text_of(record)) {
        (Some(tokens), _) if !has_spans => (tokens, None, 0),
        (tokens, Some(text)) => {
            let found = annotate(text, tokens, spans_of(record).filter(|_| has_spans).unwrap_or(&[]))?;
            (found.words, has_spans.then_some(found.labels), found.nested)
        }
        (_, None) => {
            return Err(Problem::Record(format!("this record has no {:?}", if has_spans { "text" } else { "tokens" })));
        }
    };
    let mut table = vec![words];
    for key in lists {
        let list = record.get(&[key]).and_then(Json::list);
        if let Some(list) = list.filter(|list| list.len() != table[0].len()) {
            return Err(Problem::Record(format!(
                "there are {} tokens, but {key:?} has {} items",
                table[0].len(),
                list.len()
            )));
        }
        table.push(list.unwrap_or(&[]).iter().map(Json::cell).collect::<Option<_>>().ok_or_else(|| not_text(key))?);
    }
    table.extend(from_spans);
    Ok((table, nested))
}

impl Records {
    pub fn new(keys: Keys, file: &str, keep_rows: bool) -> Self {
        let earlier = keys.lists.iter().filter(|key| key.starts_with(PREDICTED)).count();
        let key = if earlier == 0 { PREDICTED.to_owned() } else { format!("{PREDICTED}_{}", earlier + 1) };
        Self { draft: Draft::new(file, &keys.columns, keep_rows.then_some(Source::Json { key })), keys, nested: None }
    }

    pub fn next(&mut self, lines: &mut Lines, book: &mut LabelBook) -> Result<Option<Sentence>, Problem> {
        let Keys { lists, has_spans, columns } = &self.keys;
        loop {
            let number = lines.number + 1;
            let Some(line) = lines.next()?.map(without_stray_mark) else { return Ok(None) };
            if line.trim().is_empty() {
                self.draft.count_bytes(line)?;
                continue;
            }
            let record: Json = serde_json::from_str(line)
                .map_err(|error| Problem::Json(error.to_string().replace("at line 1 column", "at byte")))?;
            let (table, nested) = table(&record, lists, *has_spans)?;
            if nested > 0 {
                self.nested.get_or_insert((0, number)).0 += nested;
            }
            let labels = columns.label.map_or(&[][..], |column| &table[column]);
            if labels.len() < table[0].len() && !book.is_lenient() {
                return Err(Problem::Record(format!(
                    "this record has no {:?}",
                    columns.label_name.as_deref().unwrap_or("")
                )));
            }
            for i in 0..table[0].len() {
                let cell = |column: usize| table[column].get(i).map_or("", |cell| cell);
                let label = labels.get(i).map_or(Ok(""), |label| book.read(label, number))?;
                self.draft.push_token(cell(columns.word), label, number)?;
                columns.others.iter().for_each(|other| self.draft.push_other(cell(other.number - 1).trim_matches(' ')));
            }
            if self.draft.tokens == 0 {
                self.draft.count_bytes(line)?;
                continue;
            }
            self.draft.push_line(line, None)?;
            self.draft.claim_lines();
            return Ok(self.draft.finish());
        }
    }
}
