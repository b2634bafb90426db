//! The epochs of a run: steps, scoring on dev, and saving.
//!
//! A GPU goes on to the next epoch while the host still evaluates the last, unless that one could
//! end the run.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::frozen::{self, Frozen};
use super::saving::{Best, Results, Saver};
use super::task::{Spawner, Task};
use super::validation::{Evaluation, Validator};
use super::{Error, Event, Job, Learner, Progress, Result, descent, lbfgs};
use crate::device::{Cpu, Device, Tensor};
use crate::model::settings::Method;
use crate::model::{Example, Model};

/// The longest stretch of an epoch that a crash loses.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(300);

pub struct Run<'a> {
    job: &'a Job<'a>,
    folder: &'a Folder,
    model: &'a Model,
    learner: Box<dyn Learner + 'a>,
    validator: Validator<'a>,
    results: Results,
    tokens: usize,
}

/// An epoch whose steps are taken, but which is not in the log yet.
struct Unrecorded<'scope> {
    loss: f64,
    seconds: f64,
    evaluation: Task<'scope, Result<Evaluation>>,
}

/// A run under way.
struct Epochs<'scope, 'a, Observer> {
    run: Run<'a>,
    spawner: Spawner<'scope, 'a>,
    saver: Saver<'scope, 'a>,
    unrecorded: Option<Unrecorded<'scope>>,
    /// Whether a save has begun since the last epoch was recorded.
    is_saved: bool,
    observe: Observer,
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
        let frozen = Frozen::of(job, &progress)?;
        let learner: Box<dyn Learner> = match job.settings.training.optimizer {
            Method::Lbfgs => Box::new(lbfgs::Lbfgs::new(model, examples, frozen.as_ref())?),
            _ => frozen::around(
                descent::Descent::new(model, examples, frozen.as_ref())?,
                model,
                frozen,
            ),
        };
        let validator = Validator::new(job, learner.candidate())?;
        let tokens = examples
            .iter()
            .map(|example| job.train.sentences[example.number as usize].len())
            .sum();
        let results = Results {
            best: best.map(|best| Best::new(best, None)),
            progress,
        };
        Ok(Run {
            job,
            folder,
            model,
            learner,
            validator,
            results,
            tokens,
        })
    }

    /// Whatever besides the model's weights a later step depends on.
    pub fn state(&self) -> Vec<Tensor> {
        self.learner.state()
    }

    pub fn progress(&self) -> &Progress {
        &self.results.progress
    }

    pub fn finish(self, observe: impl FnMut(Event)) -> Result<(Model, Progress)> {
        let job = self.job;
        let Results { best, progress } = std::thread::scope(|scope| {
            let spawner = Spawner::new(scope, job.device);
            let saver = Saver::new(spawner, self.folder, &job.dev.sentences);
            Epochs {
                run: self,
                spawner,
                saver,
                unrecorded: None,
                is_saved: false,
                observe,
            }
            .take_all()
        })?;
        let model = best
            .expect("there is at least one epoch")
            .calibrated(&job.dev.sentences)?;
        Ok((model.to(job.device)?, progress))
    }
}

impl<Observer: FnMut(Event)> Epochs<'_, '_, Observer> {
    fn take_all(mut self) -> Result<Results> {
        let training = &self.run.job.settings.training;
        while !self
            .run
            .progress()
            .is_over(training.epochs, training.patience)
        {
            let loss = self.take_steps()?;
            if !loss.is_finite() {
                return Err(self.give_up()?);
            }
            let Run {
                learner,
                validator,
                results,
                ..
            } = &mut self.run;
            let next_epoch = results.progress.epochs.len() + 1;
            let evaluate = self
                .spawner
                .prepare_during(|| _ = learner.begin(next_epoch), || validator.start())?;
            let evaluation = self.spawner.start(evaluate);
            let is_done = evaluation.is_done();
            let seconds = self.run.results.progress.end_steps();
            self.unrecorded = Some(Unrecorded {
                loss,
                seconds,
                evaluation,
            });
            if is_done
                || self
                    .run
                    .progress()
                    .may_end_with_next(training.epochs, training.patience)
            {
                self.record()?;
            }
        }
        if !self.is_saved {
            self.save()?;
        }
        self.saver.wait()?;
        Ok(self.run.results)
    }

