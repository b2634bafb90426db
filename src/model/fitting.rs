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

/// Lower layers are spoilt by the rate that suits the top ones, so where more than this many are
/// trained, the rate falls from layer to layer.
const LAYERS_AT_ONE_RATE: usize = 4;
const LAYER_DECAY: f64 = 0.85;

impl Settings {
    pub fn fit_epochs(&mut self, sentences: usize) {
        if self.training.epochs == 0 {
            self.training.epochs = SENTENCES_SEEN
                .div_ceil(sentences.max(1))
                .clamp(FEWEST_EPOCHS, MOST_EPOCHS);
        }
    }

    /// These settings with the layers of an encoder of these sizes fitted to `device`.
    pub fn fitted(&self, sizes: &Architecture, device: &Device) -> Result<Settings> {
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

        let is_deep = self.fitted_as(&chosen).encoder.trained > LAYERS_AT_ONE_RATE;
        chosen.encoder.layer_decay = if is_deep { LAYER_DECAY } else { 1.0 };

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
            if self.encoder.layer_decay == 0.0 {
                settings.encoder.layer_decay = other.encoder.layer_decay;
            }
            if self.encoder.rate > 0.0 {
                settings.encoder.trained = or_other(self.encoder.trained, other.encoder.trained);
            }
        }
        settings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::device::Cpu;
    use crate::model::Preset;

    /// The layers that are kept and trained on a CPU, and the decay.
    fn fit(layers: usize, width: usize, assignment: &str) -> (usize, usize, f64) {
        let sizes = Architecture {
            layers,
            width,
            heads: 1,
            inner_width: 4 * width,
            positions: 512,
            epsilon: 1e-5,
        };
        let mut settings = Preset::for_encoders().settings();
        settings.encoder.name = "any".into();
        settings.assign(assignment).unwrap();
        let fitted = settings
            .fitted(&sizes, &Device::Cpu(Cpu::default()))
            .unwrap()
            .encoder;
        (fitted.layers, fitted.trained, fitted.layer_decay)
    }

    #[test]
    fn what_is_left_open_is_fitted_and_the_rest_is_kept() {
        assert_eq!(fit(12, 768, "training.seed=1"), (8, 4, 1.0));
        assert_eq!(fit(24, 1024, "training.seed=1"), (16, 2, 1.0));
        assert_eq!(fit(6, 384, "training.seed=1"), (6, 6, LAYER_DECAY));
        assert_eq!(fit(12, 768, "encoder.trained=10"), (10, 10, LAYER_DECAY));
        assert_eq!(fit(12, 768, "encoder.layers=3"), (3, 3, 1.0));
        assert_eq!(fit(12, 768, "encoder.rate=0"), (8, 0, 1.0));
        assert_eq!(fit(12, 768, "encoder.layer_decay=0.5"), (8, 4, 0.5));
    }
}
