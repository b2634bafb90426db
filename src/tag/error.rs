//! What can go wrong in tagging.

use crate::corpus::{self, Place};
use crate::model;

/// The most bytes that a document's id may take in the output, where each sentence repeats it.
pub(super) const MOST_ID_BYTES: usize = 256 << 20;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {cause}")]
    Document { place: Place, cause: String },
    #[error(
        "{place}: the id would be given back with {sentences} sentences, which is over the limit of {} MiB in all\nhelp: use a shorter id",
        MOST_ID_BYTES >> 20
    )]
    LargeId { place: Place, sentences: usize },
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Model(#[from] model::Error),
}
