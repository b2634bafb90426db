//! The migration from format 1, which lists its words, features and lists as text, in the order in
//! which they came.

use super::Result;
use super::archive::Archive;
use super::features::{Clusters, Features, Gazetteer};
use super::hashed::{HashedVocabulary, Key};
use super::lexicon::Lexicon;
use super::pretrained::{Pretrained, WordVectors};
use super::settings::Settings;

/// The lexicon with its names hashed. Whatever numbers a weight is still in the order of the file.
pub(super) fn lexicon(archive: &Archive, settings: &Settings) -> Result<Lexicon> {
    let words = archive.vocabulary("vocabulary.words")?;
    let attributes = archive.vocabulary("vocabulary.features")?;
    let key = Key::derive(
        settings.training.seed,
        words.iter().chain(attributes.iter()),
    );
    let hashed = |name: &str| {
        Ok(HashedVocabulary::of_names(
            key,
            archive.vocabulary(name)?.iter(),
        ))
    };

    let mut gazetteers = Vec::new();
    for number in 0..settings.features.gazetteers.len() {
        gazetteers.push(Gazetteer::new(
            key,
            archive.vocabulary(&format!("gazetteer.{number}"))?.iter(),
        ));
    }
    let mut clusters = Vec::new();
    for number in 0..settings.features.clusters.len() {
        let lines = archive.vocabulary(&format!("clusters.{number}"))?;
        let pairs: Option<Vec<_>> = lines.iter().map(|line| line.split_once('\t')).collect();
        let pairs = pairs.ok_or_else(|| archive.damaged("its clusters are not paths and words"))?;
        clusters.push(Clusters::new(key, pairs.into_iter()));
    }
    let mut features = Features::new(key, &settings.features, gazetteers, clusters);
    attributes
        .iter()
        .for_each(|attribute| features.add(attribute));

    let columns = 0..settings.embedded_columns().len();
    let vectors =
        || WordVectors::load(archive, hashed("vocabulary.pretrained")?).map(WordVectors::sorted);
    Ok(Lexicon {
        words: HashedVocabulary::of_names(key, words.iter()),
        characters: archive.vocabulary("vocabulary.characters")?,
        columns: columns
            .map(|number| hashed(&format!("vocabulary.column.{number}")))
            .collect::<Result<_>>()?,
        predicted: hashed("vocabulary.predicted")?,
        features,
        pretrained: Pretrained::load(archive, settings, vectors)?,
        text_profile: archive.json("habits")?,
    })
}
