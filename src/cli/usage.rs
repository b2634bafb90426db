//! Checks on arguments that the parser cannot make.

use std::path::{Path, PathBuf};

use anyhow::ensure;

/// Exits as the parser does on bad arguments.
pub fn bad_usage(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(
        clap::error::ErrorKind::ValueValidation,
        format!("{message}\n"),
    )
    .exit()
}

/// Refuses an output that is one of the `inputs`, and unless it `may_replace` one that exists.
pub fn require_free(output: &Path, inputs: &[PathBuf], may_replace: bool) -> anyhow::Result<()> {
    if !output.exists() {
        return Ok(());
    }
    let is_output = |input: &PathBuf| match input.to_str() {
        Some("-") => same_file::Handle::stdin().ok() == same_file::Handle::from_path(output).ok(),
        _ => same_file::is_same_file(input, output).unwrap_or(false),
    };
    let name = output.display();
    ensure!(
        output.is_file(),
        "{name} is not a regular file\nhelp: name a file to write"
    );
    ensure!(
        !nishan::corpus::list_files(inputs)?.iter().any(is_output),
        "{name} is one of the inputs\nhelp: write to another place"
    );
    ensure!(
        may_replace,
        "{name} already exists\nhelp: write to another place, or give --force to replace it"
    );
    Ok(())
}
