//! The gold labels that a model finds hardest to believe.

use serde::Serialize;

use super::{LatticeDecoder, Result, Tagger};
use crate::corpus::{Place, Sentence};

/// Sentences whose scores are held at once.
const CHUNK: usize = 1024;
/// Words of context on either side.
const CONTEXT: usize = 6;

/// A run of tokens on which the model and the gold disagree.
#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    /// Where the sentence begins.
    #[serde(flatten)]
    pub place: Place,
    pub token_start: usize,
    pub tokens: Vec<String>,
    pub gold: Vec<String>,
    pub predicted: Vec<String>,
    /// The model's probability for the least likely of the gold labels.
    pub probability: f64,
    pub before: String,
    pub after: String,
}

/// The `count` least likely runs of gold labels, the least likely first.
pub fn suspects(tagger: &mut Tagger, gold: &[Sentence], count: usize) -> Result<Vec<Suspect>> {
    let model = tagger.model().clone();
    let mut found = Vec::<Suspect>::new();
    let mut decoder = LatticeDecoder::new(&model)?;
    let tags = model.tags();
    for sentences in gold.chunks(CHUNK) {
        for (sentence, scored) in sentences
            .iter()
            .zip(tagger.score(sentences)?)
            .filter(|(sentence, _)| !sentence.is_empty())
        {
            let known = tags.encode(sentence);
            let path: Vec<u32> = known.iter().map(|tag| tag.unwrap_or(0)).collect();
            let [truth, guess] = [&path, &scored.tags].map(|path| tags.decode(path));
            let differs: Vec<bool> = (0..path.len())
                .map(|token| known[token].is_some() && truth[token] != guess[token])
                .collect();
            let Some(mut lattice) = differs
                .contains(&true)
                .then(|| decoder.lattice(&scored, &[]))
                .flatten()
            else {
                continue;
            };
            let words: Vec<&str> = sentence.words().collect();
            let mut end = 0;
            for run in differs.chunk_by(|one, other| one == other) {
                let tokens = end..end + run.len();
                end = tokens.end;
                let owned =
                    |all: &[&str]| all[tokens.clone()].iter().map(|&one| one.into()).collect();
                found.extend(run[0].then(|| {
                    Suspect {
                        place: sentence.place(),
                        token_start: tokens.start,
                        tokens: owned(&words),
                        gold: owned(&truth),
                        predicted: owned(&guess),
                        probability: tokens
                            .clone()
                            .map(|token| lattice.label_probability(&path, token))
                            .fold(1.0, f64::min),
                        before: words[tokens.start.saturating_sub(CONTEXT)..tokens.start].join(" "),
                        after: words[end..words.len().min(end + CONTEXT)].join(" "),
                    }
                }));
            }
        }
        found.sort_by(|one, other| one.probability.total_cmp(&other.probability));
        found.truncate(count);
    }
    Ok(found)
}