    /// Takes the rest of the current epoch's steps, and returns its loss.
    fn take_steps(&mut self) -> Result<f64> {
        let epoch = self.run.progress().epochs.len() + usize::from(self.unrecorded.is_some());
        let mut clock = Instant::now();
        let steps = self.run.learner.begin(epoch);
        let mut reported = self.run.progress().steps_in_epoch;
        while reported < steps {
            let has_steps_left = self.run.progress().steps_in_epoch < steps;
            let must_stop = self.run.job.stop.load(Ordering::Relaxed);
            let must_save = must_stop || self.saver.is_due(CHECKPOINT_INTERVAL)?;
            let is_evaluated = self
                .unrecorded
                .as_ref()
                .is_some_and(|epoch| epoch.evaluation.is_done());
            if must_save || is_evaluated || !has_steps_left {
                self.run.results.progress.seconds_in_epoch += clock.elapsed().as_secs_f64();
                self.record()?;
                if must_save {
                    self.save()?;
                }
                if must_stop {
                    self.saver.wait()?;
                    return Err(Error::Interrupted);
                }
                clock = Instant::now();
            }
            let progress = &mut self.run.results.progress;
            if has_steps_left {
                self.run.learner.step(progress)?;
                progress.steps += 1;
                progress.steps_in_epoch += 1;
            }
            // An observer hears of an epoch before it hears of the next one's steps.
            while self.unrecorded.is_none() && reported < progress.steps_in_epoch {
                reported += 1;
                (self.observe)(Event::Step {
                    epoch: epoch + 1,
                    done: reported,
                    steps,
                });
            }
        }
        let loss = self.run.learner.finish()?;
        self.run.results.progress.seconds_in_epoch += clock.elapsed().as_secs_f64();
        Ok(loss)
    }

    /// Waits for the unrecorded epoch's evaluation, if there is one, and puts it in the log.
    fn record(&mut self) -> Result<()> {
        let Some(Unrecorded {
            loss,
            seconds,
            evaluation,
        }) = self.unrecorded.take()
        else {
            return Ok(());
        };
        let Evaluation {
            dev,
            train_accuracy,
            model,
            scored,
        } = evaluation.wait()?;
        let results = &mut self.run.results;
        let is_best = results
            .progress
            .record(loss, &dev, train_accuracy, self.run.tokens, seconds);
        if is_best {
            // The old one goes first, so that both are never held at once.
            results.best = None;
            let scored = self.run.job.settings.decoder.calibrate.then_some(scored);
            let is_shared = matches!(self.run.job.device, Device::Cpu(_));
            let model = if is_shared {
                model.copy_to(&Device::Cpu(Cpu::default()))?
            } else {
                model
            };
            results.best = Some(Best::new(model, scored));
        }
        self.is_saved = false;
        if self.saver.is_due(Duration::ZERO)? {
            self.save()?;
        }
        let record = self
            .run
            .results
            .progress
            .epochs
            .last()
            .expect("one was just recorded");
        (self.observe)(Event::Epoch { record, is_best });
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.is_saved = true;
        self.saver
            .save(&self.run.results, self.run.model, &self.run.learner.state())
    }

    /// Keeps the best model of a run whose weights are spoilt.
    fn give_up(mut self) -> Result<Error> {
        self.saver.wait()?;
        self.run
            .results
            .write(self.run.folder, &self.run.job.dev.sentences)?;
        let progress = self.run.progress();
        Ok(Error::NotFinite {
            epoch: progress.epochs.len() + 1,
            kept: progress.best().map(|best| best.epoch),
        })
    }
}
