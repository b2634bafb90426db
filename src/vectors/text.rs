//! Vectors as text: a line a word, followed by its numbers. word2vec and fastText put a line of counts first, and
//! GloVe does not.

use std::io::{self, BufRead, Read, Write};

use rayon::prelude::*;

use super::file::{Header, Problem};
use super::{MAX_DIMENSIONS, Rows, Vectors};

/// Lines are read this many bytes at a time and parsed on all threads.
const BLOCK_BYTES: u64 = 1 << 22;
pub const MAX_LINE_BYTES: u64 = 1 << 20;

pub fn read(input: &mut impl BufRead) -> Result<Vectors, Problem> {
    let (mut header, mut rows) = (None, None);
    let (mut block, mut values) = (Vec::new(), Vec::new());
    let (mut lines_read, mut rows_read) = (0, 0);
    loop {
        block.clear();
        if input.take(BLOCK_BYTES).read_to_end(&mut block)? == 0 {
            break;
        }
        input.take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut block)?;
        let (mut lines, mut start) = (Vec::new(), 0);
        for end in memchr::memchr_iter(b'\n', &block).chain((!block.ends_with(b"\n")).then_some(block.len())) {
            lines_read += 1;
            if (end - start) as u64 > MAX_LINE_BYTES {
                return Err(Problem::LongLine.at(lines_read));
            }
            lines.extend(Some((lines_read, block[start..end].trim_ascii_end())).filter(|(_, line)| !line.is_empty()));
            start = end + 1;
        }
        let rows = match (&mut rows, lines.first()) {
            (Some(rows), _) => rows,
            (None, None) => continue,
            (None, Some(&(number, first))) => {
                header = Header::parse(first)?;
                lines.drain(..usize::from(header.is_some()));
                let dimensions = header.map_or_else(|| trailing_numbers(first), |header| header.dimensions);
                match dimensions {
                    0 => return Err(Problem::NoNumbers.at(number)),
                    1..=MAX_DIMENSIONS => rows.insert(Rows::new(dimensions)),
                    _ => return Err(Problem::Dimensions(dimensions).at(number)),
                }
            }
        };
        // A line too short for its numbers would otherwise reserve room out of all proportion to the file.
        let dimensions = rows.dimensions;
        if let Some(short) = lines.iter().position(|(_, line)| line.len() < 2 * dimensions) {
            lines.truncate(short + 1);
        }
        values.resize(lines.len() * dimensions, 0.0);
        let parse = |(&(number, line), values)| parse_row(line, values).map_err(|problem| problem.at(number));
        let words: Vec<_> = lines.par_iter().zip(values.par_chunks_exact_mut(dimensions)).map(parse).collect();
        for (word, values) in words.into_iter().zip(values.chunks_exact(dimensions)) {
            rows.push(word?, values);
        }
        rows_read += lines.len();
    }
    match (header, rows) {
        (Some(Header { words, .. }), _) if words != rows_read => {
            Err(Problem::Count { announced: words, found: rows_read })
        }
        (_, Some(rows)) => Ok(rows.finish(None)?),
        (_, None) => Err(Problem::Empty),
    }
}

fn is_gap(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn number(field: &[u8]) -> Option<f32> {
    fast_float2::parse(field).ok()
}

/// How many numbers end `line`, given that its first field is the word.
pub fn trailing_numbers(line: &[u8]) -> usize {
    let Some(gap) = line.iter().position(is_gap) else { return 0 };
    line[gap..].rsplit(is_gap).filter(|field| !field.is_empty()).map_while(number).count()
}

/// Fills `values` from the end of `line`, and returns the word before them.
fn parse_row<'a>(line: &'a [u8], values: &mut [f32]) -> Result<&'a [u8], Problem> {
    let word = match parse_plain_row(line, values) {
        Some(word) => word,
        None => parse_row_backwards(line, values)?,
    };
    if values.iter().fold(true, |finite, value| finite & value.is_finite()) {
        Ok(word)
    } else {
        Err(Problem::NotFinite)
    }
}

/// The usual row, in one pass: a word with no space in it, and one space before each number.
fn parse_plain_row<'a>(line: &'a [u8], values: &mut [f32]) -> Option<&'a [u8]> {
    let (word, mut rest) = line.split_at(line.iter().position(is_gap)?);
    for value in values {
        let field = rest.strip_prefix(b" ")?;
        let length;
        (*value, length) = fast_float2::parse_partial(field).ok()?;
        rest = &field[length..];
    }
    rest.is_empty().then_some(word)
}

fn parse_row_backwards<'a>(line: &'a [u8], values: &mut [f32]) -> Result<&'a [u8], Problem> {
    let expected = values.len();
    let wrong_width = || Problem::Width { expected, found: trailing_numbers(line) };
    let mut word = line;
    for value in values.iter_mut().rev() {
        word = word.trim_ascii_end();
        let gap = word.iter().rposition(is_gap).ok_or_else(wrong_width)?;
        let field = &word[gap + 1..];
        *value = number(field)
            .ok_or_else(|| Problem::NotNumber(String::from_utf8_lossy(field).chars().take(40).collect()))?;
        word = &word[..gap];
    }
    // In a table of characters, the word may itself be a space.
    if !word.trim_ascii().is_empty() {
        word = word.trim_ascii();
    }
    // `Top 10` is a word, but a fraction at the end of one is far more likely a number too many.
    match word.iter().rposition(is_gap).map(|gap| &word[gap + 1..]) {
        Some(last) if number(last).is_some() && last.contains(&b'.') => Err(wrong_width()),
        _ => Ok(word),
    }
}

/// Each number has the fewest digits that read back exactly.
pub fn write(vectors: &Vectors, out: &mut impl Write) -> io::Result<()> {
    let rows_per_block = (1 << 18) / vectors.dimensions;
    for first in (0..vectors.words.len()).step_by(rows_per_block) {
        let format = |index: usize| {
            let mut line = vectors.words[index].as_bytes().to_vec();
            vectors.row(index).iter().try_for_each(|value| write!(line, " {value}"))?;
            line.push(b'\n');
            Ok(line)
        };
        let block = first..vectors.words.len().min(first + rows_per_block);
        let lines = block.into_par_iter().map(format).collect::<io::Result<Vec<_>>>()?;
        lines.iter().try_for_each(|line| out.write_all(line))?;
    }
    Ok(())
}
