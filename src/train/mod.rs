//! Training a tagger: epochs, the choice of the best on dev, early stopping, and checkpoints.
//!
//! Every random choice is a function of the seed and the step, so a checkpoint needs no generator's state, and a run
//! that is resumed ends with the same bytes as one that was not.

mod calibrate;
mod checkpoint;
mod descent;
mod folder;
mod lbfgs;
mod likelihood;
mod mentions;
mod request;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use checkpoint::Checkpoint;
pub use checkpoint::{Epoch, Progress, fingerprint};
use folder::Folder;
pub use folder::{CHECKPOINT_FILE, Existing, stored_settings};
pub use request::{Request, Trained, gold_for, hold_out, read_config};

use crate::corpus::{Corpus, Sentence};
use crate::device::{self, Device, Tensor};
use crate::model::settings::Method;
use crate::model::{self, Calibration, Example, Model, Settings, limits};
use crate::score::{self, Report};
use crate::tag::Tagger;

/// Training accuracy is measured on about this many tokens.
const SAMPLE_TOKENS: usize = 3000;
/// Saving is put off until training has run this many times as long as the last save took.
const WORK_PER_SAVE: u32 = 10;
/// The longest stretch of an epoch that a crash loses.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);

pub struct Job<'a> {
    pub settings: &'a Settings,
    pub train: &'a Corpus,
    pub dev: &'a Corpus,
    pub out: &'a Path,
    pub existing: Existing,
    pub device: &'a Device,
    /// A model to fine-tune.
    pub init: Option<&'a Model>,
    /// Once this is set, training saves a checkpoint and ends with [`Error::Interrupted`].
    pub stop: &'a AtomicBool,
}

pub enum Event<'a> {
    Read(&'a Corpus),
    /// There is no dev set, so this part of the training data serves as one.
    HeldOut(&'a Corpus),
    /// `progress` is not empty if the run was resumed.
    Started {
        job: &'a Job<'a>,
        model: &'a Model,
        progress: &'a Progress,
    },
    Step {
        epoch: usize,
        done: usize,
        steps: usize,
    },
    Epoch {
        record: &'a Epoch,
        is_best: bool,
    },
}

/// A way of improving a model's weights.
trait Learner {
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

/// Scores a tagger on labelled sentences.
pub fn evaluate(tagger: &mut Tagger, gold: &[Sentence]) -> Result<Report> {
    Ok(score::evaluate(gold, &tagger.label(gold)?, score::Mode::default())?)
}

/// Returns the model that was best on dev, on the job's device.
pub fn train(job: Job, mut observe: impl FnMut(Event)) -> Result<(Model, Progress)> {
    let folder = Folder::claim(job.out, job.existing)?;
    let data = fingerprint(job.settings, [job.train, job.dev]);
    let resumed = if job.existing == Existing::Resume { Checkpoint::read(&folder, &job, data)? } else { None };
    let is_resumed = resumed.is_some();
    let Checkpoint { model, best, mut progress } = match resumed {
        Some(checkpoint) => checkpoint,
        None => {
            let model = job
                .init
                .map_or_else(|| Model::new(job.settings, job.train), |init| init.grown(job.settings, job.train))?;
            Checkpoint { model, best: None, progress: Progress::new(data) }
        }
    };
    let mut model = match job.device {
        Device::Gpu(gpu) => {
            let variants = progress.variants.get_or_insert_with(|| gpu.variants().clone());
            if variants.precision != gpu.variants().precision {
                return Err(folder.cannot_resume(format!("it has --precision {}", variants.precision.name())));
            }
            model.to(&Device::Gpu(gpu.with_variants(variants.clone())?))?
        }
        device => model.to(device)?,
    };
    job.dev.sentences.iter().try_for_each(|sentence| limits::check_sentence(job.settings, sentence))?;
    model.remember(job.train.sentences.iter().chain(&job.dev.sentences), job.out)?;
    let mut examples = Example::all(&model, &job.train.sentences);
    examples.retain(|example| example.tags.iter().any(Option::is_some));
    let learner: Box<dyn Learner> = match job.settings.training.optimizer {
        Method::Lbfgs => Box::new(lbfgs::Lbfgs::new(&model, &examples)?),
        _ => Box::new(descent::Descent::new(&model, &examples)?),
    };
    if is_resumed {
        checkpoint::restore(&folder, &learner.state())?;
    }
    folder.begin(job.settings, progress.steps == 0)?;
    observe(Event::Started { job: &job, model: &model, progress: &progress });

    let stride = job.train.tokens().div_ceil(SAMPLE_TOKENS);
    let sample = job.train.sentences.iter().step_by(stride).cloned().collect();
    let tokens = examples.iter().map(|example| job.train.sentences[example.number as usize].len()).sum();
    let last_save = (Instant::now(), Duration::ZERO);
    Run { job, folder, model, learner, is_best_saved: false, best, progress, sample, tokens, last_save }.finish(observe)
}

struct Run<'a, 'b> {
    job: Job<'a>,
    folder: Folder,
    model: Model,
    learner: Box<dyn Learner + 'b>,
    best: Option<Model>,
    is_best_saved: bool,
    progress: Progress,
    sample: Vec<Sentence>,
    tokens: usize,
    /// When the last save ended, and how long it took.
    last_save: (Instant, Duration),
}

impl Run<'_, '_> {
    fn finish(mut self, mut observe: impl FnMut(Event)) -> Result<(Model, Progress)> {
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
            _ => (0.0, evaluate(&mut tagger, gold)?),
        };
        let sample = evaluate(&mut tagger, &self.sample)?;
        drop(tagger);
        let is_best = self.progress.end_epoch(loss, &dev, sample.accuracy, self.tokens);
        if is_best {
            let mut calibration = Calibration { outside_penalty, ..Calibration::default() };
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
        checkpoint::write(&self.folder, &self.model, self.best.as_ref(), &self.progress, &self.learner.state())?;
        self.progress.saved_steps = self.progress.steps;
        self.last_save = (Instant::now(), start.elapsed());
        Ok(())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already holds a run\nhelp: choose another --out, continue that run with --resume, or replace it with --overwrite", .0.display())]
    Occupied(PathBuf),
    #[error("another run is writing to {}\nhelp: wait for it, or choose another --out", .0.display())]
    Busy(PathBuf),
    #[error("cannot resume the run in {}: {cause}\nhelp: give the same files and settings as before (only training.epochs and training.patience may change), or start anew with --overwrite", folder.display())]
    CannotResume { folder: PathBuf, cause: String },
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
    #[error("the loss or its gradient stopped being finite in epoch {epoch}; {}\nhelp: lower training.learning_rate or training.clip",
        kept.map_or("there is no model yet".into(), |epoch| format!("the model of epoch {epoch} is kept")))]
    NotFinite { epoch: usize, kept: Option<usize> },
    #[error(
        "interrupted; the best model and a checkpoint are saved\nhelp: run the same command with --resume to go on"
    )]
    Interrupted,
    #[error("{}: {cause}", path.display())]
    Config { path: PathBuf, cause: String },
    #[error("{file} has {found}, but the model is for {wanted}\nhelp: see --label-column")]
    OtherTask { file: String, found: &'static str, wanted: &'static str },
    #[error("one sentence cannot be both trained on and held out\nhelp: add more, or give --dev")]
    OneSentence,
    #[error("L-BFGS runs on the CPU\nhelp: leave out --gpu; the model can still tag on one")]
    NeedsCpu,
    #[error(transparent)]
    Model(#[from] model::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
    #[error(transparent)]
    Score(#[from] score::Error),
}
