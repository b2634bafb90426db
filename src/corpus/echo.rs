//! Writing a sentence's lines out as they were read: untouched, with a label appended, or with the label replaced.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use super::Sentence;
use super::read::Dialect;

/// The name of the column or key that tagging adds.
pub(super) const PREDICTED: &str = "predicted";

/// A sentence's lines, with the comments before it and the blank lines after it.
#[derive(Clone, Debug)]
pub(super) struct Echo {
    pub text: String,
    /// Empty for JSON.
    pub rows: Vec<Row>,
    pub source: Arc<Source>,
    /// The sentence is the first of its file.
    pub first: bool,
    /// The value in the sentence column, or nothing.
    pub id: String,
}

/// Offsets into [`Echo::text`] for one token.
#[derive(Clone, Debug)]
pub(super) struct Row {
    pub label: Range<u32>,
    /// What follows the last cell on the line.
    pub tail: Range<u32>,
    /// How many empty cells the row leaves off its end.
    pub missing: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Source {
    /// `head` is the header row and all above it, without the last line end. It may be empty.
    Table { dialect: Dialect, head: String },
    /// `key` is one that the records do not use yet.
    Json { key: String },
}

/// Writes the sentence's rows as they were read, each with its label appended; a line of JSON gets one more key.
/// A sentence that has no rows, as from raw text, is written as words and labels.
pub fn write_tagged(out: &mut impl Write, sentence: &Sentence, labels: &[impl AsRef<str>]) -> io::Result<()> {
    assert_eq!(labels.len(), sentence.len(), "a label for each word");
    let labels = labels.iter().map(AsRef::as_ref);
    let Some(echo) = &sentence.echo else {
        for (word, label) in sentence.words().zip(labels) {
            [word, "\t", label, "\n"].iter().try_for_each(|part| out.write_all(part.as_bytes()))?;
        }
        return out.write_all(b"\n");
    };
    match &*echo.source {
        Source::Json { key } => {
            let record = echo.text.trim_end();
            write!(out, "{},\"{key}\":", record.strip_suffix('}').unwrap_or(record))?;
            serde_json::to_writer(&mut *out, &labels.collect::<Vec<_>>())?;
            out.write_all(b"}\n")
        }
        Source::Table { dialect, head } => {
            let separator = dialect.separator.byte();
            if echo.first && !head.is_empty() {
                writeln!(out, "{head}{}{PREDICTED}", char::from(separator))?;
            }
            echo.splice(
                out,
                labels,
                |row| &row.tail,
                |out, row, label| {
                    (0..=row.missing).try_for_each(|_| out.write_all(&[separator]))?;
                    dialect.write_cell(out, label)
                },
            )
        }
    }
}

impl Echo {
    /// Writes the header, if the file has one.
    pub fn write_head(&self, out: &mut impl Write) -> io::Result<()> {
        match &*self.source {
            Source::Table { head, .. } if !head.is_empty() => writeln!(out, "{head}"),
            _ => Ok(()),
        }
    }

    /// Writes the lines with `labels` in place of their own, or as they were.
    pub fn write_body(&self, out: &mut impl Write, labels: Option<&[String]>) -> io::Result<()> {
        let Source::Table { dialect, .. } = &*self.source else { return out.write_all(self.text.as_bytes()) };
        let labels = labels.into_iter().flatten().map(String::as_str);
        self.splice(
            out,
            labels,
            |row| &row.label,
            |out, row, label| {
                if row.label.is_empty() { Ok(()) } else { dialect.write_cell(out, label) }
            },
        )?;
        // Sentences that were told apart by punctuation or by token numbers may now have other neighbours.
        let after_rows = &self.text[self.rows.last().map_or(0, |row| row.tail.end as usize)..];
        let is_blank =
            |line: &str| line.bytes().all(|byte| byte.is_ascii_whitespace() || byte == dialect.separator.byte());
        if !self.id.is_empty() || after_rows.lines().skip(1).any(is_blank) { Ok(()) } else { out.write_all(b"\n") }
    }

    fn splice<'a, W: Write>(
        &self,
        out: &mut W,
        labels: impl Iterator<Item = &'a str>,
        replaced: impl Fn(&Row) -> &Range<u32>,
        write: impl Fn(&mut W, &Row, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let (text, mut written) = (self.text.as_bytes(), 0);
        for (row, label) in self.rows.iter().zip(labels) {
            out.write_all(&text[written..replaced(row).start as usize])?;
            write(out, row, label)?;
            written = replaced(row).end as usize;
        }
        out.write_all(&text[written..])
    }
}
