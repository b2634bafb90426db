//! Cutting a line into cells, and writing a cell.
//!
//! CSV readers skip the blank lines that end our sentences and do not say where in its line a cell
//! lay, which writing a row back needs. So all separators go through this one function.

use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;

use super::{Separator, limits};

/// How many lines a quoted cell, such as a remark, may run over.
pub const CELL_LINES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    pub separator: Separator,
    /// Cells may be in quotation marks, as spreadsheets write them.
    pub quoted: bool,
}

impl Dialect {
    pub const CSV: Self = Self {
        separator: Separator::Comma,
        quoted: true,
    };
    pub const TABS: Self = Self {
        separator: Separator::Tab,
        quoted: false,
    };
    pub const SPACES: Self = Self {
        separator: Separator::Space,
        quoted: false,
    };

    /// Finds the cells of `line`, less the spaces around each and the empty ones at the end. It
    /// stops just past the limit on columns. Returns false if a quoted cell is still open at the
    /// end of the line.
    #[inline]
    pub fn split(self, line: &str, cells: &mut Vec<Range<usize>>) -> bool {
        self.split_simple(line.as_bytes(), cells) || self.split_any(line.as_bytes(), cells)
    }

    /// Nearly every row has one separator between cells, and no quotation marks or spaces to take
    /// off. This finds the separators of such a row eight bytes at a time, and returns false for
    /// any other.
    #[inline]
    fn split_simple(self, bytes: &[u8], cells: &mut Vec<Range<usize>>) -> bool {
        let separator = self.separator.byte();
        let special_byte = if self.quoted { b'"' } else { b'\t' };
        let mut start = 0;
        let mut close = |end: usize, cells: &mut Vec<Range<usize>>| {
            let is_simple = start < end
                && bytes[start] != b' '
                && bytes[end - 1] != b' '
                && cells.len() < limits::COLUMNS;
            cells.push(start..end);
            start = end + 1;
            is_simple
        };
        cells.clear();
        for at in (0..bytes.len()).step_by(8) {
            let word = load(bytes, at);
            if special_byte != separator && matches(word, special_byte) != 0 {
                return false;
            }
            let mut separators = matches(word, separator);
            while separators != 0 {
                if !close(at + separators.trailing_zeros() as usize / 8, cells) {
                    return false;
                }
                separators &= separators - 1;
            }
        }
        close(bytes.len(), cells)
    }

    fn split_any(self, bytes: &[u8], cells: &mut Vec<Range<usize>>) -> bool {
        let separator = self.separator.byte();
        let is_blank = |byte: u8| byte == b' ' || byte == b'\t';
        cells.clear();
        let mut at = 0;
        let mut filled = 0;
        while at < bytes.len() && filled <= limits::COLUMNS {
            let start = match self.separator {
                Separator::Space | Separator::None => find(bytes, at, |byte| !is_blank(byte)),
                _ => find(bytes, at, |byte| byte != b' '),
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
                Separator::Space => find(bytes, start, is_blank),
                _ => find(bytes, unquoted, |byte| byte == separator),
            };
            let end = start
                + bytes[start..stop]
                    .iter()
                    .rposition(|&byte| byte != b' ')
                    .map_or(0, |last| last + 1);
            let is_empty = start == end || (self.quoted && &bytes[start..end] == b"\"\"");
            if !is_empty || cells.len() <= limits::COLUMNS {
                // A cell of nothing but spaces is a token that is a space.
                cells.push(if start == end {
                    at..stop.min(at + 1)
                } else {
                    start..end
                });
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
    #[inline(always)]
    pub fn value(self, cell: &str) -> Cow<'_, str> {
        if self.quoted && cell.starts_with(['"', '\'']) {
            self.unquote(cell)
        } else {
            cell.into()
        }
    }

    fn unquote(self, cell: &str) -> Cow<'_, str> {
        let inner = cell
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let text = inner.unwrap_or(cell);
        let text = text
            .strip_prefix('\'')
            .filter(|rest| self.separator.is_csv() && is_formula(rest))
            .unwrap_or(text);
        if inner.is_some() && text.contains('"') {
            text.replace("\"\"", "\"").into()
        } else {
            text.into()
        }
    }

    /// Writes the cell that stands for `text`.
    pub fn write_cell(self, out: &mut impl Write, text: &str) -> io::Result<()> {
        if self.separator == Separator::Space && text.contains(' ') {
            return out.write_all(text.replace(' ', "_").as_bytes());
        }
        if !self.quoted {
            return out.write_all(text.as_bytes());
        }
        let guard = if self.separator.is_csv() && is_formula(text) {
            "'"
        } else {
            ""
        };
        if text.contains(['"', ',', ';', '\t', '\n', '\r'])
            || text.starts_with([' ', '#', '<'])
            || text.ends_with(' ')
        {
            write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))
        } else {
            out.write_all(guard.as_bytes())?;
            out.write_all(text.as_bytes())
        }
    }
}

/// Whether a spreadsheet would run `text`, which an apostrophe in front prevents. Text that already
/// has apostrophes in front gets one more, so that reading can always take one off.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .trim_start_matches(' ')
        .starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// The eight bytes from `at`, with zeros past the end.
#[inline(always)]
fn load(bytes: &[u8], at: usize) -> u64 {
    let rest = &bytes[at..];
    match (
        rest.first_chunk(),
        bytes.last_chunk(),
        rest.first_chunk().zip(rest.last_chunk()),
    ) {
        (Some(&next), ..) => u64::from_le_bytes(next),
        (_, Some(&last), _) => u64::from_le_bytes(last) >> (8 * (8 - rest.len())),
        (.., Some((&low, &high))) => {
            u64::from(u32::from_le_bytes(low))
                | u64::from(u32::from_le_bytes(high)) << (8 * (rest.len() - 4))
        }
        _ => rest
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The top bit of each byte of `word` that equals `byte`.
#[inline(always)]
fn matches(word: u64, byte: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let difference = word ^ u64::from_ne_bytes([byte; 8]);
    !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS)
}

/// The first place from `from` on whose byte passes `test`, or the end.
fn find(bytes: &[u8], from: usize, test: impl Fn(u8) -> bool) -> usize {
    bytes[from..]
        .iter()
        .position(|&byte| test(byte))
        .map_or(bytes.len(), |length| from + length)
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
