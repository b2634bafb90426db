//! Files, tag schemes, spans, and the splitting and normalising of text.

mod normalize;

pub use normalize::normalize;
