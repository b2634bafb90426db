//! Tells the formats of vector files apart.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use super::problem::Problem;
use super::rows::Header;
use super::{Training, Vectors, binary, fasttext, text};
use crate::corpus;

/// A format to write.
#[derive(Clone, Copy, Debug)]
pub enum Format<'a> {
    /// Text with no line of counts.
    Glove,
    /// Also fastText's `.vec`.
    Word2vecText,
    Word2vecBinary,
    /// fastText's `.bin`, the only one that keeps n-grams.
    FastText(&'a Training),
}

/// A file that could not be read as vectors.
#[derive(Debug, thiserror::Error)]
#[error("{file}{}{problem}", if matches!(problem, Problem::At(..)) { ":" } else { ": " })]
pub struct ReadError {
    file: String,
    problem: Problem,
}

impl Vectors {
    /// Reads any of the formats, plain or gzipped, whatever the file is called. `-` is standard
    /// input.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let (file, bytes) = corpus::open(path);
        let unpack_and_read = || {
            read(io::BufReader::with_capacity(
                1 << 16,
                corpus::unpack(bytes?, None)?,
            ))
        };
        // A forked process inherits Rayon's global pool without its threads, and would wait on it
        // for ever.
        let threads = rayon::ThreadPoolBuilder::new()
            .build()
            .map_err(|error| io::Error::other(error).into());
        threads
            .and_then(|threads| threads.install(unpack_and_read))
            .map_err(|problem| ReadError { file, problem })
    }

    /// Fails with [`io::ErrorKind::InvalidInput`] on a word that other programs would not read
    /// back.
    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let breaks_a_row =
            |word: &str| word.is_empty() || word.contains([' ', '\t', '\n', '\r', '\0']);
        if let Some(word) = self.words.iter().find(|word| breaks_a_row(word)) {
            let message =
                format!("a vector file cannot hold the word {word:?}\nhelp: join its parts with _");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        if matches!(format, Format::Word2vecText | Format::Word2vecBinary) {
            writeln!(out, "{} {}", self.words.len(), self.dimensions)?;
        }
        match format {
            Format::Glove | Format::Word2vecText => text::write(self, out),
            Format::Word2vecBinary => binary::write(self, out),
            Format::FastText(training) => fasttext::write(self, training, out),
        }
    }
}

fn read(mut input: impl BufRead + Send) -> Result<Vectors, Problem> {
    let mut start = Vec::new();
    input
        .by_ref()
        .take(text::MAX_LINE_BYTES as u64)
        .read_to_end(&mut start)?;
    if start.starts_with(&fasttext::MAGIC.to_le_bytes()) {
        return fasttext::read(&mut start.chain(input));
    }
    let (first_line, body) =
        start.split_at(memchr::memchr(b'\n', &start).map_or(start.len(), |end| end + 1));
    match Header::parse(first_line)? {
        Some(header) if is_binary(body, header) => binary::read(&mut body.chain(input), header),
        None if first_line.contains(&0) => Err(Problem::Unknown),
        _ => text::read(&mut start.chain(input)),
    }
}

/// word2vec's two formats have the same header. Binary is what neither starts with a row of text
/// nor looks like text.
fn is_binary(body: &[u8], header: Header) -> bool {
    let first_row = body
        .trim_ascii_start()
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let sample = &body[..body.len().min(1 << 12)];
    text::trailing_numbers(first_row.trim_ascii_end()) < header.dimensions
        && (sample.iter().any(is_control)
            || str::from_utf8(sample).is_err_and(|error| error.error_len().is_some()))
}
