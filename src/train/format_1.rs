//! The migration of a learner's state from a checkpoint of format 1, whose words and features had
//! another order.

use super::folder::{CHECKPOINT_FILE, Folder};
use super::likelihood::Likelihood;
use super::{Result, checkpoint};
use crate::corpus::Target;
use crate::device::{Cpu, Tensor};
use crate::model::archive::Archive;
use crate::model::settings::Method;
use crate::model::{Example, Model, Renumbering};
use crate::parameter::{Axis, Names};

/// As [`checkpoint::restore`], where the weights of `model` have been through `renumbering`.
pub fn restore(
    folder: &Folder,
    model: &Model,
    examples: &[Example],
    renumbering: &Renumbering,
    state: &[Tensor],
) -> Result<()> {
    if model.settings().training.optimizer == Method::Lbfgs {
        return restore_history(folder, model, examples, renumbering, state);
    }
    checkpoint::restore(folder, state)?;
    // After two sums come two moments for each weight that is trained, and then perhaps the average
    // of every weight.
    let weights = model.weights().values();
    let moments = weights
        .clone()
        .filter(|weight| !weight.is_frozen)
        .flat_map(|weight| [weight, weight]);
    for (weight, tensor) in moments.chain(weights).zip(&state[2..]) {
        renumbering.reorder(weight, tensor)?;
    }
    Ok(())
}

/// L-BFGS has a column for each pair of a feature and a tag, in the order of the features, and then
/// for the transitions.
fn restore_history(
    folder: &Folder,
    model: &Model,
    examples: &[Example],
    renumbering: &Renumbering,
    state: &[Tensor],
) -> Result<()> {
    let features = Axis::Names(Names::Features, model.features().rows());
    let places = renumbering.places(features, features);
    let mut old_rows = vec![0; model.features().rows()];
    (0..old_rows.len()).for_each(|old| old_rows[places[old]] = old);
    // Format 1 had no pairs for a tag that is only one of several that a label allows.
    let certain = Likelihood::new(model, &Cpu::default(), &with_certain_tags(examples));
    let mut stored_pairs: Vec<(usize, usize)> = certain.pairs().collect();
    stored_pairs.sort_by_key(|&(row, _)| old_rows[row]);
    let pairs: Vec<(usize, usize)> = Likelihood::new(model, &Cpu::default(), examples)
        .pairs()
        .collect();
    let column = |pair| {
        pairs
            .binary_search(pair)
            .expect("a certain tag is an allowed one")
    };

    Ok(Archive::open(&folder.path(CHECKPOINT_FILE), |archive| {
        for (number, history) in state.iter().enumerate() {
            let width = history.columns();
            let columns: Vec<usize> = stored_pairs
                .iter()
                .map(column)
                .chain(pairs.len()..width)
                .collect();
            let stored = archive.floats_of_shape(
                &format!("state.{number}"),
                [history.height(), columns.len()],
            )?;
            let mut floats = vec![0.0; history.height() * width];
            for (at, &value) in stored.iter().enumerate() {
                floats[at / columns.len() * width + columns[at % columns.len()]] = value;
            }
            history.upload(&floats)?;
        }
        Ok(())
    })?)
}

fn with_certain_tags<'a>(examples: &[Example<'a>]) -> Vec<Example<'a>> {
    let mut examples = examples.to_vec();
    for target in examples.iter_mut().flat_map(|example| &mut example.tags) {
        *target = target.tag().map_or(Target::Any, Target::Tag);
    }
    examples
}
