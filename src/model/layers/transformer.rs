//! Each token's state in a pretrained transformer: that of its first piece, in the last layer.

use std::sync::Arc;

use super::embedder::{Embedded, Embedder, Tokens};
use crate::corpus::Sentence;
use crate::device::{Batch, Field, Result};
use crate::model::example::Noise;
use crate::model::lexicon::Lexicon;
use crate::model::recorder::{Reading, Recorder};
use crate::model::remembered::recall;
use crate::model::settings::Settings;
use crate::model::transformer::{FrozenRunner, PieceInput, Pieces, Stack, Transformer};
use crate::ops::Part;
use crate::parameter::Parameters;

pub struct TransformerEmbedder {
    pretrained: Arc<Transformer>,
    /// The layers above the frozen ones.
    trained: Stack,
    dropout: f64,
}

impl TransformerEmbedder {
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        lexicon: &Lexicon,
    ) -> Option<TransformerEmbedder> {
        let pretrained = lexicon.pretrained.transformer.clone()?;
        let own = &settings.encoder;
        let rate_factor = |layer: usize| {
            let rate = own.rate * own.layer_decay.powi((own.layers - 1 - layer) as i32);
            (rate / settings.training.learning_rate.max(f64::MIN_POSITIVE)).min(f32::MAX.into())
                as f32
        };
        let trained = Stack::new(
            parameters,
            pretrained.architecture(),
            own.frozen()..own.layers,
            rate_factor,
        );
        Some(TransformerEmbedder {
            pretrained,
            trained,
            dropout: own.dropout,
        })
    }
}

/// Sets dropout's keys for each piece and for each word.
fn set_keys(
    batch: &mut Batch,
    [of_pieces, of_words]: [Field; 2],
    reading: &Reading,
    pieces: &Pieces,
    noise: Noise,
) {
    let counted = reading.examples.iter().zip(pieces.counts());
    let keys =
        counted.flat_map(|(example, count)| (0..count).map(move |piece| noise.key(example, piece)));
    let keys: Vec<u32> = keys.collect();
    batch.set(
        of_words,
        pieces
            .first_pieces
            .iter()
            .map(|&piece| keys[piece as usize]),
    );
    batch.set(of_pieces, keys);
}

impl Embedder for TransformerEmbedder {
    fn width(&self) -> usize {
        self.pretrained.architecture().width
    }

    fn sees_context(&self) -> bool {
        true
    }

    fn forward(&self, recorder: &mut Recorder, Tokens { rows, .. }: Tokens) -> Result<Embedded> {
        let is_remembered = recorder.remembers();
        let tape = &mut *recorder.tape;
        let (input, mut states) = PieceInput::record(tape, self.width())?;
        let first_pieces = tape.index(rows);
        let mut context = input.context;
        if !is_remembered {
            states = self
                .pretrained
                .frozen
                .forward(tape, states, context, None)?;
        }
        let keys = tape
            .is_training()
            .then(|| [context.windows.rows, rows].map(|rows| tape.layout.field(rows, 1)));
        context.dropout = keys.map(|keys| (self.dropout, keys));
        let states = self
            .trained
            .forward(tape, states, context, Some(first_pieces))?;

        let pretrained = self.pretrained.clone();
        let device = tape.device().clone();
        // It is made only once a sentence comes that is not remembered.
        let mut runner: Option<FrozenRunner> = None;
        recorder.try_feed(move |reading, batch| {
            let sentences: Vec<&Sentence> = reading.sentences().collect();
            let pieces = pretrained.pieces(sentences.iter().copied());
            batch.copy_index(first_pieces, &pieces.first_pieces);
            if let Some((keys, noise)) = keys.zip(reading.noise) {
                set_keys(batch, keys, reading, &pieces, noise);
            }
            if !is_remembered {
                input.fill_from(batch, &pieces, &pretrained.table);
                return Ok(());
            }
            recall(
                reading.remembered,
                &sentences,
                input.fill(batch, &pieces),
                |missing, take| {
                    let runner = match &mut runner {
                        Some(runner) => runner,
                        unmade => unmade.insert(FrozenRunner::new(&pretrained, &device)?),
                    };
                    runner.run(&pretrained, missing, take)
                },
            )
        });
        Ok(Part::whole(&states).into())
    }
}
