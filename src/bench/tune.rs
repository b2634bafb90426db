//! Finding the fastest kernel variants for one card and one model, a site at a time, by timing
//! whole training steps.

use std::time::Duration;

use super::Prepared;
use crate::corpus::Sentence;
use crate::device::{self, Device, Gpu, Variants};
use crate::model::{Error, Model, Result, SelfTest};

/// A variant must be this much faster to replace the one in use, so that noise changes nothing.
const LEAST_GAIN: f64 = 0.005;

/// One variant, tried.
pub struct Trial<'a> {
    /// Empty for the untuned step.
    pub site: &'a str,
    pub option: usize,
    pub outcome: Outcome,
}

pub enum Outcome {
    /// The time of the whole step, and whether it is the best so far.
    Timed { seconds: f64, is_best: bool },
    /// How its results differ from the CPU's. It is not used.
    Wrong(String),
}

/// Tunes a step of `model`, which is on the CPU, on `sentences`. Fails if the untuned step
/// disagrees with the CPU.
pub fn tune(
    gpu: &Gpu,
    model: &Model,
    sentences: &[Sentence],
    budget: Duration,
    mut observe: impl FnMut(Trial),
) -> Result<Variants> {
    let self_test = SelfTest::new(model, sentences)?;
    let measure = |variants: &Variants| {
        let device = Device::Gpu(gpu.with_variants(variants.clone())?);
        self_test.check(&device)?;
        let mut step = Prepared::step(&model.copy_to(&device)?, sentences)?;
        Ok::<_, Error>((step.seconds(budget)?, step.tape.sites().to_vec()))
    };
    let mut best = gpu.variants().clone();
    let (mut least, sites) = measure(&best)?;
    observe(Trial {
        site: "",
        option: 0,
        outcome: Outcome::Timed {
            seconds: least,
            is_best: true,
        },
    });
    for site in &sites {
        best.chosen.insert(site.name.clone(), site.taken);
        for &option in site.options.iter().filter(|&&option| option != site.taken) {
            let mut variants = best.clone();
            variants.chosen.insert(site.name.clone(), option);
            let outcome = match measure(&variants) {
                Ok((seconds, _)) if seconds < (1.0 - LEAST_GAIN) * least => {
                    least = seconds;
                    best = variants;
                    Outcome::Timed {
                        seconds,
                        is_best: true,
                    }
                }
                Ok((seconds, _)) => Outcome::Timed {
                    seconds,
                    is_best: false,
                },
                Err(Error::Device(device::Error::Disagrees { detail, .. })) => {
                    Outcome::Wrong(detail)
                }
                Err(error) => return Err(error),
            };
            observe(Trial {
                site: &site.name,
                option,
                outcome,
            });
        }
    }
    Ok(best)
}
