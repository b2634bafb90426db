//! Layer normalisation: `output = (input - mean) / √(variance + epsilon) × gain + bias`, over each
//! row.

mod cpu;
mod cuda;
mod layer;
mod reference;

pub use layer::LayerNorm;

use crate::device::{Result, Rows, Tensor};
use crate::tape::{Tape, Var};

struct LayerNormOp {
    input: Var,
    gain: Var,
    bias: Var,
    epsilon: f32,
    output: Var,
    /// `[rows, 2]`: each row's mean, and the inverse of its deviation.
    moments: Tensor,
}

/// `gain` and `bias` are one row each.
pub fn layer_norm(
    tape: &mut Tape,
    input: &Var,
    gain: &Var,
    bias: &Var,
    epsilon: f32,
) -> Result<Var> {
    for row in [gain, bias] {
        assert_eq!(
            (row.rows(), row.columns()),
            (Rows::Fixed(1), input.columns()),
            "layer_norm: the gain and the bias"
        );
    }
    let mut node = tape.node([input, gain, bias]);
    let output = node.output(input.rows(), input.columns())?;
    let moments = node.scratch(input.rows(), 2)?;
    let [input, gain, bias] = [input, gain, bias].map(Var::clone);
    node.record(LayerNormOp {
        input,
        gain,
        bias,
        epsilon,
        output: output.clone(),
        moments,
    });
    Ok(output)
}
