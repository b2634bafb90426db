use bytemuck::Zeroable;

use super::{CrfLoss, Scores, Viterbi};
use crate::device::args::{BLOCK, CRF_SHARE_ROWS, CrfArgs};
use crate::device::{Descriptor, Error, Field, Grid, Launcher, Result, Tensor, kernels};
use crate::tape::{NewNode, OnGpu, Var};

/// See `CrfArgs`.
pub struct Saved {
    alpha: Tensor,
    beta: Tensor,
    normalizers: Tensor,
}

impl Saved {
    pub fn new(node: &mut NewNode, scores: &Scores) -> Result<Saved> {
        let mut of_width = |columns| node.gpu_scratch(scores.sentences.rows, columns);
        Ok(Saved {
            alpha: of_width(2 * scores.tags())?,
            beta: of_width(2 * scores.tags())?,
            normalizers: of_width(4)?,
        })
    }
}

impl Scores {
    fn arguments(&self, gpu: &Launcher, allowed: Option<Field>) -> CrfArgs {
        CrfArgs {
            emissions: self.emissions.value.address(),
            transitions: self.transitions.value.address(),
            legal: self.legal.address(),
            tables: self
                .tables
                .as_ref()
                .map_or(0, |tables| tables.value.address()),
            allowed: allowed.map_or(0, |allowed| gpu.field(allowed)),
            offsets: gpu.field(self.sentences.offsets),
            owners: gpu.field(self.sentences.owners),
            count: gpu.size(self.sentences.count),
            rows: gpu.size(self.sentences.rows),
            tags: self.tags() as i32,
            ..CrfArgs::zeroed()
        }
    }

    fn block_a_sentence(&self, gpu: &Launcher, threads: usize) -> Grid {
        Grid::new([gpu.capacity(self.sentences.count), 1, 1], threads)
    }
}

impl CrfLoss {
    fn arguments(&self, gpu: &Launcher) -> CrfArgs {
        CrfArgs {
            out: self.losses.value.address(),
            alpha: self.gpu.alpha.address(),
            beta: self.gpu.beta.address(),
            normalizers: self.gpu.normalizers.address(),
            log_weights: self.targets.log_weights.map_or(0, |field| gpu.field(field)),
            ..self.scores.arguments(gpu, Some(self.targets.allowed))
        }
    }
}

impl OnGpu for CrfLoss {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let shared = 8 * self.scores.tags().next_multiple_of(32);
        if shared >= Grid::MOST_SHARED {
            return Err(Error::TooLarge(format!(
                "a set of {} tags",
                self.scores.tags()
            )));
        }
        // SAFETY: the scores' shapes were checked, and the saved tensors made to fit.
        unsafe {
            gpu.launch(
                kernels::CRF_FORWARD,
                self.scores.block_a_sentence(gpu, 128).sharing(shared),
                self.arguments(gpu),
            )
        }
    }

    fn backward(&mut self, gpu: &Launcher) -> Result<()> {
        let gradient = |var: &Var| {
            var.sink().map_or(0, |sink| {
                assert!(!sink.accumulate, "crf: a score has another use");
                sink.tensor.address()
            })
        };
        let Scores {
            emissions,
            transitions,
            tables,
            ..
        } = &self.scores;
        let split = gpu.split(Descriptor::SPLIT_BLOCKS_EACH);
        let transition_tasks = if transitions.gradient.is_some() {
            gpu.elements(&transitions.value).div_ceil(32)
        } else {
            0
        };
        let transition_blocks = split.most_blocks(
            transition_tasks,
            gpu.capacity(emissions.rows()).div_ceil(CRF_SHARE_ROWS),
        );
        let (transition_gradient, accumulate_transitions) =
            transitions.sink().map_or((0, 0), |sink| {
                (sink.tensor.address(), sink.accumulate.into())
            });
        let arguments = CrfArgs {
            upstream: self.losses.upstream().address(),
            emission_gradient: gradient(emissions),
            transition_gradient,
            accumulate_transitions,
            table_gradient: tables.as_ref().map_or(0, gradient),
            split,
            transition_blocks: transition_blocks as i32,
            ..self.arguments(gpu)
        };
        let elements = gpu.elements(&tables.as_ref().unwrap_or(emissions).value);
        // SAFETY: as in the forward pass, and each gradient has the shape of its scores.
        unsafe {
            gpu.launch(
                kernels::CRF_BACKWARD,
                Grid::over(transition_blocks * BLOCK + elements),
                arguments,
            )
        }
    }
}

impl OnGpu for Viterbi {
    fn forward(&mut self, gpu: &Launcher) -> Result<()> {
        let arguments = CrfArgs {
            out: self.path.address(),
            alpha: self.best.address(),
            ..self.scores.arguments(gpu, self.allowed)
        };
        // SAFETY: the scores' shapes were checked, and the other tensors made to fit.
        unsafe {
            gpu.launch(
                kernels::VITERBI,
                self.scores.block_a_sentence(gpu, 32),
                arguments,
            )
        }
    }
}
