//! `engine presets`: the named settings.

use std::io::{self, Write};

use nishan::model::{PRESETS, Preset};

/// Lists the presets, or prints one as TOML to edit and give to `train --config`
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine presets cabilstm > mine.toml")]
pub struct Args {
    /// The preset to print
    name: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    let Some(name) = args.name else {
        return Ok(PRESETS.iter().try_for_each(|preset| {
            writeln!(out, "{:<24}{}", preset.name, preset.description())
        })?);
    };
    let preset = Preset::find(&name)?;
    Ok(write!(
        out,
        "# {}\n\n{}",
        preset.description(),
        preset.settings().to_toml()
    )?)
}
