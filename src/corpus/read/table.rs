//! Sentences from files with a token on each line: CoNLL columns, CoNLL-U and CSV.

use std::ops::Range;

use super::columns::{MISC, misc_label};
use super::dialect::{CELL_LINES, Dialect};
use super::draft::Draft;
use super::labels::LabelBook;
use super::layout::Layout;
use super::lines::{Lines, without_stray_mark};
use super::markup::{is_closing, is_final_punctuation, is_markup, is_metadata};
use crate::corpus::echo::{Row, Source};
use crate::corpus::{Boundary, Label, Problem, ReadOptions, Sentence, Separator, limits};

pub struct Table {
    layout: Layout,
    draft: Draft,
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
    /// Another file follows, so the echo has to end with a break.
    followed: bool,
}

impl Table {
    pub fn new(
        layout: Layout,
        file: &str,
        lines: &mut Lines,
        options: &ReadOptions,
        live: bool,
        followed: bool,
    ) -> Result<Self, Problem> {
        let mut head = String::new();
        for _ in 0..layout.skip {
            head.extend([lines.next()?.unwrap_or(""), "\n"]);
        }
        let separator = char::from(layout.dialect.separator.byte());
        head.truncate(if layout.header.is_empty() { 0 } else { head.trim_end_matches(['\n', ' ', separator]).len() });
        let source = options.keep_rows.then_some(Source::Table { dialect: layout.dialect, head });
        Ok(Self {
            draft: Draft::new(file, &layout.columns, source),
            layout,
            cells: Vec::new(),
            after_break: false,
            after_stop: false,
            in_quotation: false,
            sentence_id: String::new(),
            document_id: String::new(),
            index: None,
            live,
            guessed_boundary: options.sentences.is_none(),
            followed,
        })
    }

    pub fn next(&mut self, lines: &mut Lines, book: &mut LabelBook) -> Result<Option<Sentence>, Problem> {
        loop {
            let number = lines.number + 1;
            let Some(line) = lines.next()? else { break };
            let line = without_stray_mark(line);
            let finished = if self.layout.dialect.split(line, &mut self.cells) || self.is_comment_anyway(line) {
                self.take_line(line, number, book)
            } else {
                let joined = self.join_quoted(line.to_owned(), lines);
                joined.and_then(|row| self.take_line(&row, number, book)).inspect_err(|_| lines.number = number)
            };
            if let Some(sentence) = finished? {
                return Ok(Some(sentence));
            }
            if self.live
                && self.after_break
                && self.draft.tokens > 0
                && lines.is_drained()
                && self.layout.columns.sentence.is_none()
            {
                if self.guessed_boundary {
                    self.layout.boundary = Boundary::BlankLines;
                }
                return Ok(self.draft.finish());
            }
        }
        if self.followed && !self.after_break {
            self.draft.push_line("", None)?;
        }
        self.draft.claim_lines();
        Ok(self.draft.finish())
    }

    fn is_comment_anyway(&self, line: &str) -> bool {
        is_metadata(line) || is_markup(line)
    }

    /// Appends lines to `row` until its quoted cell closes.
    #[cold]
    fn join_quoted(&mut self, mut row: String, lines: &mut Lines) -> Result<String, Problem> {
        for _ in 0..CELL_LINES {
            let Some(line) = lines.next()?.filter(|_| row.len() <= limits::TOKEN_BYTES) else { break };
            row.extend(["\n", line]);
            if self.layout.dialect.split(&row, &mut self.cells) {
                let breaks_word =
                    self.cells.get(self.layout.columns.word).is_some_and(|word| row[word.clone()].contains('\n'));
                return if breaks_word { Err(Problem::OpenQuote) } else { Ok(row) };
            }
        }
        Err(Problem::OpenQuote)
    }

    /// Adds a line whose cells have been found. Returns the sentence before it, if it starts a new one.
    #[inline]
    fn take_line(&mut self, line: &str, number: u64, book: &mut LabelBook) -> Result<Option<Sentence>, Problem> {
        let width = self.layout.columns.width;
        let is_blank = self.cells.is_empty() || (self.cells.len() < width && line.trim().is_empty());
        if is_blank || is_markup(line) {
            self.after_break = true;
            self.draft.push_line(line, None)?;
            if is_blank || line.starts_with("</") {
                self.draft.claim_lines();
            }
            return Ok(None);
        }
        if line == self.layout.header {
            self.after_break = true;
            self.sentence_id.clear();
            return self.draft.count_bytes(line).map(|()| None);
        }
        if (line.starts_with('#') && self.is_comment(line, book)) || self.is_not_a_word(line) {
            return self.draft.push_line(line, None).map(|()| None);
        }
        let missing = if self.cells.len() == width { 0 } else { self.mend(line, book)? };
        self.take_row(line, number, missing, book)
    }

