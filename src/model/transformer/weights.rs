//! The values of a stack's parameters in a pretrained model.

use ndarray::{ArrayView2, ArrayViewMut2, s};

use super::stack::PREFIX;
use crate::hub::{PretrainedModel, Result, Weights};
use crate::parameter::{Parameter, Role};

pub const PIECES: &str = "embeddings.word_embeddings.weight";
const POSITIONS: &str = "embeddings.position_embeddings.weight";
const SEGMENTS: &str = "embeddings.token_type_embeddings.weight";

/// Each layer of a block, and those of BERT that it has side by side.
const IN_BLOCK: [(&str, &[&str]); 6] = [
    (
        "attention.input",
        &[
            "attention.self.query",
            "attention.self.key",
            "attention.self.value",
        ],
    ),
    ("attention.output", &["attention.output.dense"]),
    ("attention.norm", &["attention.output.LayerNorm"]),
    ("feed_forward.input", &["intermediate.dense"]),
    ("feed_forward.output", &["output.dense"]),
    ("feed_forward.norm", &["output.LayerNorm"]),
];

/// `None` for a parameter that is not a stack's.
pub fn pretrained_values(
    model: &PretrainedModel,
    parameter: &Parameter,
) -> Result<Option<Vec<f32>>> {
    let Some((layer, kind)) = parameter
        .name
        .strip_prefix(PREFIX)
        .and_then(|name| name.rsplit_once('.'))
    else {
        return Ok(None);
    };
    let names = match layer.split_once('.') {
        None if parameter.role == Role::Embedding => return positions(model).map(Some),
        None => vec![format!("embeddings.LayerNorm.{kind}")],
        Some((number, part)) => {
            let (_, theirs) = IN_BLOCK
                .iter()
                .find(|(ours, _)| *ours == part)
                .expect("the list has each layer of a block");
            theirs
                .iter()
                .map(|name| format!("encoder.layer.{number}.{name}.{kind}"))
                .collect()
        }
    };
    let [rows, columns] = parameter.shape();
    let shape = [rows, columns / names.len()];
    let mut floats = vec![0.0; parameter.elements()];
    let mut whole =
        ArrayViewMut2::from_shape((rows, columns), &mut floats).expect("it has this shape");
    for (number, name) in names.iter().enumerate() {
        let mut own = whole.slice_mut(s![.., number * shape[1]..(number + 1) * shape[1]]);
        let stored = outputs_first(&model.weights, name, shape, parameter.role)?;
        own.assign(
            &ArrayView2::from_shape((shape[1], shape[0]), &stored)
                .expect("it has this shape")
                .t(),
        );
    }
    Ok(Some(floats))
}

/// PyTorch keeps a row for each output, where we have a column.
pub fn outputs_first(
    weights: &Weights,
    name: &str,
    [inputs, outputs]: [usize; 2],
    role: Role,
) -> Result<Vec<f32>> {
    let shape = if role == Role::Weight {
        [outputs, inputs]
    } else {
        [1, outputs]
    };
    if weights.matrix(name, shape)?.rows() != shape[0] {
        return Err(weights.damaged(format_args!("{name} is larger than config.json calls for")));
    }
    weights.floats(name, shape)
}

fn positions(model: &PretrainedModel) -> Result<Vec<f32>> {
    let PretrainedModel {
        config, weights, ..
    } = model;
    let width = config.architecture.width;
    let rows = config.first_position + config.architecture.positions;
    let mut floats = weights
        .floats(POSITIONS, [rows, width])?
        .split_off(config.first_position * width);
    if weights.has(SEGMENTS) {
        let first_segment = weights.floats(SEGMENTS, [1, width])?;
        for row in floats.chunks_exact_mut(width) {
            crate::device::vector::add(row, &first_segment);
        }
    }
    Ok(floats)
}
