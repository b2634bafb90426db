//! Matrix products on a GPU: their operands, and the tiles into which they are cut.

use bytemuck::Zeroable;

use super::tiling::{Plan, Shape, TILES, tile_grid};
use crate::device::args::{GemmArgs, SUMMED_COLUMNS, Size};
use crate::device::{Descriptor, Kernel, Launcher, Result, Rows, Tensor};
use crate::tape::Var;

/// A matrix in device memory, as a product reads or writes it.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: u64,
    pub rows: Size,
    /// In a typical batch.
    pub usual_rows: usize,
    pub columns: usize,
    pub stride: usize,
    /// Floats to the same operand of the next product, when several run in one launch.
    pub step: usize,
}

impl Operand {
    pub fn of(gpu: &Launcher, tensor: &Tensor) -> Operand {
        let columns = tensor.columns();
        Operand {
            address: tensor.address(),
            rows: gpu.size(tensor.rows()),
            usual_rows: gpu.usual(tensor.rows()),
            columns,
            stride: columns,
            step: 0,
        }
    }

    /// At most `count` rows, from `first` on.
    pub fn slice(self, first: usize, count: usize) -> Operand {
        let limit = (count as i32).min(self.rows.limit - first as i32);
        let rows = Size {
            skip: first as i32,
            limit,
            ..self.rows
        };
        Operand {
            address: self.address + 4 * (first * self.stride) as u64,
            rows,
            usual_rows: self.usual_rows.min(count),
            ..self
        }
    }

    /// Whether a kernel may take its rows four floats at a time.
    fn is_aligned(&self) -> bool {
        self.address.is_multiple_of(16)
            && self.stride.is_multiple_of(4)
            && self.step.is_multiple_of(4)
    }

    /// Equal runs of columns, one for each product.
    pub fn side_by_side(self, products: usize) -> Operand {
        Operand {
            columns: self.columns / products,
            step: self.columns / products,
            ..self
        }
    }
}

/// The length of a product's sums.
struct Depth {
    size: Size,
    usual: usize,
}

impl Depth {
    fn rows_of(operand: Operand) -> Depth {
        Depth {
            size: operand.rows,
            usual: operand.usual_rows,
        }
    }
}

/// One launch of `kernels/gemm.cu`.
pub struct Gemm {
    transposition: &'static str,
    /// In a typical batch.
    usual_rows: usize,
    usual_depth: usize,
    arguments: GemmArgs,
}

impl Gemm {
    fn new(
        transposition: &'static str,
        out: Operand,
        left: Operand,
        right: Operand,
        depth: Depth,
    ) -> Gemm {
        let arguments = GemmArgs {
            left: left.address,
            right: right.address,
            out: out.address,
            m: out.rows,
            k: depth.size,
            products: 1,
            n: out.columns as i32,
            left_stride: left.stride as i32,
            right_stride: right.stride as i32,
            out_stride: out.stride as i32,
            left_step: left.step as i32,
            right_step: right.step as i32,
            out_step: out.step as i32,
            is_left_aligned: left.is_aligned().into(),
            is_right_aligned: right.is_aligned().into(),
            is_out_aligned: out.is_aligned().into(),
            ..GemmArgs::zeroed()
        };
        Gemm {
            transposition,
            usual_rows: out.usual_rows,
            usual_depth: depth.usual,
            arguments,
        }
    }

    /// `out = input × weight + bias + addend`
    pub fn forward(
        gpu: &Launcher,
        out: Operand,
        input: Operand,
        weight: Operand,
        extras: [Option<&Var>; 2],
    ) -> Result<()> {
        let mut gemm = Gemm::new("nn", out, input, weight, Depth::rows_of(weight));
        [gemm.arguments.bias, gemm.arguments.addend] =
            extras.map(|extra| extra.map_or(0, |var| var.value.address()));
        gemm.launch(gpu, false)
    }

