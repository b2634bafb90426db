//! Embeddings of a token's capitalisation, and of what other columns of the file say of it.

use super::embedder::{Embedded, Embedder, Tokens};
use crate::device::Result;
use crate::model::example::{Example, tokens};
use crate::model::lexicon::Lexicon;
use crate::model::recorder::Recorder;
use crate::model::settings::Settings;
use crate::model::word_types::CASES;
use crate::ops::Embedding;
use crate::parameter::{Axis, Names, Parameters};

pub struct CaseEmbedder(Embedding);

impl CaseEmbedder {
    pub fn new(parameters: &mut Parameters, settings: &Settings) -> Option<CaseEmbedder> {
        let size = settings.words.case_size;
        (size > 0).then(|| CaseEmbedder(Embedding::new(parameters, "case", CASES, size, 0.5)))
    }
}

impl Embedder for CaseEmbedder {
    fn width(&self) -> usize {
        self.0.size()
    }

    fn sees_context(&self) -> bool {
        false
    }

    fn forward(&self, recorder: &mut Recorder, Tokens { rows, .. }: Tokens) -> Result<Embedded> {
        recorder.read_word_types();
        let index = recorder.index(rows, |reading, batch, index| {
            batch.set_index(index, reading.types.of_tokens().map(|word| word.case));
        });
        Ok(self.0.forward(recorder.tape, index)?.into())
    }
}

pub struct ColumnEmbedder {
    embedding: Embedding,
    /// Its place in `columns.numbers`.
    number: usize,
}

impl ColumnEmbedder {
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        lexicon: &Lexicon,
        number: usize,
    ) -> ColumnEmbedder {
        let rows = Axis::Names(Names::Column(number), lexicon.columns[number].len() + 1);
        let embedding = Embedding::new(
            parameters,
            &format!("column.{number}"),
            rows,
            settings.columns.size,
            0.3,
        );
        ColumnEmbedder { embedding, number }
    }
}

impl Embedder for ColumnEmbedder {
    fn width(&self) -> usize {
        self.embedding.size()
    }

    fn sees_context(&self) -> bool {
        true
    }

    fn forward(&self, recorder: &mut Recorder, Tokens { rows, .. }: Tokens) -> Result<Embedded> {
        let number = self.number;
        let index = recorder.index(rows, move |reading, batch, index| {
            let column = reading.settings.columns.numbers[number];
            let row = |(example, token): (&Example, usize)| {
                reading.lexicon.columns[number]
                    .row(example.sentence.column(token, column).unwrap_or_default())
            };
            batch.set_index(index, tokens(reading.examples).map(row));
        });
        Ok(self.embedding.forward(recorder.tape, index)?.into())
    }
}
