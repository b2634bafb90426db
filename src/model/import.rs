//! Making a model of a token classifier that `transformers` has trained.

use std::path::Path;

use super::hashed::Key;
use super::lexicon::Lexicon;
use super::network::Network;
use super::settings::{Encoder, Output};
use super::transformer::{Transformer, outputs_first, pretrained_values};
use super::{Error, Model, Preset, Result, Settings, limits};
use crate::corpus::{InnerScheme, TagSet};
use crate::device::{Cpu, Device};
use crate::hub::{Fetched, PretrainedModel, Repository};
use crate::parameter::{Parameter, Role};

/// A tag that the classifier lacks scores this much less than another of its type, so it is never
/// chosen, but can be forced or learnt.
const HANDICAP: f32 = 10.0;

/// Where one of our tags gets its scores.
#[derive(Clone, Copy)]
struct Origin {
    class: usize,
    handicap: f32,
}

impl Model {
    /// The token classifier in a folder or on the Hub, on one CPU thread. A word takes the scores of
    /// its first piece. `observe` hears how downloads go.
    pub fn import(name: &Path, observe: &mut dyn FnMut(Fetched)) -> Result<Model> {
        let repository = Repository::open(name)?;
        let Some(labels) = repository.config.labels.clone() else {
            return Err(Error::NotTagger {
                name: name.display().to_string(),
                class: repository.config.class,
            });
        };
        let (tags, classes) = TagSet::of_classes(&labels)?;
        let device = Device::Cpu(Cpu::default());
        let sizes = repository.config.architecture;
        let mut settings = imported_settings(name, &tags);
        settings.encoder.layers = sizes.layers;
        let settings = settings.fitted(&sizes, &device)?;
        limits::check_tags(&settings, tags.len())?;

        let pretrained = repository.fetch(observe)?;
        let mut lexicon = Lexicon::new(&settings, Key::derive(0, std::iter::empty()))?;
        lexicon.pretrained.transformer =
            Some(Transformer::new(&pretrained, &settings, None)?.into());
        let origins = origins(&tags, &classes);
        let network = Network::new(&settings, &lexicon, tags.len());
        network.parameters.allocate(&device, |parameter| {
            let floats = match pretrained_values(&pretrained, parameter)? {
                Some(floats) => floats,
                None => classifier_values(&pretrained, parameter, &origins, labels.len())?,
            };
            Ok::<_, Error>(floats.into())
        })?;
        Ok(Model::assemble(
            settings.without_paths(),
            tags,
            lexicon,
            network,
            device,
        ))
    }
}

/// Each word takes its best tag whatever its neighbours have, as in `transformers`. Some
/// classifiers begin their entities with `I`, which a mask of legal transitions would forbid.
fn imported_settings(name: &Path, tags: &TagSet) -> Settings {
    let mut settings = Preset::for_encoders().settings();
    settings.words.case_size = 0;
    settings.characters.encoder = Encoder::None;
    settings.lstm.layers = 0;
    settings.lstm.dropout = settings.encoder.dropout;
    settings.encoder.name = name.into();
    settings.decoder.kind = Output::Softmax;
    settings.decoder.legal_only = false;
    settings.decoder.scheme = if tags.scheme().marks_ends() {
        InnerScheme::Bioes
    } else {
        InnerScheme::Bio
    };
    settings
}

/// `classes` has the tag of each of the classifier's scores.
fn origins(tags: &TagSet, classes: &[u32]) -> Vec<Origin> {
    let origin = |tag: u32| {
        let own = classes.iter().position(|&other| other == tag);
        let related = classes
            .iter()
            .position(|&other| tags.kind(other) == tags.kind(tag));
        Origin {
            class: own.or(related).unwrap_or(0),
            handicap: if own.is_some() { 0.0 } else { HANDICAP },
        }
    };
    (0..tags.len() as u32).map(origin).collect()
}

/// The weight or the bias of the layer that scores tags.
fn classifier_values(
    pretrained: &PretrainedModel,
    parameter: &Parameter,
    origins: &[Origin],
    classes: usize,
) -> Result<Vec<f32>> {
    let [inputs, _] = parameter.shape();
    let is_bias = parameter.role == Role::Bias;
    let name = if is_bias {
        "classifier.bias"
    } else {
        "classifier.weight"
    };
    let stored = outputs_first(&pretrained.weights, name, [inputs, classes], parameter.role)?;
    let mut floats = Vec::with_capacity(parameter.elements());
    for input in 0..inputs {
        for origin in origins {
            let handicap = if is_bias { origin.handicap } else { 0.0 };
            floats.push(stored[origin.class * inputs + input] - handicap);
        }
    }
    Ok(floats)
}
