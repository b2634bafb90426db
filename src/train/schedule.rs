//! Each epoch's batches: sentences of like length, in an order that depends only on the seed and the epoch.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::mentions::Mentions;
use crate::model::{Example, Model};

/// Examples as one epoch has them: some as they are, and some with other mentions.
pub type Versions<'a> = Vec<Cow<'a, Example<'a>>>;

pub struct Schedule<'a> {
    model: Model,
    mentions: Mentions<'a>,
}

impl<'a> Schedule<'a> {
    pub fn new(model: &Model, examples: &'a [Example<'a>]) -> Schedule<'a> {
        Schedule { model: model.clone(), mentions: Mentions::new(model, examples) }
    }

    pub fn batches(&self, epoch: usize) -> Vec<Versions<'a>> {
        let training = &self.model.settings().training;
        let mut random = fastrand::Rng::with_seed(training.seed ^ (epoch as u64) << 40);
        let mut examples = self.mentions.versions(&self.model, &mut random);
        random.shuffle(&mut examples);
        examples.sort_by_cached_key(|example| Reverse(example.sentence.len()));

        let most_sentences = training.batch_sentences.min(examples.len().div_ceil(training.least_batches));
        let sizes: Vec<usize> = Example::batches(&borrowed(&examples), most_sentences, training.batch_tokens)
            .iter()
            .map(|batch| batch.len())
            .collect();
        let mut examples = examples.into_iter();
        let mut batches: Vec<Versions> = sizes.into_iter().map(|size| examples.by_ref().take(size).collect()).collect();
        random.shuffle(&mut batches);
        batches
    }
}

pub fn borrowed<'a, 'b>(examples: &'b [Cow<'a, Example<'a>>]) -> Vec<&'b Example<'a>> {
    examples.iter().map(|example| &**example).collect()
}
