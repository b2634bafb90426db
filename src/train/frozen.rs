//! Training that leaves alone all that a model's kept entity types depend on.
//!
//! Only the scores of the other types change, and the embeddings of the words in their entities.

use super::{Job, Learner, Progress, Result};
use crate::corpus::Sentence;
use crate::device::{Batch, Tensor};
use crate::model::Model;

pub struct Frozen {
    /// The model at the first step, on the CPU.
    pub origin: Model,
    /// For each tag, and then for the edge of the sentence: whether its scores are trained.
    is_trained: Vec<bool>,
    /// For each row of the word embeddings.
    is_word_trained: Vec<bool>,
}

impl Frozen {
    /// `None` for a run that trains all its weights.
    pub fn of(job: &Job, progress: &Progress) -> Result<Option<Frozen>> {
        let Some(kept) = progress.kept_types.as_ref().filter(|kept| kept.is_frozen) else { return Ok(None) };
        let origin = kept.starting_model(job)?;
        let tags = origin.tags();
        let is_trained = |tag: u32| tags.kind(tag).is_some_and(|kind| !kept.has(&tags.kinds()[kind as usize]));
        let is_trained = (0..tags.len() as u32).map(is_trained).chain([false]).collect();
        let mut is_word_trained = vec![false; origin.weights().get("words.table").map_or(0, Tensor::height)];
        for sentence in &job.train.sentences {
            for span in sentence.spans().filter(|span| !kept.has(span.kind)) {
                let mention = Sentence::from_words((span.start..span.end).map(|token| sentence.word(token)));
                origin.word_rows(&mention).into_iter().for_each(|row| is_word_trained[row] = true);
            }
        }
        Ok(Some(Frozen { origin, is_trained, is_word_trained }))
    }

    /// For a weight that scores tags: whether each of its elements is trained. The list repeats to cover the weight.
    pub fn trained_elements(&self, weight: &str) -> Option<Vec<bool>> {
        let block = self.origin.scored_tags(weight)?;
        Some(block.into_iter().map(|[from, to]| self.is_trained[from] || self.is_trained[to]).collect())
    }

    /// Puts the frozen weights of `model` back as they were.
    fn restore(&self, model: &Model) -> crate::model::Result<()> {
        let batch = Batch::default();
        for (name, weight) in model.weights() {
            let origin = self.origin.weights()[name].read(&batch);
            let mut floats;
            if let Some(is_trained) = self.trained_elements(name) {
                floats = weight.download(&batch)?;
                restore_runs(&mut floats, &origin, 1, &is_trained);
            } else if name == "words.table" {
                floats = weight.download(&batch)?;
                restore_runs(&mut floats, &origin, weight.columns(), &self.is_word_trained);
            } else {
                floats = origin.to_vec();
            }
            weight.upload(&floats)?;
        }
        Ok(())
    }
}

/// Copies `origin` to `floats` in runs of `length`, except where `is_trained`, which repeats, says otherwise.
fn restore_runs(floats: &mut [f32], origin: &[f32], length: usize, is_trained: &[bool]) {
    let runs = floats.chunks_exact_mut(length).zip(origin.chunks_exact(length));
    for ((run, origin), &is_trained) in runs.zip(is_trained.iter().cycle()) {
        if !is_trained {
            run.copy_from_slice(origin);
        }
    }
}

/// `learner`, which trains `model`, with its changes to any frozen weights undone after each step.
pub fn around<'a>(learner: impl Learner + 'a, model: &'a Model, frozen: Option<Frozen>) -> Box<dyn Learner + 'a> {
    match frozen {
        Some(frozen) => Box::new(Projected { learner, model, frozen }),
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
