//! How far a run has come, and the file from which it goes on. A checkpoint is a model file with
//! more in it.

use serde::{Deserialize, Serialize};

use super::folder::{CHECKPOINT_FILE, Epoch, Folder};
use super::{Job, KeptTypes, Result};
use crate::corpus::Corpus;
use crate::device::{Cpu, Device, Tensor, Variants};
use crate::model::archive::Archive;
use crate::model::{Calibration, Model, Renumbering, Settings};
use crate::score::Report;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    pub epochs: Vec<Epoch>,
    pub steps: u64,
    /// The steps whose batch was too large for the GPU's memory, and was taken in parts.
    pub split_steps: u64,
    pub(super) steps_in_epoch: usize,
    pub(super) seconds_in_epoch: f64,
    /// The fingerprint of the training and dev data.
    data: u32,
    /// That of the best model.
    pub(super) calibration: Calibration,
    /// On a GPU, the kernels that the run began with.
    pub variants: Option<Variants>,
    /// In fine-tuning, what the data never labels.
    pub kept_types: Option<KeptTypes>,
    /// The setting of that name.
    #[serde(default)]
    tolerance: f64,
}

impl Progress {
    pub(super) fn new(data: u32, tolerance: f64) -> Progress {
        Progress {
            data,
            tolerance,
            ..Progress::default()
        }
    }

    pub fn is_frozen(&self) -> bool {
        self.kept_types.as_ref().is_some_and(|kept| kept.is_frozen)
    }

    /// The first epoch with the highest F1, or the latest that is less than the tolerance below it.
    /// While nothing is found at all, the latest has learnt most.
    pub fn best(&self) -> Option<&Epoch> {
        // Frozen types make up most of the score and never change it, and the rest learns slowly.
        if self.is_frozen() {
            return self.epochs.last();
        }
        let highest = self.epochs.iter().reduce(|best, next| {
            if next.dev_f1 > best.dev_f1 || best.dev_f1 == 0.0 {
                next
            } else {
                best
            }
        })?;
        let is_as_good = |epoch: &&Epoch| epoch.dev_f1 > highest.dev_f1 - self.tolerance;
        Some(self.epochs.iter().rfind(is_as_good).unwrap_or(highest))
    }

    pub(super) fn is_over(&self, epochs: usize, patience: usize) -> bool {
        self.is_over_after(self.epochs.len(), epochs, patience)
    }

    /// Whether the run is over after one more epoch, should that not be the best.
    pub(super) fn may_end_with_next(&self, epochs: usize, patience: usize) -> bool {
        self.is_over_after(self.epochs.len() + 1, epochs, patience)
    }

    fn is_over_after(&self, done: usize, epochs: usize, patience: usize) -> bool {
        let has_stalled = self
            .best()
            .is_some_and(|best| patience > 0 && done - best.epoch >= patience);
        done >= epochs || has_stalled
    }

    /// Makes way for the next epoch's steps, and returns the seconds that this one's took.
    pub(super) fn end_steps(&mut self) -> f64 {
        self.steps_in_epoch = 0;
        std::mem::take(&mut self.seconds_in_epoch)
    }

    /// Adds an epoch to the log, and returns whether it is the best so far.
    pub(super) fn record(
        &mut self,
        loss: f64,
        dev: &Report,
        train_accuracy: f64,
        tokens: usize,
        train_seconds: f64,
    ) -> bool {
        let epoch = self.epochs.len() + 1;
        self.epochs.push(Epoch {
            epoch,
            loss,
            train_accuracy,
            dev_precision: dev.precision,
            dev_recall: dev.recall,
            dev_f1: dev.f1,
            train_seconds,
            train_tokens_per_s: (tokens as f64 / train_seconds.max(1e-9)).round(),
        });
        self.best().is_some_and(|best| best.epoch == epoch)
    }
}

