//! How long a run with an encoder should take: its products over the device's speed at them.

use std::time::{Duration, Instant};

use super::validation::SAMPLE_TOKENS;
use super::{Job, Progress, Result};
use crate::corpus::Sentence;
use crate::device::{Batch, Device, Tensor};
use crate::model::Model;
use crate::ops;
use crate::tape::{Mode, Tape, Var};

/// A run takes this many times as long as its products alone would.
const OVERHEAD: f64 = 1.2;
/// For each trained weight: the last save, which is most of a short run on a GPU.
const SAVING_SECONDS: f64 = 4e-8;
const TIMED_ROWS: usize = 512;
const TIMED_ROUNDS: usize = 6;

/// Multiply-adds a second, in the fastest of a few products of this shape.
fn speed(device: &Device, inputs: usize, outputs: usize) -> Result<f64> {
    let ones = |rows: usize, columns: usize| {
        Tensor::from_floats(device, columns, &vec![1.0; rows * columns]).map(Var::constant)
    };
    let mut tape = Tape::new(device, Mode::Infer);
    ops::linear(
        &mut tape,
        &ones(TIMED_ROWS, inputs)?,
        &ones(inputs, outputs)?,
        None,
        None,
    )?;
    let mut fastest = Duration::MAX;
    for _ in 0..TIMED_ROUNDS {
        let start = Instant::now();
        tape.run(&Batch::default())?;
        device.synchronize()?;
        fastest = fastest.min(start.elapsed());
    }
    Ok((TIMED_ROWS * inputs * outputs) as f64 / fastest.as_secs_f64().max(1e-9))
}

/// The time that is left, if the model has an encoder and the run takes all its epochs.
pub fn remaining(job: &Job, model: &Model, progress: &Progress) -> Result<Option<Duration>> {
    let Some(transformer) = model.transformer() else {
        return Ok(None);
    };
    let count = |sentences: &[Sentence]| {
        let counts = sentences
            .iter()
            .map(|sentence| transformer.pieces([sentence]).ids.len());
        counts.sum::<usize>() as f64
    };
    let train = count(&job.train.sentences);
    let dev = count(&job.dev.sentences);
    let sample = train / job.train.tokens().div_ceil(SAMPLE_TOKENS).max(1) as f64;
    let encoder = &job.settings.encoder;
    let epochs = job
        .settings
        .training
        .epochs
        .saturating_sub(progress.epochs.len()) as f64;
    // The backward pass has twice the arithmetic of the forward pass.
    let passes = if progress.is_frozen() { 1.0 } else { 3.0 };
    let training = &job.settings.training;
    // A sentence that training has changed goes through the frozen layers again.
    let changed = train * (training.swap_mentions + training.change_case).min(1.0);
    let of_epoch = (passes * train + dev + sample) * encoder.trained as f64
        + changed * encoder.frozen() as f64;
    let pieces_by_layers = (train + dev) * encoder.frozen() as f64 + epochs * of_epoch;

    let sizes = transformer.architecture();
    let multiply_adds = pieces_by_layers * sizes.layer_weights() as f64;
    let speed = speed(model.device(), sizes.width, sizes.inner_width)?;
    let seconds = OVERHEAD * multiply_adds / speed + SAVING_SECONDS * model.parameters() as f64;
    Ok(Some(Duration::from_secs_f64(seconds.ceil())))
}
