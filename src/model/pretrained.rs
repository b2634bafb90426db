//! What was learnt from raw text and stays as it is: word vectors, a character language model, and the lower part of a transformer.
//!
//! These live on the host, and each batch takes the rows that it needs along. A table of millions
//! of words thus costs nothing on a GPU or in the optimiser. Tuning learns a correction for each
//! training word, which starts at zero.

use std::sync::Arc;

use super::archive::{Archive, Contents};
use super::char_lm::CharLm;
use super::hashed::{HashedVocabulary, Key};
use super::settings::{Settings, named};
use super::transformer::Transformer;
use super::{Error, Result};
use crate::device::{Cpu, Device};
use crate::vectors::{NGramHashing, NGrams, Vectors, check_matrix};

const TABLE: &str = "pretrained.table";
const NGRAMS: &str = "pretrained.ngrams";
const NGRAM_TABLE: &str = "pretrained.ngrams.table";

#[derive(Clone, Default)]
pub struct Pretrained {
    pub words: Option<Arc<WordVectors>>,
    pub char_lm: Option<Arc<CharLm>>,
    pub transformer: Option<Arc<Transformer>>,
}

impl Pretrained {
    pub fn read_files(settings: &Settings, key: Key) -> Result<Pretrained> {
        let mut pretrained = Pretrained::default();
        if let Some(path) = named(&settings.pretrained.words) {
            let mut vectors =
                Vectors::read(path)?.respelled(|word| settings.words.arabic.apply(word));
            vectors.drop_unused_ngrams();
            pretrained.words = Some(WordVectors::new(key, vectors).into());
        }
        if let Some(path) = named(&settings.pretrained.char_lm) {
            pretrained.char_lm = Some(CharLm::load(path, &Device::Cpu(Cpu::default()))?.into());
        }
        Ok(pretrained)
    }

    pub fn store<'a>(&'a self, contents: &mut Contents<'a>) {
        self.char_lm.iter().for_each(|model| model.store(contents));
        self.transformer
            .iter()
            .for_each(|model| model.store(contents));
        self.words
            .iter()
            .for_each(|vectors| vectors.store(contents));
    }

    /// `vectors` reads the word vectors, if the model has any.
    pub fn load(
        archive: &Archive,
        settings: &Settings,
        vectors: impl FnOnce() -> Result<WordVectors>,
    ) -> Result<Pretrained> {
        let mut pretrained = Pretrained::default();
        if named(&settings.pretrained.words).is_some() {
            pretrained.words = Some(vectors()?.into());
        }
        if named(&settings.pretrained.char_lm).is_some() {
            pretrained.char_lm = Some(CharLm::read(archive, &Device::Cpu(Cpu::default()))?.into());
        }
        if settings.has_encoder() {
            pretrained.transformer = Some(Transformer::load(archive, settings)?.into());
        }
        Ok(pretrained)
    }
}

/// Vectors as a model keeps them. They may have been learnt from private text, so their words are
/// hashed too.
pub struct WordVectors {
    words: HashedVocabulary,
    dimensions: usize,
    /// `[words, dimensions]`
    matrix: Vec<f32>,
    ngrams: Option<NGrams>,
}

impl WordVectors {
    pub const WORDS: &str = "hashes.pretrained";

    fn new(key: Key, vectors: Vectors) -> WordVectors {
        let dimensions = vectors.dimensions();
        let (names, mut matrix, ngrams) = vectors.into_parts();
        let mut words = HashedVocabulary::new(key);
        for (row, name) in names.iter().enumerate() {
            // Should two words have one hash, the first stays.
            if words.add(name) && words.len() <= row {
                matrix.copy_within(
                    row * dimensions..(row + 1) * dimensions,
                    (words.len() - 1) * dimensions,
                );
            }
        }
        matrix.truncate(words.len() * dimensions);
        WordVectors {
            words,
            dimensions,
            matrix,
            ngrams,
        }
        .sorted()
    }

