//! `engine tag`: a model's labels for new input.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use nishan::corpus::{Reader, write_tagged};
use nishan::model::Model;
use nishan::tag::{Tagger, stream};

use super::device::DeviceArgs;
use super::input::{self, InputArgs};

/// Labels each token of the input, and writes its rows back with the label appended
#[derive(clap::Args)]
pub struct Args {
    /// A model file, or the folder of a run
    #[arg(long, value_name = "MODEL")]
    model: PathBuf,
    /// Files or folders to tag; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// What the input is
    #[arg(long = "input", value_enum, default_value_t, value_name = "KIND")]
    input_kind: Kind,
    /// What to write
    #[arg(long = "output", value_enum, default_value_t, value_name = "KIND")]
    output_kind: Kind,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Kind {
    /// A token a row
    #[default]
    Columns,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let model = Model::load(&args.model, &args.device.open()?)?;
    let mut reader = Reader::open(&args.files, &args.input.options().for_tagging(&model.settings().input_columns()))?;
    let sentences = std::iter::from_fn(move || {
        let next = reader.next();
        if next.is_none() {
            input::describe(reader.files(), None, "--label-column");
            input::warn(&reader.warnings());
        }
        Some(next?.map_err(anyhow::Error::from))
    });
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    stream(&mut Tagger::new(&model)?, sentences, |sentences, tags| {
        for (sentence, tags) in sentences.iter().zip(tags) {
            write_tagged(&mut out, sentence, &model.tags().decode(tags))?;
        }
        Ok(out.flush()?)
    })
}
