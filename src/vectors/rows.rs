//! What the readers of all formats share: the line of counts, and the rows read so far.

use super::problem::Problem;
use super::{Invalid, MAX_DIMENSIONS, NGrams, Vectors, Words};
use crate::corpus::normalize;

/// The first line of word2vec's formats.
#[derive(Clone, Copy)]
pub struct Header {
    pub words: usize,
    pub dimensions: usize,
}

impl Header {
    /// `None` unless `line` is two whole numbers.
    pub fn parse(line: &[u8]) -> Result<Option<Self>, Problem> {
        let fields: Vec<_> = String::from_utf8_lossy(line)
            .split_ascii_whitespace()
            .take(3)
            .map(str::parse)
            .collect();
        match fields[..] {
            [Ok(0), Ok(_)] => Err(Problem::Empty),
            [Ok(words), Ok(dimensions @ 1..=MAX_DIMENSIONS)] => {
                Ok(Some(Self { words, dimensions }))
            }
            [Ok(_), Ok(dimensions)] => Err(Problem::Dimensions(dimensions)),
            _ => Ok(None),
        }
    }
}

/// word2vec and fastText cut long words at a byte, so published files do hold broken characters.
pub fn decode_word(word: &[u8]) -> Box<str> {
    normalize(&String::from_utf8_lossy(word)).into()
}

/// Rows as a file gives them. Memory follows the rows really read, never a count that a header
/// claims.
pub struct Rows {
    pub words: Words,
    pub dimensions: usize,
    pub matrix: Vec<f32>,
}

impl Rows {
    pub fn new(dimensions: usize) -> Self {
        Self {
            words: Words::default(),
            dimensions,
            matrix: Vec::new(),
        }
    }

    /// Of two spellings of one word the first stays, since files list the more frequent first.
    pub fn push(&mut self, word: Box<str>, values: &[f32]) {
        if self.words.insert(word) {
            self.matrix.extend_from_slice(values);
        }
    }

    pub fn finish(mut self, ngrams: Option<NGrams>) -> Result<Vectors, Invalid> {
        self.matrix.shrink_to_fit();
        Vectors::new(self.words, self.dimensions, self.matrix, ngrams)
    }
}
