//! `engine neighbours`: the words whose vectors are nearest to a word's.

use std::io::Write;
use std::path::PathBuf;

use anstream::eprintln;
use anyhow::bail;
use nishan::vectors::Vectors;

/// Shows the words nearest to each WORD, as lines of the word, a neighbour and their cosine
/// similarity
#[derive(clap::Args)]
#[command(after_help = "Example:\n  engine neighbours --vectors news.bin Hà_Nội")]
pub struct Args {
    /// A GloVe, word2vec or fastText file
    #[arg(long, value_name = "FILE")]
    vectors: PathBuf,
    /// How many neighbours to show for each word
    #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
    count: usize,
    /// With a fastText .bin file, these may be words that it never saw
    #[arg(value_name = "WORD", required = true)]
    words: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let vectors = Vectors::read(&args.vectors)?;
    let mut out = std::io::stdout().lock();
    let mut missing = Vec::new();
    for word in &args.words {
        let Some(neighbours) = vectors.neighbours(word, args.count) else {
            missing.push(word.as_str());
            continue;
        };
        if vectors.index_of(word).is_none() {
            eprintln!(
                "note: `{word}` is not in the vocabulary, so its vector comes from its n-grams"
            );
        }
        for (neighbour, cosine) in neighbours {
            writeln!(out, "{word}\t{neighbour}\t{cosine:.4}")?;
        }
    }
    let Some(first) = missing.first() else {
        return Ok(());
    };
    let respellings = [first.replace(' ', "_"), first.to_lowercase()];
    let help = match respellings.iter().find(|word| vectors.index_of(word).is_some()) {
        Some(word) => format!("did you mean `{word}`?"),
        None => "only a fastText .bin file gives vectors to unseen words, and only from n-grams that it knows".into(),
    };
    bail!(
        "{}: there is no vector for `{}`\nhelp: {help}",
        args.vectors.display(),
        missing.join("`, `")
    )
}
