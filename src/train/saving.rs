//! Saving a run's best model, its log and its checkpoint, which on a GPU goes on beside the next
//! steps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::folder::Folder;
use super::task::{Spawner, Task};
use super::{Progress, Result, calibrate, checkpoint};
use crate::corpus::Sentence;
use crate::device::{Cpu, Device, Tensor};
use crate::model::{self, Calibration, Model};
use crate::tag::Scored;

/// Saving is put off until training has run this many times as long as the last save took.
const WORK_PER_SAVE: u32 = 10;

/// The model of the best epoch so far, on the host. Its temperature is chosen only if it comes to
/// be saved.
pub struct Best {
    model: Model,
    /// What it says of the dev set, unless its temperature is settled.
    scored: Option<Vec<Scored>>,
    temperature: OnceLock<f32>,
    is_saved: AtomicBool,
}

impl Best {
    pub fn new(model: Model, scored: Option<Vec<Scored>>) -> Arc<Best> {
        Arc::new(Best {
            model,
            scored,
            temperature: OnceLock::new(),
            is_saved: false.into(),
        })
    }

    pub fn is_saved(&self) -> bool {
        self.is_saved.load(Ordering::Relaxed)
    }

    pub fn calibrated(&self, dev: &[Sentence]) -> Result<Model> {
        let Some(scored) = &self.scored else {
            return Ok(self.model.clone());
        };
        let temperature = match self.temperature.get() {
            Some(&chosen) => chosen,
            None => calibrate::temperature(&self.model, dev, scored)?,
        };
        self.temperature.get_or_init(|| temperature);
        Ok(self.model.calibrated(Calibration {
            temperature,
            ..self.model.calibration()
        }))
    }
}

/// What a run has to show.
pub struct Results {
    pub best: Option<Arc<Best>>,
    pub progress: Progress,
}

impl Results {
    /// The best model comes first, so that the log never speaks of one that is not there. Returns
    /// that model.
    pub fn write(&self, folder: &Folder, dev: &[Sentence]) -> Result<Option<Model>> {
        let mut calibrated = None;
        if let Some(best) = &self.best {
            let model = calibrated.insert(best.calibrated(dev)?);
            if !best.is_saved() {
                model.save(&folder.path(model::MODEL_FILE))?;
                best.is_saved.store(true, Ordering::Relaxed);
            }
        }
        folder.write_log(&self.progress.epochs)?;
        Ok(calibrated)
    }
}

/// When a save ended, and how long it took.
#[derive(Clone, Copy)]
struct Timing {
    end: Instant,
    length: Duration,
}

pub struct Saver<'scope, 'env> {
    spawner: Spawner<'scope, 'env>,
    folder: &'env Folder,
    dev: &'env [Sentence],
    writing: Option<Task<'scope, Result<Timing>>>,
    last: Timing,
}

impl<'scope, 'env> Saver<'scope, 'env> {
    pub fn new(
        spawner: Spawner<'scope, 'env>,
        folder: &'env Folder,
        dev: &'env [Sentence],
    ) -> Saver<'scope, 'env> {
        Saver {
            spawner,
            folder,
            dev,
            writing: None,
            last: Timing {
                end: Instant::now(),
                length: Duration::ZERO,
            },
        }
    }

    /// Whether the last save ended at least `interval` ago, and long enough ago for what it cost.
    /// Fails if it did.
    pub fn is_due(&mut self, interval: Duration) -> Result<bool> {
        if self
            .writing
            .as_ref()
            .is_some_and(|writing| !writing.is_done())
        {
            return Ok(false);
        }
        self.wait()?;
        Ok(self.last.end.elapsed() >= interval.max(WORK_PER_SAVE * self.last.length))
    }

    /// Brings `model` and the learner's `state` to the host, and starts to write.
    pub fn save(&mut self, results: &Results, model: &Model, state: &[Tensor]) -> Result<()> {
        self.wait()?;
        let start = Instant::now();
        let host = Device::Cpu(Cpu::default());
        let model = model.to(&host)?;
        let state = state
            .iter()
            .map(|tensor| tensor.to(&host))
            .collect::<std::result::Result<Vec<_>, _>>()?;
        let mut results = Results {
            best: results.best.clone(),
            progress: results.progress.clone(),
        };
        let folder = self.folder;
        let dev = self.dev;
        let writing = self.spawner.start(move || {
            let best = results.write(folder, dev)?;
            results.progress.calibration =
                best.as_ref().map(Model::calibration).unwrap_or_default();
            checkpoint::write(folder, &model, best.as_ref(), &results.progress, &state)?;
            Ok(Timing {
                end: Instant::now(),
                length: start.elapsed(),
            })
        });
        let is_done = writing.is_done();
        self.writing = Some(writing);
        if is_done { self.wait() } else { Ok(()) }
    }

    pub fn wait(&mut self) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            self.last = writing.wait()?;
        }
        Ok(())
    }
}
