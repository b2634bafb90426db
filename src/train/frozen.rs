//! Training that leaves alone all that a model's kept entity types depend on.
//!
//! What changes is the scores of the new types, and the weights that belong to the words in the data's own entities.
//! The scores of an old type that the data labels change only if the kept types are mentioned often enough to hold
//! their ground against it.

use indexmap::IndexMap;

use super::{Job, Learner, Progress, Result};
use crate::device::{Batch, Tensor};
use crate::model::Model;

/// Where the kept types are seldom mentioned, word embeddings learn this many times as fast as usual. The words of the
/// data are then learnt before the scores of a new type have grown to fit other names too.
const EMBEDDING_RATE: f32 = 30.0;

pub struct Frozen {
    /// The model at the first step, on the CPU.
    pub origin: Model,
    /// For each weight that is not wholly frozen: whether each of its elements is trained.
    pub trained: IndexMap<String, Vec<bool>>,
    has_fast_embeddings: bool,
}

impl Frozen {
    /// `None` for a run that trains all its weights.
    pub fn of(job: &Job, progress: &Progress) -> Result<Option<Frozen>> {
        let Some(kept) = progress.kept_types.as_ref().filter(|kept| kept.is_frozen) else { return Ok(None) };
        let origin = kept.starting_model(job)?;
        let tags = origin.tags();
        let old_tags = job.init.map_or(0, |init| init.tags().len());
        // The number after the last tag stands for the edge of the sentence.
        let is_labelled = |tag: usize| {
            tag < tags.len() && tags.kind(tag as u32).is_some_and(|kind| !kept.has(&tags.kinds()[kind as usize]))
        };
        let is_trained = |tag: usize| is_labelled(tag) && (tag >= old_tags || kept.are_mentioned_often);

        let mut trained = IndexMap::new();
        for (name, weight) in origin.weights() {
            let length = weight.height() * weight.columns();
            if let Some(block) = origin.scored_tags(name) {
                let block: Vec<bool> = block.into_iter().map(|[from, to]| is_trained(from) || is_trained(to)).collect();
                trained.insert(name.clone(), block.repeat(length / block.len()));
            } else if name == "words.table" {
                trained.insert(name.clone(), vec![false; length]);
            }
        }
        let own_words = job.train.sentences.iter().flat_map(|sentence| {
            let spans = sentence.spans().filter(|span| !kept.has(span.kind));
            spans.flat_map(|span| span.start..span.end).map(|token| sentence.word(token))
        });
        for (name, row) in own_words.flat_map(|word| origin.rows_of_word(word)) {
            let size = origin.weights()[name].columns();
            for (column, is_trained) in trained[name][row * size..][..size].iter_mut().enumerate() {
                *is_trained = name == "words.table" || is_labelled(column);
            }
        }
        Ok(Some(Frozen { origin, trained, has_fast_embeddings: !kept.are_mentioned_often }))
    }

    /// Puts the frozen weights of `model` back as they were.
    fn restore(&self, model: &Model) -> crate::model::Result<()> {
        let batch = Batch::default();
        for (name, weight) in model.weights() {
            let origin = self.origin.weights()[name].read(&batch);
            let Some(is_trained) = self.trained.get(name) else {
                weight.upload(&origin)?;
                continue;
            };
            let mut floats = weight.download(&batch)?;
            for ((value, &first), &is_trained) in floats.iter_mut().zip(&*origin).zip(is_trained) {
                *value = if is_trained { *value } else { first };
            }
            weight.upload(&floats)?;
        }
        Ok(())
    }
}

/// The learner that `new` makes for `model`, with its changes to any frozen weights undone after each step.
pub fn around<'a, L: Learner + 'a>(
    model: &'a Model,
    frozen: Option<Frozen>,
    new: impl FnOnce(&Model) -> Result<L>,
) -> Result<Box<dyn Learner + 'a>> {
    let Some(frozen) = frozen else { return Ok(Box::new(new(model)?)) };
    // The loss of predicting words would steer the few embeddings that are trained, and cannot improve the rest.
    let learner = new(&model.with_language_model_weight(0.0))?;
    let candidate = learner.candidate().with_language_model_weight(model.settings().language_model.weight);
    Ok(Box::new(Projected { learner, model, candidate, frozen }))
}

struct Projected<'a, L> {
    learner: L,
    model: &'a Model,
    /// The learner's, with the model's own settings.
    candidate: Model,
    frozen: Frozen,
}

impl<L: Learner> Learner for Projected<'_, L> {
    fn begin(&mut self, epoch: usize) -> usize {
        self.learner.begin(epoch)
    }

    fn step(&mut self, progress: &mut Progress) -> Result<()> {
        let embeddings = self.model.weights().get("words.table").filter(|_| self.frozen.has_fast_embeddings);
        let before = embeddings.map(|table| table.download(&Batch::default())).transpose()?;
        self.learner.step(progress)?;
        if let Some((table, mut floats)) = embeddings.zip(before) {
            table.inspect(&Batch::default(), |after| {
                floats.iter_mut().zip(after).for_each(|(value, after)| *value += EMBEDDING_RATE * (after - *value));
            })?;
            table.upload(&floats)?;
        }
        Ok(self.frozen.restore(self.model)?)
    }

    /// A running average takes the weights in before they are put back.
    fn finish(&mut self) -> Result<f64> {
        self.frozen.restore(&self.candidate)?;
        self.learner.finish()
    }

    fn candidate(&self) -> &Model {
        &self.candidate
    }

    fn state(&self) -> Vec<Tensor> {
        self.learner.state()
    }
}
