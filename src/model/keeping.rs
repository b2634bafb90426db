//! Adding entity types to a model without changing what it says of those that it has.

use super::Model;
use super::renumbering::Renumbering;
use super::settings::Unit;
use crate::device::{Batch, Tensor};
use crate::parameter::{Axis, Names, Parameter, Role};

/// How much less than `O` a new tag scores at first.
const HANDICAP: f32 = 3.0;

impl Model {
    /// For a weight that scores tags: the tag before and the tag that each element of a block
    /// scores. The weight is a run of such blocks. `O` stands for the tag before where there is
    /// none, and the number of tags for an edge.
    pub(crate) fn scored_tags(&self, weight: &Parameter) -> Option<Vec<[usize; 2]>> {
        let (before, side) = match weight.axes[1] {
            Axis::Tags(tags) => (1, tags),
            Axis::TagPairs(tags) => (tags, tags),
            Axis::TagsAndEdge(tags) => (tags + 1, tags + 1),
            _ => return None,
        };
        Some(
            (0..before)
                .flat_map(|from| (0..side).map(move |to| [from, to]))
                .collect(),
        )
    }

    /// The rows that `word` has to itself, each with the names that number its table.
    pub(crate) fn rows_of_word(&self, word: &str) -> Vec<(Names, usize)> {
        if self.settings.words.unit == Unit::Character {
            return Vec::new();
        }
        let word = self.settings.words.arabic.apply(word);
        let embedding = self.lexicon.words.find(&self.settings.word_key(&word));
        let embedding = embedding.map(|number| (Names::Words, number as usize + 1));
        embedding
            .into_iter()
            .chain(
                self.features()
                    .rows_of_word(&word)
                    .map(|row| (Names::Features, row)),
            )
            .collect()
    }

    /// Makes this model, which has just grown from `old`, tag as that does. New words start as the
    /// unknown word, and new tags as a weaker `O`, so that they gain on words outside entities
    /// before they can on those inside.
    pub(crate) fn start_as(&self, old: &Model) {
        let renumbering = Renumbering::between(&old.lexicon, &self.lexicon);
        let handicapped = if self.network.crf.transitions.is_some() {
            Role::Transitions
        } else {
            Role::Bias
        };
        for (name, weight) in self.weights().iter() {
            if let Some(block) = self.scored_tags(weight) {
                let handicap = if weight.role == handicapped {
                    HANDICAP
                } else {
                    0.0
                };
                self.copy_outside(weight, &block, old.tags.len(), handicap);
            } else if weight.role == Role::Embedding {
                copy_unknown(
                    weight,
                    renumbering
                        .places(old.weights()[name].axes[0], weight.axes[0])
                        .into_iter(),
                );
            }
        }
    }

    fn copy_outside(&self, weight: &Tensor, block: &[[usize; 2]], old_tags: usize, handicap: f32) {
        let is_new = |tag: usize| (old_tags..self.tags.len()).contains(&tag);
        let side = block[block.len() - 1][1] + 1;
        for scores in weight
            .write(&Batch::default())
            .chunks_exact_mut(block.len())
        {
            for (at, &pair) in block.iter().enumerate() {
                let [from, to] = pair.map(|tag| if is_new(tag) { 0 } else { tag });
                scores[at] =
                    scores[from * side + to] - if is_new(pair[1]) { handicap } else { 0.0 };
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
