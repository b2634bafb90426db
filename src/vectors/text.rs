//! Vectors as text: a line a word, followed by its numbers. word2vec and fastText put a line of
//! counts first, and GloVe does not.

use std::io::{self, Read, Write};
use std::mem::swap;
use std::ops::Range;

use rayon::prelude::*;

use super::problem::Problem;
use super::rows::{Header, Rows, decode_word};
use super::{MAX_DIMENSIONS, Vectors};

/// Lines are read this many bytes at a time and parsed on all threads.
const BLOCK_BYTES: u64 = 1 << 21;
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// Reading one block, parsing the one before it and storing the one before that all go on at once.
pub fn read(input: &mut (impl Read + Send)) -> Result<Vectors, Problem> {
    let mut source = Source {
        input,
        lines_read: 0,
        unfinished: Vec::new(),
    };
    let mut block = Block::default();
    let mut next = Block::default();
    if !source.fill(&mut block)? {
        return Err(Problem::Empty);
    }
    let (number, first) = block.line(0);
    let header = Header::parse(first).map_err(|problem| problem.at(number))?;
    let dimensions =
        match header.map_or_else(|| trailing_numbers(first), |header| header.dimensions) {
            0 => return Err(Problem::NoNumbers.at(number)),
            dimensions @ 1..=MAX_DIMENSIONS => dimensions,
            dimensions => return Err(Problem::Dimensions(dimensions).at(number)),
        };
    block.lines.drain(..usize::from(header.is_some()));

    let mut rows = Rows::new(dimensions);
    let mut found = 0;
    let mut parsed = Parsed::default();
    let mut previous = Parsed::default();
    loop {
        let ((more, ()), outcome) = rayon::join(
            || rayon::join(|| source.fill(&mut next), || previous.store(&mut rows)),
            || parsed.fill(&block, dimensions),
        );
        outcome?;
        found += parsed.words.len();
        if !more? {
            parsed.store(&mut rows);
            break;
        }
        swap(&mut block, &mut next);
        swap(&mut parsed, &mut previous);
    }
    match header {
        Some(header) if header.words != found => Err(Problem::Count {
            announced: header.words,
            found,
        }),
        _ => Ok(rows.finish(None)?),
    }
}

struct Source<R> {
    input: R,
    lines_read: usize,
    /// The start of a line that the last block cut through.
    unfinished: Vec<u8>,
}

#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    /// The number and the place of each line that is not blank.
    lines: Vec<(usize, Range<usize>)>,
}

impl Block {
    fn line(&self, index: usize) -> (usize, &[u8]) {
        let (number, place) = self.lines[index].clone();
        (number, &self.bytes[place])
    }
}

impl<R: Read> Source<R> {
    /// Whether any line was left. Lines end in LF, CRLF or CR.
    fn fill(&mut self, Block { bytes, lines }: &mut Block) -> Result<bool, Problem> {
        lines.clear();
        while lines.is_empty() {
            bytes.clear();
            bytes.append(&mut self.unfinished);
            if self.input.by_ref().take(BLOCK_BYTES).read_to_end(bytes)? == 0 {
                if bytes.is_empty() {
                    return Ok(false);
                }
                bytes.push(b'\n');
            }
            let mut start = 0;
            // A CR that ends the block may be half of a CRLF, so it waits for the next.
            let ends_line = |&at: &usize| {
                bytes[at] == b'\n' || bytes.get(at + 1).is_some_and(|&next| next != b'\n')
            };
            for end in memchr::memchr2_iter(b'\n', b'\r', bytes).filter(ends_line) {
                if end - start > MAX_LINE_BYTES {
                    break;
                }
                self.lines_read += 1;
                let length = bytes[start..end].trim_ascii_end().len();
                lines.extend((length > 0).then_some((self.lines_read, start..start + length)));
                start = end + 1;
            }
            if bytes.len() - start > MAX_LINE_BYTES {
                return Err(Problem::LongLine.at(self.lines_read + 1));
            }
            self.unfinished.extend_from_slice(&bytes[start..]);
        }
        Ok(true)
    }
}

#[derive(Default)]
struct Parsed {
    words: Vec<Box<str>>,
    /// [words, dimensions]
    values: Vec<f32>,
}

impl Parsed {
    fn fill(&mut self, block: &Block, dimensions: usize) -> Result<(), Problem> {
        // Parsing stops at a line too short for its numbers, as many such would take memory out of
        // all proportion.
        let short = block
            .lines
            .iter()
            .position(|(_, place)| place.len() < 2 * dimensions);
        self.values.resize(
            short.map_or(block.lines.len(), |short| short + 1) * dimensions,
            0.0,
        );
        let parse = |(index, values)| {
            let (number, line) = block.line(index);
            parse_row(line, values)
                .map(decode_word)
                .map_err(|problem| problem.at(number))
        };
        let words: Vec<_> = self
            .values
            .par_chunks_exact_mut(dimensions)
            .enumerate()
            .map(parse)
            .collect();
        self.words = words.into_iter().collect::<Result<_, _>>()?;
        Ok(())
    }

    fn store(&mut self, rows: &mut Rows) {
        for (word, values) in self
            .words
            .drain(..)
            .zip(self.values.chunks_exact(rows.dimensions))
        {
            rows.push(word, values);
        }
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
    let Some(gap) = line.iter().position(is_gap) else {
        return 0;
    };
    line[gap..]
        .rsplit(is_gap)
        .filter(|field| !field.is_empty())
        .map_while(number)
        .count()
}

/// Fills `values` from the end of `line`, and returns the word before them.
fn parse_row<'a>(line: &'a [u8], values: &mut [f32]) -> Result<&'a [u8], Problem> {
    let word = match parse_plain_row(line, values) {
        Some(word) => word,
        None => parse_row_backwards(line, values)?,
    };
    if values
        .iter()
        .fold(true, |finite, value| finite & value.is_finite())
    {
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
    let wrong_width = || Problem::Width {
        expected,
        found: trailing_numbers(line),
    };
    let mut word = line;
    for value in values.iter_mut().rev() {
        word = word.trim_ascii_end();
        let gap = word.iter().rposition(is_gap).ok_or_else(wrong_width)?;
        let field = &word[gap + 1..];
        *value = number(field).ok_or_else(|| {
            Problem::NotNumber(String::from_utf8_lossy(field).chars().take(40).collect())
        })?;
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
            vectors
                .row(index)
                .iter()
                .try_for_each(|value| write!(line, " {value}"))?;
            line.push(b'\n');
            Ok(line)
        };
        let block = first..vectors.words.len().min(first + rows_per_block);
        let lines = block
            .into_par_iter()
            .map(format)
            .collect::<io::Result<Vec<_>>>()?;
        lines.iter().try_for_each(|line| out.write_all(line))?;
    }
    Ok(())
}
