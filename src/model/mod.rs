//! One model with many configurations: its settings, vocabularies, weights, network and file.

pub(crate) mod archive;
pub mod char_lm;
mod configure;
mod coverage;
mod example;
pub(crate) mod features;
mod format_1;
mod gpu;
mod hashed;
mod keeping;
pub(crate) mod layers;
mod lexicon;
pub mod limits;
mod network;
mod objective;
mod pretrained;
mod recorder;
mod renumbering;
pub mod settings;
mod targets;
mod text_profile;
mod vocabulary;
mod word_types;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use archive::{Archive, Contents};
use char_lm::Remembered;
pub(crate) use configure::flatten;
pub use configure::{PRESETS, Preset};
pub use coverage::Coverage;
pub use example::{Example, Noise};
pub use gpu::{SelfTest, check_gpu, open_gpu, store_tuning};
use hashed::Key;
use lexicon::Lexicon;
use network::Network;
pub use objective::Objective;
pub(crate) use recorder::Inputs;
use recorder::{Knowledge, Recorder};
pub(crate) use renumbering::Renumbering;
use serde::{Deserialize, Serialize};
pub use settings::Settings;
pub use text_profile::{TextProfile, scripts};
pub use vocabulary::Vocabulary;

use crate::corpus::{self, Corpus, Place, Sentence, TagSet};
use crate::device::{self, Batch, Cpu, Device};
use crate::parameter::{Names, Parameters};
use crate::tape::Tape;

/// The model's name within the folder of a run.
pub const MODEL_FILE: &str = "model.safetensors";

/// Clones are cheap, and share their weights.
#[derive(Clone)]
pub struct Model {
    settings: Arc<Settings>,
    tags: Arc<TagSet>,
    lexicon: Arc<Lexicon>,
    network: Arc<Network>,
    device: Device,
    calibration: Calibration,
    is_quantized: bool,
    /// In training, the contextual embeddings of the data.
    remembered: Option<Arc<Remembered>>,
}

/// How a trained model's scores are adjusted, as chosen on the dev set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Taken off the score of `O` at each token.
    pub outside_penalty: f32,
    /// Scores are divided by this to give probabilities. It changes no tag.
    pub temperature: f32,
}

impl Default for Calibration {
    fn default() -> Calibration {
        Calibration { outside_penalty: 0.0, temperature: 1.0 }
    }
}

#[derive(Serialize, Deserialize)]
struct Description {
    settings: Settings,
    tags: TagSet,
    calibration: Calibration,
    is_quantized: bool,
}

impl Model {
    /// An untrained model for `corpus`, on one CPU thread.
    pub fn new(settings: &Settings, corpus: &Corpus) -> Result<Model> {
        settings.check()?;
        let key = Key::derive(settings.training.seed, corpus.sentences.iter().flat_map(Sentence::words));
        let mut lexicon = Lexicon::new(settings, key)?;
        let vectors = pretrained::character_vectors(settings)?;
        vectors.iter().for_each(|(character, _)| _ = lexicon.characters.add(character));
        lexicon.text_profile.pretrained_characters = vectors.len();
        let model = Model::build(settings, TagSet::new(corpus, settings.decoder.scheme), lexicon, corpus, None)?;
        if let Some(table) = model.network.table_of(Names::Characters) {
            let floats: Vec<f32> = vectors.into_iter().flat_map(|(_, vector)| vector).collect();
            let mut table = table.write(&Batch::default());
            table[settings.characters.size..][..floats.len()].copy_from_slice(&floats);
        }
        Ok(model)
    }

