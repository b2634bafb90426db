//! A layer's matrices, rounded and laid out for Hopper's tensor cores as `kernels/panels.cuh`
//! describes.
//!
//! Each of the three is packed once a step, and serves two products.

use bytemuck::Zeroable;

use super::gemm::{Operand, Place, gemm_site};
use crate::device::args::{
    BLOCK, PACKED_COLUMNS, PACKED_ROWS, PANEL_FLOATS, PANEL_ROWS, PackArgs, Packed,
};
use crate::device::{
    Descriptor, Device, Gpu, Grid, Kernel, Launcher, Precision, Result, Tensor, Variants,
};
use crate::tape::{NewNode, Var};

pub const PANEL_TILES: [usize; 2] = [128, 64];
/// For a narrower weight, packing costs more than the quicker products save.
const LEAST_SIDE: usize = 256;

/// One matrix. TF32 has other panels for sums across its rows than for sums along them.
struct Panels {
    plain: Option<Tensor>,
    transposed: Option<Tensor>,
}

pub struct LayerPanels {
    input: Panels,
    weight: Panels,
    upstream: Panels,
}

/// The sums that products will take over a matrix.
#[derive(Clone, Copy)]
struct Sums {
    along_rows: bool,
    across_rows: bool,
}

fn kernel(precision: Precision) -> Option<Kernel<PackArgs>> {
    Kernel::find(&format!("pack_panels_{}", precision.name()))
}

/// Whether the card has these kernels, in the precision that it is set to.
pub fn has_panels(gpu: &Gpu) -> bool {
    kernel(gpu.variants().precision).is_some_and(|kernel| gpu.has_kernel(kernel))
}

/// Where it is chosen whether the layer with this weight uses them: 1 if so.
pub(super) fn panels_site(weight: &Tensor) -> String {
    format!("panels {} x {}", weight.height(), weight.columns())
}

/// Has training multiply the layer with this weight in panels, by this tile, if it is wide enough.
pub fn choose_panels(variants: &mut Variants, weight: &Tensor, tile: usize) {
    let inputs = Some(weight.height());
    let outputs = Some(weight.columns());
    variants.choose(&panels_site(weight), 1);
    for (form, shape) in [
        ("nn", [None, inputs, outputs]),
        ("nt", [None, outputs, inputs]),
        ("tn", [inputs, None, outputs]),
    ] {
        variants.choose(&gemm_site(form, shape, true), tile);
    }
}

impl Panels {
    fn new(
        node: &mut NewNode,
        precision: Precision,
        matrix: &Tensor,
        sums: Sums,
    ) -> Result<Panels> {
        let is_halved = precision == Precision::Bf16;
        let floats = matrix.columns().next_multiple_of(PANEL_ROWS) / if is_halved { 2 } else { 1 };
        let mut allocate = |is_needed: bool| {
            is_needed
                .then(|| node.padded_scratch(matrix.rows(), PANEL_ROWS, floats))
                .transpose()
        };
        Ok(Panels {
            plain: allocate(sums.along_rows || (sums.across_rows && is_halved))?,
            transposed: allocate(sums.across_rows && !is_halved)?,
        })
    }

    fn operand(&self, gpu: &Launcher, matrix: &Tensor) -> Operand {
        let along_rows = self.plain.as_ref().map(|plain| Place {
            address: plain.address(),
            stride: plain.columns() * PANEL_ROWS,
        });
        let transposed = self.transposed.as_ref().map(|transposed| Place {
            address: transposed.address(),
            stride: transposed.columns() / PANEL_ROWS * PANEL_FLOATS,
        });
        Operand {
            along_rows,
            across_rows: transposed.or(along_rows),
            ..Operand::of(gpu, matrix)
        }
    }

    fn arguments(&self, gpu: &Launcher, matrix: &Tensor) -> Packed {
        Packed {
            matrix: matrix.address(),
            panels: self.plain.as_ref().map_or(0, Tensor::address),
            transposed_panels: self.transposed.as_ref().map_or(0, Tensor::address),
            rows: gpu.size(matrix.rows()),
            columns: matrix.columns() as i32,
            is_aligned: matrix.columns().is_multiple_of(4).into(),
            ..Packed::zeroed()
        }
    }
}

fn pack(gpu: &Launcher, matrices: &[Packed]) -> Result<()> {
    let mut arguments = PackArgs {
        split: gpu.split(Descriptor::SPLIT_BLOCKS_EACH),
        ..PackArgs::zeroed()
    };
    arguments.matrices[..matrices.len()].copy_from_slice(matrices);
    let blocks = matrices.iter().map(|matrix| {
        let tasks = (matrix.columns as usize).next_multiple_of(PANEL_ROWS) / PACKED_COLUMNS;
        let pieces = (matrix.rows.limit as usize).div_ceil(PACKED_ROWS);
        if matrix.column_sums == 0 {
            tasks * pieces
        } else {
            arguments.split.most_blocks(tasks, pieces)
        }
    });
    let grid = Grid::new([blocks.max().unwrap_or(0), matrices.len(), 1], BLOCK);
    let kernel =
        kernel(gpu.precision()).expect("panels are made only in a precision that has them");
    // SAFETY: the panels were made for their matrices, with both sides padded.
    unsafe { gpu.launch(kernel, grid, arguments) }
}

impl LayerPanels {
    /// `None` where the device has no use for them.
    pub fn new(
        node: &mut NewNode,
        input: &Var,
        weight: &Var,
        output: &Var,
    ) -> Result<Option<LayerPanels>> {
        let Device::Gpu(gpu) = node.device() else {
            return Ok(None);
        };
        let precision = gpu.variants().precision;
        if !has_panels(gpu) || input.columns().min(output.columns()) < LEAST_SIDE {
            return Ok(None);
        }
        let to_input = input.gradient.is_some();
        let to_weight = weight.gradient.is_some();
        let mut panels = |matrix: &Var, along_rows, across_rows| {
            Panels::new(
                node,
                precision,
                &matrix.value,
                Sums {
                    along_rows,
                    across_rows,
                },
            )
        };
        Ok(Some(LayerPanels {
            input: panels(input, true, to_weight)?,
            weight: panels(weight, to_input, true)?,
            upstream: panels(output, to_input, to_weight)?,
        }))
    }

    pub fn pack_factors(&self, gpu: &Launcher, input: &Tensor, weight: &Tensor) -> Result<()> {
        pack(
            gpu,
            &[
                self.input.arguments(gpu, input),
                self.weight.arguments(gpu, weight),
            ],
        )
    }

    /// The input and the weight, once they are packed.
    pub fn factors(&self, gpu: &Launcher, input: &Tensor, weight: &Tensor) -> (Operand, Operand) {
        (
            self.input.operand(gpu, input),
            self.weight.operand(gpu, weight),
        )
    }

    /// Also gives `bias` its gradient.
    pub fn pack_upstream(
        &self,
        gpu: &Launcher,
        upstream: &Tensor,
        bias: Option<&Var>,
    ) -> Result<Operand> {
        let mut arguments = self.upstream.arguments(gpu, upstream);
        if let Some(sink) = bias.and_then(Var::sink) {
            arguments.column_sums = sink.tensor.address();
            arguments.accumulate_sums = sink.accumulate.into();
        }
        pack(gpu, &[arguments])?;
        Ok(self.upstream.operand(gpu, upstream))
    }
}
