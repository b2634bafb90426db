//! The command line: a file a command. Only this folder prints or exits.

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Trains and runs sequence taggers: named entities, parts of speech and chunks.
#[derive(Parser)]
#[command(name = "engine", version)]
struct Command {}

fn run(_: Command) -> anyhow::Result<()> {
    Ok(())
}

pub fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|io| io.kind() == ErrorKind::BrokenPipe)
}