    /// `gradient = upstream × weightᵀ`
    pub fn input_gradient(
        gpu: &Launcher,
        gradient: Operand,
        upstream: Operand,
        weight: Operand,
        accumulate: bool,
    ) -> Result<()> {
        let depth = Depth {
            size: gpu.size(Rows::Fixed(upstream.columns)),
            usual: upstream.columns,
        };
        Gemm::new("nt", gradient, upstream, weight, depth).launch(gpu, accumulate)
    }

    /// The weight's gradient is `inputᵀ × upstream`, and the bias's is the sum of the rows of
    /// `upstream`.
    /// Where the weight is taller than `input` is wide, it is several weights, each with a product
    /// of its own.
    pub fn weight_gradients(
        gpu: &Launcher,
        input: Operand,
        upstream: Operand,
        weight: &Var,
        bias: Option<&Var>,
    ) -> Result<()> {
        let weight_sink = weight.sink();
        let bias_sink = bias.and_then(Var::sink);
        if weight_sink.is_none() && bias_sink.is_none() {
            return Ok(());
        }
        // Of a frozen weight's gradient, no rows are computed.
        let (tensor, rows) = weight_sink
            .as_ref()
            .map_or((&weight.value, 0), |sink| (sink.tensor, input.columns));
        let out = Operand {
            step: input.columns * upstream.columns,
            ..Operand::of(gpu, tensor).slice(0, rows)
        };
        let mut gemm = Gemm::new("tn", out, input, upstream, Depth::rows_of(input));
        gemm.arguments.products = (weight.value.height() / input.columns) as i32;
        if let Some(sink) = bias_sink {
            gemm.arguments.column_sums = sink.tensor.address();
            gemm.arguments.accumulate_sums = sink.accumulate.into();
        }
        gemm.launch(gpu, weight_sink.is_some_and(|sink| sink.accumulate))
    }

    fn launch(mut self, gpu: &Launcher, accumulate: bool) -> Result<()> {
        if accumulate {
            self.arguments.addend = self.arguments.out;
        }
        let GemmArgs {
            m,
            k,
            n,
            products,
            column_sums,
            ..
        } = self.arguments;
        let columns = n as usize;
        let products = products as usize;
        let usual = Shape {
            rows: self.usual_rows,
            depth: self.usual_depth,
            columns,
            products,
        };
        let largest = Shape {
            rows: m.limit as usize,
            depth: k.limit as usize,
            columns,
            products,
        };

        let [shown_m, shown_k] = [m, k].map(|size| {
            if size.count == 0 {
                size.limit.to_string()
            } else {
                "rows".into()
            }
        });
        let site = format!("gemm {} {shown_m} x {shown_k} x {n}", self.transposition);
        let untuned = match gpu.may_split() || m.count == 0 {
            true => usual.quickest_plan(gpu.card().multiprocessors, gpu.may_split(), m.count != 0),
            false => Plan {
                tile: usual.tile_for_any_rows(),
                blocks_each: 0,
            },
        };
        let tile = gpu.choose(site.clone(), &TILES, untuned.tile);
        if gpu.may_split() {
            let options: Vec<usize> = (0..=Descriptor::SPLIT_BLOCKS_EACH).collect();
            let blocks_each = gpu.choose(format!("split {site}"), &options, untuned.blocks_each);
            self.arguments.split = gpu.split(blocks_each.min(Plan::most_blocks_each(tile)));
        }

        let mut blocks = self
            .arguments
            .split
            .most_blocks(largest.tiles(tile), largest.slices());
        if column_sums != 0 {
            blocks += columns.div_ceil(SUMMED_COLUMNS);
        }
        let kernel = Kernel::named(&format!(
            "gemm_{}_{}_{tile}",
            self.transposition,
            gpu.precision().name()
        ));
        // SAFETY: each operand describes its own tensor, and the ops check that their shapes agree.
        unsafe {
            gpu.launch(
                kernel,
                tile_grid([blocks, 1, 1], gpu.precision()),
                self.arguments,
            )
        }
    }
}
