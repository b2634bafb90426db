//! Training that leaves alone all that a model's kept entity types depend on.
//!
//! What changes is the scores of the new types, and the weights that belong to the words in the
//! data's own entities. The scores of an old type that the data labels change only if the kept
//! types are mentioned often enough to hold their ground against it.

use indexmap::IndexMap;

use super::{Job, Learner, Progress, Result};
use crate::device::{Batch, Tensor};
use crate::model::Model;
use crate::parameter::{Axis, Names, Parameter};

/// Where the kept types are seldom mentioned, word embeddings learn this many times as fast as
/// usual. The words of the data are then learnt before the scores of a new type have grown to fit
/// other names too.
const EMBEDDING_RATE: f32 = 30.0;

pub struct Frozen {
    /// The model at the first step, on the CPU.
    pub origin: Model,
    /// For each weight that is not wholly frozen: whether each of its elements is trained.
    trained: IndexMap<String, Vec<bool>>,
    has_fast_embeddings: bool,
}

impl Frozen {
    /// `None` for a run that trains all its weights.
    pub fn of(job: &Job, progress: &Progress) -> Result<Option<Frozen>> {
        let Some(kept) = progress.kept_types.as_ref().filter(|kept| kept.is_frozen) else {
            return Ok(None);
        };
        let origin = kept.starting_model(job)?;
        let tags = origin.tags();
        let old_tags = job.init.map_or(0, |init| init.tags().len());
        // The number after the last tag stands for the edge of the sentence.
        let is_labelled = |tag: usize| {
            tag < tags.len()
                && tags
                    .kind(tag as u32)
                    .is_some_and(|kind| !kept.has(&tags.kinds()[kind as usize]))
        };
        let is_trained =
            |tag: usize| is_labelled(tag) && (tag >= old_tags || kept.are_mentioned_often);

        let mut trained = IndexMap::new();
        for (name, weight) in origin.weights().iter() {
            if let Some(block) = origin.scored_tags(weight) {
                let block: Vec<bool> = block
                    .into_iter()
                    .map(|[from, to]| is_trained(from) || is_trained(to))
                    .collect();
                trained.insert(name.clone(), block.repeat(weight.elements() / block.len()));
            } else if is_word_embedding(weight) {
                trained.insert(name.clone(), vec![false; weight.elements()]);
            }
        }
        let own_words = job.train.sentences.iter().flat_map(|sentence| {
            let spans = sentence.spans().filter(|span| !kept.has(span.kind));
            spans
                .flat_map(|span| span.start..span.end)
                .map(|token| sentence.word(token))
        });
        for (names, row) in own_words.flat_map(|word| origin.rows_of_word(word)) {
            let table = origin
                .network()
                .table_of(names)
                .expect("a word's row is in a table");
            let size = table.columns();
            for (column, is_trained) in trained[&table.name][row * size..][..size]
                .iter_mut()
                .enumerate()
            {
                *is_trained = is_word_embedding(table) || is_labelled(column);
            }
        }
        Ok(Some(Frozen {
            origin,
            trained,
            has_fast_embeddings: !kept.are_mentioned_often,
        }))
    }

    /// Whether each element of `weight` is trained, unless none is.
    pub fn trained(&self, weight: &Parameter) -> Option<&[bool]> {
        self.trained.get(&weight.name).map(Vec::as_slice)
    }

    pub fn trains_any_of(&self, weight: &Parameter) -> bool {
        self.trained(weight).is_some()
    }

    /// Multiplies the learning rate of `weight`.
    pub fn rate_factor(&self, weight: &Parameter) -> f32 {
        if self.has_fast_embeddings && is_word_embedding(weight) {
            EMBEDDING_RATE
        } else {
            1.0
        }
    }

    /// Where a weight of `model` is trained in part, puts the rest of it back as it was.
    fn restore(&self, model: &Model) -> crate::model::Result<()> {
        let batch = Batch::default();
        for (name, is_trained) in &self.trained {
            let origin = self.origin.weights()[name].read(&batch);
            let mut floats = model.weights()[name].download(&batch)?;
            for ((value, &first), &is_trained) in floats.iter_mut().zip(&*origin).zip(is_trained) {
                *value = if is_trained { *value } else { first };
            }
            model.weights()[name].upload(&floats)?;
        }
        Ok(())
    }
}

fn is_word_embedding(weight: &Parameter) -> bool {
    matches!(weight.axes[0], Axis::Names(Names::Words, _))
}

/// `learner`, which trains `model`, with its changes to any frozen elements undone after each step.
pub fn around<'a>(
    learner: impl Learner + 'a,
    model: &'a Model,
    frozen: Option<Frozen>,
) -> Box<dyn Learner + 'a> {
    match frozen {
        Some(frozen) => Box::new(Projected {
            learner,
            model,
            frozen,
        }),
        None => Box::new(learner),
    }
}

struct Projected<'a, L> {
    learner: L,
    model: &'a Model,
    frozen: Frozen,
}

impl<L: Learner> Learner for Projected<'_, L> {
    fn begin(&mut self, epoch: usize) -> usize {
        self.learner.begin(epoch)
    }

    fn step(&mut self, progress: &mut Progress) -> Result<()> {
        self.learner.step(progress)?;
        Ok(self.frozen.restore(self.model)?)
    }

    /// A running average takes the weights in before they are put back.
    fn finish(&mut self) -> Result<f64> {
        self.frozen.restore(self.learner.candidate())?;
        self.learner.finish()
    }

    fn candidate(&self) -> &Model {
        self.learner.candidate()
    }

    fn state(&self) -> Vec<Tensor> {
        self.learner.state()
    }
}
