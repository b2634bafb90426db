//! What training minimises.

use super::inputs::{self, Example, Noise, SentenceInputs, TokenInputs};
use super::settings::{Method, States};
use super::{Head, Model, Network, Result};
use crate::device::{Batch, Device, Field, Rows, Tensor};
use crate::ops::crf::mask_words;
use crate::ops::{self, Optimizer, Part, Rule, Scores};
use crate::tape::Tape;

/// A model's training loss on a tape: the CRF's, as a mean over sentences, and each language model's over tokens.
pub struct Objective {
    model: Model,
    tokens: TokenInputs,
    sentences: SentenceInputs,
    allowed: Field,
    sentence_weights: Field,
    /// The word after each token, the word before it, and the weight of those losses.
    language_model: Option<[Field; 3]>,
    pub scores: Scores,
    /// The sum of the losses of all steps so far.
    pub loss: Tensor,
}

impl Objective {
    pub fn record(model: &Model, tape: &mut Tape) -> Result<Objective> {
        let sentences = SentenceInputs::declare(model, tape);
        let (count, rows) = (sentences.sentences.count, sentences.sentences.rows);
        let tokens = TokenInputs::declare(model, tape, rows);
        let (allowed, sentence_weights) =
            (tape.layout.field(rows, mask_words(model.tags.len())), tape.layout.field(count, 1));
        let language_model = model.settings.has_language_model().then(|| [(); 3].map(|()| tape.layout.field(rows, 1)));
        let loss = tape.tensor(Rows::Fixed(1), 1)?;

        // Folding saves arithmetic but adds launches, which cost a GPU more.
        let is_folded = matches!(tape.device(), Device::Cpu(_));
        let mut network = Network::new(model, tape);
        let (mut head, mut states) = (None, None);
        if model.settings.is_neural() {
            let (projected, spelled) = network.project(&tokens)?;
            let layers = network.recur(projected, None, &sentences, tokens.keys)?;
            // Above the first layer, a state has seen the word that it would predict.
            let on_words = model.settings.language_model.states == States::Words;
            let predicting = if on_words { layers.first().cloned() } else { spelled };
            states = layers.last().cloned();
            if let Some(([next, previous, weights], predicting)) = language_model.zip(predicting) {
                let softmax = network.layer("language_model.softmax")?;
                for (half, (direction, targets)) in
                    Part::halves(&predicting).into_iter().zip([("forward", next), ("backward", previous)])
                {
                    let half = network.join(vec![half], 0.0, None)?;
                    let input = network.highway(&format!("language_model.{direction}"), half)?;
                    let losses = ops::softmax_loss(network.tape, &input, &softmax.weight, &softmax.bias, targets)?;
                    ops::total(network.tape, &losses, weights, &loss);
                }
            }
            head = Some(Head::new(&mut network, is_folded)?);
        }
        let scores = network.score(head.as_ref().zip(states), &sentences)?;
        let losses = ops::crf_loss(tape, scores.clone(), allowed)?;
        ops::total(tape, &losses, sentence_weights, &loss);
        Ok(Objective {
            model: model.clone(),
            tokens,
            sentences,
            allowed,
            sentence_weights,
            language_model,
            scores,
            loss,
        })
    }

    pub fn fill(&mut self, batch: &mut Batch, examples: &[&Example], noise: Noise) -> Result<()> {
        self.fill_part(batch, examples, examples, noise)
    }

    /// As [`Objective::fill`] for `examples`, which are part of `whole`. The losses of all parts add up to its loss.
    pub fn fill_part(
        &mut self,
        batch: &mut Batch,
        examples: &[&Example],
        whole: &[&Example],
        noise: Noise,
    ) -> Result<()> {
        let model = &self.model;
        self.tokens.fill(model, batch, examples, Some(noise))?;
        self.sentences.fill(model, batch, examples);
        batch.set(self.allowed, model.mask(examples.iter().flat_map(|example| &example.tags)));
        batch.set_floats(self.sentence_weights, examples.iter().map(|_| (whole.len() as f32).recip()));
        let Some([next, previous, weights]) = self.language_model else { return Ok(()) };
        for (field, shift) in [(next, 1), (previous, -1)] {
            let class = |(row, (example, token)): (usize, (&Example, usize))| match token.checked_add_signed(shift) {
                Some(near) if near < example.sentence.len() => self.tokens.types.of_token(row - token + near).class,
                _ => 1,
            };
            batch.set(field, inputs::tokens(examples).enumerate().map(class));
        }
        let weight = model.settings.language_model.weight / inputs::tokens(whole).count() as f64;
        batch.set_floats(weights, std::iter::repeat_n(weight as f32, batch.size(self.tokens.rows)));
        Ok(())
    }
}

impl Model {
    /// Records the optimiser that the settings name.
    pub fn optimize(&self, tape: &mut Tape) -> Result<Optimizer> {
        let training = &self.settings.training;
        let rule =
            if training.optimizer == Method::Adam { Rule::Adam } else { Rule::Sgd { momentum: training.momentum } };
        Ok(ops::optimize(tape, rule, if training.clip > 0.0 { training.clip } else { f64::INFINITY })?)
    }
}
