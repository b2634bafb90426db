//! Nishan trains and runs sequence taggers: named entities, parts of speech and chunks.

pub mod corpus;
pub mod files;
pub mod pretrain;
pub mod score;
