//! What can be wrong with a file: where, what, and what to do about it.

use std::{fmt, io};

use serde::Serialize;

use super::limits;

/// A line of a file, or with line 0 the file as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    pub file: String,
    pub line: u64,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {problem}")]
    Input { place: Place, problem: Problem },
    #[error(
        "the model predicts {model}, but the data is labelled with {data}\nhelp: pick another column with --label-column, or train a new model"
    )]
    OtherTask {
        model: &'static str,
        data: &'static str,
    },
    #[error("the tag set is not valid: {0}")]
    TagSet(&'static str),
}

impl Error {
    pub fn at(file: &str, line: u64, problem: Problem) -> Self {
        Self::Input {
            place: Place {
                file: file.to_owned(),
                line,
            },
            problem,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("cannot read it: {0}")]
    Io(io::Error),
    #[error(
        "this input is also the file that the output goes to\nhelp: send the output to another file"
    )]
    OwnOutput,
    #[error("the gzip data is damaged or cut short: {0}\nhelp: copy or compress the file again")]
    Gzip(io::Error),
    #[error(
        "this file unpacks to over {} times its size\nhelp: if it is a real corpus, unpack it with gunzip first",
        limits::GZIP_RATIO
    )]
    GzipRatio,
    #[error(
        "this line has bytes that are not valid {0}\nhelp: save the file as UTF-8 text, or name its encoding, as in --encoding windows-1252"
    )]
    BadBytes(&'static str),
    #[error(
        "this line has a NUL byte, so the file is not plain text\nhelp: save a workbook as CSV; for UTF-16 without a byte-order mark, give --encoding utf-16le"
    )]
    Nul,
    #[error("this line is over the limit of {} MiB\nhelp: put one token, or one JSON object, on each line", limits::LINE_BYTES >> 20)]
    LongLine,
    #[error("this token is over the limit of {} KiB\nhelp: shorten or remove it", limits::TOKEN_BYTES >> 10)]
    LongToken,
    #[error("this sentence is over the limit of {} tokens or {} MiB\nhelp: put a blank line between sentences, or give --sentences punctuation", limits::SENTENCE_TOKENS, limits::SENTENCE_BYTES >> 20)]
    LongSentence,
    #[error(
        "this corpus is over the limit of {} sentences or {} tokens\nhelp: work on a part of it at a time",
        limits::CORPUS_SENTENCES,
        limits::CORPUS_TOKENS
    )]
    LargeCorpus,
    #[error(
        "this label is over the limit of {} bytes\nhelp: if the labels are in another column, give --label-column",
        limits::LABEL_BYTES
    )]
    LongLabel,
    #[error(
        "this cell has the labels of a whole sentence\nhelp: put one word and its label on each row, or use JSON Lines of tokens and tags"
    )]
    SentenceInRow,
    #[error(
        "there are more different labels than the limit of {}\nhelp: if the labels are in another column, give --label-column",
        limits::LABELS
    )]
    ManyLabels,
    #[error(
        "this row is over the limit of {} columns\nhelp: put one token on each line",
        limits::COLUMNS
    )]
    ManyColumns,
    #[error("this row has {found} column{}, but the other rows have {expected}\nhelp: columns are separated by {separator} here; {advice}", if *.found == 1 { "" } else { "s" })]
    Ragged {
        found: usize,
        expected: usize,
        separator: &'static str,
        advice: &'static str,
    },
    #[error("this row has no word\nhelp: fill the word in, or remove the row")]
    EmptyWord,
    #[error(
        "a quoted word runs past the end of this line\nhelp: in CSV, a quotation mark is written \"\"\"\""
    )]
    OpenQuote,
    #[error(
        "{0:?} is not a valid label\nhelp: correct it, or write _ to leave the token unlabelled"
    )]
    BrokenLabel(String),
    #[error(
        "most labels here, such as {0:?}, are not valid entity labels\nhelp: pick another column with --label-column, or give --scheme plain"
    )]
    MostlyBroken(String),
    #[error(
        "most rows have an empty label\nhelp: write O for a token outside any entity, and _ for one that is not labelled"
    )]
    MostlyEmpty,
    #[error(
        "this file has entity labels, but the files before it have plain tags\nhelp: read them separately, or pick a column with --label-column"
    )]
    MixedTasks,
    #[error(
        "found no column of labels\nhelp: put a word and its label on each line, separated by a tab; or give --format and --label-column"
    )]
    NoLabels,
    #[error(
        "this looks like running text, not a token on each line\nhelp: put a word and its label on each line, with a blank line between sentences"
    )]
    RunningText,
    #[error(
        "there is no column {column}: the rows have {width}\nhelp: columns are numbered from 1"
    )]
    NoSuchColumn { column: String, width: usize },
    #[error(
        "column {0} holds the words, so it cannot hold the labels\nhelp: give both --word-column and --label-column"
    )]
    WordAsLabel(usize),
    #[error(
        "column {0} holds labels, so a model may not read it as input\nhelp: name only columns such as parts of speech or chunks"
    )]
    LabelAsInput(usize),
    #[error("there are no tokens in it\nhelp: put a word and its label on each line")]
    Empty,
    #[error(
        "the first megabyte has no tokens\nhelp: remove the comments or blank lines at the start"
    )]
    LongPreamble,
    #[error(
        "this line cannot be read as JSON: {0}\nhelp: JSON Lines has one whole object on each line"
    )]
    Json(String),
    #[error(
        "this is a JSON array, not JSON Lines\nhelp: put one object on each line; jq -c '.[]' does that for an array of objects"
    )]
    JsonArray,
    #[error(
        "{0}\nhelp: each line needs \"tokens\" and \"tags\" of the same length, or \"text\" and \"spans\" of start, end and label"
    )]
    Record(String),
    /// What is wrong with a document to tag, and what to do about it.
    #[error("{0}")]
    Document(String),
    #[error(
        "{0:?} holds numbers, not labels\nhelp: replace each number with its name, such as B-PER; for classes that are not entities, give --scheme plain"
    )]
    NumberedLabels(String),
    #[error("the span {start}..{end} {cause}\nhelp: {advice}")]
    Span {
        start: usize,
        end: usize,
        cause: String,
        advice: &'static str,
    },
}

