//! Recognising a table from its first lines: separator, header, columns and sentence boundaries.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::columns::{Columns, Sample};
use super::conventions::{
    LABEL_NAMES, POS_NAMES, SENTENCE_NAMES, WORD_NAMES, is_index, is_prediction_name, simplify,
};
use super::markup::{is_markup, is_metadata};
use crate::corpus::dialect::{CELL_LINES, Dialect};
use crate::corpus::label::{is_sure_label, prefixed};
use crate::corpus::{Boundary, Format, Labels, Problem, ReadOptions, Separator, limits};

/// The most cells that are looked at to tell what the columns hold.
const SAMPLE_CELLS: usize = 50_000;
/// How many lines of title may stand above a header.
const TITLE_LINES: usize = 10;
/// Blank lines further apart than this many tokens, on average, do not mark sentences.
const STRAY_BLANKS: usize = 10_000;

pub struct Layout {
    pub dialect: Dialect,
    pub columns: Columns,
    pub boundary: Boundary,
    /// The number of lines before the data: a header, and whatever is above it.
    pub skip: usize,
    /// The header row, or nothing.
    pub header: String,
}

pub type Row<'a> = Vec<Cow<'a, str>>;

impl Layout {
    /// Returns `None` for a file that has no rows.
    pub fn detect(
        sample: &str,
        suggested: Option<Format>,
        options: &ReadOptions,
    ) -> Result<Option<Self>, Problem> {
        let lines = candidate_lines(sample);
        let mut dialect = dialect(sample, &lines, suggested, options);
        let mut rows = Vec::new();
        let mut budget = SAMPLE_CELLS;
        for &(number, line) in &lines {
            let row = cells(dialect, line);
            if row.len() > limits::COLUMNS {
                return Err(Problem::ManyColumns);
            }
            budget = budget.saturating_sub(row.len());
            rows.extend((!row.is_empty()).then_some((number, row)));
            if budget == 0 {
                break;
            }
        }
        let header = find_header(&rows, dialect, suggested)
            .map(|at| rows.drain(..=at).next_back().expect("a header row"));
        let names: Vec<String> = header
            .iter()
            .flat_map(|(_, row)| row)
            .map(|name| name.trim().to_owned())
            .collect();
        let Some(usual) = commonest(rows.iter().map(|(_, row)| row.len())) else {
            return Ok(None);
        };
        let mut width = names.len().max(usual);

        if dialect.separator == Separator::Space
            && header.is_none()
            && options.separator.is_none()
            && is_prose(&rows, width)
        {
            if options.labels != Labels::Optional {
                return Err(if width == 1 {
                    Problem::NoLabels
                } else {
                    Problem::RunningText
                });
            }
            dialect.separator = Separator::None;
            width = 1;
        }
        if dialect.separator.is_csv() && header.is_none() {
            width = width.max(2);
        }
        let may_be_short = header.is_some() || dialect.separator.is_csv();
        rows.retain(|(_, row)| {
            row.len() == width
                || (may_be_short && row.len() < width)
                || dialect.separator == Separator::None
        });
        let column = |column: usize| {
            rows.iter()
                .map(|(_, row)| row.get(column).map_or("", |cell| cell.trim()))
                .collect()
        };
        let table = Sample {
            names,
            columns: (0..width).map(column).collect(),
        };
        let conllu = match options.format {
            Some(format) => format == Format::Conllu,
            None => header.is_none() && is_conllu(&table, dialect),
        };
        if conllu && width < 10 {
            return Err(Problem::NoSuchColumn {
                column: "10, which CoNLL-U has".to_owned(),
                width,
            });
        }
        let columns = Columns::choose(&table, conllu, options)?;
        let hint_lines = usize::from(separator_hint(sample).is_some());
        let skip = header.as_ref().map_or(hint_lines, |(number, _)| number + 1);
        let boundary = options
            .sentences
            .unwrap_or_else(|| boundary(sample, skip, dialect, &columns, &table));
        let header = header
            .and_then(|(number, _)| sample.lines().nth(number))
            .unwrap_or("")
            .to_owned();
        Ok(Some(Self {
            dialect,
            columns,
            boundary,
            skip,
            header,
        }))
    }

