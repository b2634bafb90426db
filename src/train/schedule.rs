//! Each epoch's batches: in an order that depends only on the seed and
//! the epoch; and each step's learning rate.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::mentions::Mentions;
use super::recasing::recase;
use crate::model::settings::{self, Training};
use crate::model::{Example, Model};

/// Examples as one epoch has them: some as they are, and some with other mentions or in another case.
pub type Versions<'a> = Vec<Cow<'a, Example<'a>>>;

pub struct Schedule<'a> {
    model: Model,
    mentions: Mentions<'a>,
}

impl<'a> Schedule<'a> {
    pub fn new(model: &Model, examples: &'a [Example<'a>]) -> Schedule<'a> {
        Schedule {
            model: model.clone(),
            mentions: Mentions::new(model, examples),
        }
    }

    pub fn batches(&self, epoch: usize) -> Vec<Versions<'a>> {
        let training = &self.model.settings().training;
        let mut random = fastrand::Rng::with_seed(training.seed ^ (epoch as u64) << 40);
        let mut examples = self.mentions.versions(&self.model, &mut random);
        recase(&self.model, &mut examples, &mut random);
        random.shuffle(&mut examples);
        // Only an LSTM gains from like lengths, and an encoder costs far more than one.
        if !self.model.settings().has_encoder() {
            examples.sort_by_cached_key(|example| Reverse(example.sentence.len()));
        }

        let most_sentences = training
            .batch_sentences
            .min(examples.len().div_ceil(training.least_batches));
        let sizes: Vec<usize> =
            Example::batches(&borrowed(&examples), most_sentences, training.batch_tokens)
                .iter()
                .map(|batch| batch.len())
                .collect();
        let mut examples = examples.into_iter();
        let mut batches: Vec<Versions> = sizes
            .into_iter()
            .map(|size| examples.by_ref().take(size).collect())
            .collect();
        random.shuffle(&mut batches);
        batches
    }
}

pub fn borrowed<'a, 'b>(examples: &'b [Cow<'a, Example<'a>>]) -> Vec<&'b Example<'a>> {
    examples.iter().map(|example| &**example).collect()
}

/// The rate for a step of an epoch that has `steps`. Both count from 0.
pub fn learning_rate(training: &Training, epoch: usize, step: usize, steps: usize) -> f64 {
    let epochs_after = |steps_taken: usize| epoch as f64 + steps_taken as f64 / steps as f64;
    let warmed = (epochs_after(step + 1) / training.warmup).min(1.0);
    let decayed = match training.schedule {
        settings::Schedule::Inverse => {
            training.learning_rate / (1.0 + training.decay * epoch as f64)
        }
        settings::Schedule::Linear => {
            let epochs = training.epochs as f64;
            let left = (epochs - epochs_after(step)) / (epochs - training.warmup).max(0.0);
            training.learning_rate * left.min(1.0)
        }
    };
    warmed * decayed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(schedule: settings::Schedule, warmup: f64) -> Vec<f64> {
        let training = Training {
            learning_rate: 12.0,
            decay: 1.0,
            epochs: 3,
            schedule,
            warmup,
            ..Training::default()
        };
        (0..6)
            .map(|step| learning_rate(&training, step / 2, step % 2, 2).round())
            .collect()
    }

    #[test]
    fn the_rate_warms_up_and_decays() {
        assert_eq!(
            rates(settings::Schedule::Inverse, 0.0),
            [12.0, 12.0, 6.0, 6.0, 4.0, 4.0]
        );
        assert_eq!(
            rates(settings::Schedule::Inverse, 1.0),
            [6.0, 12.0, 6.0, 6.0, 4.0, 4.0]
        );
        assert_eq!(
            rates(settings::Schedule::Linear, 0.0),
            [12.0, 10.0, 8.0, 6.0, 4.0, 2.0]
        );
        assert_eq!(
            rates(settings::Schedule::Linear, 1.0),
            [6.0, 12.0, 12.0, 9.0, 6.0, 3.0]
        );
        assert_eq!(
            rates(settings::Schedule::Linear, 6.0),
            [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
        );
    }
}
