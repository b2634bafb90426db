//! An extra loss: each direction's state predicts the next word in that direction.

use crate::device::{Field, Result, Rows, Tensor};
use crate::model::example::{Example, tokens};
use crate::model::lexicon::Lexicon;
use crate::model::recorder::Recorder;
use crate::model::settings::{Settings, States};
use crate::model::word_types::{EDGE_CLASS, EXTRA_CLASSES};
use crate::ops::{self, Highway, Linear, Part};
use crate::parameter::{Axis, Names, Parameters};
use crate::tape::Var;

pub struct LanguageModel {
    /// For the forward and the backward direction.
    highways: [Option<Highway>; 2],
    pub softmax: Linear,
    pub states: States,
}

impl LanguageModel {
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        lexicon: &Lexicon,
    ) -> Option<LanguageModel> {
        if !settings.has_language_model() {
            return None;
        }
        let states = settings.language_model.states;
        let hidden = if states == States::Characters {
            settings.characters.hidden
        } else {
            settings.lstm.hidden
        };
        let highways = ["language_model.forward", "language_model.backward"].map(|name| {
            settings
                .characters
                .highway
                .then(|| Highway::new(parameters, name, hidden))
        });
        let classes = Axis::Names(Names::Predicted, lexicon.predicted.len() + EXTRA_CLASSES);
        let softmax = Linear::new(parameters, "language_model.softmax", hidden, classes);
        Some(LanguageModel {
            highways,
            softmax,
            states,
        })
    }

    /// Adds each direction's mean loss over the tokens to `loss`.
    pub fn forward(&self, recorder: &mut Recorder, states: &Var, loss: &Tensor) -> Result<()> {
        let rows = states.rows();
        let weights = recorder.field(rows, 1, move |reading, batch, field| {
            let tokens: usize = reading
                .whole
                .iter()
                .map(|example| example.sentence.len())
                .sum();
            let weight = reading.settings.language_model.weight / tokens as f64;
            batch.set_floats(field, std::iter::repeat_n(weight as f32, batch.size(rows)));
        });
        let softmax = self.softmax.vars(recorder.tape)?;
        for ((half, highway), shift) in Part::halves(states)
            .into_iter()
            .zip(&self.highways)
            .zip([1, -1])
        {
            let targets = neighbours(recorder, rows, shift);
            let mut input = recorder.join(vec![half], 0.0, None)?;
            if let Some(highway) = highway {
                input = highway.forward(recorder.tape, &input)?;
            }
            let losses = ops::softmax_loss(
                recorder.tape,
                &input,
                &softmax.weight,
                &softmax.bias,
                targets,
            )?;
            ops::total(recorder.tape, &losses, weights, loss);
        }
        Ok(())
    }
}

/// The class of the word that is `shift` away from each token.
fn neighbours(recorder: &mut Recorder, rows: Rows, shift: isize) -> Field {
    recorder.read_word_types();
    recorder.field(rows, 1, move |reading, batch, field| {
        let class = |(row, (example, token)): (usize, (&Example, usize))| match token
            .checked_add_signed(shift)
        {
            Some(near) if near < example.sentence.len() => {
                reading.types.of_token(row - token + near).class
            }
            _ => EDGE_CLASS,
        };
        batch.set(field, tokens(reading.examples).enumerate().map(class));
    })
}
