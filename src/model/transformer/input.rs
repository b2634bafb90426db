//! A batch's pieces on a tape.

use super::pieces::Pieces;
use super::stack::Context;
use crate::device::{Batch, Field, Result};
use crate::model::piece_table::PieceTable;
use crate::ops;
use crate::tape::{Tape, Var};

#[derive(Clone, Copy)]
pub struct PieceInput {
    pub context: Context,
    /// A vector for each piece.
    vectors: Field,
    width: usize,
}

impl PieceInput {
    /// With the variable that holds the vectors.
    pub fn record(tape: &mut Tape, width: usize) -> Result<(PieceInput, Var)> {
        let count = tape.layout.axis();
        let rows = tape.layout.axis();
        let context = Context {
            windows: tape.layout.segments(count, rows),
            positions: tape.index(rows),
            dropout: None,
        };
        let vectors = tape.layout.field(rows, width);
        let var = ops::given(tape, vectors, (rows, width), None)?;
        Ok((
            PieceInput {
                context,
                vectors,
                width,
            },
            var,
        ))
    }

    /// Sets all but the vectors, and returns those to be written.
    pub fn fill<'a>(&self, batch: &'a mut Batch, pieces: &Pieces) -> &'a mut [f32] {
        batch.set_segments(self.context.windows, pieces.lengths.iter().copied());
        batch.set_index(self.context.positions, pieces.positions());
        batch.floats_mut(self.vectors, pieces.ids.len() * self.width)
    }

    /// The vectors are the pieces' embeddings.
    pub fn fill_from(&self, batch: &mut Batch, pieces: &Pieces, table: &PieceTable) {
        let vectors = self.fill(batch, pieces).chunks_exact_mut(self.width);
        for (vector, &id) in vectors.zip(&pieces.ids) {
            table.read(id as usize, vector);
        }
    }
}
