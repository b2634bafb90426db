//! The epochs of a run: steps, scoring on dev, and saving.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::{Error, Event, Job, Progress, Result, calibrate, checkpoint, descent, evaluate, lbfgs};
use crate::corpus::Sentence;
use crate::device::{Device, Tensor};
use crate::model::settings::Method;
use crate::model::{self, Calibration, Example, Model};
use crate::tag::Tagger;

/// Training accuracy is measured on about this many tokens.
const SAMPLE_TOKENS: usize = 3000;
/// Saving is put off until training has run this many times as long as the last save took.
const WORK_PER_SAVE: u32 = 10;
/// The longest stretch of an epoch that a crash loses.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);

/// A way of improving a model's weights.
pub trait Learner {
    /// Prepares an epoch, counted from 0, and returns its number of steps.
    fn begin(&mut self, epoch: usize) -> Result<usize>;
    /// Takes the step that `progress` has reached.
    fn step(&mut self, progress: &mut Progress) -> Result<()>;
    /// The epoch's loss, which is not finite if any step was not.
    fn finish(&mut self) -> Result<f64>;
    /// What the learner would give to a user now.
    fn candidate(&self) -> Result<Model>;
    /// Whatever besides the model's weights a later step depends on.
    fn state(&self) -> Vec<Tensor>;
}

pub struct Run<'a> {
    job: &'a Job<'a>,
    folder: &'a Folder,
    model: &'a Model,
    learner: Box<dyn Learner + 'a>,
    best: Option<Model>,
    is_best_saved: bool,
    progress: Progress,
    sample: Vec<Sentence>,
    tokens: usize,
    /// When the last save ended, and how long it took.
    last_save: (Instant, Duration),
}

impl<'a> Run<'a> {
    pub fn new(
        job: &'a Job<'a>,
        folder: &'a Folder,
        model: &'a Model,
        examples: &'a [Example<'a>],
        best: Option<Model>,
        progress: Progress,
    ) -> Result<Run<'a>> {
        let frozen = super::frozen::Frozen::of(job, &progress)?;
        let learner: Box<dyn Learner> = match job.settings.training.optimizer {
            Method::Lbfgs => Box::new(lbfgs::Lbfgs::new(model, examples, frozen.as_ref())?),
            _ => super::frozen::around(model, frozen, |model| descent::Descent::new(model, examples))?,
        };
        let stride = job.train.tokens().div_ceil(SAMPLE_TOKENS);
        let sample = job.train.sentences.iter().step_by(stride).cloned().collect();
        let tokens = examples.iter().map(|example| job.train.sentences[example.number as usize].len()).sum();
        let last_save = (Instant::now(), Duration::ZERO);
        Ok(Run { job, folder, model, learner, is_best_saved: false, best, progress, sample, tokens, last_save })
    }

    /// Whatever besides the model's weights a later step depends on.
    pub fn state(&self) -> Vec<Tensor> {
        self.learner.state()
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn finish(mut self, mut observe: impl FnMut(Event)) -> Result<(Model, Progress)> {
        let training = &self.job.settings.training;
        while !self.progress.is_over(training.epochs, training.patience) {
            let loss = self.epoch(&mut observe)?;
            if !loss.is_finite() {
                self.save_results()?;
                return Err(Error::NotFinite {
                    epoch: self.progress.epochs.len() + 1,
                    kept: self.progress.best().map(|best| best.epoch),
                });
            }
            let is_best = self.judge(loss)?;
            if self.last_save.0.elapsed() >= WORK_PER_SAVE * self.last_save.1 {
                self.save()?;
            }
            observe(Event::Epoch { record: &self.progress.epochs[self.progress.epochs.len() - 1], is_best });
        }
        if !self.last_save_is_current() {
            self.save()?;
        }
        let model = self.best.expect("there is at least one epoch").to(self.job.device)?;
        Ok((model, self.progress))
    }

    fn last_save_is_current(&self) -> bool {
        self.is_best_saved && self.progress.saved_steps == self.progress.steps
    }

    /// Takes the rest of the current epoch's steps, and returns its loss.
    fn epoch(&mut self, observe: &mut impl FnMut(Event)) -> Result<f64> {
        let (epoch, mut clock) = (self.progress.epochs.len(), Instant::now());
        let steps = self.learner.begin(epoch)?;
        while self.progress.steps_in_epoch < steps {
            let must_stop = self.job.stop.load(Ordering::Relaxed);
            if must_stop || self.last_save.0.elapsed() > CHECKPOINT_INTERVAL.max(WORK_PER_SAVE * self.last_save.1) {
                self.progress.seconds_in_epoch += clock.elapsed().as_secs_f64();
                self.save()?;
                if must_stop {
                    return Err(Error::Interrupted);
                }
                clock = Instant::now();
            }
            self.learner.step(&mut self.progress)?;
            self.progress.steps += 1;
            self.progress.steps_in_epoch += 1;
            observe(Event::Step { epoch: epoch + 1, done: self.progress.steps_in_epoch, steps });
        }
        let loss = self.learner.finish()?;
        self.progress.seconds_in_epoch += clock.elapsed().as_secs_f64();
        Ok(loss)
    }

    /// Scores the epoch that has just ended, and returns whether it is the best so far.
    fn judge(&mut self, loss: f64) -> Result<bool> {
        let candidate = self.learner.candidate()?;
        let mut tagger = Tagger::new(&candidate)?;
        let (decoder, gold) = (&self.job.settings.decoder, &self.job.dev.sentences);
        let is_balanced = decoder.balance && !candidate.tags().is_plain();
        let scored = if is_balanced || decoder.calibrate { tagger.score(gold)? } else { Vec::new() };
        let (outside_penalty, dev) = match &scored {
            scored if is_balanced => calibrate::balance(&candidate, gold, scored)?,
            _ => (candidate.calibration().outside_penalty, evaluate(&mut tagger, gold)?),
        };
        let sample = evaluate(&mut tagger, &self.sample)?;
        drop(tagger);
        let is_best = self.progress.end_epoch(loss, &dev, sample.accuracy, self.tokens);
        if is_best {
            let mut calibration = Calibration { outside_penalty, ..candidate.calibration() };
            if decoder.calibrate {
                calibration.temperature = calibrate::temperature(&candidate.calibrated(calibration), gold, &scored)?;
            }
            (self.best, self.progress.calibration) = (None, calibration);
            let candidate = candidate.calibrated(calibration);
            (self.best, self.is_best_saved) = (Some(candidate.copy_to(&Device::Cpu(Default::default()))?), false);
        }
        Ok(is_best)
    }

    /// The best model comes first, so that the log never speaks of one that is not there.
    fn save_results(&mut self) -> Result<()> {
        if let Some(best) = self.best.as_ref().filter(|_| !self.is_best_saved) {
            best.save(&self.folder.path(model::MODEL_FILE))?;
            self.is_best_saved = true;
        }
        self.folder.write_log(&self.progress.epochs)
    }

    fn save(&mut self) -> Result<()> {
        let start = Instant::now();
        self.save_results()?;
        checkpoint::write(self.folder, self.model, self.best.as_ref(), &self.progress, &self.learner.state())?;
        self.progress.saved_steps = self.progress.steps;
        self.last_save = (Instant::now(), start.elapsed());
        Ok(())
    }
}
