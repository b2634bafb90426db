//! `engine suspects`: the gold labels most likely to be wrong.

use std::io::{self, Write};
use std::path::PathBuf;

use nishan::tag::{Suspect, Tagger, suspects};

use super::device::DeviceArgs;
use super::input::InputArgs;
use super::output::printable;

/// Lists the gold labels that a model finds least likely. It is best at this on data that it was
/// not trained on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine suspects --model runs/first dev.conll --top 20")]
pub struct Args {
    /// A model file, or the folder of a run
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// Labelled files or folders
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 50)]
    top: usize,
    /// Print a line of JSON for each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = args.device.load(&args.model)?;
    let mut out = io::stdout().lock();
    let gold = args.input.read_for(&model, &args.files)?;
    for suspect in suspects(&mut Tagger::new(&model)?, &gold.sentences, args.top)? {
        let Suspect {
            place,
            tokens,
            gold,
            predicted,
            probability,
            before,
            after,
            ..
        } = &suspect;
        if args.json {
            writeln!(out, "{}", serde_json::to_string(&suspect)?)?;
        } else {
            writeln!(
                out,
                "{place}: {} (probability {probability:.2e}); the model says {}",
                gold.join(" "),
                predicted.join(" ")
            )?;
            writeln!(
                out,
                "    {}",
                printable(&format!("{before} [{}] {after}", tokens.join(" "))).trim()
            )?;
        }
    }
    Ok(())
}
