//! Training next-character LSTMs on raw text, by Adam with a rate that falls to zero.
//!
//! The text is read at [`super::Level::Spelling`]. A step takes some of its chunks, in an order
//! that depends only on the seed and the epoch, so a run that is resumed ends with the same bytes
//! as one that was not.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::vocabulary::RARE;
use super::{Error, Progress, Stage, Text, check};
use crate::device::{Batch, Device, Field, Rows, Tensor};
use crate::model::archive::{Archive, Contents};
use crate::model::char_lm::{CharLm, Characters, Sizes};
use crate::model::{self, Vocabulary};
use crate::ops::{self, Group, Rule};
use crate::tape::{Mode, Tape};

/// Longer sentences are cut, since a batch takes as many steps as its longest.
const LONGEST: usize = 256;
/// About this many sentences are held out.
const HELD_OUT: usize = 500;
const CLIP: f64 = 1.0;
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub sizes: Sizes,
    pub epochs: usize,
    pub learning_rate: f32,
    /// In chunks of about 4,000 characters.
    pub batch: usize,
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            sizes: Sizes {
                size: 64,
                hidden: 256,
            },
            epochs: 2,
            learning_rate: 0.01,
            batch: 1,
            seed: 0,
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), Error> {
        check("--dimensions", self.sizes.size, 1..=Sizes::LARGEST)?;
        check("--hidden", self.sizes.hidden, 1..=Sizes::LARGEST)?;
        check("--epochs", self.epochs, 1..=10_000)?;
        check("--batch", self.batch, 1..=64)?;
        check("--learning-rate", self.learning_rate, 1e-9..=f32::MAX)
    }
}

pub struct Run<'a> {
    pub text: &'a Text,
    pub settings: Settings,
    pub device: &'a Device,
    pub checkpoint: PathBuf,
    pub resume: bool,
    /// Once this is set, the run saves a checkpoint and ends with [`Error::Interrupted`].
    pub stop: &'a AtomicBool,
}

/// What a checkpoint must agree on, and the steps taken.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Position {
    settings: Settings,
    text: u32,
    steps: usize,
}

/// The mean loss of both directions on a tape.
struct Loss {
    tape: Tape,
    batch: Batch,
    input: Characters,
    targets: [Field; 2],
    weights: Field,
    sum: Tensor,
}

impl Loss {
    fn new(model: &CharLm, device: &Device, mode: Mode) -> model::Result<Loss> {
        let mut tape = Tape::new(device, mode);
        let (input, halves) = model.record(&mut tape)?;
        let [next, previous, weights] =
            [(); 3].map(|()| tape.layout.field(input.sequences.rows, 1));
        let sum = tape.tensor(Rows::Fixed(1), 1)?;
        for ((half, softmax), targets) in halves
            .into_iter()
            .zip(&model.softmaxes)
            .zip([next, previous])
        {
            let states = ops::join(&mut tape, vec![half], None)?;
            let softmax = softmax.vars(&mut tape)?;
            let losses =
                ops::softmax_loss(&mut tape, &states, &softmax.weight, &softmax.bias, targets)?;
            ops::total(&mut tape, &losses, weights, &sum);
        }
        Ok(Loss {
            tape,
            batch: Batch::default(),
            input,
            targets: [next, previous],
            weights,
            sum,
        })
    }

    /// Adds the loss of `sentences` to the sum, each character's times `weight`, or else their
    /// mean.
    fn run(
        &mut self,
        model: &CharLm,
        sentences: &[&[u32]],
        weight: Option<f32>,
    ) -> model::Result<()> {
        let space = model.characters.row(" ");
        let edge = model.characters.len() as u32 + 1;
        let row = |&index: &u32| if index == RARE { 0 } else { index + 1 };
        let whole: Vec<Vec<u32>> = sentences
            .iter()
            .map(|sentence| sentence.iter().map(row).chain([space]).collect())
            .collect();
        self.batch.set_segments(
            self.input.sequences,
            whole
                .iter()
                .flat_map(|rows| rows.chunks(LONGEST))
                .map(<[u32]>::len),
        );
        self.batch.set_index(self.input.ids, whole.concat());
        self.batch.set(
            self.targets[0],
            whole
                .iter()
                .flat_map(|rows| rows[1..].iter().copied().chain([edge])),
        );
        self.batch.set(
            self.targets[1],
            whole.iter().flat_map(|rows| {
                [edge]
                    .into_iter()
                    .chain(rows[..rows.len() - 1].iter().copied())
            }),
        );
        let count = self.batch.size(self.input.sequences.rows);
        self.batch.set_floats(
            self.weights,
            std::iter::repeat_n(0.5 * weight.unwrap_or(1.0 / count as f32), count),
        );
        Ok(self.tape.run(&self.batch)?)
    }

    fn take(&self) -> model::Result<f64> {
        let sum = self.sum.download(&self.batch)?[0];
        self.sum.upload(&[0.0])?;
        Ok(sum.into())
    }
}

