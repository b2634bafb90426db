//! Raw text as a vocabulary and an array of word indices on disk, so that it is split and hashed
//! once however many epochs follow, and can come from a pipe.

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use indexmap::IndexMap;
use rayon::prelude::*;

use super::vocabulary::{Counter, RARE, Vocabulary};
use super::{DEFAULT_MEMORY, Error, Progress, Stage};
use crate::corpus::{
    self, Arabic, JOINER, Kind, LabelledText, Labels, Problem, ReadOptions, Reader, Splitter,
    Splitting, normalize,
};
use crate::spool::{Spool, Spooled};
use crate::vectors::Words;

/// Follows each sentence.
const END: u32 = u32::MAX;

/// Longer sentences are cut, so that no thread's work or memory depends on how the text is laid
/// out.
const MAX_SENTENCE: usize = 1000;
/// Longer words are noise, such as encoded images, and would each bring thousands of n-grams.
const MAX_WORD_BYTES: usize = 256;
const TOKENS_PER_CHUNK: usize = 1 << 12;
const BYTES_PER_BLOCK: usize = 1 << 19;

/// What gets a vector or a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    #[default]
    Word,
    /// The code points of the normalised words. Context runs on from one word to the next.
    Character,
    /// The same with a space before each word, for a character language model.
    Spelling,
}

impl Level {
    pub(super) fn choose<T>(self, word: T, character: T) -> T {
        if self == Self::Word { word } else { character }
    }
}

#[derive(Clone, Debug)]
pub struct Reading {
    /// What every file is.
    pub kind: Kind,
    /// That of text without a byte-order mark, if it is not UTF-8.
    pub encoding: Option<&'static Encoding>,
    pub splitting: Splitting,
    pub level: Level,
    pub arabic: Arabic,
    /// Words seen less often are left out.
    pub min_count: u64,
    /// Words that are removed from the text, so that their neighbours become adjacent.
    pub stop_words: Words,
    /// Bytes for counting words, beyond which the rarest are forgotten.
    pub memory: usize,
    /// The folder for working files.
    pub scratch: PathBuf,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            kind: Kind::Text,
            encoding: None,
            splitting: Splitting::Raw,
            level: Level::Word,
            arabic: Arabic::Keep,
            min_count: 5,
            stop_words: Words::default(),
            memory: DEFAULT_MEMORY,
            scratch: std::env::temp_dir(),
        }
    }
}

impl Reading {
    /// Adds the words of a list, which has one a line. An entry of several words stands for them
    /// joined with `_`.
    pub fn read_stop_words(&mut self, path: &Path) -> Result<(), Error> {
        let splitter = Splitter {
            splitting: Splitting::Spaces,
            is_known: None,
        };
        for text in self.texts(&[path.to_owned()], Kind::Text)? {
            splitter.for_each_sentence(&text?, |words| {
                let parts: Vec<&str> = words
                    .iter()
                    .flat_map(|word| word.split_whitespace())
                    .collect();
                self.stop_words
                    .insert(self.arabic.apply(&normalize(&parts.join("_"))).into());
            });
        }
        Ok(())
    }

    fn texts(
        &self,
        paths: &[PathBuf],
        kind: Kind,
    ) -> Result<impl Iterator<Item = Result<LabelledText, Error>> + use<>, Error> {
        let options = ReadOptions {
            kind: Some(kind),
            encoding: self.encoding,
            labels: Labels::Optional,
            ..Default::default()
        };
        let explain = move |error| match error {
            corpus::Error::Input {
                place,
                problem: Problem::LongLine,
            } if kind == Kind::Text => Error::LongLine(place),
            error => error.into(),
        };
        Ok(Reader::open(paths, &options)?.map(move |text| text.map_err(explain)))
    }
}

pub struct Text {
    vocabulary: Vocabulary,
    indices: Spooled<u32>,
    /// Where each chunk of whole sentences starts in `indices`, and where the last one ends.
    chunk_starts: Vec<usize>,
    tokens: u64,
    scratch: PathBuf,
}

