//! The folder of a run: who may write to it, and its settings, log and picture.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Epoch, Error, Result};
use crate::files::{TEMPORARY_PREFIX, write_atomically};
use crate::model::{self, MODEL_FILE, Settings};
use crate::plot::{self, Axis, Panel, Series};

pub const CHECKPOINT_FILE: &str = "checkpoint.safetensors";
const SETTINGS_FILE: &str = "settings.toml";
const LOG_FILE: &str = "log.jsonl";
const CURVE_FILE: &str = "curve.svg";
const LOCK_FILE: &str = ".lock";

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
    /// The system releases this lock however the process ends.
    _lock: File,
}

/// The settings that the run in `folder` was started with, if there is one.
pub fn stored_settings(folder: &Path) -> Result<Option<Settings>> {
    let path = folder.join(SETTINGS_FILE);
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
        let failed = |source| Error::Write { path: path.into(), source };
        let is_occupied = || {
            [MODEL_FILE, CHECKPOINT_FILE, SETTINGS_FILE, LOG_FILE, CURVE_FILE]
                .iter()
                .any(|name| path.join(name).exists())
        };
        fs::create_dir_all(path).map_err(failed)?;
        let lock = File::create(path.join(LOCK_FILE)).map_err(failed)?;
        // Some network file systems have no locks. A run is still allowed there.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::Busy(path.into()));
        }
        if existing == Existing::Refuse && is_occupied() {
            return Err(Error::Occupied(path.into()));
        }
        Ok(Folder { path: path.into(), _lock: lock })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn cannot_resume(&self, cause: impl Into<String>) -> Error {
        Error::CannotResume { folder: self.path.clone(), cause: cause.into() }
    }

    /// Checks that `asked` continues a run that had the settings `stored`.
    pub fn check_same(&self, stored: &Settings, asked: &Settings) -> Result<()> {
        let pairs = stored.without_paths().entries().into_iter().zip(asked.without_paths().entries());
        let mut pairs = pairs.filter(|(old, _)| !matches!(old.0.as_str(), "training.epochs" | "training.patience"));
        match pairs.find(|(old, new)| old != new) {
            Some(((key, old), (_, new))) => Err(self.cannot_resume(format!("it has {key} = {old}, not {new}"))),
            None => Ok(()),
        }
    }

    /// With no checkpoint, resuming starts again. That may only replace what the same run has written: at most the
    /// results of its first epoch, which are saved just before the checkpoint.
    pub fn check_restart(&self, asked: &Settings) -> Result<()> {
        let stored = stored_settings(&self.path)?;
        let logged = fs::read_to_string(self.path(LOG_FILE)).map_or(0, |log| log.lines().count());
        if logged > 1 || (stored.is_none() && self.path(MODEL_FILE).exists()) {
            return Err(self.cannot_resume(format!("it has no {CHECKPOINT_FILE}")));
        }
        stored.map_or(Ok(()), |stored| self.check_same(&stored, asked))
    }

    /// Clears away what a killed or replaced run left, except its model, which stays until there is a new one.
    pub fn begin(&self, settings: &Settings, is_new: bool) -> Result<()> {
        let failed = |source| Error::Write { path: self.path.clone(), source };
        for entry in fs::read_dir(&self.path).map_err(failed)? {
            let name = entry.map_err(failed)?.file_name().to_string_lossy().into_owned();
            if name.starts_with(TEMPORARY_PREFIX)
                || (is_new && [CHECKPOINT_FILE, LOG_FILE, CURVE_FILE].contains(&name.as_str()))
            {
                fs::remove_file(self.path(&name)).map_err(failed)?;
            }
        }
        self.write(SETTINGS_FILE, &settings.to_toml())
    }

    pub fn write_log(&self, epochs: &[Epoch]) -> Result<()> {
        if epochs.is_empty() {
            return Ok(());
        }
        let lines: String =
            epochs.iter().map(|epoch| serde_json::to_string(epoch).expect("a record is plain data") + "\n").collect();
        self.write(LOG_FILE, &lines)?;
        let panel = |title: &str, measure: fn(&Epoch) -> f64| {
            let points = epochs.iter().map(|epoch| (epoch.epoch as f64, measure(epoch))).collect();
            Panel {
                title: title.into(),
                x: Axis::Counts("Epoch"),
                series: vec![Series { name: String::new(), points }],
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
        let path = self.path(name);
        write_atomically(&path, |out| out.write_all(text.as_bytes())).map_err(|source| Error::Write { path, source })
    }
}
