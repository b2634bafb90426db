//! Sentences that are ready to be tagged: split for a model, checked against its limits, and with
//! their constraints.

use std::sync::Arc;

use super::constraints::{SpanConstraint, SpanConstraints};
use super::error::MOST_ID_BYTES;
use super::{Error, Result};
use crate::corpus::{
    self, Document, FORBID, FORCE, LabelledText, Place, Sentence, Splitter, Splitting,
};
use crate::model::{Model, limits};

#[derive(Clone, Debug)]
pub struct Passage {
    pub sentence: Sentence,
    /// Those of the whole text that the sentence is from.
    constraints: Option<Arc<SpanConstraints>>,
}

impl Passage {
    /// The sentences of `text`, under its layers of forced and forbidden spans.
    pub fn of_text(
        model: &Model,
        mut text: LabelledText,
        splitting: Splitting,
    ) -> Result<Vec<Passage>> {
        let force = text.take_spans(FORCE);
        let forbid = text.take_spans(FORBID);
        let constrained_place = (!force.is_empty() || !forbid.is_empty()).then(|| text.place());
        let id_bytes = text.id().map_or(0, |id| id.json().len());

        let splitter = Splitter {
            splitting,
            is_known: Some(&|word| model.knows(word)),
        };
        let sentences = splitter.split(text);
        let mut passages: Vec<Passage> = sentences
            .map(|sentence| Passage {
                sentence,
                constraints: None,
            })
            .collect();
        for passage in &passages {
            limits::check_sentence(model.settings(), &passage.sentence)?;
        }
        if id_bytes * passages.len() > MOST_ID_BYTES {
            return Err(Error::LargeId {
                place: passages[0].sentence.place(),
                sentences: passages.len(),
            });
        }
        if let Some(place) = constrained_place {
            let offsets: Vec<_> = passages
                .iter()
                .map(|passage| passage.sentence.text().surface().offsets())
                .collect();
            let constraints = SpanConstraints::new(&force, &forbid, model.tags(), &offsets);
            let constraints =
                Arc::new(constraints.map_err(|cause| Error::Document { place, cause })?);
            for passage in &mut passages {
                passage.constraints = Some(constraints.clone());
            }
        }
        Ok(passages)
    }

    /// The sentences of `document`, which goes by `name` in messages.
    pub fn of_document(
        model: &Model,
        document: &Document,
        splitting: Splitting,
        name: &str,
    ) -> Result<Vec<Passage>> {
        let place = Place {
            file: name.to_owned(),
            line: 0,
        };
        let text = document
            .to_text(&place)
            .map_err(|problem| corpus::Error::Input { place, problem })?;
        Self::of_text(model, text, splitting)
    }

    /// Whether its document forces or forbids any span.
    pub fn has_constraints(&self) -> bool {
        self.constraints.is_some()
    }

    /// The constraints on its words, which lie at `offsets`.
    pub(super) fn constraints(
        &self,
        offsets: &[[usize; 2]],
    ) -> impl Iterator<Item = &SpanConstraint> {
        self.constraints
            .iter()
            .flat_map(|constraints| constraints.on(offsets))
    }
}
