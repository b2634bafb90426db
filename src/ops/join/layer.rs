use super::Part;
use crate::device::{Index, Result};
use crate::parameter::{Axis, Init, Parameter, Parameters, Role};
use crate::tape::Tape;

#[derive(Clone)]
pub struct Embedding {
    pub table: Parameter,
}

impl Embedding {
    /// It starts within ± `range`.
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        rows: impl Into<Axis>,
        size: usize,
        range: f64,
    ) -> Embedding {
        Embedding {
            table: parameters.declare(Embedding::table(name, rows.into(), size, range)),
        }
    }

    /// The parameter alone, for a caller that has more to say of it.
    pub fn table(name: &str, rows: Axis, size: usize, range: f64) -> Parameter {
        Parameter::new(
            format!("{name}.table"),
            [rows, size.into()],
            Role::Embedding,
            Init::Uniform(range),
        )
    }

    pub fn size(&self) -> usize {
        self.table.columns()
    }

    /// The rows of `index`, as a part to be joined.
    pub fn forward(&self, tape: &mut Tape, index: Index) -> Result<Part> {
        Ok(Part::lookup(&self.table.var(tape, Some(index))?, index))
    }
}
