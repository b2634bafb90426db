//! Training a tagger: epochs, the choice of the best on dev, early stopping, and checkpoints.
//!
//! Every random choice is a function of the seed and the step, so a checkpoint needs no generator's
//! state, and a run that is resumed ends with the same bytes as one that was not.

mod calibrate;
mod checkpoint;
mod decoys;
mod descent;
mod dev;
mod estimate;
mod folder;
mod format_1;
mod frozen;
mod kept_types;
mod lbfgs;
mod learner;
mod likelihood;
mod mentions;
mod recasing;
mod request;
mod run;
mod saving;
mod schedule;
mod task;
mod validation;

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use checkpoint::Checkpoint;
pub use checkpoint::{Progress, fingerprint};
pub use dev::hold_out;
use folder::Folder;
pub use folder::{CHECKPOINT_FILE, Epoch, Existing, stored_settings};
pub use kept_types::KeptTypes;
use learner::Learner;
pub use request::{Request, Trained, gold_for, read_config};
use run::Run;

use crate::corpus::{Corpus, Sentence};
use crate::device::{self, Device};
use crate::hub::{Fetched, PretrainedModel, Repository};
use crate::model::{self, Example, Model, Settings, limits};
use crate::score::{self, Report};
use crate::tag::Tagger;

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub settings: &'a Settings,
    pub train: &'a Corpus,
    pub dev: &'a Corpus,
    pub out: &'a Path,
    pub existing: Existing,
    pub device: &'a Device,
    /// A model to fine-tune.
    pub init: Option<&'a Model>,
    /// See [`Request::forget_types`].
    pub forget_types: bool,
    /// Once this is set, training saves a checkpoint and ends with [`Error::Interrupted`].
    pub stop: &'a AtomicBool,
}

