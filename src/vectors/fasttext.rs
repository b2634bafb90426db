//! fastText's `.bin` format, versions 11 and 12. All numbers are little-endian.
//!
//! ```text
//! i32 × 14  magic, version, dimensions, window, epochs, least count, negatives, word n-grams, loss, model,
//!           buckets, shortest n-gram, longest n-gram, steps between changes of the learning rate
//! f64       subsampling threshold
//! i32 × 3   entries, words, labels
//! i64 × 2   tokens, pruned buckets (-1 for none)
//! entries   text, a zero byte, i64 count, i8 kind; words come before labels
//! matrix    input:  u8 quantised, i64 rows, i64 columns, f32 values; the words' rows, then the buckets'
//! matrix    output: the same, a row a word
//! ```

use std::io::{self, BufRead, Read, Write};

use super::binary::{read_floats, read_word, write_floats};
use super::problem::Problem;
use super::rows::{Rows, decode_word};
use super::{MAX_BUCKETS, MAX_DIMENSIONS, NGramHashing, NGrams, Vectors};

pub const MAGIC: i32 = 793_712_314;
const VERSION: i32 = 12;
const NEGATIVE_SAMPLING: usize = 2;
const SUPERVISED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// The words around a word predict it.
    Cbow = 1,
    /// A word predicts the words around it.
    SkipGram = 2,
}

/// What a `.bin` file holds beside the vectors, with which fastText and gensim can go on training.
#[derive(Clone, Debug, PartialEq)]
pub struct Training {
    pub architecture: Architecture,
    pub window: usize,
    pub epochs: usize,
    pub negatives: usize,
    pub subsample: f64,
    pub tokens: u64,
    /// How often each word was seen.
    pub counts: Vec<u64>,
    /// [words, dimensions]
    pub output: Vec<f32>,
}

fn bytes<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Fields that are all counts, so that a negative one is damage.
fn counts<const N: usize>(input: &mut impl Read) -> Result<[usize; N], Problem> {
    let mut counts = [0; N];
    for count in &mut counts {
        let value = i32::from_le_bytes(bytes(input)?);
        *count = value
            .try_into()
            .map_err(|_| Problem::Damaged("its header has a negative count"))?;
    }
    Ok(counts)
}

pub fn read(input: &mut impl BufRead) -> Result<Vectors, Problem> {
    let [_magic, version] = counts(input)?;
    if !(11..=VERSION as usize).contains(&version) {
        return Err(Problem::Version(version));
    }
    let [
        dimensions,
        _,
        _,
        _,
        _,
        _,
        _,
        model,
        buckets,
        shortest,
        longest,
        _,
    ] = counts(input)?;
    let _subsample: [u8; 8] = bytes(input)?;
    let [entries, words, _labels] = counts(input)?;
    let _tokens: [u8; 8] = bytes(input)?;
    // Only quantising prunes buckets.
    if i64::from_le_bytes(bytes(input)?) >= 0 {
        return Err(Problem::Quantised);
    }
    if !(1..=MAX_DIMENSIONS).contains(&dimensions) {
        return Err(Problem::Dimensions(dimensions));
    }
    if buckets > MAX_BUCKETS || words > entries {
        return Err(Problem::Damaged("its header has an impossible count"));
    }

    // N-grams are hashed from a word as the file spells it, so that is kept until they have been
    // mixed in.
    let mut rows = Rows::new(dimensions);
    let mut spellings = Vec::<Box<[u8]>>::new();
    let mut admitted = Vec::new();
    let mut word = Vec::new();
    for entry in 0..entries {
        read_word(input, 0, &mut word)?;
        let _count_and_kind: [u8; 9] = bytes(input)?;
        if entry < words {
            admitted.push(rows.words.insert(decode_word(&word)));
            spellings.extend(admitted[entry].then(|| word.as_slice().into()));
        }
    }

    if bytes(input)? != [0] {
        return Err(Problem::Quantised);
    }
    let shape = [bytes(input)?, bytes(input)?].map(u64::from_le_bytes);
    if shape != [(words + buckets) as u64, dimensions as u64] {
        return Err(Problem::Damaged(
            "its matrix is not the size that its header announces",
        ));
    }
    let mut values = vec![0.0; dimensions];
    for is_new in admitted {
        read_floats(input, &mut values)?;
        if is_new {
            rows.matrix.extend_from_slice(&values);
        }
    }
    // Classifiers of version 11 record n-gram lengths that they never used.
    if buckets == 0 || longest == 0 || version == 11 && model == SUPERVISED {
        return Ok(rows.finish(None)?);
    }
    let mut kept = Vec::new();
    let mut ngram_rows = Vec::new();
    for bucket in 0..buckets as u32 {
        read_floats(input, &mut values)?;
        if values.iter().fold(0, |bits, value| bits | value.to_bits()) != 0 {
            kept.push(bucket);
            ngram_rows.extend_from_slice(&values);
        }
    }
    ngram_rows.shrink_to_fit();
    let ngrams = NGrams::new(
        NGramHashing {
            shortest,
            longest,
            buckets,
        },
        dimensions,
        kept,
        ngram_rows,
    )?;
    ngrams.mix_into(&mut rows.matrix, |row| &spellings[row]);
    Ok(rows.finish(Some(ngrams))?)
}

