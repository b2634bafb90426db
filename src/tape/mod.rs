//! Reverse-mode automatic differentiation over coarse ops.
//!
//! A network is recorded once ([`recording`]), against rows and lists that a batch fills in later.
//! From that graph come the passes that are needed and the memory that they share ([`plan`]).
//! [`Tape::run`] has the device's executor take them forwards and, in training, backwards and
//! through the optimiser. On a GPU that whole step is one graph.

mod executor;
mod node;
mod plan;
mod recording;
mod var;

pub use executor::Part;
use executor::{CpuExecutor, Graphs, ReferenceExecutor, Sizes, execute};
pub use node::{OnCpu, OnGpu, OnReference, Op};
use plan::Plan;
pub use recording::NewNode;
use recording::Recording;
pub use var::{Gradient, Sink, Var};

use crate::device::{Batch, Descriptor, Device, Index, Layout, Result, Rows, Site, Tensor};

/// Small sizes, such as the length of the longest word, vary by more than their share.
const GPU_SPARE_ROWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Train,
    Infer,
}

pub struct Tape {
    pub layout: Layout,
    device: Device,
    mode: Mode,
    recording: Recording,
    trainable: Vec<Var>,
    frozen: Vec<Tensor>,
    /// The tensors whose rows vary and that keep their memory throughout.
    varying: Vec<Tensor>,
    /// The most rows that batches have had, and the most that there is memory for.
    largest: Batch,
    capacity: Batch,
    usual: Option<Batch>,
    /// `None` until the recording has memory for `largest`.
    plan: Option<Plan>,
    graphs: Option<Graphs>,
}

impl Tape {
    pub fn new(device: &Device, mode: Mode) -> Tape {
        Tape {
            layout: Layout::default(),
            device: device.clone(),
            mode,
            recording: Recording::default(),
            trainable: Vec::new(),
            frozen: Vec::new(),
            varying: Vec::new(),
            largest: Batch::default(),
            capacity: Batch::default(),
            usual: None,
            plan: None,
            graphs: None,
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

    /// A tensor with memory of its own, which the tape keeps large enough for each batch.
    pub fn tensor(&mut self, rows: Rows, columns: usize) -> Result<Tensor> {
        let tensor = Tensor::zeros(&self.device, rows, columns)?;
        if let Rows::Varying(_) = rows {
            self.varying.push(tensor.clone());
            self.plan = None;
        }
        Ok(tensor)
    }

    /// From now on, these weights are recorded as constants.
    pub fn freeze(&mut self, weights: &Tensor) {
        self.frozen.push(weights.clone());
    }

    pub fn is_frozen(&self, weights: &Tensor) -> bool {
        self.frozen.iter().any(|frozen| frozen.is(weights))
    }

    /// Weights to be trained. A table that is only ever read through `index` is updated in those
    /// rows alone.
    pub fn parameter(&mut self, value: &Tensor, index: Option<Index>) -> Result<Var> {
        if !self.is_training() || self.is_frozen(value) {
            return Ok(Var::constant(value.clone()));
        }
        if let Some(known) = self.trainable.iter().find(|known| known.value.is(value)) {
            return Ok(known.clone());
        }
        let touched = index.and_then(|index| index.inverse);
        let rows = touched.map_or(value.rows(), |touched| touched.count);
        let gradient = Gradient::new(self.tensor(rows, value.columns())?, touched, true);
        self.recording.gradients.push(gradient.clone());
        let var = Var {
            value: value.clone(),
            gradient: Some(gradient),
        };
        self.trainable.push(var.clone());
        Ok(var)
    }

    pub fn trainable(&self) -> &[Var] {
        &self.trainable
    }

    /// Begins to record an op. `inputs` must be all the variables that it reads.
    pub fn node<'a>(&mut self, inputs: impl IntoIterator<Item = &'a Var>) -> NewNode<'_> {
        self.plan = None;
        NewNode::new(
            &mut self.recording,
            &self.device,
            inputs.into_iter().cloned().collect(),
        )
    }

    /// Records an op whose forward pass runs after all gradients are known.
    pub fn record_update(&mut self, op: impl Op + 'static) {
        self.graphs = None;
        self.recording.updates.push(Box::new(op));
    }

    /// Lets a result and its gradient be read after a step. One that no op takes always can.
    pub fn keep(&mut self, result: &Var) {
        self.plan = None;
        self.recording.kept.push(result.value.clone());
        self.recording.kept.extend(
            result
                .gradient
                .iter()
                .map(|gradient| gradient.tensor.clone()),
        );
    }

    /// Notes that batches as large as `batch` will come. Noting the largest first saves growing
    /// step by step.
    pub fn expect(&mut self, batch: &Batch) {
        self.largest.grow_to(batch);
        if !self.capacity.holds(batch) {
            self.plan = None;
        }
    }

