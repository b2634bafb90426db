//! Timing a loaded model on a file, with its word cache empty at the start.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::corpus::{ReadOptions, Splitting, write_tagged};
use crate::model::Model;
use crate::tag::{Kind, Passage, Passages, Pipeline, Result, stream};

const FEWEST_ROUNDS: usize = 3;
/// Sentences that are tagged one at a time.
const SINGLES: usize = 200;

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Tagging {
    /// From the file to rows with labels, as `engine tag` does it.
    pub tag_tokens_per_s: f64,
    pub one_sentence_ms: f64,
}

/// The fastest of several rounds.
pub fn time_tagging(model: &Model, file: PathBuf, budget: Duration) -> Result<Tagging> {
    let open = || {
        Passages::open(
            model,
            std::slice::from_ref(&file),
            Some(Kind::Columns),
            Splitting::Raw,
            ReadOptions::default(),
        )
    };
    let mut pipeline = Pipeline::new(model)?;
    let singles = open()?.take(SINGLES).collect::<Result<Vec<_>>>()?;
    let mut best = Tagging {
        tag_tokens_per_s: 0.0,
        one_sentence_ms: f64::INFINITY,
    };
    let began = Instant::now();
    for _ in (0..).take_while(|&round| round < FEWEST_ROUNDS || began.elapsed() < budget) {
        pipeline.tagger().forget();
        let start = Instant::now();
        let mut tokens = 0;
        let mut out = io::BufWriter::new(io::sink());
        let write = |passages: Vec<Passage>, tags: Vec<Vec<u32>>| {
            for (passage, tags) in passages.iter().zip(tags) {
                write_tagged(&mut out, &passage.sentence, &model.tags().decode(&tags))
                    .expect("a sink takes any bytes");
                tokens += tags.len();
            }
            Ok(())
        };
        stream(
            model.device(),
            open()?,
            |passages| pipeline.best_tags(passages),
            write,
        )?;
        best.tag_tokens_per_s = best
            .tag_tokens_per_s
            .max(tokens as f64 / start.elapsed().as_secs_f64());

        pipeline.tagger().forget();
        let start = Instant::now();
        singles
            .iter()
            .try_for_each(|passage| pipeline.tagger().tag(&[&passage.sentence]).map(drop))?;
        best.one_sentence_ms = best
            .one_sentence_ms
            .min(1e3 * start.elapsed().as_secs_f64() / singles.len() as f64);
    }
    Ok(best)
}
