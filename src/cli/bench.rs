//! `engine bench`: how long each op and each training step takes, beside its floor.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anstream::eprintln;
use anyhow::ensure;
use nishan::bench::{Tagging, Timing, Workload, time_tagging};
use serde::Serialize;

use super::device::DeviceArgs;

/// Times each op and whole training steps, beside the least time that the device's measured peak
/// allows
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  engine bench\n  engine bench --gpu 0 bilstm step")]
pub struct Args {
    /// Time only the work whose name holds one of these
    #[arg(value_name = "WORD")]
    filters: Vec<String>,
    /// In place of the ops, time this model's tagging of --tag
    #[arg(
        long,
        value_name = "MODEL",
        requires = "tag",
        conflicts_with = "filters"
    )]
    model: Option<PathBuf>,
    /// A file of rows
    #[arg(long, value_name = "FILE", requires = "model")]
    tag: Option<PathBuf>,
    /// About how long to time each
    #[arg(long, value_name = "MS", default_value_t = 300)]
    milliseconds: u32,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArgs,
}

#[derive(Serialize)]
struct Line<'a> {
    name: String,
    #[serde(flatten)]
    timing: Timing,
    #[serde(flatten)]
    workload: &'a Workload,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let budget = Duration::from_millis(args.milliseconds.into());
    if let Some((model, file)) = args.model.zip(args.tag) {
        let tagging = time_tagging(&args.device.load(&model)?, file, budget)?;
        let Tagging {
            tag_tokens_per_s: speed,
            one_sentence_ms: latency,
        } = tagging;
        let line = if args.json {
            serde_json::to_string(&tagging)?
        } else {
            format!("{speed:.0} tokens/s; one sentence takes {latency:.3} ms")
        };
        return Ok(writeln!(io::stdout(), "{line}")?);
    }
    let mut workloads = Workload::all();
    workloads.retain(|workload| {
        args.filters.is_empty()
            || args
                .filters
                .iter()
                .any(|word| workload.name().contains(word))
    });
    ensure!(
        !workloads.is_empty(),
        "no work has such a name\nhelp: try linear, bilstm, attention, crf, viterbi or step"
    );
    let device = args.device.open()?;
    let mut out = io::stdout().lock();
    let peak = device.peak()?;
    eprintln!(
        "{}: measured peaks {:.0} GFLOP/s and {:.0} GB/s",
        device.name(),
        peak.flops_per_s / 1e9,
        peak.bytes_per_s / 1e9
    );
    if !args.json {
        writeln!(
            out,
            "{:<34}{:>12}{:>12}{:>10}{:>10}",
            "work", "µs", "floor, µs", "× floor", "GFLOP/s"
        )?;
    }
    for workload in &workloads {
        let timing = workload.prepare(&device)?.time(peak, budget)?;
        let name = workload.name();
        let Timing {
            seconds,
            flops,
            floor_seconds: floor,
            ..
        } = timing;
        match args.json {
            true => writeln!(
                out,
                "{}",
                serde_json::to_string(&Line {
                    name,
                    timing,
                    workload
                })?
            )?,
            false => writeln!(
                out,
                "{name:<34}{:>12.1}{:>12.1}{:>10.2}{:>10.1}",
                1e6 * seconds,
                1e6 * floor,
                seconds / floor,
                flops / seconds / 1e9
            )?,
        }
    }
    Ok(())
}
