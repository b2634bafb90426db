//! Sentences from files with a token on each line: CoNLL columns, CoNLL-U and CSV.

use std::ops::Range;

use super::builder::TextBuilder;
use super::conventions::{MISC, misc_label};
use super::evidence::has_token_rows;
use super::head::Head;
use super::labels::LabelInventory;
use super::layout::Layout;
use super::lines::{Lines, without_stray_mark};
use super::markup::{is_markup, is_metadata};
use super::parser::{FileFormat, NewFile, Opened, Parser};
use super::summary::FileSummary;
use crate::corpus::dialect::{CELL_LINES, Dialect};
use crate::corpus::punctuation::{is_closing, is_final_punctuation};
use crate::corpus::source::{RowOffsets, Syntax};
use crate::corpus::{Boundary, Format, Kind, Label, LabelledText, Problem, Separator, limits};

pub const FORMAT: FileFormat = FileFormat {
    names: &[Format::Columns, Format::Conllu, Format::Csv],
    kind: Kind::Columns,
    is_verbatim: false,
    recognises,
    open,
};

fn recognises(head: &Head) -> bool {
    let needs_columns = !head.options.input_columns.is_empty();
    !head.may_be_raw
        || needs_columns
        || head.suggested().is_some()
        || has_token_rows(head.sample, head.options)
}

fn open(file: NewFile) -> Result<Option<Opened>, Problem> {
    let sample = file.lines.sample(file.is_live)?;
    let Some(mut layout) = Layout::detect(sample, Format::from_name(file.name), file.options)?
    else {
        // A sample of nothing but comments or blank lines must not hide tokens further on.
        return if file.lines.has_ended() {
            Ok(None)
        } else {
            Err(Problem::LongPreamble)
        };
    };
    file.labels.start_file(file.name, &mut layout.columns)?;
    let summary = FileSummary {
        separator: Some(layout.dialect.separator),
        header_line: (!layout.header.is_empty()).then_some(layout.skip),
        boundary: layout.boundary,
        ..FileSummary::new(file.name, layout.format(), &layout.columns)
    };
    Ok(Some(Opened {
        parser: Box::new(Table::new(layout, file)?),
        summary: Some(summary),
    }))
}

struct Table {
    layout: Layout,
    builder: TextBuilder,
    /// The cells of the current row.
    cells: Vec<Range<usize>>,
    /// A blank line or markup has come since the last token.
    after_break: bool,
    /// The last tokens were final punctuation, and perhaps closing brackets.
    after_stop: bool,
    in_quotation: bool,
    /// The last values in the sentence, document and index columns.
    sentence_id: String,
    document_id: String,
    index: Option<u64>,
    /// Hand a sentence over at its blank line, without waiting for more input.
    live: bool,
    /// The boundary comes from a sample that may have been a single sentence of a live source.
    guessed_boundary: bool,
    /// Another file follows, so the lines that are kept have to end with a break.
    followed: bool,
}

impl Parser for Table {
    fn next(
        &mut self,
        lines: &mut Lines,
        labels: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem> {
        loop {
            let number = lines.number + 1;
            let Some(line) = lines.next()? else { break };
            let line = without_stray_mark(line);
            let finished = if self.layout.dialect.split(line, &mut self.cells)
                || self.is_comment_anyway(line)
            {
                self.take_line(line, number, labels)
            } else {
                let joined = self.join_quoted(line.to_owned(), lines);
                joined
                    .and_then(|row| self.take_line(&row, number, labels))
                    .inspect_err(|_| lines.number = number)
            };
            if let Some(sentence) = finished? {
                return Ok(Some(sentence));
            }
            if self.live
                && self.after_break
                && self.builder.tokens > 0
                && lines.is_drained()
                && self.layout.columns.sentence.is_none()
            {
                if self.guessed_boundary {
                    self.layout.boundary = Boundary::BlankLines;
                }
                return Ok(self.builder.finish());
            }
        }
        if self.followed && !self.after_break {
            self.builder.push_line("", None)?;
        }
        self.builder.extend_to_last_line();
        Ok(self.builder.finish())
    }
}

impl Table {
    fn new(layout: Layout, file: NewFile) -> Result<Self, Problem> {
        let mut head = String::new();
        for _ in 0..layout.skip {
            head.extend([file.lines.next()?.unwrap_or(""), "\n"]);
        }
        let separator = char::from(layout.dialect.separator.byte());
        head.truncate(if layout.header.is_empty() {
            0
        } else {
            head.trim_end_matches(['\n', ' ', separator]).len()
        });
        let syntax = file.options.keep_rows.then_some(Syntax::Table {
            dialect: layout.dialect,
            head,
        });
        Ok(Self {
            builder: TextBuilder::new(file.name, &layout.columns, syntax),
            layout,
            cells: Vec::new(),
            after_break: false,
            after_stop: false,
            in_quotation: false,
            sentence_id: String::new(),
            document_id: String::new(),
            index: None,
            live: file.is_live,
            guessed_boundary: file.options.sentences.is_none(),
            followed: file.is_followed,
        })
    }

