//! A running average of weights, taken after the optimiser's step:
//! `average += share × (weights - average)`.

mod cpu;
mod cuda;
mod reference;

use crate::device::{Batch, Field, Rows, Tensor};
use crate::tape::Tape;

#[derive(Clone)]
pub struct Average {
    /// Each tensor of weights, and its average.
    pairs: Vec<(Tensor, Tensor)>,
    share: Field,
}

impl Average {
    /// A share of zero leaves the average as it is, at no cost.
    pub fn set_share(&self, batch: &mut Batch, share: f32) {
        batch.set_floats(self.share, [share]);
    }
}

/// Records the averaging of each first tensor into the second, which has its shape.
pub fn average(tape: &mut Tape, pairs: Vec<(Tensor, Tensor)>) -> Average {
    for (weights, average) in &pairs {
        assert_eq!(
            (weights.height(), weights.columns()),
            (average.height(), average.columns()),
            "average: shapes"
        );
    }
    let average = Average {
        pairs,
        share: tape.layout.field(Rows::Fixed(1), 1),
    };
    tape.record_update(average.clone());
    average
}
