//! What training minimises, and the optimiser that does it.

use super::example::{Example, Noise};
use super::recorder::Inputs;
use super::settings::Method;
use super::{Model, Result};
use crate::device::{Batch, Device, Rows, Tensor};
use crate::ops::{self, Group, Optimizer, Rule, Scores};
use crate::parameter::{Parameter, Role};
use crate::tape::{Tape, Var};

/// A model's training loss on a tape: the CRF's, as a mean over sentences, and each language
/// model's over tokens.
pub struct Objective {
    inputs: Inputs,
    /// What the head of a neural model scores: a vector for each token.
    pub states: Option<Var>,
    pub scores: Scores,
    /// The sum of the losses of all steps so far.
    pub loss: Tensor,
}

impl Objective {
    /// For batches of `examples`, or of others with no softer targets than theirs.
    pub fn record(model: &Model, tape: &mut Tape, examples: &[Example]) -> Result<Objective> {
        let loss = tape.tensor(Rows::Fixed(1), 1)?;
        // Folding saves arithmetic but adds launches, which cost a GPU more.
        let is_folded = matches!(tape.device(), Device::Cpu(_));
        let legal = model.legal_transitions(tape.is_training());
        let network = model.network();
        let mut recorder = model.recorder(tape);
        let sentences = recorder.sentences();
        let mut states = None;
        let mut head = None;
        if let Some(encoder) = &network.encoder {
            states = Some(encoder.forward(&mut recorder, sentences, Some(&loss))?);
            head = Some(encoder.head.vars(recorder.tape, is_folded)?);
        }
        let scores = network.score(
            &mut recorder,
            head.as_ref().zip(states.clone()),
            sentences,
            &legal,
        )?;
        network.crf.loss(
            &mut recorder,
            &scores,
            examples.iter().any(Example::has_soft_targets),
            &loss,
        )?;
        Ok(Objective {
            inputs: recorder.finish(),
            states,
            scores,
            loss,
        })
    }

    pub fn fill(&mut self, batch: &mut Batch, examples: &[&Example], noise: Noise) -> Result<()> {
        self.fill_part(batch, examples, examples, noise)
    }

    /// As [`Objective::fill`] for `examples`, which are part of `whole`. The losses of all parts
    /// add up to its loss.
    pub fn fill_part(
        &mut self,
        batch: &mut Batch,
        examples: &[&Example],
        whole: &[&Example],
        noise: Noise,
    ) -> Result<()> {
        self.inputs.fill_part(batch, examples, whole, Some(noise))
    }
}

impl Model {
    /// Records the optimiser that the settings name. `rate_factor` multiplies each parameter's
    /// learning rate.
    pub fn optimize(
        &self,
        tape: &mut Tape,
        rate_factor: impl Fn(&Parameter) -> f32,
    ) -> Result<Optimizer> {
        let training = &self.settings.training;
        let rule = if training.optimizer == Method::Adam {
            Rule::Adam
        } else {
            Rule::Sgd {
                momentum: training.momentum,
            }
        };
        let clip = if training.clip > 0.0 {
            training.clip
        } else {
            f64::INFINITY
        };
        let group_of = |tensor: &Tensor| {
            let parameter = self
                .weights()
                .owner(tensor)
                .expect("the tape trains the model's parameters");
            let decays = matches!(parameter.role, Role::Embedding | Role::Weight);
            let weight_decay = if decays {
                training.weight_decay as f32
            } else {
                0.0
            };
            Group {
                rate_factor: parameter.rate_factor * rate_factor(parameter),
                weight_decay,
            }
        };
        Ok(ops::optimize(tape, rule, clip, group_of)?)
    }
}
