//! Reverse-mode automatic differentiation over coarse ops.
//!
//! A network is recorded once, against rows and lists that a batch fills in later. [`Tape::run`] then plays the ops
//! forwards and, in training, backwards and through the optimiser. On a GPU that whole step is one graph.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::Array2;

use crate::device::{
    Batch, Cpu, Descriptor, Device, Gpu, Graph, Index, Inverse, Launcher, Layout, Result, Rows, Site, Tensor,
};

/// Small sizes, such as the length of the longest word, vary by more than their share.
const GPU_SPARE_ROWS: usize = 8;

/// An op's equations, written plainly in `f64`.
pub trait OnReference {
    fn forward(&mut self, batch: &Batch);
    fn backward(&mut self, _batch: &Batch) {}
}

pub trait OnCpu {
    fn forward(&mut self, cpu: &Cpu, batch: &Batch);
    fn backward(&mut self, _cpu: &Cpu, _batch: &Batch) {}
}

pub trait OnGpu {
    fn forward(&mut self, gpu: &Launcher) -> Result<()>;
    fn backward(&mut self, _gpu: &Launcher) -> Result<()> {
        Ok(())
    }
}

pub trait Op: OnReference + OnCpu + OnGpu + Send {}
impl<T: OnReference + OnCpu + OnGpu + Send> Op for T {}

/// A tensor, with its gradient if it has one. Every recorded result must reach the loss.
#[derive(Clone)]
pub struct Var {
    pub value: Tensor,
    pub gradient: Option<Gradient>,
}

#[derive(Clone)]
pub struct Gradient {
    pub tensor: Tensor,
    /// For an embedding table: the gradient has a row for each id that the batch touched, and for no other.
    pub touched: Option<Inverse>,
    /// Whether the optimiser is the only reader.
    pub is_leaf: bool,
    written: Arc<AtomicBool>,
}

/// Where an op's backward pass puts its share of a gradient.
pub struct Sink<'a> {
    pub tensor: &'a Tensor,
    /// The first op to write a gradient in a pass overwrites it, which saves clearing it. The others add to it.
    pub accumulate: bool,
}

impl Var {
    pub fn constant(value: Tensor) -> Var {
        Var { value, gradient: None }
    }

    pub fn rows(&self) -> Rows {
        self.value.rows()
    }

    pub fn columns(&self) -> usize {
        self.value.columns()
    }

    /// The gradient of an op's own result, in its backward pass.
    pub fn upstream(&self) -> &Tensor {
        &self.gradient.as_ref().expect("results have gradients in training").tensor
    }

    /// Claims the gradient for writing. An op calls this once a pass for each use of the variable.
    pub fn sink(&self) -> Option<Sink<'_>> {
        let gradient = self.gradient.as_ref()?;
        Some(Sink { tensor: &gradient.tensor, accumulate: gradient.written.swap(true, Ordering::Relaxed) })
    }

    /// On the reference device, adds `share` to the gradient. For a table, `share` has all of its rows.
    pub fn add_gradient(&self, batch: &Batch, mut share: Array2<f64>) {
        let Some(sink) = self.sink() else { return };
        if let Some(touched) = self.touched() {
            let ids: Vec<usize> = batch.get(touched.ids).iter().map(|&id| id as usize).collect();
            share = share.select(ndarray::Axis(0), &ids);
        }
        if sink.accumulate {
            share += &sink.tensor.get(batch);
        }
        sink.tensor.set(share.view());
    }

    pub fn touched(&self) -> Option<Inverse> {
        self.gradient.as_ref()?.touched
    }

    pub fn is_leaf(&self) -> bool {
        self.gradient.as_ref().is_none_or(|gradient| gradient.is_leaf)
    }
}

impl Sink<'_> {
    /// On the CPU, the gradient ready to be added to.
    pub fn sums(&self, cpu: &Cpu, batch: &Batch) -> parking_lot::MappedRwLockWriteGuard<'_, [f32]> {
        let mut sums = self.tensor.write(batch);
        if !self.accumulate {
            cpu.each_block(&mut sums, self.tensor.columns(), |_, block| block.fill(0.0));
        }
        sums
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Train,
    Infer,
}

/// Where a pass stands when a batch is taken in parts, whose gradients add up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub is_first: bool,
    /// The optimiser runs after this one.
    pub is_last: bool,
}

pub struct Tape {
    pub layout: Layout,
    device: Device,
    mode: Mode,
    ops: Vec<Box<dyn Op>>,
    /// Ops that follow the backward pass.
    updates: Vec<Box<dyn Op>>,
    trainable: Vec<Var>,
    gradients: Vec<Gradient>,
    /// Multiply-adds of the forward pass, each times some numbers of rows.
    arithmetic: Vec<(Vec<Rows>, usize)>,
    /// The tensors whose rows vary, the most rows that they have had, and the most that they have room for.
    varying: Vec<Tensor>,
    largest: Batch,
    capacity: Batch,
    is_reserved: bool,
    usual: Option<Batch>,
    captured: Option<(BTreeMap<Part, Graph>, Descriptor)>,
    sites: Vec<Site>,
}

