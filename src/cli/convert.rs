//! `engine convert`: the same sentences in another format or scheme.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anstream::eprintln;
use anyhow::Context;
use flate2::Compression;
use flate2::write::GzEncoder;
use nishan::corpus::{
    Corpus, Format, ReadOptions, Scheme, Sentence, WriteError, Writer, with_adjacency,
};
use nishan::files::{self, Staged};

use super::input::{self, InputArgs};

/// Writes labelled files in another format or tag scheme
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  engine convert annotated.jsonl --out train.conll --to-scheme bioes"
)]
pub struct Args {
    /// Files or folders, joined in order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// File to write, compressed if its name ends in .gz [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

/// How to write a corpus.
#[derive(clap::Args)]
pub struct OutputArgs {
    /// Format to write [default: the one that the output's name suggests, or else the input's]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Option<Format>,
    /// Tag scheme to write [default: the input's]
    #[arg(long, value_name = "SCHEME", ignore_case = true)]
    to_scheme: Option<Scheme>,
    /// Replace output files that exist
    #[arg(long)]
    pub force: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let path = args.out.as_deref().filter(|&path| path != Path::new("-"));
    args.output.require_free(path.as_slice(), &args.files)?;
    let corpus = read(&args.input, &args.files)?;
    let suggested = path.and_then(|path| Format::from_name(&path.to_string_lossy()));
    let writer = args
        .output
        .writer(&corpus, args.output.format(&corpus, suggested))?;
    let sentences: Vec<_> = corpus.sentences.iter().collect();
    if let Some(path) = path {
        return stage(&writer, path, &sentences)?
            .commit()
            .with_context(|| cannot_write(path));
    }
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    writer.write(&mut out, &sentences)?;
    Ok(out.flush()?)
}

/// Reads a corpus that is to be written again.
pub fn read(input: &InputArgs, paths: &[PathBuf]) -> anyhow::Result<Corpus> {
    input::read_with(
        paths,
        &ReadOptions {
            keep_rows: true,
            ..input.options()
        },
        "--label-column",
    )
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn stage(writer: &Writer, path: &Path, sentences: &[&Sentence]) -> anyhow::Result<Staged> {
    let staged = files::stage(path, |out| -> Result<(), WriteError> {
        if !path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
        {
            return writer.write(out, sentences);
        }
        let mut packed = BufWriter::new(GzEncoder::new(out, Compression::default()));
        writer.write(&mut packed, sentences)?;
        packed
            .into_inner()
            .map_err(io::IntoInnerError::into_error)?
            .finish()?;
        Ok(())
    });
    staged.with_context(|| cannot_write(path))
}

impl OutputArgs {
    pub fn format(&self, corpus: &Corpus, suggested: Option<Format>) -> Format {
        let own = corpus
            .files
            .first()
            .map_or(Format::Columns, |file| file.format);
        // A name cannot tell the two kinds of JSON Lines apart.
        self.to
            .or(suggested.filter(|suggested| !(suggested.is_json() && own.is_json())))
            .unwrap_or(own)
    }

    /// A writer, after a warning of anything that it cannot carry over.
    pub fn writer<'a>(&self, corpus: &'a Corpus, format: Format) -> anyhow::Result<Writer<'a>> {
        let writer = Writer::new(corpus, format, self.to_scheme)?;
        let dropped: Vec<_> = writer
            .dropped_columns()
            .iter()
            .map(usize::to_string)
            .collect();
        if !dropped.is_empty() {
            eprintln!(
                "warning: these columns are not carried over: {}",
                dropped.join(", ")
            );
        }
        if self.to_scheme == Some(Scheme::Io) {
            let spans = corpus
                .sentences
                .iter()
                .flat_map(|sentence| with_adjacency(sentence.spans()));
            match spans.filter(|(_, adjacent)| *adjacent).count() {
                0 => {}
                count => eprintln!(
                    "warning: IO cannot keep neighbours of one type apart, so entities merge: {count}"
                ),
            }
        }
        Ok(writer)
    }

    /// Refuses outputs that are inputs, and without `--force` any that exist.
    pub fn require_free(
        &self,
        outputs: &[impl AsRef<Path>],
        inputs: &[PathBuf],
    ) -> anyhow::Result<()> {
        outputs
            .iter()
            .try_for_each(|output| super::usage::require_free(output.as_ref(), inputs, self.force))
    }
}