    /// In the order of the hashes. The rows are moved in place, since there may be gigabytes of
    /// them.
    pub fn sorted(mut self) -> WordVectors {
        let unsorted = self.words.clone();
        self.words.sort();
        let mut places: Vec<u32> = unsorted.numbers_in(&self.words).collect();
        let size = self.dimensions;
        for row in 0..places.len() {
            // The rows before this one are in their places, so each swap sends a row further on, to
            // stay there.
            while let place = places[row] as usize
                && place != row
            {
                let (before, after) = self.matrix.split_at_mut(place * size);
                before[row * size..][..size].swap_with_slice(&mut after[..size]);
                places.swap(row, place);
            }
        }
        self
    }

    fn store<'a>(&'a self, contents: &mut Contents<'a>) {
        contents.add_hashed(WordVectors::WORDS, &self.words);
        contents.add_embeddings(TABLE, self.dimensions, &self.matrix);
        if let Some(ngrams) = &self.ngrams {
            contents.add_json(NGRAMS, &(ngrams.hashing(), ngrams.buckets()));
            contents.add_embeddings(NGRAM_TABLE, ngrams.dimensions(), ngrams.rows());
        }
    }

    /// The stored vectors, whose rows are those of `words`.
    pub fn load(archive: &Archive, words: HashedVocabulary) -> Result<WordVectors> {
        let ([_, dimensions], matrix) = archive.floats(TABLE)?;
        check_matrix(&matrix, words.len(), dimensions).map_err(|error| archive.damaged(error))?;
        let ngrams = archive.has(NGRAMS).then(|| {
            let (hashing, buckets): (NGramHashing, _) = archive.json(NGRAMS)?;
            NGrams::new(
                hashing,
                dimensions,
                buckets,
                archive.floats(NGRAM_TABLE)?.1.into(),
            )
            .map_err(|error| archive.damaged(error))
        });
        Ok(WordVectors {
            words,
            dimensions,
            matrix: matrix.into(),
            ngrams: ngrams.transpose()?,
        })
    }

    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    pub fn own_vector(&self, word: &str) -> Option<&[f32]> {
        let row = self
            .words
            .find(word)
            .or_else(|| self.words.find(&word.to_lowercase()))?;
        Some(&self.matrix[row as usize * self.dimensions..][..self.dimensions])
    }
}

/// Writes the word's own vector, or that of its lower case, or one from its n-grams, or zeros.
pub fn write_vector(vectors: &WordVectors, word: &str, vector: &mut [f32]) {
    match (vectors.own_vector(word), &vectors.ngrams) {
        (Some(own), _) => vector.copy_from_slice(own),
        (None, Some(ngrams)) => drop(ngrams.compose(word, vector)),
        (None, None) => vector.fill(0.0),
    }
}

/// Reads vectors for the character table, and leaves out any entry that is not one character.
pub fn character_vectors(settings: &Settings) -> Result<Vec<(String, Vec<f32>)>> {
    let Some(path) = named(&settings.pretrained.characters) else {
        return Ok(Vec::new());
    };
    let vectors = Vectors::read(path)?;
    let name = path.display();
    let rows = vectors
        .words()
        .iter()
        .enumerate()
        .filter(|(_, word)| word.chars().count() == 1);
    let rows: Vec<_> = rows
        .map(|(row, character)| (character.to_string(), vectors.row(row).to_vec()))
        .collect();
    if 2 * rows.len() < vectors.words().len() {
        let help = "give word vectors as pretrained.words; `engine pretrain --level char` makes character vectors";
        return Err(Error::Setting(format!(
            "{name} has vectors of words, not of characters\nhelp: {help}"
        )));
    }
    if vectors.dimensions() != settings.characters.size {
        let found = vectors.dimensions();
        let wanted = settings.characters.size;
        let help = format!("give --set characters.size={found}");
        return Err(Error::Setting(format!(
            "{name} has vectors of {found} numbers, not {wanted}\nhelp: {help}"
        )));
    }
    Ok(rows)
}