    pub fn format(&self) -> Format {
        match self.columns.conllu {
            true => Format::Conllu,
            false if self.dialect.separator.is_csv() => Format::Csv,
            false => Format::Columns,
        }
    }
}

/// The lines that are surely rows, with their numbers from 0. Those that start with `# ` count only
/// if there are no others.
pub fn candidate_lines(sample: &str) -> Vec<(usize, &str)> {
    let lines = logical_lines(sample).skip(usize::from(separator_hint(sample).is_some()));
    let rows =
        lines.filter(|(_, line)| !line.trim().is_empty() && !is_markup(line) && !is_metadata(line));
    let is_header = |line: &str| {
        line.split(['\t', ',', ';'])
            .skip(1)
            .any(|name| WORD_NAMES.contains(&&*simplify(name)))
    };
    let sure = rows
        .clone()
        .filter(|(number, line)| !line.starts_with("# ") || (*number == 0 && is_header(line)));
    let sure: Vec<_> = sure.take(SAMPLE_CELLS / 2).collect();
    if sure.is_empty() {
        rows.take(SAMPLE_CELLS / 2).collect()
    } else {
        sure
    }
}

/// The lines with their numbers, where a quoted cell of CSV joins the lines that it runs over.
fn logical_lines(sample: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let mut rest = sample;
    let mut next = 0;
    std::iter::from_fn(move || {
        let mut ends = memchr::memchr_iter(b'\n', rest.as_bytes());
        let number = next;
        let mut end = ends.next()?;
        let is_open =
            |end: usize| memchr::memchr_iter(b'"', &rest.as_bytes()[..end]).count() % 2 == 1;
        let opens_text = |(at, _): (usize, &str)| {
            rest[..at].ends_with([',', ';']) && !rest[at + 1..].starts_with([' ', '\t', ',', ';'])
        };
        if is_open(end)
            && !rest[..end].contains('\t')
            && rest[..end].match_indices('"').any(opens_text)
        {
            let closing = ends
                .take(CELL_LINES)
                .zip(1..)
                .take_while(|&(end, _)| end <= limits::TOKEN_BYTES)
                .find(|&(end, _)| !is_open(end));
            (end, next) = closing.map_or((end, next), |(end, more)| (end, next + more));
        }
        let line = &rest[..end];
        rest = &rest[end + 1..];
        next += 1;
        Some((number, line))
    })
}

pub fn cells(dialect: Dialect, line: &str) -> Row<'_> {
    let mut cells = Vec::new();
    dialect.split(line, &mut cells);
    cells
        .into_iter()
        .map(|cell| dialect.value(&line[cell]))
        .collect()
}

/// The separator that a first line such as `sep=;` names for Excel.
fn separator_hint(sample: &str) -> Option<Separator> {
    match sample
        .lines()
        .next()?
        .trim_matches('"')
        .strip_prefix("sep=")?
    {
        "," => Some(Separator::Comma),
        ";" => Some(Separator::Semicolon),
        "\t" => Some(Separator::Tab),
        _ => None,
    }
}

