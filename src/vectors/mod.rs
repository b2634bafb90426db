//! Word and character vectors, and the files they come in: GloVe, word2vec and fastText.

mod binary;
mod fasttext;
mod file;
mod nearest;
mod ngrams;
mod text;

use std::borrow::Cow;

use indexmap::IndexSet;

pub use self::fasttext::{Architecture, Training};
pub use self::file::{Format, ReadError};
pub use self::ngrams::{MAX_BUCKETS, MAX_NGRAM, NGramHashing, NGrams};
use crate::corpus::normalize;

pub const MAX_DIMENSIONS: usize = 1 << 14;

/// The longest word, in bytes, that a binary file may hold or that is cut into n-grams.
pub const MAX_WORD_BYTES: usize = 1 << 12;

/// Distinct normalised words. A word's index is its row.
pub type Words = IndexSet<Box<str>, foldhash::fast::RandomState>;

/// The parts given for [`Vectors`] or [`NGrams`] do not fit together.
#[derive(Debug, thiserror::Error)]
#[error("the vectors are not valid: {0}\nhelp: the file that they came from may be damaged; make or fetch it again")]
pub struct Invalid(&'static str);

fn require(holds: bool, otherwise: &'static str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise)) }
}

/// Checks that `values` are `rows` whole rows of finite numbers.
pub(crate) fn check_matrix(values: &[f32], rows: usize, dimensions: usize) -> Result<(), Invalid> {
    require((1..=MAX_DIMENSIONS).contains(&dimensions), "their size is out of range")?;
    require(values.len() == rows * dimensions, "the number of values is not rows × dimensions")?;
    // Without an early exit the loop is vectorised.
    require(values.iter().fold(true, |finite, value| finite & value.is_finite()), "a value is infinite or NaN")
}

/// A vector for each of some words, and perhaps n-grams from which to make one for any other word.
#[derive(Clone, Debug, PartialEq)]
pub struct Vectors {
    words: Words,
    dimensions: usize,
    /// [words, dimensions]: finished vectors, with any n-grams already mixed in.
    matrix: Vec<f32>,
    ngrams: Option<NGrams>,
}

impl Vectors {
    /// `words` must have been through [`normalize`].
    pub fn new(words: Words, dimensions: usize, matrix: Vec<f32>, ngrams: Option<NGrams>) -> Result<Self, Invalid> {
        check_matrix(&matrix, words.len(), dimensions)?;
        require(ngrams.as_ref().is_none_or(|ngrams| ngrams.dimensions() == dimensions), "n-grams differ in size")?;
        Ok(Self { words, dimensions, matrix, ngrams })
    }

    /// These vectors under other spellings of their words. Of two that become one, the first stays.
    pub fn respelled(mut self, respell: impl Fn(&str) -> Cow<str>) -> Self {
        if self.words.iter().all(|word| respell(word) == **word) {
            return self;
        }
        let size = self.dimensions;
        for (row, word) in std::mem::take(&mut self.words).iter().enumerate() {
            if let (kept, true) = self.words.insert_full(respell(word).into()) {
                self.matrix.copy_within(row * size..(row + 1) * size, kept * size);
            }
        }
        self.matrix.truncate(self.words.len() * size);
        self
    }

    /// See [`NGrams::keep_used_by`].
    pub fn drop_unused_ngrams(&mut self) {
        self.ngrams.iter_mut().for_each(|ngrams| ngrams.keep_used_by(self.words.iter().map(|word| &**word)));
    }

    /// The words, their matrix and the n-grams.
    pub fn into_parts(self) -> (Words, Vec<f32>, Option<NGrams>) {
        (self.words, self.matrix, self.ngrams)
    }

    pub fn words(&self) -> &Words {
        &self.words
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// [words, dimensions]
    pub fn matrix(&self) -> &[f32] {
        &self.matrix
    }

    pub fn ngrams(&self) -> Option<&NGrams> {
        self.ngrams.as_ref()
    }

    pub fn row(&self, index: usize) -> &[f32] {
        &self.matrix[index * self.dimensions..][..self.dimensions]
    }

    /// The row of `word`, however its accents were typed.
    pub fn index_of(&self, word: &str) -> Option<usize> {
        self.words.get_index_of(&*normalize(word))
    }

    /// The word's own vector or, failing that, one made from its n-grams.
    pub fn vector(&self, word: &str) -> Option<Cow<'_, [f32]>> {
        if let Some(index) = self.index_of(word) {
            return Some(self.row(index).into());
        }
        let mut vector = vec![0.0; self.dimensions];
        self.ngrams.as_ref()?.compose(&normalize(word), &mut vector).then_some(vector.into())
    }
}

/// word2vec and fastText cut long words at a byte, so published files do hold broken characters.
fn decode_word(word: &[u8]) -> Box<str> {
    normalize(&String::from_utf8_lossy(word)).into()
}

/// Rows as a file gives them. Memory follows the rows really read, never a count that a header claims.
struct Rows {
    words: Words,
    dimensions: usize,
    matrix: Vec<f32>,
}

impl Rows {
    fn new(dimensions: usize) -> Self {
        Self { words: Words::default(), dimensions, matrix: Vec::new() }
    }

    /// Of two spellings of one word the first stays, since files list the more frequent first.
    fn push(&mut self, word: Box<str>, values: &[f32]) {
        if self.words.insert(word) {
            self.matrix.extend_from_slice(values);
        }
    }

    fn finish(mut self, ngrams: Option<NGrams>) -> Result<Vectors, Invalid> {
        self.matrix.shrink_to_fit();
        Vectors::new(self.words, self.dimensions, self.matrix, ngrams)
    }
}