impl Tape {
    pub fn new(device: &Device, mode: Mode) -> Tape {
        Tape {
            layout: Layout::default(),
            device: device.clone(),
            mode,
            ops: Vec::new(),
            updates: Vec::new(),
            trainable: Vec::new(),
            gradients: Vec::new(),
            arithmetic: Vec::new(),
            varying: Vec::new(),
            largest: Batch::default(),
            capacity: Batch::default(),
            is_reserved: false,
            usual: None,
            captured: None,
            sites: Vec::new(),
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn is_training(&self) -> bool {
        self.mode == Mode::Train
    }

    pub fn index(&mut self, rows: Rows) -> Index {
        self.layout.index(rows, self.is_training())
    }

    /// A tensor that the tape keeps large enough for each batch.
    pub fn tensor(&mut self, rows: Rows, columns: usize) -> Result<Tensor> {
        Ok(self.adopt(Tensor::zeros(&self.device, rows, columns)?))
    }

    /// Keeps `tensor`, which is on the tape's device, large enough for each batch.
    pub fn adopt(&mut self, tensor: Tensor) -> Tensor {
        if let Rows::Varying(_) = tensor.rows() {
            self.varying.push(tensor.clone());
            self.is_reserved = false;
        }
        tensor
    }

    /// A tensor that only an op's kernels use. On other devices it takes no memory.
    pub fn gpu_tensor(&mut self, rows: Rows, columns: usize) -> Result<Tensor> {
        self.tensor(rows, if matches!(self.device, Device::Gpu(_)) { columns } else { 0 })
    }

    fn differentiable(&mut self, value: Tensor, touched: Option<Inverse>, is_leaf: bool) -> Result<Var> {
        if !self.is_training() {
            return Ok(Var::constant(value));
        }
        let tensor = self.tensor(touched.map_or(value.rows(), |touched| touched.count), value.columns())?;
        let gradient = Gradient { tensor, touched, is_leaf, written: Arc::default() };
        self.gradients.push(gradient.clone());
        Ok(Var { value, gradient: Some(gradient) })
    }

    /// Room for an op's result.
    pub fn result(&mut self, rows: Rows, columns: usize) -> Result<Var> {
        let value = self.tensor(rows, columns)?;
        self.differentiable(value, None, false)
    }

    /// Weights to be trained. A table that is only ever read through `index` is updated in those rows alone.
    pub fn parameter(&mut self, value: &Tensor, index: Option<Index>) -> Result<Var> {
        if let Some(known) = self.trainable.iter().find(|known| known.value.is(value)) {
            return Ok(known.clone());
        }
        let var = self.differentiable(value.clone(), index.and_then(|index| index.inverse), true)?;
        self.trainable.extend(self.is_training().then(|| var.clone()));
        Ok(var)
    }

    pub fn trainable(&self) -> &[Var] {
        &self.trainable
    }

    pub fn record(&mut self, op: impl Op + 'static) {
        self.captured = None;
        self.ops.push(Box::new(op));
    }

    /// Records an op whose forward pass runs after all gradients are known.
    pub fn record_update(&mut self, op: impl Op + 'static) {
        self.captured = None;
        self.updates.push(Box::new(op));
    }

    /// Notes that batches as large as `batch` will come. Noting the largest first saves growing step by step.
    pub fn expect(&mut self, batch: &Batch) {
        self.largest.grow_to(batch);
        self.is_reserved &= self.capacity.holds(batch);
    }

    /// Notes a typical batch of training, to which a GPU's kernels are fitted.
    pub fn expect_usually(&mut self, batch: &Batch) {
        (self.usual, self.captured) = (Some(batch.clone()), None);
    }

    /// Gives back the room that batches have taken.
    pub fn shrink(&mut self) -> Result<()> {
        (self.largest, self.is_reserved) = (Batch::default(), false);
        self.reserve(&Batch::default())
    }

    /// On a GPU, the choices among kernels in the latest step.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// Notes that an op's forward pass takes `multiply_adds` times each of `factors`.
    pub fn count(&mut self, factors: &[Rows], multiply_adds: usize) {
        self.arithmetic.push((factors.into(), multiply_adds));
    }

    /// The floating-point operations of a step, and the bytes that it must move: each gradient and its value once, and
    /// for the optimiser the weights and two moments in and out.
    pub fn cost(&self, batch: &Batch) -> (f64, f64) {
        let product = |(factors, count): &(Vec<Rows>, usize)| {
            factors.iter().map(|&rows| batch.size(rows)).product::<usize>() * count
        };
        let floats = |tensor: &Tensor| batch.size(tensor.rows()) * tensor.columns();
        let passes = |gradient: &Gradient| if gradient.is_leaf && !self.updates.is_empty() { 7 } else { 2 };
        let moved: usize = match self.mode {
            Mode::Train => self.gradients.iter().map(|gradient| passes(gradient) * floats(&gradient.tensor)).sum(),
            Mode::Infer => self.varying.iter().map(floats).sum(),
        };
        let flops = self.arithmetic.iter().map(product).sum::<usize>() * if self.is_training() { 6 } else { 2 };
        (flops as f64, (size_of::<f32>() * moved) as f64)
    }

    /// Makes room for `batch`. Results are lost if the tensors have to grow.
    pub fn reserve(&mut self, batch: &Batch) -> Result<()> {
        self.expect(batch);
        if !self.is_reserved {
            self.captured = None;
            // Growing costs a GPU most, since it has to capture its step again.
            self.capacity = match self.device {
                Device::Gpu(_) => self.largest.map_sizes(|size| size + size / 4 + GPU_SPARE_ROWS),
                _ => self.largest.map_sizes(|size| size + size / 8),
            };
            self.varying.iter().try_for_each(|tensor| tensor.reserve(&self.device, &self.capacity))?;
            self.is_reserved = true;
        }
        if let (Device::Gpu(gpu), None) = (&self.device, &self.captured) {
            let descriptor = Descriptor::new(gpu, &self.layout, &self.capacity, self.is_training())?;
            self.captured = Some((BTreeMap::new(), descriptor));
        }
        Ok(())
    }

    /// One step. On a GPU it is only queued; reading a tensor waits for it.
    pub fn run(&mut self, batch: &Batch) -> Result<()> {
        self.run_part(batch, Part { is_first: true, is_last: true })
    }

    /// Lets `part` of the batch `whole` add to the same rows of each table's gradient as the other parts do.
    pub fn align(&self, part: &mut Batch, whole: &Batch) {
        self.trainable.iter().filter_map(Var::touched).for_each(|inverse| part.widen(inverse, whole));
    }

    /// Part of a step. All parts must be [aligned](Tape::align), and [expected](Tape::expect) before the first is run.
    pub fn run_part(&mut self, batch: &Batch, part: Part) -> Result<()> {
        self.reserve(batch)?;
        match self.device.clone() {
            Device::Reference => self.play(part, |op, pass| {
                match pass {
                    Pass::Backward => OnReference::backward(op, batch),
                    _ => OnReference::forward(op, batch),
                }
                Ok(())
            }),
            Device::Cpu(cpu) => cpu.enter(|| {
                self.play(part, |op, pass| {
                    match pass {
                        Pass::Backward => OnCpu::backward(op, &cpu, batch),
                        _ => OnCpu::forward(op, &cpu, batch),
                    }
                    Ok(())
                })
            }),
            Device::Gpu(gpu) => {
                if self.captured.as_ref().is_none_or(|(graphs, _)| !graphs.contains_key(&part)) {
                    self.capture(&gpu, part)?;
                }
                let (graphs, descriptor) = self.captured.as_mut().expect("the step was captured above");
                descriptor.upload(batch)?;
                // SAFETY: the graphs are dropped whenever the tensors are reallocated.
                unsafe { graphs[&part].replay() }
            }
        }
    }

    fn capture(&mut self, gpu: &Gpu, part: Part) -> Result<()> {
        let (capacity, usual) = (self.capacity.clone(), self.usual.clone());
        let (mut graphs, descriptor) = self.captured.take().expect("reserving makes the descriptor");
        let launcher = Launcher::new(&descriptor, &capacity, usual.as_ref())?;
        graphs.insert(part, Graph::capture(gpu, || self.launch(&launcher, part))?);
        self.sites = launcher.into_sites();
        self.captured = Some((graphs, descriptor));
        Ok(())
    }

    fn launch(&mut self, launcher: &Launcher, part: Part) -> Result<()> {
        launcher.unpack_batch()?;
        let launched = self.play(part, |op, pass| match pass {
            Pass::Forward => OnGpu::forward(op, launcher),
            Pass::Backward => OnGpu::backward(op, launcher),
            Pass::Update => launcher.join_side_stream().and_then(|()| OnGpu::forward(op, launcher)),
        });
        launched.and(launcher.join_side_stream())
    }

    fn play(&mut self, part: Part, mut visit: impl FnMut(&mut dyn Op, Pass) -> Result<()>) -> Result<()> {
        self.gradients
            .iter()
            .for_each(|gradient| gradient.written.store(gradient.is_leaf && !part.is_first, Ordering::Relaxed));
        self.ops.iter_mut().try_for_each(|op| visit(op.as_mut(), Pass::Forward))?;
        if self.is_training() {
            self.ops.iter_mut().rev().try_for_each(|op| visit(op.as_mut(), Pass::Backward))?;
        }
        self.updates.iter_mut().filter(|_| part.is_last).try_for_each(|op| visit(op.as_mut(), Pass::Update))
    }
}

enum Pass {
    Forward,
    Backward,
    Update,
}
