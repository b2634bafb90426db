use super::{Directions, Recurrence, lstm};
use crate::device::{Index, Result, Segments};
use crate::ops::linear::Linear;
use crate::parameter::{Init, Parameter, Parameters, Role};
use crate::tape::{Tape, Var};

/// Its two halves are apart, so that the input's projection can be computed once for a table and
/// then looked up.
#[derive(Clone)]
pub struct Lstm {
    pub projection: Linear,
    recurrent: Parameter,
    directions: Directions,
}

impl Lstm {
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        hidden: usize,
        directions: Directions,
    ) -> Lstm {
        let width = directions.count() * hidden;
        let projection = Linear::with_fan_in(parameters, name, inputs, (4 * width).into(), hidden);
        let init = Init::Uniform((hidden as f64).sqrt().recip());
        let recurrent = Parameter::new(
            format!("{name}.recurrent"),
            [width.into(), (4 * hidden).into()],
            Role::Weight,
            init,
        );
        Lstm {
            projection,
            recurrent: parameters.declare(recurrent),
            directions,
        }
    }

    /// Of the states of all directions.
    pub fn width(&self) -> usize {
        self.recurrent.height()
    }

    /// `projected` is from the projection. The rest is as in [`Recurrence`].
    pub fn recur(
        &self,
        tape: &mut Tape,
        projected: &Var,
        sequences: Segments,
        lookup: Option<Index>,
        ends_only: bool,
    ) -> Result<Var> {
        let recurrent = self.recurrent.var(tape, None)?;
        lstm(
            tape,
            projected,
            &recurrent,
            Recurrence {
                sequences,
                lookup,
                directions: self.directions,
                ends_only,
            },
        )
    }
}
