//! The options that every command has for reading labelled files, and the telling of what was read.

use std::path::PathBuf;

use anstream::eprintln;
use encoding_rs::Encoding;
use nishan::Model;
use nishan::corpus::{
    Boundary, Column, Corpus, FileSummary, Format, ReadOptions, Scheme, Separator, Warning,
};
use nishan::train::gold_for;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Reading files (recognised unless given)")]
pub struct InputArgs {
    /// Encoding of files without a byte-order mark, such as windows-1256 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Format of the files
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// What separates columns
    #[arg(long, ignore_case = true)]
    separator: Option<Separator>,
    /// Column of the words: a number from 1, or a name in the header
    #[arg(long, value_name = "COLUMN")]
    word_column: Option<Column>,
    /// Column of the labels: a number from 1, or a name in the header
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<Column>,
    /// Tag scheme of the files
    #[arg(long, ignore_case = true)]
    scheme: Option<Scheme>,
    /// What ends a sentence
    #[arg(long, value_name = "BY", ignore_case = true)]
    sentences: Option<Boundary>,
    /// Refuse broken labels, which otherwise leave their tokens unlabelled
    #[arg(long)]
    strict: bool,
}

pub fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("try a name such as utf-16le, windows-1252 or shift_jis")
}

impl InputArgs {
    pub fn options(&self) -> ReadOptions {
        let Self {
            encoding,
            format,
            separator,
            word_column,
            label_column,
            scheme,
            sentences,
            strict,
        } = self.clone();
        ReadOptions {
            encoding,
            format,
            separator,
            word_column,
            label_column,
            scheme,
            sentences,
            strict,
            ..ReadOptions::default()
        }
    }

    /// Reads a corpus, and says on standard error what was recognised.
    pub fn read(&self, paths: &[PathBuf]) -> anyhow::Result<Corpus> {
        read_with(paths, &self.options(), "--label-column")
    }

    /// Reads gold data for `model`: with the columns that it needs, and for a segmenter as
    /// syllables.
    pub fn read_for(&self, model: &Model, paths: &[PathBuf]) -> anyhow::Result<Corpus> {
        let options = ReadOptions {
            input_columns: model.settings().input_columns(),
            ..self.options()
        };
        let mut corpus = read_with(paths, &options, "--label-column")?;
        corpus.warnings.clear();
        let gold = gold_for(model, corpus)?;
        warn(&gold.warnings);
        Ok(gold)
    }
}

/// As [`InputArgs::read`]. `column_option` is the option that picks another label column in these
/// files.
pub fn read_with(
    paths: &[PathBuf],
    options: &ReadOptions,
    column_option: &str,
) -> anyhow::Result<Corpus> {
    let corpus = Corpus::read(paths, options)?;
    describe(&corpus.files, Some(corpus.scheme), column_option);
    warn(&corpus.warnings);
    Ok(corpus)
}

/// Prints a line for each run of files that have the same layout.
pub fn describe(files: &[FileSummary], scheme: Option<Scheme>, column_option: &str) {
    for run in files.chunk_by(|one, other| one.to_string() == other.to_string()) {
        let first = &run[0];
        let more = if run.len() > 1 {
            format!(" and {} more", run.len() - 1)
        } else {
            String::new()
        };
        let (sentences, tokens) = run.iter().fold((0, 0), |sum, file| {
            (sum.0 + file.sentences, sum.1 + file.tokens)
        });
        let scheme = scheme
            .map(|scheme| format!(", {scheme}"))
            .unwrap_or_default();
        eprintln!(
            "{}{more}: {}{scheme}; {first}",
            first.file,
            size(sentences, tokens)
        );
        for column in &first.other_label_columns {
            eprintln!("note: column {column} holds labels too; {column_option} {column} picks it");
        }
    }
}

pub fn size(sentences: usize, tokens: usize) -> String {
    let ending = |count| if count == 1 { "" } else { "s" };
    format!(
        "{sentences} sentence{}, {tokens} token{}",
        ending(sentences),
        ending(tokens)
    )
}

pub fn warn<'a>(warnings: impl IntoIterator<Item = &'a Warning>) {
    warnings
        .into_iter()
        .for_each(|warning| eprintln!("warning: {warning}"));
}
