//! The dev set, on which the best epoch, the penalty on `O` and the temperature are chosen.
//!
//! With nothing to find in it, every model would score zero, and the temperature would rise until
//! none is sure of anything.

use std::collections::{BTreeMap, BTreeSet};

use super::{Error, Result};
use crate::corpus::{Corpus, Sentence, TagSet};
use crate::model;

/// The share of the training data that is held out when there is no dev set.
const HELD_OUT: f64 = 0.1;

/// The types of the entities that count in scoring, or the plain tags.
fn findable(sentence: &Sentence) -> impl Iterator<Item = &str> {
    let plain = sentence.labels().flatten().filter(|_| sentence.is_plain());
    let entities = sentence
        .spans()
        .filter(|span| sentence.open_sides(span) == (false, false));
    plain.chain(entities.map(|span| span.kind))
}

/// The data to learn from, and a dev set. Both have the type, or the tag, that is in the most
/// sentences.
pub fn hold_out(all: Corpus, seed: u64) -> Result<(Corpus, Corpus)> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for sentence in &all.sentences {
        for kind in findable(sentence).collect::<BTreeSet<_>>() {
            *counts.entry(kind).or_default() += 1;
        }
    }
    let commonest = match counts.into_iter().max_by_key(|&(_, count)| count) {
        _ if all.kinds().is_empty() => return Err(model::Error::NoLabels.into()),
        Some((kind, 2..)) => kind.to_owned(),
        _ => return Err(Error::OneSentence),
    };
    Ok(all.hold_out(HELD_OUT, seed, |sentence| {
        findable(sentence).any(|kind| kind == commonest)
    }))
}

/// Refuses a dev set in which a model with these tags could find nothing.
pub fn check(dev: &Corpus, tags: &TagSet) -> Result<()> {
    if dev
        .sentences
        .iter()
        .flat_map(findable)
        .any(|kind| tags.find_kind(kind).is_some())
    {
        return Ok(());
    }
    let file = dev
        .files
        .first()
        .map_or("the data", |file| &file.file)
        .into();
    Err(Error::EmptyDev {
        file,
        wanted: if tags.is_plain() { "tags" } else { "entities" },
    })
}
