//! `engine tune`: the fastest kernel variants for one card and one model.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anstream::eprintln;
use anyhow::ensure;
use nishan::bench::{Outcome, Trial, made_up_corpus, tune};
use nishan::device::Precision;
use nishan::model::store_tuning;
use nishan::{Device, Model, ReadOptions, Request, open_gpu};

use super::input::{self, InputArgs};
use super::train::SettingsArgs;

/// Times the kernel variants of a model's training step on a GPU, and keeps the fastest for later
/// runs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine tune --gpu 0 --preset cabilstm --train train.conll")]
pub struct Args {
    /// The GPU, counting from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    gpu: usize,
    /// The operands of matrix products
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    precision: Precision,
    /// The data that will be trained on, for its tags and the lengths of its sentences [default:
    /// made up]
    #[arg(long, num_args = 1.., value_name = "FILE")]
    train: Vec<PathBuf>,
    /// About how long to time each variant
    #[arg(long, value_name = "MS", default_value_t = 200)]
    milliseconds: u32,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = args
        .settings
        .into_request(Request::default())
        .settings(None)?;
    ensure!(
        settings.is_neural(),
        "a model with only sparse features trains on the CPU, and has nothing to tune"
    );
    let Device::Gpu(gpu) = open_gpu(args.gpu, args.precision)? else {
        unreachable!("open_gpu gives a GPU")
    };
    let options = ReadOptions {
        input_columns: settings.input_columns(),
        ..args.input.options()
    };
    let mut corpus = if args.train.is_empty() {
        made_up_corpus(&settings, 4000)
    } else {
        input::read_with(&args.train, &options, "--label-column")?
    };
    let model = Model::new(&settings, &corpus)?.to(&Device::cpu(None)?)?;
    // Batches hold sentences of like length, so the middle one is typical.
    corpus.sentences.sort_by_key(|sentence| sentence.len());
    let batches: Vec<_> = corpus
        .sentences
        .chunks(settings.training.batch_sentences)
        .collect();
    let budget = Duration::from_millis(args.milliseconds.into());
    // The microseconds of the untuned step, and of each one that was faster than all before it.
    let mut records = Vec::new();
    let mut skipped = 0;
    let show = |Trial {
                    site,
                    option,
                    outcome,
                }: Trial| match outcome {
        Outcome::Timed { seconds, is_best } => {
            if !site.is_empty() {
                eprintln!(
                    "{site}, option {option}: {:.1} µs{}",
                    1e6 * seconds,
                    if is_best { ", best" } else { "" }
                );
            }
            records.extend(is_best.then_some(1e6 * seconds));
        }
        Outcome::Wrong(detail) => {
            eprintln!(
                "warning: {site}, option {option} disagrees with the CPU, and is skipped: {detail}"
            );
            skipped += 1;
        }
    };
    let variants = tune(&gpu, &model, batches[batches.len() / 2], budget, show)?;
    let path = store_tuning(gpu.card(), &variants)?;
    if skipped > 0 {
        eprintln!(
            "warning: {skipped} variants gave wrong results; the card, its driver or a kernel may be faulty"
        );
    }
    let first = records[0];
    let best = records[records.len() - 1];
    Ok(writeln!(
        io::stdout(),
        "a step took {first:.1} µs, and now takes {best:.1}; stored in {}",
        path.display()
    )?)
}
