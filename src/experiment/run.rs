//! The runs that an experiment stands for, and what they come to.

use serde::{Deserialize, Serialize};

use super::{Candidate, Experiment};
use crate::score::Scores;
use crate::train::Epoch;

/// What a finished run came to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub dev_f1: f64,
    pub test: Option<Scores>,
    /// Each type's F1 on the test set.
    pub types: Vec<(String, f64)>,
    pub epochs: Vec<Epoch>,
}

/// One candidate on one corpus, with one seed and one fold.
#[derive(Clone, Debug)]
pub struct Run {
    pub corpus: String,
    pub candidate: Candidate,
    pub seed: u32,
    pub fold: Option<usize>,
}

/// A run's outcome, or why it has none.
pub type RunResult = std::result::Result<Outcome, String>;

impl Experiment {
    pub fn runs(&self, candidates: &[Candidate]) -> Vec<Run> {
        let folds: Vec<_> = if self.folds == 0 {
            vec![None]
        } else {
            (0..self.folds).map(Some).collect()
        };
        let mut runs = Vec::new();
        for (corpus, candidate) in self
            .corpora
            .keys()
            .flat_map(|corpus| candidates.iter().map(move |candidate| (corpus, candidate)))
        {
            for (&seed, &fold) in self
                .seeds
                .iter()
                .flat_map(|seed| folds.iter().map(move |fold| (seed, fold)))
            {
                runs.push(Run {
                    corpus: corpus.clone(),
                    candidate: candidate.clone(),
                    seed,
                    fold,
                });
            }
        }
        runs
    }
}
