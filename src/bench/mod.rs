//! Timing ops and whole training steps on made-up data, beside the least time that they could take.

mod ops;
mod tagging;
mod tune;

use std::time::{Duration, Instant};

use serde::Serialize;
pub use tagging::{Tagging, time_tagging};
pub use tune::{Outcome, Trial, tune};

use crate::corpus::{Corpus, Sentence};
use crate::device::{Batch, Device, Peak};
use crate::model::{Example, Model, Noise, Objective, Preset, Result, Settings};
use crate::tape::{Mode, Tape};

/// Something to time. Each is a forward and a backward pass, unless it has none.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Workload {
    Linear {
        rows: usize,
        inputs: usize,
        outputs: usize,
    },
    /// With its input projection, as cuDNN has it.
    Bilstm {
        inputs: usize,
        hidden: usize,
        lengths: Vec<usize>,
    },
    Attention {
        heads: usize,
        size: usize,
        lengths: Vec<usize>,
    },
    CrfLoss {
        tags: usize,
        lengths: Vec<usize>,
    },
    Viterbi {
        tags: usize,
        lengths: Vec<usize>,
    },
    /// One of the ops that no peer times.
    Other {
        name: &'static str,
        #[serde(skip)]
        record: ops::Record,
    },
    Step {
        preset: &'static str,
    },
}

/// `count` lengths, spread evenly from `shortest` to `longest`.
fn ragged(count: usize, shortest: usize, longest: usize) -> Vec<usize> {
    (0..count)
        .map(|number| longest - number * (longest - shortest) / (count - 1))
        .collect()
}

impl Workload {
    pub fn all() -> Vec<Workload> {
        use Workload::*;
        let mut all = Vec::new();
        let default = [(416, 300, 1024), (416, 128, 700)];
        let cabilstm = [
            (700, 600, 1600),
            (700, 400, 1200),
            (700, 400, 400),
            (16384, 400, 872),
        ];
        let xlm_roberta_base = [
            (2048, 768, 2304),
            (2048, 768, 768),
            (2048, 768, 3072),
            (2048, 3072, 768),
        ];
        let shapes = default.into_iter().chain(cabilstm).chain(xlm_roberta_base);
        all.extend(shapes.map(|(rows, inputs, outputs)| Linear {
            rows,
            inputs,
            outputs,
        }));
        for hidden in [100, 200, 300] {
            all.extend([32, 256].map(|count| Bilstm {
                inputs: hidden,
                hidden,
                lengths: ragged(count, 5, 40),
            }));
        }
        all.push(Bilstm {
            inputs: 64,
            hidden: 1024,
            lengths: vec![64; 32],
        });
        all.extend([10, 30, 100].map(|length| Attention {
            heads: 8,
            size: 50,
            lengths: vec![length; 32],
        }));
        all.extend([9, 33, 100].map(|tags| CrfLoss {
            tags,
            lengths: ragged(32, 5, 40),
        }));
        all.extend([9, 33, 100].map(|tags| Viterbi {
            tags,
            lengths: ragged(256, 5, 40),
        }));
        all.extend(
            ops::OTHERS
                .iter()
                .map(|&(name, record)| Other { name, record }),
        );
        all.extend(["default", "cabilstm", "lm-lstm-crf"].map(|preset| Step { preset }));
        all
    }

    pub fn name(&self) -> String {
        let batch = |lengths: &[usize]| format!("{} x {}", lengths.len(), lengths[0]);
        match self {
            Workload::Linear {
                rows,
                inputs,
                outputs,
            } => format!("linear {rows} x {inputs} x {outputs}"),
            Workload::Bilstm {
                hidden, lengths, ..
            } => format!("bilstm {hidden}, batch {}", batch(lengths)),
            Workload::Attention { lengths, .. } => format!("attention, batch {}", batch(lengths)),
            Workload::CrfLoss { tags, lengths } => {
                format!("crf loss {tags}, batch {}", batch(lengths))
            }
            Workload::Viterbi { tags, lengths } => {
                format!("viterbi {tags}, batch {}", batch(lengths))
            }
            Workload::Other { name, .. } => name.to_string(),
            Workload::Step { preset } => format!("step {preset}"),
        }
    }

