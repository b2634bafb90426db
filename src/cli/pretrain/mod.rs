//! `engine pretrain`: vectors, clusters and character language models from raw text.

mod bar;
mod common;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use bar::Bar;
use clap::ValueEnum;
use common::{Common, has_extension};
use nishan::model::char_lm::Sizes;
use nishan::pretrain::{Descent, Level, brown, char_lm, fasttext, glove};
use nishan::vectors::{Architecture, Format, NGramHashing, Training, Vectors};

use super::device::DeviceArgs;
use super::usage::bad_usage;

/// Learns vectors, clusters or a character language model from raw text
#[derive(clap::Args)]
#[command(after_help = "Examples:
  engine pretrain fasttext --text news.txt --out news.bin
  engine pretrain brown --text news.txt --out news.paths
  engine pretrain char-lm --text news.txt --out news.lm --hidden 1024 --gpu 0")]
pub struct Args {
    #[command(subcommand)]
    method: Box<Method>,
}

#[derive(clap::Subcommand)]
enum Method {
    /// Vectors fitted to how often words occur together
    Glove(GloveArgs),
    /// Vectors built from character n-grams, by skip-gram or CBOW
    Fasttext(FastTextArgs),
    /// A binary tree of word classes, written as lines of path, word and count
    Brown(BrownArgs),
    /// Next-character LSTMs in both directions, for contextual string embeddings
    CharLm(CharLmArgs),
}

#[derive(clap::Args)]
struct VectorArgs {
    /// Numbers in a vector [default: 100 for words, 64 for characters]
    #[arg(long, value_name = "N")]
    dimensions: Option<usize>,
    /// Words of context on each side [default: 10 for glove, 5 for fasttext]
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// [default: 25 for glove, 5 for fasttext]
    #[arg(long, value_name = "N")]
    epochs: Option<usize>,
    /// [default: 0.05]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// With --threads 1, the same seed gives the same file
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// [default: word2vec-text; for a name that ends in .bin, fasttext from fasttext and
    /// word2vec-binary from glove]
    #[arg(long, value_enum)]
    format: Option<FormatName>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FormatName {
    Word2vecText,
    Word2vecBinary,
    Glove,
    Fasttext,
}

#[derive(clap::Args)]
struct GloveArgs {
    #[command(flatten)]
    common: Common,
    /// Start from the settings of the Sindhi NER paper; other options override them
    #[arg(long, value_parser = ["sdglove"], ignore_case = true)]
    recipe: Option<String>,
    #[command(flatten)]
    vectors: VectorArgs,
    /// Pairs seen this often or more get full weight [default: 10]
    #[arg(long, value_name = "COUNT")]
    x_max: Option<f32>,
}

#[derive(clap::Args)]
struct FastTextArgs {
    #[command(flatten)]
    common: Common,
    /// Start from the settings of the Sindhi NER paper; other options override them
    #[arg(long, value_parser = ["sdfasttext"], ignore_case = true)]
    recipe: Option<String>,
    #[command(flatten)]
    vectors: VectorArgs,
    /// Train CBOW rather than skip-gram
    #[arg(long)]
    cbow: bool,
    /// Wrong words drawn for each right one [default: 5]
    #[arg(long, value_name = "N")]
    negatives: Option<usize>,
    /// Thin out words above this share of the text; 0 keeps all [default: 0.0001 for words, 0.001
    /// for characters]
    #[arg(long, value_name = "SHARE")]
    subsample: Option<f64>,
    /// Characters in the shortest n-gram [default: 3]
    #[arg(long, value_name = "N")]
    min_ngram: Option<usize>,
    /// Characters in the longest n-gram; 0 for none [default: 6 for words, 0 for characters]
    #[arg(long, value_name = "N")]
    max_ngram: Option<usize>,
    /// Rows that n-grams are hashed into [default: four for each n-gram in the text, up to 2000000]
    #[arg(long, value_name = "N")]
    buckets: Option<usize>,
}

#[derive(clap::Args)]
struct BrownArgs {
    #[command(flatten)]
    common: Common,
    /// Leaves of the tree
    #[arg(long, value_name = "N", default_value_t = brown::Settings::default().clusters)]
    clusters: usize,
}

#[derive(clap::Args)]
#[command(mut_arg("level", |level| level.hide(true)), mut_arg("stop_words", |list| list.hide(true)))]
struct CharLmArgs {
    #[command(flatten)]
    common: Common,
    /// Units in each direction
    #[arg(long, value_name = "N", default_value_t = char_lm::Settings::default().sizes.hidden)]
    hidden: usize,
    /// Numbers in a character's embedding
    #[arg(long, value_name = "N", default_value_t = char_lm::Settings::default().sizes.size)]
    dimensions: usize,
    #[arg(long, value_name = "N", default_value_t = char_lm::Settings::default().epochs)]
    epochs: usize,
    /// At the start; it falls to zero [default: 0.01 up to 256 units, and less above that]
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// Chunks of about 4,000 characters in a step
    #[arg(long, value_name = "N", default_value_t = char_lm::Settings::default().batch)]
    batch: usize,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Go on from the checkpoint beside --out
    #[arg(long)]
    resume: bool,
    /// Run on this GPU, counting from 0, or fail [default: the CPU]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    /// On a GPU, the operands of matrix products [default: f32]
    #[arg(long, value_enum, ignore_case = true, requires = "gpu")]
    precision: Option<nishan::device::Precision>,
}

impl Args {
    /// The arguments of the command that has `options` and writes `out`.
    fn parse(options: &[String], out: PathBuf) -> anyhow::Result<Args> {
        let words = ["pretrain".into()]
            .into_iter()
            .chain(options.iter().map(OsString::from));
        let command = <Args as clap::Args>::augment_args(clap::Command::new("pretrain"));
        let matches = command.try_get_matches_from(words.chain(["--out".into(), out.into()]))?;
        Ok(clap::FromArgMatches::from_arg_matches(&matches)?)
    }

