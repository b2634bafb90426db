//! A vector for each word: its own embedding, or a pretrained one with a learnt correction.

use std::sync::Arc;

use super::embedder::{Embedded, Embedder, Tokens};
use crate::device::{Index, Result, Rows};
use crate::model::example::{Example, Noise, tokens};
use crate::model::lexicon::Lexicon;
use crate::model::pretrained::{WordVectors, write_vector};
use crate::model::recorder::Recorder;
use crate::model::settings::Settings;
use crate::model::word_types::WordType;
use crate::ops::{self, Embedding, Part, mix};
use crate::parameter::{Axis, Names, Parameters};

pub struct WordEmbedder {
    embedding: Option<Embedding>,
    vectors: Option<Arc<WordVectors>>,
    width: usize,
}

impl WordEmbedder {
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        lexicon: &Lexicon,
    ) -> Option<WordEmbedder> {
        let vectors = lexicon.pretrained.words.clone();
        let width = vectors
            .as_ref()
            .map_or(settings.words.size, |vectors| vectors.dimensions());
        let range = if vectors.is_some() { 0.0 } else { 0.1 };
        let rows = Axis::Names(Names::Words, lexicon.words.len() + 1);
        let embedding = settings
            .has_word_table()
            .then(|| Embedding::new(parameters, "words", rows, width, range));
        (width > 0).then_some(WordEmbedder {
            embedding,
            vectors,
            width,
        })
    }
}

/// Each token's row in the table. Training hides some words behind the unknown one.
fn word_rows(recorder: &mut Recorder, rows: Rows) -> Index {
    recorder.read_word_types();
    recorder.index(rows, |reading, batch, index| {
        let row = |((example, token), &WordType { row, .. }): ((&Example, usize), &WordType)| {
            let chance = |noise: &Noise| mix(!noise.key(example, token)) as f32 / 2f32.powi(32);
            let is_hidden = reading
                .noise
                .is_some_and(|noise| chance(&noise) < noise.hiding[row as usize]);
            if is_hidden { 0 } else { row }
        };
        batch.set_index(
            index,
            tokens(reading.examples)
                .zip(reading.types.of_tokens())
                .map(row),
        );
    })
}

impl Embedder for WordEmbedder {
    fn width(&self) -> usize {
        self.width
    }

    fn sees_context(&self) -> bool {
        false
    }

    fn forward(&self, recorder: &mut Recorder, Tokens { rows, .. }: Tokens) -> Result<Embedded> {
        let mut own = None;
        if let Some(embedding) = &self.embedding {
            let index = word_rows(recorder, rows);
            own = Some(embedding.forward(recorder.tape, index)?);
        }
        let Some(vectors) = self.vectors.clone() else {
            return Ok(own.expect("words have a table or vectors").into());
        };
        let width = self.width;
        let floats = recorder.field(rows, width, move |reading, batch, field| {
            let floats = batch.floats_mut(field, batch.size(rows) * width);
            for ((example, token), vector) in
                tokens(reading.examples).zip(floats.chunks_exact_mut(width))
            {
                write_vector(&vectors, example.sentence.word(token), vector);
            }
        });
        let correction = own
            .map(|own| recorder.join(vec![own], 0.0, None))
            .transpose()?;
        Ok(Part::whole(&ops::given(
            recorder.tape,
            floats,
            (rows, width),
            correction,
        )?)
        .into())
    }
}
