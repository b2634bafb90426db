use super::linear;
use crate::device::Result;
use crate::parameter::{Axis, Init, Parameter, Parameters, Role};
use crate::tape::{Tape, Var};

#[derive(Clone)]
pub struct Linear {
    pub weight: Parameter,
    pub bias: Parameter,
}

/// A linear layer on a tape: one that a model owns, or one that is computed from several.
#[derive(Clone)]
pub struct LinearVars {
    pub weight: Var,
    pub bias: Var,
}

impl Linear {
    pub fn new(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: impl Into<Axis>,
    ) -> Linear {
        Linear::with_fan_in(parameters, name, inputs, outputs.into(), inputs)
    }

    /// It starts within ± the inverse root of `fan_in`.
    pub fn with_fan_in(
        parameters: &mut Parameters,
        name: &str,
        inputs: usize,
        outputs: Axis,
        fan_in: usize,
    ) -> Linear {
        let init = Init::Uniform((fan_in as f64).sqrt().recip());
        let weight = Parameter::new(
            format!("{name}.weight"),
            [inputs.into(), outputs],
            Role::Weight,
            init,
        );
        let bias = Parameter::new(
            format!("{name}.bias"),
            [1.into(), outputs],
            Role::Bias,
            init,
        );
        Linear {
            weight: parameters.declare(weight),
            bias: parameters.declare(bias),
        }
    }

    pub fn outputs(&self) -> usize {
        self.weight.columns()
    }

    pub fn vars(&self, tape: &mut Tape) -> Result<LinearVars> {
        Ok(LinearVars {
            weight: self.weight.var(tape, None)?,
            bias: self.bias.var(tape, None)?,
        })
    }

    pub fn forward(&self, tape: &mut Tape, input: &Var) -> Result<Var> {
        self.vars(tape)?.forward(tape, input, None)
    }
}

impl LinearVars {
    pub fn forward(&self, tape: &mut Tape, input: &Var, addend: Option<&Var>) -> Result<Var> {
        linear(tape, input, &self.weight, Some(&self.bias), addend)
    }

    /// The layer that does what this one and then `next` do.
    pub fn then(&self, tape: &mut Tape, next: &LinearVars) -> Result<LinearVars> {
        Ok(LinearVars {
            weight: linear(tape, &self.weight, &next.weight, None, None)?,
            bias: next.forward(tape, &self.bias, None)?,
        })
    }
}
