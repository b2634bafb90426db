//! Training by Adam or SGD.

use super::frozen::Frozen;
use super::schedule::{Schedule, Versions, borrowed, learning_rate};
use super::{Learner, Progress, Result};
use crate::device::{Batch, Device, Rows, Tensor};
use crate::model::{self, Example, Model, Noise, Objective};
use crate::ops::{self, Average, Optimizer};
use crate::tape::{Mode, Part, Tape};

/// How often in an epoch the running average takes in the weights.
const AVERAGINGS: usize = 16;
/// Floats of GPU memory that are left free for scoring the dev set.
const HEADROOM: usize = 1 << 20;
/// The most tokens in a pass on up to four threads.
const CPU_MAX_TOKENS: usize = 1200;

pub struct Descent<'a> {
    model: Model,
    hiding: Vec<f32>,
    tape: Tape,
    batch: Batch,
    objective: Objective,
    optimizer: Optimizer,
    /// The running average of the weights, and the op that takes it.
    average: Option<(Model, Average)>,
    /// The current epoch, and its batches.
    epoch: usize,
    batches: Vec<Versions<'a>>,
    schedule: Schedule<'a>,
    /// The most tokens in one pass. A larger batch is taken in parts.
    max_tokens: usize,
}

impl<'a> Descent<'a> {
    pub fn new(
        model: &Model,
        examples: &'a [Example<'a>],
        frozen: Option<&Frozen>,
    ) -> Result<Descent<'a>> {
        let training = &model.settings().training;
        let mut tape = Tape::new(model.device(), Mode::Train);
        for weight in model.weights().values() {
            if frozen.is_some_and(|frozen| !frozen.trains_any_of(weight)) {
                tape.freeze(weight);
            }
        }
        let objective = Objective::record(model, &mut tape, examples)?;
        let optimizer = model.optimize(&mut tape, |weight| {
            frozen.map_or(1.0, |frozen| frozen.rate_factor(weight))
        })?;
        let mut average = None;
        if training.average > 0.0 {
            let averaged = model.copy_to(model.device())?;
            let pairs = model
                .weights()
                .tensors()
                .cloned()
                .zip(averaged.weights().tensors().cloned())
                .collect();
            average = Some((averaged, ops::average(&mut tape, pairs)));
        }
        let hiding = model.hiding(examples);
        let model = model.clone();
        let batch = Batch::default();
        // A GPU takes all that fits. A CPU gains nothing from the few longest batches, which would
        // set its peak memory.
        let max_tokens = if let Device::Cpu(cpu) = model.device() {
            CPU_MAX_TOKENS.max(CPU_MAX_TOKENS / 4 * cpu.threads())
        } else {
            usize::MAX
        };
        let schedule = Schedule::new(&model, examples);
        let mut descent = Descent {
            model,
            schedule,
            hiding,
            tape,
            batch,
            objective,
            optimizer,
            average,
            epoch: 0,
            batches: Vec::new(),
            max_tokens,
        };
        descent.reserve()?;
        Ok(descent)
    }

    /// Reserves memory for the largest batches before the first step, so that a lack of memory
    /// shows at once.
    fn reserve(&mut self) -> Result<()> {
        let first_epoch = self.schedule.batches(0);
        let mut batches: Vec<Vec<&Example>> =
            first_epoch.iter().map(|batch| borrowed(batch)).collect();
        let noise = Noise::new(0, 0, &self.hiding);
        batches.sort_by_key(|batch| tokens(batch));
        self.objective
            .fill(&mut self.batch, &batches[batches.len() / 2], noise)?;
        self.tape.expect_usually(&self.batch);

        let sizes: [fn(&[&Example]) -> usize; 5] = [
            |batch| batch.len(),
            tokens,
            |batch| batch.iter().map(|example| example.characters).sum(),
            |batch| {
                batch
                    .iter()
                    .map(|example| example.sentence.len())
                    .max()
                    .unwrap_or(0)
            },
            |batch| {
                batch
                    .iter()
                    .flat_map(|example| example.sentence.words())
                    .map(str::len)
                    .max()
                    .unwrap_or(0)
            },
        ];
        let largest: Vec<&[&Example]> = sizes
            .iter()
            .filter_map(|size| {
                batches
                    .iter()
                    .map(Vec::as_slice)
                    .max_by_key(|batch| size(batch))
            })
            .collect();
        let _headroom = Tensor::zeros(self.model.device(), Rows::Fixed(1), HEADROOM)?;
        self.fit(&largest, 0, 0)?;
        self.batches = first_epoch;
        Ok(())
    }

    /// Reserves memory for each of `batches`, in parts if the GPU is too small. Returns the parts
    /// of the last.
    fn fit(&mut self, batches: &[&[&Example]], seed: u64, step: u64) -> Result<Vec<Batch>> {
        loop {
            let noise = Noise::new(seed, step, &self.hiding);
            let mut parts = Vec::new();
            let mut reserve = || {
                for &whole in batches {
                    self.objective.fill(&mut self.batch, whole, noise)?;
                    parts.clear();
                    if tokens(whole) <= self.max_tokens {
                        self.tape.expect(&self.batch);
                        continue;
                    }
                    for examples in Example::batches(whole, usize::MAX, self.max_tokens) {
                        let mut part = Batch::default();
                        self.objective
                            .fill_part(&mut part, examples, whole, noise)?;
                        self.tape.align(&mut part, &self.batch);
                        self.tape.expect(&part);
                        parts.push(part);
                    }
                }
                Ok::<_, model::Error>(self.tape.reserve(&Batch::default())?)
            };
            match reserve() {
                Err(error) if error.is_out_of_gpu_memory() && self.max_tokens > 1 => {
                    self.max_tokens = self
                        .max_tokens
                        .min(batches.iter().map(|batch| tokens(batch)).max().unwrap_or(0))
                        .max(2)
                        / 2;
                    self.tape.shrink()?;
                }
                outcome => return Ok(outcome.map(|()| parts)?),
            }
        }
    }

    /// The weights' share in the running average after this step of the epoch. Most steps have
    /// none. Early on, the average follows the weights more closely.
    fn average_share(&self, step: usize) -> f32 {
        let times = AVERAGINGS.min(self.batches.len());
        let taken_after = |steps: usize| self.epoch * times + steps * times / self.batches.len();
        if taken_after(step + 1) == taken_after(step) {
            return 0.0;
        }
        let span = self.model.settings().training.average * times as f64;
        span.min(taken_after(step + 1) as f64 / 4.0)
            .max(1.0)
            .recip() as f32
    }
}

