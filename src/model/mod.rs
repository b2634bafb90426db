//! One model with many configurations: its settings, vocabularies, weights, network and file.

pub(crate) mod archive;
mod configure;
pub(crate) mod features;
mod head;
mod inputs;
mod lexicon;
pub mod limits;
mod network;
mod plan;
mod self_check;
pub mod settings;
mod spelling;
mod vocabulary;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::{Archive, Contents};
pub use configure::{PRESETS, Preset};
pub(crate) use head::Head;
use indexmap::IndexMap;
pub use inputs::{Example, Noise};
pub(crate) use inputs::{SentenceInputs, TokenInputs};
use lexicon::Lexicon;
pub(crate) use network::Network;
pub use network::Objective;
pub use self_check::{check_gpu, open_gpu};
use serde::{Deserialize, Serialize};
pub use settings::Settings;
pub use vocabulary::Vocabulary;

use crate::corpus::{self, Corpus, Place, TagSet};
use crate::device::{self, Batch, Cpu, Device, Tensor};

/// The model's name within the folder of a run.
pub const MODEL_FILE: &str = "model.safetensors";

/// Clones are cheap, and share their weights.
#[derive(Clone)]
pub struct Model {
    settings: Arc<Settings>,
    tags: Arc<TagSet>,
    lexicon: Arc<Lexicon>,
    weights: IndexMap<String, Tensor>,
    device: Device,
}

#[derive(Serialize, Deserialize)]
struct Description {
    settings: Settings,
    tags: TagSet,
}

impl Model {
    /// An untrained model for `corpus`, on one CPU thread.
    pub fn new(settings: &Settings, corpus: &Corpus) -> Result<Model> {
        settings.check()?;
        Model::build(settings, TagSet::new(corpus, settings.decoder.scheme), Lexicon::new(settings)?, corpus, None)
    }

    /// A copy with room for the words and tags of `corpus`, to be trained further under `settings`.
    pub fn grown(&self, settings: &Settings, corpus: &Corpus) -> Result<Model> {
        settings.check()?;
        let may_change = |key: &str| {
            key.starts_with("training.")
                || ["dropout", "variational", "hide_", "legal_only"].iter().any(|part| key.contains(part))
        };
        let mut pairs = self.settings.entries().into_iter().zip(settings.without_paths().entries());
        if let Some(((key, old), (_, new))) = pairs.find(|(old, new)| old != new && !may_change(&old.0)) {
            let help = "fine-tuning may change only [training], dropout and the hiding of words";
            return Err(Error::Setting(format!("the model to start from has {key} = {old}, not {new}\nhelp: {help}")));
        }
        let mut tags = TagSet::clone(&self.tags);
        tags.extend(corpus)?;
        Model::build(settings, tags, Lexicon::clone(&self.lexicon), corpus, Some(self))
    }

    fn build(
        settings: &Settings,
        tags: TagSet,
        mut lexicon: Lexicon,
        corpus: &Corpus,
        old: Option<&Model>,
    ) -> Result<Model> {
        if tags.kinds().is_empty() {
            return Err(Error::NoLabels);
        }
        limits::check_tags(settings, tags.len())?;
        corpus.sentences.iter().try_for_each(|sentence| limits::check_sentence(settings, sentence))?;
        lexicon.extend(settings, &corpus.sentences);
        let plan = plan::plan(settings, &lexicon, tags.len());
        limits::check_size(plan.iter().map(|weight| weight.shape[0] * weight.shape[1]).sum())?;
        let (device, mut weights) = (Device::Cpu(Cpu::default()), IndexMap::new());
        for weight in plan {
            let mut floats = weight.initial(settings.training.seed);
            if let Some(old) = old.map(|old| &old.weights[&weight.name]) {
                old.inspect(&Batch::default(), |values| weight.inherit(&mut floats, values, old.columns()))?;
            }
            weights.insert(weight.name, Tensor::from_floats(&device, weight.shape[1], &floats)?);
        }
        Ok(Model {
            settings: settings.without_paths().into(),
            tags: tags.into(),
            lexicon: lexicon.into(),
            weights,
            device,
        })
    }

    /// Reads a model file, or the model in the folder of a run, onto `device`.
    pub fn load(path: &Path, device: &Device) -> Result<Model> {
        let path = if path.is_dir() { &path.join(MODEL_FILE) } else { path };
        Archive::open(path, |archive| Model::read(archive, device))
    }

