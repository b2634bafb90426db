//! Putting a model to work: reading what users give, tagging it, and saying how sure the tags are.

mod claims;
mod document;
mod id;
mod input;
mod kind;
mod lattice_decoder;
mod pipeline;
mod stream;
mod suspects;
mod tagger;
mod worker;

pub use claims::{Demand, MOST_DEMANDS};
pub use document::{Document, Passage};
pub use id::Id;
pub use input::Passages;
pub use kind::Kind;
pub use lattice_decoder::{Constraint, LatticeDecoder, Scored, SentenceLattice};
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
    #[error(
        "{place}: the id would be given back with {sentences} sentences, which is over the limit of {} MiB in all\nhelp: use a shorter id",
        document::MOST_ID_BYTES >> 20
    )]
    LargeId { place: Place, sentences: usize },
    #[error("{0}")]
    Option(String),
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Model(#[from] model::Error),
}
