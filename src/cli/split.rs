//! `engine split`: training, development and test parts, once or for each fold.

mod leftovers;

use std::fs;
use std::path::PathBuf;

use anstream::eprintln;
use anyhow::{Context, bail, ensure};
use nishan::corpus::{Sentence, assign_parts};

use self::leftovers::PARTS;
use super::convert::{self, OutputArgs};
use super::input::{InputArgs, size};

/// Divides labelled sentences into train, dev and test files, once or as k folds
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine split all.conll --out data --dev 10% --test 10%")]
pub struct Args {
    /// Files or folders, joined in order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Folder to write to
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// Share of the sentences for development, as 0.1 or 10%
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0.1")]
    dev: f64,
    /// Share of the sentences for testing
    #[arg(long, value_name = "SHARE", value_parser = share, default_value = "0.1", conflicts_with = "folds")]
    test: f64,
    /// Write K folders, fold-1 and on, so that every sentence is tested once
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(2..=1000))]
    folds: Option<u16>,
    /// Cut the sentences in file order instead of drawing them at random
    #[arg(long, conflicts_with = "seed")]
    in_order: bool,
    /// Seed of the draw
    #[arg(long, default_value_t = 1, value_name = "N")]
    seed: u64,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').map_or(text.parse(), |percent| {
        percent.trim().parse().map(|share: f64| share / 100.0)
    });
    number
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("give a share below 1, such as 0.1 or 10%")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let test = args.folds.map_or(args.test, |folds| 1.0 / f64::from(folds));
    let shares = [1.0 - args.dev - test, args.dev, test];
    ensure!(
        shares[0] > 1e-9,
        "dev and test leave nothing for training\nhelp: make their shares add up to less than 1"
    );
    let corpus = convert::read(&args.input, &args.files)?;
    let count = corpus.sentences.len();
    let seed = (!args.in_order).then_some(args.seed);
    let parts: Vec<usize> = (0..PARTS.len())
        .filter(|&part| shares[part] > 0.0)
        .collect();
    let needed = args.folds.map_or(parts.len(), |folds| {
        usize::from(folds).max(2 * (parts.len() - 1))
    });
    ensure!(
        count >= needed,
        "{count} sentences are too few to divide like this\nhelp: it takes {needed} or more"
    );

    let format = args.output.format(&corpus, None);
    let folders = match args.folds {
        None => vec![args.out.clone()],
        Some(folds) => (1..=folds)
            .map(|fold| args.out.join(format!("fold-{fold}")))
            .collect(),
    };
    let path =
        |folder: &PathBuf, part: usize| folder.join(PARTS[part]).with_extension(format.extension());
    let paths: Vec<_> = folders
        .iter()
        .flat_map(|folder| parts.iter().map(|&part| path(folder, part)))
        .collect();
    args.output.require_free(&paths, &args.files)?;
    let stale = leftovers::find(&args.out, &paths, &args.files, &corpus)?;
    if let Some(path) = stale.first().filter(|_| !args.output.force) {
        bail!(
            "{} is from an earlier split\nhelp: write to another place, or give --force to remove it",
            path.display()
        );
    }
    let writer = args.output.writer(&corpus, format)?;

    // No file takes its place until all are written, so that a failure leaves no mixture of two
    // splits.
    let mut written = Vec::new();
    let folds = assign_parts(count, &vec![1.0; folders.len()], seed);
    for (fold, folder) in folders.iter().enumerate() {
        let assigned = if args.folds.is_some() {
            fold_parts(&folds, fold, &shares, seed)
        } else {
            assign_parts(count, &shares, seed)
        };
        fs::create_dir_all(folder)
            .with_context(|| format!("cannot create {}", folder.display()))?;
        for &part in &parts {
            let members = corpus
                .sentences
                .iter()
                .zip(&assigned)
                .filter(|(_, assigned)| **assigned == part);
            let sentences: Vec<&Sentence> = members.map(|(sentence, _)| sentence).collect();
            let tokens: usize = sentences.iter().map(|sentence| sentence.len()).sum();
            let path = path(folder, part);
            written.push((
                convert::stage(&writer, &path, &sentences)?,
                path,
                size(sentences.len(), tokens),
            ));
        }
    }
    leftovers::remove(&args.out, &stale)?;
    for (file, path, size) in written {
        file.commit()
            .with_context(|| convert::cannot_write(&path))?;
        eprintln!("wrote {}: {size}", path.display());
    }
    Ok(())
}

/// Each sentence's part when those of `fold` are the test part, and the rest are assigned to the
/// other two.
fn fold_parts(folds: &[usize], fold: usize, shares: &[f64; 3], seed: Option<u64>) -> Vec<usize> {
    let rest = folds.iter().filter(|&&other| other != fold).count();
    let mut assigned = assign_parts(
        rest,
        &shares[..2],
        seed.map(|seed| seed.wrapping_add(1 + fold as u64)),
    )
    .into_iter();
    folds
        .iter()
        .map(|&other| {
            if other == fold {
                2
            } else {
                assigned.next().expect("one for each of the rest")
            }
        })
        .collect()
}
