//! One thread's tapes for tagging, and what all threads share.

use std::ops::Range;

use parking_lot::Mutex;

use super::Scored;
use crate::corpus::Sentence;
use crate::device::{self, Batch, Cpu, Device, Index, Rows, Tensor};
use crate::model::settings::{CharacterFeature, Scope, Unit};
use crate::model::{Example, Head, Model, Network, Result, SentenceInputs, TokenInputs, limits};
use crate::ops::{self, Scores};
use crate::tape::{Mode, Tape, Var};

const CACHE_BYTES: usize = 64 << 20;

pub struct Shared {
    pub model: Model,
    /// Folded once, for all threads.
    head: Option<Head>,
    folding: Mutex<Tape>,
    /// `[words, gates]`: the input of the first word LSTM for each word seen lately.
    pub cache: Option<Tensor>,
}

impl Shared {
    pub fn new(model: &Model) -> Result<Shared> {
        let (settings, mut head, mut cache) = (model.settings(), None, None);
        let mut folding = Tape::new(model.device(), Mode::Infer);
        if settings.is_neural() {
            head = Some(Head::new(&mut Network::new(model, &mut folding), true)?);
            let characters = &settings.characters;
            let sees_context = characters.scope == Scope::Sentence
                || characters.feature != CharacterFeature::None
                || model.has_char_lm();
            if !sees_context && settings.columns.numbers.is_empty() && settings.words.unit == Unit::Word {
                let gates = model.weights()["lstm.0.weight"].columns();
                let rows = (CACHE_BYTES / (4 * gates)).clamp(limits::SENTENCE_TOKENS, 100_000);
                cache = match Tensor::zeros(model.device(), Rows::Fixed(rows), gates) {
                    Err(device::Error::OutOfMemory(_)) => None,
                    cache => Some(cache?),
                };
            }
        }
        let mut shared = Shared { model: model.clone(), head, folding: folding.into(), cache };
        shared.fold()?;
        Ok(shared)
    }

    /// Computes the head from the model's weights.
    pub fn fold(&mut self) -> Result<()> {
        Ok(self.folding.get_mut().run(&Batch::default())?)
    }
}

/// Where the word LSTM's input comes from.
enum Source {
    Nothing,
    /// The same tape computes it for each token.
    Tokens(Box<TokenInputs>),
    /// `lookup` finds it in the cache, and a second tape computes it for new words.
    Cache {
        lookup: Index,
        words: Box<WordTape>,
    },
}

struct WordTape {
    tape: Tape,
    batch: Batch,
    inputs: TokenInputs,
    projected: Tensor,
}

pub struct Worker {
    tape: Tape,
    batch: Batch,
    sentences: SentenceInputs,
    source: Source,
    scores: Scores,
    path: Tensor,
}

impl Worker {
    /// On a CPU, its ops run on the threads of `cpu`.
    pub fn new(shared: &Shared, cpu: Cpu) -> Result<Worker> {
        let model = &shared.model;
        let own = Device::Cpu(cpu.with_integers(model.is_quantized()));
        let device = if matches!(model.device(), Device::Cpu(_)) { &own } else { model.device() };
        let mut tape = Tape::new(device, Mode::Infer);
        let sentences = SentenceInputs::declare(model, &mut tape);
        let tokens = sentences.sentences.rows;
        let (source, states) = if let Some(cache) = &shared.cache {
            let lookup = tape.index(tokens);
            let states = Network::new(model, &mut tape)
                .recur(Var::constant(cache.clone()), Some(lookup), &sentences, None)?
                .pop();
            let mut tape = Tape::new(device, Mode::Infer);
            let rows = tape.layout.axis();
            let inputs = TokenInputs::declare(model, &mut tape, rows);
            let projected = Network::new(model, &mut tape).project(&inputs)?.0.value;
            (
                Source::Cache { lookup, words: WordTape { tape, batch: Batch::default(), inputs, projected }.into() },
                states,
            )
        } else if model.settings().is_neural() {
            let inputs = TokenInputs::declare(model, &mut tape, tokens);
            let mut network = Network::new(model, &mut tape);
            let projected = network.project(&inputs)?.0;
            (Source::Tokens(inputs.into()), network.recur(projected, None, &sentences, None)?.pop())
        } else {
            (Source::Nothing, None)
        };
        let scores = Network::new(model, &mut tape).score(shared.head.as_ref().zip(states), &sentences)?;
        let path = ops::viterbi(&mut tape, scores.clone(), None)?;
        Ok(Worker { tape, batch: Batch::default(), sentences, source, scores, path })
    }

    /// Computes the cache's rows from `first_row` on, one for each word.
    pub fn project<'a>(
        &mut self,
        shared: &Shared,
        words: impl Iterator<Item = &'a str>,
        first_row: usize,
    ) -> Result<()> {
        let (Source::Cache { words: own, .. }, Some(cache)) = (&mut self.source, &shared.cache) else { return Ok(()) };
        let sentence = Sentence::from_words(words);
        own.inputs.fill(&shared.model, &mut own.batch, &[&Example::unlabelled(&shared.model, &sentence)], None)?;
        own.tape.run(&own.batch)?;
        Ok(cache.paste(first_row, &own.projected, &own.batch)?)
    }

    /// Tags `examples`, whose numbers are their places in `rows`.
    pub fn decode(
        &mut self,
        shared: &Shared,
        examples: &[&Example],
        rows: &[Vec<u32>],
        keeps_scores: bool,
    ) -> Result<Vec<Scored>> {
        self.sentences.fill(&shared.model, &mut self.batch, examples);
        match &mut self.source {
            Source::Nothing => {}
            Source::Tokens(inputs) => inputs.fill(&shared.model, &mut self.batch, examples, None)?,
            Source::Cache { lookup, .. } => {
                self.batch.set_index(
                    *lookup,
                    examples.iter().flat_map(|example| rows[example.number as usize].iter().copied()),
                );
            }
        }
        self.tape.run(&self.batch)?;
        let ranges = self.batch.ranges(self.sentences.sentences);
        let by_sentence = |tensor: &Tensor| {
            let own = |floats: &[f32], rows: Range<usize>| {
                floats[rows.start * tensor.columns()..rows.end * tensor.columns()].to_vec()
            };
            tensor.inspect(&self.batch, |floats| ranges.clone().map(|rows| own(floats, rows)).collect::<Vec<_>>())
        };
        let tags =
            |tags: Vec<f32>| Scored { tags: tags.into_iter().map(|tag| tag as u32).collect(), ..Scored::default() };
        let mut scored: Vec<Scored> = by_sentence(&self.path)?.into_iter().map(tags).collect();
        if keeps_scores {
            scored
                .iter_mut()
                .zip(by_sentence(&self.scores.emissions.value)?)
                .for_each(|(scored, own)| scored.emissions = own);
            if let Some(tables) = &self.scores.tables {
                scored.iter_mut().zip(by_sentence(&tables.value)?).for_each(|(scored, own)| scored.tables = Some(own));
            }
        }
        Ok(scored)
    }
}
