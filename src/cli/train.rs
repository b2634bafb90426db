//! `engine train`: from labelled files to a model.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use nishan::corpus::{self, Corpus, Scheme};
use nishan::device::{Cpu, Device};
use nishan::model::{MODEL_FILE, Model, PRESETS, Preset, Settings, limits};
use nishan::tag::Tagger;
use nishan::train::{self, Event, Existing, Job};

use super::device::DeviceArgs;
use super::input::InputArgs;

/// The share of the training data that is held out when there is no dev set.
const HELD_OUT: f64 = 0.1;
const LONGEST_CONFIG: u64 = 1 << 20;

static STOP: AtomicBool = AtomicBool::new(false);

/// Trains a tagger, and keeps the epoch that is best on the dev set
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  engine train --train train.conll --dev dev.conll --test test.conll --out runs/first"
)]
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
    /// Named settings to start from; `engine presets` lists them
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// A TOML file whose settings override the preset's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides the preset and the file; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    assignments: Vec<String>,
    /// The most epochs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    epochs: Option<u32>,
    /// Seed of the first weights and of every random choice
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 63))]
    seed: Option<u64>,
    /// A model to fine-tune, with its own settings as the preset
    #[arg(long, value_name = "MODEL")]
    init: Option<PathBuf>,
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

impl Args {
    fn settings(&self, init: Option<&Model>) -> anyhow::Result<Settings> {
        let stored = if self.resume { train::stored_settings(&self.out)? } else { None };
        let mut settings = match (&self.preset, stored.or(init.map(|model| model.settings().clone()))) {
            (Some(name), _) => Preset::find(name)?.settings(),
            (None, inherited) => inherited.unwrap_or_else(|| PRESETS[0].settings()),
        };
        if let Some(path) = &self.config {
            read_config(path)
                .and_then(|text| Ok(settings.apply_toml(&text)?))
                .with_context(|| path.display().to_string())?;
        }
        self.assignments.iter().try_for_each(|assignment| settings.assign(assignment))?;
        settings.training.epochs = self.epochs.map_or(settings.training.epochs, |epochs| epochs as usize);
        settings.training.seed = self.seed.unwrap_or(settings.training.seed);
        settings.check()?;
        Ok(settings)
    }

    /// Reads files that will be scored, and refuses now what would only fail after training.
    fn read_scored(&self, paths: &[PathBuf], train: &Corpus, settings: &Settings) -> anyhow::Result<Corpus> {
        let corpus = self.input.read(paths)?;
        let task = |corpus: &Corpus| if corpus.scheme == Scheme::Plain { "plain tags" } else { "entities" };
        let name = paths[0].display();
        ensure!(
            task(&corpus) == task(train),
            "{name} has {}, but the training data has {}\nhelp: see --label-column",
            task(&corpus),
            task(train)
        );
        corpus.sentences.iter().try_for_each(|sentence| limits::check_sentence(settings, sentence))?;
        Ok(corpus)
    }
}

fn read_config(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    corpus::unpack(corpus::open(path).1?, None)?.take(LONGEST_CONFIG + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= LONGEST_CONFIG, "settings may be at most {LONGEST_CONFIG} bytes");
    Ok(text)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let init = args.init.as_ref().map(|path| Model::load(path, &Device::Cpu(Cpu::default()))).transpose()?;
    let (settings, device) = (args.settings(init.as_ref())?, args.device.open()?);
    let all = args.input.read(&args.train)?;
    let test = (!args.test.is_empty()).then(|| args.read_scored(&args.test, &all, &settings)).transpose()?;
    let (train, dev) = if args.dev.is_empty() {
        ensure!(
            all.sentences.len() > 1,
            "one sentence cannot be both trained on and held out\nhelp: add more, or give --dev"
        );
        let (train, dev) = all.hold_out(HELD_OUT, settings.training.seed);
        eprintln!(
            "no --dev: a tenth of the training data ({} sentences) is held out to choose the best epoch",
            dev.sentences.len()
        );
        (train, dev)
    } else {
        let dev = args.read_scored(&args.dev, &all, &settings)?;
        (all, dev)
    };

    // The first signal lets the run save itself. A second ends it at once, which loses no finished file either.
    ctrlc::set_handler(|| {
        if STOP.swap(true, Ordering::Relaxed) {
            std::process::exit(1);
        }
    })?;
    let existing = match (args.resume, args.overwrite) {
        (true, _) => Existing::Resume,
        (_, true) => Existing::Overwrite,
        _ => Existing::Refuse,
    };
    let job = Job {
        settings: &settings,
        train: &train,
        dev: &dev,
        out: &args.out,
        existing,
        device: &device,
        init: init.as_ref(),
        stop: &STOP,
    };
    let bar = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} batches, {eta} left")?);
    let outcome = train::train(job, |event| show(&bar, event));
    bar.finish_and_clear();
    let outcome = outcome?;

    let best = outcome.progress.best().expect("a finished run has a best epoch");
    eprintln!(
        "the best is epoch {}, with dev F1 {:.2}: {}",
        best.epoch,
        best.dev_f1,
        args.out.join(MODEL_FILE).display()
    );
    if let Some(test) = test {
        writeln!(io::stdout(), "{}", train::evaluate(&mut Tagger::new(&outcome.model)?, &test.sentences)?)?;
    }
    Ok(())
}

fn show(bar: &ProgressBar, event: Event) {
    match event {
        Event::Started { model, progress } => {
            eprintln!(
                "training {} weights for {} tags on the {}",
                model.parameters(),
                model.tags().len(),
                model.device().name()
            );
            if progress.steps > 0 {
                eprintln!("resuming after {} epochs ({} steps)", progress.epochs.len(), progress.steps);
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
            let train::Epoch { epoch, loss, train_accuracy, dev_f1, train_tokens_per_s: speed, .. } = record;
            let mark = if is_best { ", best" } else { "" };
            bar.suspend(|| eprintln!("epoch {epoch}: loss {loss:.3}, training accuracy {train_accuracy:.2}, dev F1 {dev_f1:.2}, {speed} tokens/s{mark}"));
            bar.reset();
        }
    }
}
