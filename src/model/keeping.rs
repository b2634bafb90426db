//! Adding entity types to a model without changing what it says of those that it has.

use std::sync::Arc;

use super::Model;
use super::renumbering::Renumbering;
use super::settings::Unit;
use crate::device::{Batch, Tensor};

/// How much less than `O` a new tag scores at first.
const HANDICAP: f32 = 3.0;

impl Model {
    /// For a weight that scores tags: the tag before and the tag that each element of a block scores. The weight is a
    /// run of such blocks. `O` stands for the tag before where there is none, and the number of tags for an edge.
    pub(crate) fn scored_tags(&self, weight: &str) -> Option<Vec<[usize; 2]>> {
        let tags = self.tags.len();
        let (before, side) = match weight {
            "emissions.weight" | "emissions.bias" | "features.table" => (1, tags),
            "tables.weight" | "tables.bias" => (tags, tags),
            "crf.moves" => (tags + 1, tags + 1),
            _ => return None,
        };
        Some((0..before).flat_map(|from| (0..side).map(move |to| [from, to])).collect())
    }

    /// The rows that `word` has to itself, each with the name of its weight.
    pub(crate) fn rows_of_word(&self, word: &str) -> Vec<(&'static str, usize)> {
        if self.settings.words.unit == Unit::Character {
            return Vec::new();
        }
        let word = self.settings.words.arabic.apply(word);
        let embedding = self.lexicon.words.find(&self.settings.word_key(&word));
        let embedding = embedding.map(|number| ("words.table", number as usize + 1));
        embedding.into_iter().chain(self.features().rows_of_word(&word).map(|row| ("features.table", row))).collect()
    }

    /// This model, with the same weights, but with another share of its loss for predicting words.
    pub(crate) fn with_language_model_weight(&self, weight: f64) -> Model {
        let mut model = self.clone();
        Arc::make_mut(&mut model.settings).language_model.weight = weight;
        model
    }

    /// Makes this model, which has just grown from `old`, tag as that does. New words start as the unknown word, and
    /// new tags as a weaker `O`, so that they gain on words outside entities before they can on those inside.
    pub(crate) fn start_as(&self, old: &Model) {
        let renumbering = Renumbering::between(&self.settings, &old.lexicon, &self.lexicon);
        let handicapped = if self.weights.contains_key("crf.moves") { "crf.moves" } else { "emissions.bias" };
        for (name, weight) in &self.weights {
            if let Some(block) = self.scored_tags(name) {
                let handicap = if name == handicapped { HANDICAP } else { 0.0 };
                self.copy_outside(weight, &block, old.tags.len(), handicap);
            } else if name.ends_with(".table") {
                let places = renumbering.places(name);
                copy_unknown(weight, (0..old.weights[name].height()).map(|row| places.row(row)));
            }
        }
    }

    fn copy_outside(&self, weight: &Tensor, block: &[[usize; 2]], old_tags: usize, handicap: f32) {
        let is_new = |tag: usize| (old_tags..self.tags.len()).contains(&tag);
        let side = block[block.len() - 1][1] + 1;
        for scores in weight.write(&Batch::default()).chunks_exact_mut(block.len()) {
            for (at, &pair) in block.iter().enumerate() {
                let [from, to] = pair.map(|tag| if is_new(tag) { 0 } else { tag });
                scores[at] = scores[from * side + to] - if is_new(pair[1]) { handicap } else { 0.0 };
            }
        }
    }
}

/// Copies the first row of `table` to all but the `old_rows`.
fn copy_unknown(table: &Tensor, old_rows: impl Iterator<Item = usize>) {
    let mut is_old = vec![false; table.height()];
    old_rows.for_each(|row| is_old[row] = true);
    let size = table.columns();
    let mut floats = table.write(&Batch::default());
    for row in (0..is_old.len()).filter(|&row| !is_old[row]) {
        floats.copy_within(..size, row * size);
    }
}
