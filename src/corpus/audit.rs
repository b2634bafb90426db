//! Counting what a corpus holds, and finding what may be wrong with it.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable, hash_table::Entry};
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
    /// Sentences with the same words as an earlier one, and those of them whose labels differ from its.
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
pub struct Index<'a> {
    corpus: &'a Corpus,
    hasher: RandomState,
    words: HashMap<&'a str, usize>,
    /// The first sentence with each sequence of words, and its hash.
    sentences: HashTable<(u64, &'a Sentence)>,
    /// Each later one, and that first one.
    repeats: Vec<(&'a Sentence, &'a Sentence)>,
}

impl<'a> Index<'a> {
    pub fn new(corpus: &'a Corpus) -> Self {
        let (hasher, mut words, mut repeats) = (RandomState::default(), HashMap::new(), Vec::new());
        let mut sentences = HashTable::<(u64, &Sentence)>::with_capacity(corpus.sentences.len());
        let count_words =
            || corpus.sentences.iter().flat_map(Sentence::words).for_each(|word| *words.entry(word).or_default() += 1);
        let find_repeats = || {
            for sentence in &corpus.sentences {
                let hash = hash_words(&hasher, sentence);
                match sentences.entry(hash, |(_, old)| old.words().eq(sentence.words()), |&(hash, _)| hash) {
                    Entry::Occupied(first) => repeats.push((sentence, first.get().1)),
                    Entry::Vacant(slot) => drop(slot.insert((hash, sentence))),
                }
            }
        };
        rayon::join(count_words, find_repeats);
        Self { corpus, hasher, words, sentences, repeats }
    }

    pub fn audit(&self) -> Audit {
        let Corpus { sentences, scheme, warnings, .. } = self.corpus;
        // For each type, its count and the first sentence that has it.
        let mut types = HashMap::<&str, (usize, &Sentence)>::new();
        let (mut unlabelled, mut illegal_sequences) = (0, Finding::default());
        for sentence in sentences {
            unlabelled += sentence.labels().filter(Option::is_none).count();
            if sentence.is_plain() {
                sentence.labels().flatten().for_each(|tag| types.entry(tag).or_insert((0, sentence)).0 += 1);
            }
            for (span, adjacent) in with_adjacency(sentence.spans()) {
                types.entry(span.kind).or_insert((0, sentence)).0 += 1;
                let is_legal = scheme.is_well_formed(&span, adjacent, |i| sentence.entity_label(i).role);
                if !is_legal && sentence.open_sides(&span) == (false, false) {
                    let around = span.start.saturating_sub(1)..sentence.len().min(span.end + 1).min(span.start + 8);
                    illegal_sequences
                        .add(|| (sentence.place(), around.map(|i| show(sentence, i)).collect::<Vec<_>>().join(" ")));
                }
            }
        }
        let mut conflicting_duplicates = Finding::default();
        for &(repeat, first) in &self.repeats {
            let differs =
                |(one, other): (Option<&str>, Option<&str>)| one.zip(other).is_some_and(|(one, other)| one != other);
            if let Some(i) = repeat.labels().zip(first.labels()).position(differs) {
                conflicting_duplicates.add(|| {
                    (repeat.place(), format!("{}, but {} at {}", show(repeat, i), show(first, i), first.place()))
                });
            }
        }
        let broken_labels = warnings.iter().find_map(|warning| {
            let Warning::BrokenLabels { count, first } = warning else { return None };
            Some(Finding {
                count: *count,
                examples: first.iter().map(|(place, label)| format!("{place}: {label:?}")).collect(),
            })
        });
        Audit {
            sentences: sentences.len(),
            tokens: self.corpus.tokens(),
            entities: if *scheme == Scheme::Plain { 0 } else { types.values().map(|(count, _)| count).sum() },
            scheme: *scheme,
            distinct_words: self.words.len(),
            longest_sentence: sentences.iter().map(Sentence::len).max().unwrap_or(0),
            unlabelled,
            broken_labels: broken_labels.unwrap_or_default(),
            label_typos: typos(&types),
            illegal_sequences,
            duplicates: self.repeats.len(),
            conflicting_duplicates,
            types: types.into_iter().map(|(name, (count, _))| (name.to_owned(), count)).collect(),
        }
    }

    /// How much of this corpus is in `other`.
    pub fn overlap(&self, other: &Index) -> Overlap {
        let is_shared = |sentence: &&Sentence| {
            other
                .sentences
                .find(hash_words(&other.hasher, sentence), |(_, old)| old.words().eq(sentence.words()))
                .is_some()
        };
        let unknown_tokens =
            self.words.iter().filter(|(word, _)| !other.words.contains_key(*word)).map(|(_, count)| count).sum();
        Overlap {
            shared_sentences: self.corpus.sentences.iter().filter(is_shared).count(),
            unknown_tokens,
            unknown_rate: 100.0 * unknown_tokens as f64 / self.corpus.tokens().max(1) as f64,
        }
    }
}

fn hash_words(hasher: &RandomState, sentence: &Sentence) -> u64 {
    let mut state = hasher.build_hasher();
    sentence.words().for_each(|word| word.hash(&mut state));
    state.finish()
}

fn show(sentence: &Sentence, i: usize) -> String {
    format!("{}/{}", sentence.word(i), sentence.label(i).unwrap_or(super::UNLABELLED))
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
        let is_far_commoner = |common: usize| common >= count * 100 || (count <= 2 && common >= count * 3);
        let is_near = |other: &str| {
            let (short, long) = if name.len() < other.len() { (name, other) } else { (other, name) };
            let slips = if long.len() >= 8 { 2 } else { 1 };
            (short.len() >= 3 && long.starts_with(short))
                || (long.len() >= 3 && strsim::osa_distance(short, long) <= slips)
        };
        let mut commoner = ranked.iter().take(100).take_while(|(common, ..)| is_far_commoner(*common));
        if let Some((common, meant, _)) = commoner.find(|(_, other, _)| is_near(other)) {
            typos.add(|| (first.place(), format!("{name} ({count}) may be {meant} ({common})")));
        }
    }
    typos
}

/// Indented lines, each with its line end.
impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            sentences, tokens, entities, scheme, distinct_words, longest_sentence, unlabelled, duplicates, ..
        } = self;
        writeln!(
            f,
            "  sentences: {sentences} (the longest has {longest_sentence} tokens; {duplicates} repeat an earlier one)"
        )?;
        writeln!(f, "  tokens: {tokens} ({distinct_words} different words; {unlabelled} unlabelled)")?;
        writeln!(f, "  scheme: {scheme}")?;
        match scheme {
            Scheme::Plain => writeln!(f, "  tags: {}", self.types.len())?,
            _ => writeln!(f, "  entities: {entities}")?,
        }
        let width = self.types.keys().map(|name| name.chars().count()).max().unwrap_or(0);
        self.types.iter().try_for_each(|(name, count)| writeln!(f, "    {name:width$}  {count:7}"))?;
        for (title, finding) in [
            ("broken labels", &self.broken_labels),
            ("likely label typos", &self.label_typos),
            ("illegal sequences", &self.illegal_sequences),
            ("conflicting duplicates", &self.conflicting_duplicates),
        ] {
            writeln!(f, "  {title}: {}", finding.count)?;
            finding.examples.iter().try_for_each(|example| writeln!(f, "    {example}"))?;
        }
        Ok(())
    }
}
