//! `output = input × weight + bias + addend`, with `weight` of shape `[inputs, outputs]` and `bias`
//! one row.

mod cpu;
mod cuda;
mod gemm;
mod layer;
mod reference;
mod tiling;

pub(super) use cpu::weight_gradients as cpu_weight_gradients;
pub(super) use gemm::{Gemm, Operand};
pub(super) use tiling::tile_grid;

pub use layer::{Linear, LinearVars};

use crate::device::Result;
use crate::tape::{Tape, Var};

struct LinearOp {
    input: Var,
    weight: Var,
    bias: Option<Var>,
    addend: Option<Var>,
    output: Var,
}

pub fn linear(
    tape: &mut Tape,
    input: &Var,
    weight: &Var,
    bias: Option<&Var>,
    addend: Option<&Var>,
) -> Result<Var> {
    assert_eq!(
        input.columns(),
        weight.value.height(),
        "linear: the input's columns and the weight's rows"
    );
    for extra in bias.iter().chain(&addend) {
        assert_eq!(
            extra.columns(),
            weight.columns(),
            "linear: the columns of the bias or addend, and of the weight"
        );
    }
    let mut node = tape.node([input, weight].into_iter().chain(bias).chain(addend));
    let output = node.output(input.rows(), weight.columns())?;
    let bias = bias.cloned();
    let addend = addend.cloned();
    node.count(&[input.rows()], input.columns() * weight.columns());
    node.record(LinearOp {
        input: input.clone(),
        weight: weight.clone(),
        bias,
        addend,
        output: output.clone(),
    });
    Ok(output)
}
