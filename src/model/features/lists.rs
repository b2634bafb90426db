//! Gazetteers and word clusters: read once from the user's files, and then stored in the model as
//! hashes.

use std::path::Path;

use crate::corpus::{self, Arabic, Lines, Sentence, normalize};
use crate::model::archive::{Archive, Contents};
use crate::model::hashed::{HashedVocabulary, Key};
use crate::model::{Error, Result, Vocabulary};

/// Gives `visit` each line that is not blank, in the form that words have.
fn each_line(
    path: &Path,
    arabic: Arabic,
    mut visit: impl FnMut(&str) -> std::result::Result<(), &'static str>,
) -> Result<()> {
    let (name, source) = corpus::open(path);
    let source = source.map_err(|source| Error::Read {
        path: path.into(),
        source,
    })?;
    let failed = |line: usize, cause: String| Error::List {
        file: name.clone(),
        line,
        cause,
    };
    let mut lines = Lines::new(source, None).map_err(|problem| failed(1, problem.to_string()))?;
    let mut number = 1;
    let mut is_empty = true;
    while let Some(line) = lines
        .next()
        .map_err(|problem| failed(number, problem.to_string()))?
    {
        if !line.trim().is_empty() {
            visit(&arabic.apply(&normalize(line))).map_err(|cause| failed(number, cause.into()))?;
            is_empty = false;
        }
        number += 1;
    }
    if is_empty {
        Err(failed(1, "the list is empty".into()))
    } else {
        Ok(())
    }
}

/// Appends the parts of `text` in lower case, each followed by a space, however they were joined.
fn push_parts(phrase: &mut String, text: &str) {
    for part in text
        .split(|character: char| character == '_' || character.is_whitespace())
        .filter(|part| !part.is_empty())
    {
        phrase.extend(part.chars().flat_map(char::to_lowercase));
        phrase.push(' ');
    }
}

/// A token is in no entry, is a whole one, begins a longer one, or continues one.
pub const MATCHES: usize = 4;
/// The most parts of an entry.
const LONGEST_ENTRY: usize = 32;

#[derive(Clone)]
pub struct Gazetteer {
    entries: HashedVocabulary,
    /// The beginnings of entries, which say when a match may go on.
    beginnings: HashedVocabulary,
}

impl Gazetteer {
    /// Each of `phrases` is as [`push_parts`] writes it.
    pub fn new<'a>(key: Key, phrases: impl Iterator<Item = &'a str>) -> Gazetteer {
        let mut entries = HashedVocabulary::new(key);
        let mut beginnings = HashedVocabulary::new(key);
        for phrase in phrases {
            entries.add(phrase);
            for (space, _) in phrase.trim_end().match_indices(' ').take(LONGEST_ENTRY) {
                beginnings.add(&phrase[..=space]);
            }
        }
        entries.sort();
        beginnings.sort();
        Gazetteer {
            entries,
            beginnings,
        }
    }

    pub fn store(&self, contents: &mut Contents, number: usize) {
        contents.add_hashed(format!("hashes.gazetteer.{number}"), &self.entries);
        contents.add_hashed(
            format!("hashes.gazetteer.{number}.beginnings"),
            &self.beginnings,
        );
    }

    pub fn load(archive: &Archive, key: Key, number: usize) -> Result<Gazetteer> {
        Ok(Gazetteer {
            entries: archive.hashed(&format!("hashes.gazetteer.{number}"), key)?,
            beginnings: archive.hashed(&format!("hashes.gazetteer.{number}.beginnings"), key)?,
        })
    }

    /// An entry a line.
    pub fn read(path: &Path, key: Key, arabic: Arabic) -> Result<Gazetteer> {
        let mut entries = Vocabulary::default();
        let mut phrase = String::new();
        each_line(path, arabic, |line| {
            if line.trim().contains('\t') {
                return Err(
                    "this line has several columns\nhelp: a gazetteer has one entry a line, and nothing else",
                );
            }
            phrase.clear();
            push_parts(&mut phrase, line);
            if phrase.matches(' ').count() > LONGEST_ENTRY {
                return Err(
                    "this entry has more than 32 words\nhelp: a gazetteer has one entry a line",
                );
            }
            entries.add(&phrase);
            Ok(())
        })?;
        Ok(Gazetteer::new(key, entries.iter()))
    }

    /// Appends which of [`MATCHES`] each token is, taking the longest entry at each place from left
    /// to right.
    pub fn mark(&self, sentence: &Sentence, marks: &mut Vec<u8>) {
        let mut start = 0;
        let mut phrase = String::new();
        while start < sentence.len() {
            phrase.clear();
            let mut longest = 0;
            for (length, token) in (1..).zip(start..sentence.len()) {
                let before = phrase.len();
                push_parts(&mut phrase, sentence.word(token));
                let hash = self.entries.key().hash(&phrase);
                if phrase.len() > before && self.entries.find_hash(hash).is_some() {
                    longest = length;
                }
                if phrase.len() == before || self.beginnings.find_hash(hash).is_none() {
                    break;
                }
            }
            marks.push(longest.min(2) as u8);
            marks.extend((1..longest).map(|_| 3));
            start += longest.max(1);
        }
    }
}

