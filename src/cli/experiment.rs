//! `engine experiment`: a grid or a random search from a file, with its table and pictures.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use anstream::eprintln;
use anyhow::{Context, ensure};
use nishan::corpus::list_files;
use nishan::device::Precision;
use nishan::experiment::{Experiment, Files, Setup};
use nishan::files::checksum;
use nishan::{Device, open_gpu};

use super::input::InputArgs;

/// Trains the rows of an experiment's file over corpora, folds and seeds, and goes on where it
/// stopped
#[derive(clap::Args)]
#[command(after_help = "Example:
  engine experiment experiments/sindhi-table-7.toml --out runs/table-7 --gpu 0 1 \\
      --train train.conll --dev dev.conll --test test.conll --value text=news.txt")]
pub struct Args {
    #[arg(value_name = "FILE")]
    file: PathBuf,
    /// Folder for the runs, the table and the pictures [default: runs/ and the file's name]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// A corpus to use in place of those that the file names
    #[arg(long, value_name = "FILE")]
    train: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "train")]
    dev: Option<PathBuf>,
    #[arg(long, value_name = "FILE", requires = "train")]
    test: Option<PathBuf>,
    /// What {NAME} stands for in the file; may be repeated
    #[arg(long = "value", value_name = "NAME=TEXT")]
    values: Vec<String>,
    /// A setting for every row; may be repeated
    #[arg(long = "set", value_name = "KEY=VALUE")]
    assignments: Vec<String>,
    /// Seeds in place of the file's
    #[arg(long, num_args = 1.., value_name = "N")]
    seeds: Vec<u32>,
    /// Run only the rows whose names hold one of these
    #[arg(long, num_args = 1.., value_name = "WORD")]
    rows: Vec<String>,
    /// Train on only the first N sentences, for a quick trial
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    first: Option<u32>,
    /// GPUs, each of which takes one run at a time [default: the CPU]
    #[arg(long, num_args = 1.., value_name = "N")]
    gpu: Vec<usize>,
    /// On a GPU, the operands of matrix products [default: f32]
    #[arg(long, value_enum, ignore_case = true, requires = "gpu")]
    precision: Option<Precision>,
    /// Runs at once on the CPU, each on one thread [default: one for each core]
    #[arg(long, value_name = "N", conflicts_with = "gpu", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    #[command(flatten)]
    input: InputArgs,
}

/// A pretrained file is named after its options and the files that they name, so that it is made
/// again when any changes.
fn recipe_checksum(options: &[String]) -> anyhow::Result<u32> {
    let mut recipe = options.join("\n");
    for path in list_files(&super::pretrain::inputs_of(options)?)? {
        let checksum =
            checksum(&path).with_context(|| format!("cannot read {}", path.display()))?;
        recipe += &format!("\n{checksum:?}");
    }
    Ok(crc32fast::hash(recipe.as_bytes()))
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut experiment = Experiment::read(&args.file)?;
    let out = args
        .out
        .unwrap_or_else(|| PathBuf::from("runs").join(args.file.file_stem().unwrap_or_default()));
    if let Some(train) = args.train {
        let folder = std::path::absolute(&train)?
            .parent()
            .and_then(|folder| folder.file_name())
            .map(|name| name.to_string_lossy().into_owned());
        experiment.corpora = [(
            folder.unwrap_or_default(),
            Files {
                train,
                dev: args.dev,
                test: args.test,
            },
        )]
        .into();
    }
    ensure!(
        !experiment.corpora.is_empty(),
        "{} names no corpus\nhelp: give --train, and perhaps --dev and --test",
        args.file.display()
    );
    for value in &args.values {
        let (name, text) = value
            .split_once('=')
            .with_context(|| format!("--value {value} is not NAME=TEXT"))?;
        experiment.values.insert(name.into(), text.into());
    }
    experiment.seeds = if args.seeds.is_empty() {
        experiment.seeds
    } else {
        args.seeds
    };

    let mut recipes = Vec::new();
    for (name, options) in experiment.pretrain.clone() {
        let Ok(options) = options
            .iter()
            .map(|option| experiment.fill(option))
            .collect::<Result<Vec<_>, _>>()
        else {
            continue;
        };
        if !experiment.values.contains_key(&name) {
            let path = out.join(format!(
                "{:08x}-{}",
                recipe_checksum(&options)?,
                name.replace(['/', '\\'], "-")
            ));
            experiment.values.insert(name, path.display().to_string());
            recipes.push((path, options));
        }
    }
    let mut candidates = experiment.candidates(&args.assignments)?;
    candidates.retain(|candidate| {
        args.rows.is_empty()
            || args
                .rows
                .iter()
                .any(|word| candidate.row.to_lowercase().contains(&word.to_lowercase()))
    });
    ensure!(!candidates.is_empty(), "no row has such a name");
    let runs = experiment.runs(&candidates);
    let jobs = args.jobs.map_or_else(
        || std::thread::available_parallelism().map_or(1, usize::from),
        usize::from,
    );
    let devices: Vec<Device> = match args.gpu.is_empty() {
        true => vec![Device::cpu(Some(1))?; jobs],
        false => args
            .gpu
            .iter()
            .map(|&ordinal| open_gpu(ordinal, args.precision.unwrap_or_default()))
            .collect::<Result<_, _>>()?,
    };
    let is_used = |path: &PathBuf| {
        candidates
            .iter()
            .flat_map(|candidate| &candidate.settings)
            .any(|settings| settings.files().any(|file| file == path))
    };
    for (path, options) in recipes
        .into_iter()
        .filter(|(path, _)| is_used(path) && !path.exists())
    {
        std::fs::create_dir_all(&out).with_context(|| format!("cannot write {}", out.display()))?;
        super::pretrain::run_with(&options, path)?;
    }

    super::interrupt::on_interrupt(|| {})?;
    let sentences = args.first.map(|first| first as usize);
    let setup = Setup {
        experiment: &experiment,
        out: &out,
        reading: &args.input.options(),
        sentences,
        devices: &devices,
        stop: &super::interrupt::STOP,
    };
    let finished = AtomicUsize::new(0);
    let table = setup.run(&runs, |run, result| {
        let number = finished.fetch_add(1, Ordering::Relaxed) + 1;
        let fold = run
            .fold
            .map(|fold| format!(", fold {}", fold + 1))
            .unwrap_or_default();
        let summary = result.as_ref().map_or_else(String::clone, |outcome| {
            format!("dev F1 {:.2}", outcome.dev_f1)
        });
        let name = format!("{} {}", run.candidate.row, run.candidate.point);
        eprintln!(
            "[{number}/{}] {}, {}, seed {}{fold}: {summary}",
            runs.len(),
            run.corpus,
            name.trim_end(),
            run.seed
        );
    })?;
    eprintln!(
        "the table and the pictures are in {}",
        out.join("results.md").display()
    );
    Ok(io::stdout().write_all(table.as_bytes())?)
}
