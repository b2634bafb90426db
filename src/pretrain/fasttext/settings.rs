//! The settings of fastText, with its own defaults and the Sindhi recipe.

use crate::pretrain::{Descent, Error, Level, check};
use crate::vectors::{Architecture, MAX_BUCKETS, MAX_NGRAM, NGramHashing};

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
            descent: Descent {
                dimensions: level.choose(100, 64),
                window: 5,
                epochs: 5,
                learning_rate: 0.05,
                seed: 0,
            },
            architecture: Architecture::SkipGram,
            negatives: 5,
            subsample: level.choose(1e-4, 1e-3),
            ngrams: level.choose(Some(NGramHashing::default()), None),
        }
    }

    /// SdfastText, which also sets the least count of a word to [`Self::SINDHI_MIN_COUNT`].
    pub fn sindhi(level: Level) -> Self {
        let usual = Self::new(level);
        let ngrams = usual.ngrams.map(|hashing| NGramHashing {
            longest: 10,
            ..hashing
        });
        Self {
            descent: Descent::sindhi(level),
            negatives: 20,
            ngrams,
            ..usual
        }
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
