//! `engine check`: what files hold, and what may be wrong with them.

use std::io::{self, Write};
use std::path::PathBuf;

use nishan::corpus::{Audit, Corpus, FileSummary, Index, Overlap, Warning};
use serde::Serialize;

use super::input::{self, InputArgs};

/// Counts what labelled files hold, and looks for mistakes in them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine check train.conll dev.conll test.conll")]
pub struct Args {
    /// Files or folders, each compared with those before it: name the training data first
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print a line of JSON for each file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Serialize)]
struct Checked<'a> {
    file: String,
    #[serde(flatten)]
    audit: Audit,
    overlap: Vec<Compared>,
    warnings: &'a [Warning],
    read: &'a [FileSummary],
}

#[derive(Serialize)]
struct Compared {
    with: String,
    #[serde(flatten)]
    overlap: Overlap,
    /// The types that the other file lacks.
    new_types: Vec<String>,
}

/// Comparing every pair would take time and space as the square of the number of files.
const COMPARED: usize = 10;

pub fn run(args: Args) -> anyhow::Result<()> {
    let read = |path| Corpus::read(std::slice::from_ref(path), &args.input.options());
    let corpora = args.files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let mut earlier = Vec::<(Index, Checked)>::new();
    let mut out = io::stdout().lock();
    for (path, corpus) in args.files.iter().zip(&corpora) {
        input::describe(&corpus.files, Some(corpus.scheme), "--label-column");
        // The report itself lists the broken labels.
        let is_reported =
            |warning: &&Warning| !args.json && matches!(warning, Warning::BrokenLabels { .. });
        input::warn(
            corpus
                .warnings
                .iter()
                .filter(|warning| !is_reported(warning)),
        );
        let index = Index::new(corpus);
        let audit = index.audit();
        let compare = |(other, checked): &(Index, Checked)| {
            let is_new = |name: &&String| {
                !checked
                    .audit
                    .types
                    .keys()
                    .any(|old| old.eq_ignore_ascii_case(name))
            };
            Compared {
                with: checked.file.clone(),
                overlap: index.overlap(other),
                new_types: audit.types.keys().filter(is_new).cloned().collect(),
            }
        };
        let overlap = earlier.iter().map(compare).collect();
        let checked = Checked {
            file: path.display().to_string(),
            audit,
            overlap,
            warnings: &corpus.warnings,
            read: &corpus.files,
        };
        if args.json {
            writeln!(out, "{}", serde_json::to_string(&checked)?)?;
        } else {
            print(&mut out, &checked)?;
        }
        if earlier.len() < COMPARED {
            earlier.push((index, checked));
        }
    }
    Ok(())
}

fn print(out: &mut impl Write, checked: &Checked) -> io::Result<()> {
    write!(out, "{}\n{}", checked.file, checked.audit)?;
    for Compared {
        with,
        overlap,
        new_types,
    } in &checked.overlap
    {
        let Overlap {
            shared_sentences,
            unknown_rate,
            ..
        } = overlap;
        writeln!(
            out,
            "  against {with}: {shared_sentences} shared sentences, {unknown_rate:.2}% unknown words"
        )?;
        if !new_types.is_empty() {
            writeln!(out, "    labels that it lacks: {}", new_types.join(", "))?;
        }
    }
    Ok(())
}
