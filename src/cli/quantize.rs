//! `engine quantize`: a model with 8-bit weights.

use std::path::PathBuf;

use anstream::eprintln;
use anyhow::ensure;
use nishan::device::{Cpu, Device};
use nishan::model::Model;

/// Rounds a model's weights to 8 bits: a quarter of the size, and faster on a CPU
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine quantize --model runs/first --out small.safetensors")]
pub struct Args {
    /// A model file, or the folder of a run
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = Model::load(&args.model, &Device::Cpu(Cpu::default()))?;
    ensure!(
        !model.is_quantized(),
        "{} is quantised already",
        args.model.display()
    );
    super::usage::require_free(&args.out, &[args.model], args.force)?;
    model.quantized()?.save(&args.out)?;
    eprintln!(
        "wrote {} ({:.1} MB)",
        args.out.display(),
        args.out.metadata()?.len() as f64 / 1e6
    );
    Ok(())
}
