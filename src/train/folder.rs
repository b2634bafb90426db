//! The folder of a run: who may write to it, and its settings, log and picture.
//!
//! Its files belong to one run at every moment. A run that replaces another writes to [`STARTING`]
//! until it has a model and a checkpoint, so the old run stays whole for as long as there is
//! nothing to take its place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::files::{TEMPORARY_PREFIX, copy_access, write_atomically};
use crate::model::{self, MODEL_FILE, Settings};
use crate::plot::{self, Axis, Panel, Series};

pub const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
const SETTINGS_FILE: &str = "settings.toml";
const LOG_FILE: &str = "log.jsonl";
const CURVE_FILE: &str = "curve.svg";
const LOCK_FILE: &str = ".lock";
/// The files of a run, in the order in which they are moved into place.
const RUN_FILES: [&str; 5] = [
    MODEL_FILE,
    LOG_FILE,
    CURVE_FILE,
    CHECKPOINT_FILE,
    SETTINGS_FILE,
];
/// A folder within the run's, which is there until the run has both a model and a checkpoint.
const STARTING: &str = ".starting";
/// In that folder: the fingerprint of the run's data, which a checkpoint holds from then on.
const FINGERPRINT_FILE: &str = "fingerprint";

/// A line of the log. Scores are percentages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Epoch {
    pub epoch: usize,
    pub loss: f64,
    pub train_accuracy: f64,
    pub dev_precision: f64,
    pub dev_recall: f64,
    pub dev_f1: f64,
    pub train_seconds: f64,
    pub train_tokens_per_s: f64,
}

/// What to do about a run that is already in the folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    #[default]
    Refuse,
    Resume,
    Overwrite,
}

impl Existing {
    pub fn from_flags(resume: bool, overwrite: bool) -> Existing {
        match (resume, overwrite) {
            (true, _) => Existing::Resume,
            (_, true) => Existing::Overwrite,
            _ => Existing::Refuse,
        }
    }
}

pub struct Folder {
    path: PathBuf,
    /// Whether the folder still holds the run that this one replaces.
    is_replacing: AtomicBool,
    /// The system releases this lock however the process ends.
    _lock: File,
}

/// Whether a run has begun to replace the one in `folder`, and has stopped before it could.
fn has_replacement(folder: &Path) -> bool {
    folder.join(STARTING).join(SETTINGS_FILE).exists()
}

/// The settings that the latest run in `folder` was started with, if there is one.
pub fn stored_settings(folder: &Path) -> Result<Option<Settings>> {
    let path = if has_replacement(folder) {
        folder.join(STARTING)
    } else {
        folder.into()
    }
    .join(SETTINGS_FILE);
    let document = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        document => document.map_err(|source| model::Error::Read { path, source })?,
    };
    let mut settings = Settings::default();
    settings.apply_toml(&document)?;
    Ok(Some(settings))
}

