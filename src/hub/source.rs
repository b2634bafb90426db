//! Where a pretrained model's files come from.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

#[cfg(feature = "hub")]
use super::download::Remote;
use super::error::{Error, Result};

/// How far a download has come, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Fetched {
    pub done: u64,
    pub total: u64,
}

enum Place {
    Folder(PathBuf),
    #[cfg(feature = "hub")]
    Hub(Remote),
}

pub struct Source {
    /// As the user gave it.
    pub name: String,
    place: Place,
}

/// Whether this is `MODEL` or `OWNER/MODEL`. A mistyped path must not be sent to the Hub.
#[cfg(feature = "hub")]
fn may_be_on_hub(name: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|any| any.is_ascii_alphanumeric() || "-_.".contains(any))
    };
    name.splitn(2, '/').all(is_part) && !Path::new(name).exists()
}

impl Source {
    pub fn open(path: &Path) -> Result<Source> {
        let name = path.display().to_string();
        let place = match () {
            () if path.is_dir() => Place::Folder(path.into()),
            #[cfg(feature = "hub")]
            () if may_be_on_hub(&name) => Place::Hub(Remote::open(&name)?),
            () => return Err(Error::NoFolder { name }),
        };
        Ok(Source { name, place })
    }

    /// The place on this machine of one of the model's files, if it has that.
    #[cfg_attr(not(feature = "hub"), allow(unused_variables))]
    pub fn find(&self, file: &str, observe: &mut dyn FnMut(Fetched)) -> Result<Option<PathBuf>> {
        match &self.place {
            Place::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.exists())),
            #[cfg(feature = "hub")]
            Place::Hub(remote) => {
                remote.fetch(file, &mut |done, total| observe(Fetched { done, total }))
            }
        }
    }

    pub fn text(&self, file: &str) -> Result<Option<String>> {
        let read = |path: PathBuf| {
            std::fs::read_to_string(&path).map_err(|source| Error::Read { path, source })
        };
        self.find(file, &mut |_| {})?.map(read).transpose()
    }

    pub fn json<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let parse = |text: String| {
            serde_json::from_str(&text)
                .map_err(|error| self.damaged(format_args!("{file}: {error}")))
        };
        self.text(file)?.map(parse).transpose()
    }

    pub fn missing(&self, file: &'static str, help: &'static str) -> Error {
        Error::Missing {
            name: self.name.clone(),
            file,
            help,
        }
    }

    pub fn unsupported(&self, what: impl Display) -> Error {
        Error::Unsupported {
            name: self.name.clone(),
            what: what.to_string(),
        }
    }

    pub fn damaged(&self, cause: impl Display) -> Error {
        Error::Damaged {
            name: self.name.clone(),
            cause: cause.to_string(),
        }
    }
}
