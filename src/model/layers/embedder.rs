//! What the layers that make a vector of each token have in common.

use crate::device::{Field, Result, Rows};
use crate::model::recorder::Recorder;
use crate::ops::Part;
use crate::tape::Var;

/// A batch's tokens.
#[derive(Clone, Copy)]
pub struct Tokens {
    pub rows: Rows,
    /// In training, keys for dropout.
    pub keys: Option<Field>,
}

pub struct Embedded {
    /// To be joined with those of the other embedders.
    pub parts: Vec<Part>,
    /// The states from which a language model predicts, if they are this embedder's.
    pub states: Option<Var>,
}

impl From<Part> for Embedded {
    fn from(part: Part) -> Embedded {
        Embedded {
            parts: vec![part],
            states: None,
        }
    }
}

pub trait Embedder: Send + Sync {
    fn width(&self) -> usize;

    /// Whether a token's vector depends on more than its word. If none does, tagging caches the
    /// vectors.
    fn sees_context(&self) -> bool;

    fn forward(&self, recorder: &mut Recorder, tokens: Tokens) -> Result<Embedded>;
}
