//! Cutting a line into cells, and writing a cell.
//!
//! CSV readers skip the blank lines that end our sentences and do not say where in its line a cell lay, which
//! echoing needs. So all separators go through this one splitter.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use crate::corpus::{Separator, limits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub separator: Separator,
    /// Cells may be in quotation marks, as spreadsheets write them.
    pub quoted: bool,
}

impl Dialect {
    pub const CSV: Self = Self { separator: Separator::Comma, quoted: true };
    pub const TABS: Self = Self { separator: Separator::Tab, quoted: false };
    pub const SPACES: Self = Self { separator: Separator::Space, quoted: false };

    /// Finds the cells of `line`, less the spaces around each and the empty ones at the end. It stops just past the
    /// limit on columns. Returns false if a quoted cell is still open at the end of the line.
    #[inline]
    pub fn split(self, line: &str, cells: &mut Vec<Range<usize>>) -> bool {
        let (bytes, separator) = (line.as_bytes(), self.separator.byte());
        let end_of = |from: usize, test: &dyn Fn(u8) -> bool| {
            bytes[from..].iter().position(|&byte| test(byte)).map_or(bytes.len(), |length| from + length)
        };
        cells.clear();
        let (mut at, mut filled) = (0, 0);
        while at < bytes.len() && filled <= limits::COLUMNS {
            let start = match self.separator {
                Separator::Space | Separator::None => end_of(at, &|byte| byte != b' ' && byte != b'\t'),
                _ => end_of(at, &|byte| byte != b' '),
            };
            let mut unquoted = start;
            if self.quoted && bytes.get(start) == Some(&b'"') {
                match closing_quote(bytes, start) {
                    Some(close) => unquoted = close,
                    None if self.separator.is_csv() => return false,
                    None => {}
                }
            }
            let stop = match self.separator {
                Separator::Space => end_of(start, &|byte| byte == b' ' || byte == b'\t'),
                _ => end_of(unquoted, &|byte| byte == separator),
            };
            let end = start + bytes[start..stop].iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
            let is_empty = start == end || (self.quoted && &bytes[start..end] == b"\"\"");
            if !is_empty || cells.len() <= limits::COLUMNS {
                // A cell of nothing but spaces is a token that is a space.
                cells.push(if start == end { at..stop.min(at + 1) } else { start..end });
            }
            if !is_empty {
                filled = cells.len();
            }
            at = stop + 1;
        }
        cells.truncate(filled);
        true
    }

    /// The text that a cell stands for.
    #[inline]
    pub fn value(self, cell: &str) -> Cow<'_, str> {
        if !self.quoted {
            return cell.into();
        }
        let inner = cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let text = inner.unwrap_or(cell);
        let text = text.strip_prefix('\'').filter(|rest| self.separator.is_csv() && is_formula(rest)).unwrap_or(text);
        if inner.is_some() && text.contains('"') { text.replace("\"\"", "\"").into() } else { text.into() }
    }

    /// Writes the cell that stands for `text`.
    pub fn write_cell(self, out: &mut impl Write, text: &str) -> io::Result<()> {
        if self.separator == Separator::Space && text.contains(' ') {
            return out.write_all(text.replace(' ', "_").as_bytes());
        }
        if !self.quoted {
            return out.write_all(text.as_bytes());
        }
        let guard = if self.separator.is_csv() && is_formula(text) { "'" } else { "" };
        if text.contains(['"', ',', ';', '\t', '\n', '\r']) || text.starts_with([' ', '#', '<']) || text.ends_with(' ')
        {
            write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))
        } else {
            write!(out, "{guard}{text}")
        }
    }
}

/// Whether a spreadsheet would run `text`, which an apostrophe in front prevents. Text that already has apostrophes
/// in front gets one more, so that reading can always take one off.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'').trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

fn closing_quote(bytes: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr::memchr(b'"', &bytes[at..])?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}
