//! What GloVe and fastText share: their basic settings, and epochs of lock-free gradient descent on
//! all threads.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Error, Progress, Stage, check};
use crate::vectors::MAX_DIMENSIONS;

#[derive(Clone, Debug, PartialEq)]
pub struct Descent {
    pub dimensions: usize,
    /// How many words on each side are a word's context.
    pub window: usize,
    pub epochs: usize,
    pub learning_rate: f32,
    pub seed: u64,
}

/// A sum of losses, and how many there were.
#[derive(Clone, Copy, Default)]
pub(super) struct Loss {
    pub sum: f64,
    pub terms: u64,
}

/// One thread's next piece of work.
pub(super) struct Step {
    pub chunk: usize,
    /// The share of the whole run that came before it.
    pub done: f32,
    pub random: fastrand::Rng,
}

/// Healthy vectors have entries of a few units at most.
const LARGEST_ENTRY: f32 = 1e3;

impl Descent {
    pub(super) fn check(&self) -> Result<(), Error> {
        check("dimensions", self.dimensions, 1..=MAX_DIMENSIONS)?;
        check("window", self.window, 1..=100)?;
        check("epochs", self.epochs, 1..=100_000)?;
        check("learning-rate", self.learning_rate, 1e-9..=1e3)
    }

    /// Calls `train` on every chunk, in a fresh order each epoch.
    pub(super) fn run(
        &self,
        chunks: usize,
        train: impl Fn(Step) -> Loss + Sync,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        let steps = chunks * self.epochs;
        progress.start(Stage::Training, steps as u64);
        let mut random = fastrand::Rng::with_seed(self.seed).fork();
        let mut order: Vec<usize> = (0..chunks).collect();
        for epoch in 0..self.epochs {
            random.shuffle(&mut order);
            let next_position = AtomicUsize::new(0);
            let seed = random.u64(..);
            let losses = rayon::broadcast(|_| {
                let mut total = Loss::default();
                while total.sum.is_finite() {
                    let position = next_position.fetch_add(1, Ordering::Relaxed);
                    let Some(&chunk) = order.get(position) else {
                        break;
                    };
                    let done = (epoch * chunks + position) as f32 / steps as f32;
                    let random = fastrand::Rng::with_seed(seed ^ position as u64).fork();
                    let loss = train(Step {
                        chunk,
                        done,
                        random,
                    });
                    total = Loss {
                        sum: total.sum + loss.sum,
                        terms: total.terms + loss.terms,
                    };
                    progress.advance(1);
                }
                total
            });
            let terms: u64 = losses.iter().map(|loss| loss.terms).sum();
            let loss = losses.iter().map(|loss| loss.sum).sum::<f64>() / terms.max(1) as f64;
            if !loss.is_finite() {
                return Err(self.diverged(epoch + 1));
            }
            progress.epoch(epoch + 1, loss);
        }
        Ok(())
    }

    /// A run can blow up without its loss showing it: in its last steps, or short of infinity.
    pub(super) fn check_result(&self, values: &[f32]) -> Result<(), Error> {
        if values.iter().all(|value| value.abs() < LARGEST_ENTRY) {
            Ok(())
        } else {
            Err(self.diverged(self.epochs))
        }
    }

    fn diverged(&self, epoch: usize) -> Error {
        Error::Diverged {
            epoch,
            learning_rate: self.learning_rate,
        }
    }

    /// Table 4 of the CaBiLSTM paper.
    pub(super) fn sindhi(level: super::Level) -> Self {
        Self {
            dimensions: level.choose(300, 64),
            window: 7,
            epochs: 100,
            learning_rate: 0.025,
            seed: 0,
        }
    }
}