    fn common(&self) -> &Common {
        let (Method::Glove(GloveArgs { common, .. })
        | Method::Fasttext(FastTextArgs { common, .. })
        | Method::CharLm(CharLmArgs { common, .. })
        | Method::Brown(BrownArgs { common, .. })) = &*self.method;
        common
    }
}

/// The files and folders that the command with `options` reads.
pub fn inputs_of(options: &[String]) -> anyhow::Result<Vec<PathBuf>> {
    Ok(Args::parse(options, "-".into())?.common().inputs())
}

/// Runs the command with `options` as its arguments. A language model goes on from its checkpoint,
/// if it has one.
pub fn run_with(options: &[String], out: PathBuf) -> anyhow::Result<()> {
    let mut args = Args::parse(options, out)?;
    if let Method::CharLm(args) = &mut *args.method {
        args.resume = true;
    }
    run(args)
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let common = args.common();
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(common.threads.map_or(0, usize::from))
        .build()?;
    let started = Instant::now();
    let bar = Bar::new();
    threads.install(|| match &*args.method {
        Method::Glove(args) => args.run(&bar),
        Method::Fasttext(args) => args.run(&bar),
        Method::Brown(args) => args.run(&bar),
        Method::CharLm(args) => args.run(&bar),
    })?;
    bar.say(format_args!(
        "wrote {} in {:.1} s",
        common.out.display(),
        started.elapsed().as_secs_f64()
    ));
    Ok(())
}

impl GloveArgs {
    fn run(&self, bar: &Bar) -> anyhow::Result<()> {
        let level = self.common.level();
        let recipe = if self.recipe.is_some() {
            glove::Settings::sindhi(level)
        } else {
            glove::Settings::new(level)
        };
        let settings = glove::Settings {
            descent: self.vectors.over(recipe.descent),
            x_max: self.x_max.unwrap_or(recipe.x_max),
            memory: self.common.memory(),
        };
        settings.check().unwrap_or_else(|error| bad_usage(error));
        if self.vectors.format == Some(FormatName::Fasttext) {
            bad_usage(
                "GloVe vectors have no fastText format\nhelp: word2vec-text is the same as fastText's .vec",
            );
        }
        if self.recipe.is_some() && self.common.stop_words.is_none() {
            bar.say("warning: SdGloVe was trained without stop words; give a list of them with --stop-words");
        }
        let text = self.common.read(self.common.level(), None, bar)?;
        self.vectors
            .write(&self.common, &glove::train(&text, &settings, bar)?, None)
    }
}

impl FastTextArgs {
    fn run(&self, bar: &Bar) -> anyhow::Result<()> {
        let (recipe, min_count) = match self.recipe {
            Some(_) => (
                fasttext::Settings::sindhi(self.common.level()),
                Some(fasttext::Settings::SINDHI_MIN_COUNT),
            ),
            None => (fasttext::Settings::new(self.common.level()), None),
        };
        let hashing = recipe.ngrams.unwrap_or(NGramHashing {
            longest: 0,
            ..NGramHashing::default()
        });
        let hashing = NGramHashing {
            shortest: self.min_ngram.unwrap_or(hashing.shortest),
            longest: self.max_ngram.unwrap_or(hashing.longest),
            buckets: self.buckets.unwrap_or(hashing.buckets),
        };
        let mut settings = fasttext::Settings {
            descent: self.vectors.over(recipe.descent),
            architecture: if self.cbow {
                Architecture::Cbow
            } else {
                recipe.architecture
            },
            negatives: self.negatives.unwrap_or(recipe.negatives),
            subsample: self.subsample.unwrap_or(recipe.subsample),
            ngrams: (hashing.longest > 0).then_some(hashing),
        };
        settings.check().unwrap_or_else(|error| bad_usage(error));
        let text = self.common.read(self.common.level(), min_count, bar)?;
        if self.buckets.is_none() {
            settings.ngrams = settings
                .ngrams
                .map(|hashing| hashing.fitted_to(text.words().iter().map(|word| &**word)));
        }
        let (vectors, training) = fasttext::train(&text, &settings, bar)?;
        self.vectors.write(&self.common, &vectors, Some(&training))
    }
}

impl BrownArgs {
    fn run(&self, bar: &Bar) -> anyhow::Result<()> {
        let settings = brown::Settings {
            clusters: self.clusters,
            memory: self.common.memory(),
        };
        settings.check().unwrap_or_else(|error| bad_usage(error));
        let text = self.common.read(self.common.level(), None, bar)?;
        if text.words().len() < self.clusters {
            bar.say("warning: there are fewer words than clusters, so each word has a cluster to itself");
        }
        let clusters = brown::train(&text, &settings, bar)?;
        self.common
            .write(|mut out| brown::write_paths(&clusters, &text, &mut out))
    }
}

impl CharLmArgs {
    fn run(&self, bar: &Bar) -> anyhow::Result<()> {
        let usual = char_lm::Settings::default();
        let &CharLmArgs {
            hidden,
            epochs,
            batch,
            seed,
            resume,
            gpu,
            ..
        } = self;
        let learning_rate = self
            .learning_rate
            .unwrap_or(usual.learning_rate * (usual.sizes.hidden as f32 / hidden as f32).min(1.0));
        let settings = char_lm::Settings {
            sizes: Sizes {
                size: self.dimensions,
                hidden,
            },
            epochs,
            learning_rate,
            batch,
            seed,
        };
        settings.check().unwrap_or_else(|error| bad_usage(error));
        let out = &self.common.out;
        let device = DeviceArgs {
            gpu,
            precision: self.precision,
            threads: self.common.threads,
            gpu_memory: None,
        }
        .open()?;
        if out == Path::new("-") || has_extension(out, "gz") {
            bad_usage("a language model is written to a plain file");
        }
        let text = self.common.read(Level::Spelling, None, bar)?;
        let checkpoint = out.with_added_extension("checkpoint");
        super::interrupt::on_interrupt(|| {})?;
        let run = char_lm::Run {
            text: &text,
            settings,
            device: &device,
            checkpoint,
            resume,
            stop: &super::interrupt::STOP,
        };
        run.train(bar)?.0.save(out)?;
        if run.checkpoint.exists() {
            std::fs::remove_file(&run.checkpoint)?;
        }
        Ok(())
    }
}

impl VectorArgs {
    fn over(&self, recipe: Descent) -> Descent {
        Descent {
            dimensions: self.dimensions.unwrap_or(recipe.dimensions),
            window: self.window.unwrap_or(recipe.window),
            epochs: self.epochs.unwrap_or(recipe.epochs),
            learning_rate: self.learning_rate.unwrap_or(recipe.learning_rate),
            seed: self.seed,
        }
    }

    fn write(
        &self,
        common: &Common,
        vectors: &Vectors,
        training: Option<&Training>,
    ) -> anyhow::Result<()> {
        let name = if has_extension(&common.out, "gz") {
            common.out.with_extension("")
        } else {
            common.out.clone()
        };
        let by_name = if has_extension(&name, "bin") {
            FormatName::Fasttext
        } else {
            FormatName::Word2vecText
        };
        let format = match self.format.unwrap_or(by_name) {
            FormatName::Word2vecText => Format::Word2vecText,
            FormatName::Word2vecBinary => Format::Word2vecBinary,
            FormatName::Glove => Format::Glove,
            FormatName::Fasttext => training.map_or(Format::Word2vecBinary, Format::FastText),
        };
        common.write(|mut out| vectors.write(format, &mut out))
    }
}