/// A checksum of all that a model with these settings reads from the corpora.
pub fn fingerprint<'a>(settings: &Settings, corpora: impl IntoIterator<Item = &'a Corpus>) -> u32 {
    let mut checksum = crc32fast::Hasher::new();
    let mut bytes = Vec::new();
    let columns = settings.input_columns();
    for corpus in corpora {
        for sentence in &corpus.sentences {
            for token in 0..sentence.len() {
                let others = columns.iter().map(|&column| sentence.column(token, column));
                for cell in [Some(sentence.word(token)), sentence.label(token)]
                    .into_iter()
                    .chain(others)
                {
                    bytes.extend_from_slice(cell.unwrap_or_default().as_bytes());
                    bytes.push(0xff);
                }
            }
            bytes.push(0xfe);
            checksum.update(&bytes);
            bytes.clear();
        }
        checksum.update(&[0xfd]);
    }
    checksum.finalize()
}

pub struct Checkpoint {
    pub model: Model,
    pub best: Option<Model>,
    pub progress: Progress,
    /// How the weights of a file of format 1 were reordered. The learner's state has to follow.
    pub renumbering: Option<Renumbering>,
}

fn weights_of(model: Option<&Model>) -> Vec<Tensor> {
    model
        .iter()
        .flat_map(|model| model.weights().tensors().cloned())
        .collect()
}

pub fn write(
    folder: &Folder,
    model: &Model,
    best: Option<&Model>,
    progress: &Progress,
    state: &[Tensor],
) -> Result<()> {
    let mut contents = model.contents()?;
    contents.add_json("progress", progress);
    contents.add_matrices("best", &weights_of(best));
    contents.add_matrices("state", state);
    contents.write(&folder.path(CHECKPOINT_FILE))?;
    folder.settle()
}

impl Checkpoint {
    /// `None` if the run ended before its first checkpoint, and so starts again.
    pub fn read(folder: &Folder, job: &Job, data: u32) -> Result<Option<Checkpoint>> {
        let path = folder.path(CHECKPOINT_FILE);
        if !path.exists() {
            return folder.check_restart(job.settings, data).map(|()| None);
        }
        let cpu = Device::Cpu(Cpu::default());
        let training = &job.settings.training;
        let checkpoint = Archive::open(&path, |archive| {
            let (model, renumbering) = Model::read(archive, &cpu)?;
            let model = model.lasting(training.epochs, training.patience);
            let progress: Progress = archive.json("progress")?;
            if !progress
                .epochs
                .iter()
                .map(|record| record.epoch)
                .eq(1..=progress.epochs.len())
            {
                return Err(archive.damaged("its epochs are out of order"));
            }
            let best = progress
                .best()
                .map(|_| model.calibrated(progress.calibration).copy_to(&cpu))
                .transpose()?;
            archive.restore("best", &weights_of(best.as_ref()))?;
            if let Some((best, renumbering)) = best.as_ref().zip(renumbering.as_ref()) {
                renumbering.reorder_all(best.weights())?;
            }
            Ok(Checkpoint {
                model,
                best,
                progress,
                renumbering,
            })
        })?;
        folder.check_same(checkpoint.model.settings(), job.settings)?;
        folder.check_same_data(checkpoint.progress.data, data)?;
        Ok(Some(checkpoint))
    }
}

/// Gives a learner's state the values that it had.
pub fn restore(folder: &Folder, state: &[Tensor]) -> Result<()> {
    Ok(Archive::open(&folder.path(CHECKPOINT_FILE), |archive| {
        archive.restore("state", state)
    })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The epoch that is kept after each of those with these scores.
    fn kept(tolerance: f64, scores: &[f64]) -> Vec<usize> {
        let mut progress = Progress::new(0, tolerance);
        let mut after = |(epoch, &dev_f1)| {
            progress.epochs.push(Epoch {
                epoch,
                dev_f1,
                ..Epoch::default()
            });
            progress.best().unwrap().epoch
        };
        (1..).zip(scores).map(&mut after).collect()
    }

    #[test]
    fn a_later_epoch_is_kept_if_it_is_within_the_tolerance_of_the_highest() {
        let scores = [0.0, 0.0, 80.0, 80.0, 79.4, 78.8, 81.0];
        assert_eq!(kept(0.0, &scores), [1, 2, 3, 3, 3, 3, 7]);
        assert_eq!(kept(1.0, &scores), [1, 2, 3, 4, 5, 5, 7]);
    }
}
