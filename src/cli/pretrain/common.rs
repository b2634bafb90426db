//! What every method shares: reading the text, and writing the result.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::ValueEnum;
use flate2::{Compression, write::GzEncoder};
use nishan::corpus::{Arabic, Kind, Splitting};
use nishan::files::write_atomically;
use nishan::pretrain::{self, Level, Reading, Text};

use super::bar::Bar;

#[derive(clap::Args)]
pub struct Common {
    /// Files or folders of raw text, plain or gzipped; - is standard input
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    text: Vec<PathBuf>,
    /// Where to write the result; - is standard output, and a name that ends in .gz is compressed
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// What the files are
    #[arg(long = "input", value_enum, ignore_case = true, value_name = "KIND", default_value_t = Kind::Text)]
    kind: Kind,
    /// The text already has a sentence a line and spaces between its words
    #[arg(long, alias = "tokenised")]
    tokenized: bool,
    /// Encoding of text without a byte-order mark, such as windows-1256 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = crate::cli::input::encoding)]
    encoding: Option<&'static encoding_rs::Encoding>,
    /// How Arabic script is normalised; give the tagger the same as words.arabic
    #[arg(long, value_enum, default_value_t)]
    arabic: Arabic,
    /// What gets a vector or a cluster
    #[arg(long, value_enum, default_value_t = LevelName::Word)]
    level: LevelName,
    /// Leave out words seen fewer times than this [default: 5]
    #[arg(long, value_name = "N")]
    min_count: Option<u64>,
    /// Remove these words, listed one a line, from the text
    #[arg(long, value_name = "FILE")]
    pub stop_words: Option<PathBuf>,
    /// [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Memory for counting words and pairs, in MiB
    #[arg(long, value_name = "MIB", default_value_t = (pretrain::DEFAULT_MEMORY >> 20) as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    memory: u32,
    /// The folder for working files [default: that of --out]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LevelName {
    Word,
    #[value(alias = "character")]
    Char,
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

impl Common {
    pub fn level(&self) -> Level {
        match self.level {
            LevelName::Word => Level::Word,
            LevelName::Char => Level::Character,
        }
    }

    pub fn inputs(&self) -> Vec<PathBuf> {
        [&self.text, self.stop_words.as_slice()].concat()
    }

    pub fn memory(&self) -> usize {
        (self.memory as usize) << 20
    }

    /// Finds out before the work, rather than after it, whether `--out` can be written. Returns its
    /// folder.
    fn check_out(&self) -> anyhow::Result<PathBuf> {
        let out = self.out.display();
        let target = self.target();
        if self.out == Path::new("-") {
            return Ok(std::env::temp_dir());
        }
        crate::cli::usage::require_free(&self.out, &self.inputs(), self.force)?;
        let folder = std::path::absolute(target)?.with_file_name("");
        let writable = match tempfile::tempfile_in(&folder) {
            Ok(_)
                if self
                    .out
                    .to_string_lossy()
                    .ends_with(std::path::is_separator) =>
            {
                Err(io::ErrorKind::IsADirectory)
            }
            outcome => outcome.map(|_| folder).map_err(|cause| cause.kind()),
        };
        writable.map_err(|cause| {
            anyhow!("{out}: cannot write here: {cause}\nhelp: name a file in a folder that exists")
        })
    }

    /// The file that `--out` leads to, if it is a link.
    fn target(&self) -> PathBuf {
        self.out.canonicalize().unwrap_or_else(|_| self.out.clone())
    }

    pub fn read(
        &self,
        level: Level,
        recipe_min_count: Option<u64>,
        bar: &Bar,
    ) -> anyhow::Result<Text> {
        let folder = self.check_out()?;
        let usual = Reading::default();
        let mut reading = Reading {
            kind: self.kind,
            encoding: self.encoding,
            splitting: if self.tokenized {
                Splitting::Spaces
            } else {
                Splitting::Raw
            },
            level,
            arabic: self.arabic,
            min_count: self
                .min_count
                .or(recipe_min_count)
                .unwrap_or(usual.min_count),
            memory: self.memory(),
            // The system's temporary folder is often held in memory.
            scratch: self.scratch.clone().unwrap_or(folder),
            ..usual
        };
        if let Some(list) = &self.stop_words {
            reading.read_stop_words(list)?;
        }
        let text = Text::read(&self.text, &reading, bar)?;
        bar.say(format_args!(
            "read {} tokens; the vocabulary has {}",
            text.tokens(),
            text.words().len()
        ));
        if text.overflowed() {
            bar.say("warning: too many different words to count them all, so some rare ones are lost; raise --memory");
        }
        Ok(text)
    }

    pub fn write(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        if self.out == Path::new("-") {
            let mut out = io::BufWriter::new(io::stdout().lock());
            write(&mut out)?;
            return Ok(out.flush()?);
        }
        write_atomically(&self.target(), |file| {
            if !has_extension(&self.out, "gz") {
                return write(file);
            }
            let mut compressed = io::BufWriter::new(GzEncoder::new(file, Compression::fast()));
            write(&mut compressed)?;
            compressed.into_inner()?.try_finish()
        })
        .with_context(|| format!("{}: cannot write the result", self.out.display()))
    }
}
