use super::layer_norm;
use crate::device::Result;
use crate::parameter::{Init, Parameter, Parameters, Role};
use crate::tape::{Tape, Var};

#[derive(Clone)]
pub struct LayerNorm {
    gain: Parameter,
    bias: Parameter,
    epsilon: f32,
}

impl LayerNorm {
    pub fn new(parameters: &mut Parameters, name: &str, width: usize, epsilon: f32) -> LayerNorm {
        let mut row = |part: &str, value| {
            let axes = [1.into(), width.into()];
            parameters.declare(Parameter::new(
                format!("{name}.{part}"),
                axes,
                Role::Bias,
                Init::Constant(value),
            ))
        };
        LayerNorm {
            gain: row("weight", 1.0),
            bias: row("bias", 0.0),
            epsilon,
        }
    }

    pub fn forward(&self, tape: &mut Tape, input: &Var) -> Result<Var> {
        let gain = self.gain.var(tape, None)?;
        let bias = self.bias.var(tape, None)?;
        layer_norm(tape, input, &gain, &bias, self.epsilon)
    }
}
