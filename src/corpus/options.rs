//! What a caller can say about files. Whatever is left unsaid is recognised from their content.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use encoding_rs::Encoding;
use serde::Serialize;

use super::{Scheme, Spelling};

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// What every file is. With `None`, the start of each tells its own, and it is text unless
    /// something shows otherwise.
    pub kind: Option<Kind>,
    /// The plain tags of the model at hand. A column of them shows that a file has a token a row.
    pub known_tags: Vec<String>,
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
    /// The columns, numbered from 1, that a model reads. They must exist, and are never taken for
    /// labels.
    pub input_columns: Vec<usize>,
    /// Keep each sentence's lines as they were, to write them out again. Only then does a
    /// [`Corpus`](super::Corpus) keep a record's own string and spans beside its tokens and tags.
    pub keep_rows: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            kind: Some(Kind::Columns),
            known_tags: Vec::new(),
            encoding: None,
            format: None,
            separator: None,
            word_column: None,
            label_column: None,
            scheme: None,
            sentences: None,
            strict: false,
            labels: Labels::default(),
            input_columns: Vec::new(),
            keep_rows: false,
        }
    }
}

impl ReadOptions {
    /// Whether it says anything that only a labelled file can have.
    pub(super) fn describes_rows(&self) -> bool {
        self.format.is_some()
            || self.separator.is_some()
            || self.word_column.is_some()
            || self.label_column.is_some()
    }

    /// For files that a model reading `input_columns` is to tag, and
    /// [`write_tagged`](super::write_tagged) to write back.
    pub fn for_tagging(self, input_columns: &[usize]) -> Self {
        Self {
            labels: Labels::Optional,
            input_columns: input_columns.to_vec(),
            keep_rows: true,
            ..self
        }
    }
}

/// What an input is, to a command that needs no labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Kind {
    /// Running text
    Text,
    /// A token a row, in any layout that `train` reads
    Columns,
    /// An object a line, with "text" or "tokens"
    Jsonl,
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
    /// A system's answers to a gold file with this spelling (none for plain tags). `gold_layout` is
    /// that file's number of columns and its label column, in case the answers have the same
    /// layout.
    Predicted {
        spelling: Option<Spelling>,
        gold_layout: Option<(usize, usize)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// A token on each line, in columns separated by tabs or spaces
    #[cfg_attr(feature = "cli", value(alias = "conll", alias = "tsv"))]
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
        match name
            .to_ascii_lowercase()
            .trim_end_matches(".gz")
            .rsplit_once('.')?
            .1
        {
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum Boundary {
    /// A blank line, or markup such as </s>
    BlankLines,
    /// Those, and final punctuation outside an entity
    Punctuation,
    /// A new value in the sentence column, numbered from 0
    #[cfg_attr(feature = "cli", value(skip))]
    SentenceColumn(usize),
    /// The token numbers in this column starting again
    #[cfg_attr(feature = "cli", value(skip))]
    IndexColumn(usize),
    /// The end of a line of JSON
    #[cfg_attr(feature = "cli", value(skip))]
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
        Ok(text
            .parse()
            .map_or_else(|_| Self::Name(text.to_owned()), Self::Number))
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
