//! What a caller can say about files. Whatever is left unsaid is recognised from their content.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use encoding_rs::Encoding;
use serde::Serialize;

use super::{Scheme, Spelling};

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The encoding of files without a byte-order mark. The default is UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub format: Option<Format>,
    pub separator: Option<Separator>,
    pub word_column: Option<Column>,
    pub label_column: Option<Column>,
    pub scheme: Option<Scheme>,
    pub sentences: Option<Boundary>,
    /// Refuse broken labels, which otherwise leave their tokens unlabelled.
    pub strict: bool,
    pub labels: Labels,
    /// The columns, numbered from 1, that a model reads. They must exist, and are never taken for labels.
    pub input_columns: Vec<usize>,
    /// Keep each sentence's lines as they were, to write them out again.
    pub keep_rows: bool,
}

impl ReadOptions {
    /// For files that a model reading `input_columns` is to tag, and [`write_tagged`](super::write_tagged) to echo.
    pub fn for_tagging(self, input_columns: &[usize]) -> Self {
        Self { labels: Labels::Optional, input_columns: input_columns.to_vec(), keep_rows: true, ..self }
    }
}

/// Which labels the caller is after.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Labels {
    #[default]
    Gold,
    /// The file may have none.
    Optional,
    /// The gold labels of a file that also has predictions in its last label column.
    BesidePredictions,
    /// A system's answers to a gold file with this spelling (none for plain tags) and this many columns.
    Predicted { spelling: Option<Spelling>, gold_width: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// A token on each line, in columns separated by tabs or spaces
    #[value(alias = "conll", alias = "tsv")]
    Columns,
    /// CoNLL-U
    Conllu,
    /// A token on each row of a spreadsheet
    Csv,
    /// JSON Lines of tokens and tags
    Jsonl,
    /// JSON Lines of text and character spans
    Spans,
}

impl Format {
    /// The format that a file's name suggests.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().trim_end_matches(".gz").rsplit_once('.')?.1 {
            "conll" | "tsv" | "iob" | "iob2" | "bio" => Some(Self::Columns),
            "conllu" => Some(Self::Conllu),
            "csv" => Some(Self::Csv),
            "jsonl" | "ndjson" | "json" => Some(Self::Jsonl),
            _ => None,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Columns => "conll",
            Self::Conllu => "conllu",
            Self::Csv => "csv",
            Self::Jsonl | Self::Spans => "jsonl",
        }
    }

    pub fn is_json(self) -> bool {
        matches!(self, Self::Jsonl | Self::Spans)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Separator {
    Tab,
    Space,
    Comma,
    Semicolon,
    /// Each line is one word
    None,
}

impl Separator {
    pub(super) fn byte(self) -> u8 {
        match self {
            Self::Tab | Self::None => b'\t',
            Self::Space => b' ',
            Self::Comma => b',',
            Self::Semicolon => b';',
        }
    }

    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Tab | Self::None => "tabs",
            Self::Space => "spaces",
            Self::Comma => "commas",
            Self::Semicolon => "semicolons",
        }
    }

    pub(super) fn is_csv(self) -> bool {
        matches!(self, Self::Comma | Self::Semicolon)
    }
}

/// What ends a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Boundary {
    /// A blank line, or markup such as </s>
    BlankLines,
    /// Those, and final punctuation outside an entity
    Punctuation,
    /// A new value in the sentence column, numbered from 0
    #[value(skip)]
    SentenceColumn(usize),
    /// The token numbers in this column starting again
    #[value(skip)]
    IndexColumn(usize),
    /// The end of a line of JSON
    #[value(skip)]
    Lines,
}

/// A column, by its number from 1 or by its name in the header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Column {
    Number(usize),
    Name(String),
}

impl FromStr for Column {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::Name(text.to_owned()), Self::Number))
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}
