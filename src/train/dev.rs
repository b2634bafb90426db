//! The dev set, on which the best epoch, the penalty on `O` and the temperature are chosen.
//!
//! With nothing to find in it, every model would score zero, and the temperature would rise until none is sure of
//! anything.

use super::{Error, Result};
use crate::corpus::{Corpus, Sentence, TagSet};
use crate::model;

/// The share of the training data that is held out when there is no dev set.
const HELD_OUT: f64 = 0.1;

/// The types of the entities that count in scoring, or the plain tags.
fn findable(sentence: &Sentence) -> impl Iterator<Item = &str> {
    let plain = sentence.labels().flatten().filter(|_| sentence.is_plain());
    let entities = sentence.spans().filter(|span| sentence.open_sides(span) == (false, false));
    plain.chain(entities.map(|span| span.kind))
}

/// The data to learn from, and a dev set. Each has something to find.
pub fn hold_out(all: Corpus, seed: u64) -> Result<(Corpus, Corpus)> {
    let has_findable = |sentence: &Sentence| findable(sentence).next().is_some();
    match all.sentences.iter().filter(|sentence| has_findable(sentence)).count() {
        _ if all.kinds().is_empty() => Err(model::Error::NoLabels.into()),
        0 | 1 => Err(Error::OneSentence),
        _ => Ok(all.hold_out(HELD_OUT, seed, has_findable)),
    }
}

/// Refuses a dev set in which a model with these tags could find nothing.
pub fn check(dev: &Corpus, tags: &TagSet) -> Result<()> {
    if dev.sentences.iter().flat_map(findable).any(|kind| tags.find_kind(kind).is_some()) {
        return Ok(());
    }
    let file = dev.files.first().map_or("the data", |file| &file.file).into();
    Err(Error::EmptyDev { file, wanted: if tags.is_plain() { "tags" } else { "entities" } })
}
