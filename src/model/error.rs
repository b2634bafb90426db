//! What can go wrong with a model, and what to do about it.

use std::path::PathBuf;

use super::{FORMAT, MODEL_FILE};
use crate::corpus::{self, Place};
use crate::device;

impl Error {
    pub fn is_out_of_gpu_memory(&self) -> bool {
        matches!(self, Error::Device(device::Error::OutOfMemory(_)))
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error("{0}")]
    Limit(String),
    #[error(
        "the training data has no entities or tags to learn\nhelp: `engine check` shows how it was read; --label-column picks another column"
    )]
    NoLabels,
    #[error(
        "{place}: the model reads column {column} besides the words, which this input does not have\nhelp: give files with the columns that it was trained on; a column of labels is never read as input"
    )]
    MissingColumn { place: Place, column: usize },
    #[error("{file}:{line}: {cause}")]
    List {
        file: String,
        line: usize,
        cause: String,
    },
    #[error("cannot read {}", path.display())]
    Read {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error("cannot write {}", path.display())]
    Write {
        path: PathBuf,
        source: std::io::Error,
    },
    #[error(
        "{file} is not a Nishan model, or is damaged: {cause}\nhelp: `engine train` writes {MODEL_FILE}, and `engine import` converts a tagger from Hugging Face; if this is a copy, copy it again"
    )]
    Damaged { file: String, cause: String },
    #[error(
        "{file} has format {format}, but this release reads up to {}\nhelp: upgrade Nishan",
        FORMAT
    )]
    Newer { file: String, format: u32 },
    #[error("{file} is not a {wanted}\nhelp: {maker} writes one")]
    OtherKind {
        file: String,
        wanted: &'static str,
        maker: &'static str,
    },
    #[error(
        "{name} is a {class}, not a token classifier with labels\nhelp: `engine train --encoder` fine-tunes it on your own data"
    )]
    NotTagger { name: String, class: String },
    #[error(transparent)]
    Hub(#[from] crate::hub::Error),
    #[error(transparent)]
    Vectors(#[from] crate::vectors::ReadError),
    #[error(transparent)]
    Scratch(#[from] crate::spool::Error),
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
}
