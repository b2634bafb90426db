//! Nishan trains and runs sequence taggers: named entities, parts of speech and chunks.

pub mod corpus;
pub mod device;
pub mod files;
pub mod model;
pub mod ops;
pub mod pretrain;
pub mod score;
pub mod spool;
pub mod tag;
pub mod tape;
pub mod train;
pub mod vectors;
