//! A model in its file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::archive::{Archive, Contents};
use super::lexicon::Lexicon;
use super::network::Network;
use super::renumbering::Renumbering;
use super::{Calibration, Error, MODEL_FILE, Model, Result, Settings, format_1, limits};
use crate::corpus::TagSet;
use crate::device::Device;

#[derive(Serialize, Deserialize)]
struct Description {
    settings: Settings,
    tags: TagSet,
    calibration: Calibration,
    is_quantized: bool,
}

impl Model {
    /// Reads a model file, or the model in the folder of a run, onto `device`.
    pub fn load(path: &Path, device: &Device) -> Result<Model> {
        let path = if path.is_dir() {
            &path.join(MODEL_FILE)
        } else {
            path
        };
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
        let Description {
            settings,
            tags,
            calibration,
            ..
        } = &description;
        settings
            .check()
            .and_then(|()| limits::check_tags(settings, tags.len()))
            .map_err(|error| archive.damaged(error))?;
        if !(0.0..=100.0).contains(&calibration.outside_penalty)
            || !(0.01..=100.0).contains(&calibration.temperature)
        {
            return Err(archive.damaged("its calibration is out of range"));
        }
        let load = if archive.format() == 1 {
            format_1::lexicon
        } else {
            Lexicon::load
        };
        let mut lexicon = load(archive, settings)?;
        let network = Network::new(settings, &lexicon, tags.len());
        archive.load(&network.parameters, device)?;
        let renumbering = (archive.format() == 1).then(|| {
            let unsorted = lexicon.clone();
            lexicon.sort();
            Renumbering::between(&unsorted, &lexicon)
        });
        renumbering
            .iter()
            .try_for_each(|renumbering| renumbering.reorder_all(&network.parameters))?;
        let Description {
            settings,
            tags,
            calibration,
            is_quantized,
        } = description;
        let model = Model::assemble(settings, tags, lexicon, network, device.clone());
        Ok((
            Model {
                calibration,
                is_quantized,
                ..model
            },
            renumbering,
        ))
    }

    pub(crate) fn contents(&self) -> Result<Contents<'_>> {
        let mut contents = Contents::default();
        let Model {
            calibration,
            is_quantized,
            ..
        } = self;
        let settings = self.settings().clone();
        let tags = self.tags().clone();
        contents.add_json(
            "description",
            &Description {
                settings,
                tags,
                calibration: *calibration,
                is_quantized: *is_quantized,
            },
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
        self.contents()?
            .write_to(&mut bytes)
            .map_err(|source| Error::Write {
                path: "the model".into(),
                source,
            })?;
        Ok(bytes)
    }

    /// This model with its weights rounded to 8 bits. Its file is a quarter of the size, and a CPU
    /// tags with integers.
    pub fn quantized(&self) -> Result<Model> {
        Model::from_bytes(
            &Model {
                is_quantized: true,
                ..self.clone()
            }
            .to_bytes()?,
            &self.device,
        )
    }
}
