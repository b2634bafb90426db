//! Carrying out a plan on each kind of device.

use std::collections::BTreeMap;

use super::node::{OnCpu, OnGpu, OnReference, Op};
use super::plan::{Direction, Plan};
use super::recording::Recording;
use crate::device::{Batch, Cpu, Descriptor, Gpu, Graph, Launcher, Result, Site};

/// Where a step stands when a batch is taken in parts, whose gradients add up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part {
    pub is_first: bool,
    /// The optimiser runs after this one.
    pub is_last: bool,
}

/// Runs ops on one device.
pub(super) trait Executor {
    fn run(&self, op: &mut dyn Op, direction: Direction) -> Result<()>;

    /// Makes the ops that follow wait for any work that earlier ones left running beside them.
    fn join(&self) -> Result<()> {
        Ok(())
    }
}

pub(super) fn execute(
    recording: &mut Recording,
    plan: &mut Plan,
    part: Part,
    executor: &impl Executor,
) -> Result<()> {
    for gradient in &recording.gradients {
        gradient.begin_pass(gradient.is_leaf && !part.is_first);
    }
    for number in 0..plan.passes.len() {
        plan.begin_pass(number);
        let pass = &plan.passes[number];
        if pass.follows_backward_use {
            executor.join()?;
        }
        executor.run(recording.nodes[pass.node].op.as_mut(), pass.direction)?;
    }
    executor.join()?;
    for update in recording.updates.iter_mut().filter(|_| part.is_last) {
        executor.run(update.as_mut(), Direction::Forward)?;
    }
    Ok(())
}

pub(super) struct ReferenceExecutor<'a>(pub &'a Batch);

impl Executor for ReferenceExecutor<'_> {
    fn run(&self, op: &mut dyn Op, direction: Direction) -> Result<()> {
        match direction {
            Direction::Forward => OnReference::forward(op, self.0),
            Direction::Backward => OnReference::backward(op, self.0),
        }
        Ok(())
    }
}

pub(super) struct CpuExecutor<'a>(pub &'a Cpu, pub &'a Batch);

impl Executor for CpuExecutor<'_> {
    fn run(&self, op: &mut dyn Op, direction: Direction) -> Result<()> {
        match direction {
            Direction::Forward => OnCpu::forward(op, self.0, self.1),
            Direction::Backward => OnCpu::backward(op, self.0, self.1),
        }
        Ok(())
    }
}

impl Executor for Launcher<'_> {
    fn run(&self, op: &mut dyn Op, direction: Direction) -> Result<()> {
        match direction {
            Direction::Forward => OnGpu::forward(op, self),
            Direction::Backward => OnGpu::backward(op, self),
        }
    }

    fn join(&self) -> Result<()> {
        self.join_side_stream()
    }
}

/// A plan's launches as CUDA graphs, which serve every batch that fits.
pub(super) struct Graphs {
    of_parts: BTreeMap<Part, Graph>,
    descriptor: Descriptor,
    /// The choices among kernels in the latest capture.
    pub sites: Vec<Site>,
}

/// The batches for which a step is captured.
pub(super) struct Sizes<'a> {
    pub capacity: &'a Batch,
    pub usual: Option<&'a Batch>,
}

impl Graphs {
    pub fn new(descriptor: Descriptor) -> Graphs {
        Graphs {
            of_parts: BTreeMap::new(),
            descriptor,
            sites: Vec::new(),
        }
    }

    /// Does nothing if `part` has been captured.
    pub fn capture(
        &mut self,
        gpu: &Gpu,
        recording: &mut Recording,
        plan: &mut Plan,
        part: Part,
        sizes: Sizes,
    ) -> Result<()> {
        if self.of_parts.contains_key(&part) {
            return Ok(());
        }
        let launcher = Launcher::new(&self.descriptor, sizes.capacity, sizes.usual)?;
        let launch = || {
            launcher.unpack_batch()?;
            // A capture cannot end while the second stream is apart, not even after a failure.
            execute(recording, plan, part, &launcher).and(launcher.join_side_stream())
        };
        self.of_parts.insert(part, Graph::capture(gpu, launch)?);
        self.sites = launcher.into_sites();
        Ok(())
    }

    /// # Safety
    ///
    /// No tensor of the tape may have been reallocated since the capture.
    pub unsafe fn replay(&mut self, part: Part, batch: &Batch) -> Result<()> {
        self.descriptor.upload(batch)?;
        // SAFETY: the descriptor is ours, and the caller vouches for the rest.
        unsafe { self.of_parts[&part].replay() }
    }
}
