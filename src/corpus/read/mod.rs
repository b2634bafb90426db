//! Reading files of any format a text at a time, in constant memory.
//!
//! A format is a file with a [`parser::FileFormat`], and a line in [`formats`]. The first megabyte
//! of a labelled file settles its layout ([`layout`], [`columns`]); the rest is held to it.

mod annotated;
mod builder;
mod columns;
mod conventions;
mod documents;
mod evidence;
mod formats;
mod head;
mod json;
mod labels;
mod layout;
mod lines;
mod markup;
mod parser;
mod paths;
mod raw;
mod reader;
mod records;
mod summary;
mod table;

pub(super) use self::conventions::is_reserved_name;
pub(super) use self::layout::wrapping;
pub use self::lines::{Bytes, Lines, unpack};
pub(super) use self::markup::is_markup;
pub use self::paths::{list_files, open};
pub use self::reader::Reader;
pub use self::summary::FileSummary;
