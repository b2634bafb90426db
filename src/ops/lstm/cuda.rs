use bytemuck::Zeroable;

use super::{Directions, LstmOp, Recurrence};
use crate::device::args::{LSTM_STEP_TILE, LSTM_THREADS, LSTM_TILE, LSTM_UNITS, LstmArgs};
use crate::device::{Device, Grid, Kernel, Launcher, Result, Rows, Tensor};
use crate::ops::join::Scatter;
use crate::ops::linear::{Gemm, Operand, tile_grid};
use crate::tape::{NewNode, OnGpu, Var};

/// The numbers of units for which `kernels/lstm.cu` holds the weights in registers.
const ON_CHIP_SIZES: [usize; 6] = [32, 64, 128, 160, 224, 320];
const MOST_GROUPS: usize = 256;
/// Those kernels multiply two sequences at a time.
const LEAST_TILE: usize = 2;

/// See `LstmArgs`.
pub struct Saved {
    previous: Tensor,
    cells: Tensor,
    gates: Tensor,
    /// Without a look-up, these are the gradients of the input, and are written there at once.
    gate_gradients: Tensor,
    carries: Tensor,
    arrivals: Tensor,
}

/// Rows of states start on a sector of memory, since every block reads them at every step.
fn pitch(hidden: usize) -> usize {
    hidden.next_multiple_of(8)
}

