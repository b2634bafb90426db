//! Writing a sentence's lines out as they were read: untouched, with a label appended, or with the
//! label replaced.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use super::dialect::Dialect;

/// The name of the column or key that tagging adds.
pub(super) const PREDICTED: &str = "predicted";

/// A sentence's lines, with the comments before it and the blank lines after it.
#[derive(Clone, Debug)]
pub(super) struct SourceLines {
    pub text: String,
    /// Empty for JSON.
    pub rows: Vec<RowOffsets>,
    pub syntax: Arc<Syntax>,
    /// The sentence is the first of its file.
    pub first: bool,
    /// The value in the sentence column, or nothing.
    pub id: String,
}

/// Offsets into [`SourceLines::text`] for one token.
#[derive(Clone, Debug)]
pub(super) struct RowOffsets {
    pub label: Range<u32>,
    /// What follows the last cell on the line.
    pub tail: Range<u32>,
    /// How many empty cells the row leaves off its end.
    pub missing: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Syntax {
    /// `head` is the header row and all above it, without the last line end. It may be empty.
    Table { dialect: Dialect, head: String },
    /// `key` is one that the records do not use yet.
    Json { key: String },
}

impl SourceLines {
    /// Writes the rows, each with its label appended. A line of JSON gets one more key.
    pub fn write_appending<'a>(
        &self,
        out: &mut impl Write,
        labels: impl Iterator<Item = &'a str>,
    ) -> io::Result<()> {
        match &*self.syntax {
            Syntax::Json { key } => {
                let record = self.text.trim_end();
                write!(
                    out,
                    "{},\"{key}\":",
                    record.strip_suffix('}').unwrap_or(record)
                )?;
                serde_json::to_writer(&mut *out, &labels.collect::<Vec<_>>())?;
                out.write_all(b"}\n")
            }
            Syntax::Table { dialect, head } => {
                let separator = dialect.separator.byte();
                if self.first && !head.is_empty() {
                    writeln!(out, "{head}{}{PREDICTED}", char::from(separator))?;
                }
                self.splice(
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

    /// Writes the header, if the file has one.
    pub fn write_head(&self, out: &mut impl Write) -> io::Result<()> {
        match &*self.syntax {
            Syntax::Table { head, .. } if !head.is_empty() => writeln!(out, "{head}"),
            _ => Ok(()),
        }
    }

    /// Writes the lines with `labels` in place of their own, or as they were.
    pub fn write_body(&self, out: &mut impl Write, labels: Option<&[String]>) -> io::Result<()> {
        let Syntax::Table { dialect, .. } = &*self.syntax else {
            return out.write_all(self.text.as_bytes());
        };
        let labels = labels.into_iter().flatten().map(String::as_str);
        self.splice(
            out,
            labels,
            |row| &row.label,
            |out, row, label| {
                if row.label.is_empty() {
                    Ok(())
                } else {
                    dialect.write_cell(out, label)
                }
            },
        )?;
        // Sentences that were told apart by punctuation or by token numbers may now have other
        // neighbours.
        let after_rows = &self.text[self.rows.last().map_or(0, |row| row.tail.end as usize)..];
        let is_blank = |line: &str| {
            line.bytes()
                .all(|byte| byte.is_ascii_whitespace() || byte == dialect.separator.byte())
        };
        if !self.id.is_empty() || after_rows.lines().skip(1).any(is_blank) {
            Ok(())
        } else {
            out.write_all(b"\n")
        }
    }

    fn splice<'a, W: Write>(
        &self,
        out: &mut W,
        labels: impl Iterator<Item = &'a str>,
        replaced: impl Fn(&RowOffsets) -> &Range<u32>,
        write: impl Fn(&mut W, &RowOffsets, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let text = self.text.as_bytes();
        let mut written = 0;
        for (row, label) in self.rows.iter().zip(labels) {
            out.write_all(&text[written..replaced(row).start as usize])?;
            write(out, row, label)?;
            written = replaced(row).end as usize;
        }
        out.write_all(&text[written..])
    }
}
