//! `engine import`: a Hugging Face token classifier as one of our models.

use std::path::PathBuf;

use anstream::eprintln;
use nishan::Model;

use super::download::DownloadBar;

/// Turns a token classifier from the Hugging Face Hub, or from a folder, into a model file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine import dslim/bert-base-NER --out english.safetensors")]
pub struct Args {
    /// A BERT, RoBERTa, XLM-R or DistilBERT tagger: its name on the Hub, or its folder
    #[arg(value_name = "NAME|FOLDER")]
    name: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let inputs = Vec::from_iter(args.name.is_dir().then(|| args.name.clone()));
    super::usage::require_free(&args.out, &inputs, args.force)?;
    let mut bar = DownloadBar::default();
    let model = Model::import(&args.name, &mut |fetched| bar.show(fetched))?;
    model.save(&args.out)?;
    eprintln!(
        "wrote {} ({:.1} MB), which tags {}",
        args.out.display(),
        args.out.metadata()?.len() as f64 / 1e6,
        model.tags().kinds().join(", ")
    );
    Ok(())
}
