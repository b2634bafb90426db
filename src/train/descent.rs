//! Training by Adam or SGD on batches of sentences of like length.

use std::borrow::Cow;

use super::mentions::Mentions;
use super::{Learner, Progress, Result};
use crate::device::{Batch, Cpu, Device, Rows, Tensor};
use crate::model::{self, Example, Model, Noise, Objective};
use crate::ops::Optimizer;
use crate::tape::{Mode, Part, Tape};

/// How often in an epoch the running average takes in the weights.
const AVERAGINGS: usize = 16;
/// Floats of GPU memory that are left free for scoring the dev set, besides a copy of the model.
const HEADROOM: usize = 1 << 20;
/// The most tokens in a pass on up to four threads.
const CPU_ROOM: usize = 1200;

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
    /// The most tokens in one pass. A larger batch is taken in parts.
    room: usize,
}

impl<'a> Descent<'a> {
    pub fn new(model: &Model, examples: &'a [Example<'a>]) -> Result<Descent<'a>> {
        let training = &model.settings().training;
        let mut tape = Tape::new(model.device(), Mode::Train);
        let objective = Objective::record(model, &mut tape)?;
        let optimizer = model.optimize(&mut tape)?;
        let average = (training.average > 0.0).then(|| model.copy_to(&Device::Cpu(Cpu::default()))).transpose()?;
        let (model, hiding, batch) = (model.clone(), model.hiding(examples), Batch::default());
        // A GPU takes all that fits. A CPU gains nothing from the few longest batches, which would set its peak memory.
        let room =
            if let Device::Cpu(cpu) = model.device() { CPU_ROOM.max(CPU_ROOM / 4 * cpu.threads()) } else { usize::MAX };
        let mentions = Mentions::new(&model, examples);
        let mut descent = Descent {
            model,
            examples,
            mentions,
            hiding,
            tape,
            batch,
            objective,
            optimizer,
            average,
            batches: Vec::new(),
            room,
        };
        descent.reserve()?;
        Ok(descent)
    }

    /// Makes room for the largest batches before the first step, so that a lack of memory shows at once.
    fn reserve(&mut self) -> Result<()> {
        self.begin(0)?;
        let batches = std::mem::take(&mut self.batches);
        let mut batches: Vec<Vec<&Example>> = batches.iter().map(|batch| borrowed(batch)).collect();
        let noise = Noise::new(0, 0, &self.hiding);
        batches.sort_by_key(|batch| tokens(batch));
        self.objective.fill(&mut self.batch, &batches[batches.len() / 2], noise)?;
        self.tape.expect_usually(&self.batch);

        let sizes: [fn(&[&Example]) -> usize; 4] = [
            |batch| batch.len(),
            tokens,
            |batch| batch.iter().map(|example| example.characters).sum(),
            |batch| batch.iter().map(|example| example.sentence.len()).max().unwrap_or(0),
        ];
        let largest: Vec<&[&Example]> =
            sizes.iter().filter_map(|size| batches.iter().map(Vec::as_slice).max_by_key(|batch| size(batch))).collect();
        let _headroom = Tensor::zeros(self.model.device(), Rows::Fixed(1), HEADROOM + self.model.parameters())?;
        self.fit(&largest, 0, 0).map(drop)
    }

    /// Makes room for each of `batches`, in parts if the GPU is too small. Returns the parts of the last.
    fn fit(&mut self, batches: &[&[&Example]], seed: u64, step: u64) -> Result<Vec<Batch>> {
        loop {
            let (noise, mut parts) = (Noise::new(seed, step, &self.hiding), Vec::new());
            let mut reserve = || {
                for &whole in batches {
                    self.objective.fill(&mut self.batch, whole, noise)?;
                    parts.clear();
                    if tokens(whole) <= self.room {
                        self.tape.expect(&self.batch);
                        continue;
                    }
                    for examples in Example::batches(whole, usize::MAX, self.room) {
                        let mut part = Batch::default();
                        self.objective.fill_part(&mut part, examples, whole, noise)?;
                        self.tape.align(&mut part, &self.batch);
                        self.tape.expect(&part);
                        parts.push(part);
                    }
                }
                Ok::<_, model::Error>(self.tape.reserve(&Batch::default())?)
            };
            match reserve() {
                Err(error) if error.is_out_of_gpu_memory() && self.room > 1 => {
                    self.room = self.room.min(batches.iter().map(|batch| tokens(batch)).max().unwrap_or(0)).max(2) / 2;
                    self.tape.shrink()?;
                }
                outcome => return Ok(outcome.map(|()| parts)?),
            }
        }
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

fn tokens(examples: &[&Example]) -> usize {
    examples.iter().map(|example| example.sentence.len()).sum()
}

fn borrowed<'a, 'b>(examples: &'b [Cow<'a, Example<'a>>]) -> Vec<&'b Example<'a>> {
    examples.iter().map(|example| &**example).collect()
}

impl Learner for Descent<'_> {
    fn begin(&mut self, epoch: usize) -> Result<usize> {
        let training = &self.model.settings().training;
        let mut random = fastrand::Rng::with_seed(training.seed ^ (epoch as u64) << 40);
        let version =
            |example| self.mentions.swap(&self.model, example, &mut random).map_or(Cow::Borrowed(example), Cow::Owned);
        let mut sorted: Vec<Cow<Example>> = self.examples.iter().map(version).collect();
        random.shuffle(&mut sorted);
        sorted.sort_by_key(|example| std::cmp::Reverse(example.sentence.len()));
        let sentences = training.batch_sentences.min(sorted.len().div_ceil(training.least_batches));
        let sizes: Vec<usize> = Example::batches(&borrowed(&sorted), sentences, training.batch_tokens)
            .iter()
            .map(|batch| batch.len())
            .collect();
        let mut sorted = sorted.into_iter();
        self.batches = sizes.into_iter().map(|size| sorted.by_ref().take(size).collect()).collect();
        random.shuffle(&mut self.batches);
        Ok(self.batches.len())
    }

    fn step(&mut self, progress: &mut Progress) -> Result<()> {
        let (training, epoch, step) =
            (self.model.settings().training.clone(), progress.epochs.len(), progress.steps_in_epoch);
        let examples = std::mem::take(&mut self.batches[step]);
        let mut parts = self.fit(&[&borrowed(&examples)], training.seed, progress.steps)?;
        let parts = if parts.is_empty() { std::slice::from_mut(&mut self.batch) } else { &mut parts[..] };
        let (rate, last) = (training.learning_rate / (1.0 + training.decay * epoch as f64), parts.len() - 1);
        progress.split_steps += u64::from(last > 0 && matches!(self.model.device(), Device::Gpu(_)));
        for (number, part) in parts.iter_mut().enumerate() {
            self.optimizer.set_rate(part, rate, progress.steps + 1);
            self.tape.run_part(part, Part { is_first: number == 0, is_last: number == last })?;
        }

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
