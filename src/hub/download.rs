//! Fetching a model's files into the Hub's usual cache.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};

use super::error::{Error, Result};

pub struct Remote {
    name: String,
    client: HFClientSync,
    is_offline: bool,
    /// That of the first file. The others come from the same, which also spares asking the Hub
    /// about those that are in the cache.
    commit: OnceCell<String>,
}

/// Passes the bytes that are done, and their total, to the thread that waits for them.
struct Relay(Sender<Option<(u64, u64)>>);

impl ProgressHandler for Relay {
    fn on_progress(&self, event: &ProgressEvent) {
        let bytes = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => files
                .first()
                .map(|file| (file.bytes_completed, file.total_bytes)),
            &ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => Some((bytes_completed, total_bytes)),
            _ => None,
        };
        if bytes.is_some() {
            _ = self.0.send(bytes);
        }
    }
}

fn failure(name: &str, error: HFError) -> Error {
    let cause = match error {
        HFError::LocalEntryNotFound { .. } => {
            "it is not in the cache, and HF_HUB_OFFLINE is set".into()
        }
        // The Hub answers alike for a model that is private and for one that is not there.
        HFError::EntryNotFound { .. }
        | HFError::RepoNotFound { .. }
        | HFError::AuthRequired { .. } => "the Hub shows no such model".into(),
        error => error.to_string(),
    };
    Error::Download {
        name: name.into(),
        cause,
    }
}

/// The cache keeps a commit's files in a folder of its name.
fn commit_of(file: &Path) -> Option<String> {
    Some(file.parent()?.file_name()?.to_str()?.into())
}

impl Remote {
    pub fn open(name: &str) -> Result<Remote> {
        let offline = std::env::var("HF_HUB_OFFLINE").unwrap_or_default();
        Ok(Remote {
            name: name.into(),
            client: HFClientSync::new().map_err(|error| failure(name, error))?,
            is_offline: ["1", "on", "yes", "true"].contains(&offline.to_lowercase().as_str()),
            commit: OnceCell::new(),
        })
    }

    /// `None` if the model has no such file. The first file that is asked for must be there.
    pub fn fetch(&self, file: &str, observe: &mut dyn FnMut(u64, u64)) -> Result<Option<PathBuf>> {
        let (owner, model) = hf_hub::split_id(&self.name);
        let repository = self.client.model(owner, model);
        let commit = self.commit.get().cloned();
        let is_offline = self.is_offline;
        let (sender, receiver) = mpsc::channel();
        let outcome = std::thread::scope(|scope| {
            let download = scope.spawn(move || {
                let outcome = repository
                    .download_file()
                    .filename(file)
                    .maybe_revision(commit)
                    .local_files_only(is_offline)
                    .progress(Relay(sender.clone()))
                    .send();
                _ = sender.send(None);
                outcome
            });
            while let Ok(Some((done, total))) = receiver.recv() {
                observe(done, total);
            }
            download
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        match outcome {
            Ok(path) => {
                if let Some(commit) = commit_of(&path) {
                    self.commit.get_or_init(|| commit);
                }
                Ok(Some(path))
            }
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. })
                if self.commit.get().is_some() =>
            {
                Ok(None)
            }
            Err(error) => Err(failure(&self.name, error)),
        }
    }
}
