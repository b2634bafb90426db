//! fastText's hashed character n-grams, which give a vector to words that were never seen.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::check::{Invalid, MAX_WORD_BYTES, check_matrix, require};

pub const MAX_NGRAM: usize = 64;
pub const MAX_BUCKETS: usize = 100_000_000;
/// With this many buckets for each, about four n-grams in five have one to themselves.
const BUCKETS_AN_NGRAM: usize = 4;

/// fastText's word for the end of a line, which has no n-grams.
const END_OF_LINE: &[u8] = b"</s>";

/// Which n-grams a word has, in characters, and how many rows they are hashed into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NGramHashing {
    pub shortest: usize,
    pub longest: usize,
    pub buckets: usize,
}

impl Default for NGramHashing {
    fn default() -> Self {
        Self {
            shortest: 3,
            longest: 6,
            buckets: 2_000_000,
        }
    }
}

impl NGramHashing {
    /// This hashing with no more buckets than the n-grams of `words` call for. A file has a row for
    /// every bucket.
    pub fn fitted_to<'a>(self, words: impl Iterator<Item = &'a str>) -> Self {
        let mut used = foldhash::HashSet::default();
        for word in words {
            used.extend(self.buckets_of(word.as_bytes()));
            if used.len() * BUCKETS_AN_NGRAM >= self.buckets {
                return self;
            }
        }
        Self {
            buckets: (used.len() * BUCKETS_AN_NGRAM).max(1),
            ..self
        }
    }

    /// The bucket of each n-gram of `<word>`, other than a bracket alone.
    pub fn buckets_of(&self, word: &[u8]) -> Vec<u32> {
        let mut buckets = Vec::new();
        if word == END_OF_LINE || word.len() > MAX_WORD_BYTES {
            return buckets;
        }
        let bracketed = [b"<", word, b">"].concat();
        let characters: Vec<&[u8]> = bracketed.chunk_by(|_, next| next & 0xC0 == 0x80).collect();
        for start in 0..characters.len() {
            let mut hash = 0x811C_9DC5_u32;
            for (length, character) in (1..=self.longest).zip(&characters[start..]) {
                // FNV-1a, except that fastText sign-extends each byte, which changes the hash of
                // all but ASCII.
                hash = character.iter().fold(hash, |hash, &byte| {
                    (hash ^ byte as i8 as u32).wrapping_mul(0x0100_0193)
                });
                let is_bracket = length == 1 && (start == 0 || start == characters.len() - 1);
                if length >= self.shortest && !is_bracket {
                    buckets.push(hash % self.buckets as u32);
                }
            }
        }
        buckets
    }
}

/// The rows of the buckets. A bucket without a row stands for zeros, so the table need not hold
/// millions of them.
///
/// To store one, keep `hashing()`, `buckets()` and `rows()`, and give them back to [`NGrams::new`].
#[derive(Clone, Debug, PartialEq)]
pub struct NGrams {
    hashing: NGramHashing,
    dimensions: usize,
    buckets: Vec<u32>,
    rows: Vec<f32>,
}

impl NGrams {
    pub fn new(
        hashing: NGramHashing,
        dimensions: usize,
        buckets: Vec<u32>,
        rows: Vec<f32>,
    ) -> Result<Self, Invalid> {
        require(hashing.longest <= MAX_NGRAM, "their n-grams are too long")?;
        require(
            (1..=MAX_BUCKETS).contains(&hashing.buckets),
            "the number of buckets is out of range",
        )?;
        let in_range = buckets
            .last()
            .is_none_or(|&last| (last as usize) < hashing.buckets);
        require(
            in_range && buckets.is_sorted_by(|a, b| a < b),
            "buckets are out of order or out of range",
        )?;
        check_matrix(&rows, buckets.len(), dimensions)?;
        Ok(Self {
            hashing,
            dimensions,
            buckets,
            rows,
        })
    }

    pub fn hashing(&self) -> NGramHashing {
        self.hashing
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// The buckets that have a row, ascending.
    pub fn buckets(&self) -> &[u32] {
        &self.buckets
    }

    /// [buckets with a row, dimensions]
    pub fn rows(&self) -> &[f32] {
        &self.rows
    }

    /// Writes the mean of the n-grams of a normalised word to `vector`. If none has a row, that is
    /// zeros and `false`.
    pub fn compose(&self, word: &str, vector: &mut [f32]) -> bool {
        vector.fill(0.0);
        let buckets = self.hashing.buckets_of(word.as_bytes());
        self.add(&buckets, 1.0 / buckets.len() as f32, vector)
    }

    /// Drops the rows that none of `words` uses. fastText never trained those, so they hold only
    /// their random start, and for a small vocabulary they are nearly all of the table.
    pub fn keep_used_by<'a>(&mut self, words: impl IntoIterator<Item = &'a str>) {
        let mut used = vec![false; self.buckets.len()];
        let buckets = words
            .into_iter()
            .flat_map(|word| self.hashing.buckets_of(word.as_bytes()));
        buckets
            .filter_map(|bucket| self.index_of(bucket))
            .for_each(|index| used[index] = true);
        let mut kept = 0;
        for index in (0..used.len()).filter(|&index| used[index]) {
            self.buckets[kept] = self.buckets[index];
            self.rows.copy_within(
                index * self.dimensions..(index + 1) * self.dimensions,
                kept * self.dimensions,
            );
            kept += 1;
        }
        self.buckets.truncate(kept);
        self.rows.truncate(kept * self.dimensions);
        self.rows.shrink_to_fit();
    }

    /// Turns each word's own row into its finished vector: the mean of that row and its n-grams'.
    pub(crate) fn mix_into<'a>(
        &self,
        matrix: &mut [f32],
        word_of_row: impl Fn(usize) -> &'a [u8] + Sync,
    ) {
        matrix
            .par_chunks_exact_mut(self.dimensions)
            .enumerate()
            .for_each(|(row, vector)| {
                let buckets = self.hashing.buckets_of(word_of_row(row));
                self.add(&buckets, 1.0, vector);
                vector
                    .iter_mut()
                    .for_each(|value| *value /= (buckets.len() + 1) as f32);
            });
    }

    /// The inverse of `mix_into`, for one word.
    pub(super) fn unmix(&self, word: &str, vector: &mut [f32]) {
        let buckets = self.hashing.buckets_of(word.as_bytes());
        vector
            .iter_mut()
            .for_each(|value| *value *= (buckets.len() + 1) as f32);
        self.add(&buckets, -1.0, vector);
    }

    pub(super) fn row(&self, bucket: u32) -> Option<&[f32]> {
        self.index_of(bucket)
            .map(|index| &self.rows[index * self.dimensions..][..self.dimensions])
    }

    /// The search starts from how many buckets lack a row, so in a full table it takes one step.
    fn index_of(&self, bucket: u32) -> Option<usize> {
        let first = (bucket as usize).saturating_sub(self.hashing.buckets - self.buckets.len());
        let end = self.buckets.len().min(bucket as usize + 1);
        self.buckets[first..end]
            .binary_search(&bucket)
            .ok()
            .map(|offset| first + offset)
    }

    /// Whether there was any row to add.
    fn add(&self, buckets: &[u32], scale: f32, vector: &mut [f32]) -> bool {
        let mut found = false;
        for row in buckets.iter().filter_map(|&bucket| self.row(bucket)) {
            vector
                .iter_mut()
                .zip(row)
                .for_each(|(sum, value)| *sum += scale * value);
            found = true;
        }
        found
    }
}