fn tokens(examples: &[&Example]) -> usize {
    examples.iter().map(|example| example.sentence.len()).sum()
}

impl Learner for Descent<'_> {
    fn begin(&mut self, epoch: usize) -> usize {
        if epoch != self.epoch {
            self.epoch = epoch;
            self.batches = self.schedule.batches(epoch);
        }
        self.batches.len()
    }

    fn step(&mut self, progress: &mut Progress) -> Result<()> {
        let training = &self.model.settings().training;
        let seed = training.seed;
        let rate = learning_rate(
            training,
            self.epoch,
            progress.steps_in_epoch,
            self.batches.len(),
        );
        let share = self.average_share(progress.steps_in_epoch);
        // The examples stay until the next epoch is drawn, so that a GPU does not wait for their freeing.
        let batches = std::mem::take(&mut self.batches);
        let parts = self.fit(
            &[&borrowed(&batches[progress.steps_in_epoch])],
            seed,
            progress.steps,
        );
        self.batches = batches;
        let mut parts = parts?;
        let parts = if parts.is_empty() {
            std::slice::from_mut(&mut self.batch)
        } else {
            &mut parts[..]
        };
        let last = parts.len() - 1;
        progress.split_steps +=
            u64::from(last > 0 && matches!(self.model.device(), Device::Gpu(_)));
        for (number, part) in parts.iter_mut().enumerate() {
            self.optimizer.set_rate(part, rate, progress.steps + 1);
            if let Some((_, average)) = &self.average {
                average.set_share(part, share);
            }
            self.tape.run_part(
                part,
                Part {
                    is_first: number == 0,
                    is_last: number == last,
                },
            )?;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<f64> {
        let take = |sum: &Tensor| {
            sum.download(&self.batch)
                .and_then(|floats| sum.upload(&[0.0]).map(|()| f64::from(floats[0])))
        };
        let loss = take(&self.objective.loss)?;
        let norms = take(&self.optimizer.norms)?;
        Ok(if norms.is_finite() {
            loss / self.batches.len() as f64
        } else {
            f64::NAN
        })
    }

    fn candidate(&self) -> &Model {
        self.average
            .as_ref()
            .map_or(&self.model, |(averaged, _)| averaged)
    }

    fn state(&self) -> Vec<Tensor> {
        // In the order of the model's weights, which is the same on every device.
        let slot = |weight: &Tensor| {
            self.optimizer
                .slots
                .iter()
                .find(|slot| slot.var.value.is(weight))
        };
        let moments = self
            .model
            .weights()
            .tensors()
            .filter_map(slot)
            .flat_map(|slot| &slot.moments);
        let averages = self
            .average
            .iter()
            .flat_map(|(averaged, _)| averaged.weights().tensors());
        [&self.objective.loss, &self.optimizer.norms]
            .into_iter()
            .chain(moments)
            .chain(averages)
            .cloned()
            .collect()
    }
}
