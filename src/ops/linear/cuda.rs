use bytemuck::Zeroable;

use super::Linear;
use crate::device::args::{BLOCK, GemmArgs, Size};
use crate::device::{Grid, Launcher, Result, Rows, Tensor};
use crate::ops::join::Scatter;
use crate::tape::{OnGpu, Var};

const TILES: [usize; 3] = [128, 64, 32];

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
        let rows = Size { skip: first as i32, limit, ..self.rows };
        Operand {
            address: self.address + 4 * (first * self.stride) as u64,
            rows,
            usual_rows: self.usual_rows.min(count),
            ..self
        }
    }

    /// Equal runs of columns, one for each product.
    pub fn side_by_side(self, products: usize) -> Operand {
        Operand { columns: self.columns / products, step: self.columns / products, ..self }
    }
}

/// One launch of `kernels/gemm.cu`.
pub struct Gemm {
    transposition: &'static str,
    products: usize,
    usual_rows: usize,
    arguments: GemmArgs,
}

impl Gemm {
    fn new(transposition: &'static str, out: Operand, left: Operand, right: Operand, k: Size) -> Gemm {
        let arguments = GemmArgs {
            left: left.address,
            right: right.address,
            out: out.address,
            m: out.rows,
            k,
            n: out.columns as i32,
            left_stride: left.stride as i32,
            right_stride: right.stride as i32,
            out_stride: out.stride as i32,
            left_step: left.step as i32,
            right_step: right.step as i32,
            out_step: out.step as i32,
            ..GemmArgs::zeroed()
        };
        Gemm { transposition, products: 1, usual_rows: out.usual_rows, arguments }
    }

    /// `out = input × weight + bias + addend`
    pub fn forward(
        gpu: &Launcher,
        out: Operand,
        input: Operand,
        weight: &Var,
        extras: [Option<&Var>; 2],
    ) -> Result<()> {
        let weight = Operand::of(gpu, &weight.value);
        let mut gemm = Gemm::new("nn", out, input, weight, weight.rows);
        [gemm.arguments.bias, gemm.arguments.addend] = extras.map(|extra| extra.map_or(0, |var| var.value.address()));
        gemm.launch(gpu, false)
    }

    /// `gradient = upstream × weightᵀ`
    pub fn input_gradient(
        gpu: &Launcher,
        gradient: Operand,
        upstream: Operand,
        weight: &Var,
        accumulate: bool,
    ) -> Result<()> {
        let depth = gpu.size(Rows::Fixed(upstream.columns));
        Gemm::new("nt", gradient, upstream, Operand::of(gpu, &weight.value), depth).launch(gpu, accumulate)
    }

    /// The weight's gradient is `inputᵀ × upstream`, and the bias's is the sum of the rows of `upstream`.
    /// Where the weight is taller than `input` is wide, it is several weights, each with a product of its own.
    pub fn weight_gradients(
        gpu: &Launcher,
        input: Operand,
        upstream: Operand,
        weight: &Var,
        bias: Option<&Var>,
    ) -> Result<()> {
        let Some(sink) = weight.sink() else { return Ok(()) };
        let out =
            Operand { step: input.columns * upstream.columns, ..Operand::of(gpu, sink.tensor).slice(0, input.columns) };
        let mut gemm = Gemm::new("tn", out, input, upstream, input.rows);
        gemm.products = weight.value.height() / input.columns;
        if let Some(sums) = bias.and_then(Var::sink) {
            (gemm.arguments.column_sums, gemm.arguments.accumulate_sums) =
                (sums.tensor.address(), sums.accumulate.into());
        }
        gemm.launch(gpu, sink.accumulate)
    }

    fn launch(mut self, gpu: &Launcher, accumulate: bool) -> Result<()> {
        if accumulate {
            self.arguments.addend = self.arguments.out;
        }
        let GemmArgs { m, k, n, column_sums, .. } = self.arguments;
        let blocks = |rows: usize, tile: usize| [rows.div_ceil(tile), (n as usize).div_ceil(tile), self.products];
        // The largest tile that still gives every multiprocessor two blocks. Each sums in the same order.
        let fills_card = |&tile: &usize| {
            tile / 2 < self.usual_rows.min(n as usize)
                && blocks(self.usual_rows, tile).iter().product::<usize>() >= 2 * gpu.card().multiprocessors
        };
        let [shown_m, shown_k] =
            [m, k].map(|size| if size.count == 0 { size.limit.to_string() } else { "rows".into() });
        let site = format!("gemm {} {shown_m} x {shown_k} x {n}", self.transposition);
        let tile = gpu.choose(site, &TILES, TILES.into_iter().find(fills_card).unwrap_or(32));
        let kernel = format!("gemm_{}_{}_{tile}", self.transposition, gpu.precision().name());
        gpu.launch(
            &kernel,
            Grid::new(blocks(m.limit as usize + usize::from(column_sums != 0), tile), BLOCK),
            self.arguments,
        )
    }
}

impl OnGpu for Linear {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let (out, input) = (Operand::of(gpu, &self.output.value), Operand::of(gpu, &self.input.value));
        Gemm::forward(gpu, out, input, &self.weight, [self.bias.as_ref(), self.addend.as_ref()])
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let (upstream, input) = (Operand::of(gpu, self.output.upstream()), Operand::of(gpu, &self.input.value));
        let weights = || Gemm::weight_gradients(gpu, input, upstream, &self.weight, self.bias.as_ref());
        match self.weight.is_leaf() && self.bias.iter().all(Var::is_leaf) {
            true => gpu.aside(weights)?,
            false => weights()?,
        }
        if let Some(addend) = &self.addend {
            Scatter::whole(self.output.upstream()).launch(gpu, addend)?;
        }
        let Some(sink) = self.input.sink() else { return Ok(()) };
        Gemm::input_gradient(gpu, Operand::of(gpu, sink.tensor), upstream, &self.weight, sink.accumulate)
    }
}