    /// A copy that also has the words and tags of `corpus`, to be trained further under `settings`.
    pub fn grown(&self, settings: &Settings, corpus: &Corpus) -> Result<Model> {
        settings.check()?;
        let asked = settings.without_paths();
        let mut pairs = self.settings.fine_tuned_as(&asked).entries().into_iter().zip(asked.entries());
        if let Some(((key, old), (_, new))) = pairs.find(|(old, new)| old != new) {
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
        let network = Network::new(settings, &lexicon, tags.len());
        limits::check_size(network.parameters.elements())?;
        let device = Device::Cpu(Cpu::default());
        let renumbering = old.map(|old| Renumbering::between(&old.lexicon, &lexicon)).unwrap_or_default();
        // Weights start in their sorted places. Otherwise the seed would tell in which order their words came.
        network.parameters.allocate(&device, |parameter| {
            let mut floats = parameter.initial(settings.training.seed);
            if let Some(old) = old.and_then(|old| old.weights().get(&parameter.name)) {
                renumbering.carry_over(old, old.axes, parameter.axes, &mut floats)?;
            }
            Ok::<_, Error>(floats.into())
        })?;
        let description = Description {
            settings: settings.without_paths(),
            tags,
            calibration: Calibration::default(),
            is_quantized: false,
        };
        Ok(Model::assemble(description, lexicon, network, device))
    }

    fn assemble(description: Description, lexicon: Lexicon, network: Network, device: Device) -> Model {
        let Description { settings, tags, calibration, is_quantized } = description;
        let (settings, tags, lexicon) = (settings.into(), tags.into(), lexicon.into());
        Model { settings, tags, lexicon, network: network.into(), device, calibration, is_quantized, remembered: None }
    }

    /// Reads a model file, or the model in the folder of a run, onto `device`.
    pub fn load(path: &Path, device: &Device) -> Result<Model> {
        let path = if path.is_dir() { &path.join(MODEL_FILE) } else { path };
        Archive::open(path, |archive| Ok(Model::read(archive, device)?.0))
    }

    pub fn from_bytes(bytes: &[u8], device: &Device) -> Result<Model> {
        Ok(Model::read(&Archive::parse("the model", bytes)?, device)?.0)
    }

    /// The model, and how its weights were reordered if the file has an older format.
    pub(crate) fn read(archive: &Archive, device: &Device) -> Result<(Model, Option<Renumbering>)> {
        if !archive.has("description") {
            return Err(archive.other_kind("tagger", "`engine train`"));
        }
        let description: Description = archive.json("description")?;
        let Description { settings, tags, calibration, .. } = &description;
        settings
            .check()
            .and_then(|()| limits::check_tags(settings, tags.len()))
            .map_err(|error| archive.damaged(error))?;
        if !(0.0..=100.0).contains(&calibration.outside_penalty) || !(0.01..=100.0).contains(&calibration.temperature) {
            return Err(archive.damaged("its calibration is out of range"));
        }
        let load = if archive.format() == 1 { format_1::lexicon } else { Lexicon::load };
        let mut lexicon = load(archive, settings)?;
        let network = Network::new(settings, &lexicon, tags.len());
        archive.load(&network.parameters, device)?;
        let renumbering = (archive.format() == 1).then(|| {
            let unsorted = lexicon.clone();
            lexicon.sort();
            Renumbering::between(&unsorted, &lexicon)
        });
        renumbering.iter().try_for_each(|renumbering| renumbering.reorder_all(&network.parameters))?;
        Ok((Model::assemble(description, lexicon, network, device.clone()), renumbering))
    }

    pub(crate) fn contents(&self) -> Result<Contents<'_>> {
        let (mut contents, Model { calibration, is_quantized, .. }) = (Contents::default(), self);
        let (settings, tags) = (self.settings().clone(), self.tags().clone());
        contents.add_json(
            "description",
            &Description { settings, tags, calibration: *calibration, is_quantized: *is_quantized },
        );
        self.lexicon.store(&mut contents);
        contents.add_parameters(self.weights());
        if self.is_quantized {
            contents.round()?;
        }
        Ok(contents)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        self.contents()?.write(path)
    }

