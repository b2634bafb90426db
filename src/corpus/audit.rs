//! Counting what a corpus holds, and finding what may be wrong with it.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use hashbrown::{HashMap, HashTable, hash_table::Entry};
use rayon::prelude::*;
use serde::Serialize;

use super::{Corpus, Place, Scheme, Sentence, Warning, with_adjacency};

/// How many examples of each finding are kept.
const SHOWN: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct Audit {
    pub sentences: usize,
    pub tokens: usize,
    pub entities: usize,
    pub scheme: Scheme,
    /// The entities of each type, or the tokens with each plain tag.
    pub types: BTreeMap<String, usize>,
    pub distinct_words: usize,
    pub longest_sentence: usize,
    /// Tokens without a label, whether on purpose or because it is broken.
    pub unlabelled: usize,
    pub broken_labels: Finding,
    pub label_typos: Finding,
    pub illegal_sequences: Finding,
    /// Sentences with the same words as an earlier one, and those of them whose labels differ from
    /// its.
    pub duplicates: usize,
    pub conflicting_duplicates: Finding,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    pub count: usize,
    pub examples: Vec<String>,
}

impl Finding {
    fn add(&mut self, example: impl FnOnce() -> (Place, String)) {
        self.count += 1;
        if self.examples.len() < SHOWN {
            let (place, what) = example();
            self.examples.push(format!("{place}: {what}"));
        }
    }
}

/// How much of one corpus is in another.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overlap {
    /// Sentences whose words are a sentence there too.
    pub shared_sentences: usize,
    /// Tokens whose word is not there.
    pub unknown_tokens: usize,
    /// Their percentage of all tokens.
    pub unknown_rate: f64,
}

/// A corpus's words and sentences, ready to be looked up.
///
/// Words are known by a 64-bit hash alone, which saves a cache miss for each token. Among ten
/// million different words, the chance that a count is off by one is 3 in a million.
pub struct Index<'a> {
    corpus: &'a Corpus,
    /// Each word's hash and count.
    words: HashTable<(u64, usize)>,
    /// The first sentence with each sequence of words, and its hash.
    sentences: HashTable<(u64, &'a Sentence)>,
    /// Each later one, and that first one.
    repeats: Vec<(&'a Sentence, &'a Sentence)>,
}

impl<'a> Index<'a> {
    pub fn new(corpus: &'a Corpus) -> Self {
        let count = |words: &mut HashTable<(u64, usize)>, word: u64, times: usize| {
            words
                .entry(word, |old| old.0 == word, |old| old.0)
                .or_insert((word, 0))
                .get_mut()
                .1 += times;
        };
        let count_words = |(sentences, hashes): (&[Sentence], &mut [u64])| {
            let mut words = HashTable::new();
            let mut buffer = Vec::new();
            for (sentence, hash) in sentences.iter().zip(hashes) {
                *hash = hash_words(sentence, &mut buffer);
                buffer.iter().for_each(|&word| count(&mut words, word, 1));
            }
            words
        };
        let mut hashes = vec![0; corpus.sentences.len()];
        let share = hashes
            .len()
            .div_ceil(rayon::current_num_threads())
            .max(1000);
        let counted = corpus
            .sentences
            .par_chunks(share)
            .zip(hashes.par_chunks_mut(share))
            .map(count_words);
        let words = counted.reduce_with(|mut words, more| {
            more.into_iter()
                .for_each(|(word, times)| count(&mut words, word, times));
            words
        });

        let mut sentences = HashTable::<(u64, &Sentence)>::with_capacity(hashes.len());
        let mut repeats = Vec::new();
        for (sentence, hash) in corpus.sentences.iter().zip(hashes) {
            match sentences.entry(hash, |old| is_same(old, hash, sentence), |old| old.0) {
                Entry::Occupied(first) => repeats.push((sentence, first.get().1)),
                Entry::Vacant(slot) => drop(slot.insert((hash, sentence))),
            }
        }
        Self {
            corpus,
            words: words.unwrap_or_default(),
            sentences,
            repeats,
        }
    }

    pub fn audit(&self) -> Audit {
        let Corpus {
            sentences,
            scheme,
            warnings,
            ..
        } = self.corpus;
        // For each type, its count and the first sentence that has it.
        let mut types = HashMap::<&str, (usize, &Sentence)>::new();
        let mut unlabelled = 0;
        let mut illegal_sequences = Finding::default();
        for sentence in sentences {
            unlabelled += sentence.unlabelled();
            if sentence.is_plain() {
                sentence
                    .labels()
                    .flatten()
                    .for_each(|tag| types.entry(tag).or_insert((0, sentence)).0 += 1);
            }
            for (span, adjacent) in with_adjacency(sentence.spans()) {
                types.entry(span.kind).or_insert((0, sentence)).0 += 1;
                let is_legal =
                    scheme.is_well_formed(&span, adjacent, |i| sentence.entity_label(i).role);
                if !is_legal && sentence.open_sides(&span) == (false, false) {
                    let around = span.start.saturating_sub(1)
                        ..sentence.len().min(span.end + 1).min(span.start + 8);
                    illegal_sequences.add(|| {
                        (
                            sentence.place(),
                            around
                                .map(|i| show(sentence, i))
                                .collect::<Vec<_>>()
                                .join(" "),
                        )
                    });
                }
            }
        }
        let mut conflicting_duplicates = Finding::default();
        for &(repeat, first) in &self.repeats {
            let differs = |(one, other): (Option<&str>, Option<&str>)| {
                one.zip(other).is_some_and(|(one, other)| one != other)
            };
            if let Some(i) = repeat.labels().zip(first.labels()).position(differs) {
                conflicting_duplicates.add(|| {
                    (
                        repeat.place(),
                        format!(
                            "{}, but {} at {}",
                            show(repeat, i),
                            show(first, i),
                            first.place()
                        ),
                    )
                });
            }
        }
        let broken_labels = warnings.iter().find_map(|warning| {
            let Warning::BrokenLabels { count, first } = warning else {
                return None;
            };
            Some(Finding {
                count: *count,
                examples: first
                    .iter()
                    .map(|(place, label)| format!("{place}: {label:?}"))
                    .collect(),
            })
        });
        Audit {
            sentences: sentences.len(),
            tokens: self.corpus.tokens(),
            entities: if *scheme == Scheme::Plain {
                0
            } else {
                types.values().map(|(count, _)| count).sum()
            },
            scheme: *scheme,
            distinct_words: self.words.len(),
            longest_sentence: sentences.iter().map(Sentence::len).max().unwrap_or(0),
            unlabelled,
            broken_labels: broken_labels.unwrap_or_default(),
            label_typos: typos(&types),
            illegal_sequences,
            duplicates: self.repeats.len(),
            conflicting_duplicates,
            types: types
                .into_iter()
                .map(|(name, (count, _))| (name.to_owned(), count))
                .collect(),
        }
    }

