//! Counts words in bounded memory, giving each a provisional number until the counts are known.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Error;
use crate::vectors::Words;

/// Stands for a word outside the vocabulary.
pub const RARE: u32 = u32::MAX - 1;
/// A slot in a table that has just doubled, and a short word on the heap.
const BYTES_PER_WORD: usize = 128;

struct Entry {
    number: u32,
    count: u64,
}

pub struct Counter {
    entries: HashMap<Box<str>, Entry>,
    capacity: usize,
    next_number: u32,
    overflowed: bool,
}

pub struct Vocabulary {
    /// The most frequent first.
    pub words: Words,
    pub counts: Vec<u64>,
    /// Whether some words were forgotten for want of memory, so that the counts of rare ones may be
    /// low.
    pub overflowed: bool,
}

impl Counter {
    pub fn new(memory: usize) -> Self {
        Self {
            entries: HashMap::default(),
            capacity: (memory / BYTES_PER_WORD).max(2),
            next_number: 0,
            overflowed: false,
        }
    }

    /// Returns the word's provisional number.
    pub fn add(&mut self, word: &str, count: u64) -> Result<u32, Error> {
        if let Some(entry) = self.entries.get_mut(word) {
            entry.count += count;
            return Ok(entry.number);
        }
        if self.entries.len() >= self.capacity {
            self.forget_rarer_half();
        }
        let number = self.next_number;
        if number == RARE {
            return Err(Error::TooManyWords);
        }
        self.next_number += 1;
        self.entries.insert(word.into(), Entry { number, count });
        Ok(number)
    }

    fn forget_rarer_half(&mut self) {
        let rank = |entry: &Entry| (entry.count, entry.number);
        let mut ranks: Vec<_> = self.entries.values().map(rank).collect();
        let median = *ranks.select_nth_unstable(self.entries.len() / 2).1;
        self.entries.retain(|_, entry| rank(entry) >= median);
        self.overflowed = true;
    }

    /// The words seen `min_count` times or more, and the index that each of their provisional
    /// numbers becomes.
    pub fn finish(self, min_count: u64) -> Result<(Vocabulary, HashMap<u32, u32>), Error> {
        let mut kept: Vec<_> = self
            .entries
            .into_iter()
            .filter(|(_, entry)| entry.count >= min_count)
            .collect();
        if kept.len() < 2 {
            return Err(Error::TooFewWords { min_count });
        }
        kept.sort_unstable_by_key(|(_, entry)| (Reverse(entry.count), entry.number));
        let indices = kept
            .iter()
            .map(|(_, entry)| entry.number)
            .zip(0..)
            .collect();
        let (words, counts) = kept
            .into_iter()
            .map(|(word, entry)| (word, entry.count))
            .unzip();
        Ok((
            Vocabulary {
                words,
                counts,
                overflowed: self.overflowed,
            },
            indices,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_forgets_rare_words_and_keeps_exact_counts_of_frequent_ones() {
        let mut counter = Counter::new(16 * BYTES_PER_WORD);
        for rare in 0..1000 {
            for word in ["of", "the", "the", &rare.to_string()] {
                counter.add(word, 1).unwrap();
                assert!(counter.entries.len() <= 16);
            }
        }
        let (vocabulary, indices) = counter.finish(2).unwrap();
        assert!(vocabulary.overflowed);
        assert_eq!(
            (&*vocabulary.words[0], vocabulary.counts),
            ("the", vec![2000, 1000])
        );
        assert_eq!((indices[&0], indices[&1]), (1, 0));
    }
}
