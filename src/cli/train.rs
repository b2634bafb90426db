//! `engine train`: from labelled files to a model.

use std::io::{self, Write};
use std::path::PathBuf;

use anstream::eprintln;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use nishan::model::{Coverage, MODEL_FILE};
use nishan::score::percent;
use nishan::train::{self, Event, Existing, Request};

use super::device::DeviceArgs;
use super::download::DownloadBar;
use super::input::{self, InputArgs};

/// Trains a tagger, and keeps the epoch that is best on the dev set
#[derive(clap::Args)]
#[command(after_help = "Examples:
  engine train --train train.conll --dev dev.conll --test test.conll --out runs/first
  engine train --train train.conll --out runs/large --encoder FacebookAI/xlm-roberta-base
  engine train --train train.conll --out runs/paper --preset cabilstm --gpu 0
  engine train --train train.conll --out runs/vectors --set pretrained.words=news.bin")]
pub struct Args {
    /// Files or folders to learn from
    #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
    train: Vec<PathBuf>,
    /// Files on which the best epoch is chosen [default: a tenth of the training data]
    #[arg(long, num_args = 1.., value_name = "FILE")]
    dev: Vec<PathBuf>,
    /// Files on which the chosen model is scored at the end
    #[arg(long, num_args = 1.., value_name = "FILE")]
    test: Vec<PathBuf>,
    /// Folder for the model, the log, the settings and the checkpoint
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    settings: SettingsArgs,
    /// The most epochs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// Seed of the first weights and of every random choice
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 63))]
    seed: Option<u64>,
    /// A model to fine-tune, with its own settings as the preset
    #[arg(long, value_name = "MODEL", conflicts_with = "encoder")]
    init: Option<PathBuf>,
    /// With --init, unlearn the entity types that the data never labels [default: the model keeps
    /// them]
    #[arg(long, requires = "init")]
    forget_types: bool,
    /// Learn how the data's words are joined from syllables, in place of its labels [default
    /// preset: crf]
    #[arg(long)]
    segmenter: bool,
    /// Continue the run in the folder
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the run in the folder
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::Args)]
pub struct SettingsArgs {
    /// Named settings to start from; `engine presets` lists them
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Fine-tune a pretrained transformer: its name on the Hugging Face Hub, or its folder
    #[arg(long, value_name = "NAME|FOLDER")]
    encoder: Option<PathBuf>,
    /// A TOML file whose settings override the preset's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides the preset and the file; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    assignments: Vec<String>,
}

impl SettingsArgs {
    pub fn into_request(self, rest: Request) -> Request {
        Request {
            preset: self.preset,
            encoder: self.encoder,
            config: self.config,
            assignments: self.assignments,
            ..rest
        }
    }
}

pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} batches, {eta} left")
        .expect("the template is valid");
    ProgressBar::new(0)
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args {
        train,
        dev,
        test,
        out,
        init,
        forget_types,
        segmenter,
        ..
    } = args;
    let existing = Existing::from_flags(args.resume, args.overwrite);
    let rest = Request {
        train,
        dev,
        test,
        out,
        init,
        forget_types,
        existing,
        segmenter,
        reading: args.input.options(),
        ..Request::default()
    };
    let mut request = args.settings.into_request(rest);
    request.assignments.extend(
        args.epochs
            .map(|epochs| format!("training.epochs={epochs}")),
    );
    request
        .assignments
        .extend(args.seed.map(|seed| format!("training.seed={seed}")));
    let device = args.device.open()?;
    let bar = progress_bar();
    let mut download = DownloadBar::default();
    let outcome = request.run(&device, &super::interrupt::STOP, |event| {
        // Until there is something to save, a signal may as well end the process.
        if matches!(event, Event::Started { .. })
            && let Err(error) = super::interrupt::on_interrupt(|| {})
        {
            eprintln!("warning: Ctrl-C will not save a checkpoint: {error}");
        }
        show(&bar, &mut download, event);
    });
    drop(bar);
    let outcome = outcome?;

    if outcome.progress.split_steps > 0 {
        eprintln!(
            "note: {} of {} batches were split to fit the GPU's memory",
            outcome.progress.split_steps, outcome.progress.steps
        );
    }
    let best = outcome
        .progress
        .best()
        .expect("a finished run has a best epoch");
    eprintln!(
        "the best is epoch {}, with dev F1 {:.2}: {}",
        best.epoch,
        best.dev_f1,
        request.out.join(MODEL_FILE).display()
    );
    outcome
        .test
        .iter()
        .try_for_each(|report| writeln!(io::stdout(), "{report}"))?;
    Ok(())
}

fn show(bar: &ProgressBar, download: &mut DownloadBar, event: Event) {
    match event {
        Event::Read(corpus) => {
            input::describe(&corpus.files, Some(corpus.scheme), "--label-column");
            input::warn(&corpus.warnings);
        }
        Event::HeldOut(dev) => eprintln!(
            "no --dev: a tenth of the training data ({} sentences) is held out to choose the best epoch",
            dev.sentences.len()
        ),
        Event::Fetched(fetched) => download.show(fetched),
        Event::Estimated { settings, time } => eprintln!(
            "keeping {} layers of the encoder, and training {} of them until epoch {}; this should take about {}",
            settings.encoder.layers,
            settings.encoder.trained,
            settings.training.epochs,
            HumanDuration(time)
        ),
        Event::Started {
            job,
            model,
            progress,
        } => {
            let words = [job.train, job.dev].map(|corpus| model.word_coverage(&corpus.sentences));
            let characters =
                [job.train, job.dev].map(|corpus| model.character_coverage(&corpus.sentences));
            for (unit, coverage) in [("tokens", words), ("characters", characters)] {
                if let [Some(train), Some(dev)] = coverage
                    .map(|own| own.map(|Coverage { covered, total }| percent(covered, total)))
                {
                    eprintln!(
                        "the vectors cover {train:.1}% of the training {unit} and {dev:.1}% of the dev {unit}"
                    );
                }
            }
            if let Some(kept) = &progress.kept_types {
                let how = match kept.is_frozen {
                    true => "the weights that find them are frozen, and the last epoch is kept",
                    false => "the --init model supplies their labels",
                };
                eprintln!(
                    "the data never labels {}, so {how}; --forget-types unlearns them",
                    kept.names.join(", ")
                );
            }
            eprintln!(
                "training {} weights for {} tags on the {}",
                model.parameters(),
                model.tags().len(),
                model.device().name()
            );
            if progress.steps > 0 {
                eprintln!(
                    "resuming after {} epochs ({} steps)",
                    progress.epochs.len(),
                    progress.steps
                );
            }
        }
        Event::Step { epoch, done, steps } => {
            if bar.position() == 0 {
                bar.set_length(steps as u64);
                bar.set_message(format!("epoch {epoch}"));
            }
            bar.set_position(done as u64);
        }
        Event::Epoch { record, is_best } => {
            let train::Epoch {
                epoch,
                loss,
                train_accuracy,
                dev_f1,
                train_tokens_per_s: speed,
                ..
            } = record;
            let mark = if is_best { ", best" } else { "" };
            bar.suspend(|| eprintln!("epoch {epoch}: loss {loss:.3}, training accuracy {train_accuracy:.2}, dev F1 {dev_f1:.2}, {speed} tokens/s{mark}"));
            bar.reset();
        }
    }
}
