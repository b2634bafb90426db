//! One thread's tapes for tagging, and what all threads share.

use std::ops::Range;

use parking_lot::Mutex;

use super::Scored;
use crate::corpus::Sentence;
use crate::device::{self, Batch, Cpu, Device, Index, Rows, Tensor};
use crate::model::layers::{HeadVars, SentenceEncoder};
use crate::model::settings::Unit;
use crate::model::{Example, Inputs, Model, Result, limits};
use crate::ops::{self, Scores};
use crate::tape::{Mode, Tape, Var};

const CACHE_BYTES: usize = 64 << 20;

pub struct Shared {
    pub model: Model,
    /// Folded once, for all threads.
    head: Option<HeadVars>,
    folding: Mutex<Tape>,
    /// `[words, gates]`: the input of the first word LSTM for each word seen lately.
    pub cache: Option<Tensor>,
}

impl Shared {
    pub fn new(model: &Model) -> Result<Shared> {
        let mut folding = Tape::new(model.device(), Mode::Infer);
        let encoder = model.network().encoder.as_ref();
        let head = encoder
            .map(|encoder| encoder.head.vars(&mut folding, true))
            .transpose()?;
        let reads_words = model.settings().words.unit == Unit::Word;
        let mut cache = None;
        if let Some(gates) = encoder
            .and_then(SentenceEncoder::cacheable_width)
            .filter(|_| reads_words)
        {
            let rows = (CACHE_BYTES / (4 * gates)).clamp(limits::SENTENCE_TOKENS, 100_000);
            cache = match Tensor::zeros(model.device(), Rows::Fixed(rows), gates) {
                Err(device::Error::OutOfMemory(_)) => None,
                cache => Some(cache?),
            };
        }
        let mut shared = Shared {
            model: model.clone(),
            head,
            folding: folding.into(),
            cache,
        };
        shared.fold()?;
        Ok(shared)
    }

    /// Computes the head from the model's weights.
    pub fn fold(&mut self) -> Result<()> {
        Ok(self.folding.get_mut().run(&Batch::default())?)
    }
}

/// A second tape, which computes the cache's rows for new words.
struct WordTape {
    tape: Tape,
    batch: Batch,
    inputs: Inputs,
    projected: Tensor,
}

impl WordTape {
    fn new(model: &Model, encoder: &SentenceEncoder, device: &Device) -> Result<WordTape> {
        let mut tape = Tape::new(device, Mode::Infer);
        let mut recorder = model.recorder(&mut tape);
        let rows = recorder.sentences().rows;
        let projected = encoder.project(&mut recorder, rows)?.gates.value;
        Ok(WordTape {
            inputs: recorder.finish(),
            tape,
            batch: Batch::default(),
            projected,
        })
    }
}

pub struct Worker {
    tape: Tape,
    batch: Batch,
    inputs: Inputs,
    /// With a cache: each token's row in it, and what fills it.
    cached: Option<(Index, WordTape)>,
    scores: Scores,
    path: Tensor,
}

impl Worker {
    /// On a CPU, its ops run on the threads of `cpu`.
    pub fn new(shared: &Shared, cpu: Cpu) -> Result<Worker> {
        let model = &shared.model;
        let own = Device::Cpu(cpu.with_integers(model.is_quantized()));
        let device = if matches!(model.device(), Device::Cpu(_)) {
            &own
        } else {
            model.device()
        };
        let mut tape = Tape::new(device, Mode::Infer);
        let mut recorder = model.recorder(&mut tape);
        let sentences = recorder.sentences();
        let mut cached = None;
        let states = match (&model.network().encoder, &shared.cache) {
            (Some(encoder), Some(cache)) => {
                let lookup = recorder.tape.index(sentences.rows);
                cached = Some((lookup, WordTape::new(model, encoder, device)?));
                encoder
                    .recur(
                        &mut recorder,
                        &Var::constant(cache.clone()),
                        Some(lookup),
                        sentences,
                        None,
                    )?
                    .pop()
            }
            (Some(encoder), None) => Some(encoder.forward(&mut recorder, sentences, None)?),
            (None, _) => None,
        };
        let legal = model.legal_transitions(false);
        let scores = model.network().score(
            &mut recorder,
            shared.head.as_ref().zip(states),
            sentences,
            &legal,
        )?;
        let inputs = recorder.finish();
        scores.vars().for_each(|var| tape.keep(var));
        let path = ops::viterbi(&mut tape, scores.clone(), None)?;
        Ok(Worker {
            tape,
            batch: Batch::default(),
            inputs,
            cached,
            scores,
            path,
        })
    }

    /// Computes the cache's rows from `first_row` on, one for each word.
    pub fn project<'a>(
        &mut self,
        shared: &Shared,
        words: impl Iterator<Item = &'a str>,
        first_row: usize,
    ) -> Result<()> {
        let (Some((_, own)), Some(cache)) = (&mut self.cached, &shared.cache) else {
            return Ok(());
        };
        let sentence = Sentence::from_words(words);
        own.inputs.fill(
            &mut own.batch,
            &[&Example::unlabelled(&shared.model, &sentence)],
        )?;
        own.tape.run(&own.batch)?;
        Ok(cache.paste(first_row, &own.projected, &own.batch)?)
    }

    /// Tags `examples`, whose numbers are their places in `rows`.
    pub fn decode(
        &mut self,
        examples: &[&Example],
        rows: &[Vec<u32>],
        keeps_scores: bool,
    ) -> Result<Vec<Scored>> {
        self.inputs.fill(&mut self.batch, examples)?;
        if let Some((lookup, _)) = self.cached {
            let rows = examples
                .iter()
                .flat_map(|example| rows[example.number as usize].iter().copied());
            self.batch.set_index(lookup, rows);
        }
        self.tape.run(&self.batch)?;
        let ranges = self.batch.ranges(self.scores.sentences);
        let by_sentence = |tensor: &Tensor| {
            let own = |floats: &[f32], rows: Range<usize>| {
                floats[rows.start * tensor.columns()..rows.end * tensor.columns()].to_vec()
            };
            tensor.inspect(&self.batch, |floats| {
                ranges
                    .clone()
                    .map(|rows| own(floats, rows))
                    .collect::<Vec<_>>()
            })
        };
        let tags = |tags: Vec<f32>| Scored {
            tags: tags.into_iter().map(|tag| tag as u32).collect(),
            ..Scored::default()
        };
        let mut scored: Vec<Scored> = by_sentence(&self.path)?.into_iter().map(tags).collect();
        if keeps_scores {
            scored
                .iter_mut()
                .zip(by_sentence(&self.scores.emissions.value)?)
                .for_each(|(scored, own)| scored.emissions = own);
            if let Some(tables) = &self.scores.tables {
                scored
                    .iter_mut()
                    .zip(by_sentence(&tables.value)?)
                    .for_each(|(scored, own)| scored.tables = Some(own));
            }
        }
        Ok(scored)
    }
}
