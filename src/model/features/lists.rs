//! Gazetteers and word clusters: read once from the user's files, and then stored in the model.

use std::path::Path;

use crate::corpus::{self, Arabic, Lines, Sentence, normalize};
use crate::model::{Error, Result, Vocabulary};

/// Gives `visit` each line that is not blank, in the form that words have.
fn each_line(
    path: &Path,
    arabic: Arabic,
    mut visit: impl FnMut(&str) -> std::result::Result<(), &'static str>,
) -> Result<()> {
    let (name, source) = corpus::open(path);
    let source = source.map_err(|source| Error::Read { path: path.into(), source })?;
    let failed = |line: usize, cause: String| Error::List { file: name.clone(), line, cause };
    let mut lines = Lines::new(source, None).map_err(|problem| failed(1, problem.to_string()))?;
    let (mut number, mut is_empty) = (1, true);
    while let Some(line) = lines.next().map_err(|problem| failed(number, problem.to_string()))? {
        if !line.trim().is_empty() {
            visit(&arabic.apply(&normalize(line))).map_err(|cause| failed(number, cause.into()))?;
            is_empty = false;
        }
        number += 1;
    }
    if is_empty { Err(failed(1, "the list is empty".into())) } else { Ok(()) }
}

/// Appends the parts of `text` in lower case, each followed by a space, however they were joined.
fn push_parts(phrase: &mut String, text: &str) {
    for part in
        text.split(|character: char| character == '_' || character.is_whitespace()).filter(|part| !part.is_empty())
    {
        phrase.extend(part.chars().flat_map(char::to_lowercase));
        phrase.push(' ');
    }
}

/// A token is in no entry, is a whole one, begins a longer one, or continues one.
pub const MATCHES: usize = 4;
/// The most parts of an entry.
const LONGEST_ENTRY: usize = 32;

#[derive(Clone, Default)]
pub struct Gazetteer {
    pub entries: Vocabulary,
    /// The beginnings of entries, which say when a match may go on.
    beginnings: Vocabulary,
}

impl Gazetteer {
    pub fn new(entries: Vocabulary) -> Gazetteer {
        let mut beginnings = Vocabulary::default();
        for entry in entries.iter() {
            for (space, _) in entry.trim_end().match_indices(' ').take(LONGEST_ENTRY) {
                beginnings.add(&entry[..=space]);
            }
        }
        Gazetteer { entries, beginnings }
    }

    /// An entry a line.
    pub fn read(path: &Path, arabic: Arabic) -> Result<Gazetteer> {
        let (mut entries, mut phrase) = (Vocabulary::default(), String::new());
        each_line(path, arabic, |line| {
            if line.trim().contains('\t') {
                return Err("this line has several columns\nhelp: a gazetteer has one entry a line, and nothing else");
            }
            phrase.clear();
            push_parts(&mut phrase, line);
            if phrase.matches(' ').count() > LONGEST_ENTRY {
                return Err("this entry has more than 32 words\nhelp: a gazetteer has one entry a line");
            }
            entries.add(&phrase);
            Ok(())
        })?;
        Ok(Gazetteer::new(entries))
    }

    /// Appends which of [`MATCHES`] each token is, taking the longest entry at each place from left to right.
    pub fn mark(&self, sentence: &Sentence, marks: &mut Vec<u8>) {
        let (mut start, mut phrase) = (0, String::new());
        while start < sentence.len() {
            phrase.clear();
            let mut longest = 0;
            for (length, token) in (1..).zip(start..sentence.len()) {
                let before = phrase.len();
                push_parts(&mut phrase, sentence.word(token));
                if phrase.len() > before && self.entries.find(&phrase).is_some() {
                    longest = length;
                }
                if phrase.len() == before || self.beginnings.find(&phrase).is_none() {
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
#[derive(Clone, Default)]
pub struct Clusters {
    words: Vocabulary,
    /// For each word, `path` and a tab and the word.
    pub lines: Vocabulary,
}

impl Clusters {
    /// `None` unless each line has a tab, and a word of its own after it.
    pub fn new(lines: Vocabulary) -> Option<Clusters> {
        let mut words = Vocabulary::default();
        for line in lines.iter() {
            words.add(line.split_once('\t')?.1);
        }
        (words.len() == lines.len()).then_some(Clusters { words, lines })
    }

    /// The usual format of Brown clusters: a line a word, of its path, itself and perhaps its count.
    pub fn read(path: &Path, arabic: Arabic) -> Result<Clusters> {
        let mut clusters = Clusters::default();
        each_line(path, arabic, |line| {
            let mut cells = line
                .trim_ascii()
                .split(if line.trim_ascii().contains('\t') { '\t' } else { ' ' })
                .map(str::trim_ascii)
                .filter(|cell| !cell.is_empty());
            let is_path = |path: &&str| path.bytes().all(|bit| matches!(bit, b'0' | b'1'));
            let (Some(path), Some(word)) = (cells.next().filter(is_path), cells.next()) else {
                return Err(
                    "this line is not a path of 0 and 1 and then a word\nhelp: `engine pretrain brown` writes such files",
                );
            };
            if clusters.words.add(word) as usize == clusters.lines.len() {
                clusters.lines.add(&format!("{path}\t{word}"));
            }
            Ok(())
        })?;
        Ok(clusters)
    }

    /// The path of `word`, or else of its lower case.
    pub fn path(&self, word: &str, lower: &str) -> Option<&str> {
        let line = self.lines.get(self.words.find(word).or_else(|| self.words.find(lower))?);
        Some(line.split_once('\t')?.0)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter_map(|line| Some(line.split_once('\t')?.0))
    }
}
