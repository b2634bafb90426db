//! fastText (Bojanowski et al. 2017): skip-gram or CBOW with negative sampling, where a word is the mean of its own
//! row and the rows of its hashed character n-grams.

mod sampler;
mod worker;

use std::ops::Range;

use fearless_simd::{Level as Instructions, dispatch};
use indexmap::IndexSet;

use self::sampler::Sampler;
use super::descent::Descent;
use super::table::Table;
use super::{Error, Level, Progress, Text, check};
use crate::vectors::{Architecture, MAX_BUCKETS, MAX_NGRAM, NGramHashing, NGrams, Training, Vectors};

#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub descent: Descent,
    pub architecture: Architecture,
    /// Wrong words drawn for each right one.
    pub negatives: usize,
    /// Words that make up more than this share of the text are skipped at random. 0 keeps them all.
    pub subsample: f64,
    /// Without n-grams this is word2vec.
    pub ngrams: Option<NGramHashing>,
}

impl Settings {
    /// At word level, fastText's own defaults. A single character has no n-grams to share.
    pub fn new(level: Level) -> Self {
        Self {
            descent: Descent { dimensions: level.choose(100, 64), window: 5, epochs: 5, learning_rate: 0.05, seed: 0 },
            architecture: Architecture::SkipGram,
            negatives: 5,
            subsample: level.choose(1e-4, 1e-3),
            ngrams: level.choose(Some(NGramHashing::default()), None),
        }
    }

    /// SdfastText, which also sets the least count of a word to [`Self::SINDHI_MIN_COUNT`].
    pub fn sindhi(level: Level) -> Self {
        let usual = Self::new(level);
        let ngrams = usual.ngrams.map(|hashing| NGramHashing { longest: 10, ..hashing });
        Self { descent: Descent::sindhi(level), negatives: 20, ngrams, ..usual }
    }

    pub const SINDHI_MIN_COUNT: u64 = 3;

    pub fn check(&self) -> Result<(), Error> {
        self.descent.check()?;
        check("negatives", self.negatives, 1..=1000)?;
        check("subsample", self.subsample, 0.0..=1.0)?;
        self.ngrams.map_or(Ok(()), |hashing| {
            check("max-ngram", hashing.longest, 1..=MAX_NGRAM)?;
            check("min-ngram", hashing.shortest, 1..=hashing.longest)?;
            check("buckets", hashing.buckets, 1..=MAX_BUCKETS)
        })
    }
}

/// What all threads share.
struct Model<'a> {
    settings: &'a Settings,
    /// [words + buckets in use, dimensions]
    input: Table,
    /// [words, dimensions]
    output: Table,
    parts: Parts,
    /// For each word, the chance that subsampling keeps it.
    keep: Vec<f32>,
    negatives: Sampler,
    logistic: worker::Logistic,
}

/// The input rows that make up each word. Only buckets that some word uses get a row, which spares the time and the
/// memory of the millions that training would never touch.
struct Parts {
    rows: Vec<u32>,
    of_word: Vec<Range<usize>>,
    /// The bucket of each row after the words' own.
    buckets: IndexSet<u32, foldhash::fast::RandomState>,
}

impl Parts {
    fn new(text: &Text, hashing: Option<NGramHashing>) -> Self {
        let mut parts = Self { rows: Vec::new(), of_word: Vec::new(), buckets: IndexSet::default() };
        for (own_row, word) in text.words().iter().enumerate() {
            let start = parts.rows.len();
            parts.rows.push(own_row as u32);
            for bucket in hashing.iter().flat_map(|hashing| hashing.buckets_of(word.as_bytes())) {
                parts.rows.push((text.words().len() + parts.buckets.insert_full(bucket).0) as u32);
            }
            parts.of_word.push(start..parts.rows.len());
        }
        parts
    }

    #[inline(always)]
    fn of(&self, word: u32) -> &[u32] {
        &self.rows[self.of_word[word as usize].clone()]
    }
}

/// The vectors, and the rest of what a fastText `.bin` file holds.
pub fn train(text: &Text, settings: &Settings, progress: &dyn Progress) -> Result<(Vectors, Training), Error> {
    settings.check()?;
    let descent = &settings.descent;
    let (words, dimensions) = (text.words().len(), descent.dimensions);
    if !(0..text.chunk_count()).flat_map(|chunk| text.sentences(chunk)).any(|sentence| sentence.len() > 1) {
        return Err(Error::NoContext);
    }
    let parts = Parts::new(text, settings.ngrams);
    let mut input = Table::zeros(words + parts.buckets.len(), dimensions)?;
    input.randomize(dimensions, 1.0 / dimensions as f32, &mut fastrand::Rng::with_seed(descent.seed));
    let keep = |&count: &u64| {
        let ratio = settings.subsample * text.tokens() as f64 / count as f64;
        if ratio == 0.0 { 1.0 } else { (ratio.sqrt() + ratio) as f32 }
    };
    let model = Model {
        settings,
        input,
        output: Table::zeros(words, dimensions)?,
        parts,
        keep: text.counts().iter().map(keep).collect(),
        negatives: Sampler::new(text.counts().iter().map(|&count| (count as f64).sqrt()).collect()),
        logistic: worker::Logistic::new(),
    };
    let instructions = Instructions::new();
    descent.run(
        text.chunk_count(),
        |step| dispatch!(instructions, simd => worker::train(simd, &model, text, step)),
        progress,
    )?;

    let Model { input, output, parts, .. } = model;
    let mut by_bucket: Vec<(u32, u32)> = parts.buckets.into_iter().zip(words as u32..).collect();
    by_bucket.sort_unstable();
    let ngram_rows = input.gather(by_bucket.iter().map(|&(_, row)| row), dimensions);
    let mut matrix = input.gather(0..words as u32, dimensions);
    drop(input);
    let output = output.gather(0..words as u32, dimensions);
    [&matrix, &ngram_rows, &output].into_iter().try_for_each(|values| descent.check_result(values))?;
    let buckets = by_bucket.into_iter().map(|(bucket, _)| bucket).collect();
    let ngrams = settings.ngrams.map(|hashing| NGrams::new(hashing, dimensions, buckets, ngram_rows)).transpose()?;
    if let Some(ngrams) = &ngrams {
        ngrams.mix_into(&mut matrix, |row| text.words()[row].as_bytes());
    }
    let training = Training {
        architecture: settings.architecture,
        window: descent.window,
        epochs: descent.epochs,
        negatives: settings.negatives,
        subsample: settings.subsample,
        tokens: text.tokens(),
        counts: text.counts().to_vec(),
        output,
    };
    Ok((Vectors::new(text.words().clone(), dimensions, matrix, ngrams)?, training))
}