/// Each word's path in a tree of clusters.
#[derive(Clone)]
pub struct Clusters {
    words: HashedVocabulary,
    paths: Vocabulary,
    /// For each word, the number of its path.
    path_numbers: Vec<u32>,
}

impl Clusters {
    /// From paths and their words. A word keeps the first path that it is given.
    pub fn new(
        key: Key,
        pairs: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Clusters {
        let mut members: Vec<_> = pairs
            .map(|(path, word)| (key.hash(word.as_ref()), path))
            .collect();
        members.sort_by_key(|&(hash, _)| hash);
        let mut clusters = Clusters {
            words: HashedVocabulary::new(key),
            paths: Vocabulary::default(),
            path_numbers: Vec::new(),
        };
        for (hash, path) in members {
            if clusters.words.add_hash(hash) {
                clusters
                    .path_numbers
                    .push(clusters.paths.add(path.as_ref()));
            }
        }
        clusters
    }

    pub fn store(&self, contents: &mut Contents, number: usize) {
        contents.add_hashed(format!("hashes.clusters.{number}"), &self.words);
        contents.add_vocabulary(format!("clusters.{number}.paths"), &self.paths);
        contents.add_json(
            &format!("clusters.{number}.path_numbers"),
            &self.path_numbers,
        );
    }

    pub fn load(archive: &Archive, key: Key, number: usize) -> Result<Clusters> {
        let words = archive.hashed(&format!("hashes.clusters.{number}"), key)?;
        let paths = archive.vocabulary(&format!("clusters.{number}.paths"))?;
        let path_numbers: Vec<u32> = archive.json(&format!("clusters.{number}.path_numbers"))?;
        if path_numbers.len() != words.len()
            || path_numbers
                .iter()
                .any(|&path| path as usize >= paths.len())
        {
            return Err(archive.damaged("its clusters are not paths and words"));
        }
        Ok(Clusters {
            words,
            paths,
            path_numbers,
        })
    }

    /// The usual format of Brown clusters: a line a word, of its path, itself and perhaps its
    /// count.
    pub fn read(path: &Path, key: Key, arabic: Arabic) -> Result<Clusters> {
        let mut pairs = Vec::new();
        each_line(path, arabic, |line| {
            let mut cells = line
                .trim_ascii()
                .split(if line.trim_ascii().contains('\t') {
                    '\t'
                } else {
                    ' '
                })
                .map(str::trim_ascii)
                .filter(|cell| !cell.is_empty());
            let is_path = |path: &&str| path.bytes().all(|bit| matches!(bit, b'0' | b'1'));
            let (Some(path), Some(word)) = (cells.next().filter(is_path), cells.next()) else {
                return Err(
                    "this line is not a path of 0 and 1 and then a word\nhelp: `engine pretrain brown` writes such files",
                );
            };
            pairs.push((path.to_owned(), word.to_owned()));
            Ok(())
        })?;
        Ok(Clusters::new(key, pairs.into_iter()))
    }

    /// The path of `word`, or else of its lower case.
    pub fn path(&self, word: &str, lower: &str) -> Option<&str> {
        let word = self.words.find(word).or_else(|| self.words.find(lower))?;
        Some(self.paths.get(self.path_numbers[word as usize]))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.paths.iter()
    }
}
