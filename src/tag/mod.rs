//! Putting a model to work: reading what users give, tagging it, and saying how sure the tags are.

mod analyst;
mod document;
mod input;
mod pipeline;
mod stream;
mod suspects;
mod tagger;
mod worker;

pub use analyst::{Analyst, Chart, Constraint, Scored};
pub use document::{Demand, Document, MOST_DEMANDS, Passage};
pub use input::{Kind, Passages};
pub use pipeline::{Alternative, Entity, MOST_PATHS, Options, Pipeline, Tagged};
pub use stream::stream;
pub use suspects::{Suspect, suspects};
pub use tagger::Tagger;

use crate::corpus::{self, Place};
use crate::model;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {cause}")]
    Document { place: Place, cause: String },
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Model(#[from] model::Error),
}
