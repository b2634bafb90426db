//! From a graph to the passes of a step, and to the buffers that its temporaries share.
//!
//! A temporary is live from the first pass that touches it to the last. Before the first, it takes
//! its memory from one that is no longer live. So a tensor that is read out of turn has no memory,
//! rather than another tensor's numbers.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::node::Edges;
use super::recording::Recording;
use crate::device::{Batch, Device, Result, Tensor};

/// A GPU's second stream may still read what the backward pass is done with, so reusing that means
/// waiting for the stream. Only a buffer of so many floats is worth it.
const LEAST_AWAITED: usize = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Backward,
}

/// One op, in one direction.
pub(super) struct Pass {
    pub node: usize,
    pub direction: Direction,
    /// The temporaries that become live, each with its buffer.
    births: Vec<(Tensor, usize)>,
    /// Whether one of those buffers was last used in a backward pass.
    pub follows_backward_use: bool,
}

struct Buffer {
    floats: usize,
    /// The tensor that has its memory at present.
    holder: Tensor,
    /// While planning, the first pass for which it is free.
    free_from: usize,
}

#[derive(Default)]
pub(super) struct Plan {
    pub passes: Vec<Pass>,
    buffers: Vec<Buffer>,
}

/// What is read after a step: the results that no op takes, and those that were asked for.
fn kept_tensors(recording: &Recording) -> HashSet<usize> {
    let edges = || recording.nodes.iter().map(|node| &node.edges);
    let taken: HashSet<usize> = edges()
        .flat_map(|edges| &edges.inputs)
        .map(|var| var.value.id())
        .collect();
    let mut kept: HashSet<usize> = recording.kept.iter().map(Tensor::id).collect();
    for output in edges()
        .flat_map(|edges| &edges.outputs)
        .filter(|var| !taken.contains(&var.value.id()))
    {
        kept.insert(output.value.id());
        kept.extend(output.gradient.iter().map(|gradient| gradient.tensor.id()));
    }
    kept
}

/// Every forward pass, and then the backward pass of each op that lies between a trained weight and
/// a loss.
fn passes(recording: &Recording, kept: &HashSet<usize>) -> Vec<Pass> {
    let pass = |node, direction| Pass {
        node,
        direction,
        births: Vec::new(),
        follows_backward_use: false,
    };
    let mut passes: Vec<Pass> = (0..recording.nodes.len())
        .map(|node| pass(node, Direction::Forward))
        .collect();
    let mut written = kept.clone();
    for (number, node) in recording.nodes.iter().enumerate().rev() {
        let edges = &node.edges;
        let is_loss = edges.outputs.is_empty();
        let reaches_loss = is_loss
            || edges
                .output_gradients()
                .any(|gradient| written.contains(&gradient.id()));
        if reaches_loss && edges.input_gradients().next().is_some() {
            written.extend(edges.input_gradients().map(Tensor::id));
            passes.push(pass(number, Direction::Backward));
        }
    }
    passes
}

fn touched(edges: &Edges, direction: Direction) -> Vec<&Tensor> {
    let mut tensors: Vec<&Tensor> = edges.values().collect();
    if direction == Direction::Backward || edges.writes_gradients_early {
        tensors.extend(edges.input_gradients());
    }
    if direction == Direction::Backward {
        tensors.extend(edges.output_gradients());
    }
    tensors
}

impl Plan {
    /// Also allocates the buffers, for batches up to `capacity`.
    pub fn new(recording: &Recording, device: &Device, capacity: &Batch) -> Result<Plan> {
        let kept = kept_tensors(recording);
        let mut plan = Plan {
            passes: passes(recording, &kept),
            buffers: Vec::new(),
        };
        let mut lives: HashMap<usize, Range<usize>> = HashMap::default();
        for (time, pass) in plan.passes.iter().enumerate() {
            for tensor in touched(&recording.nodes[pass.node].edges, pass.direction) {
                lives.entry(tensor.id()).or_insert(time..time).end = time + 1;
            }
        }
        let whole_step = 0..plan.passes.len();
        let mut temporaries: Vec<(&Tensor, Range<usize>)> = Vec::new();
        for tensor in &recording.temporaries {
            let life = if kept.contains(&tensor.id()) {
                Some(&whole_step)
            } else {
                lives.get(&tensor.id())
            };
            temporaries.extend(life.map(|life| (tensor, life.clone())));
        }
        temporaries.sort_by_key(|(_, life)| life.start);
        let least_awaited = if matches!(device, Device::Gpu(_)) {
            LEAST_AWAITED
        } else {
            0
        };
        for (tensor, life) in temporaries {
            plan.place(tensor, tensor.length(capacity), life, least_awaited);
        }
        for buffer in &plan.buffers {
            buffer.holder.allocate(device, buffer.floats)?;
        }
        Ok(plan)
    }

    /// Gives `tensor` the free buffer that fits it best, or else a new one.
    fn place(&mut self, tensor: &Tensor, floats: usize, life: Range<usize>, least_awaited: usize) {
        let follows_backward =
            |buffer: &Buffer| self.passes[buffer.free_from - 1].direction == Direction::Backward;
        let is_free = |buffer: &Buffer| {
            buffer.free_from <= life.start
                && (!follows_backward(buffer) || buffer.floats.min(floats) >= least_awaited)
        };
        // A small tensor in a large buffer would leave the next large one without it.
        let fits = |buffer: &Buffer| buffer.floats <= 4 * floats;
        let free = self
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| is_free(buffer) && fits(buffer));
        let best =
            free.min_by_key(|(_, buffer)| (buffer.floats < floats, buffer.floats.abs_diff(floats)));
        let (number, must_wait) = match best {
            Some((number, buffer)) => (number, follows_backward(buffer)),
            None => (self.buffers.len(), false),
        };
        if number == self.buffers.len() {
            self.buffers.push(Buffer {
                floats,
                holder: tensor.clone(),
                free_from: 0,
            });
        }
        let buffer = &mut self.buffers[number];
        buffer.floats = buffer.floats.max(floats);
        buffer.free_from = life.end;
        self.passes[life.start]
            .births
            .push((tensor.clone(), number));
        self.passes[life.start].follows_backward_use |= must_wait;
    }

    /// Hands the tensors that become live in a pass their memory.
    pub fn begin_pass(&mut self, pass: usize) {
        for (tensor, buffer) in &self.passes[pass].births {
            let holder = &mut self.buffers[*buffer].holder;
            if !holder.is(tensor) {
                tensor.take_memory(holder);
                *holder = tensor.clone();
            }
        }
    }

    pub fn floats(&self) -> usize {
        self.buffers.iter().map(|buffer| buffer.floats).sum()
    }
}
