//! The command line: a file a command. Only this folder prints or exits.
//!
//! Messages go through anstream's `eprintln`, with which a closed standard error does not end a
//! run.

mod bench;
mod check;
mod convert;
mod device;
mod devices;
mod download;
mod eval;
mod experiment;
mod import;
mod input;
mod interrupt;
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
mod usage;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anstream::eprintln;
use clap::{CommandFactory, Parser};

/// Trains and runs sequence taggers: named entities, parts of speech and chunks.
#[derive(Parser)]
#[command(name = "engine", version)]
enum Command {
    Train(train::Args),
    Tag(tag::Args),
    Eval(eval::Args),
    Serve(serve::Args),
    Import(import::Args),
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
    #[command(
        after_help = "Example:\n  engine completions bash > ~/.local/share/bash-completion/completions/engine"
    )]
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
        Command::Import(args) => import::run(args),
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
