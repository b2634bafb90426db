//! JSON Lines. A labelled record's lists are its columns, so they are chosen among as a table's
//! are.

use std::borrow::Cow;

use super::annotated::{not_text, span_list, spans_in, text_of, tokens_of, word_list};
use super::builder::TextBuilder;
use super::columns::{Columns, Sample};
use super::conventions::{LABEL_NAMES, POS_NAMES, is_prediction_name, simplify};
use super::documents::Documents;
use super::head::Head;
use super::json::Json;
use super::labels::LabelInventory;
use super::lines::{Lines, without_stray_mark};
use super::parser::{FileFormat, NewFile, Opened, Parser};
use super::summary::FileSummary;
use crate::corpus::align::align;
use crate::corpus::source::{PREDICTED, Syntax};
use crate::corpus::text::Original;
use crate::corpus::{
    Format, Kind, LabelledText, Labels, Layer, Place, Problem, ReadOptions, Scheme, Warning, limits,
};

pub const FORMAT: FileFormat = FileFormat {
    names: &[Format::Jsonl, Format::Spans],
    kind: Kind::Jsonl,
    is_verbatim: false,
    recognises,
    open,
};

/// How many records are looked at to tell what their lists hold.
const SAMPLE_RECORDS: usize = 1_000;
/// The name of the layer of character spans, and of the column of tags that is made from it.
const SPANS: &str = "spans";

/// The keys that a file's records have.
struct Keys {
    /// The lists besides the words, which are column 1. With spans, those are the last column.
    lists: Vec<String>,
    has_spans: bool,
    columns: Columns,
}

struct Records {
    file: String,
    keys: Keys,
    builder: TextBuilder,
    /// How many spans have no tags for lying inside another, and the line of the first.
    nested: Option<(usize, u64)>,
}

/// One record, taken apart.
struct Record<'a> {
    /// The words first. A list that the record lacks is empty.
    columns: Vec<Vec<Cow<'a, str>>>,
    /// Its text and spans, if its words or tags come from those.
    original: Option<Box<Original>>,
    nested: usize,
}

fn recognises(head: &Head) -> bool {
    let start = head.sample.trim_start();
    let is_named = head.suggested() == Some(Format::Jsonl);
    if head.may_be_raw {
        return is_named
            || start
                .strip_prefix('{')
                .is_some_and(|rest| rest.trim_start().starts_with('"'));
    }
    is_json(head.sample) || (is_named && start.starts_with(['{', '[']))
}

fn open(file: NewFile) -> Result<Option<Opened>, Problem> {
    if file.options.kind != Some(Kind::Columns) {
        return Ok(Some(Opened {
            parser: Box::new(Documents::new(file.name)),
            summary: None,
        }));
    }
    let mut keys = Keys::detect(file.lines.sample(file.is_live)?, file.options)?;
    file.labels.start_file(file.name, &mut keys.columns)?;
    let summary = FileSummary::new(file.name, keys.format(), &keys.columns);
    let parser = Records::new(keys, file.name, file.options.keep_rows);
    Ok(Some(Opened {
        parser: Box::new(parser),
        summary: Some(summary),
    }))
}

/// Whether a file that starts like this is JSON. The row of a token `{` or `[` does not count.
fn is_json(sample: &str) -> bool {
    let mut lines = sample
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .take(3);
    lines.any(|line| {
        if line.starts_with("[\"") && line.ends_with("}]") {
            return true;
        }
        let first_key = line
            .trim_start_matches(['[', ' '])
            .strip_prefix('{')
            .and_then(|rest| rest.trim_start().strip_prefix('"'));
        first_key
            .or(line
                .strip_prefix('"')
                .filter(|_| sample.trim_start().starts_with(['{', '['])))
            .is_some_and(|rest| rest.contains("\":") || rest.contains("\" :"))
    })
}

