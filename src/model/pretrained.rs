//! What was learnt from raw text and stays as it is: word vectors and a character language model.
//!
//! These live on the host, and each batch takes the rows that it needs along. A table of millions of words thus costs
//! nothing on a GPU or in the optimiser. Tuning learns a correction for each training word, which starts at zero.

use std::sync::Arc;

use super::archive::{Archive, Contents};
use super::char_lm::CharLm;
use super::settings::{Settings, named};
use super::{Error, Model, Result};
use crate::corpus::Sentence;
use crate::device::{Cpu, Device};
use crate::vectors::{NGramHashing, NGrams, Vectors};

const WORDS: &str = "vocabulary.pretrained";
const TABLE: &str = "pretrained.table";
const NGRAMS: &str = "pretrained.ngrams";
const NGRAM_TABLE: &str = "pretrained.ngrams.table";

#[derive(Clone, Default)]
pub struct Pretrained {
    pub words: Option<Arc<Vectors>>,
    pub char_lm: Option<Arc<CharLm>>,
}

impl Pretrained {
    pub fn read_files(settings: &Settings) -> Result<Pretrained> {
        let mut pretrained = Pretrained::default();
        if let Some(path) = named(&settings.pretrained.words) {
            let mut vectors = Vectors::read(path)?.respelled(|word| settings.words.arabic.apply(word));
            vectors.drop_unused_ngrams();
            pretrained.words = Some(vectors.into());
        }
        if let Some(path) = named(&settings.pretrained.char_lm) {
            pretrained.char_lm = Some(CharLm::load(path, &Device::Cpu(Cpu::default()))?.into());
        }
        Ok(pretrained)
    }

    pub fn store<'a>(&'a self, contents: &mut Contents<'a>) {
        self.char_lm.iter().for_each(|model| model.store(contents));
        let Some(vectors) = &self.words else { return };
        contents.add_names(WORDS, vectors.words().iter().map(|word| &**word));
        contents.add_floats(TABLE, vectors.dimensions(), vectors.matrix());
        if let Some(ngrams) = vectors.ngrams() {
            contents.add_json(NGRAMS, &(ngrams.hashing(), ngrams.buckets()));
            contents.add_floats(NGRAM_TABLE, ngrams.dimensions(), ngrams.rows());
        }
    }

    pub fn load(archive: &Archive, settings: &Settings) -> Result<Pretrained> {
        let mut pretrained = Pretrained::default();
        if named(&settings.pretrained.words).is_some() {
            let ([_, size], matrix) = archive.floats(TABLE)?;
            let ngrams = archive.has(NGRAMS).then(|| {
                let (hashing, buckets): (NGramHashing, _) = archive.json(NGRAMS)?;
                NGrams::new(hashing, size, buckets, archive.floats(NGRAM_TABLE)?.1.into())
                    .map_err(|error| archive.damaged(error))
            });
            let words = archive.vocabulary(WORDS)?.iter().map(Box::from).collect();
            let vectors = Vectors::new(words, size, matrix.into(), ngrams.transpose()?);
            pretrained.words = Some(vectors.map_err(|error| archive.damaged(error))?.into());
        }
        if named(&settings.pretrained.char_lm).is_some() {
            pretrained.char_lm = Some(CharLm::read(archive, &Device::Cpu(Cpu::default()))?.into());
        }
        Ok(pretrained)
    }
}

fn own_row(vectors: &Vectors, word: &str) -> Option<usize> {
    vectors.words().get_index_of(word).or_else(|| vectors.words().get_index_of(&*word.to_lowercase()))
}

/// Writes the word's own vector, or that of its lower case, or one from its n-grams, or zeros.
pub fn write_vector(vectors: &Vectors, word: &str, vector: &mut [f32]) {
    match (own_row(vectors, word), vectors.ngrams()) {
        (Some(row), _) => vector.copy_from_slice(vectors.row(row)),
        (None, Some(ngrams)) => drop(ngrams.compose(word, vector)),
        (None, None) => vector.fill(0.0),
    }
}

/// Reads vectors for the character table, and leaves out any entry that is not one character.
pub fn character_vectors(settings: &Settings) -> Result<Vec<(String, Vec<f32>)>> {
    let Some(path) = named(&settings.pretrained.characters) else { return Ok(Vec::new()) };
    let (vectors, name) = (Vectors::read(path)?, path.display());
    let rows = vectors.words().iter().enumerate().filter(|(_, word)| word.chars().count() == 1);
    let rows: Vec<_> = rows.map(|(row, character)| (character.to_string(), vectors.row(row).to_vec())).collect();
    if 2 * rows.len() < vectors.words().len() {
        let help = "give word vectors as pretrained.words; `engine pretrain --level char` makes character vectors";
        return Err(Error::Setting(format!("{name} has vectors of words, not of characters\nhelp: {help}")));
    }
    if vectors.dimensions() != settings.characters.size {
        let (found, wanted) = (vectors.dimensions(), settings.characters.size);
        let help = format!("give --set characters.size={found}");
        return Err(Error::Setting(format!("{name} has vectors of {found} numbers, not {wanted}\nhelp: {help}")));
    }
    Ok(rows)
}

/// How many of some tokens have a vector of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coverage {
    pub covered: usize,
    pub total: usize,
}

impl Model {
    /// The tokens of `sentences` that the pretrained word vectors cover, if the model has any.
    pub fn word_coverage(&self, sentences: &[Sentence]) -> Option<Coverage> {
        let (vectors, mut coverage) = (self.lexicon.pretrained.words.as_ref()?, Coverage { covered: 0, total: 0 });
        for sentence in sentences.iter().map(|sentence| self.settings.view(sentence)) {
            coverage.total += sentence.len();
            coverage.covered += sentence.words().filter(|word| own_row(vectors, word).is_some()).count();
        }
        Some(coverage)
    }

    /// The characters of `sentences` that the pretrained character vectors cover, if the model has any.
    pub fn character_coverage(&self, sentences: &[Sentence]) -> Option<Coverage> {
        let (pretrained, mut coverage) = (self.lexicon.habits.pretrained_characters, Coverage { covered: 0, total: 0 });
        named(&self.settings.pretrained.characters)?;
        for sentence in sentences.iter().map(|sentence| self.settings.view(sentence)) {
            for character in sentence.words().flat_map(super::lexicon::characters) {
                coverage.total += 1;
                coverage.covered +=
                    usize::from(self.lexicon.characters.find(character).is_some_and(|at| (at as usize) < pretrained));
            }
        }
        Some(coverage)
    }
}