impl Folder {
    pub fn claim(path: &Path, existing: Existing) -> Result<Folder> {
        let failed = |source| Error::Write {
            path: path.into(),
            source,
        };
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::create(path.join(LOCK_FILE)).map_err(failed)?;
        // Some network file systems have no locks. A run is still allowed there.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::Busy(path.into()));
        }
        let is_occupied = RUN_FILES.iter().any(|name| path.join(name).exists());
        let is_replacing = match existing {
            Existing::Refuse if is_occupied => return Err(Error::Occupied(path.into())),
            Existing::Resume => has_replacement(path),
            _ => is_occupied,
        };
        Ok(Folder {
            path: path.into(),
            is_replacing: is_replacing.into(),
            _lock: lock,
        })
    }

    /// Where this run has its file of that name for now.
    pub fn path(&self, name: &str) -> PathBuf {
        if self.is_replacing.load(Ordering::SeqCst) {
            self.starting().join(name)
        } else {
            self.path.join(name)
        }
    }

    fn starting(&self) -> PathBuf {
        self.path.join(STARTING)
    }

    pub fn cannot_resume(&self, cause: impl Into<String>) -> Error {
        let mut cause = cause.into();
        if self.is_replacing.load(Ordering::SeqCst) {
            let starting = self.starting();
            cause += &format!(
                " (this is the unfinished run in {}; remove that to resume the older one)",
                starting.display()
            );
        }
        Error::CannotResume {
            folder: self.path.clone(),
            cause,
        }
    }

    /// Checks that `asked` continues a run that had the settings `stored`.
    pub fn check_same(&self, stored: &Settings, asked: &Settings) -> Result<()> {
        let pairs = stored
            .without_paths()
            .entries()
            .into_iter()
            .zip(asked.without_paths().entries());
        let mut pairs = pairs
            .filter(|(old, _)| !matches!(old.0.as_str(), "training.epochs" | "training.patience"));
        match pairs.find(|(old, new)| old != new) {
            Some(((key, old), (_, new))) => {
                Err(self.cannot_resume(format!("it has {key} = {old}, not {new}")))
            }
            None => Ok(()),
        }
    }

    /// Checks that the data with the fingerprint `asked` is that of the run.
    pub fn check_same_data(&self, stored: u32, asked: u32) -> Result<()> {
        if stored == asked {
            Ok(())
        } else {
            Err(self.cannot_resume("its training or dev data were different"))
        }
    }

    /// With no checkpoint, resuming starts again. That may replace a model only if the same run, on
    /// the same data, stopped between saving it and saving its first checkpoint.
    pub fn check_restart(&self, asked: &Settings, data: u32) -> Result<()> {
        let fingerprint = fs::read_to_string(self.starting().join(FINGERPRINT_FILE));
        match fingerprint.ok().and_then(|text| text.parse().ok()) {
            Some(stored) => self.check_same_data(stored, data)?,
            None if self.path(MODEL_FILE).exists() || self.path(LOG_FILE).exists() => {
                return Err(self.cannot_resume(format!("it has no {CHECKPOINT_FILE}")));
            }
            None => {}
        }
        stored_settings(&self.path)?.map_or(Ok(()), |stored| self.check_same(&stored, asked))
    }

    /// Clears away what a killed run left, and writes the settings. `data` is the fingerprint of a
    /// run that starts from its first step.
    pub fn begin(&self, settings: &Settings, data: Option<u32>) -> Result<()> {
        self.clear(data.is_some()).map_err(|source| Error::Write {
            path: self.path.clone(),
            source,
        })?;
        self.write(SETTINGS_FILE, &settings.to_toml())?;
        data.map_or(Ok(()), |data| {
            write_text(self.starting().join(FINGERPRINT_FILE), &data.to_string())
        })
    }

    fn clear(&self, is_new: bool) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(TEMPORARY_PREFIX)
            {
                fs::remove_file(entry.path())?;
            } else if is_new && entry.file_name() == STARTING {
                fs::remove_dir_all(entry.path())?;
            }
        }
        if !is_new {
            return Ok(());
        }
        #[cfg_attr(not(unix), allow(unused_mut))]
        let mut builder = fs::DirBuilder::new();
        // The files that are to be replaced may be private.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(self.starting())
    }

    /// Once the run has a model, lets it take the place of any that it replaces. Call this after a
    /// save, not during one.
    pub fn settle(&self) -> Result<()> {
        if !self.starting().exists() || !self.path(MODEL_FILE).exists() {
            return Ok(());
        }
        let failed = |source| Error::Write {
            path: self.path.clone(),
            source,
        };
        if self.is_replacing.load(Ordering::SeqCst) {
            self.replace_old_run().map_err(failed)?;
            self.is_replacing.store(false, Ordering::SeqCst);
        }
        fs::remove_dir_all(self.starting()).map_err(failed)
    }

    /// All that describes the old model goes first. Then one step swaps the models, and the new
    /// files follow.
    fn replace_old_run(&self) -> io::Result<()> {
        for name in RUN_FILES {
            let Ok(old) = self.path.join(name).metadata() else {
                continue;
            };
            if self.path(name).exists() {
                copy_access(&old, &self.path(name))?;
            }
            if name != MODEL_FILE {
                fs::remove_file(self.path.join(name))?;
            }
        }
        let mut written = RUN_FILES
            .into_iter()
            .filter(|name| self.path(name).exists());
        written.try_for_each(|name| fs::rename(self.path(name), self.path.join(name)))
    }

    pub fn write_log(&self, epochs: &[Epoch]) -> Result<()> {
        if epochs.is_empty() {
            return Ok(());
        }
        let lines: String = epochs
            .iter()
            .map(|epoch| serde_json::to_string(epoch).expect("a record is plain data") + "\n")
            .collect();
        self.write(LOG_FILE, &lines)?;
        let panel = |title: &str, measure: fn(&Epoch) -> f64| {
            let points = epochs
                .iter()
                .map(|epoch| (epoch.epoch as f64, measure(epoch)))
                .collect();
            Panel {
                title: title.into(),
                x: Axis::Counts("Epoch"),
                series: vec![Series {
                    name: String::new(),
                    points,
                }],
            }
        };
        let panels = [
            panel("Loss", |epoch| epoch.loss),
            panel("Training accuracy (%)", |epoch| epoch.train_accuracy),
            panel("Dev F1 (%)", |epoch| epoch.dev_f1),
        ];
        self.write(CURVE_FILE, &plot::draw(&panels, (360, 320)))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        write_text(self.path(name), text)
    }
}

fn write_text(path: PathBuf, text: &str) -> Result<()> {
    write_atomically(&path, |out| out.write_all(text.as_bytes()))
        .map_err(|source| Error::Write { path, source })
}
