//! The tape, its ops on every device, whole models, and the commands that train and tag.

mod commands;
mod devices;
mod models;
mod ops;

use std::path::PathBuf;

/// Tests run in the repository's root, also when their binary was built on another machine.
fn repository(path: &str) -> PathBuf {
    std::path::absolute(path).unwrap()
}

/// A new folder under `target`, where it does no harm if a static keeps it to the end.
fn scratch() -> tempfile::TempDir {
    std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))
        .and_then(|()| tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")))
        .unwrap()
}
