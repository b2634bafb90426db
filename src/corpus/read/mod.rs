//! Reading labelled files a sentence at a time, in constant memory.
//!
//! The first megabyte of a file settles its layout ([`layout`], [`columns`]); the rest is held to it.

mod annotated;
mod columns;
mod dialect;
mod draft;
mod evidence;
mod json;
mod labels;
mod layout;
mod lines;
mod markup;
mod paths;
mod records;
mod summary;
mod table;

use std::collections::VecDeque;
use std::io::Read;
use std::path::PathBuf;

use hashbrown::HashMap;

pub use self::annotated::locate;
use self::columns::Columns;
pub(super) use self::columns::is_reserved_name;
pub(super) use self::dialect::Dialect;
pub use self::evidence::has_token_rows;
use self::labels::LabelBook;
use self::layout::Layout;
pub(super) use self::layout::wrapping;
pub use self::lines::{Bytes, Lines, unpack};
pub(super) use self::markup::{is_final_punctuation, is_markup};
use self::paths::{STANDARD_INPUT, name_of};
pub use self::paths::{list_files, open};
use self::records::{Keys, Records, is_json};
pub use self::summary::FileSummary;
use self::table::Table;
use super::{Boundary, Error, Format, Labels, Place, Problem, ReadOptions, Sentence, Spelling, Warning};

/// The sentences of some files, in order. It ends at the first error.
pub struct Reader {
    options: ReadOptions,
    /// What the caller asked for, to name it if it holds nothing.
    request: String,
    waiting: VecDeque<Input>,
    current: Option<Open>,
    is_followed: bool,
    book: LabelBook,
    /// The spelling of the files so far (none for plain tags), and whether they surely have entities.
    task: Option<(Option<Spelling>, bool)>,
    files: Vec<FileSummary>,
    warnings: Vec<Warning>,
}

enum Input {
    Path(PathBuf),
    Stream(String, Bytes),
}

struct Open {
    lines: Lines,
    parser: Parser,
    broken_before: usize,
}

enum Parser {
    Table(Table),
    Json(Records),
}

impl Reader {
    /// Reads files, folders and `-` (standard input).
    pub fn open(paths: &[PathBuf], options: &ReadOptions) -> Result<Self, Error> {
        let request = paths.iter().map(|path| name_of(path)).collect::<Vec<_>>().join(", ");
        Ok(Self::new(request, list_files(paths)?.into_iter().map(Input::Path).collect(), options))
    }

    /// Reads `bytes` as a file called `name`.
    pub fn from_bytes(name: &str, bytes: impl Read + Send + 'static, options: &ReadOptions) -> Self {
        Self::new(name.to_owned(), [Input::Stream(name.to_owned(), Box::new(bytes))].into(), options)
    }

    /// Says whether the echo of other files will follow that of these, which then has to end its last sentence.
    pub fn followed(self, is_followed: bool) -> Self {
        Self { is_followed, ..self }
    }

