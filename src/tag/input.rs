//! Reading files of raw text, of rows or of JSON Lines as a stream of passages.

use std::path::{Path, PathBuf};

use super::kind::recognise;
use super::{Document, Error, Kind, Passage, Result};
use crate::corpus::{self, FileSummary, Lines, Place, Problem, ReadOptions, Reader, Splitting, Warning};
use crate::model::Model;

pub struct Passages {
    model: Model,
    /// What the caller says that every file is.
    given_kind: Option<Kind>,
    first_kind: Kind,
    splitting: Splitting,
    options: ReadOptions,
    source: Option<Source>,
    waiting: std::vec::IntoIter<PathBuf>,
    ready: std::vec::IntoIter<Passage>,
    files: Vec<FileSummary>,
    warnings: Vec<Warning>,
}

enum Source {
    Rows(Box<Reader>),
    Lines(Box<OpenFile>),
}

struct OpenFile {
    name: String,
    kind: Kind,
    lines: Lines,
    /// The code points so far.
    characters: usize,
}

fn at(file: &str, line: u64, problem: Problem) -> Error {
    corpus::Error::Input { place: Place { file: file.into(), line }, problem }.into()
}

impl OpenFile {
    /// The passages of some more lines, or `None` at the end.
    fn read(&mut self, model: &Model, splitting: Splitting) -> Result<Option<Vec<Passage>>> {
        let place = Place { file: self.name.clone(), line: self.lines.number + 1 };
        let text = match if self.kind == Kind::Text { self.lines.next_block() } else { self.lines.next() } {
            Ok(Some(text)) => text,
            Ok(None) => return Ok(None),
            Err(problem) => return Err(at(&self.name, self.lines.number, problem)),
        };
        if self.kind == Kind::Text {
            let start = self.characters;
            self.characters += text.chars().count();
            return Passage::split(model, text, splitting, start, place).map(Some);
        }
        if text.trim().is_empty() {
            return Ok(Some(Vec::new()));
        }
        let help = "each line is an object such as {\"text\": \"…\"} or {\"tokens\": [\"…\"]}";
        let unreadable = |error| Error::Document { place: place.clone(), cause: format!("{error}\nhelp: {help}") };
        let document = Document::from_json(text.trim_start_matches('\u{feff}').as_bytes()).map_err(unreadable)?;
        document.passages(model, splitting, &place).map(Some)
    }
}

impl Passages {
    /// Opens files, folders and `-` (standard input). With no `kind`, the start of each file tells its own.
    pub fn open(
        model: &Model,
        paths: &[PathBuf],
        kind: Option<Kind>,
        splitting: Splitting,
        options: ReadOptions,
    ) -> Result<Passages> {
        let mut files = corpus::list_files(paths)?;
        let Some(any) = files.first().cloned() else {
            let name = paths.first().map(|path| path.display().to_string()).unwrap_or_default();
            return Err(at(&name, 0, Problem::Empty));
        };
        // A file that is still empty has nothing to tag, and may be where a pipe takes our output.
        files.retain(|path| !path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0));
        let mut waiting = files.into_iter();
        let first = waiting.next().unwrap_or(any);
        let mut passages = Passages {
            model: model.clone(),
            given_kind: kind.or((splitting == Splitting::Spaces).then_some(Kind::Text)),
            first_kind: Kind::Text,
            splitting,
            options: options.for_tagging(&model.settings().input_columns()),
            source: None,
            waiting,
            ready: Vec::new().into_iter(),
            files: Vec::new(),
            warnings: Vec::new(),
        };
        passages.first_kind = passages.start(&first)?;
        Ok(passages)
    }

    /// That of the first file.
    pub fn kind(&self) -> Kind {
        self.first_kind
    }

    /// For the files of rows that have been read: what was recognised in them, and the warnings.
    pub fn findings(&self) -> (&[FileSummary], &[Warning]) {
        (&self.files, &self.warnings)
    }

    fn start(&mut self, path: &Path) -> Result<Kind> {
        let (name, bytes) = corpus::open(path);
        let recognised = bytes.and_then(|bytes| match self.given_kind {
            Some(kind) => Ok((kind, bytes)),
            None => recognise(&self.model, &name, bytes, &self.options),
        });
        let (kind, bytes) = recognised.map_err(|error| at(&name, 0, Problem::Io(error)))?;
        self.source = Some(if kind == Kind::Columns {
            Source::Rows(Reader::from_bytes(&name, bytes, &self.options).followed(self.waiting.len() > 0).into())
        } else {
            let open = if kind == Kind::Text { Lines::verbatim } else { Lines::new };
            let lines = open(bytes, self.options.encoding).map_err(|problem| at(&name, 0, problem))?;
            Source::Lines(OpenFile { name, kind, lines, characters: 0 }.into())
        });
        Ok(kind)
    }

    fn advance(&mut self) -> Result<Option<Passage>> {
        loop {
            if let Some(passage) = self.ready.next() {
                return Ok(Some(passage));
            }
            match &mut self.source {
                Some(Source::Rows(reader)) => {
                    if let Some(sentence) = reader.next() {
                        return Passage::new(&self.model, sentence?).map(Some);
                    }
                    self.files.extend_from_slice(reader.files());
                    self.warnings.extend(reader.warnings());
                    self.source = None;
                }
                Some(Source::Lines(file)) => match file.read(&self.model, self.splitting)? {
                    Some(passages) => self.ready = passages.into_iter(),
                    None => self.source = None,
                },
                None => {
                    let Some(path) = self.waiting.next() else { return Ok(None) };
                    self.start(&path)?;
                }
            }
        }
    }
}

impl Iterator for Passages {
    type Item = Result<Passage>;

    fn next(&mut self) -> Option<Result<Passage>> {
        self.advance().transpose()
    }
}
