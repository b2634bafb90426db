//! Making a model for a corpus: from nothing, or from another that is to learn more.

use super::hashed::Key;
use super::lexicon::Lexicon;
use super::network::Network;
use super::renumbering::Renumbering;
use super::settings::named;
use super::transformer::{Transformer, pretrained_values};
use super::{Error, Model, Result, Settings, limits, pretrained};
use crate::corpus::{Corpus, Sentence, TagSet};
use crate::device::{Batch, Cpu, Device};
use crate::hub::{PretrainedModel, Repository};
use crate::parameter::Names;

/// Where a new model's weights get their values, if not by chance.
#[derive(Clone, Copy)]
enum Start<'a> {
    Nothing,
    Encoder(&'a PretrainedModel),
    Model(&'a Model),
}

impl Model {
    /// An untrained model for `corpus`, on one CPU thread.
    pub fn new(settings: &Settings, corpus: &Corpus) -> Result<Model> {
        settings.check()?;
        let Some(name) = named(&settings.encoder.name) else {
            return Model::starting_from(None, settings, corpus);
        };
        let repository = Repository::open(name)?;
        let device = Device::Cpu(Cpu::default());
        let mut settings = settings.fitted(&repository.config.architecture, &device)?;
        settings.fit_epochs(corpus.sentences.len());
        Model::starting_from(Some(&repository.fetch(&mut |_| {})?), &settings, corpus)
    }

    /// As [`Model::new`], with the encoder that the settings name and are [fitted](Settings::fitted) to.
    pub(crate) fn starting_from(
        encoder: Option<&PretrainedModel>,
        settings: &Settings,
        corpus: &Corpus,
    ) -> Result<Model> {
        settings.check()?;
        let key = Key::derive(
            settings.training.seed,
            corpus.sentences.iter().flat_map(Sentence::words),
        );
        let mut lexicon = Lexicon::new(settings, key)?;
        let vectors = pretrained::character_vectors(settings)?;
        vectors
            .iter()
            .for_each(|(character, _)| _ = lexicon.characters.add(character));
        lexicon.text_profile.pretrained_characters = vectors.len();
        let model = Model::build(
            settings,
            TagSet::new(corpus, settings.decoder.scheme),
            lexicon,
            corpus,
            encoder.map_or(Start::Nothing, Start::Encoder),
        )?;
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
        let mut pairs = self
            .settings
            .fine_tuned_as(&asked)
            .entries()
            .into_iter()
            .zip(asked.entries());
        if let Some(((key, old), (_, new))) = pairs.find(|(old, new)| old != new) {
            let help = "fine-tuning may change only [training], the encoder's rates, dropout and the hiding of words";
            return Err(Error::Setting(format!(
                "the model to start from has {key} = {old}, not {new}\nhelp: {help}"
            )));
        }
        let mut tags = TagSet::clone(&self.tags);
        tags.extend(corpus)?;
        Model::build(
            settings,
            tags,
            Lexicon::clone(&self.lexicon),
            corpus,
            Start::Model(self),
        )
    }

    fn build(
        settings: &Settings,
        tags: TagSet,
        mut lexicon: Lexicon,
        corpus: &Corpus,
        start: Start,
    ) -> Result<Model> {
        if tags.kinds().is_empty() {
            return Err(Error::NoLabels);
        }
        limits::check_tags(settings, tags.len())?;
        corpus
            .sentences
            .iter()
            .try_for_each(|sentence| limits::check_sentence(settings, sentence))?;
        lexicon.extend(settings, &corpus.sentences);
        if let Start::Encoder(encoder) = start {
            let joiner = lexicon.text_profile.joiner;
            lexicon.pretrained.transformer =
                Some(Transformer::new(encoder, settings, joiner)?.into());
        }
        let network = Network::new(settings, &lexicon, tags.len());
        limits::check_size(network.parameters.elements())?;
        let device = Device::Cpu(Cpu::default());
        let old = if let Start::Model(old) = start {
            Some(old)
        } else {
            None
        };
        let renumbering = old
            .map(|old| Renumbering::between(&old.lexicon, &lexicon))
            .unwrap_or_default();
        // Weights start in their sorted places. Otherwise the seed would tell in which order their
        // words came.
        network.parameters.allocate(&device, |parameter| {
            if let Start::Encoder(encoder) = start
                && let Some(floats) = pretrained_values(encoder, parameter)?
            {
                return Ok(floats.into());
            }
            let mut floats = parameter.initial(settings.training.seed);
            if let Some(old) = old.and_then(|old| old.weights().get(&parameter.name)) {
                renumbering.carry_over(old, old.axes, parameter.axes, &mut floats)?;
            }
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
