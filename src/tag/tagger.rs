//! Tagging sentences with a model.
//!
//! Sentences of like length are batched, and each thread has tapes of its own over the shared
//! weights. Where a word's input to the LSTM depends on nothing but the word, that is computed once
//! and kept in a bounded cache.

use std::borrow::Borrow;
use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::Scored;
use super::worker::{Shared, Worker};
use crate::corpus::{Sentence, TagSet};
use crate::device::{Cpu, Device};
use crate::model::settings::Unit;
use crate::model::{Example, Model, Result, Vocabulary, limits};

/// How much work is taken at once.
#[derive(Clone, Copy)]
pub(super) struct Portions {
    /// Tokens that are sorted by length together.
    pub chunk: usize,
    /// Tokens in a batch. On a CPU its tensors should stay in cache; on a GPU it should fill the
    /// card.
    batch: usize,
    /// New words in a batch.
    words: usize,
}

impl Portions {
    pub fn of(device: &Device) -> Portions {
        match device {
            Device::Cpu(cpu) => Portions {
                chunk: (1 << 15).max(4096 * cpu.threads()),
                batch: 1024,
                words: 256,
            },
            _ => Portions {
                chunk: 1 << 18,
                batch: 1 << 14,
                words: 4096,
            },
        }
    }
}

/// Tags sentences whose words are known. [`super::Pipeline`] takes raw text, and gives
/// probabilities too.
pub struct Tagger {
    shared: Shared,
    pub(super) cpu: Cpu,
    portions: Portions,
    workers: Workers,
    /// The words whose rows are in the cache.
    cached: Vocabulary,
    /// The row of each of those.
    rows: Vec<u32>,
    /// What the latest labels were borrowed from.
    labels: TagSet,
}

impl Tagger {
    /// A tagger on the model's device. If the model's weights change, call [`Tagger::refresh`].
    pub fn new(model: &Model) -> Result<Tagger> {
        let cpu = if let Device::Cpu(cpu) = model.device() {
            cpu.clone()
        } else {
            Cpu::default()
        };
        let mut portions = Portions::of(model.device());
        if model.settings().has_encoder() {
            // Its tensors are several times as wide, and have a row for each piece.
            portions.batch /= 3;
        }
        Ok(Tagger {
            shared: Shared::new(model)?,
            cpu,
            portions,
            workers: Workers::default(),
            cached: Vocabulary::default(),
            rows: Vec::new(),
            labels: model.tags().clone(),
        })
    }

    pub fn model(&self) -> &Model {
        &self.shared.model
    }

    /// Empties the cache of words, as it is when the tagger is new.
    pub fn forget(&mut self) {
        self.cached.clear();
        self.rows.clear();
    }

    /// Takes up the model's present weights. The tagger keeps its memory and, on a GPU, its graphs.
    pub fn refresh(&mut self) -> Result<()> {
        self.forget();
        self.shared.fold()
    }

    /// Each sentence's tags. They do not depend on the other sentences.
    pub fn tag(&mut self, sentences: &[impl Borrow<Sentence> + Sync]) -> Result<Vec<Vec<u32>>> {
        Ok(self
            .run(sentences, false)?
            .into_iter()
            .map(|scored| scored.tags)
            .collect())
    }

    /// Each sentence's tags, with the scores from which a [`super::LatticeDecoder`] gets
    /// probabilities.
    pub fn score(&mut self, sentences: &[impl Borrow<Sentence> + Sync]) -> Result<Vec<Scored>> {
        self.run(sentences, true)
    }

    pub(crate) fn run(
        &mut self,
        sentences: &[impl Borrow<Sentence> + Sync],
        keeps_scores: bool,
    ) -> Result<Vec<Scored>> {
        let sentences: Vec<&Sentence> = sentences.iter().map(Borrow::borrow).collect();
        loop {
            match self.try_run(&sentences, keeps_scores) {
                // The card is too small for these batches, so the cache goes and they are made
                // smaller.
                Err(error) if error.is_out_of_gpu_memory() && self.portions.batch > 1 => {
                    self.forget();
                    self.workers = Workers::default();
                    self.shared.cache = None;
                    self.portions.batch /= 2;
                }
                outcome => return outcome,
            }
        }
    }

    fn try_run(&mut self, sentences: &[&Sentence], keeps_scores: bool) -> Result<Vec<Scored>> {
        let mut tagged = Vec::with_capacity(sentences.len());
        let mut rest = sentences;
        while !rest.is_empty() {
            let (count, mut words) = self.next_chunk(rest).inspect_err(|_| self.forget())?;
            if count == 0 {
                self.forget();
                continue;
            }
            let chunk = rest
                .split_off(..count)
                .expect("the chunk is part of the rest");
            self.project().inspect_err(|_| self.forget())?;
            words
                .iter_mut()
                .flatten()
                .for_each(|word| *word = self.rows[*word as usize]);
            tagged.extend(self.tag_chunk(chunk, &words, keeps_scores)?);
        }
        Ok(tagged)
    }

    /// Each sentence's labels, in the spelling of the training data. They are in the scheme of the
    /// sentences' corpus if that is known, and otherwise in that of the training data.
    pub fn label(&mut self, sentences: &[Sentence]) -> Result<Vec<Vec<&str>>> {
        let tags = self.tag(sentences)?;
        self.labels = self
            .model()
            .tags()
            .in_scheme(sentences.first().and_then(Sentence::scheme));
        Ok(tags.iter().map(|tags| self.labels.decode(tags)).collect())
    }

