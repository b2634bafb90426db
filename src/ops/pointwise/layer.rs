use super::highway;
use crate::device::Result;
use crate::ops::linear::Linear;
use crate::parameter::Parameters;
use crate::tape::{Tape, Var};

#[derive(Clone)]
pub struct Highway {
    gates: Linear,
}

impl Highway {
    pub fn new(parameters: &mut Parameters, name: &str, width: usize) -> Highway {
        Highway {
            gates: Linear::new(parameters, name, width, 2 * width),
        }
    }

    pub fn forward(&self, tape: &mut Tape, input: &Var) -> Result<Var> {
        let gates = self.gates.forward(tape, input)?;
        highway(tape, input, &gates)
    }
}