/// Something that did not stop the reading, but that the user should know.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Warning {
    BrokenLabels {
        count: usize,
        first: Vec<(Place, String)>,
    },
    Respelled {
        from: String,
        to: String,
    },
    KeptApart {
        one: String,
        other: String,
    },
    NestedSpans {
        count: usize,
        first: Place,
    },
    EmptyFile {
        file: String,
    },
    /// Entity types or plain tags in gold data that a model does not have.
    UnknownLabels {
        names: Vec<String>,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BrokenLabels { count, first } => {
                write!(f, "tokens with a broken label count as unlabelled: {count}")?;
                first
                    .iter()
                    .try_for_each(|(place, label)| write!(f, "\n  {place}: {label:?}"))?;
                f.write_str(
                    "\nhelp: correct them, or write _ for no label; --strict refuses such files",
                )
            }
            Self::Respelled { from, to } => {
                write!(f, "{from} is read as {to}, its commoner spelling")
            }
            Self::KeptApart { one, other } => {
                write!(
                    f,
                    "{one} and {other} differ only in case; both are common, so they stay two tags"
                )
            }
            Self::NestedSpans { count, first } => {
                write!(
                    f,
                    "spans inside another span are left out: {count}, the first at {first}"
                )
            }
            Self::EmptyFile { file } => write!(f, "{file} has no tokens"),
            Self::UnknownLabels { names } => {
                write!(
                    f,
                    "the model has no {}, so every such label in the gold data counts as missed",
                    names.join(", ")
                )
            }
        }
    }
}