impl Keys {
    fn detect(sample: &str, options: &ReadOptions) -> Result<Self, Problem> {
        if sample.trim_start().starts_with('[') {
            return Err(Problem::JsonArray);
        }
        let parsed = sample
            .lines()
            .take(SAMPLE_RECORDS)
            .filter_map(|line| serde_json::from_str::<Json>(line).ok());
        let records: Vec<Json> = parsed
            .filter(|record| word_list(record).is_some() || text_of(record).is_some())
            .collect();
        let mut lists = list_keys(&records)?;
        let has_tags = lists
            .iter()
            .any(|key| LABEL_NAMES.contains(&&*simplify(key)));
        let has_spans = match options.format {
            Some(Format::Spans) => true,
            _ => {
                !has_tags
                    && records
                        .iter()
                        .any(|record| text_of(record).is_some() && span_list(record).is_some())
            }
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
        let parts = records
            .iter()
            .filter_map(|record| Record::new(record, &lists, has_spans).ok());
        let tables: Vec<_> = parts.map(|record| record.columns).collect();
        let column = |column: usize| {
            let cells = tables
                .iter()
                .flat_map(|table| (0..table[0].len()).map(move |i| table[column].get(i)));
            cells
                .take(limits::SENTENCE_TOKENS / names.len())
                .map(|cell| cell.map_or("", |cell| cell.trim()))
                .collect()
        };
        let sample = Sample {
            columns: (0..names.len()).map(column).collect(),
            names,
        };
        let mut columns = Columns::choose(&sample, false, options)?;
        if let Some(label) = columns.label {
            let is_numbered = |record: &Json| {
                matches!(
                    record.get(&[&sample.names[label]]).and_then(Json::list),
                    Some([Json::Number(_), ..])
                )
            };
            if options.scheme != Some(Scheme::Plain)
                && options.labels != Labels::Optional
                && records.iter().any(is_numbered)
            {
                return Err(Problem::NumberedLabels(sample.names[label].clone()));
            }
            if has_spans && label == lists.len() + 1 {
                columns.spelling = Some(Default::default());
                columns.has_entities = true;
            }
        }
        Ok(Self {
            lists,
            has_spans,
            columns,
        })
    }

    fn format(&self) -> Format {
        if self.has_spans {
            Format::Spans
        } else {
            Format::Jsonl
        }
    }
}

/// The keys, besides that of the words, whose lists have a value for each word.
fn list_keys(records: &[Json]) -> Result<Vec<String>, Problem> {
    let mut keys = Vec::<String>::new();
    for record in records {
        let words = word_list(record);
        for (key, value) in record.entries() {
            let Some(list @ [first, ..]) = value.list() else {
                continue;
            };
            if first.cell().is_none()
                || words.is_some_and(|words| std::ptr::eq(words, list))
                || keys.iter().any(|old| old.eq_ignore_ascii_case(key))
            {
                continue;
            }
            let name = simplify(key);
            let is_known =
                (LABEL_NAMES.contains(&&*name) && name != SPANS) || POS_NAMES.contains(&&*name);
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

impl<'a> Record<'a> {
    fn new(json: &'a Json<'a>, lists: &[String], has_spans: bool) -> Result<Self, Problem> {
        let mut record = match (tokens_of(json)?, text_of(json)) {
            (Some(tokens), _) if !has_spans => Self {
                columns: vec![tokens],
                original: None,
                nested: 0,
            },
            (tokens, Some(text)) => {
                let spans = has_spans.then(|| span_list(json).unwrap_or(&[]));
                Self::of_text(text, tokens, spans)?
            }
            (_, None) => {
                let wanted = if has_spans { "text" } else { "tokens" };
                return Err(Problem::Record(format!("this record has no {wanted:?}")));
            }
        };
        let token_count = record.columns[0].len();
        for (key, column) in lists.iter().zip(1..) {
            let list = json.get(&[key]).and_then(Json::list);
            if let Some(list) = list.filter(|list| list.len() != token_count) {
                let cause = format!(
                    "there are {token_count} tokens, but {key:?} has {} items",
                    list.len()
                );
                return Err(Problem::Record(cause));
            }
            let cells: Option<_> = list.unwrap_or(&[]).iter().map(Json::cell).collect();
            record
                .columns
                .insert(column, cells.ok_or_else(|| not_text(key))?);
        }
        Ok(record)
    }

    /// The words of `text`, and if the file has `spans` a column of their tags.
    fn of_text(
        text: &'a str,
        tokens: Option<Vec<Cow<'a, str>>>,
        spans: Option<&'a [Json<'a>]>,
    ) -> Result<Self, Problem> {
        let has_spans = spans.is_some();
        let (spans, quotes) = spans_in(spans.unwrap_or(&[]))?;
        let alignment = align(text, tokens.as_deref(), spans.iter().zip(quotes))?;
        let words = tokens.unwrap_or_else(|| {
            alignment
                .tokens
                .iter()
                .map(|word| text[word.clone()].into())
                .collect()
        });
        let mut original = Original {
            string: text.to_owned(),
            tokens: Some(alignment.tokens),
            ..Original::default()
        };
        let columns = if has_spans {
            original.layers = vec![Layer {
                name: SPANS.to_owned(),
                spans,
            }];
            vec![words, alignment.tags]
        } else {
            vec![words]
        };
        Ok(Self {
            columns,
            original: Some(original.into()),
            nested: alignment.nested,
        })
    }
}

impl Records {
    fn new(keys: Keys, file: &str, keep_rows: bool) -> Self {
        let earlier = keys
            .lists
            .iter()
            .filter(|key| key.starts_with(PREDICTED))
            .count();
        let key = if earlier == 0 {
            PREDICTED.to_owned()
        } else {
            format!("{PREDICTED}_{}", earlier + 1)
        };
        let builder = TextBuilder::new(
            file,
            &keys.columns,
            keep_rows.then_some(Syntax::Json { key }),
        );
        Self {
            file: file.to_owned(),
            keys,
            builder,
            nested: None,
        }
    }
}

impl Parser for Records {
    fn next(
        &mut self,
        lines: &mut Lines,
        labels: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem> {
        let Keys {
            lists,
            has_spans,
            columns,
        } = &self.keys;
        loop {
            let number = lines.number + 1;
            let Some(line) = lines.next()?.map(without_stray_mark) else {
                return Ok(None);
            };
            if line.trim().is_empty() {
                self.builder.count_bytes(line)?;
                continue;
            }
            let json: Json = serde_json::from_str(line).map_err(|error| {
                Problem::Json(error.to_string().replace("at line 1 column", "at byte"))
            })?;
            let Record {
                columns: table,
                original,
                nested,
            } = Record::new(&json, lists, *has_spans)?;
            if nested > 0 {
                self.nested.get_or_insert((0, number)).0 += nested;
            }
            let tags = columns.label.map_or(&[][..], |column| &table[column]);
            if tags.len() < table[0].len() && !labels.is_lenient() {
                let key = columns.label_name.as_deref().unwrap_or("");
                return Err(Problem::Record(format!("this record has no {key:?}")));
            }
            for token in 0..table[0].len() {
                let cell = |column: usize| table[column].get(token).map_or("", |cell| cell);
                let label = tags
                    .get(token)
                    .map_or(Ok(""), |tag| labels.read(tag, number))?;
                self.builder.push_token(cell(columns.word), label, number)?;
                for extra in &columns.extras {
                    self.builder
                        .push_extra(cell(extra.number - 1).trim_matches(' '));
                }
            }
            if self.builder.tokens == 0 {
                self.builder.count_bytes(line)?;
                continue;
            }
            self.builder.push_line(line, None)?;
            self.builder.extend_to_last_line();
            return Ok(self
                .builder
                .finish()
                .map(|text| LabelledText { original, ..text }));
        }
    }

    fn warning(&self) -> Option<Warning> {
        let (count, line) = self.nested?;
        Some(Warning::NestedSpans {
            count,
            first: Place {
                file: self.file.clone(),
                line,
            },
        })
    }
}
