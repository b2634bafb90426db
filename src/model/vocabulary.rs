//! Numbers for strings, in the order in which they came.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Follows each entry in the stored form. No UTF-8 text holds this byte.
const SEPARATOR: u8 = 0xff;

/// What stands between words, for models that read or label the characters of a sentence.
pub const SPACE: &str = " ";

/// Each character of `word`.
pub fn characters(word: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    word.char_indices()
        .map(|(at, character)| &word[at..at + character.len_utf8()])
}

/// The entries lie end to end in one string, so that millions of them load quickly.
#[derive(Clone, Default)]
pub struct Vocabulary {
    text: String,
    ends: Vec<usize>,
    numbers: HashTable<u32>,
    hasher: RandomState,
}

#[inline]
fn entry<'a>(text: &'a str, ends: &[usize], number: u32) -> &'a str {
    &text[number
        .checked_sub(1)
        .map_or(0, |before| ends[before as usize])..ends[number as usize]]
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, number: u32) -> &str {
        entry(&self.text, &self.ends, number)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.len() as u32).map(|number| self.get(number))
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<u32> {
        self.numbers
            .find(self.hasher.hash_one(name), |&number| {
                self.get(number) == name
            })
            .copied()
    }

    /// The row of `name` in an embedding table whose row 0 is for unknown names.
    #[inline]
    pub fn row(&self, name: &str) -> u32 {
        self.find(name).map_or(0, |number| number + 1)
    }

    /// The number of `name`, which is added if it is new.
    #[inline]
    pub fn add(&mut self, name: &str) -> u32 {
        let Vocabulary {
            text,
            ends,
            numbers,
            hasher,
        } = self;
        let hash = hasher.hash_one(name);
        if let Some(&number) = numbers.find(hash, |&number| entry(text, ends, number) == name) {
            return number;
        }
        text.push_str(name);
        ends.push(text.len());
        let number = ends.len() as u32 - 1;
        numbers.insert_unique(hash, number, |&number| {
            hasher.hash_one(entry(text, ends, number))
        });
        number
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.numbers.clear();
    }

    /// Puts the entries from number `first` on in alphabetical order.
    pub fn sort_from(&mut self, first: usize) {
        let mut names: Vec<&str> = self.iter().collect();
        names[first.min(self.len())..].sort_unstable();
        let mut sorted = Vocabulary::default();
        names.into_iter().for_each(|name| _ = sorted.add(name));
        *self = sorted;
    }

    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.iter()
            .flat_map(|name| name.bytes().chain([SEPARATOR]))
            .collect()
    }

    /// `None` if an entry is not text, is repeated or is unfinished.
    pub fn from_bytes(bytes: &[u8]) -> Option<Vocabulary> {
        let mut vocabulary = Vocabulary::default();
        let mut start = 0;
        for (number, end) in memchr::memchr_iter(SEPARATOR, bytes).enumerate() {
            if vocabulary.add(str::from_utf8(&bytes[start..end]).ok()?) as usize != number {
                return None;
            }
            start = end + 1;
        }
        (start == bytes.len()).then_some(vocabulary)
    }
}
