//! `engine tag`: a model's labels for new input.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anstream::eprintln;
use nishan::tag::{Kind, MOST_PATHS, Options, Passage, Passages, Tagged, stream};

use super::device::PipelineArgs;
use super::input::{self, InputArgs};
use super::output::{Output, Printer};

/// Finds the entities, or the tags, in raw text, in rows of tokens or in JSON Lines
#[derive(clap::Args)]
#[command(after_help = "Examples:
  engine tag --model runs/first news.txt
  engine tag --model runs/first test.conll > predicted.conll
  echo 'Amina lives in Karachi.' | engine tag --model runs/first --output jsonl
  engine tag --model runs/first news.txt --least-sure 100 > to-label.conll")]
pub struct Args {
    /// Files or folders to tag; `-` is standard input
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,
    /// What the input is [default: text, unless the start of a file shows otherwise]
    #[arg(long = "input", value_enum, ignore_case = true, value_name = "KIND")]
    kind: Option<Kind>,
    /// What to write [default: columns; jsonl for JSON Lines; text for raw text on a terminal]
    #[arg(long, value_enum, ignore_case = true, value_name = "KIND")]
    output: Option<Output>,
    /// The text already has a sentence a line and spaces between its words
    #[arg(long, alias = "tokenised")]
    tokenized: bool,
    /// Leave out entities whose probability is below this
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = probability)]
    threshold: f64,
    /// List this many of each sentence's likeliest taggings, in JSON Lines
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_PATHS as i64))]
    n_best: Option<u16>,
    /// Write only the N sentences that the model is least sure of, the least sure first
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    least_sure: Option<u32>,
    #[command(flatten)]
    pipeline: PipelineArgs,
    #[command(flatten)]
    input: InputArgs,
}

fn probability(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number| (0.0..=1.0).contains(number))
        .ok_or("give a number from 0 to 1")
}

/// What the tagger hands to the writer.
enum Results {
    Tags(Vec<Vec<u32>>),
    Whole(Vec<nishan::tag::Result<Tagged>>),
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.n_best.is_some() && args.output.is_some_and(|output| output != Output::Jsonl) {
        super::usage::bad_usage("--n-best is written only by --output jsonl");
    }
    let mut pipeline = args.pipeline.open()?;
    let model = pipeline.model().clone();
    let options = Options {
        tokenized: args.tokenized,
        threshold: args.threshold,
        n_best: args.n_best.map_or(0, usize::from),
    };
    let mut passages = Passages::open(
        &model,
        &args.files,
        args.kind,
        options.splitting(),
        args.input.options(),
    )?;
    let kind = passages.kind();
    if args.kind.is_none() && kind == Kind::Text {
        eprintln!("reading the input as raw text; if it has a token a row, give --input columns");
    }
    let output = args.output.unwrap_or(match kind {
        _ if kind == Kind::Jsonl || args.n_best.is_some() => Output::Jsonl,
        Kind::Text if io::stdout().is_terminal() && args.least_sure.is_none() => Output::Text,
        _ => Output::Columns,
    });
    let needs_lattice = !matches!(output, Output::Columns | Output::Words)
        || args.threshold > 0.0
        || args.least_sure.is_some();
    let passages = std::iter::from_fn(move || {
        let next = passages.next();
        if next.is_none() {
            input::describe(passages.reader().files(), None, "--label-column");
            input::warn(&passages.reader().warnings());
        }
        Some(next?.map_err(anyhow::Error::from))
    });

    let mut printer = Printer::new(
        output,
        model.tags(),
        args.files.len() > 1 || args.files[0].is_dir(),
    )?;
    let mut least_sure = Vec::new();
    let tag = |passages: &mut [Passage]| {
        let results = if needs_lattice || passages.iter().any(Passage::has_constraints) {
            Results::Whole(pipeline.annotate(passages, |_| options)?)
        } else {
            Results::Tags(pipeline.best_tags(passages)?)
        };
        pipeline
            .warnings()
            .iter()
            .for_each(|warning| eprintln!("warning: {warning}"));
        Ok(results)
    };
    stream(model.device(), passages, tag, |passages, results| {
        match (results, args.least_sure) {
            (Results::Tags(tags), _) => {
                passages.iter().zip(tags).try_for_each(|(passage, tags)| {
                    printer.labels(&passage.sentence, &model.tags().decode(&tags))
                })?
            }
            (Results::Whole(tagged), None) => passages
                .iter()
                .zip(tagged)
                .try_for_each(|(passage, tagged)| printer.tagged(&passage.sentence, &tagged?))?,
            (Results::Whole(tagged), Some(count)) => {
                for (passage, tagged) in passages.into_iter().zip(tagged) {
                    least_sure.push((passage.sentence.without_rows(), tagged?));
                }
                least_sure.sort_by(|one, other| one.1.probability.total_cmp(&other.1.probability));
                let mut seen = HashSet::new();
                least_sure.retain(|(sentence, _)| {
                    !sentence.is_empty()
                        && seen.insert(sentence.words().collect::<Vec<_>>().join("\n"))
                });
                least_sure.truncate(count as usize);
            }
        }
        printer.flush()
    })?;
    least_sure
        .iter()
        .try_for_each(|(sentence, tagged)| printer.tagged(sentence, tagged))?;
    printer.finish()
}