    fn is_comment_anyway(&self, line: &str) -> bool {
        is_metadata(line) || is_markup(line)
    }

    /// Appends lines to `row` until its quoted cell closes.
    #[cold]
    fn join_quoted(&mut self, mut row: String, lines: &mut Lines) -> Result<String, Problem> {
        for _ in 0..CELL_LINES {
            let Some(line) = lines.next()?.filter(|_| row.len() <= limits::TOKEN_BYTES) else {
                break;
            };
            row.extend(["\n", line]);
            if self.layout.dialect.split(&row, &mut self.cells) {
                let breaks_word = self
                    .cells
                    .get(self.layout.columns.word)
                    .is_some_and(|word| row[word.clone()].contains('\n'));
                return if breaks_word {
                    Err(Problem::OpenQuote)
                } else {
                    Ok(row)
                };
            }
        }
        Err(Problem::OpenQuote)
    }

    /// Adds a line whose cells have been found. Returns the sentence before it, if it starts a new
    /// one.
    #[inline]
    fn take_line(
        &mut self,
        line: &str,
        number: u64,
        labels: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem> {
        let width = self.layout.columns.width;
        let is_blank =
            self.cells.is_empty() || (self.cells.len() < width && line.trim().is_empty());
        if is_blank || is_markup(line) {
            self.after_break = true;
            self.builder.push_line(line, None)?;
            if is_blank || line.starts_with("</") {
                self.builder.extend_to_last_line();
            }
            return Ok(None);
        }
        if line == self.layout.header {
            self.after_break = true;
            self.sentence_id.clear();
            return self.builder.count_bytes(line).map(|()| None);
        }
        if (line.starts_with('#') && self.is_comment(line, labels)) || self.is_not_a_word(line) {
            return self.builder.push_line(line, None).map(|()| None);
        }
        let missing = if self.cells.len() == width {
            0
        } else {
            self.repair_row(line, labels)?
        };
        self.take_row(line, number, missing, labels)
    }

    #[inline]
    fn take_row(
        &mut self,
        line: &str,
        number: u64,
        missing: usize,
        labels: &mut LabelInventory,
    ) -> Result<Option<LabelledText>, Problem> {
        let dialect = self.layout.dialect;
        let columns = &self.layout.columns;
        let word = dialect.value(&line[self.cells[columns.word].clone()]);
        let (label, label_cell) = match columns
            .label
            .map(|column| (column, self.cells[column].clone()))
        {
            None => ("", 0..0),
            Some((MISC, cell)) if columns.conllu => (
                labels.read(misc_label(&line[cell]).unwrap_or("O"), number)?,
                0..0,
            ),
            Some((_, cell)) => (
                labels.read(&dialect.value(&line[cell.clone()]), number)?,
                cell,
            ),
        };
        let finished = if self.starts_sentence(line, &word, label) {
            self.builder.finish()
        } else {
            None
        };
        if self.builder.tokens == 0 {
            self.builder.id.clone_from(&self.sentence_id);
        }
        self.builder.push_token(&word, label, number)?;
        for other in &self.layout.columns.extras {
            self.builder
                .push_extra(&dialect.value(&line[self.cells[other.number - 1].clone()]));
        }
        let end = self.cells.last().map_or(0, |cell| cell.end);
        let narrow = |range: Range<usize>| range.start as u32..range.end as u32;
        self.builder.push_line(
            line,
            Some(RowOffsets {
                label: narrow(label_cell),
                tail: narrow(end..line.len()),
                missing: missing as u32,
            }),
        )?;
        self.builder.extend_to_last_line();
        Ok(finished)
    }

    #[inline]
    fn starts_sentence(&mut self, line: &str, word: &str, label: &str) -> bool {
        let after_break = std::mem::take(&mut self.after_break);
        let cell = |column: usize| {
            self.layout
                .dialect
                .value(line[self.cells[column].clone()].trim_ascii())
        };
        match self.layout.boundary {
            Boundary::BlankLines | Boundary::Lines => after_break,
            Boundary::SentenceColumn(column) => {
                // Some files give the value only on a sentence's first row, and some count again in
                // each document.
                let changes = |column: usize, last: &mut String| {
                    let value = cell(column);
                    let is_new = !value.is_empty() && value != *last;
                    if is_new {
                        *last = value.into_owned();
                    }
                    is_new
                };
                let document = self.layout.columns.document;
                changes(column, &mut self.sentence_id)
                    | document.is_some_and(|column| changes(column, &mut self.document_id))
            }
            Boundary::IndexColumn(column) => {
                let index = cell(column).parse().ok();
                let previous = std::mem::replace(&mut self.index, index);
                after_break || (index.is_some() && index <= previous)
            }
            Boundary::Punctuation => {
                let is_stop = is_final_punctuation(word);
                let trails = self.after_stop
                    && (is_stop || is_closing(word) || (word == "\"" && self.in_quotation));
                let starts =
                    after_break || (self.after_stop && !trails && !self.is_inside_entity(label));
                self.after_stop = is_stop || trails;
                self.in_quotation = (self.in_quotation && !starts) ^ (word == "\"");
                starts
            }
        }
    }

    /// Whether a token with this label may be in the same entity as the last token.
    fn is_inside_entity(&self, label: &str) -> bool {
        if self.layout.columns.spelling.is_none() || self.builder.tokens == 0 {
            return false;
        }
        let last = self.builder.last_label();
        match (Label::of(last), Label::of(label)) {
            (_, next) if last.is_empty() => next.role.is_continuation(),
            (previous, _) if label.is_empty() => previous.role.is_open(),
            (previous, next) => next.continues(&previous),
        }
    }

    /// Tells a comment from the row of a token such as `#` or `#tag`. In doubt it is a row, so that
    /// no token is lost.
    fn is_comment(&self, line: &str, labels: &LabelInventory) -> bool {
        let columns = &self.layout.columns;
        if columns.word > 0 && (columns.index == Some(0) || line.starts_with("# "))
            || is_metadata(line)
        {
            return true;
        }
        let is_label = |column: usize| {
            self.cells
                .get(column)
                .is_some_and(|cell| labels.recognises(&line[cell.clone()]))
        };
        let has_label = is_label(self.cells.len() - 1) || columns.label.is_some_and(is_label);
        let is_phrase =
            line.starts_with("# ") || line.starts_with("#begin ") || line.starts_with("#end ");
        match self.layout.dialect.separator {
            Separator::Space if self.cells.len() == columns.width => {
                is_phrase && !has_label && columns.width > 2 && columns.spelling.is_some()
            }
            Separator::Space => is_phrase && !has_label && self.cells.len() > 1,
            _ => {
                is_phrase
                    && self.cells.len() == 1
                    && line
                        .split_whitespace()
                        .skip(1)
                        .last()
                        .is_some_and(|last| !labels.recognises(last))
            }
        }
    }

    /// CoNLL-U's multiword tokens (`7-8`) and empty nodes (`7.1`), which have no tags.
    #[inline]
    fn is_not_a_word(&self, line: &str) -> bool {
        self.layout.columns.conllu
            && line[self.cells[0].clone()]
                .bytes()
                .any(|byte| byte == b'-' || byte == b'.')
    }

    /// Brings a row to the table's width where only one reading is possible. Returns how many cells
    /// it added.
    #[cold]
    fn repair_row(&mut self, line: &str, labels: &LabelInventory) -> Result<usize, Problem> {
        let Layout {
            dialect,
            columns,
            header,
            ..
        } = &self.layout;
        let found = self.cells.len();
        let expected = columns.width;
        if found > limits::COLUMNS {
            return Err(Problem::ManyColumns);
        }
        if dialect.separator == Separator::Tab {
            // Tabs doubled to line the columns up, or a space typed for a tab.
            let mut cells = self.cells.clone();
            cells.retain(|cell| !line[cell.clone()].trim_ascii().is_empty());
            if cells.len() != expected {
                Dialect::SPACES.split(line, &mut cells);
            }
            let is_labelled = |column: usize| labels.recognises(&line[cells[column].clone()]);
            if cells.len() == expected
                && (found > expected || columns.label.is_some_and(is_labelled))
            {
                self.cells = cells;
                return Ok(0);
            }
        }
        // Spreadsheets leave the empty cells at the end of a row off.
        let has_separator = line.as_bytes().contains(&dialect.separator.byte());
        if found < expected
            && has_separator
            && (dialect.separator.is_csv()
                || (!header.is_empty() && dialect.separator == Separator::Tab))
        {
            let end = self.cells[found - 1].end;
            self.cells.resize(expected, end..end);
            return Ok(expected - found);
        }
        let advice = match dialect.separator {
            _ if found < expected && self.builder.is_first() => {
                "is the label missing? A title needs \"# \" in front, or a header row below it"
            }
            _ if found < expected => "is the label missing?",
            Separator::Space => "if a word has a space in it, separate the columns with tabs",
            Separator::Comma | Separator::Semicolon => {
                "a word that has one in it needs quotation marks around it"
            }
            Separator::Tab | Separator::None => {
                "is there a tab inside a word, or a line end missing?"
            }
        };
        Err(Problem::Ragged {
            found,
            expected,
            separator: dialect.separator.plural(),
            advice,
        })
    }
}
