//! Putting a model to work: reading what users give, tagging it, and saying how sure the tags are.

mod constraints;
mod error;
mod input;
mod lattice_decoder;
mod passage;
mod pipeline;
mod stream;
mod suspects;
mod tagger;
mod worker;

pub use constraints::MOST_CONSTRAINTS;
pub use error::{Error, Result};
pub use input::Passages;
pub use lattice_decoder::{Constraint, LatticeDecoder, Scored, SentenceLattice};
pub use passage::Passage;
pub use pipeline::{Alternative, Entity, MOST_PATHS, Options, Pipeline, Tagged};
pub use stream::stream;
pub use suspects::{Suspect, suspects};
pub use tagger::Tagger;

pub use crate::corpus::Kind;
