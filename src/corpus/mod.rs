//! Labelled texts: reading, splitting and writing them, and their tag schemes.
//!
//! A [`Reader`] turns files of any format into [`LabelledText`]s, and a [`Splitter`] turns those
//! into [`Sentence`]s.

mod align;
mod arabic;
mod audit;
mod cells;
mod collection;
mod detect;
mod dialect;
mod document;
mod error;
mod id;
mod label;
mod layer;
pub mod limits;
mod names;
mod normalize;
mod options;
mod punctuation;
mod read;
mod schema;
mod scheme;
mod sentence;
mod source;
mod split;
mod syllables;
mod tagset;
mod target;
mod text;
mod tokenize;
mod write;

pub use arabic::Arabic;
pub use audit::{Audit, Finding, Index, Overlap};
pub use collection::{Corpus, assign_parts};
pub use document::Document;
pub use error::{Error, Place, Problem, Warning};
pub use id::Id;
pub use label::{Form, Label, Role, Spelling, UNLABELLED};
pub use layer::{CharSpan, FORBID, FORCE, Layer};
pub use names::Names;
pub use normalize::normalize;
pub use options::{Boundary, Column, Format, Kind, Labels, ReadOptions, Separator};
pub use read::{Bytes, FileSummary, Lines, Reader, list_files, open, unpack};
pub use scheme::{Scheme, Span, spans, with_adjacency};
pub use sentence::Sentence;
pub use split::Splitter;
pub use syllables::WORD;
pub use tagset::{InnerScheme, TagSet};
pub use target::Target;
pub use text::{LabelledText, Surface};
pub use tokenize::{JOINER, Splitting, tokenize};
pub use write::{WriteError, Writer, write_tagged};
