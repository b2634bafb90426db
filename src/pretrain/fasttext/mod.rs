//! fastText (Bojanowski et al. 2017): skip-gram or CBOW with negative sampling, where a word is the
//! mean of its own row and the rows of its hashed character n-grams.

mod model;
mod sampler;
mod settings;
mod sigmoid;
mod worker;

use fearless_simd::{Level as Instructions, dispatch};

use self::model::{Model, Subwords};
use self::sampler::Sampler;
pub use self::settings::Settings;
use self::sigmoid::SigmoidTable;
use super::table::Table;
use super::{Error, Progress, Text};
use crate::vectors::{NGrams, Training, Vectors};

/// The vectors, and the rest of what a fastText `.bin` file holds.
pub fn train(
    text: &Text,
    settings: &Settings,
    progress: &dyn Progress,
) -> Result<(Vectors, Training), Error> {
    settings.check()?;
    let descent = &settings.descent;
    let words = text.words().len();
    let dimensions = descent.dimensions;
    if !(0..text.chunk_count())
        .flat_map(|chunk| text.sentences(chunk))
        .any(|sentence| sentence.len() > 1)
    {
        return Err(Error::NoContext);
    }
    let parts = Subwords::new(text, settings.ngrams);
    let mut input = Table::zeros(words + parts.buckets.len(), dimensions)?;
    input.randomize(
        dimensions,
        1.0 / dimensions as f32,
        &mut fastrand::Rng::with_seed(descent.seed),
    );
    let keep = |&count: &u64| {
        let ratio = settings.subsample * text.tokens() as f64 / count as f64;
        if ratio == 0.0 {
            1.0
        } else {
            (ratio.sqrt() + ratio) as f32
        }
    };
    let model = Model {
        settings,
        input,
        output: Table::zeros(words, dimensions)?,
        parts,
        keep: text.counts().iter().map(keep).collect(),
        negatives: Sampler::new(
            text.counts()
                .iter()
                .map(|&count| (count as f64).sqrt())
                .collect(),
        ),
        sigmoid: SigmoidTable::new(),
    };
    let instructions = Instructions::new();
    descent.run(
        text.chunk_count(),
        |step| dispatch!(instructions, simd => worker::train(simd, &model, text, step)),
        progress,
    )?;

    let Model {
        input,
        output,
        parts,
        ..
    } = model;
    let mut by_bucket: Vec<(u32, u32)> = parts.buckets.into_iter().zip(words as u32..).collect();
    by_bucket.sort_unstable();
    let ngram_rows = input.gather(by_bucket.iter().map(|&(_, row)| row), dimensions);
    let mut matrix = input.gather(0..words as u32, dimensions);
    drop(input);
    let output = output.gather(0..words as u32, dimensions);
    [&matrix, &ngram_rows, &output]
        .into_iter()
        .try_for_each(|values| descent.check_result(values))?;
    let buckets = by_bucket.into_iter().map(|(bucket, _)| bucket).collect();
    let ngrams = settings
        .ngrams
        .map(|hashing| NGrams::new(hashing, dimensions, buckets, ngram_rows))
        .transpose()?;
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
    Ok((
        Vectors::new(text.words().clone(), dimensions, matrix, ngrams)?,
        training,
    ))
}
