//! The command line: a file a command. Only this folder prints or exits.
//!
//! Messages go through anstream's `eprintln`, with which a closed standard error does not end a run.

mod bench;
mod check;
mod convert;
mod device;
mod devices;
mod eval;
mod experiment;
mod input;
mod neighbours;
mod output;
mod presets;
mod pretrain;
mod quantize;
mod serve;
mod split;
mod suspects;
mod tag;
mod train;
mod tune;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::eprintln;
use anyhow::ensure;
use clap::{CommandFactory, Parser};

/// Set by the first Ctrl-C or request to end.
static STOP: AtomicBool = AtomicBool::new(false);

/// Trains and runs sequence taggers: named entities, parts of speech and chunks.
#[derive(Parser)]
#[command(name = "engine", version)]
enum Command {
    Train(train::Args),
    Tag(tag::Args),
    Eval(eval::Args),
    Serve(serve::Args),
    Quantize(quantize::Args),
    Suspects(suspects::Args),
    Check(check::Args),
    Convert(convert::Args),
    Split(split::Args),
    Pretrain(pretrain::Args),
    Neighbours(neighbours::Args),
    Experiment(experiment::Args),
    Presets(presets::Args),
    Devices(devices::Args),
    Bench(bench::Args),
    Tune(tune::Args),
    /// Prints a script that completes these commands in a shell
    #[command(after_help = "Example:\n  engine completions bash > ~/.local/share/bash-completion/completions/engine")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Train(args) => train::run(args),
        Command::Tag(args) => tag::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Quantize(args) => quantize::run(args),
        Command::Suspects(args) => suspects::run(args),
        Command::Check(args) => check::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Split(args) => split::run(args),
        Command::Pretrain(args) => pretrain::run(args),
        Command::Neighbours(args) => neighbours::run(args),
        Command::Experiment(args) => experiment::run(args),
        Command::Presets(args) => presets::run(args),
        Command::Devices(args) => devices::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "engine", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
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

fn bad_usage(message: impl std::fmt::Display) -> ! {
    clap::Error::raw(clap::error::ErrorKind::ValueValidation, format!("{message}\n")).exit()
}

/// The first signal sets [`STOP`] and lets the work save itself. A second ends it at once, which loses no finished file.
fn on_interrupt(tell: impl Fn() + Send + 'static) -> anyhow::Result<()> {
    match ctrlc::set_handler(move || if STOP.swap(true, Ordering::Relaxed) { std::process::exit(1) } else { tell() }) {
        Err(ctrlc::Error::MultipleHandlers) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Refuses an output that is one of the `inputs`, and unless it `may_replace` one that exists.
fn require_free(output: &Path, inputs: &[PathBuf], may_replace: bool) -> anyhow::Result<()> {
    if !output.exists() {
        return Ok(());
    }
    let is_output = |input: &PathBuf| match input.to_str() {
        Some("-") => same_file::Handle::stdin().ok() == same_file::Handle::from_path(output).ok(),
        _ => same_file::is_same_file(input, output).unwrap_or(false),
    };
    let name = output.display();
    ensure!(output.is_file(), "{name} is not a regular file\nhelp: name a file to write");
    ensure!(
        !nishan::corpus::list_files(inputs)?.iter().any(is_output),
        "{name} is one of the inputs\nhelp: write to another place"
    );
    ensure!(may_replace, "{name} already exists\nhelp: write to another place, or give --force to replace it");
    Ok(())
}