    /// How much of this corpus is in `other`.
    pub fn overlap(&self, other: &Index) -> Overlap {
        let mut buffer = Vec::new();
        let is_shared = |sentence: &&Sentence| {
            let hash = hash_words(sentence, &mut buffer);
            other
                .sentences
                .find(hash, |old| is_same(old, hash, sentence))
                .is_some()
        };
        let unknown = self
            .words
            .iter()
            .filter(|(word, _)| other.words.find(*word, |old| old.0 == *word).is_none());
        let unknown_tokens = unknown.map(|(_, count)| count).sum();
        Overlap {
            shared_sentences: self.corpus.sentences.iter().filter(is_shared).count(),
            unknown_tokens,
            unknown_rate: 100.0 * unknown_tokens as f64 / self.corpus.tokens().max(1) as f64,
        }
    }
}

/// Puts the hash of each word in `words`, and returns the hash of them all.
fn hash_words(sentence: &Sentence, words: &mut Vec<u64>) -> u64 {
    let hasher = FixedState::default();
    words.clear();
    words.extend(sentence.words().map(|word| hasher.hash_one(word)));
    hasher.hash_one(words)
}

fn is_same(&(old_hash, old): &(u64, &Sentence), hash: u64, sentence: &Sentence) -> bool {
    old_hash == hash && old.words().eq(sentence.words())
}

fn show(sentence: &Sentence, i: usize) -> String {
    format!(
        "{}/{}",
        sentence.word(i),
        sentence.label(i).unwrap_or(super::UNLABELLED)
    )
}

/// Rare types that are one slip, or a longer or shorter form, of a common one.
fn typos(types: &HashMap<&str, (usize, &Sentence)>) -> Finding {
    let mut ranked: Vec<_> = types
        .iter()
        .filter(|(name, _)| name.len() <= 40)
        .map(|(&name, &(count, first))| (count, name, first))
        .collect();
    ranked.sort_unstable_by_key(|&(count, name, _)| (std::cmp::Reverse(count), name));
    let mut typos = Finding::default();
    for &(count, name, first) in ranked.iter().rev() {
        let is_far_commoner =
            |common: usize| common >= count * 100 || (count <= 2 && common >= count * 3);
        let is_near = |other: &str| {
            let (short, long) = if name.len() < other.len() {
                (name, other)
            } else {
                (other, name)
            };
            let max_edits = if long.len() >= 8 { 2 } else { 1 };
            (short.len() >= 3 && long.starts_with(short))
                || (long.len() >= 3 && strsim::osa_distance(short, long) <= max_edits)
        };
        let mut commoner = ranked
            .iter()
            .take(100)
            .take_while(|(common, ..)| is_far_commoner(*common));
        if let Some((common, meant, _)) = commoner.find(|(_, other, _)| is_near(other)) {
            typos.add(|| {
                (
                    first.place(),
                    format!("{name} ({count}) may be {meant} ({common})"),
                )
            });
        }
    }
    typos
}

/// Indented lines, each with its line end.
impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            sentences,
            tokens,
            entities,
            scheme,
            distinct_words,
            longest_sentence,
            unlabelled,
            duplicates,
            ..
        } = self;
        writeln!(
            f,
            "  sentences: {sentences} (the longest has {longest_sentence} tokens; {duplicates} repeat an earlier one)"
        )?;
        writeln!(
            f,
            "  tokens: {tokens} ({distinct_words} different words; {unlabelled} unlabelled)"
        )?;
        writeln!(f, "  scheme: {scheme}")?;
        match scheme {
            Scheme::Plain => writeln!(f, "  tags: {}", self.types.len())?,
            _ => writeln!(f, "  entities: {entities}")?,
        }
        let width = self
            .types
            .keys()
            .map(|name| name.chars().count())
            .max()
            .unwrap_or(0);
        self.types
            .iter()
            .try_for_each(|(name, count)| writeln!(f, "    {name:width$}  {count:7}"))?;
        for (title, finding) in [
            ("broken labels", &self.broken_labels),
            ("likely label typos", &self.label_typos),
            ("illegal sequences", &self.illegal_sequences),
            ("conflicting duplicates", &self.conflicting_duplicates),
        ] {
            writeln!(f, "  {title}: {}", finding.count)?;
            finding
                .examples
                .iter()
                .try_for_each(|example| writeln!(f, "    {example}"))?;
        }
        Ok(())
    }
}