    /// `bytes` must be aligned to 4.
    pub fn from_bytes(bytes: &[u8], device: &Device) -> Result<Model> {
        Model::read(&Archive::parse("the model", bytes)?, device)
    }

    pub(crate) fn read(archive: &Archive, device: &Device) -> Result<Model> {
        let Description { settings, tags } = archive.json("description")?;
        settings
            .check()
            .and_then(|()| limits::check_tags(&settings, tags.len()))
            .map_err(|error| archive.damaged(error))?;
        let (lexicon, mut weights) = (Lexicon::load(archive, &settings)?, IndexMap::new());
        for weight in plan::plan(&settings, &lexicon, tags.len()) {
            let tensor = archive.matrix(device, &weight.name, weight.shape)?;
            weights.insert(weight.name, tensor);
        }
        Ok(Model {
            settings: settings.into(),
            tags: tags.into(),
            lexicon: lexicon.into(),
            weights,
            device: device.clone(),
        })
    }

    pub(crate) fn contents(&self) -> Contents {
        let mut contents = Contents::default();
        contents.add_json("description", &Description { settings: self.settings().clone(), tags: self.tags().clone() });
        self.lexicon.store(&mut contents);
        self.weights.iter().for_each(|(name, tensor)| contents.add_matrix(name, tensor));
        contents
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        self.contents().write(path)
    }

    fn with_weights(&self, device: &Device, place: impl Fn(&Tensor) -> device::Result<Tensor>) -> Result<Model> {
        let weights =
            self.weights.iter().map(|(name, tensor)| Ok((name.clone(), place(tensor)?))).collect::<Result<_>>()?;
        Ok(Model { weights, device: device.clone(), ..self.clone() })
    }

    /// This model on `device`. Its weights are shared if they are there already.
    pub fn to(&self, device: &Device) -> Result<Model> {
        self.with_weights(device, |tensor| tensor.to(device))
    }

    /// A model on `device` with weights of its own.
    pub fn copy_to(&self, device: &Device) -> Result<Model> {
        self.with_weights(device, |tensor| tensor.copy_to(device))
    }

    /// This model with other limits on the length of its training.
    pub(crate) fn lasting(mut self, epochs: usize, patience: usize) -> Model {
        let training = &mut Arc::make_mut(&mut self.settings).training;
        (training.epochs, training.patience) = (epochs, patience);
        self
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn tags(&self) -> &TagSet {
        &self.tags
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn weights(&self) -> &IndexMap<String, Tensor> {
        &self.weights
    }

    pub fn parameters(&self) -> usize {
        self.weights.values().map(|tensor| tensor.height() * tensor.columns()).sum()
    }

    pub(crate) fn features(&self) -> &features::Features {
        &self.lexicon.features
    }

    /// `[K + 1, K + 1]`: zero for a move that may be made, and minus infinity for one that may not.
    /// A softmax is trained with every move allowed.
    pub(crate) fn legal_moves(&self, is_training: bool) -> Vec<f32> {
        let decoder = &self.settings.decoder;
        let is_masked = decoder.legal_only && !(is_training && decoder.kind == settings::Output::Softmax);
        let tags = (0..self.tags.len() as u32).map(Some).chain([None]);
        let pairs = tags.clone().flat_map(|from| tags.clone().map(move |to| (from, to)));
        pairs
            .map(|(from, to)| if is_masked && !self.tags.may_follow(from, to) { f32::NEG_INFINITY } else { 0.0 })
            .collect()
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error("{0}")]
    Limit(String),
    #[error(
        "the training data has no entities or tags to learn\nhelp: `engine check` shows how it was read; --label-column picks another column"
    )]
    NoLabels,
    #[error(
        "{place}: the model reads column {column} besides the words, which this input does not have\nhelp: give files with the columns that it was trained on; a column of labels is never read as input"
    )]
    MissingColumn { place: Place, column: usize },
    #[error("{file}:{line}: {cause}")]
    List { file: String, line: usize, cause: String },
    #[error("cannot read {}", path.display())]
    Read { path: PathBuf, source: std::io::Error },
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
    #[error(
        "{file} is not a Nishan model, or is damaged: {cause}\nhelp: `engine train` writes {MODEL_FILE}; if this is a copy, copy it again"
    )]
    Damaged { file: String, cause: String },
    #[error("{file} has format {format}, but this release reads up to {}\nhelp: upgrade Nishan", archive::FORMAT)]
    Newer { file: String, format: u32 },
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
}
