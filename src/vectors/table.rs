//! Vectors in memory, whatever file they came from.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::NGrams;
use super::check::{Invalid, check_matrix, require};
use crate::corpus::normalize;

/// Distinct normalised words. A word's index is its row.
pub type Words = IndexSet<Box<str>, foldhash::fast::RandomState>;

/// A vector for each of some words, and perhaps n-grams from which to make one for any other word.
#[derive(Clone, Debug, PartialEq)]
pub struct Vectors {
    pub(super) words: Words,
    pub(super) dimensions: usize,
    /// [words, dimensions]: finished vectors, with any n-grams already mixed in.
    pub(super) matrix: Vec<f32>,
    pub(super) ngrams: Option<NGrams>,
}

impl Vectors {
    /// `words` must have been through [`normalize`].
    pub fn new(
        words: Words,
        dimensions: usize,
        matrix: Vec<f32>,
        ngrams: Option<NGrams>,
    ) -> Result<Self, Invalid> {
        check_matrix(&matrix, words.len(), dimensions)?;
        require(
            ngrams
                .as_ref()
                .is_none_or(|ngrams| ngrams.dimensions() == dimensions),
            "n-grams differ in size",
        )?;
        Ok(Self {
            words,
            dimensions,
            matrix,
            ngrams,
        })
    }

    /// These vectors under other spellings of their words. Of two that become one, the first stays.
    pub fn respelled(mut self, respell: impl Fn(&str) -> Cow<str>) -> Self {
        if self.words.iter().all(|word| respell(word) == **word) {
            return self;
        }
        let size = self.dimensions;
        for (row, word) in std::mem::take(&mut self.words).iter().enumerate() {
            if let (kept, true) = self.words.insert_full(respell(word).into()) {
                self.matrix
                    .copy_within(row * size..(row + 1) * size, kept * size);
            }
        }
        self.matrix.truncate(self.words.len() * size);
        self
    }

    /// See [`NGrams::keep_used_by`].
    pub fn drop_unused_ngrams(&mut self) {
        self.ngrams
            .iter_mut()
            .for_each(|ngrams| ngrams.keep_used_by(self.words.iter().map(|word| &**word)));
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
        self.ngrams
            .as_ref()?
            .compose(&normalize(word), &mut vector)
            .then_some(vector.into())
    }
}
