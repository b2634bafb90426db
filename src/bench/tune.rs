//! Finding the fastest kernel variants for one card and one model, a site at a time, by timing whole training steps.

use std::time::Duration;

use super::Prepared;
use crate::corpus::Sentence;
use crate::device::{Device, Gpu, Variants};
use crate::model::{Model, Result, Witness};

/// A variant must be this much faster to replace the one in use, so that noise changes nothing.
const LEAST_GAIN: f64 = 0.005;

/// One variant's outcome.
pub struct Trial<'a> {
    /// Empty for the untuned step.
    pub site: &'a str,
    pub option: usize,
    /// Of the whole step.
    pub seconds: f64,
    pub is_best: bool,
}

/// Tunes a step of `model`, which is on the CPU, on `sentences`. Fails if a variant disagrees with the CPU.
pub fn tune(
    gpu: &Gpu,
    model: &Model,
    sentences: &[Sentence],
    budget: Duration,
    mut observe: impl FnMut(Trial),
) -> Result<Variants> {
    let (witness, mut best) = (Witness::new(model, sentences)?, gpu.variants().clone());
    let measure = |variants: &Variants| {
        let device = Device::Gpu(gpu.with_variants(variants.clone())?);
        witness.check(&device)?;
        let mut step = Prepared::step(&model.copy_to(&device)?, sentences)?;
        Ok::<_, crate::model::Error>((step.seconds(budget)?, step.tape.sites().to_vec()))
    };
    let (mut least, sites) = measure(&best)?;
    observe(Trial { site: "", option: 0, seconds: least, is_best: true });
    for site in &sites {
        best.chosen.insert(site.name.clone(), site.taken);
        for &option in site.options.iter().filter(|&&option| option != site.taken) {
            let mut variants = best.clone();
            variants.chosen.insert(site.name.clone(), option);
            let seconds = measure(&variants)?.0;
            let is_best = seconds < (1.0 - LEAST_GAIN) * least;
            if is_best {
                (least, best) = (seconds, variants);
            }
            observe(Trial { site: &site.name, option, seconds, is_best });
        }
    }
    Ok(best)
}