    /// What [`Model::save`] would write.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.contents()?.write_to(&mut bytes).map_err(|source| Error::Write { path: "the model".into(), source })?;
        Ok(bytes)
    }

    /// This model with its weights rounded to 8 bits. Its file is a quarter of the size, and a CPU tags with integers.
    pub fn quantized(&self) -> Result<Model> {
        Model::from_bytes(&Model { is_quantized: true, ..self.clone() }.to_bytes()?, &self.device)
    }

    pub fn is_quantized(&self) -> bool {
        self.is_quantized
    }

    pub fn calibration(&self) -> Calibration {
        self.calibration
    }

    pub fn calibrated(&self, calibration: Calibration) -> Model {
        Model { calibration, ..self.clone() }
    }

    /// Computes the contextual embeddings of `sentences`, if the model uses any, and keeps them in a file in `folder`.
    pub(crate) fn remember<'a>(&mut self, sentences: impl Iterator<Item = &'a Sentence>, folder: &Path) -> Result<()> {
        if let Some(char_lm) = &self.lexicon.pretrained.char_lm {
            let views: Vec<_> = sentences.map(|sentence| self.settings.view(sentence)).collect();
            let views: Vec<&Sentence> = views.iter().map(|view| &**view).collect();
            self.remembered = Some(Remembered::new(char_lm, &self.device, &views, folder)?.into());
        }
        Ok(())
    }

    /// How many scores the network gives each token.
    pub fn scores_a_token(&self) -> usize {
        let has_tables = self.settings.decoder.transitions == settings::TransitionKind::Token;
        self.tags.len() * if has_tables { self.tags.len() + 1 } else { 1 }
    }

    pub fn has_char_lm(&self) -> bool {
        self.lexicon.pretrained.char_lm.is_some()
    }

    pub fn text_profile(&self) -> &TextProfile {
        &self.lexicon.text_profile
    }

    /// Whether `word` was a token of the training data.
    pub fn knows(&self, word: &str) -> bool {
        let word = self.settings.words.arabic.apply(word);
        self.lexicon.words.find(&self.settings.word_key(&word)).is_some() || self.features().knows(&word)
    }

    /// This model on `device`. Its weights are shared if they are there already.
    pub fn to(&self, device: &Device) -> Result<Model> {
        if self.weights().tensors().all(|tensor| tensor.is_on(device)) {
            return Ok(Model { device: device.clone(), ..self.clone() });
        }
        self.copy_to(device)
    }

    /// A model on `device` with weights of its own.
    pub fn copy_to(&self, device: &Device) -> Result<Model> {
        let network = Network::new(&self.settings, &self.lexicon, self.tags.len());
        network.parameters.allocate_as(device, self.weights())?;
        Ok(Model { network: network.into(), device: device.clone(), ..self.clone() })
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

    pub fn weights(&self) -> &Parameters {
        &self.network.parameters
    }

    /// How many numbers the weights have in all.
    pub fn parameters(&self) -> usize {
        self.weights().elements()
    }

    pub(crate) fn network(&self) -> &Network {
        &self.network
    }

    /// For recording this model's layers on `tape`.
    pub(crate) fn recorder<'a>(&self, tape: &'a mut Tape) -> Recorder<'a> {
        let knowledge = Knowledge {
            settings: self.settings.clone(),
            lexicon: self.lexicon.clone(),
            remembered: self.remembered.clone(),
        };
        Recorder::new(tape, knowledge)
    }

    pub(crate) fn features(&self) -> &features::Features {
        &self.lexicon.features
    }

    /// `[K + 1, K + 1]`: minus infinity for a transition that may not be made; otherwise zero, less the penalty on `O`.
    /// A softmax is trained with every transition allowed.
    pub(crate) fn legal_transitions(&self, is_training: bool) -> Vec<f32> {
        let decoder = &self.settings.decoder;
        let is_masked = decoder.legal_only && !(is_training && decoder.kind == settings::Output::Softmax);
        let tags = (0..self.tags.len() as u32).map(Some).chain([None]);
        let pairs = tags.clone().flat_map(|from| tags.clone().map(move |to| (from, to)));
        let score = |(from, to)| match to {
            _ if is_masked && !self.tags.may_follow(from, to) => f32::NEG_INFINITY,
            Some(0) => -self.calibration.outside_penalty,
            _ => 0.0,
        };
        pairs.map(score).collect()
    }
}

impl Error {
    pub fn is_out_of_gpu_memory(&self) -> bool {
        matches!(self, Error::Device(device::Error::OutOfMemory(_)))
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
    #[error("{file} is not a {wanted}\nhelp: {maker} writes one")]
    OtherKind { file: String, wanted: &'static str, maker: &'static str },
    #[error(transparent)]
    Vectors(#[from] crate::vectors::ReadError),
    #[error(transparent)]
    Scratch(#[from] crate::spool::Error),
    #[error(transparent)]
    Corpus(#[from] corpus::Error),
    #[error(transparent)]
    Device(#[from] device::Error),
}