impl Text {
    /// Reads files, folders and `-` (standard input), one after another.
    pub fn read(
        paths: &[PathBuf],
        reading: &Reading,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let mut builder = Builder::new(reading)?;
        progress.start(Stage::Reading, 0);
        let mut blocks = vec![Vec::new()];
        let mut bytes = 0;
        for text in reading.texts(paths, reading.kind)? {
            let text = text?;
            bytes += size_of::<LabelledText>() + text.bytes();
            blocks
                .last_mut()
                .expect("there is always a block to fill")
                .push(text);
            if bytes >= BYTES_PER_BLOCK {
                progress.advance(bytes as u64);
                bytes = 0;
                if blocks.len() == 2 * rayon::current_num_threads() {
                    builder.add(&std::mem::take(&mut blocks))?;
                }
                blocks.push(Vec::new());
            }
        }
        builder.add(&blocks)?;
        builder.finish()
    }

    /// The vocabulary, the most frequent word first.
    pub fn words(&self) -> &Words {
        &self.vocabulary.words
    }

    pub fn counts(&self) -> &[u64] {
        &self.vocabulary.counts
    }

    /// The length of the text, with its rare words but without its stop words.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// Whether rare words were forgotten while counting, for want of memory.
    pub fn overflowed(&self) -> bool {
        self.vocabulary.overflowed
    }

    /// A checksum of the text.
    pub(super) fn fingerprint(&self) -> u32 {
        crc32fast::hash(bytemuck::cast_slice(&self.indices))
    }

    pub(super) fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub(super) fn chunk_count(&self) -> usize {
        self.chunk_starts.len() - 1
    }

    /// Each word is an index into `words`, or [`RARE`].
    pub(super) fn sentences(&self, chunk: usize) -> impl Iterator<Item = &[u32]> {
        self.indices[self.chunk_starts[chunk]..self.chunk_starts[chunk + 1] - 1]
            .split(|&index| index == END)
    }
}

/// Some texts, split by one thread and numbered with a vocabulary of their own.
struct Block {
    counts: IndexMap<Box<str>, u64, foldhash::fast::RandomState>,
    numbers: Vec<u32>,
}

impl Block {
    fn new(texts: &[LabelledText], reading: &Reading) -> Self {
        let mut block = Self {
            counts: IndexMap::default(),
            numbers: Vec::new(),
        };
        let splitter = Splitter {
            splitting: reading.splitting,
            is_known: None,
        };
        // Each spelling is normalised and looked up once, to give a range of `units`.
        let mut spellings = foldhash::HashMap::default();
        let mut units = Vec::new();
        let mut numbers = Vec::new();
        for text in texts {
            splitter.for_each_sentence(text, |words| {
                numbers.clear();
                for &word in words {
                    let own = spellings.entry(word).or_insert_with(|| {
                        let start = units.len();
                        let word = if text.has_tokens() {
                            without_spaces(word).into()
                        } else {
                            normalize(word)
                        };
                        block.number_units(&reading.arabic.apply(&word), reading, &mut units);
                        start..units.len()
                    });
                    numbers.extend_from_slice(&units[own.clone()]);
                }
                block.push_sentence(&numbers);
            });
        }
        block
    }

    fn push_sentence(&mut self, numbers: &[u32]) {
        for &number in numbers.iter().filter(|&&number| number != RARE) {
            self.counts[number as usize] += 1;
        }
        for piece in numbers.chunks(MAX_SENTENCE) {
            self.numbers.extend_from_slice(piece);
            self.numbers.push(END);
        }
    }

    /// Appends what `word` adds to the text: nothing, itself, or its characters.
    fn number_units(&mut self, word: &str, reading: &Reading, units: &mut Vec<u32>) {
        let mut number = |unit: &str| {
            self.counts
                .get_index_of(unit)
                .unwrap_or_else(|| self.counts.insert_full(unit.into(), 0).0) as u32
        };
        match reading.level {
            _ if reading.stop_words.contains(word) => {}
            Level::Word if word.len() > MAX_WORD_BYTES => units.push(RARE),
            Level::Word => units.push(number(word)),
            Level::Character => units.extend(word.split_inclusive(|_| true).map(number)),
            Level::Spelling => units.extend(
                [" "]
                    .into_iter()
                    .chain(word.split_inclusive(|_| true))
                    .map(number),
            ),
        }
    }
}