fn dialect(
    sample: &str,
    lines: &[(usize, &str)],
    suggested: Option<Format>,
    options: &ReadOptions,
) -> Dialect {
    // A row of bare separators may be an empty row of a sheet or a lone comma, so it proves
    // nothing.
    let informative: Vec<_> = lines
        .iter()
        .map(|&(_, line)| line)
        .filter(|line| !line.trim_matches([',', ';']).is_empty())
        .collect();
    let with = |separator: Separator| {
        informative
            .iter()
            .filter(|line| {
                line.trim_end_matches([' ', '\t'])
                    .contains(char::from(separator.byte()))
            })
            .count()
    };
    let commas = with(Separator::Comma);
    let semicolons = with(Separator::Semicolon);
    let (csv, csv_rows) = if semicolons >= commas.max(1) {
        (Separator::Semicolon, semicolons)
    } else {
        (Separator::Comma, commas)
    };
    // In `, , O` and `1,000 NUM` the comma is a word's, so such rows alone do not make a file CSV.
    let is_spaced = |line: &&str| {
        let ends_cell = |before: &str| {
            before
                .rsplit(' ')
                .next()
                .is_some_and(|cell| cell.len() > 1 && cell.ends_with([',', ';']))
        };
        line.trim()
            .rsplit_once(' ')
            .is_some_and(|(before, last)| !ends_cell(before) && !last.contains([',', ';']))
    };
    let separator = options
        .separator
        .or(separator_hint(sample))
        .unwrap_or_else(|| match options.format {
            Some(Format::Conllu) => Separator::Tab,
            _ if with(Separator::Tab) * 2 >= informative.len() => Separator::Tab,
            Some(Format::Csv) => csv,
            None if csv_rows * 2 > informative.len() && suggested == Some(Format::Csv) => csv,
            None if csv_rows * 3 >= informative.len() * 2 && !informative.iter().all(is_spaced) => {
                csv
            }
            _ => Separator::Space,
        });
    let is_sheet = options.format.or(suggested) == Some(Format::Csv);
    // A spreadsheet would have wrapped a comment such as CoNLL-U's `# text = "Hi"` too.
    let has_bare_comment = || {
        sample
            .lines()
            .any(|line| is_metadata(line) && line.contains('"'))
    };
    let may_be_saved = separator == Separator::Tab || is_sheet;
    let quoted = separator.is_csv()
        || (may_be_saved && has_spreadsheet_quotes(lines) && !has_bare_comment());
    Dialect { separator, quoted }
}

/// Whether quotation marks wrap cells, as when a spreadsheet saves tab-separated text, and are not
/// tokens themselves.
fn has_spreadsheet_quotes(lines: &[(usize, &str)]) -> bool {
    let cells = lines
        .iter()
        .flat_map(|(_, line)| line.split('\t'))
        .filter(|cell| !cell.is_empty());
    let quoted = cells.clone().filter(|cell| cell.contains('"'));
    let wrapped: Vec<bool> = quoted.clone().filter_map(wrapping).collect();
    wrapped.len() * 3 > cells.count() * 2
        || (wrapped.len() == quoted.count() && wrapped.contains(&true))
}

/// For a cell that is quoted as a spreadsheet would quote it: whether what is inside calls for
/// that.
pub fn wrapping(cell: &str) -> Option<bool> {
    let inner = cell.strip_prefix('"')?.strip_suffix('"')?;
    (!inner.replace("\"\"", "").contains('"')).then(|| inner.contains('"') || inner == ",")
}

fn find_header(
    rows: &[(usize, Row)],
    dialect: Dialect,
    suggested: Option<Format>,
) -> Option<usize> {
    let is_data = |row: &Row| {
        is_index(&row[0]) && row.len() > 1 || row.iter().skip(1).any(|cell| is_sure_label(cell))
    };
    let is_label_name = |name: &str| LABEL_NAMES.contains(&name) || is_prediction_name(name);
    let is_sheet = dialect.separator.is_csv() || suggested == Some(Format::Csv);
    let top = rows
        .iter()
        .take(TITLE_LINES + 1)
        .map(|(_, row)| row)
        .take_while(|row| !is_data(row));
    let names: Vec<Vec<String>> = top
        .map(|row| row.iter().map(|cell| simplify(cell)).collect())
        .collect();
    let usual = commonest(rows.iter().map(|(_, row)| row.len()))?;
    let names_columns = |names: &Vec<String>| {
        let has = |known: &[&str]| names.iter().any(|name| known.contains(&name.as_str()));
        let has_second =
            names.iter().any(|name| is_label_name(name)) || has(POS_NAMES) || has(SENTENCE_NAMES);
        // A title such as "Word and tag list" has more words than the table has columns.
        let fits =
            names.len() >= usual && (dialect.separator != Separator::Space || names.len() == usual);
        has(WORD_NAMES) && fits && (has_second || (is_sheet && usual == 1))
    };
    // What stands above a header is a title. After a tagged token, "word POS" is one more.
    let is_capitals =
        |cell: &str| cell.len() > 1 && cell.bytes().all(|byte| byte.is_ascii_uppercase());
    let follows_token = |header: usize| {
        let tags = || {
            rows[header + 1..]
                .iter()
                .filter_map(|(_, row)| row.get(usual - 1))
        };
        let is_tag = |cell: &Cow<str>| {
            tags().any(|tag| tag == cell)
                || (is_capitals(cell) && tags().any(|tag| is_capitals(tag)))
        };
        let has_entities = tags().any(|tag| is_sure_label(tag));
        usual > 1
            && !has_entities
            && rows[..header]
                .iter()
                .any(|(_, row)| row.len() == usual && is_tag(&row[usual - 1]))
    };
    names
        .iter()
        .position(names_columns)
        .filter(|&header| !follows_token(header))
        .or_else(|| {
            // Names that we do not know: the first row is a header if its last cell cannot be one
            // of the labels below it.
            let last = names
                .first()
                .filter(|names| names.len() == usual && usual > 1)?
                .last()?;
            let below = || rows[1..].iter().filter_map(|(_, row)| row.get(usual - 1));
            let recurs = below()
                .any(|cell| simplify(prefixed(cell).map_or(cell, |(_, kind)| kind)) == *last);
            let foreign = is_sheet
                && rows[0].1[usual - 1].starts_with(char::is_alphabetic)
                && below().any(|cell| prefixed(cell).is_some());
            (!recurs && (foreign || matches!(last.as_str(), "tag" | "label" | "ner"))).then_some(0)
        })
}

