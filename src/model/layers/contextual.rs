//! Each token's contextual string embedding, from a character language model that is not trained
//! further.

use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::embedder::{Embedded, Embedder, Tokens};
use crate::corpus::Sentence;
use crate::device::Result;
use crate::model::char_lm::{CharLm, CharLmRunner};
use crate::model::recorder::Recorder;
use crate::ops::{self, Part};

pub struct ContextualEmbedder(pub Arc<CharLm>);

impl Embedder for ContextualEmbedder {
    fn width(&self) -> usize {
        self.0.width()
    }

    fn sees_context(&self) -> bool {
        true
    }

    fn forward(&self, recorder: &mut Recorder, Tokens { rows, .. }: Tokens) -> Result<Embedded> {
        let model = self.0.clone();
        let device = recorder.tape.device().clone();
        let field = recorder.tape.layout.field(rows, model.width());
        // It is made only once a sentence comes that is not remembered.
        let mut runner: Option<CharLmRunner> = None;
        recorder.try_feed(move |reading, batch| {
            let mut rest = batch.floats_mut(field, batch.size(rows) * model.width());
            let take = |halves: &[f16]| {
                halves.convert_to_f32_slice(
                    rest.split_off_mut(..halves.len())
                        .expect("each token has one embedding"),
                );
                Ok(())
            };
            let sentences: Vec<&Sentence> = reading
                .examples
                .iter()
                .map(|example| &*example.sentence)
                .collect();
            let remembered = sentences
                .iter()
                .map(|sentence| reading.remembered?.find(sentence));
            match (remembered.collect::<Option<Vec<_>>>(), &mut runner) {
                (Some(remembered), _) => remembered.into_iter().try_for_each(take),
                (None, Some(runner)) => runner.embed(&model, &sentences, take),
                (None, unmade) => unmade
                    .insert(CharLmRunner::new(&model, &device)?)
                    .embed(&model, &sentences, take),
            }
        });
        Ok(Part::whole(&ops::given(
            recorder.tape,
            field,
            (rows, self.width()),
            None,
        )?)
        .into())
    }
}
