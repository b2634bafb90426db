//! A row for each segment: the maximum of its rows, or the sum of the rows of a table that it
//! names.

mod cpu;
mod cuda;
mod reference;

use super::join::Scatter;
use crate::device::{Bags, Index, Result, Segments};
use crate::tape::{Tape, Var};

#[derive(Clone, Copy)]
enum Kind {
    Max,
    Bag(Index),
}

struct Pool {
    kind: Kind,
    input: Var,
    segments: Bags,
    output: Var,
}

impl Pool {
    fn scatter(&self, index: Index) -> Scatter<'_> {
        Scatter {
            index: Some(index),
            owners: self.segments.owners,
            ..Scatter::whole(self.output.upstream())
        }
    }
}

fn record(tape: &mut Tape, kind: Kind, input: &Var, segments: Bags) -> Result<Var> {
    let mut node = tape.node([input]);
    let output = node.output(segments.count, input.columns())?;
    node.record(Pool {
        kind,
        input: input.clone(),
        segments,
        output: output.clone(),
    });
    Ok(output)
}

/// No segment may be empty. The gradient goes to the first row that holds the maximum.
pub fn max_pool(tape: &mut Tape, input: &Var, segments: Segments) -> Result<Var> {
    record(tape, Kind::Max, input, segments.into())
}

/// `output[s] = Σ table[index[row]]` over the rows of bag `s`, which may be none.
pub fn bag(tape: &mut Tape, table: &Var, index: Index, bags: Bags) -> Result<Var> {
    record(tape, Kind::Bag(index), table, bags)
}
