//! The layers of a tagger. Each is one type: `new` declares its parameters, and `forward` records
//! its ops and says how a batch is filled for them. The plainest layers, which read no text, are
//! beside their ops.

mod categories;
mod characters;
mod contextual;
mod crf;
mod embedder;
mod encoder;
mod head;
mod language_model;
mod sparse_features;
mod spellings;
mod transformer;
mod words;

pub use crf::{Crf, allowed_tags, log_weights};
pub use encoder::SentenceEncoder;
pub use head::HeadVars;
pub use sparse_features::SparseFeatures;
