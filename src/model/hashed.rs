//! Numbers for names that must not be readable from a model: each is kept as its keyed hash.
//!
//! Once sorted, the numbers follow the hashes, so they say nothing of where or how often a name
//! occurred.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use siphasher::{sip, sip128};

/// A model's own key to SipHash-1-3. It is stored with the hashes, and keeps a table of guesses
/// that was computed for one model from serving another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key([u8; 16]);

impl Key {
    /// The same seed and words give the same key, in whatever order the words come.
    pub fn derive<'a>(seed: u64, words: impl Iterator<Item = &'a str>) -> Key {
        let hasher = sip128::SipHasher13::new_with_keys(seed, 0);
        let sum = words.fold(0u128, |sum, word| {
            sum.wrapping_add(hasher.hash(word.as_bytes()).as_u128())
        });
        Key(sum.to_le_bytes())
    }

    #[inline]
    pub fn hash(&self, name: &str) -> u64 {
        sip::SipHasher13::new_with_key(&self.0).hash(name.as_bytes())
    }
}

#[derive(Clone)]
pub struct HashedVocabulary {
    key: Key,
    hashes: IndexSet<u64, foldhash::fast::RandomState>,
}

impl HashedVocabulary {
    pub fn new(key: Key) -> HashedVocabulary {
        HashedVocabulary {
            key,
            hashes: IndexSet::default(),
        }
    }

    /// Numbers `names` in the order in which they come.
    pub fn of_names<'a>(key: Key, names: impl Iterator<Item = &'a str>) -> HashedVocabulary {
        HashedVocabulary {
            key,
            hashes: names.map(|name| key.hash(name)).collect(),
        }
    }

    pub fn key(&self) -> Key {
        self.key
    }

    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    pub fn hashes(&self) -> impl Iterator<Item = u64> {
        self.hashes.iter().copied()
    }

    #[inline]
    pub fn find_hash(&self, hash: u64) -> Option<u32> {
        self.hashes.get_index_of(&hash).map(|number| number as u32)
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<u32> {
        self.find_hash(self.key.hash(name))
    }

    /// The row of `name` in an embedding table whose row 0 is for unknown names.
    #[inline]
    pub fn row(&self, name: &str) -> u32 {
        self.find(name).map_or(0, |number| number + 1)
    }

    /// Returns whether the hash is new.
    pub fn add_hash(&mut self, hash: u64) -> bool {
        self.hashes.insert(hash)
    }

    /// Returns whether the name is new.
    pub fn add(&mut self, name: &str) -> bool {
        self.add_hash(self.key.hash(name))
    }

    pub fn sort(&mut self) {
        self.hashes.sort_unstable();
    }

    /// For each entry, its number in `other`, which must have them all.
    pub fn numbers_in(&self, other: &HashedVocabulary) -> impl Iterator<Item = u32> {
        self.hashes()
            .map(|hash| other.find_hash(hash).expect("a vocabulary only grows"))
    }

    /// The stored form: eight bytes a hash, little-endian.
    pub fn to_bytes(&self) -> Vec<u8> {
        assert!(
            self.hashes().is_sorted(),
            "a vocabulary is sorted before it is stored"
        );
        self.hashes().flat_map(u64::to_le_bytes).collect()
    }

    /// `None` unless the bytes are whole hashes in rising order.
    pub fn from_bytes(key: Key, bytes: &[u8]) -> Option<HashedVocabulary> {
        let (whole, []) = bytes.as_chunks() else {
            return None;
        };
        let hashes = whole.iter().map(|&bytes| u64::from_le_bytes(bytes));
        let is_rising = hashes.clone().is_sorted_by(|one, next| one < next);
        is_rising.then(|| HashedVocabulary {
            key,
            hashes: hashes.collect(),
        })
    }
}
