//! Reading files of raw text, of rows or of JSON Lines as a stream of passages.

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use super::{Document, Error, Passage, Result};
use crate::corpus::{self, Bytes, FileSummary, Format, Lines, Place, Problem, ReadOptions, Reader, Splitting, Warning};
use crate::model::Model;

/// How much of the input is looked at to tell its kind.
const SAMPLE: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Running text
    Text,
    /// A token a row, in any layout that `train` reads
    Columns,
    /// An object a line, with "text" or "tokens"
    Jsonl,
}

pub struct Passages {
    model: Model,
    kind: Kind,
    splitting: Splitting,
    source: Source,
    ready: std::vec::IntoIter<Passage>,
}

enum Source {
    Rows(Box<Reader>),
    Lines { open: Option<Box<OpenFile>>, waiting: std::vec::IntoIter<PathBuf>, options: ReadOptions },
}

struct OpenFile {
    name: String,
    lines: Lines,
    /// The code points so far.
    characters: usize,
}

fn at(file: &str, line: u64, problem: Problem) -> Error {
    corpus::Error::Input { place: Place { file: file.into(), line }, problem }.into()
}

impl OpenFile {
    fn new(name: String, bytes: io::Result<Bytes>, kind: Kind, options: &ReadOptions) -> Result<Box<OpenFile>> {
        let open = if kind == Kind::Text { Lines::verbatim } else { Lines::new };
        let lines = bytes.map_err(Problem::Io).and_then(|bytes| open(bytes, options.encoding));
        Ok(OpenFile { lines: lines.map_err(|problem| at(&name, 0, problem))?, name, characters: 0 }.into())
    }

    /// The passages of some more lines, or `None` at the end.
    fn read(&mut self, model: &Model, kind: Kind, splitting: Splitting) -> Result<Option<Vec<Passage>>> {
        let place = Place { file: self.name.clone(), line: self.lines.number + 1 };
        let text = match if kind == Kind::Text { self.lines.next_block() } else { self.lines.next() } {
            Ok(Some(text)) => text,
            Ok(None) => return Ok(None),
            Err(problem) => return Err(at(&self.name, self.lines.number, problem)),
        };
        if kind == Kind::Text {
            let start = self.characters;
            self.characters += text.chars().count();
            return Passage::split(model, text, splitting, start, place).map(Some);
        }
        if text.trim().is_empty() {
            return Ok(Some(Vec::new()));
        }
        let help = "each line is an object such as {\"text\": \"…\"} or {\"tokens\": [\"…\"]}";
        let unreadable = |error| Error::Document { place: place.clone(), cause: format!("{error}\nhelp: {help}") };
        let object: serde_json::Map<_, _> =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(unreadable)?;
        let document: Document = serde_json::from_value(object.into()).map_err(unreadable)?;
        document.passages(model, splitting, &place).map(Some)
    }
}

impl Passages {
    /// Opens files, folders and `-` (standard input). With no `kind`, the start of the first tells it.
    pub fn open(
        model: &Model,
        paths: &[PathBuf],
        kind: Option<Kind>,
        splitting: Splitting,
        options: ReadOptions,
    ) -> Result<Passages> {
        let mut waiting = corpus::list_files(paths)?.into_iter();
        let Some((name, bytes)) = waiting.next().as_deref().map(corpus::open) else {
            return Err(at(
                &paths.first().map(|path| path.display().to_string()).unwrap_or_default(),
                0,
                Problem::Empty,
            ));
        };
        let unreadable = |error| at(&name, 0, Problem::Io(error));
        let (mut bytes, options) = (
            BufReader::with_capacity(SAMPLE, bytes.map_err(unreadable)?),
            options.for_tagging(&model.settings().input_columns()),
        );
        let kind = match kind {
            Some(kind) => kind,
            None if splitting == Splitting::Spaces => Kind::Text,
            None => recognise(model, &name, bytes.fill_buf().map_err(unreadable)?, &options),
        };
        let source = match kind {
            Kind::Columns => Source::Rows(Reader::from_bytes(&name, bytes, &options).followed_by(waiting).into()),
            _ => Source::Lines {
                open: Some(OpenFile::new(name, Ok(Box::new(bytes)), kind, &options)?),
                waiting,
                options,
            },
        };
        Ok(Passages { model: model.clone(), kind, splitting, source, ready: Vec::new().into_iter() })
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// For rows: what was recognised in the files so far, and the warnings.
    pub fn findings(&self) -> (&[FileSummary], Vec<Warning>) {
        match &self.source {
            Source::Rows(reader) => (reader.files(), reader.warnings()),
            Source::Lines { .. } => (&[], Vec::new()),
        }
    }

    fn advance(&mut self) -> Result<Option<Passage>> {
        loop {
            if let Some(passage) = self.ready.next() {
                return Ok(Some(passage));
            }
            match &mut self.source {
                Source::Rows(reader) => {
                    return reader.next().map(|sentence| Passage::new(&self.model, sentence?)).transpose();
                }
                Source::Lines { open: None, .. } => return Ok(None),
                Source::Lines { open, waiting, options } => {
                    let file = open.as_mut().expect("the arm above has the other case");
                    match file.read(&self.model, self.kind, self.splitting)? {
                        Some(passages) => self.ready = passages.into_iter(),
                        None => {
                            let next = waiting.next().as_deref().map(corpus::open);
                            *open =
                                next.map(|(name, bytes)| OpenFile::new(name, bytes, self.kind, options)).transpose()?;
                        }
                    }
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

/// Rows are short and regular, or end in a label. Anything else is text.
fn recognise(model: &Model, name: &str, start: &[u8], options: &ReadOptions) -> Kind {
    let mut sample = Vec::new();
    // The sample may stop anywhere. Real faults are reported when the input is read.
    let unpacked = corpus::unpack(Box::new(io::Cursor::new(start.to_vec())), options.encoding);
    let _ = unpacked.map(|bytes| bytes.take(SAMPLE as u64).read_to_end(&mut sample));
    let (sample, by_name) = (String::from_utf8_lossy(&sample), Format::from_name(name));
    let describes_rows = options.format.is_some()
        || options.separator.is_some()
        || options.word_column.is_some()
        || options.label_column.is_some();
    if describes_rows {
        return Kind::Columns;
    } else if sample.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
        || by_name == Some(Format::Jsonl)
    {
        return Kind::Jsonl;
    } else if by_name.is_some() || !options.input_columns.is_empty() {
        return Kind::Columns;
    }
    let lines = sample.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("# "));
    let rows: Vec<Vec<&str>> = lines.clone().map(|line| line.split_whitespace().collect()).collect();
    let is_label = |cell: &str| {
        cell == "O"
            || cell.get(..2).is_some_and(|start| ["B-", "I-", "E-", "S-"].contains(&start))
            || (model.tags().is_plain() && model.tags().find_kind(cell).is_some())
    };
    let is_row = |(line, cells): &(&str, &Vec<&str>)| match cells[..] {
        [word] => word.chars().count() <= 40,
        [.., last] if line.contains('\t') || is_label(last) => {
            line.split('\t').all(|cell| cell.matches(' ').count() < 8)
        }
        _ => false,
    };
    let is_regular = rows.len() >= 8
        && rows[0].len() <= 4
        && rows[1..rows.len() - 1].iter().all(|row| row.len() == rows[0].len() && row.len() > 1);
    if is_regular || 10 * lines.zip(&rows).filter(is_row).count() >= 7 * rows.len() {
        Kind::Columns
    } else {
        Kind::Text
    }
}
