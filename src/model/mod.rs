//! One model with many configurations: its settings, vocabularies, weights, network and file.

pub(crate) mod archive;
mod build;
pub mod char_lm;
mod configure;
mod coverage;
mod error;
mod example;
pub(crate) mod features;
mod file;
mod fitting;
mod format_1;
mod gpu;
mod hashed;
mod import;
mod keeping;
pub(crate) mod layers;
mod lexicon;
pub mod limits;
mod network;
mod objective;
mod piece_table;
mod pretrained;
mod recorder;
mod remembered;
mod renumbering;
pub mod settings;
mod targets;
mod text_profile;
pub(crate) mod transformer;
mod vocabulary;
mod word_types;

use std::path::Path;
use std::sync::Arc;

use char_lm::CharLmRunner;
pub(crate) use configure::flatten;
pub use configure::{PRESETS, Preset};
pub use coverage::Coverage;
pub use error::{Error, Result};
pub use example::{Example, Noise};
pub use gpu::{SelfTest, check_gpu, open_gpu, store_tuning};
use lexicon::Lexicon;
use network::Network;
pub use objective::Objective;
pub(crate) use recorder::Inputs;
use recorder::{Knowledge, Recorder};
use remembered::Remembered;
pub(crate) use renumbering::Renumbering;
use serde::{Deserialize, Serialize};
pub use settings::Settings;
pub use text_profile::{TextProfile, scripts};
use transformer::{FrozenRunner, Transformer};
pub use vocabulary::Vocabulary;

use crate::corpus::{Sentence, TagSet};
use crate::device::Device;
use crate::parameter::Parameters;
use crate::tape::Tape;

/// Of the files of models and checkpoints. Raise it, with a migration, when what an older release
/// wrote would otherwise be misread.
const FORMAT: u32 = 2;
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
    /// In training, what its frozen parts make of the data.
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
        Calibration {
            outside_penalty: 0.0,
            temperature: 1.0,
        }
    }
}

impl Model {
    fn assemble(
        settings: Settings,
        tags: TagSet,
        lexicon: Lexicon,
        network: Network,
        device: Device,
    ) -> Model {
        Model {
            settings: settings.into(),
            tags: tags.into(),
            lexicon: lexicon.into(),
            network: network.into(),
            device,
            calibration: Calibration::default(),
            is_quantized: false,
            remembered: None,
        }
    }

    pub fn is_quantized(&self) -> bool {
        self.is_quantized
    }

    pub fn calibration(&self) -> Calibration {
        self.calibration
    }

    pub fn calibrated(&self, calibration: Calibration) -> Model {
        Model {
            calibration,
            ..self.clone()
        }
    }

    /// Runs the character language model or the encoder's frozen layers on `sentences`, if the model
    /// has either, and keeps the results in a file in `folder`.
    pub(crate) fn remember<'a>(
        &mut self,
        sentences: impl Iterator<Item = &'a Sentence>,
        folder: &Path,
    ) -> Result<()> {
        let pretrained = &self.lexicon.pretrained;
        let transformer = self
            .transformer()
            .filter(|_| self.settings.encoder.frozen() > 0);
        if pretrained.char_lm.is_none() && transformer.is_none() {
            return Ok(());
        }
        let views: Vec<_> = sentences
            .map(|sentence| self.settings.view(sentence))
            .collect();
        let views: Vec<&Sentence> = views.iter().map(|view| &**view).collect();
        let remembered = Remembered::new(&views, folder, |sentences, take| {
            if let Some(char_lm) = &pretrained.char_lm {
                CharLmRunner::new(char_lm, &self.device)?.embed(char_lm, sentences, take)?;
            }
            if let Some(transformer) = transformer {
                FrozenRunner::new(transformer, &self.device)?.run(transformer, sentences, take)?;
            }
            Ok(())
        })?;
        self.remembered = Some(remembered.into());
        Ok(())
    }

    /// This model as it would be read from its file.
    pub(crate) fn forgetting(self) -> Model {
        Model {
            remembered: None,
            ..self
        }
    }

    pub(crate) fn transformer(&self) -> Option<&Transformer> {
        self.lexicon.pretrained.transformer.as_deref()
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
        self.lexicon
            .words
            .find(&self.settings.word_key(&word))
            .is_some()
            || self.features().knows(&word)
    }

    /// This model on `device`. Its weights are shared if they are there already.
    pub fn to(&self, device: &Device) -> Result<Model> {
        if self.weights().tensors().all(|tensor| tensor.is_on(device)) {
            return Ok(Model {
                device: device.clone(),
                ..self.clone()
            });
        }
        self.copy_to(device)
    }

    /// A model on `device` with weights of its own.
    pub fn copy_to(&self, device: &Device) -> Result<Model> {
        let network = Network::new(&self.settings, &self.lexicon, self.tags.len());
        network.parameters.allocate_as(device, self.weights())?;
        Ok(Model {
            network: network.into(),
            device: device.clone(),
            ..self.clone()
        })
    }

    /// This model with other limits on the length of its training.
    pub(crate) fn lasting(mut self, epochs: usize, patience: usize) -> Model {
        let training = &mut Arc::make_mut(&mut self.settings).training;
        training.epochs = epochs;
        training.patience = patience;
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

    /// `[K + 1, K + 1]`: minus infinity for a transition that may not be made; otherwise zero, less
    /// the penalty on `O`. A softmax is trained with every transition allowed.
    pub(crate) fn legal_transitions(&self, is_training: bool) -> Vec<f32> {
        let decoder = &self.settings.decoder;
        let is_masked =
            decoder.legal_only && !(is_training && decoder.kind == settings::Output::Softmax);
        let tags = (0..self.tags.len() as u32).map(Some).chain([None]);
        let pairs = tags
            .clone()
            .flat_map(|from| tags.clone().map(move |to| (from, to)));
        let score = |(from, to)| match to {
            _ if is_masked && !self.tags.may_follow(from, to) => f32::NEG_INFINITY,
            Some(0) => -self.calibration.outside_penalty,
            _ => 0.0,
        };
        pairs.map(score).collect()
    }
}
