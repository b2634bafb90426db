//! What was recognised in a file.

use std::fmt;

use serde::Serialize;

use super::columns::Columns;
use crate::corpus::{Boundary, Format, Separator};

/// Columns are numbered from 1 here.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FileSummary {
    pub file: String,
    pub format: Format,
    pub separator: Option<Separator>,
    /// The line of the header row.
    pub header_line: Option<usize>,
    pub width: usize,
    pub word_column: usize,
    pub label_column: Option<usize>,
    /// The label column's name, in a file that names its columns.
    pub label_name: Option<String>,
    /// Columns that hold labels too.
    pub other_label_columns: Vec<usize>,
    pub boundary: Boundary,
    pub sentences: usize,
    pub tokens: usize,
}

impl FileSummary {
    /// That of a file with a record on each line, before any is read.
    pub(super) fn new(file: &str, format: Format, columns: &Columns) -> Self {
        Self {
            file: file.to_owned(),
            format,
            separator: None,
            header_line: None,
            width: columns.width,
            word_column: columns.word + 1,
            label_column: columns.label.map(|column| column + 1),
            label_name: columns.label_name.clone(),
            other_label_columns: columns
                .alternatives
                .iter()
                .map(|column| column + 1)
                .collect(),
            boundary: Boundary::Lines,
            sentences: 0,
            tokens: 0,
        }
    }

    /// Whether the rows of the two files could be in one file.
    pub fn has_columns_of(&self, other: &Self) -> bool {
        (self.width, self.word_column, self.label_column)
            == (other.width, other.word_column, other.label_column)
    }
}

/// The layout, without the file's name and counts.
impl fmt::Display for FileSummary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.format, self.separator) {
            (Format::Jsonl, _) => f.write_str("JSON Lines of tokens")?,
            (Format::Spans, _) => f.write_str("JSON Lines of text")?,
            (Format::Conllu, _) => f.write_str("CoNLL-U")?,
            (_, None | Some(Separator::None)) => f.write_str("a word on each line")?,
            (_, Some(separator)) => write!(
                f,
                "{} columns separated by {}",
                self.width,
                separator.plural()
            )?,
        }
        if let Some(line) = self.header_line {
            write!(f, ", header on line {line}")?;
        }
        if self.word_column > 1 && self.format != Format::Conllu {
            write!(f, ", words in column {}", self.word_column)?;
        }
        if let Some(column) = self.label_column {
            write!(f, ", labels in column {column}")?;
        }
        if let Some(name) = &self.label_name {
            write!(f, " ({name})")?;
        }
        match self.boundary {
            Boundary::Punctuation => f.write_str(", sentences cut at final punctuation"),
            Boundary::SentenceColumn(column) | Boundary::IndexColumn(column) => {
                write!(f, ", sentences by column {}", column + 1)
            }
            Boundary::BlankLines | Boundary::Lines => Ok(()),
        }
    }
}
