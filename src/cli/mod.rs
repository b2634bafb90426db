//! The command line: a file a command. Only this folder prints or exits.

mod check;
mod convert;
mod device;
mod devices;
mod eval;
mod input;
mod neighbours;
mod presets;
mod pretrain;
mod split;
mod tag;
mod train;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::Parser;

/// Trains and runs sequence taggers: named entities, parts of speech and chunks.
#[derive(Parser)]
#[command(name = "engine", version)]
enum Command {
    Train(train::Args),
    Tag(tag::Args),
    Eval(eval::Args),
    Check(check::Args),
    Convert(convert::Args),
    Split(split::Args),
    Pretrain(pretrain::Args),
    Neighbours(neighbours::Args),
    Presets(presets::Args),
    Devices(devices::Args),
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Train(args) => train::run(args),
        Command::Tag(args) => tag::run(args),
        Command::Eval(args) => eval::run(args),
        Command::Check(args) => check::run(args),
        Command::Convert(args) => convert::run(args),
        Command::Split(args) => split::run(args),
        Command::Pretrain(args) => pretrain::run(args),
        Command::Neighbours(args) => neighbours::run(args),
        Command::Presets(args) => presets::run(args),
        Command::Devices(args) => devices::run(args),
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
