//! A linear layer, a softmax over many classes and its cross-entropy, as one op:
//! `loss[row] = -log softmax(input[row] × weight + bias)[target[row]]`.
//!
//! Scores exist for a chunk of rows at a time, so memory does not grow as rows × classes. Where
//! there is more than one chunk, the backward pass computes them again.

mod cpu;
mod cuda;
mod reference;

use crate::device::{Device, Field, Result, Rows, Tensor};
use crate::tape::{Tape, Var};

/// Scores in a chunk, unless that makes its rows too few or too many.
const CHUNK_SCORES: usize = 1 << 21;
const GPU_CHUNK_SCORES: usize = 1 << 23;

struct SoftmaxLoss {
    input: Var,
    weight: Var,
    bias: Var,
    targets: Field,
    losses: Var,
    /// `[rows of a chunk, classes]`: scores, then probabilities, then gradients. On a GPU its rows
    /// are padded.
    chunk: Tensor,
}

pub fn softmax_loss(
    tape: &mut Tape,
    input: &Var,
    weight: &Var,
    bias: &Var,
    targets: Field,
) -> Result<Var> {
    let classes = weight.columns();
    assert_eq!(
        (input.columns(), bias.columns()),
        (weight.value.height(), classes),
        "softmax_loss: the weight's shape"
    );
    let (scores, stride) = match tape.device() {
        // Its products read rows four floats at a time.
        Device::Gpu(_) => (GPU_CHUNK_SCORES, classes.next_multiple_of(4)),
        _ => (CHUNK_SCORES, classes),
    };
    let mut node = tape.node([input, weight, bias]);
    let chunk = node.scratch(Rows::Fixed((scores / classes).clamp(64, 4096)), stride)?;
    let losses = node.output(input.rows(), 1)?;
    let [input, weight, bias] = [input, weight, bias].map(Var::clone);
    node.count(&[input.rows()], input.columns() * classes);
    node.record(SoftmaxLoss {
        input,
        weight,
        bias,
        targets,
        losses: losses.clone(),
        chunk,
    });
    Ok(losses)
}
