//! Gradient clipping and the optimiser's step, for every trainable tensor of a tape.
//!
//! Gradients are scaled so that their joint norm is at most `clip`. A step whose norm is not finite
//! changes nothing. Embedding tables change only in the rows that the batch touched. Under Adam the
//! other rows' moments stand still. Under SGD a row moves at once as far as momentum would have
//! carried it: `gradient / (1 - momentum)`.
//! Weight decay is decoupled from the gradient, which makes Adam AdamW:
//! `weights *= 1 - rate × weight_decay`.

mod cpu;
mod cuda;
mod reference;

use crate::device::{Batch, Field, Result, Rows, Tensor};
use crate::tape::{Tape, Var};

const ADAM_DECAYS: [f64; 2] = [0.9, 0.999];
const ADAM_EPSILON: f64 = 1e-8;

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Adam,
    Sgd { momentum: f64 },
}

impl Rule {
    fn first_decay(self) -> f64 {
        match self {
            Rule::Adam => ADAM_DECAYS[0],
            Rule::Sgd { momentum } => momentum,
        }
    }
}

/// How some of the parameters are trained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    /// Multiplies the learning rate.
    pub rate_factor: f32,
    pub weight_decay: f32,
}

impl Default for Group {
    fn default() -> Group {
        Group {
            rate_factor: 1.0,
            weight_decay: 0.0,
        }
    }
}

/// One parameter.
#[derive(Clone)]
pub struct Slot {
    pub var: Var,
    /// The first and the second. One that the rule does not use has no columns.
    pub moments: [Tensor; 2],
    group: Group,
}

#[derive(Clone)]
pub struct Optimizer {
    rule: Rule,
    clip: f64,
    /// The step size, the inverse root of the second moment's bias correction, and the learning
    /// rate.
    rates: Field,
    pub slots: Vec<Slot>,
    /// A running sum of the gradient's norms, which is no longer finite once a step was not.
    pub norms: Tensor,
    /// On a GPU, partial sums of squares.
    squares: Tensor,
}

impl Optimizer {
    /// `step` counts from 1.
    pub fn set_rate(&self, batch: &mut Batch, learning_rate: f64, step: u64) {
        let [first, second] = match self.rule {
            Rule::Adam => ADAM_DECAYS.map(|decay| 1.0 - decay.powf(step as f64)),
            Rule::Sgd { .. } => [1.0; 2],
        };
        batch.set_floats(
            self.rates,
            [
                (learning_rate / first) as f32,
                second.sqrt().recip() as f32,
                learning_rate as f32,
            ],
        );
    }

    /// The factor that clips gradients of this norm, unless the step must be left out.
    fn scale(&self, norm: f64) -> Option<f64> {
        norm.is_finite()
            .then(|| (self.clip / (norm + 1e-6)).min(1.0))
    }
}

/// Records the update of every parameter that the tape has so far. `clip` may be infinite.
pub fn optimize(
    tape: &mut Tape,
    rule: Rule,
    clip: f64,
    group_of: impl Fn(&Tensor) -> Group,
) -> Result<Optimizer> {
    let mut slots = Vec::new();
    for var in tape.trainable().to_vec() {
        let is_adam = matches!(rule, Rule::Adam);
        let mut moment =
            |is_used: bool| tape.tensor(var.rows(), if is_used { var.columns() } else { 0 });
        let moments = [
            moment(is_adam || var.touched().is_none())?,
            moment(is_adam)?,
        ];
        slots.push(Slot {
            group: group_of(&var.value),
            var,
            moments,
        });
    }
    let norms = tape.tensor(Rows::Fixed(1), 1)?;
    let squares = tape.tensor(Rows::Fixed(slots.len()), cuda::MOST_BLOCKS)?;
    let optimizer = Optimizer {
        rule,
        clip,
        rates: tape.layout.field(Rows::Fixed(1), 3),
        slots,
        norms,
        squares,
    };
    tape.record_update(optimizer.clone());
    Ok(optimizer)
}
