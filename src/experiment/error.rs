//! What can stop an experiment.

use std::io;
use std::path::PathBuf;

use crate::{corpus, model, train};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    File(String),
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("interrupted\nhelp: run the same command again to go on")]
    Interrupted,
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Model(#[from] model::Error),
    #[error(transparent)]
    Train(#[from] train::Error),
}