pub enum Event<'a> {
    Read(&'a Corpus),
    /// There is no dev set, so this part of the training data serves as one.
    HeldOut(&'a Corpus),
    /// The encoder's weights are being downloaded.
    Fetched(Fetched),
    /// With an encoder, before any work: the fitted settings, and how long the run should take.
    Estimated {
        settings: &'a Settings,
        time: Duration,
    },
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
    Ok(score::evaluate(
        gold,
        &tagger.label(gold)?,
        score::Mode::default(),
    )?)
}

/// Returns the model that was best on dev, on the job's device.
pub fn train(job: Job, mut observe: impl FnMut(Event)) -> Result<(Model, Progress)> {
    // Both have a file of the same name.
    if same_file::is_same_file(&job.settings.encoder.name, job.out).unwrap_or(false)
        && job.init.is_none()
        && job.existing != Existing::Resume
    {
        return Err(Error::OverEncoder(job.out.into()));
    }
    let folder = Folder::claim(job.out, job.existing)?;
    let (settings, encoder) = fit(&job, &folder, &mut observe)?;
    let job = Job {
        settings: &settings,
        ..job
    };
    let data = fingerprint(job.settings, [job.train, job.dev]);
    let resumed = if job.existing == Existing::Resume {
        Checkpoint::read(&folder, &job, data)?
    } else {
        None
    };
    let is_resumed = resumed.is_some();
    job.dev
        .sentences
        .iter()
        .try_for_each(|sentence| limits::check_sentence(job.settings, sentence))?;
    let keeps_types = resumed
        .as_ref()
        .is_none_or(|checkpoint| checkpoint.progress.kept_types.is_some());
    let completed = if keeps_types {
        kept_types::complete(&job)?
    } else {
        None
    };
    let kept = completed.as_ref().map(|completed| &completed.kept);
    let given_dev = job.dev;
    let job = completed.as_ref().map_or(job, |completed| Job {
        train: &completed.train,
        dev: &completed.dev,
        ..job
    });
    let Checkpoint {
        model,
        best,
        mut progress,
        renumbering,
    } = resumed.map_or_else(|| start(&job, data, kept, encoder), Ok)?;
    if progress.kept_types.as_ref() != kept {
        return Err(folder
            .cannot_resume("it needs the same --init model, which supplies the old entity types"));
    }
    dev::check(given_dev, model.tags())?;
    let mut model = match job.device {
        Device::Gpu(gpu) => {
            let variants = progress
                .variants
                .get_or_insert_with(|| gpu.variants().clone());
            if variants.precision != gpu.variants().precision {
                return Err(folder
                    .cannot_resume(format!("it has --precision {}", variants.precision.name())));
            }
            model.to(&Device::Gpu(gpu.with_variants(variants.clone())?))?
        }
        device => model.to(device)?,
    };
    if let Some(time) = estimate::remaining(&job, &model, &progress)? {
        observe(Event::Estimated {
            settings: job.settings,
            time,
        });
    }
    model.remember(
        job.train.sentences.iter().chain(&job.dev.sentences),
        job.out,
    )?;
    let mut examples = Example::all(&model, &job.train.sentences);
    examples.retain(|example| example.tags.iter().any(|target| target.is_labelled()));
    if examples.is_empty() {
        return Err(model::Error::NoLabels.into());
    }
    // The penalty on `O` and the temperature bear on the frozen types too, so they stay as they
    // were.
    let mut settings = job.settings.clone();
    settings.decoder.balance &= !progress.is_frozen();
    settings.decoder.calibrate &= !progress.is_frozen();
    let running = Job {
        settings: &settings,
        ..job
    };
    let run = Run::new(&running, &folder, &model, &examples, best, progress)?;
    match &renumbering {
        Some(renumbering) => {
            format_1::restore(&folder, &model, &examples, renumbering, &run.state())?
        }
        None if is_resumed => checkpoint::restore(&folder, &run.state())?,
        None => {}
    }
    folder.begin(job.settings, (!is_resumed).then_some(data))?;
    observe(Event::Started {
        job: &job,
        model: &model,
        progress: run.progress(),
    });
    let outcome = run.finish(observe);
    // Such a run has saved its best model, but perhaps no checkpoint.
    if let Err(Error::NotFinite { .. }) = outcome {
        folder.settle()?;
    }
    outcome.map(|(model, progress)| (model.forgetting(), progress))
}

/// The job's settings with those that were left open fitted, and the encoder of a run that starts
/// from one.
fn fit(
    job: &Job,
    folder: &Folder,
    observe: &mut impl FnMut(Event),
) -> Result<(Settings, Option<PretrainedModel>)> {
    let mut settings = job.settings.clone();
    if !settings.has_encoder() {
        return Ok((settings, None));
    }
    let is_resumed = job.existing == Existing::Resume;
    if is_resumed && let Some(stored) = stored_settings(job.out)? {
        settings = settings.fitted_as(&stored);
    }
    if let Some(init) = job.init {
        settings.encoder = settings.fitted_as(init.settings()).encoder;
    }
    settings.fit_epochs(job.train.sentences.len());
    // A checkpoint, like any model, holds all of its encoder.
    if job.init.is_some() || (is_resumed && folder.path(CHECKPOINT_FILE).exists()) {
        return Ok((settings, None));
    }
    let repository = Repository::open(&settings.encoder.name).map_err(model::Error::from)?;
    let settings = settings.fitted(&repository.config.architecture, job.device)?;
    let encoder = repository.fetch(&mut |fetched| observe(Event::Fetched(fetched)));
    Ok((settings, Some(encoder.map_err(model::Error::from)?)))
}

/// A run before its first step. `data` is the fingerprint of its data.
fn start(
    job: &Job,
    data: u32,
    kept: Option<&KeptTypes>,
    encoder: Option<PretrainedModel>,
) -> Result<Checkpoint> {
    let model = match (job.init, kept) {
        (_, Some(kept)) => kept.starting_model(job)?,
        (Some(init), None) => init.grown(job.settings, job.train)?,
        (None, None) => Model::starting_from(encoder.as_ref(), job.settings, job.train)?,
    };
    let mut progress = Progress::new(data, job.settings.training.tolerance);
    progress.kept_types = kept.cloned();
    Ok(Checkpoint {
        model,
        best: None,
        progress,
        renumbering: None,
    })
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already holds a run\nhelp: choose another --out, continue that run with --resume, or replace it with --overwrite", .0.display())]
    Occupied(PathBuf),
    #[error("{} is the folder of the encoder\nhelp: choose another --out", .0.display())]
    OverEncoder(PathBuf),
    #[error("another run is writing to {}\nhelp: wait for it, or choose another --out", .0.display())]
    Busy(PathBuf),
    #[error("cannot resume the run in {}: {cause}\nhelp: give the same files and settings as before (only training.epochs and training.patience may change), or start anew with --overwrite", folder.display())]
    CannotResume { folder: PathBuf, cause: String },
    #[error("cannot write {}", path.display())]
    Write {
        path: PathBuf,
        source: std::io::Error,
    },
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
    OtherTask {
        file: String,
        found: &'static str,
        wanted: &'static str,
    },
    #[error(
        "holding out a dev set takes two sentences with the same entity type or tag, one to train on and one to score\nhelp: add more, or give --dev"
    )]
    OneSentence,
    #[error(
        "{file}: the dev set has no {wanted} that the model is to learn, so nothing can be chosen on it\nhelp: give a --dev that has some, or leave it out to hold out part of the training data"
    )]
    EmptyDev { file: String, wanted: &'static str },
    #[error("L-BFGS runs on the CPU\nhelp: leave out --gpu; the model can still tag on one")]
    NeedsCpu,
    #[error(transparent)]
    Model(#[from] model::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
    #[error(transparent)]
    Score(#[from] score::Error),
}
