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
mod run;
mod saving;
mod schedule;
mod task;
mod validation;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use checkpoint::Checkpoint;
pub use checkpoint::{Epoch, Progress, fingerprint};
use folder::Folder;
pub use folder::{CHECKPOINT_FILE, Existing, stored_settings};
pub use request::{Request, Trained, gold_for, hold_out, read_config};
use run::{Learner, Run};

use crate::corpus::{Corpus, Sentence};
use crate::device::{self, Device};
use crate::model::{self, Example, Model, Settings, limits};
use crate::score::{self, Report};
use crate::tag::Tagger;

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
    examples.retain(|example| example.tags.iter().any(|target| target.is_labelled()));
    if examples.is_empty() {
        return Err(model::Error::NoLabels.into());
    }
    let run = Run::new(&job, &folder, &model, &examples, best, progress)?;
    if is_resumed {
        checkpoint::restore(&folder, &run.state())?;
    }
    folder.begin(job.settings, run.progress().steps == 0)?;
    observe(Event::Started { job: &job, model: &model, progress: run.progress() });
    run.finish(observe)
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
