//! `engine eval`: scores for predictions against gold labels.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anstream::eprintln;
use anyhow::ensure;
use nishan::corpus::{Column, Corpus, Labels, ReadOptions, Scheme, Sentence, UNLABELLED};
use nishan::score::{self, Comparison, Interval, Mode, Report, Seen};
use nishan::{Tagger, html};
use serde::Serialize;

use super::device::DeviceArgs;
use super::input::{self, InputArgs};

/// Scores predictions against gold labels
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("system").required(true), after_help = "Examples:
  engine eval --gold test.conll --model runs/first --bootstrap
  engine eval --gold test.conll --pred ours.conll --compare theirs.conll
  engine eval --gold test.conll --model runs/first --html > report.html")]
pub struct Args {
    /// Files or folders with the gold labels
    #[arg(long, required = true, num_args = 1.., value_name = "FILE")]
    gold: Vec<PathBuf>,
    /// Files or folders with a system's labels for the same tokens; may be the gold file, with them
    /// in its last column
    #[arg(long, group = "system", num_args = 1.., value_name = "FILE")]
    pred: Vec<PathBuf>,
    /// A model file, or the folder of a run, to tag the gold's words with
    #[arg(long, group = "system", value_name = "MODEL")]
    model: Option<PathBuf>,
    /// Column of the predictions [default: the last that holds labels]
    #[arg(long, value_name = "COLUMN")]
    pred_column: Option<Column>,
    /// Which entities count
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    mode: Mode,
    /// Training data, to score seen and unseen entities apart
    #[arg(long, num_args = 1.., value_name = "FILE")]
    train: Vec<PathBuf>,
    /// Give a 95% bootstrap interval for F1
    #[arg(long)]
    bootstrap: bool,
    /// A second system's predictions, to test whether the two differ
    #[arg(long, num_args = 1.., value_name = "FILE")]
    compare: Vec<PathBuf>,
    /// Resamples for --bootstrap and --compare
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(100..=1_000_000))]
    resamples: u32,
    /// Seed of the resampling
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Print the report in the layout of the CoNLL-2000 scorer
    #[arg(long, conflicts_with_all = ["json", "train"])]
    conlleval: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Print a self-contained page with scores, confusions and the errors in context
    #[arg(long, conflicts_with_all = ["json", "conlleval", "bootstrap", "compare"])]
    html: bool,
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    report: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    f1_interval: Option<Interval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<Comparison>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let labels = if is_same(&args.gold, &args.pred) {
        Labels::BesidePredictions
    } else {
        Labels::Gold
    };
    let options = ReadOptions {
        labels,
        ..args.input.options()
    };
    if options.strict && args.mode != Mode::Strict {
        eprintln!("note: --strict refuses broken labels; for strict scoring, give --mode strict");
    }
    let model = args
        .model
        .as_ref()
        .map(|path| args.device.load(path))
        .transpose()?;
    let gold = match &model {
        Some(model) => args.input.read_for(model, &args.gold)?,
        None => input::read_with(&args.gold, &options, "--label-column")?,
    };
    let seen = if args.train.is_empty() {
        None
    } else {
        Some(Seen::new(&args.input.read(&args.train)?.sentences))
    };

    let report = match &model {
        Some(model) => {
            let mut tagger = Tagger::new(model)?;
            score::evaluate_with_seen(
                &gold.sentences,
                &tagger.label(&gold.sentences)?,
                args.mode,
                seen.as_ref(),
            )?
        }
        None => score_files(&args, &args.pred, &gold, seen.as_ref())?,
    };
    if args.html {
        return Ok(io::stdout().write_all(html::evaluation(&report, &gold.sentences).as_bytes())?);
    }
    let resamples = args.resamples as usize;
    let other = if args.compare.is_empty() {
        None
    } else {
        Some(score_files(&args, &args.compare, &gold, None)?)
    };
    let outcome = Outcome {
        f1_interval: args
            .bootstrap
            .then(|| score::bootstrap(&report, resamples, args.seed)),
        comparison: other.map(|other| score::compare(&report, &other, resamples, args.seed)),
        report,
    };
    print(&args, &outcome)
}

