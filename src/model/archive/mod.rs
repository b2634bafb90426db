//! The container of models and checkpoints: a safetensors file of matrices and byte strings, with a
//! checksum.
//!
//! A matrix is stored as floats, or rounded to 8-bit integers beside `NAME.steps`, their scales: a
//! column of those for its rows, or a row for its columns. A table of word pieces may also have floats of 16 bits.

mod read;
mod write;

pub use read::Archive;
pub use write::Contents;

const FORMAT_KEY: &str = "nishan_format";

const _: () = assert!(
    cfg!(target_endian = "little"),
    "safetensors are little-endian, and floats are not converted"
);
