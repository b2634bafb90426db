//! The text being read, held to the limits as it grows.

use std::sync::Arc;

use super::columns::Columns;
use crate::corpus::cells::CellsBuilder;
use crate::corpus::schema::Schema;
use crate::corpus::source::{RowOffsets, SourceLines, Syntax};
use crate::corpus::{LabelledText, Problem, Scheme, limits, normalize};

pub struct TextBuilder {
    cells: CellsBuilder,
    pub tokens: usize,
    /// The line of the first token.
    line: u64,
    /// The value in the sentence column, where there is one.
    pub id: String,
    schema: Arc<Schema>,
    scheme: Option<Scheme>,
    /// The lines so far, if they are being kept.
    source: Option<SourceLines>,
    /// The bytes of the lines so far, kept or not.
    bytes: usize,
    /// Where in those lines the sentence ends. Comments after that belong to the next one.
    end: usize,
}

impl TextBuilder {
    pub fn new(file: &str, columns: &Columns, syntax: Option<Syntax>) -> Self {
        let schema = Schema {
            file: file.to_owned(),
            layer: columns.label.map(|column| {
                columns
                    .label_name
                    .clone()
                    .unwrap_or_else(|| (column + 1).to_string())
            }),
            spelling: columns.spelling.clone().unwrap_or_default(),
            extras: columns.extras.clone(),
        };
        Self {
            cells: CellsBuilder::default(),
            tokens: 0,
            line: 0,
            id: String::new(),
            schema: Arc::new(schema),
            scheme: (columns.label.is_some() && columns.spelling.is_none())
                .then_some(Scheme::Plain),
            source: syntax.map(|syntax| SourceLines {
                text: String::new(),
                rows: Vec::new(),
                syntax: Arc::new(syntax),
                first: true,
                id: String::new(),
            }),
            bytes: 0,
            end: 0,
        }
    }

    /// Starts a token. A cell for each of the extra columns must follow.
    #[inline(always)]
    pub fn push_token(&mut self, word: &str, label: &str, line: u64) -> Result<(), Problem> {
        if word.is_empty() {
            return Err(Problem::EmptyWord);
        } else if word.len() > limits::TOKEN_BYTES {
            return Err(Problem::LongToken);
        } else if self.tokens == limits::SENTENCE_TOKENS
            || self.cells.bytes() > 4 * limits::SENTENCE_BYTES
        {
            return Err(Problem::LongSentence);
        }
        self.cells.push(&normalize(word));
        self.cells.push(label);
        if self.tokens == 0 {
            self.line = line;
        }
        self.tokens += 1;
        Ok(())
    }

    #[inline]
    pub fn push_extra(&mut self, cell: &str) {
        self.cells.push(&normalize(cell));
    }

    /// Whether the file has had no token yet.
    pub fn is_first(&self) -> bool {
        self.line == 0
    }

    /// The label of the last token.
    pub fn last_label(&self) -> &str {
        self.cells.before_last(self.schema.extras.len())
    }

    /// Adds a line, with the offsets within it if it is a token's row.
    #[inline(always)]
    pub fn push_line(&mut self, line: &str, row: Option<RowOffsets>) -> Result<(), Problem> {
        self.count_bytes(line)?;
        if let Some(SourceLines { text, rows, .. }) = &mut self.source {
            let start = text.len() as u32;
            let shift = |range: std::ops::Range<u32>| start + range.start..start + range.end;
            rows.extend(row.map(|row| RowOffsets {
                label: shift(row.label),
                tail: shift(row.tail),
                ..row
            }));
            text.push_str(line);
            text.push('\n');
        }
        Ok(())
    }

    /// Counts a line against the limit, so that no input goes on for ever without a sentence.
    #[inline]
    pub fn count_bytes(&mut self, line: &str) -> Result<(), Problem> {
        self.bytes += line.len() + 1;
        if self.bytes > limits::SENTENCE_BYTES {
            Err(Problem::LongSentence)
        } else {
            Ok(())
        }
    }

    /// Makes the lines so far part of this sentence.
    #[inline]
    pub fn extend_to_last_line(&mut self) {
        self.end = self.source.as_ref().map_or(0, |source| source.text.len());
    }

    /// The sentence so far, if it has any tokens.
    pub fn finish(&mut self) -> Option<LabelledText> {
        if self.tokens == 0 {
            return None;
        }
        let source = self.source.as_mut().map(|source| {
            let own = SourceLines {
                text: source.text[..self.end].to_owned(),
                rows: source.rows.clone(),
                syntax: source.syntax.clone(),
                first: source.first,
                id: self.id.clone(),
            };
            source.text.drain(..self.end);
            source.rows.clear();
            source.first = false;
            Box::new(own)
        });
        self.tokens = 0;
        self.bytes = 0;
        self.end = 0;
        Some(LabelledText {
            cells: self.cells.finish(self.schema.extras.len()),
            original: None,
            scheme: self.scheme,
            schema: self.schema.clone(),
            line: self.line,
            source,
        })
    }
}