fn is_same(one: &[PathBuf], other: &[PathBuf]) -> bool {
    let is_same_file = |(one, other): (&PathBuf, &PathBuf)| {
        one == other || same_file::is_same_file(one, other).unwrap_or(false)
    };
    one.len() == other.len() && one.iter().zip(other).all(is_same_file)
}

/// Scores the predictions in `paths`.
fn score_files(
    args: &Args,
    paths: &[PathBuf],
    gold: &Corpus,
    seen: Option<&Seen>,
) -> anyhow::Result<Report> {
    let is_read = |path: &PathBuf| path == Path::new("-") && args.gold.contains(path);
    ensure!(
        !paths.iter().any(is_read),
        "standard input can be read only once\nhelp: save it to a file first"
    );
    let ReadOptions {
        encoding, strict, ..
    } = args.input.options();
    let labels = gold.predicted_labels(is_same(&args.gold, paths));
    let options = ReadOptions {
        encoding,
        strict,
        labels,
        label_column: args.pred_column.clone(),
        ..ReadOptions::default()
    };
    let predictions = input::read_with(paths, &options, "--pred-column")?;
    if predictions.scheme != gold.scheme
        && gold.scheme != Scheme::Plain
        && predictions
            .sentences
            .iter()
            .any(|one| one.spans().next().is_some())
    {
        let affected = if args.mode == Mode::Strict {
            "accuracy and strict scores follow"
        } else {
            "accuracy follows"
        };
        eprintln!(
            "warning: the predictions look like {}, but {affected} the gold's {}",
            predictions.scheme, gold.scheme
        );
    }
    Ok(score::evaluate_with_seen(
        &gold.sentences,
        &align(gold, &predictions)?,
        args.mode,
        seen,
    )?)
}

/// The predicted labels, token by token, cut into the gold's sentences.
fn align<'a>(gold: &Corpus, predictions: &'a Corpus) -> anyhow::Result<Vec<Vec<&'a str>>> {
    let mut differing = tokens(gold)
        .zip(tokens(predictions))
        .filter(|((one, i), (other, j))| one.word(*i) != other.word(*j));
    let first = differing.next().map(|((one, i), (other, j))| {
        format!(
            "{:?} in the sentence at {}, against {:?} at {}",
            one.word(i),
            one.place(),
            other.word(j),
            other.place()
        )
    });
    ensure!(
        gold.tokens() == predictions.tokens(),
        "the gold has {} tokens, but the predictions have {}\nhelp: {}",
        gold.tokens(),
        predictions.tokens(),
        first.map_or("one of the files stops early".to_owned(), |first| format!(
            "the words first differ at {first}"
        ))
    );
    if let Some(first) = first {
        eprintln!(
            "warning: tokens are matched by position, and {} words differ; the first is {first}",
            1 + differing.count()
        );
    }
    let mut labels =
        tokens(predictions).map(|(sentence, i)| sentence.label(i).unwrap_or(UNLABELLED));
    Ok(gold
        .sentences
        .iter()
        .map(|sentence| labels.by_ref().take(sentence.len()).collect())
        .collect())
}

fn tokens(corpus: &Corpus) -> impl Iterator<Item = (&Sentence, usize)> {
    corpus
        .sentences
        .iter()
        .flat_map(|sentence| (0..sentence.len()).map(move |i| (sentence, i)))
}

fn print(args: &Args, outcome: &Outcome) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{}", serde_json::to_string(outcome)?)?);
    } else if args.conlleval {
        writeln!(out, "{}", outcome.report.conlleval())?;
    } else {
        writeln!(out, "{}", outcome.report)?;
    }
    if let Some(Interval { low, high }) = outcome.f1_interval {
        writeln!(
            out,
            "F1 {:.2}, 95% interval {low:.2} to {high:.2}",
            outcome.report.f1
        )?;
    }
    if let Some(Comparison {
        other_f1,
        difference,
        interval: Interval { low, high },
        p_value,
    }) = outcome.comparison
    {
        write!(
            out,
            "the other system has F1 {other_f1:.2}: difference {difference:+.2}"
        )?;
        writeln!(
            out,
            ", 95% interval {low:+.2} to {high:+.2}, p = {p_value:.4}"
        )?;
    }
    Ok(())
}