impl<'a> Run<'a> {
    /// A chunk's sentences to learn from, and the one that is held out.
    fn sentences(&self, chunk: usize) -> (Vec<&'a [u32]>, Option<&'a [u32]>) {
        let mut sentences: Vec<_> = self.text.sentences(chunk).collect();
        let holds_out =
            sentences.len() > 1 && chunk.is_multiple_of(self.text.chunk_count().div_ceil(HELD_OUT));
        let held_out = if holds_out { sentences.pop() } else { None };
        (sentences, held_out)
    }

    fn start(&self, position: &mut Position) -> Result<CharLm, Error> {
        if !self.checkpoint.exists() {
            let mut characters = Vocabulary::default();
            self.text
                .words()
                .iter()
                .for_each(|character| _ = characters.add(character));
            return Ok(CharLm::new(
                self.settings.sizes,
                characters,
                self.settings.seed,
                self.device,
            )?);
        } else if !self.resume {
            return Err(Error::Unfinished(self.checkpoint.clone()));
        }
        let read = |archive: &Archive| {
            Ok((
                CharLm::read(archive, self.device)?,
                archive.json::<Position>("position")?,
            ))
        };
        let (model, stored) = Archive::open(&self.checkpoint, read)?;
        position.steps = stored.steps;
        let is_same = stored == *position
            && model
                .characters
                .iter()
                .eq(self.text.words().iter().map(|character| &**character));
        if is_same {
            Ok(model)
        } else {
            Err(Error::OtherRun(self.checkpoint.clone()))
        }
    }

    /// The model, and its perplexity for each held-out character. The checkpoint is left for the
    /// caller to remove.
    pub fn train(&self, progress: &dyn Progress) -> Result<(CharLm, f64), Error> {
        let Settings {
            epochs,
            learning_rate,
            batch,
            seed,
            ..
        } = self.settings;
        self.settings.check()?;
        let held_out: Vec<&[u32]> = (0..self.text.chunk_count())
            .filter_map(|chunk| self.sentences(chunk).1)
            .collect();
        if held_out.is_empty() {
            return Err(Error::OneSentence);
        }
        let mut position = Position {
            settings: self.settings,
            text: self.text.fingerprint(),
            steps: 0,
        };
        let model = self.start(&mut position)?;
        let mut loss = Loss::new(&model, self.device, Mode::Train)?;
        let mut held_out_loss = Loss::new(&model, self.device, Mode::Infer)?;
        let optimizer = ops::optimize(&mut loss.tape, Rule::Adam, CLIP, |_| Group::default())
            .map_err(model::Error::from)?;
        let moments = optimizer.slots.iter().flat_map(|slot| &slot.moments);
        let state: Vec<Tensor> = moments
            .chain([&loss.sum, &optimizer.norms])
            .cloned()
            .collect();
        if position.steps > 0 {
            Archive::open(&self.checkpoint, |archive| archive.restore("state", &state))?;
        }
        let mut perplexity = || {
            let weight = (held_out
                .iter()
                .map(|sentence| sentence.len() + 1)
                .sum::<usize>() as f32)
                .recip();
            held_out
                .chunks(64)
                .try_for_each(|sentences| held_out_loss.run(&model, sentences, Some(weight)))?;
            held_out_loss.take().map(f64::exp)
        };

        let steps = self.text.chunk_count().div_ceil(batch);
        let mut saved = Instant::now();
        progress.start(Stage::Training, (epochs * steps) as u64);
        progress.advance(position.steps as u64);
        for epoch in position.steps / steps..epochs {
            let mut order: Vec<usize> = (0..self.text.chunk_count()).collect();
            fastrand::Rng::with_seed(seed ^ (epoch as u64) << 40).shuffle(&mut order);
            for chunks in order.chunks(batch).skip(position.steps % steps) {
                let must_stop = self.stop.load(Ordering::Relaxed);
                if must_stop || saved.elapsed() > CHECKPOINT_INTERVAL {
                    save(&self.checkpoint, &model, &position, &state)?;
                    saved = Instant::now();
                }
                if must_stop {
                    return Err(Error::Interrupted);
                }
                let rate = f64::from(learning_rate)
                    * (1.0 - position.steps as f64 / (epochs * steps) as f64);
                position.steps += 1;
                optimizer.set_rate(&mut loss.batch, rate, position.steps as u64);
                loss.run(
                    &model,
                    &chunks
                        .iter()
                        .flat_map(|&chunk| self.sentences(chunk).0)
                        .collect::<Vec<_>>(),
                    None,
                )?;
                progress.advance(1);
            }
            let mean = loss.take()? / steps as f64;
            let held_out = perplexity()?;
            // Guessing evenly has the perplexity of the number of classes.
            if !(mean.is_finite() && held_out < 10.0 * (model.characters.len() + 2) as f64) {
                return Err(Error::Diverged {
                    epoch: epoch + 1,
                    learning_rate,
                });
            }
            progress.epoch(epoch + 1, mean);
            progress.perplexity(held_out);
        }
        let perplexity = perplexity()?;
        Ok((model, perplexity))
    }
}

fn save(path: &Path, model: &CharLm, position: &Position, state: &[Tensor]) -> model::Result<()> {
    let mut contents = Contents::default();
    model.store(&mut contents);
    contents.add_json("position", position);
    contents.add_matrices("state", state);
    contents.write(path)
}