    /// How many sentences make the next chunk, and their words' numbers in the cache. None fit if
    /// the cache is full.
    fn next_chunk(&mut self, sentences: &[&Sentence]) -> Result<(usize, Vec<Vec<u32>>)> {
        let mut count = 0;
        let mut tokens = 0;
        let mut rows = Vec::new();
        while let Some(sentence) = sentences
            .get(count)
            .filter(|_| tokens < self.portions.chunk)
        {
            limits::check_sentence(self.model().settings(), sentence)?;
            if let Some(cache) = &self.shared.cache {
                if self.cached.len() + sentence.len() > cache.height() {
                    break;
                }
                rows.push(sentence.words().map(|word| self.cached.add(word)).collect());
            }
            count += 1;
            tokens += sentence.len();
        }
        Ok((count, rows))
    }

    /// Gives each new word in the cache its row.
    fn project(&mut self) -> Result<()> {
        // Words that begin alike go to the same batch, where they share the character LSTM's first
        // steps.
        let first = self.rows.len();
        let mut words: Vec<(&str, usize)> = (first..self.cached.len())
            .map(|word| (self.cached.get(word as u32), word))
            .collect();
        words.sort_unstable();
        self.rows.resize(self.cached.len(), 0);
        words
            .iter()
            .zip(first as u32..)
            .for_each(|(word, row)| self.rows[word.1] = row);
        let batches: Vec<_> = words
            .chunks(self.portions.words)
            .zip((first..).step_by(self.portions.words))
            .collect();
        share_out(
            &self.cpu,
            &self.shared,
            &mut self.workers,
            &batches,
            |worker, &(words, row)| {
                worker.project(&self.shared, words.iter().map(|word| word.0), row)
            },
        )
    }

    fn tag_chunk(
        &mut self,
        sentences: &[&Sentence],
        rows: &[Vec<u32>],
        keeps_scores: bool,
    ) -> Result<Vec<Scored>> {
        let model = &self.shared.model;
        let numbered = sentences
            .iter()
            .zip(0..)
            .filter(|(sentence, _)| !sentence.is_empty());
        let example = |(&sentence, number)| {
            // With a cache, its characters have been read already.
            let characters = match self.shared.cache {
                Some(_) => 0,
                None => limits::characters_read(model.settings(), sentence),
            };
            Example::new(model.settings().view(sentence), number, characters)
        };
        let examples: Vec<_> = numbered.map(example).collect();
        let mut sorted: Vec<&Example> = examples.iter().collect();
        sorted.sort_by_key(|example| Reverse(example.sentence.len()));
        // A small job is still spread over the threads, as long as that leaves each a batch worth
        // having.
        let tokens: usize = examples.iter().map(|example| example.sentence.len()).sum();
        let batches = Example::batches(
            &sorted,
            usize::MAX,
            tokens
                .div_ceil(self.cpu.threads())
                .max(128)
                .min(self.portions.batch),
        );

        let tagged = Mutex::new(vec![Scored::default(); sentences.len()]);
        share_out(
            &self.cpu,
            &self.shared,
            &mut self.workers,
            &batches,
            |worker, examples| {
                let scored = worker.decode(examples, rows, keeps_scores)?;
                let mut tagged = tagged.lock();
                for (example, mut scored) in examples.iter().zip(scored) {
                    if model.settings().words.unit == Unit::Character {
                        let first_rows = first_characters(
                            &model
                                .settings()
                                .normalised(sentences[example.number as usize]),
                        );
                        scored.tags = first_rows.iter().map(|&row| scored.tags[row]).collect();
                        scored.first_rows = Some(first_rows);
                    }
                    tagged[example.number as usize] = scored;
                }
                Ok(())
            },
        )?;
        Ok(tagged.into_inner())
    }
}

fn first_characters(sentence: &Sentence) -> Vec<usize> {
    sentence
        .words()
        .scan(0, |at, word| {
            Some(std::mem::replace(at, *at + word.chars().count() + 1))
        })
        .collect()
}

#[derive(Default)]
struct Workers {
    /// One for each thread that has had work so far.
    of_threads: Vec<Worker>,
    /// For a single batch, such as one sentence. Its LSTMs run both directions at once.
    of_all: Option<Worker>,
}

/// Has the workers take tasks until none is left.
fn share_out<T: Sync>(
    cpu: &Cpu,
    shared: &Shared,
    Workers {
        of_threads: workers,
        of_all,
    }: &mut Workers,
    tasks: &[T],
    work: impl Fn(&mut Worker, &T) -> Result<()> + Sync,
) -> Result<()> {
    if let ([task], 2.., true) = (tasks, cpu.threads(), shared.model.settings().is_neural()) {
        let worker = of_all
            .take()
            .map_or_else(|| Worker::new(shared, cpu.clone()), Ok)?;
        return work(of_all.insert(worker), task);
    }
    let needed = cpu.threads().min(tasks.len());
    while workers.len() < needed {
        workers.push(Worker::new(shared, cpu.alone())?);
    }
    let next = AtomicUsize::new(0);
    let outcome = Mutex::new(Ok(()));
    cpu.each(&mut workers[..needed], |worker| {
        let mut own = std::iter::from_fn(|| tasks.get(next.fetch_add(1, Ordering::Relaxed)));
        if let Err(error) = own.try_for_each(|task| work(worker, task)) {
            *outcome.lock() = Err(error);
        }
    });
    outcome.into_inner()
}
