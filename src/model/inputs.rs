//! Turning sentences into a batch. Only [`Example::tags`] knows the gold labels, and no input is made from it.

use std::borrow::Cow;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::char_lm::Embedder;
use super::features::Extractor;
use super::pretrained::write_vector;
use super::spelling::Spellings;
use super::word_types::{WordType, WordTypes};
use super::{Model, Result, limits};
use crate::corpus::{Sentence, Target};
use crate::device::{Bags, Batch, Device, Field, Index, Rows, Segments};
use crate::ops::mix;
use crate::tape::Tape;

/// A sentence as the model reads it.
#[derive(Clone)]
pub struct Example<'a> {
    pub sentence: Cow<'a, Sentence>,
    /// In training: the tags that each token may have.
    pub tags: Vec<Target>,
    /// In training: the sentence's place in the corpus, on which its random choices depend.
    pub number: u32,
    /// How many characters the model takes one by one.
    pub characters: usize,
}

impl<'a> Example<'a> {
    pub fn unlabelled(model: &Model, sentence: &'a Sentence) -> Example<'a> {
        let characters = limits::characters_read(&model.settings, sentence);
        Example { sentence: model.settings.view(sentence), tags: Vec::new(), number: 0, characters }
    }

    pub fn labelled(model: &Model, sentence: &'a Sentence, number: u32) -> Example<'a> {
        Example { tags: model.targets(sentence), number, ..Example::unlabelled(model, sentence) }
    }

    /// Each of `sentences`, labelled and numbered.
    pub fn all(model: &Model, sentences: &'a [Sentence]) -> Vec<Example<'a>> {
        sentences.iter().zip(0..).map(|(sentence, number)| Example::labelled(model, sentence, number)).collect()
    }

    pub fn into_owned(self) -> Example<'static> {
        Example {
            sentence: Cow::Owned(self.sentence.into_owned()),
            tags: self.tags,
            number: self.number,
            characters: self.characters,
        }
    }

    /// Cuts `examples` into batches of at most so many sentences and tokens, and 12 characters for each of those
    /// tokens. A sentence that is longer than that has a batch to itself.
    pub fn batches<'b, 'c>(
        examples: &'b [&'c Example<'a>],
        sentences: usize,
        tokens: usize,
    ) -> Vec<&'b [&'c Example<'a>]> {
        let (mut rest, mut batches) = (examples, Vec::new());
        while !rest.is_empty() {
            let mut sums = (0, 0);
            let fitting = rest.iter().take(sentences).take_while(|example| {
                sums = (sums.0 + example.sentence.len(), sums.1 + example.characters);
                sums.0 <= tokens && sums.1 <= 12 * tokens
            });
            batches.extend(rest.split_off(..fitting.count().max(1)));
        }
        batches
    }
}

/// The source of a training step's random choices. They depend on nothing but the seed, the step and the sentence.
#[derive(Clone, Copy)]
pub struct Noise<'a> {
    pub step_key: u32,
    /// For each row of the word table, how often it is replaced by the unknown word's.
    pub hiding: &'a [f32],
}

impl<'a> Noise<'a> {
    pub fn new(seed: u64, step: u64, hiding: &'a [f32]) -> Noise<'a> {
        let words = [seed >> 32, seed, step >> 32, step];
        Noise { step_key: words.into_iter().fold(1, |key, word| mix(key).wrapping_add(word as u32)), hiding }
    }

    pub(super) fn key(&self, example: &Example, place: usize) -> u32 {
        mix(mix(mix(self.step_key).wrapping_add(example.number)).wrapping_add(place as u32))
    }
}

impl Model {
    /// [`Noise::hiding`] for training on `examples`.
    pub fn hiding(&self, examples: &[Example]) -> Vec<f32> {
        let mut counts = vec![0u32; self.lexicon.words.len() + 1];
        for word in examples.iter().flat_map(|example| example.sentence.words()) {
            counts[self.word_row(word) as usize] += 1;
        }
        let words = &self.settings.words;
        let rare = |count: u32| words.hide_rare / (words.hide_rare + f64::from(count.max(1)));
        counts
            .into_iter()
            .map(|count| rare(count).max(if count == 1 { words.hide_singletons } else { 0.0 }) as f32)
            .collect()
    }

    pub(super) fn word_row(&self, word: &str) -> u32 {
        self.lexicon.words.row(&self.settings.word_key(word))
    }
}

/// Each token of each example, as the example and the token's place in it.
pub(super) fn tokens<'a>(examples: &'a [&'a Example]) -> impl Iterator<Item = (&'a Example<'a>, usize)> + Clone {
    examples.iter().flat_map(|&example| (0..example.sentence.len()).map(move |token| (example, token)))
}

/// What the layers below the word LSTM read.
pub struct TokenInputs {
    pub rows: Rows,
    pub(super) types: WordTypes,
    pub(super) words: Option<Index>,
    /// Each token's pretrained vector.
    pub(super) vectors: Option<Field>,
    /// Each token's contextual string embedding, and what computes those that are not remembered.
    pub(super) contexts: Option<(Field, Option<Embedder>)>,
    device: Device,
    pub(super) cases: Option<Index>,
    pub(super) columns: Vec<Index>,
    pub(super) spellings: Option<Spellings>,
    /// In training, keys for dropout.
    pub(super) keys: Option<Field>,
}

impl TokenInputs {
    pub fn declare(model: &Model, tape: &mut Tape, rows: Rows) -> TokenInputs {
        let (settings, pretrained) = (model.settings(), &model.lexicon.pretrained);
        TokenInputs {
            rows,
            types: WordTypes::new(tape.is_training()),
            words: settings.has_word_table().then(|| tape.index(rows)),
            vectors: pretrained.words.as_ref().map(|vectors| tape.layout.field(rows, vectors.dimensions())),
            contexts: pretrained.char_lm.as_ref().map(|model| (tape.layout.field(rows, model.width()), None)),
            device: tape.device().clone(),
            cases: (settings.words.case_size > 0).then(|| tape.index(rows)),
            columns: settings.columns.numbers.iter().map(|_| tape.index(rows)).collect(),
            spellings: settings.has_characters().then(|| Spellings::declare(model, tape, rows)),
            keys: tape.is_training().then(|| tape.layout.field(rows, 1)),
        }
    }