/// The value that comes most often, and among equals the greatest.
fn commonest(values: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts = HashMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts
        .into_iter()
        .max_by_key(|&(value, count)| (count, value))
        .map(|(value, _)| value)
}

/// Whether the spaces in these rows lie inside words or sentences, and separate no columns.
fn is_prose(rows: &[(usize, Row)], width: usize) -> bool {
    let irregular = rows.iter().filter(|(_, row)| row.len() != width).count();
    let ends_in_label =
        |row: &Row| row.len() > 1 && row.last().is_some_and(|cell| is_sure_label(cell));
    let labelled = rows.iter().filter(|(_, row)| ends_in_label(row)).count();
    width == 1 || (irregular > 1 && irregular * 5 > rows.len() && labelled * 2 < rows.len())
}

/// Ten columns or more, with token numbers in the first and heads in the seventh.
fn is_conllu(table: &Sample, dialect: Dialect) -> bool {
    dialect.separator == Separator::Tab
        && table.columns.len() >= 10
        && table.columns[0].iter().all(|cell| is_index(cell))
        && table.columns[6]
            .iter()
            .all(|cell| *cell == "_" || is_index(cell))
}

fn boundary(
    sample: &str,
    skip: usize,
    dialect: Dialect,
    columns: &Columns,
    table: &Sample,
) -> Boundary {
    if let Some(column) = columns.sentence {
        return Boundary::SentenceColumn(column);
    }
    let mut tokens = 0;
    let mut breaks = 0;
    let mut in_gap = false;
    let mut cells = Vec::new();
    for (_, line) in
        logical_lines(sample).filter(|(number, line)| *number >= skip && !is_metadata(line))
    {
        let is_blank = (dialect.split(line, &mut cells) && cells.is_empty())
            || (columns.width > 1 && line.trim().is_empty());
        if line.starts_with("<s") && is_markup(line) {
            return Boundary::BlankLines;
        } else if is_blank || is_markup(line) {
            in_gap = tokens > 0;
        } else {
            breaks += usize::from(std::mem::take(&mut in_gap));
            tokens += 1;
        }
        if breaks > 100 {
            break;
        }
    }
    let restarts = |&column: &usize| {
        table.columns[column]
            .iter()
            .skip(1)
            .any(|cell| *cell == table.columns[column][0])
    };
    match columns.index {
        _ if columns.conllu || (breaks > 0 && tokens / (breaks + 1) < STRAY_BLANKS) => {
            Boundary::BlankLines
        }
        Some(column) if restarts(&column) => Boundary::IndexColumn(column),
        _ => Boundary::Punctuation,
    }
}
