//! `engine devices`: what this machine and this binary can run on.

use std::io::{self, Write};

use nishan::device::{Cpu, Device, KERNELS, cards};
use serde_json::json;

/// Lists the CPU and the GPUs
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let cpu = Cpu::new(None)?;
    let cards = cards();
    let mut out = io::stdout().lock();
    if args.json {
        let cpu = json!({"instructions": cpu.instructions(), "threads": cpu.threads()});
        return Ok(writeln!(
            out,
            "{}",
            json!({"cpu": cpu, "has_kernels": !KERNELS.is_empty(), "gpus": cards.unwrap_or_default()})
        )?);
    }
    writeln!(out, "{}", Device::Cpu(cpu).name())?;
    match cards {
        Err(error) => writeln!(
            out,
            "no GPU: {}",
            error.to_string().lines().next().unwrap_or_default()
        )?,
        Ok(cards) if cards.is_empty() => writeln!(out, "no GPU: the driver sees none")?,
        Ok(cards) => {
            for (ordinal, card) in cards.iter().enumerate() {
                let (major, minor) = card.capability;
                let gibibytes = card.memory_bytes as f64 / f64::from(1 << 30);
                writeln!(
                    out,
                    "GPU {ordinal}: {}, sm_{major}{minor}, {} multiprocessors, {gibibytes:.1} GiB",
                    card.name, card.multiprocessors
                )?;
            }
        }
    }
    if KERNELS.is_empty() {
        writeln!(out, "this binary was built without CUDA kernels")?;
    }
    Ok(())
}