/// A token that a file gave may have spaces in it, which files of vectors and clusters cannot hold.
fn without_spaces(token: &str) -> String {
    let joined = |character: char| {
        if character == ' ' || character.is_ascii_control() {
            JOINER
        } else {
            character
        }
    };
    token.chars().map(joined).collect()
}

struct Builder<'a> {
    reading: &'a Reading,
    counter: Counter,
    numbers: Spool<u32>,
}

impl<'a> Builder<'a> {
    fn new(reading: &'a Reading) -> Result<Self, Error> {
        Ok(Self {
            reading,
            counter: Counter::new(reading.memory),
            numbers: Spool::new(&reading.scratch)?,
        })
    }

    fn add(&mut self, blocks: &[Vec<LabelledText>]) -> Result<(), Error> {
        let blocks: Vec<_> = blocks
            .par_iter()
            .map(|texts| Block::new(texts, self.reading))
            .collect();
        for Block {
            counts,
            mut numbers,
        } in blocks
        {
            let shared = counts
                .iter()
                .map(|(word, &count)| self.counter.add(word, count));
            let shared = shared.collect::<Result<Vec<_>, _>>()?;
            numbers
                .iter_mut()
                .filter(|number| **number < RARE)
                .for_each(|number| *number = shared[*number as usize]);
            self.numbers.extend(&numbers)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<Text, Error> {
        let (vocabulary, index_of) = self.counter.finish(self.reading.min_count)?;
        let mut indices = self.numbers.finish()?;
        let renumber = |numbers: &mut [u32]| {
            let tokens = numbers.iter_mut().filter(|number| **number != END);
            tokens
                .map(|number| *number = index_of.get(number).copied().unwrap_or(RARE))
                .fold(0, |count, ()| count + 1)
        };
        let tokens = indices.par_chunks_mut(1 << 16).map(renumber).sum();
        let next_start = |&start: &usize| {
            let cut = (start < indices.len())
                .then(|| (start + TOKENS_PER_CHUNK).min(indices.len() - 1))?;
            indices[cut..]
                .iter()
                .position(|&index| index == END)
                .map(|end| cut + end + 1)
        };
        let chunk_starts = std::iter::successors(Some(0), next_start).collect();
        Ok(Text {
            vocabulary,
            indices,
            chunk_starts,
            tokens,
            scratch: self.reading.scratch.clone(),
        })
    }
}

#[cfg(test)]
impl Text {
    pub(super) fn of(lines: &str) -> Self {
        let reading = Reading {
            min_count: 1,
            splitting: Splitting::Spaces,
            ..Reading::default()
        };
        let mut builder = Builder::new(&reading).unwrap();
        let text = corpus::Document::text(lines).to_text(&corpus::Place {
            file: String::new(),
            line: 0,
        });
        builder.add(&[vec![text.unwrap()]]).unwrap();
        builder.finish().unwrap()
    }

    pub(super) fn random(words: usize, tokens: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let token = |_| {
            format!(
                "w{}{}",
                random.usize(..words),
                if random.u8(..10) == 0 { '\n' } else { ' ' }
            )
        };
        Self::of(&(0..tokens).map(token).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_hold_every_token_once_even_of_one_endless_sentence() {
        for text in [
            Text::random(50, 30_000, 2),
            Text::of(&"a b c ".repeat(10_000)),
        ] {
            let mut counts = vec![0; text.words().len()];
            for sentence in (0..text.chunk_count()).flat_map(|chunk| text.sentences(chunk)) {
                assert!((1..=MAX_SENTENCE).contains(&sentence.len()));
                sentence.iter().for_each(|&word| counts[word as usize] += 1);
            }
            assert!(text.chunk_count() > 1);
            assert_eq!((text.tokens(), &counts[..]), (30_000, text.counts()));
        }
    }
}
