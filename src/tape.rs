//! Reverse-mode automatic differentiation over coarse ops.
//!
//! A network is recorded once, against rows and lists that a batch fills in later. [`Tape::run`] then plays the ops
//! forwards and, in training, backwards and through the optimiser. On a GPU that whole step is one graph.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ndarray::Array2;

use crate::device::{Batch, Cpu, Descriptor, Device, Graph, Index, Inverse, Launcher, Layout, Result, Rows, Tensor};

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

pub struct Tape {
    pub layout: Layout,
    device: Device,
    mode: Mode,
    ops: Vec<Box<dyn Op>>,
    /// Ops that follow the backward pass.
    updates: Vec<Box<dyn Op>>,
    trainable: Vec<Var>,
    written: Vec<Arc<AtomicBool>>,
    /// The tensors whose rows vary, and the most rows that they have room for.
    varying: Vec<Tensor>,
    capacity: Batch,
    is_reserved: bool,
    captured: Option<(Graph, Descriptor)>,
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
            written: Vec::new(),
            varying: Vec::new(),
            capacity: Batch::default(),
            is_reserved: false,
            captured: None,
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
        let tensor = Tensor::zeros(&self.device, rows, columns)?;
        if let Rows::Varying(_) = rows {
            self.varying.push(tensor.clone());
            self.is_reserved = false;
        }
        Ok(tensor)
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
        let written = Arc::new(AtomicBool::new(false));
        self.written.push(written.clone());
        Ok(Var { value, gradient: Some(Gradient { tensor, touched, is_leaf, written }) })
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
        if self.capacity.grow_to(batch) {
            self.is_reserved = false;
        }
    }

    /// Makes room for `batch`. Results are lost if the tensors have to grow.
    pub fn reserve(&mut self, batch: &Batch) -> Result<()> {
        self.expect(batch);
        if !self.is_reserved {
            self.captured = None;
            self.varying.iter().try_for_each(|tensor| tensor.reserve(&self.device, &self.capacity))?;
            self.is_reserved = true;
        }
        Ok(())
    }

    /// One step. On a GPU it is only queued; reading a tensor waits for it.
    pub fn run(&mut self, batch: &Batch) -> Result<()> {
        self.reserve(batch)?;
        match self.device.clone() {
            Device::Reference => self.play(|op, pass| {
                match pass {
                    Pass::Backward => OnReference::backward(op, batch),
                    _ => OnReference::forward(op, batch),
                }
                Ok(())
            }),
            Device::Cpu(cpu) => cpu.enter(|| {
                self.play(|op, pass| {
                    match pass {
                        Pass::Backward => OnCpu::backward(op, &cpu, batch),
                        _ => OnCpu::forward(op, &cpu, batch),
                    }
                    Ok(())
                })
            }),
            Device::Gpu(gpu) => {
                if self.captured.is_none() {
                    let capacity = self.capacity.clone();
                    let descriptor = Descriptor::new(&gpu, &self.layout, &capacity)?;
                    let graph = gpu.capture(|| self.launch(&Launcher::new(&descriptor, &capacity)?))?;
                    self.captured = Some((graph, descriptor));
                }
                let (graph, descriptor) = self.captured.as_mut().expect("the step was captured above");
                descriptor.upload(batch)?;
                graph.replay()
            }
        }
    }

    fn launch(&mut self, launcher: &Launcher) -> Result<()> {
        let launched = self.play(|op, pass| match pass {
            Pass::Forward => OnGpu::forward(op, launcher),
            Pass::Backward => OnGpu::backward(op, launcher),
            Pass::Update => launcher.rejoin().and_then(|()| OnGpu::forward(op, launcher)),
        });
        launched.and(launcher.rejoin())
    }

    fn play(&mut self, mut visit: impl FnMut(&mut dyn Op, Pass) -> Result<()>) -> Result<()> {
        self.written.iter().for_each(|written| written.store(false, Ordering::Relaxed));
        self.ops.iter_mut().try_for_each(|op| visit(op.as_mut(), Pass::Forward))?;
        if self.is_training() {
            self.ops.iter_mut().rev().try_for_each(|op| visit(op.as_mut(), Pass::Backward))?;
        }
        self.updates.iter_mut().try_for_each(|op| visit(op.as_mut(), Pass::Update))
    }
}

enum Pass {
    Forward,
    Backward,
    Update,
}
