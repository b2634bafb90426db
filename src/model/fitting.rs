//! The settings that are left at 0 for a model with an encoder, to be fitted to the machine and to
//! the data.

use super::settings::Settings;
use super::{Error, Result};
use crate::device::Device;
use crate::hub::Architecture;

/// A run passes over about this many sentences, within the bounds on its epochs.
const SENTENCES_SEEN: usize = 8000;
const FEWEST_EPOCHS: usize = 4;
const MOST_EPOCHS: usize = 15;
/// On a CPU, layers are trained until they have this many weights: four of XLM-R base.
const CPU_TRAINED_WEIGHTS: usize = 29_000_000;
/// On a GPU, all twelve of XLM-R base, or seven of XLM-R large.
const GPU_TRAINED_WEIGHTS: usize = 90_000_000;

impl Settings {
    /// These settings for training an encoder of these sizes on so many sentences.
    pub fn fitted(
        &self,
        sizes: &Architecture,
        device: &Device,
        sentences: usize,
    ) -> Result<Settings> {
        let mut fitted = self.fitted_but_for_epochs(sizes, device)?;
        fitted.fit_epochs(sentences);
        Ok(fitted)
    }

    pub fn fit_epochs(&mut self, sentences: usize) {
        if self.training.epochs == 0 {
            self.training.epochs = SENTENCES_SEEN
                .div_ceil(sentences.max(1))
                .clamp(FEWEST_EPOCHS, MOST_EPOCHS);
        }
    }

    pub(super) fn fitted_but_for_epochs(
        &self,
        sizes: &Architecture,
        device: &Device,
    ) -> Result<Settings> {
        let is_gpu = matches!(device, Device::Gpu(_));
        let mut chosen = self.clone();
        chosen.encoder.layers = match self.encoder.layers {
            0 if is_gpu => sizes.layers,
            // The top layers serve the task of pretraining, and a tagger gains least from them.
            0 => (2 * sizes.layers)
                .div_ceil(3)
                .max(sizes.layers.min(6))
                .max(self.encoder.trained)
                .min(sizes.layers),
            asked => asked,
        };
        let budget = if is_gpu {
            GPU_TRAINED_WEIGHTS
        } else {
            CPU_TRAINED_WEIGHTS
        };
        chosen.encoder.trained = (budget / sizes.layer_weights()).clamp(1, chosen.encoder.layers);

        let fitted = self.fitted_as(&chosen);
        let asked = fitted.encoder.layers.max(fitted.encoder.trained);
        if asked > sizes.layers {
            return Err(Error::Setting(format!(
                "{} has {} layers, not {asked}\nhelp: lower encoder.layers or encoder.trained",
                self.encoder.name.display(),
                sizes.layers
            )));
        }
        Ok(fitted)
    }

    /// These settings with what is still to be fitted taken from `other`.
    pub fn fitted_as(&self, other: &Settings) -> Settings {
        let or_other = |own: usize, other: usize| if own == 0 { other } else { own };
        let mut settings = self.clone();
        settings.training.epochs = or_other(self.training.epochs, other.training.epochs);
        if self.has_encoder() {
            settings.encoder.layers = or_other(self.encoder.layers, other.encoder.layers);
            if self.encoder.rate > 0.0 {
                settings.encoder.trained = or_other(self.encoder.trained, other.encoder.trained);
            }
        }
        settings
    }
}
