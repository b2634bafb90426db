//! Splitting raw text, pretraining on it, and vector files.

mod commands;
mod tokenize;
mod vector_files;

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A file that `interchange.py` made with the real fastText.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/pretrain/data")
        .join(name)
}