pub fn write(vectors: &Vectors, training: &Training, out: &mut impl Write) -> io::Result<()> {
    let words = vectors.words.len();
    let dimensions = vectors.dimensions;
    let none = NGramHashing {
        shortest: 0,
        longest: 0,
        buckets: 0,
    };
    let NGramHashing {
        shortest,
        longest,
        buckets,
    } = vectors.ngrams().map_or(none, NGrams::hashing);
    let least_count = training
        .counts
        .iter()
        .min()
        .map_or(1, |&count| count.min(i32::MAX as u64) as usize);
    let Training {
        window,
        epochs,
        negatives,
        ..
    } = *training;
    let put = |out: &mut dyn Write, fields: &[usize]| {
        fields
            .iter()
            .try_for_each(|&field| out.write_all(&(field as i32).to_le_bytes()))
    };
    put(
        out,
        &[
            MAGIC as usize,
            VERSION as usize,
            dimensions,
            window,
            epochs,
            least_count,
            negatives,
            1,
        ],
    )?;
    put(
        out,
        &[
            NEGATIVE_SAMPLING,
            training.architecture as usize,
            buckets,
            shortest,
            longest,
            100,
        ],
    )?;
    out.write_all(&training.subsample.to_le_bytes())?;
    put(out, &[words, words, 0])?;
    out.write_all(&[training.tokens.to_le_bytes(), (-1_i64).to_le_bytes()].concat())?;
    for (word, count) in vectors.words.iter().zip(&training.counts) {
        out.write_all(&[word.as_bytes(), &[0], &count.to_le_bytes(), &[0]].concat())?;
    }

    let shape = |rows: usize| {
        [
            &[0][..],
            &(rows as u64).to_le_bytes(),
            &(dimensions as u64).to_le_bytes(),
        ]
        .concat()
    };
    out.write_all(&shape(words + buckets))?;
    for (index, word) in vectors.words.iter().enumerate() {
        let mut own_row = vectors.row(index).to_vec();
        if let Some(ngrams) = vectors.ngrams() {
            ngrams.unmix(word, &mut own_row);
        }
        write_floats(out, &own_row)?;
    }
    let zeros = vec![0; dimensions * size_of::<f32>()];
    for bucket in 0..buckets as u32 {
        match vectors.ngrams().and_then(|ngrams| ngrams.row(bucket)) {
            Some(row) => write_floats(out, row)?,
            None => out.write_all(&zeros)?,
        }
    }
    out.write_all(&shape(words))?;
    write_floats(out, &training.output)
}
