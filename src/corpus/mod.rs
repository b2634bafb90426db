//! Files, tag schemes, spans, and the splitting and normalising of text.

mod collection;
mod echo;
mod error;
mod label;
pub mod limits;
mod names;
mod normalize;
mod options;
mod read;
mod scheme;
mod sentence;
mod tagset;

pub use collection::{Corpus, deal};
pub use echo::write_tagged;
pub use error::{Error, Place, Problem, Warning};
pub use label::{Form, Label, Role, Spelling, UNLABELLED};
pub use names::Names;
pub use normalize::normalize;
pub use options::{Boundary, Column, Format, Labels, ReadOptions, Separator};
pub use read::{FileSummary, Reader, list_files};
pub use scheme::{Scheme, Span, spans, with_adjacency};
pub use sentence::Sentence;
pub use tagset::{InnerScheme, TagSet};
