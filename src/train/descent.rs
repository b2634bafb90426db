//! Training by Adam or SGD on batches of sentences of like length.

use std::borrow::Cow;

use super::mentions::Mentions;
use super::{Learner, Progress, Result};
use crate::device::{Batch, Cpu, Device, Tensor};
use crate::model::settings::Method;
use crate::model::{Example, Model, Noise, Objective};
use crate::ops::{self, Optimizer, Rule};
use crate::tape::{Mode, Tape};

/// How often in an epoch the running average takes in the weights.
const AVERAGINGS: usize = 16;

pub struct Descent<'a> {
    model: Model,
    examples: &'a [Example<'a>],
    hiding: Vec<f32>,
    tape: Tape,
    batch: Batch,
    objective: Objective,
    optimizer: Optimizer,
    /// The running average of the weights, on the host.
    average: Option<Model>,
    /// The current epoch's batches.
    batches: Vec<Vec<Cow<'a, Example<'a>>>>,
    mentions: Mentions<'a>,
}

impl<'a> Descent<'a> {
    pub fn new(model: &Model, examples: &'a [Example<'a>]) -> Result<Descent<'a>> {
        let training = &model.settings().training;
        let mut tape = Tape::new(model.device(), Mode::Train);
        let objective = Objective::record(model, &mut tape)?;
        let rule =
            if training.optimizer == Method::Adam { Rule::Adam } else { Rule::Sgd { momentum: training.momentum } };
        let optimizer =
            ops::optimize(&mut tape, rule, if training.clip > 0.0 { training.clip } else { f64::INFINITY })?;
        let average = (training.average > 0.0).then(|| model.copy_to(&Device::Cpu(Cpu::default()))).transpose()?;
        let (model, hiding, batch) = (model.clone(), model.hiding(examples), Batch::default());
        let mentions = Mentions::new(&model, examples);
        let mut descent =
            Descent { model, examples, mentions, hiding, tape, batch, objective, optimizer, average, batches: Vec::new() };
        descent.reserve()?;
        Ok(descent)
    }

    /// Makes room for the largest batches before the first step, so that a lack of memory shows at once.
    fn reserve(&mut self) -> Result<()> {
        self.begin(0)?;
        let sizes: [fn(&Cow<Example>) -> usize; 3] =
            [|_| 1, |example| example.sentence.len(), |example| example.characters];
        let largest = sizes.map(|size| self.batches.iter().max_by_key(|batch| batch.iter().map(size).sum::<usize>()));
        let longest = self.batches.iter().max_by_key(|batch| batch.iter().map(sizes[1]).max());
        for examples in largest.into_iter().chain([longest]).flatten() {
            self.objective.fill(&mut self.batch, &borrowed(examples), Noise::new(0, 0, &self.hiding))?;
            self.tape.expect(&self.batch);
        }
        Ok(self.tape.reserve(&self.batch)?)
    }

    /// `taken` counts the times so far, with this one. Early on, the average follows the weights more closely.
    fn blend(&self, average: &Model, taken: usize) -> Result<()> {
        let span = self.model.settings().training.average * AVERAGINGS.min(self.batches.len()) as f64;
        let share = span.min(taken as f64 / 4.0).max(1.0).recip() as f32;
        for (average, weights) in average.weights().values().zip(self.model.weights().values()) {
            weights.inspect(&self.batch, |weights| {
                average
                    .write(&self.batch)
                    .iter_mut()
                    .zip(weights)
                    .for_each(|(average, weight)| *average += share * (weight - *average));
            })?;
        }
        Ok(())
    }
}

fn borrowed<'a, 'b>(examples: &'b [Cow<'a, Example<'a>>]) -> Vec<&'b Example<'a>> {
    examples.iter().map(|example| &**example).collect()
}

impl Learner for Descent<'_> {
    fn begin(&mut self, epoch: usize) -> Result<usize> {
        let training = &self.model.settings().training;
        let mut random = fastrand::Rng::with_seed(training.seed ^ (epoch as u64) << 40);
        let version = |example| self.mentions.swap(&self.model, example, &mut random).map_or(Cow::Borrowed(example), Cow::Owned);
        let mut sorted: Vec<Cow<Example>> = self.examples.iter().map(version).collect();
        random.shuffle(&mut sorted);
        sorted.sort_by_key(|example| std::cmp::Reverse(example.sentence.len()));
        let sizes: Vec<usize> = Example::batches(&borrowed(&sorted), training.batch_sentences, training.batch_tokens).iter().map(|batch| batch.len()).collect();
        let mut sorted = sorted.into_iter();
        self.batches = sizes.into_iter().map(|size| sorted.by_ref().take(size).collect()).collect();
        random.shuffle(&mut self.batches);
        Ok(self.batches.len())
    }

    fn step(&mut self, progress: &Progress) -> Result<()> {
        let (training, epoch, step) = (&self.model.settings().training, progress.epochs.len(), progress.steps_in_epoch);
        self.objective.fill(
            &mut self.batch,
            &borrowed(&self.batches[step]),
            Noise::new(training.seed, progress.steps, &self.hiding),
        )?;
        let rate = training.learning_rate / (1.0 + training.decay * epoch as f64);
        self.optimizer.set_rate(&mut self.batch, rate, progress.steps + 1);
        self.tape.run(&self.batch)?;

        let times = AVERAGINGS.min(self.batches.len());
        let taken = |steps: usize| epoch * times + steps * times / self.batches.len();
        match &self.average {
            Some(average) if taken(step + 1) > taken(step) => self.blend(average, taken(step + 1)),
            _ => Ok(()),
        }
    }

    fn finish(&mut self) -> Result<f64> {
        let take = |sum: &Tensor| {
            sum.download(&self.batch).and_then(|floats| sum.upload(&[0.0]).map(|()| f64::from(floats[0])))
        };
        let (loss, norms) = (take(&self.objective.loss)?, take(&self.optimizer.norms)?);
        Ok(if norms.is_finite() { loss / self.batches.len() as f64 } else { f64::NAN })
    }

    fn candidate(&self) -> Result<Model> {
        Ok(self.average.as_ref().unwrap_or(&self.model).to(self.model.device())?)
    }

    fn state(&self) -> Vec<Tensor> {
        // In the order of the model's weights, which is the same on every device.
        let slot = |weight: &Tensor| self.optimizer.slots.iter().find(|(var, _)| var.value.is(weight));
        let moments = self.model.weights().values().filter_map(slot).flat_map(|(_, moments)| moments);
        let averages = self.average.iter().flat_map(|average| average.weights().values());
        [&self.objective.loss, &self.optimizer.norms].into_iter().chain(moments).chain(averages).cloned().collect()
    }
}