    pub fn prepare(&self, device: &Device) -> Result<Prepared> {
        let Workload::Step { preset } = self else {
            return ops::prepare(self, device);
        };
        let settings = Preset::find(preset)?.settings();
        let corpus = made_up_corpus(&settings, 4000);
        let model = Model::new(&settings, &corpus)?.to(device)?;
        Prepared::step(
            &model,
            &corpus.sentences[..settings.training.batch_sentences],
        )
    }
}

/// Sentences of about 22 words that follow Zipf's law, with four types of entity and the columns
/// that `settings` read.
pub fn made_up_corpus(settings: &Settings, sentences: usize) -> Corpus {
    let mut random = fastrand::Rng::with_seed(1);
    let columns = settings.input_columns();
    let spell = |rank: u64| {
        let mut letters = fastrand::Rng::with_seed(rank);
        (0..2 + rank.ilog2() / 3 + letters.u32(..4))
            .map(|_| letters.lowercase())
            .collect::<String>()
    };
    let sentence = |_| {
        let words: Vec<String> = (0..random.usize(20..=24))
            .map(|_| spell(8000f64.powf(random.f64()) as u64))
            .collect();
        let labels = words.iter().map(|word| {
            ["B-PER", "B-LOC", "B-ORG", "B-MISC"]
                .get(usize::from(word.as_bytes()[0] - b'a'))
                .unwrap_or(&"O")
        });
        let values: Vec<String> = words.iter().map(|word| word[..1].into()).collect();
        Sentence::with_columns(
            &words,
            labels,
            &columns
                .iter()
                .map(|&column| (column, &values[..]))
                .collect::<Vec<_>>(),
        )
    };
    Corpus::from_sentences((0..sentences).map(sentence).collect())
}

/// A tape with its batch.
pub struct Prepared {
    tape: Tape,
    batch: Batch,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Timing {
    pub seconds: f64,
    /// Of the equations as they are written, before any sharing of repeated work.
    pub flops: f64,
    /// Each tensor once.
    pub bytes: f64,
    pub floor_seconds: f64,
}

impl Prepared {
    /// A training step whose rate is zero, so that it leaves the weights as they are.
    fn step(model: &Model, sentences: &[Sentence]) -> Result<Prepared> {
        let mut tape = Tape::new(model.device(), Mode::Train);
        let mut batch = Batch::default();
        let examples = Example::all(model, sentences);
        let mut objective = Objective::record(model, &mut tape, &examples)?;
        let optimizer = model.optimize(&mut tape, |_| 1.0)?;
        objective.fill(
            &mut batch,
            &examples.iter().collect::<Vec<_>>(),
            Noise::new(1, 1, &model.hiding(&examples)),
        )?;
        optimizer.set_rate(&mut batch, 0.0, 1);
        tape.expect_usually(&batch);
        Ok(Prepared { tape, batch })
    }

    /// Runs so many times, and waits for the last.
    pub fn run(&mut self, times: u64) -> Result<Duration> {
        let start = Instant::now();
        (0..times).try_for_each(|_| self.tape.run(&self.batch))?;
        self.tape.device().synchronize()?;
        Ok(start.elapsed())
    }

    /// The mean over the fastest of a few rounds, which together take about `budget`.
    pub fn seconds(&mut self, budget: Duration) -> Result<f64> {
        const ROUNDS: u32 = 4;
        self.run(1)?;
        let once = self.run(1)?;
        let times = (budget / ROUNDS).div_duration_f64(once) as u64;
        let mut best = once.as_secs_f64();
        for _ in 0..if times == 0 { 0 } else { ROUNDS } {
            best = best.min(self.run(times)?.as_secs_f64() / times as f64);
        }
        Ok(best)
    }

    pub fn time(&mut self, peak: Peak, budget: Duration) -> Result<Timing> {
        let seconds = self.seconds(budget)?;
        let (flops, bytes) = self.tape.cost(&self.batch);
        Ok(Timing {
            seconds,
            flops,
            bytes,
            floor_seconds: (flops / peak.flops_per_s).max(bytes / peak.bytes_per_s),
        })
    }
}
