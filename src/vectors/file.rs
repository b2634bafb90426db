//! Tells the formats of vector files apart, and says what is wrong with a bad one.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use super::{Invalid, MAX_DIMENSIONS, Training, Vectors, binary, fasttext, text};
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

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("{0}: {1}")]
    At(usize, Box<Problem>),
    #[error(transparent)]
    Source(#[from] corpus::Problem),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("there are no vectors in this file\nhelp: give a GloVe, word2vec or fastText file")]
    Empty,
    #[error("the file ends too soon\nhelp: was its download or copy cut short?")]
    CutShort,
    #[error("the file is damaged: {0}\nhelp: make or fetch it again")]
    Damaged(&'static str),
    #[error(
        "this is version {0} of fastText's format, but only 11 and 12 can be read\nhelp: use the model's .vec file"
    )]
    Version(usize),
    #[error("this fastText model is quantised\nhelp: use the .bin or .vec file that it was made from")]
    Quantised,
    #[error(
        "this is neither text nor word2vec's or fastText's binary format\nhelp: unpack it if it is an archive; \
         from gensim, save with `save_word2vec_format` or `save_facebook_model`"
    )]
    Unknown,
    #[error("vectors may have 1 to {MAX_DIMENSIONS} numbers, not {0}\nhelp: is this a file of word vectors?")]
    Dimensions(usize),
    #[error("this line is longer than 1 MiB\nhelp: each word and its numbers belong on a line of their own")]
    LongLine,
    #[error(
        "this line does not end in numbers\nhelp: each line is a word and its numbers, with spaces or tabs between \
         them and a point for decimals, and no title above"
    )]
    NoNumbers,
    #[error(
        "this row has {found} numbers, but the first line calls for {expected}\n\
         help: mend or remove the row; if a word ends in a number, join its parts with _"
    )]
    Width { expected: usize, found: usize },
    #[error("found `{0}` where a number belongs\nhelp: is the row short of numbers? Decimals take a point, as in 0.25")]
    NotNumber(String),
    #[error(
        "this row holds NaN or infinity\nhelp: the run that made it diverged; train again with a lower learning rate"
    )]
    NotFinite,
    #[error(
        "the first line announces {announced} words, but there are {found}\n\
         help: if the file is whole, correct or delete its first line"
    )]
    Count { announced: usize, found: usize },
}

impl Problem {
    pub fn at(self, line: usize) -> Self {
        Self::At(line, Box::new(self))
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ => Self::Source(error.downcast().unwrap_or_else(corpus::Problem::Io)),
        }
    }
}

/// The first line of word2vec's formats.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub words: usize,
    pub dimensions: usize,
}

impl Header {
    /// `None` unless `line` is two whole numbers.
    pub fn parse(line: &[u8]) -> Result<Option<Self>, Problem> {
        let fields: Vec<_> = String::from_utf8_lossy(line).split_ascii_whitespace().take(3).map(str::parse).collect();
        match fields[..] {
            [Ok(0), Ok(_)] => Err(Problem::Empty),
            [Ok(words), Ok(dimensions @ 1..=MAX_DIMENSIONS)] => Ok(Some(Self { words, dimensions })),
            [Ok(_), Ok(dimensions)] => Err(Problem::Dimensions(dimensions)),
            _ => Ok(None),
        }
    }
}

impl Vectors {
    /// Reads any of the formats, plain or gzipped, whatever the file is called. `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let (file, bytes) = corpus::open(path);
        let unpack_and_read = || read(io::BufReader::with_capacity(1 << 16, corpus::unpack(bytes?, None)?));
        // A forked process inherits Rayon's global pool without its threads, and would wait on it for ever.
        let threads = rayon::ThreadPoolBuilder::new().build().map_err(|error| io::Error::other(error).into());
        threads.and_then(|threads| threads.install(unpack_and_read)).map_err(|problem| ReadError { file, problem })
    }

    /// Fails with [`io::ErrorKind::InvalidInput`] on a word that other programs would not read back.
    pub fn write(&self, format: Format, out: &mut impl Write) -> io::Result<()> {
        let breaks_a_row = |word: &str| word.is_empty() || word.contains([' ', '\t', '\n', '\r', '\0']);
        if let Some(word) = self.words.iter().find(|word| breaks_a_row(word)) {
            let message = format!("a vector file cannot hold the word {word:?}\nhelp: join its parts with _");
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
    input.by_ref().take(text::MAX_LINE_BYTES as u64).read_to_end(&mut start)?;
    if start.starts_with(&fasttext::MAGIC.to_le_bytes()) {
        return fasttext::read(&mut start.chain(input));
    }
    let (first_line, body) = start.split_at(memchr::memchr(b'\n', &start).map_or(start.len(), |end| end + 1));
    match Header::parse(first_line)? {
        Some(header) if is_binary(body, header) => binary::read(&mut body.chain(input), header),
        None if first_line.contains(&0) => Err(Problem::Unknown),
        _ => text::read(&mut start.chain(input)),
    }
}

/// word2vec's two formats have the same header. Binary is what neither starts with a row of text nor looks like text.
fn is_binary(body: &[u8], header: Header) -> bool {
    let first_row = body.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    let sample = &body[..body.len().min(1 << 12)];
    text::trailing_numbers(first_row.trim_ascii_end()) < header.dimensions
        && (sample.iter().any(is_control) || str::from_utf8(sample).is_err_and(|error| error.error_len().is_some()))
}
