//! Turns raw text into features for a tagger: GloVe and fastText vectors, Brown clusters and
//! character language models.
//!
//! [`Text::read`] goes through the input once, and each method then trains on the result, on all
//! the threads of the current rayon pool.

pub mod brown;
pub mod char_lm;
mod descent;
pub mod fasttext;
pub mod glove;
mod pairs;
mod table;
mod text;
mod vocabulary;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;

pub use self::descent::Descent;
pub use self::text::{Level, Reading, Text};
use crate::corpus;

/// Bytes for counting, unless a setting says otherwise.
pub const DEFAULT_MEMORY: usize = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] corpus::Error),
    #[error(
        "{0}: this line is over the limit of {limit} MiB\nhelp: break it up, for instance with `fold -s -w 100000`",
        limit = corpus::limits::LINE_BYTES >> 20
    )]
    LongLine(corpus::Place),
    #[error("{name} is {value}\nhelp: choose a value from {range}")]
    Setting {
        name: &'static str,
        value: String,
        range: String,
    },
    #[error(
        "fewer than two different words occur {min_count} times or more in the text\n\
         help: give more text, or lower --min-count"
    )]
    TooFewWords { min_count: u64 },
    #[error("the text has more than 4 billion different words\nhelp: clean it, or raise --memory")]
    TooManyWords,
    #[error(
        "no two words of the vocabulary occur together in a sentence\n\
         help: give running text rather than a word a line, or lower --min-count"
    )]
    NoContext,
    #[error(
        "training diverged by epoch {epoch}\nhelp: try a --learning-rate below {learning_rate}"
    )]
    Diverged { epoch: usize, learning_rate: f32 },
    #[error(
        "there is not enough memory for {rows} vectors of {columns} numbers\n\
         help: raise --min-count, or lower --dimensions"
    )]
    OutOfMemory { rows: usize, columns: usize },
    #[error("the text is too short to hold a sentence out\nhelp: give more text")]
    OneSentence,
    #[error("{} is the checkpoint of an unfinished run\nhelp: go on with --resume, or delete it", .0.display())]
    Unfinished(PathBuf),
    #[error("{} is from a run with other text or settings\nhelp: give the same as before, or delete it", .0.display())]
    OtherRun(PathBuf),
    #[error(
        "interrupted; a checkpoint is saved\nhelp: run the same command with --resume to go on"
    )]
    Interrupted,
    #[error(transparent)]
    Model(#[from] crate::model::Error),
    #[error(transparent)]
    Scratch(#[from] crate::spool::Error),
    #[error(transparent)]
    Vectors(#[from] crate::vectors::Invalid),
}

fn check<T: PartialOrd + Display>(
    name: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error::Setting {
        name,
        value: value.to_string(),
        range: format!("{} to {}", range.start(), range.end()),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its steps are bytes of text, whose total is not known ahead.
    Reading,
    Counting,
    Training,
    Clustering,
}

/// Hears how a run is going, from any thread.
pub trait Progress: Sync {
    fn start(&self, _stage: Stage, _steps: u64) {}
    fn advance(&self, _steps: u64) {}
    /// Epochs count from 1, and `loss` is the epoch's mean.
    fn epoch(&self, _epoch: usize, _loss: f64) {}
    /// Follows an epoch of a language model, for each character of the held-out text.
    fn perplexity(&self, _perplexity: f64) {}
}

/// Ignores all progress.
pub struct Silent;

impl Progress for Silent {}