    pub fn fill(
        &mut self,
        model: &Model,
        batch: &mut Batch,
        examples: &[&Example],
        noise: Option<Noise>,
    ) -> Result<()> {
        batch.set_size(self.rows, examples.iter().map(|example| example.sentence.len()).sum());
        self.fill_pretrained(model, batch, examples)?;
        self.types.fill(model, examples.iter().flat_map(|example| example.sentence.words()));
        if let Some(index) = self.words {
            let row = |((example, token), &WordType { row, .. }): ((&Example, usize), &WordType)| {
                let chance = |noise: &Noise| mix(!noise.key(example, token)) as f32 / 2f32.powi(32);
                if noise.is_some_and(|noise| chance(&noise) < noise.hiding[row as usize]) { 0 } else { row }
            };
            batch.set_index(index, tokens(examples).zip(self.types.of_tokens()).map(row));
        }
        if let Some(index) = self.cases {
            batch.set_index(index, self.types.of_tokens().map(|word| word.case));
        }
        for ((&index, values), &column) in
            self.columns.iter().zip(&model.lexicon.columns).zip(&model.settings.columns.numbers)
        {
            let row = |(example, token): (&Example, usize)| {
                values.row(example.sentence.column(token, column).unwrap_or_default())
            };
            batch.set_index(index, tokens(examples).map(row));
        }
        if let Some(spellings) = &mut self.spellings {
            spellings.fill(model, batch, examples, &self.types, noise);
        }
        if let Some((keys, noise)) = self.keys.zip(noise) {
            let place = |token| if model.settings.lstm.variational { 0 } else { token };
            batch.set(keys, tokens(examples).map(|(example, token)| noise.key(example, place(token))));
        }
        Ok(())
    }

    fn fill_pretrained(&mut self, model: &Model, batch: &mut Batch, examples: &[&Example]) -> Result<()> {
        let (pretrained, rows) = (&model.lexicon.pretrained, batch.size(self.rows));
        if let Some((field, vectors)) = self.vectors.zip(pretrained.words.as_ref()) {
            let floats = batch.floats_mut(field, rows * vectors.dimensions()).chunks_exact_mut(vectors.dimensions());
            for ((example, token), vector) in tokens(examples).zip(floats) {
                write_vector(vectors, example.sentence.word(token), vector);
            }
        }
        let Some(((field, embedder), char_lm)) = self.contexts.as_mut().zip(pretrained.char_lm.as_ref()) else {
            return Ok(());
        };
        let mut rest = batch.floats_mut(*field, rows * char_lm.width());
        let mut take = |halves: &[f16]| {
            halves.convert_to_f32_slice(rest.split_off_mut(..halves.len()).expect("each token has one embedding"));
            Ok(())
        };
        let sentences: Vec<&Sentence> = examples.iter().map(|example| &*example.sentence).collect();
        let remembered = sentences.iter().map(|sentence| model.remembered.as_ref()?.find(sentence));
        match (remembered.collect::<Option<Vec<_>>>(), embedder) {
            (Some(remembered), _) => remembered.into_iter().try_for_each(take),
            (None, Some(embedder)) => embedder.embed(char_lm, &sentences, take),
            (None, unmade) => {
                unmade.insert(Embedder::new(char_lm, &self.device)?).embed(char_lm, &sentences, &mut take)
            }
        }
    }
}

/// What the layers from the word LSTM on read.
pub struct SentenceInputs {
    pub sentences: Segments,
    /// The rows of sparse features, in a segment for each token.
    pub(super) features: Option<(Index, Bags)>,
    extractor: Extractor,
    rows: Vec<u32>,
    counts: Vec<usize>,
}

impl SentenceInputs {
    pub fn declare(model: &Model, tape: &mut Tape) -> SentenceInputs {
        let (count, tokens) = (tape.layout.axis(), tape.layout.axis());
        let features = (model.settings.features.window > 0).then(|| {
            let rows = tape.layout.axis();
            (tape.index(rows), tape.layout.bags(tokens, rows, tape.is_training()))
        });
        let sentences = tape.layout.segments(count, tokens);
        SentenceInputs { sentences, features, extractor: Extractor::default(), rows: Vec::new(), counts: Vec::new() }
    }

    pub fn fill(&mut self, model: &Model, batch: &mut Batch, examples: &[&Example]) {
        batch.set_segments(self.sentences, examples.iter().map(|example| example.sentence.len()));
        let Some((index, segments)) = self.features else { return };
        self.counts.clear();
        for example in examples {
            self.extractor.extract(
                model.features(),
                &model.settings.features,
                &example.sentence,
                &mut self.rows,
                &mut self.counts,
            );
        }
        batch.set_index(index, self.rows.drain(..));
        batch.set_bags(segments, self.counts.iter().copied());
    }
}
