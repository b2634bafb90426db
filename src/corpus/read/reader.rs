//! The one reader: files, folders and standard input as a stream of labelled texts.

use std::collections::VecDeque;
use std::io::Read;
use std::path::PathBuf;

use hashbrown::HashMap;

use super::formats;
use super::head::Head;
use super::labels::LabelInventory;
use super::lines::{Bytes, Lines};
use super::parser::{NewFile, Opened, Parser};
use super::paths::{STANDARD_INPUT, list_files, name_of, open};
use super::summary::FileSummary;
use crate::corpus::{Error, Kind, LabelledText, Labels, Problem, ReadOptions, Warning};

/// The texts of some files, in order. It ends at the first error.
pub struct Reader {
    options: ReadOptions,
    /// What the caller asked for, to name it if it holds nothing.
    request: String,
    waiting: VecDeque<Input>,
    current: Option<OpenFile>,
    first_kind: Option<Kind>,
    labels: LabelInventory,
    files: Vec<FileSummary>,
    warnings: Vec<Warning>,
}

enum Input {
    Path(PathBuf),
    Stream(String, Bytes),
}

struct OpenFile {
    name: String,
    lines: Lines,
    parser: Box<dyn Parser>,
    /// Whether the last of the reader's summaries is this file's.
    has_summary: bool,
    broken_before: usize,
}

impl Reader {
    /// Reads files, folders and `-` (standard input).
    pub fn open(paths: &[PathBuf], options: &ReadOptions) -> Result<Self, Error> {
        let request = paths
            .iter()
            .map(|path| name_of(path))
            .collect::<Vec<_>>()
            .join(", ");
        Ok(Self::new(
            request,
            list_files(paths)?.into_iter().map(Input::Path).collect(),
            options,
        ))
    }

    /// Reads `bytes` as a file called `name`.
    pub fn from_bytes(
        name: &str,
        bytes: impl Read + Send + 'static,
        options: &ReadOptions,
    ) -> Self {
        Self::new(
            name.to_owned(),
            [Input::Stream(name.to_owned(), Box::new(bytes))].into(),
            options,
        )
    }

    fn new(request: String, waiting: VecDeque<Input>, options: &ReadOptions) -> Self {
        let kind = options
            .kind
            .or(options.describes_rows().then_some(Kind::Columns));
        Self {
            options: ReadOptions {
                kind,
                ..options.clone()
            },
            request,
            waiting,
            current: None,
            first_kind: None,
            labels: LabelInventory::new(options),
            files: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// The kind of the first file, which this opens if it is not open yet.
    pub fn first_kind(&mut self) -> Result<Kind, Error> {
        if self.first_kind.is_none() {
            self.open_next()?;
        }
        self.first_kind.ok_or_else(|| self.found_nothing())
    }

    /// What was recognised in the files of rows so far.
    pub fn files(&self) -> &[FileSummary] {
        &self.files
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings
            .iter()
            .cloned()
            .chain(self.labels.warning())
            .collect()
    }

    pub(in crate::corpus) fn respellings(
        &self,
        warnings: &mut Vec<Warning>,
    ) -> HashMap<Box<str>, String> {
        self.labels.respellings(warnings)
    }

    pub(in crate::corpus) fn found_nothing(&self) -> Error {
        Error::at(&self.request, 0, Problem::Empty)
    }

    fn advance(&mut self) -> Result<Option<LabelledText>, Error> {
        loop {
            let Some(file) = &mut self.current else {
                if self.waiting.is_empty() {
                    return Ok(None);
                }
                self.open_next()?;
                continue;
            };
            let text = file.parser.next(&mut file.lines, &mut self.labels);
            let text = text.map_err(|problem| Error::at(&file.name, file.lines.number, problem))?;
            let summary = self.files.last_mut().filter(|_| file.has_summary);
            if let Some(text) = text {
                if let Some(summary) = summary {
                    summary.sentences += 1;
                    summary.tokens += text.token_count();
                }
                return Ok(Some(text));
            }
            self.warnings.extend(file.parser.warning());
            let tokens = summary.map_or(0, |summary| summary.tokens);
            let checked = self.labels.require_mostly_valid(file.broken_before, tokens);
            checked.map_err(|problem| Error::at(&file.name, 0, problem))?;
            self.current = None;
        }
    }

    /// Opens the next file and recognises its format. One that has no tokens does not become the
    /// current one.
    fn open_next(&mut self) -> Result<(), Error> {
        let (name, bytes) = match self.waiting.pop_front() {
            Some(Input::Stream(name, bytes)) => (name, Ok(bytes)),
            Some(Input::Path(path)) => open(&path),
            None => return Ok(()),
        };
        let options = &self.options;
        let opened = bytes
            .map_err(Problem::Io)
            .and_then(|bytes| formats::open(&name, bytes, options));
        let (mut lines, format) = opened.map_err(|problem| Error::at(&name, 0, problem))?;
        self.first_kind
            .get_or_insert(format.map_or(Kind::Columns, |format| format.kind));
        let is_live = name == STANDARD_INPUT && options.labels == Labels::Optional;
        let is_followed = !self.waiting.is_empty();
        let mut start = || {
            let format = match format {
                Some(format) => format,
                None => {
                    let sample = lines.sample(is_live)?;
                    formats::recognise(&Head {
                        name: &name,
                        sample,
                        options,
                        may_be_raw: false,
                    })
                }
            };
            let labels = &mut self.labels;
            (format.open)(NewFile {
                name: &name,
                options,
                lines: &mut lines,
                labels,
                is_live,
                is_followed,
            })
        };
        let opened = start().map_err(|problem| Error::at(&name, lines.number, problem))?;
        let Some(Opened { parser, summary }) = opened else {
            self.warnings.push(Warning::EmptyFile { file: name });
            return Ok(());
        };
        let has_summary = summary.is_some();
        self.files.extend(summary);
        self.current = Some(OpenFile {
            name,
            lines,
            parser,
            has_summary,
            broken_before: self.labels.broken_count(),
        });
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = Result<LabelledText, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let result = self.advance();
        if result.is_err() {
            self.waiting.clear();
            self.current = None;
        }
        result.transpose()
    }
}