    /// Notes a typical batch of training, to which a GPU's kernels are fitted.
    pub fn expect_usually(&mut self, batch: &Batch) {
        self.usual = Some(batch.clone());
        self.graphs = None;
    }

    /// Gives back the memory that batches have taken.
    pub fn shrink(&mut self) -> Result<()> {
        self.largest = Batch::default();
        self.plan = None;
        self.reserve(&Batch::default())
    }

    /// On a GPU, the choices among kernels in the latest step.
    pub fn sites(&self) -> &[Site] {
        self.graphs.as_ref().map_or(&[], |graphs| &graphs.sites)
    }

    /// The memory that the ops' results share, in floats.
    pub fn shared_floats(&self) -> usize {
        self.plan.as_ref().map_or(0, Plan::floats)
    }

    /// The floating-point operations of a step, and the bytes that it must move: each gradient and
    /// its value once, and for the optimiser the weights and two moments in and out.
    pub fn cost(&self, batch: &Batch) -> (f64, f64) {
        let Recording {
            gradients,
            temporaries,
            updates,
            arithmetic,
            ..
        } = &self.recording;
        let product = |(factors, count): &(Vec<Rows>, usize)| {
            factors
                .iter()
                .map(|&rows| batch.size(rows))
                .product::<usize>()
                * count
        };
        let floats = |tensor: &Tensor| batch.size(tensor.rows()) * tensor.columns();
        let passes = |gradient: &Gradient| {
            if gradient.is_leaf && !updates.is_empty() {
                7
            } else {
                2
            }
        };
        let moved: usize = match self.mode {
            Mode::Train => gradients
                .iter()
                .map(|gradient| passes(gradient) * floats(&gradient.tensor))
                .sum(),
            Mode::Infer => self.varying.iter().chain(temporaries).map(floats).sum(),
        };
        let flops =
            arithmetic.iter().map(product).sum::<usize>() * if self.is_training() { 6 } else { 2 };
        (flops as f64, (size_of::<f32>() * moved) as f64)
    }

    /// Gets memory for `batch`. Results are lost if the tensors have to grow.
    pub fn reserve(&mut self, batch: &Batch) -> Result<()> {
        self.expect(batch);
        if self.plan.is_none() {
            // The old memory goes first, so that both are never held at once.
            self.graphs = None;
            self.recording
                .temporaries
                .iter()
                .chain(&self.varying)
                .for_each(Tensor::release);
            // Growing costs a GPU most, since it has to capture its step again.
            self.capacity = match self.device {
                Device::Gpu(_) => self
                    .largest
                    .map_sizes(|size| size + size / 4 + GPU_SPARE_ROWS),
                _ => self.largest.map_sizes(|size| size + size / 8),
            };
            self.varying
                .iter()
                .try_for_each(|tensor| tensor.reserve(&self.device, &self.capacity))?;
            self.plan = Some(Plan::new(&self.recording, &self.device, &self.capacity)?);
        }
        if let (Device::Gpu(gpu), None) = (&self.device, &self.graphs) {
            self.graphs = Some(Graphs::new(Descriptor::new(
                gpu,
                &self.layout,
                &self.capacity,
                self.is_training(),
            )?));
        }
        Ok(())
    }

    /// One step. On a GPU it is only queued; reading a tensor waits for it.
    pub fn run(&mut self, batch: &Batch) -> Result<()> {
        self.run_part(
            batch,
            Part {
                is_first: true,
                is_last: true,
            },
        )
    }

    /// Lets `part` of the batch `whole` add to the same rows of each table's gradient as the other
    /// parts do.
    pub fn align(&self, part: &mut Batch, whole: &Batch) {
        self.trainable
            .iter()
            .filter_map(Var::touched)
            .for_each(|inverse| part.widen(inverse, whole));
    }

    /// Part of a step. All parts must be [aligned](Tape::align), and [expected](Tape::expect)
    /// before the first is run.
    pub fn run_part(&mut self, batch: &Batch, part: Part) -> Result<()> {
        self.reserve(batch)?;
        let recording = &mut self.recording;
        let plan = self.plan.as_mut().expect("reserving makes the plan");
        match &self.device {
            Device::Reference => execute(recording, plan, part, &ReferenceExecutor(batch)),
            Device::Cpu(cpu) => {
                cpu.enter(|| execute(recording, plan, part, &CpuExecutor(cpu, batch)))
            }
            Device::Gpu(gpu) => {
                let graphs = self
                    .graphs
                    .as_mut()
                    .expect("reserving makes the descriptor");
                let sizes = Sizes {
                    capacity: &self.capacity,
                    usual: self.usual.as_ref(),
                };
                graphs.capture(gpu, recording, plan, part, sizes)?;
                // SAFETY: only `reserve` reallocates, and it drops the graphs first.
                unsafe { graphs.replay(part, batch) }
            }
        }
    }
}
