//! Where the weights of words, characters and features go when the vocabularies grow or are sorted.

use indexmap::IndexMap;

use super::lexicon::Lexicon;
use super::plan::EXTRA_CLASSES;
use super::settings::Settings;
use crate::device::{self, Batch, Tensor};

/// The new place of each row and column of one weight. An empty list leaves them where they are.
#[derive(Clone, Default)]
pub struct Places {
    rows: Vec<u32>,
    columns: Vec<u32>,
}

impl Places {
    /// For a table whose first row is for unknown names.
    fn of_table(numbers: impl Iterator<Item = u32>) -> Places {
        Places { rows: after(1, numbers), columns: Vec::new() }
    }

    pub fn row(&self, old: usize) -> usize {
        self.rows.get(old).map_or(old, |&row| row as usize)
    }

    pub fn column(&self, old: usize) -> usize {
        self.columns.get(old).map_or(old, |&column| column as usize)
    }
}

/// The places of `fixed` entries that stay, and then of those with the given numbers.
fn after(fixed: u32, numbers: impl Iterator<Item = u32>) -> Vec<u32> {
    (0..fixed).chain(numbers.map(|number| fixed + number)).collect()
}

/// The default moves nothing.
#[derive(Default)]
pub struct Renumbering {
    of_weights: IndexMap<String, Places>,
    unmoved: Places,
}

impl Renumbering {
    /// `new` must know all that `old` does.
    pub(super) fn between(settings: &Settings, old: &Lexicon, new: &Lexicon) -> Renumbering {
        let mut of_weights = IndexMap::new();
        of_weights.insert("words.table".into(), Places::of_table(old.words.numbers_in(&new.words)));
        let characters = old.characters.iter().map(|one| new.characters.find(one).expect("a vocabulary only grows"));
        of_weights.insert("characters.table".into(), Places::of_table(characters));
        for (number, (old, new)) in old.columns.iter().zip(&new.columns).enumerate() {
            let is_embedded = number < settings.columns.numbers.len();
            let name = if is_embedded { format!("column.{number}.table") } else { "characters.feature.table".into() };
            of_weights.insert(name, Places::of_table(old.numbers_in(new)));
        }
        let features = Places { rows: old.features.rows_in(&new.features), columns: Vec::new() };
        of_weights.insert("features.table".into(), features);
        let classes = after(EXTRA_CLASSES as u32, old.predicted.numbers_in(&new.predicted));
        let classes = Places { rows: Vec::new(), columns: classes };
        of_weights.insert("language_model.softmax.weight".into(), classes.clone());
        of_weights.insert("language_model.softmax.bias".into(), classes);
        Renumbering { of_weights, unmoved: Places::default() }
    }

    pub fn places(&self, weight: &str) -> &Places {
        self.of_weights.get(weight).unwrap_or(&self.unmoved)
    }

    pub fn reorder_all(&self, weights: &IndexMap<String, Tensor>) -> device::Result<()> {
        weights.iter().try_for_each(|(name, tensor)| self.reorder(name, tensor))
    }

    /// Reorders `tensor`, which has a value for each element of `weight`. The vocabularies must not have grown.
    pub fn reorder(&self, weight: &str, tensor: &Tensor) -> device::Result<()> {
        let columns = tensor.columns();
        let Some(places) = self.of_weights.get(weight).filter(|_| columns > 0) else { return Ok(()) };
        let mut reordered = vec![0.0; tensor.height() * columns];
        tensor.inspect(&Batch::default(), |floats| {
            for (row, values) in floats.chunks_exact(columns).enumerate() {
                let moved = &mut reordered[places.row(row) * columns..][..columns];
                values.iter().enumerate().for_each(|(column, &value)| moved[places.column(column)] = value);
            }
        })?;
        tensor.upload(&reordered)
    }
}
