//! Scoring an epoch: the device tags the dev set, and the host then works out what those tags are
//! worth.

use std::sync::Arc;

use super::{Job, Result, calibrate};
use crate::corpus::Sentence;
use crate::device::{Cpu, Device};
use crate::model::settings::Decoder;
use crate::model::{Calibration, Model};
use crate::score::{self, Mode, Report};
use crate::tag::{Scored, Tagger};

/// Training accuracy is measured on about this many tokens.
pub const SAMPLE_TOKENS: usize = 3000;

/// Serves every epoch of a run, so that its memory and its graphs are made once.
pub struct Validator<'a> {
    tagger: Tagger,
    decoder: &'a Decoder,
    dev: &'a [Sentence],
    /// Of the training data.
    sample: Arc<[Sentence]>,
}

/// What the model said at the end of an epoch.
struct Predictions {
    /// On the host. Where it is trained there too, its weights last only until the next step.
    model: Model,
    dev: Vec<Scored>,
    sample: Vec<Scored>,
}

pub struct Evaluation {
    pub dev: Report,
    pub train_accuracy: f64,
    /// As in [`Predictions`], with its penalty on `O`.
    pub model: Model,
    pub scored: Vec<Scored>,
}

impl<'a> Validator<'a> {
    /// `candidate` shares the weights that training changes.
    pub fn new(job: &Job<'a>, candidate: &Model) -> Result<Validator<'a>> {
        let stride = job.train.tokens().div_ceil(SAMPLE_TOKENS);
        let sample = job
            .train
            .sentences
            .iter()
            .step_by(stride)
            .cloned()
            .collect();
        Ok(Validator {
            tagger: Tagger::new(candidate)?,
            decoder: &job.settings.decoder,
            dev: &job.dev.sentences,
            sample,
        })
    }

    /// The device's part. What it returns is the host's, which needs the device no more.
    pub fn start(&mut self) -> Result<impl FnOnce() -> Result<Evaluation> + Send + use<'a>> {
        self.tagger.refresh()?;
        let is_balanced = self.decoder.balance && !self.tagger.model().tags().is_plain();
        let needs_scores = is_balanced || self.decoder.calibrate;
        let sentences: Vec<&Sentence> = self.dev.iter().chain(self.sample.iter()).collect();
        let mut dev = self.tagger.run(&sentences, needs_scores)?;
        let sample = dev.split_off(self.dev.len());
        let predictions = Predictions {
            model: self.tagger.model().to(&Device::Cpu(Cpu::default()))?,
            dev,
            sample,
        };
        let dev_gold = self.dev;
        let sample_gold = self.sample.clone();
        Ok(move || predictions.evaluate(dev_gold, &sample_gold, is_balanced))
    }
}

impl Predictions {
    fn evaluate(
        self,
        dev_gold: &[Sentence],
        sample_gold: &[Sentence],
        is_balanced: bool,
    ) -> Result<Evaluation> {
        let Predictions {
            model,
            dev: scored,
            sample,
        } = self;
        let (outside_penalty, dev) = if is_balanced {
            calibrate::balance(&model, dev_gold, &scored)?
        } else {
            (
                model.calibration().outside_penalty,
                report(&model, dev_gold, &scored)?,
            )
        };
        let train_accuracy = report(&model, sample_gold, &sample)?.accuracy;
        let model = model.calibrated(Calibration {
            outside_penalty,
            ..model.calibration()
        });
        Ok(Evaluation {
            dev,
            train_accuracy,
            model,
            scored,
        })
    }
}

fn report(model: &Model, gold: &[Sentence], scored: &[Scored]) -> Result<Report> {
    let labels = model
        .tags()
        .in_scheme(gold.first().and_then(Sentence::scheme));
    let predicted: Vec<Vec<&str>> = scored
        .iter()
        .map(|scored| labels.decode(&scored.tags))
        .collect();
    Ok(score::evaluate(gold, &predicted, Mode::default())?)
}
