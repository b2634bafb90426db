//! Each token's contextual string embedding, from a character language model that is not trained
//! further.

use std::sync::Arc;

use super::embedder::{Embedded, Embedder, Tokens};
use crate::corpus::Sentence;
use crate::device::Result;
use crate::model::char_lm::{CharLm, CharLmRunner};
use crate::model::recorder::Recorder;
use crate::model::remembered::recall;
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
            let sentences: Vec<&Sentence> = reading.sentences().collect();
            let floats = batch.floats_mut(field, batch.size(rows) * model.width());
            recall(reading.remembered, &sentences, floats, |missing, take| {
                let runner = match &mut runner {
                    Some(runner) => runner,
                    unmade => unmade.insert(CharLmRunner::new(&model, &device)?),
                };
                runner.embed(&model, missing, take)
            })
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
