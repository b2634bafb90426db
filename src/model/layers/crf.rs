//! The lattice over the tags' scores, and its loss.

use crate::corpus::Target;
use crate::device::{Result, Rows, Segments, Tensor};
use crate::model::recorder::{Reading, Recorder};
use crate::model::settings::{Output, Settings};
use crate::ops::crf::{Targets, mask_of_any, mask_words};
use crate::ops::{self, Scores};
use crate::parameter::{Axis, Init, Parameter, Parameters, Role};
use crate::tape::{Tape, Var};

pub struct Crf {
    /// A softmax has none.
    pub transitions: Option<Parameter>,
    tags: usize,
    squashes_emissions: bool,
}

impl Crf {
    pub fn new(parameters: &mut Parameters, settings: &Settings, tags: usize) -> Crf {
        let transitions = Parameter::new(
            "crf.moves",
            [Axis::TagsAndEdge(tags); 2],
            Role::Transitions,
            Init::Uniform(0.0),
        );
        Crf {
            transitions: (settings.decoder.kind == Output::Crf)
                .then(|| parameters.declare(transitions)),
            tags,
            squashes_emissions: settings.decoder.tanh,
        }
    }

    /// The arguments are as in [`Scores`].
    pub fn forward(
        &self,
        tape: &mut Tape,
        sentences: Segments,
        emissions: Var,
        tables: Option<Var>,
        legal: &[f32],
    ) -> Result<Scores> {
        let emissions = if self.squashes_emissions {
            ops::tanh(tape, &emissions)?
        } else {
            emissions
        };
        let side = self.tags + 1;
        let transitions = match &self.transitions {
            Some(transitions) => transitions.var(tape, None)?,
            None => Var::constant(tape.tensor(Rows::Fixed(side), side)?),
        };
        let legal = Tensor::from_floats(tape.device(), side, legal)?;
        Ok(Scores {
            sentences,
            emissions,
            transitions,
            legal,
            tables,
        })
    }

    /// Adds the mean loss over the sentences to `loss`. Soft targets cost a float for each tag of
    /// each token, so they must be announced.
    pub fn loss(
        &self,
        recorder: &mut Recorder,
        scores: &Scores,
        has_soft_targets: bool,
        loss: &Tensor,
    ) -> Result<()> {
        let Segments { count, rows, .. } = scores.sentences;
        let tags = self.tags;
        let allowed = recorder.field(rows, mask_words(tags), move |reading, batch, field| {
            assert!(
                has_soft_targets || !targets(reading).any(Target::is_soft),
                "soft targets were not announced"
            );
            batch.set(field, allowed_tags(targets(reading), tags));
        });
        let log_weights = has_soft_targets.then(|| {
            recorder.field(rows, tags, move |reading, batch, field| {
                batch.set_floats(field, log_weights(targets(reading), tags))
            })
        });
        let sentence_weights = recorder.field(count, 1, |reading, batch, field| {
            batch.set_floats(
                field,
                reading
                    .examples
                    .iter()
                    .map(|_| (reading.whole.len() as f32).recip()),
            );
        });
        let losses = ops::crf_loss(
            recorder.tape,
            scores.clone(),
            Targets {
                allowed,
                log_weights,
            },
        )?;
        ops::total(recorder.tape, &losses, sentence_weights, loss);
        Ok(())
    }
}

fn targets<'a>(reading: &Reading<'a>) -> impl Iterator<Item = &'a Target> {
    reading.examples.iter().flat_map(|example| &example.tags)
}

/// As [`Targets::allowed`].
pub fn allowed_tags<'a>(
    targets: impl Iterator<Item = &'a Target>,
    tags: usize,
) -> impl Iterator<Item = u32> {
    targets.flat_map(move |target| mask_of_any(target.named(), tags))
}

/// As [`Targets::log_weights`].
pub fn log_weights<'a>(
    targets: impl Iterator<Item = &'a Target>,
    tags: usize,
) -> impl Iterator<Item = f32> {
    let of_tag = |target: &Target, tag| {
        if target.allows(tag) {
            target.weight(tag).ln()
        } else {
            0.0
        }
    };
    targets.flat_map(move |target| (0..tags as u32).map(move |tag| of_tag(target, tag)))
}
