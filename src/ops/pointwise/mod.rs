//! Small ops in which each element of the input has one element of the output.

mod cpu;
mod cuda;
mod layer;
mod reference;

pub use layer::Highway;

use crate::device::Result;
use crate::tape::{Tape, Var};

enum Kind {
    Tanh,
    Gelu,
    Highway { gates: Var },
    Spread { heads: usize },
}

struct Pointwise {
    kind: Kind,
    input: Var,
    output: Var,
}

fn record(tape: &mut Tape, kind: Kind, input: &Var, columns: usize) -> Result<Var> {
    let gates = if let Kind::Highway { gates } = &kind {
        Some(gates)
    } else {
        None
    };
    let mut node = tape.node([input].into_iter().chain(gates));
    let kind = match kind {
        Kind::Highway { gates } => Kind::Highway {
            gates: node.with_gradient(&gates)?,
        },
        other => other,
    };
    let input = node.with_gradient(input)?;
    let output = node.output(input.rows(), columns)?;
    node.record(Pointwise {
        kind,
        input,
        output: output.clone(),
    });
    Ok(output)
}

pub fn tanh(tape: &mut Tape, input: &Var) -> Result<Var> {
    record(tape, Kind::Tanh, input, input.columns())
}

/// `input × Φ(input)`, where `Φ` is the standard normal distribution function.
pub fn gelu(tape: &mut Tape, input: &Var) -> Result<Var> {
    record(tape, Kind::Gelu, input, input.columns())
}

/// `σ(a) relu(b) + (1 - σ(a)) input`, where a row of `gates` is `a` and then `b`. `gates` may have
/// no other use.
pub fn highway(tape: &mut Tape, input: &Var, gates: &Var) -> Result<Var> {
    assert_eq!(
        gates.columns(),
        2 * input.columns(),
        "highway: the columns of the gates"
    );
    record(
        tape,
        Kind::Highway {
            gates: gates.clone(),
        },
        input,
        input.columns(),
    )
}

/// A block-diagonal matrix whose blocks are the `heads` equal runs of rows of `input`.
pub fn spread(tape: &mut Tape, input: &Var, heads: usize) -> Result<Var> {
    assert_eq!(
        input.value.height() % heads,
        0,
        "spread: the heads must divide the rows"
    );
    record(tape, Kind::Spread { heads }, input, heads * input.columns())
}

/// The columns of the output of [`spread`] that hold `row`.
fn own_columns(input: &Var, heads: usize, row: usize) -> std::ops::Range<usize> {
    let head = row / (input.value.height() / heads);
    head * input.columns()..(head + 1) * input.columns()
}
