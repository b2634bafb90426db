//! Pretrained transformers as the Hugging Face Hub keeps them, from there or from a folder. This
//! knows their files, and no tensors.

mod config;
#[cfg(feature = "hub")]
mod download;
mod error;
mod source;
mod tokenizer;
mod weights;

use std::path::Path;

pub use config::{Architecture, Config};
pub use error::{Error, Result};
pub use source::Fetched;
use source::Source;
pub use weights::{Stored, Weights};

/// All that a model is made from.
pub struct PretrainedModel {
    pub config: Config,
    /// As JSON, in the `tokenizers` crate's own format.
    pub tokenizer: String,
    pub weights: Weights,
}

/// A model that the engine can run. Only its configuration has been fetched.
pub struct Repository {
    source: Source,
    pub config: Config,
}

impl Repository {
    /// `name` is a folder, or else the name of a model on the Hub.
    pub fn open(name: &Path) -> Result<Repository> {
        let source = Source::open(name)?;
        let config = Config::read(&source)?;
        Ok(Repository { source, config })
    }

    /// `observe` hears how each download of weights goes.
    pub fn fetch(self, observe: &mut dyn FnMut(Fetched)) -> Result<PretrainedModel> {
        Ok(PretrainedModel {
            tokenizer: tokenizer::read(&self.source, self.config.family)?,
            weights: Weights::open(&self.source, self.config.family, observe)?,
            config: self.config,
        })
    }
}
