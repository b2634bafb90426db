//! Embedding look-up, concatenation, dropout and a residual connection as one op:
//! `output[row] = dropout(part₁[index₁[row]], part₂[index₂[row]], …) + addend[row]`.

mod cpu;
mod cuda;
mod dropout;
mod layer;
mod reference;

use std::ops::Range;

pub(super) use cuda::dropout_arguments;
pub use dropout::{Dropout, mix};

pub use crate::device::args::MOST_PARTS;
pub use layer::Embedding;

use crate::device::{Batch, Field, Index, NO_ROW, Result, Rows, Tensor};
use crate::tape::{Tape, Var};

#[derive(Clone)]
pub struct Part {
    pub source: Var,
    pub columns: Range<usize>,
    /// With none, each row reads the row of the same number.
    pub index: Option<Index>,
}

impl Part {
    pub fn whole(source: &Var) -> Part {
        Part {
            source: source.clone(),
            columns: 0..source.columns(),
            index: None,
        }
    }

    pub fn lookup(table: &Var, index: Index) -> Part {
        Part {
            index: Some(index),
            ..Part::whole(table)
        }
    }

    /// The left and the right half of `source`, such as the two directions of an LSTM.
    pub fn halves(source: &Var) -> [Part; 2] {
        let half = source.columns() / 2;
        [0..half, half..2 * half].map(|columns| Part {
            columns,
            ..Part::whole(source)
        })
    }

    fn rows(&self) -> Rows {
        self.index.map_or(self.source.rows(), |index| index.rows)
    }

    /// The row of the source that `row` reads, if any.
    #[inline]
    fn row(&self, batch: &Batch, row: usize) -> Option<usize> {
        let id = self
            .index
            .map_or(row as u32, |index| batch.get(index.ids)[row]);
        (id != NO_ROW).then_some(id as usize)
    }
}

struct Join {
    parts: Vec<Part>,
    dropout: Option<Dropout>,
    addend: Option<Var>,
    output: Var,
}

impl Join {
    /// Each part with its first column in the output.
    fn placed(&self) -> impl Iterator<Item = (usize, &Part)> {
        self.parts.iter().scan(0, |next, part| {
            Some((std::mem::replace(next, *next + part.columns.len()), part))
        })
    }

    fn scatters(&self) -> impl Iterator<Item = (Scatter<'_>, &Var)> {
        let parts = self.placed().map(|(first, part)| {
            let whole = Scatter::whole(self.output.upstream());
            let columns = part.columns.clone();
            (
                Scatter {
                    first,
                    columns,
                    index: part.index,
                    dropout: self.dropout,
                    ..whole
                },
                &part.source,
            )
        });
        let addend = self
            .addend
            .iter()
            .map(|addend| (Scatter::whole(self.output.upstream()), addend));
        parts.chain(addend)
    }
}

/// Carries columns of a gradient back to the rows that they were read from.
pub(super) struct Scatter<'a> {
    pub upstream: &'a Tensor,
    /// The first column in `upstream`.
    pub first: usize,
    /// The columns in the source.
    pub columns: Range<usize>,
    pub index: Option<Index>,
    /// The row of `upstream` for each row of the index, where they differ.
    pub owners: Option<Field>,
    pub dropout: Option<Dropout>,
}

impl Scatter<'_> {
    pub fn whole(upstream: &Tensor) -> Scatter<'_> {
        Scatter {
            upstream,
            first: 0,
            columns: 0..upstream.columns(),
            index: None,
            owners: None,
            dropout: None,
        }
    }

    /// Whether every element of the source's gradient is written, so that it needs no clearing
    /// first.
    fn covers(&self, source: &Var) -> bool {
        self.columns.len() == source.columns()
            && (self.index.is_none() || source.touched().is_some())
    }
}

pub fn join(tape: &mut Tape, parts: Vec<Part>, dropout: Option<Dropout>) -> Result<Var> {
    assert!(
        (1..=MOST_PARTS).contains(&parts.len()),
        "join: {} parts",
        parts.len()
    );
    assert!(
        parts.iter().all(|part| part.rows() == parts[0].rows()),
        "join: the parts differ in rows"
    );
    if let ([only], None) = (parts.as_slice(), dropout)
        && only.index.is_none()
        && only.columns.len() == only.source.columns()
    {
        return Ok(only.source.clone());
    }
    record(tape, parts, dropout, None)
}

/// `input + dropout(branch)`
pub fn residual(
    tape: &mut Tape,
    input: &Var,
    branch: &Var,
    dropout: Option<Dropout>,
) -> Result<Var> {
    assert_eq!(
        (input.rows(), input.columns()),
        (branch.rows(), branch.columns()),
        "residual: the shapes"
    );
    record(
        tape,
        vec![Part::whole(branch)],
        dropout,
        Some(input.clone()),
    )
}

fn record(
    tape: &mut Tape,
    parts: Vec<Part>,
    dropout: Option<Dropout>,
    addend: Option<Var>,
) -> Result<Var> {
    let mut node = tape.node(parts.iter().map(|part| &part.source).chain(&addend));
    let output = node.output(
        parts[0].rows(),
        parts.iter().map(|part| part.columns.len()).sum(),
    )?;
    node.record(Join {
        parts,
        dropout,
        addend,
        output: output.clone(),
    });
    Ok(output)
}