    #[inline]
    fn take_row(
        &mut self,
        line: &str,
        number: u64,
        missing: usize,
        book: &mut LabelBook,
    ) -> Result<Option<Sentence>, Problem> {
        let (dialect, columns) = (self.layout.dialect, &self.layout.columns);
        let word = dialect.value(&line[self.cells[columns.word].clone()]);
        let (label, label_cell) = match columns.label.map(|column| (column, self.cells[column].clone())) {
            None => ("", 0..0),
            Some((MISC, cell)) if columns.conllu => (book.read(misc_label(&line[cell]).unwrap_or("O"), number)?, 0..0),
            Some((_, cell)) => (book.read(&dialect.value(&line[cell.clone()]), number)?, cell),
        };
        let finished = if self.starts_sentence(line, &word, label) { self.draft.finish() } else { None };
        if self.draft.tokens == 0 {
            self.draft.id.clone_from(&self.sentence_id);
        }
        self.draft.push_token(&word, label, number)?;
        for other in &self.layout.columns.others {
            self.draft.push_other(&dialect.value(&line[self.cells[other.number - 1].clone()]));
        }
        let end = self.cells.last().map_or(0, |cell| cell.end);
        let narrow = |range: Range<usize>| range.start as u32..range.end as u32;
        self.draft.push_line(
            line,
            Some(Row { label: narrow(label_cell), tail: narrow(end..line.len()), missing: missing as u32 }),
        )?;
        self.draft.claim_lines();
        Ok(finished)
    }

    #[inline]
    fn starts_sentence(&mut self, line: &str, word: &str, label: &str) -> bool {
        let after_break = std::mem::take(&mut self.after_break);
        let cell = |column: usize| self.layout.dialect.value(line[self.cells[column].clone()].trim_ascii());
        match self.layout.boundary {
            Boundary::BlankLines | Boundary::Lines => after_break,
            Boundary::SentenceColumn(column) => {
                // Some files give the value only on a sentence's first row, and some count again in each document.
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
                let trails = self.after_stop && (is_stop || is_closing(word) || (word == "\"" && self.in_quotation));
                let starts = after_break || (self.after_stop && !trails && !self.is_inside_entity(label));
                self.after_stop = is_stop || trails;
                self.in_quotation = (self.in_quotation && !starts) ^ (word == "\"");
                starts
            }
        }
    }

    /// Whether a token with this label may be in the same entity as the last token.
    fn is_inside_entity(&self, label: &str) -> bool {
        if self.layout.columns.spelling.is_none() || self.draft.tokens == 0 {
            return false;
        }
        let last = self.draft.last_label();
        match (Label::of(last), Label::of(label)) {
            (_, next) if last.is_empty() => next.role.is_continuation(),
            (previous, _) if label.is_empty() => previous.role.is_open(),
            (previous, next) => next.continues(&previous),
        }
    }

    /// Tells a comment from the row of a token such as `#` or `#tag`. In doubt it is a row, so that no token is lost.
    fn is_comment(&self, line: &str, book: &LabelBook) -> bool {
        let columns = &self.layout.columns;
        if columns.word > 0 && (columns.index == Some(0) || line.starts_with("# ")) || is_metadata(line) {
            return true;
        }
        let is_label = |column: usize| self.cells.get(column).is_some_and(|cell| book.recognises(&line[cell.clone()]));
        let has_label = is_label(self.cells.len() - 1) || columns.label.is_some_and(is_label);
        let is_phrase = line.starts_with("# ") || line.starts_with("#begin ") || line.starts_with("#end ");
        match self.layout.dialect.separator {
            Separator::Space if self.cells.len() == columns.width => {
                is_phrase && !has_label && columns.width > 2 && columns.spelling.is_some()
            }
            Separator::Space => is_phrase && !has_label && self.cells.len() > 1,
            _ => {
                is_phrase
                    && self.cells.len() == 1
                    && line.split_whitespace().skip(1).last().is_some_and(|last| !book.recognises(last))
            }
        }
    }

    /// CoNLL-U's multiword tokens (`7-8`) and empty nodes (`7.1`), which have no tags.
    #[inline]
    fn is_not_a_word(&self, line: &str) -> bool {
        self.layout.columns.conllu && line[self.cells[0].clone()].bytes().any(|byte| byte == b'-' || byte == b'.')
    }

    /// Brings a row to the table's width where only one reading is possible. Returns how many cells it added.
    #[cold]
    fn mend(&mut self, line: &str, book: &LabelBook) -> Result<usize, Problem> {
        let Layout { dialect, columns, header, .. } = &self.layout;
        let (found, expected) = (self.cells.len(), columns.width);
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
            let is_labelled = |column: usize| book.recognises(&line[cells[column].clone()]);
            if cells.len() == expected && (found > expected || columns.label.is_some_and(is_labelled)) {
                self.cells = cells;
                return Ok(0);
            }
        }
        // Spreadsheets leave the empty cells at the end of a row off.
        let has_separator = line.as_bytes().contains(&dialect.separator.byte());
        if found < expected
            && has_separator
            && (dialect.separator.is_csv() || (!header.is_empty() && dialect.separator == Separator::Tab))
        {
            let end = self.cells[found - 1].end;
            self.cells.resize(expected, end..end);
            return Ok(expected - found);
        }
        let advice = match dialect.separator {
            _ if found < expected && self.draft.is_first() => {
                "is the label missing? A title needs \"# \" in front, or a header row below it"
            }
            _ if found < expected => "is the label missing?",
            Separator::Space => "if a word has a space in it, separate the columns with tabs",
            Separator::Comma | Separator::Semicolon => "a word that has one in it needs quotation marks around it",
            Separator::Tab | Separator::None => "is there a tab inside a word, or a line end missing?",
        };
        Err(Problem::Ragged { found, expected, separator: dialect.separator.plural(), advice })
    }
}
