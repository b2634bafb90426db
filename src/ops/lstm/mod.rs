//! The LSTM's recurrence over packed sequences, from zero states. For each direction:
//!
//! ```text
//! [i, f, g, o] = [σ, σ, tanh, σ](input[t] + h[t-1] × weight)
//! c[t] = f c[t-1] + i g,    h[t] = o tanh(c[t])
//! ```
//!
//! `input` is already projected and has its bias: `[rows, directions × 4 × hidden]`. `weight` is
//! `[directions × hidden, 4 × hidden]`, and the output is `[rows, directions × hidden]`.

mod cpu;
mod cuda;
mod forest;
mod layer;
mod reference;

use std::ops::Range;

pub use layer::Lstm;

use crate::device::{Batch, Index, Result, Segments};
use crate::tape::{Tape, Var};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directions {
    Forward,
    Backward,
    Both,
}

impl Directions {
    pub fn count(self) -> usize {
        if self == Directions::Both { 2 } else { 1 }
    }

    fn is_reversed(self, direction: usize) -> bool {
        self == Directions::Backward || direction == 1
    }
}

/// What an LSTM runs over, and what it gives.
#[derive(Clone, Copy)]
pub struct Recurrence {
    pub sequences: Segments,
    /// With an index, the input is a table. On the CPU, sequences that begin with the same ids then
    /// share those steps.
    pub lookup: Option<Index>,
    pub directions: Directions,
    /// A row for each sequence, with each direction's last state, in place of a row for each step.
    pub ends_only: bool,
}

impl Recurrence {
    /// The row that `direction` visits at `step`, of a sequence that lies in `rows`.
    fn row(&self, rows: &Range<usize>, direction: usize, step: usize) -> usize {
        if self.directions.is_reversed(direction) {
            rows.end - 1 - step
        } else {
            rows.start + step
        }
    }

    fn input_row(&self, batch: &Batch, row: usize) -> usize {
        self.lookup
            .map_or(row, |index| batch.get(index.ids)[row] as usize)
    }
}

struct LstmOp {
    input: Var,
    weight: Var,
    over: Recurrence,
    hidden: usize,
    output: Var,
    cpu: cpu::Workspace,
    gpu: cuda::Saved,
}

/// `input` must have no other use on the tape, and no sequence may be empty.
pub fn lstm(tape: &mut Tape, input: &Var, weight: &Var, over: Recurrence) -> Result<Var> {
    let hidden = weight.columns() / 4;
    let width = over.directions.count() * hidden;
    assert_eq!(
        (input.columns(), weight.value.height()),
        (4 * width, width),
        "lstm: input columns and weight rows"
    );
    let mut node = tape.node([input, weight]);
    let output = node.output(
        if over.ends_only {
            over.sequences.count
        } else {
            over.sequences.rows
        },
        width,
    )?;
    let cpu = cpu::Workspace::default();
    let gpu = cuda::Saved::new(&mut node, input, over, hidden)?;
    node.count(&[over.sequences.rows], 4 * hidden * width);
    node.record(LstmOp {
        input: input.clone(),
        weight: weight.clone(),
        over,
        hidden,
        output: output.clone(),
        cpu,
        gpu,
    });
    Ok(output)
}