impl Saved {
    pub fn new(node: &mut NewNode, input: &Var, over: Recurrence, hidden: usize) -> Result<Saved> {
        let sequences = over.sequences;
        let directions = over.directions.count();
        let width = directions * pitch(hidden);
        let trained = usize::from(node.has_backward());
        let gate_gradients = match &input.gradient {
            Some(gradient) if over.lookup.is_none() => gradient.tensor.clone(),
            _ => node.gpu_scratch(sequences.rows, trained * input.columns())?,
        };
        if matches!(node.device(), Device::Gpu(_)) {
            // It marks them as pending.
            node.write_gradients_early();
        }
        Ok(Saved {
            previous: node.gpu_scratch(sequences.rows, width)?,
            cells: node.gpu_scratch(sequences.rows, width)?,
            gates: node.gpu_scratch(sequences.rows, trained * input.columns())?,
            gate_gradients,
            carries: node.gpu_scratch(sequences.count, trained * width)?,
            arrivals: node.gpu_scratch(Rows::Fixed(MOST_GROUPS), 2)?,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pass {
    Forward,
    Backward,
}

impl LstmOp {
    fn arguments(&self, gpu: &Launcher) -> LstmArgs {
        LstmArgs {
            inputs: self.input.value.address(),
            ids: self.over.lookup.map_or(0, |index| gpu.field(index.ids)),
            weights: self.weight.value.address(),
            sequences: gpu.field(self.over.sequences.by_length),
            out: self.output.value.address(),
            previous: self.gpu.previous.address(),
            cells: self.gpu.cells.address(),
            gates: if self.output.gradient.is_some() {
                self.gpu.gates.address()
            } else {
                0
            },
            gate_gradients: self.gpu.gate_gradients.address(),
            carries: self.gpu.carries.address(),
            arrivals: self.gpu.arrivals.address(),
            count: gpu.size(self.over.sequences.count),
            hidden: self.hidden as i32,
            pitch: pitch(self.hidden) as i32,
            directions: self.over.directions.count() as i32,
            first_is_reversed: (self.over.directions == Directions::Backward).into(),
            ends_only: self.over.ends_only.into(),
            ..LstmArgs::zeroed()
        }
    }

    /// The kernel that takes all steps in one launch, if this card can hold the weights.
    fn on_chip(&self, gpu: &Launcher, pass: Pass) -> Result<Option<(Kernel<LstmArgs>, Grid)>> {
        let Some(size) = ON_CHIP_SIZES
            .into_iter()
            .find(|&size| size >= self.hidden && gpu.card().cooperative)
        else {
            return Ok(None);
        };
        let (kernel, shared) = match pass {
            Pass::Forward => (
                format!("lstm_forward_{size}"),
                LSTM_TILE * (size + 4 * LSTM_THREADS),
            ),
            Pass::Backward => (
                format!("lstm_backward_{size}"),
                LSTM_TILE * (4 * size + LSTM_THREADS),
            ),
        };
        let kernel = Kernel::named(&kernel);
        let blocks = self.hidden.div_ceil(LSTM_UNITS);
        let directions = self.over.directions.count();
        let resident = gpu.resident_blocks(kernel, LSTM_THREADS, shared)?;
        // The options are how many blocks share a multiprocessor, with 0 for a launch at each step.
        let most = resident / gpu.card().multiprocessors;
        let site = format!("lstm {pass:?} {directions} x {}", self.hidden).to_lowercase();
        let sharing = gpu.choose(
            site,
            &(0..=most.min(3))
                .chain((most > 3).then_some(most))
                .collect::<Vec<_>>(),
            most,
        );
        let resident_groups = sharing * gpu.card().multiprocessors / (blocks * directions);
        let groups = gpu
            .capacity(self.over.sequences.count)
            .div_ceil(LEAST_TILE)
            .min(resident_groups)
            .min(MOST_GROUPS);
        let grid = Grid {
            cooperative: true,
            ..Grid::new([blocks, groups, directions], LSTM_THREADS).sharing(shared)
        };
        Ok((groups > 0).then_some((kernel, grid)))
    }

    fn recur(&self, gpu: &Launcher, pass: Pass, arguments: LstmArgs) -> Result<()> {
        if let Some((kernel, grid)) = self.on_chip(gpu, pass)? {
            // SAFETY: `lstm` checked the shapes, and the saved tensors were made to fit.
            return unsafe { gpu.launch(kernel, grid, arguments) };
        }
        let count = gpu.capacity(self.over.sequences.count);
        let steps = gpu.capacity(self.over.sequences.longest);
        let (kernel, columns) = match pass {
            Pass::Forward => ("lstm_step_forward", 4 * self.hidden),
            Pass::Backward => ("lstm_step_backward", self.hidden),
        };
        let kernel = Kernel::named(&format!("{kernel}_{}", gpu.precision().name()));
        let blocks = [
            count.div_ceil(LSTM_STEP_TILE),
            columns.div_ceil(LSTM_STEP_TILE),
            self.over.directions.count(),
        ];
        let grid = tile_grid(blocks, gpu.precision());
        (0..steps).try_for_each(|step| {
            let step = if pass == Pass::Forward {
                step
            } else {
                steps - 1 - step
            };
            // SAFETY: as above.
            unsafe {
                gpu.launch(
                    kernel,
                    grid,
                    LstmArgs {
                        step: step as i32,
                        ..arguments
                    },
                )
            }
        })
    }
}

impl OnGpu for LstmOp {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        self.recur(gpu, Pass::Forward, self.arguments(gpu))
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let direct = if self.over.lookup.is_none() {
            self.input.sink()
        } else {
            None
        };
        assert!(
            direct.is_none_or(|sink| !sink.accumulate),
            "lstm: the input has another use"
        );
        let gradients = &self.gpu.gate_gradients;
        self.recur(
            gpu,
            Pass::Backward,
            LstmArgs {
                out: self.output.upstream().address(),
                ..self.arguments(gpu)
            },
        )?;

        let by_direction =
            |tensor| Operand::of(gpu, tensor).side_by_side(self.over.directions.count());
        let previous = Operand {
            columns: self.hidden,
            ..by_direction(&self.gpu.previous)
        };
        let upstream = by_direction(gradients);
        gpu.on_side_stream(|| Gemm::weight_gradients(gpu, previous, upstream, &self.weight, None))?;
        match self.over.lookup {
            None => Ok(()),
            index => Scatter {
                index,
                ..Scatter::whole(gradients)
            }
            .launch(gpu, &self.input),
        }
    }
}
