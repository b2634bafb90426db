//! Where the elements of a parameter go when the vocabularies or the set of tags grow, or when
//! vocabularies are sorted.

use foldhash::HashMap;

use super::lexicon::Lexicon;
use super::word_types::EXTRA_CLASSES;
use crate::device::{self, Batch, Tensor};
use crate::parameter::{Axis, Names, Parameter, Parameters};

/// For each vocabulary, the new place of each entry along an axis.
#[derive(Default)]
pub struct Renumbering(HashMap<Names, Vec<u32>>);

/// The places of `fixed` entries that stay, and then of those with the given numbers.
fn after(fixed: u32, numbers: impl Iterator<Item = u32>) -> Vec<u32> {
    (0..fixed)
        .chain(numbers.map(|number| fixed + number))
        .collect()
}

impl Renumbering {
    /// `new` must know all that `old` does.
    pub(super) fn between(old: &Lexicon, new: &Lexicon) -> Renumbering {
        let mut places = HashMap::default();
        places.insert(Names::Words, after(1, old.words.numbers_in(&new.words)));
        let characters = old
            .characters
            .iter()
            .map(|one| new.characters.find(one).expect("a vocabulary only grows"));
        places.insert(Names::Characters, after(1, characters));
        for (number, (old, new)) in old.columns.iter().zip(&new.columns).enumerate() {
            places.insert(Names::Column(number), after(1, old.numbers_in(new)));
        }
        places.insert(Names::Features, old.features.rows_in(&new.features));
        places.insert(
            Names::Predicted,
            after(
                EXTRA_CLASSES as u32,
                old.predicted.numbers_in(&new.predicted),
            ),
        );
        Renumbering(places)
    }

    /// The place along `new` of each entry of `old`.
    pub fn places(&self, old: Axis, new: Axis) -> Vec<usize> {
        let place = |at: usize| match (old, new) {
            (Axis::Names(names, _), _) => {
                self.0[&names].get(at).map_or(at, |&place| place as usize)
            }
            (Axis::TagsAndEdge(old_tags), Axis::TagsAndEdge(tags)) if at == old_tags => tags,
            (Axis::TagPairs(old_tags), Axis::TagPairs(tags)) => {
                at / old_tags * tags + at % old_tags
            }
            _ => at,
        };
        (0..old.length()).map(place).collect()
    }

    /// Copies `source`, which has the axes `old`, to its places in `grown`, which has the axes
    /// `new`.
    pub fn carry_over(
        &self,
        source: &Tensor,
        old: [Axis; 2],
        new: [Axis; 2],
        grown: &mut [f32],
    ) -> device::Result<()> {
        let rows = self.places(old[0], new[0]);
        let columns = self.places(old[1], new[1]);
        source.inspect(&Batch::default(), |floats| {
            for (row, values) in rows.into_iter().zip(floats.chunks_exact(columns.len())) {
                let grown_row = &mut grown[row * new[1].length()..];
                columns
                    .iter()
                    .zip(values)
                    .for_each(|(&column, &value)| grown_row[column] = value);
            }
        })
    }

    pub fn reorder_all(&self, parameters: &Parameters) -> device::Result<()> {
        parameters
            .values()
            .try_for_each(|parameter| self.reorder(parameter, parameter))
    }

    /// Reorders `tensor`, which has a value for each element of `parameter`, or none. Nothing may
    /// have grown.
    pub fn reorder(&self, parameter: &Parameter, tensor: &Tensor) -> device::Result<()> {
        if tensor.columns() == 0 {
            return Ok(());
        }
        let mut reordered = vec![0.0; parameter.elements()];
        self.carry_over(tensor, parameter.axes, parameter.axes, &mut reordered)?;
        tensor.upload(&reordered)
    }
}
