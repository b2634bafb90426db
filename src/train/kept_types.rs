//! Fine-tuning on data that labels only some of a model's entity types.
//!
//! There `O` means "none of the types that are labelled", so the old model supplies the others.
//! That keeps them only where the data mentions them often, so otherwise the weights that they
//! depend on are [frozen](super::frozen), and [decoys](super::decoys) stand in for their mentions.

use serde::{Deserialize, Serialize};

use super::decoys::decoys;
use super::{Job, Result};
use crate::corpus::{Corpus, Sentence, Span, TagSet};
use crate::model::{self, Model};
use crate::tag::Tagger;

/// With fewer mentions of a type than this, training the whole network makes it forget the type.
const ENOUGH_MENTIONS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptTypes {
    /// The types of the old model that the data never labels.
    pub names: Vec<String>,
    /// Whether the old model finds enough of each of them in the data to keep it in practice.
    pub are_mentioned_often: bool,
    /// Whether the weights that they depend on are left as they are.
    pub is_frozen: bool,
    /// The checksum of the old model.
    init: u32,
}

/// A job's data with the entities that the old model supplies.
pub struct Completed {
    pub kept: KeptTypes,
    pub train: Corpus,
    pub dev: Corpus,
}

/// `None` unless the job fine-tunes a model that has types to keep.
pub fn complete(job: &Job) -> Result<Option<Completed>> {
    let Some(init) = job.init.filter(|_| !job.forget_types) else {
        return Ok(None);
    };
    let tags = init.tags();
    let labelled = job.train.kinds();
    if labelled.is_empty() {
        return Err(model::Error::NoLabels.into());
    }
    let names = never_labelled(tags, tags.kinds(), job.train);
    // Labels without types stand for all of them, and plain tags leave no token to supply.
    let is_plain = tags.is_plain() || job.train.sentences.iter().any(Sentence::is_plain);
    if names.is_empty() || is_plain || labelled == [""] || tags.kinds() == [""] {
        return Ok(None);
    }
    let mut tagger = Tagger::new(init)?;
    let mut train = supply(&mut tagger, job.train, &names)?;
    let dev = supply(&mut tagger, job.dev, &never_labelled(tags, &names, job.dev))?;

    let mentions = |name: &str| {
        train
            .sentences
            .iter()
            .flat_map(Sentence::spans)
            .filter(|span| span.kind == name)
            .count()
    };
    let are_mentioned_often = names.iter().all(|name| mentions(name) >= ENOUGH_MENTIONS);
    let only_adds_types = names.len() == tags.kinds().len();
    // A feature model shares no weights among its types, so freezing costs it nothing.
    let is_frozen = only_adds_types || !are_mentioned_often || !job.settings.is_neural();
    if is_frozen && job.settings.is_neural() {
        let supplied: usize = names.iter().map(|name| mentions(name)).sum();
        let count = ENOUGH_MENTIONS.saturating_sub(supplied);
        let decoys = Corpus::from_sentences(decoys(
            &job.train.sentences,
            count,
            job.settings.training.seed,
        ));
        train
            .sentences
            .extend(supply(&mut tagger, &decoys, tags.kinds())?.sentences);
    }
    let kept = KeptTypes {
        names,
        are_mentioned_often,
        is_frozen,
        init: checksum(init)?,
    };
    Ok(Some(Completed { kept, train, dev }))
}

impl KeptTypes {
    pub fn has(&self, kind: &str) -> bool {
        self.names.iter().any(|name| name == kind)
    }

    /// The model at the first step of `job`.
    pub fn starting_model(&self, job: &Job) -> Result<Model> {
        let init = job.init.expect("types are kept from a model to start from");
        let model = init.grown(job.settings, job.train)?;
        model.start_as(init);
        Ok(if self.is_frozen {
            model.calibrated(init.calibration())
        } else {
            model
        })
    }
}

fn checksum(model: &Model) -> Result<u32> {
    let bytes = model.to_bytes()?;
    // The file ends with its own checksum.
    Ok(u32::from_le_bytes(
        *bytes.last_chunk().expect("a model file is not empty"),
    ))
}

/// Those of `kinds` that `corpus` has no entity of.
fn never_labelled(tags: &TagSet, kinds: &[String], corpus: &Corpus) -> Vec<String> {
    let labelled: Vec<_> = corpus
        .kinds()
        .into_iter()
        .map(|kind| tags.find_kind(kind))
        .collect();
    kinds
        .iter()
        .filter(|kind| !labelled.contains(&tags.find_kind(kind)))
        .cloned()
        .collect()
}

/// `corpus` with the entities of `kinds` that the tagger finds among the words that are labelled
/// `O`.
fn supply(tagger: &mut Tagger, corpus: &Corpus, kinds: &[String]) -> Result<Corpus> {
    let paths = tagger.tag(&corpus.sentences)?;
    let tags = tagger.model().tags();
    let mut corpus = corpus.clone();
    for (sentence, path) in corpus.sentences.iter_mut().zip(&paths) {
        let mut spans = tags.spans(path);
        spans.retain(|span| {
            kinds.iter().any(|kind| kind == span.kind) && is_outside(sentence, span)
        });
        sentence.add_entities(&spans);
    }
    Ok(corpus)
}

fn is_outside(sentence: &Sentence, span: &Span<&str>) -> bool {
    (span.start..span.end).all(|token| sentence.label(token) == Some("O"))
}
