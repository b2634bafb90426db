//! Files, tag schemes, spans, and the splitting and normalising of text.

mod arabic;
mod audit;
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
mod syllables;
mod tagset;
mod target;
mod tokenize;
mod write;

pub use arabic::Arabic;
pub use audit::{Audit, Finding, Index, Overlap};
pub use collection::{Corpus, deal};
pub use echo::write_tagged;
pub use error::{Error, Place, Problem, Warning};
pub use label::{Form, Label, Role, Spelling, UNLABELLED};
pub use names::Names;
pub use normalize::normalize;
pub use options::{Boundary, Column, Format, Labels, ReadOptions, Separator};
pub use read::{Bytes, FileSummary, Lines, Reader, has_token_rows, list_files, locate, open, unpack};
pub use scheme::{Scheme, Span, spans, with_adjacency};
pub use sentence::Sentence;
pub use syllables::{JOINER, WORD};
pub use tagset::{InnerScheme, TagSet};
pub use target::Target;
pub use tokenize::{Splitting, tokenize};
pub use write::{WriteError, Writer};
