//! The tables that fastText trains, and which rows make up each word.

use std::ops::Range;

use indexmap::IndexSet;

use super::sampler::Sampler;
use super::settings::Settings;
use super::sigmoid::SigmoidTable;
use crate::pretrain::Text;
use crate::pretrain::table::Table;
use crate::vectors::NGramHashing;

/// What all threads share.
pub struct Model<'a> {
    pub settings: &'a Settings,
    /// [words + buckets in use, dimensions]
    pub input: Table,
    /// [words, dimensions]
    pub output: Table,
    pub parts: Subwords,
    /// For each word, the chance that subsampling keeps it.
    pub keep: Vec<f32>,
    pub negatives: Sampler,
    pub sigmoid: SigmoidTable,
}

/// The input rows that make up each word. Only buckets that some word uses get a row, which spares
/// the time and the memory of the millions that training would never touch.
pub struct Subwords {
    rows: Vec<u32>,
    of_word: Vec<Range<usize>>,
    /// The bucket of each row after the words' own.
    pub buckets: IndexSet<u32, foldhash::fast::RandomState>,
}

impl Subwords {
    pub fn new(text: &Text, hashing: Option<NGramHashing>) -> Self {
        let mut parts = Self {
            rows: Vec::new(),
            of_word: Vec::new(),
            buckets: IndexSet::default(),
        };
        for (own_row, word) in text.words().iter().enumerate() {
            let start = parts.rows.len();
            parts.rows.push(own_row as u32);
            for bucket in hashing
                .iter()
                .flat_map(|hashing| hashing.buckets_of(word.as_bytes()))
            {
                parts
                    .rows
                    .push((text.words().len() + parts.buckets.insert_full(bucket).0) as u32);
            }
            parts.of_word.push(start..parts.rows.len());
        }
        parts
    }

    #[inline(always)]
    pub fn of(&self, word: u32) -> &[u32] {
        &self.rows[self.of_word[word as usize].clone()]
    }
}
