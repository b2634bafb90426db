//! Floats that come with the batch, such as pretrained vectors: `output = floats + addend`.

use bytemuck::Zeroable;
use ndarray::Array2;

use crate::device::args::PointwiseArgs;
use crate::device::{Batch, Cpu, Field, Grid, Launcher, Result, Rows, kernels, vector};
use crate::tape::{OnCpu, OnGpu, OnReference, Tape, Var};

struct Given {
    floats: Field,
    addend: Option<Var>,
    output: Var,
}

/// The output shares the gradient of `addend`, so there is no backward pass.
pub fn given(
    tape: &mut Tape,
    floats: Field,
    (rows, columns): (Rows, usize),
    addend: Option<Var>,
) -> Result<Var> {
    assert!(
        addend
            .iter()
            .all(|addend| (addend.rows(), addend.columns()) == (rows, columns)),
        "given: the addend's shape"
    );
    let mut node = tape.node(&addend);
    let output = node.output_with(
        rows,
        columns,
        addend.clone().and_then(|addend| addend.gradient),
    )?;
    node.record(Given {
        floats,
        addend,
        output: output.clone(),
    });
    Ok(output)
}

impl OnReference for Given {
    fn forward(&mut self, batch: &Batch) {
        let floats = batch.floats(self.floats);
        let columns = self.output.columns();
        let mut output = Array2::from_shape_fn((floats.len() / columns, columns), |(i, j)| {
            floats[i * columns + j].into()
        });
        self.addend
            .iter()
            .for_each(|addend| output += &addend.value.get(batch));
        self.output.value.set(output.view());
    }
}

impl OnCpu for Given {
    fn forward(&mut self, _cpu: &Cpu, batch: &Batch) {
        let mut output = self.output.value.write(batch);
        output.copy_from_slice(batch.floats(self.floats));
        self.addend
            .iter()
            .for_each(|addend| vector::add(&mut output, &addend.value.read(batch)));
    }
}

impl OnGpu for Given {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let arguments = PointwiseArgs {
            input: gpu.field(self.floats),
            gates: self
                .addend
                .as_ref()
                .map_or(0, |addend| addend.value.address()),
            out: self.output.value.address(),
            rows: gpu.size(self.output.rows()),
            columns: self.output.columns() as i32,
            ..PointwiseArgs::zeroed()
        };
        // SAFETY: the field and the addend have the output's shape.
        unsafe {
            gpu.launch(
                kernels::GIVEN_FORWARD,
                Grid::over(gpu.elements(&self.output.value)),
                arguments,
            )
        }
    }
}
