//! The sentence being read, held to the limits as it grows.

use std::sync::Arc;

use super::columns::Columns;
use crate::corpus::echo::{Echo, Row, Source};
use crate::corpus::sentence::{Cells, Shape};
use crate::corpus::{Problem, Scheme, Sentence, limits, normalize};

pub struct Draft {
    cells: Cells,
    pub tokens: usize,
    /// The line of the first token.
    line: u64,
    /// The value in the sentence column, where there is one.
    pub id: String,
    shape: Arc<Shape>,
    scheme: Option<Scheme>,
    /// The lines so far, if they are being kept.
    echo: Option<Echo>,
    /// The bytes of the lines so far, kept or not.
    bytes: usize,
    /// Where in the echo the sentence ends. Comments after that belong to the next one.
    end: usize,
}

impl Draft {
    pub fn new(file: &str, columns: &Columns, source: Option<Source>) -> Self {
        let spelling = columns.spelling.clone().unwrap_or_default();
        Self {
            cells: Cells::default(),
            tokens: 0,
            line: 0,
            id: String::new(),
            shape: Arc::new(Shape { file: file.to_owned(), spelling, others: columns.others.clone() }),
            scheme: (columns.label.is_some() && columns.spelling.is_none()).then_some(Scheme::Plain),
            echo: source.map(|source| Echo {
                text: String::new(),
                rows: Vec::new(),
                source: Arc::new(source),
                first: true,
                id: String::new(),
            }),
            bytes: 0,
            end: 0,
        }
    }

    /// Starts a token. A cell for each of the other columns must follow.
    #[inline(always)]
    pub fn push_token(&mut self, word: &str, label: &str, line: u64) -> Result<(), Problem> {
        if word.is_empty() {
            return Err(Problem::EmptyWord);
        } else if word.len() > limits::TOKEN_BYTES {
            return Err(Problem::LongToken);
        } else if self.tokens == limits::SENTENCE_TOKENS || self.cells.bytes() > 4 * limits::SENTENCE_BYTES {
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
    pub fn push_other(&mut self, cell: &str) {
        self.cells.push(&normalize(cell));
    }

    /// Whether the file has had no token yet.
    pub fn is_first(&self) -> bool {
        self.line == 0
    }

    /// The label of the last token.
    pub fn last_label(&self) -> &str {
        self.cells.before_last(self.shape.others.len())
    }

    /// Adds a line, with the offsets within it if it is a token's row.
    #[inline(always)]
    pub fn push_line(&mut self, line: &str, row: Option<Row>) -> Result<(), Problem> {
        self.count_bytes(line)?;
        if let Some(Echo { text, rows, .. }) = &mut self.echo {
            let start = text.len() as u32;
            let shift = |range: std::ops::Range<u32>| start + range.start..start + range.end;
            rows.extend(row.map(|row| Row { label: shift(row.label), tail: shift(row.tail), ..row }));
            text.push_str(line);
            text.push('\n');
        }
        Ok(())
    }

    /// Counts a line against the limit, so that no input goes on for ever without a sentence.
    #[inline]
    pub fn count_bytes(&mut self, line: &str) -> Result<(), Problem> {
        self.bytes += line.len() + 1;
        if self.bytes > limits::SENTENCE_BYTES { Err(Problem::LongSentence) } else { Ok(()) }
    }

    /// Makes the lines so far part of this sentence.
    #[inline]
    pub fn claim_lines(&mut self) {
        self.end = self.echo.as_ref().map_or(0, |echo| echo.text.len());
    }

    /// The sentence so far, if it has any tokens.
    pub fn finish(&mut self) -> Option<Sentence> {
        if self.tokens == 0 {
            return None;
        }
        let mut sentence = self.cells.finish(self.shape.clone(), self.scheme);
        sentence.line = self.line;
        sentence.echo = self.echo.as_mut().map(|echo| {
            let own = Echo {
                text: echo.text[..self.end].to_owned(),
                rows: echo.rows.clone(),
                source: echo.source.clone(),
                first: echo.first,
                id: self.id.clone(),
            };
            echo.text.drain(..self.end);
            echo.rows.clear();
            echo.first = false;
            Box::new(own)
        });
        (self.tokens, self.bytes, self.end) = (0, 0, 0);
        Some(sentence)
    }
}