    fn new(request: String, waiting: VecDeque<Input>, options: &ReadOptions) -> Self {
        let (book, options) = (LabelBook::new(options), options.clone());
        Self {
            options,
            request,
            waiting,
            current: None,
            is_followed: false,
            book,
            task: None,
            files: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// What was recognised in the files so far.
    pub fn files(&self) -> &[FileSummary] {
        &self.files
    }

    /// The warnings so far.
    pub fn warnings(&self) -> Vec<Warning> {
        self.warnings.iter().cloned().chain(self.book.warning()).collect()
    }

    pub(super) fn respellings(&self, warnings: &mut Vec<Warning>) -> HashMap<Box<str>, String> {
        self.book.respellings(warnings)
    }

    pub(super) fn found_nothing(&self) -> Error {
        at(&self.request, 0, Problem::Empty)
    }

    fn advance(&mut self) -> Result<Option<Sentence>, Error> {
        loop {
            let Some(Open { lines, parser, broken_before }) = &mut self.current else {
                let Some(input) = self.waiting.pop_front() else { return Ok(None) };
                self.current = self.start(input)?;
                continue;
            };
            let summary = self.files.last_mut().expect("an open file has a summary");
            let sentence = match parser {
                Parser::Table(table) => table.next(lines, &mut self.book),
                Parser::Json(records) => records.next(lines, &mut self.book),
            };
            if let Some(sentence) = sentence.map_err(|problem| at(&summary.file, lines.number, problem))? {
                summary.sentences += 1;
                summary.tokens += sentence.len();
                return Ok(Some(sentence));
            }
            if let Parser::Json(Records { nested: Some((count, line)), .. }) = *parser {
                self.warnings.push(Warning::NestedSpans { count, first: Place { file: summary.file.clone(), line } });
            }
            let broken = self.book.broken - *broken_before;
            if broken > 2 && broken * 2 > summary.tokens && self.options.labels != Labels::Optional {
                let example = self.book.last_broken.clone();
                return Err(at(
                    &summary.file,
                    0,
                    if example.is_empty() { Problem::MostlyEmpty } else { Problem::MostlyBroken(example) },
                ));
            }
            self.current = None;
        }
    }

    /// Opens a file and recognises its layout. Returns `None` if it has no tokens.
    fn start(&mut self, input: Input) -> Result<Option<Open>, Error> {
        let (name, bytes) = match input {
            Input::Stream(name, bytes) => (name, Ok(bytes)),
            Input::Path(path) => open(&path),
        };
        let lines = bytes.map_err(Problem::Io).and_then(|bytes| Lines::new(bytes, self.options.encoding));
        let mut lines = lines.map_err(|problem| at(&name, 0, problem))?;
        let parser = self.recognise(&name, &mut lines).map_err(|problem| at(&name, lines.number, problem))?;
        if parser.is_none() {
            self.warnings.push(Warning::EmptyFile { file: name });
        }
        Ok(parser.map(|parser| Open { lines, parser, broken_before: self.book.broken }))
    }

    fn recognise(&mut self, name: &str, lines: &mut Lines) -> Result<Option<Parser>, Problem> {
        let live = name == STANDARD_INPUT && self.options.labels == Labels::Optional;
        let sample = lines.sample(live)?;
        let suggests_json = || {
            is_json(sample)
                || (Format::from_name(name) == Some(Format::Jsonl) && sample.trim_start().starts_with(['{', '[']))
        };
        if self.options.format.map_or_else(suggests_json, Format::is_json) {
            let mut keys = Keys::detect(sample, &self.options)?;
            self.enter(name, keys.format(), &mut keys.columns)?;
            return Ok(Some(Parser::Json(Records::new(keys, name, self.options.keep_rows))));
        }
        let Some(mut layout) = Layout::detect(sample, Format::from_name(name), &self.options)? else {
            // A sample of nothing but comments or blank lines must not hide tokens further on.
            return if lines.has_ended() { Ok(None) } else { Err(Problem::LongPreamble) };
        };
        let format = layout.format();
        let summary = self.enter(name, format, &mut layout.columns)?;
        summary.separator = Some(layout.dialect.separator);
        summary.header_line = (!layout.header.is_empty()).then_some(layout.skip);
        summary.boundary = layout.boundary;
        let is_followed = self.is_followed || !self.waiting.is_empty();
        Ok(Some(Parser::Table(Table::new(layout, name, lines, &self.options, live, is_followed)?)))
    }

    /// Brings a file's labels into line with those of the files before it, and starts its summary.
    fn enter(&mut self, name: &str, format: Format, columns: &mut Columns) -> Result<&mut FileSummary, Problem> {
        let has_entities = columns.has_entities && columns.spelling.is_some();
        match &self.task {
            _ if self.options.labels == Labels::Optional => {}
            Some((None, _)) if has_entities => return Err(Problem::MixedTasks),
            // A short file may have too few labels to tell their spelling by.
            Some((spelling, sure)) if !has_entities && (*sure || spelling.is_none() || columns.spelling.is_none()) => {
                columns.spelling.clone_from(spelling);
            }
            _ => self.task = Some((columns.spelling.clone(), has_entities)),
        }
        self.book.start_file(name, columns.spelling.as_ref());
        self.files.push(FileSummary {
            file: name.to_owned(),
            format,
            separator: None,
            header_line: None,
            width: columns.width,
            word_column: columns.word + 1,
            label_column: columns.label.map(|column| column + 1),
            label_name: columns.label_name.clone(),
            other_label_columns: columns.alternatives.iter().map(|column| column + 1).collect(),
            boundary: Boundary::Lines,
            sentences: 0,
            tokens: 0,
        });
        Ok(self.files.last_mut().expect("it was just added"))
    }
}

impl Iterator for Reader {
    type Item = Result<Sentence, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let result = self.advance();
        if result.is_err() {
            self.waiting.clear();
            self.current = None;
        }
        result.transpose()
    }
}

fn at(file: &str, line: u64, problem: Problem) -> Error {
    Error::Input { place: Place { file: file.to_owned(), line }, problem }
}
