//! The ops of the tape, a folder each: `mod.rs` gives the equations and records the op, and
//! `reference.rs`, `cpu.rs` and `cuda.rs` carry it out. Where an op has weights, `layer.rs` has the
//! type that owns them.

mod attention;
mod average;
pub mod crf;
mod given;
mod join;
pub mod layer_norm;
mod linear;
mod lstm;
mod pointwise;
mod pool;
mod softmax_loss;
mod total;
mod update;

pub use attention::{Heads, attention};
pub use average::{Average, average};
pub use crf::{Scores, crf_loss, viterbi};
pub use given::given;
pub use join::{Dropout, Embedding, MOST_PARTS, Part, join, mix, residual};
pub use linear::{Linear, LinearVars, linear};
pub use lstm::{Directions, Lstm, Recurrence, lstm};
pub use pointwise::{Highway, gelu, highway, spread, tanh};
pub use pool::{bag, max_pool};
pub use softmax_loss::softmax_loss;
pub use total::total;
pub use update::{Group, Optimizer, Rule, optimize};
