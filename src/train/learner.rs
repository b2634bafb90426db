//! What a run needs of an optimiser.

use super::{Progress, Result};
use crate::device::Tensor;
use crate::model::Model;

/// A way of improving a model's weights.
pub trait Learner: Send {
    /// Prepares an epoch, counted from 0, unless that is done already. It uses no device. Returns
    /// the number of steps.
    fn begin(&mut self, epoch: usize) -> usize;
    /// Takes the step that `progress` has reached.
    fn step(&mut self, progress: &mut Progress) -> Result<()>;
    /// The epoch's loss, which is not finite if any step was not.
    fn finish(&mut self) -> Result<f64>;
    /// What the learner would give to a user. Its weights change as the learner steps.
    fn candidate(&self) -> &Model;
    /// Whatever besides the model's weights a later step depends on.
    fn state(&self) -> Vec<Tensor>;
}
