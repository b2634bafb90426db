//! Files as a stream of passages for a model.

use std::path::PathBuf;

use super::{Passage, Result};
use crate::corpus::{self, Kind, Problem, ReadOptions, Reader, Splitting};
use crate::model::Model;

pub struct Passages {
    model: Model,
    splitting: Splitting,
    reader: Reader,
    first_kind: Kind,
    ready: std::vec::IntoIter<Passage>,
}

impl Passages {
    /// Opens files, folders and `-` (standard input). With no `kind`, the start of each file tells
    /// its own.
    pub fn open(
        model: &Model,
        paths: &[PathBuf],
        kind: Option<Kind>,
        splitting: Splitting,
        options: ReadOptions,
    ) -> Result<Passages> {
        let tags = model.tags();
        let options = ReadOptions {
            kind: kind.or((splitting == Splitting::Spaces).then_some(Kind::Text)),
            known_tags: if tags.is_plain() {
                tags.kinds().to_vec()
            } else {
                Vec::new()
            },
            ..options.for_tagging(&model.settings().input_columns())
        };
        let mut reader = Reader::open(&files_to_tag(paths)?, &options)?;
        let first_kind = reader.first_kind()?;
        Ok(Passages {
            model: model.clone(),
            splitting,
            reader,
            first_kind,
            ready: Vec::new().into_iter(),
        })
    }

    /// That of the first file.
    pub fn kind(&self) -> Kind {
        self.first_kind
    }

    /// It knows what was recognised in the files so far.
    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    fn advance(&mut self) -> Result<Option<Passage>> {
        loop {
            if let Some(passage) = self.ready.next() {
                return Ok(Some(passage));
            }
            let Some(text) = self.reader.next() else {
                return Ok(None);
            };
            self.ready = Passage::of_text(&self.model, text?, self.splitting)?.into_iter();
        }
    }
}

/// A file that is still empty has nothing to tag, and may be where a pipe takes our output. One is
/// kept if all are.
fn files_to_tag(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = corpus::list_files(paths)?;
    let Some(first) = files.first().cloned() else {
        let name = paths
            .first()
            .map(|path| path.display().to_string())
            .unwrap_or_default();
        return Err(corpus::Error::at(&name, 0, Problem::Empty).into());
    };
    files.retain(|path| {
        !path
            .metadata()
            .is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
    });
    Ok(if files.is_empty() { vec![first] } else { files })
}

impl Iterator for Passages {
    type Item = Result<Passage>;

    fn next(&mut self) -> Option<Result<Passage>> {
        self.advance().transpose()
    }
}
