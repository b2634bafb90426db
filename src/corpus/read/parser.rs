//! What a format has to provide.

use super::head::Head;
use super::labels::LabelInventory;
use super::lines::Lines;
use super::summary::FileSummary;
use crate::corpus::{Format, Kind, LabelledText, Problem, ReadOptions, Warning};

pub struct FileFormat {
    /// The values of `--format` that name it.
    pub names: &'static [Format],
    pub kind: Kind,
    /// Its offsets count line ends and a byte-order mark, so those must reach the parser as they
    /// are.
    pub is_verbatim: bool,
    /// Whether a file that starts like this is in this format, given that it is in none of the
    /// earlier ones.
    pub recognises: fn(&Head) -> bool,
    /// Returns `None` for a file that has no tokens.
    pub open: fn(NewFile) -> Result<Option<Opened>, Problem>,
}

/// A file of which no line has been taken yet.
pub struct NewFile<'a> {
    pub name: &'a str,
    pub options: &'a ReadOptions,
    pub lines: &'a mut Lines,
    pub labels: &'a mut LabelInventory,
    /// Its writer may be waiting for an answer.
    pub is_live: bool,
    /// Other files come after it.
    pub is_followed: bool,
}

pub struct Opened {
    pub parser: Box<dyn Parser>,
    /// The layout that was recognised, where there was one to recognise.
    pub summary: Option<FileSummary>,
}

pub trait Parser: Send {
    /// The next text, or `None` at the end. An error is taken to be on the line that `lines` has
    /// reached.
    fn next(
        &mut self,
        lines: &mut Lines,
        labels: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem>;

    /// What there is to say of the whole file, once it has ended.
    fn warning(&self) -> Option<Warning> {
        None
    }
}
