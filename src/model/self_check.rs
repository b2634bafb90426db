//! Before a GPU is trusted with anything, it takes one training step of a small model beside the CPU.

use super::{Example, Model, Noise, Objective, Preset, Result};
use crate::corpus::{Corpus, Sentence};
use crate::device::{self, Batch, Device, Gpu, KERNELS};
use crate::ops::{self, Rule};
use crate::tape::{Mode, Tape};

/// Of the largest value in each result.
const TOLERANCE: f32 = 2e-3;

/// Sizes that need several blocks in each kernel, and layers that use every file of kernels.
const SETTINGS: &str = "
words.size = 12
characters = { size = 6, hidden = 20 }
lstm.hidden = 36
attention = { dense = 12, heads = 2 }
features.window = 3
language_model.least_count = 1";

/// Opens a card and checks it.
pub fn open_gpu(ordinal: usize) -> Result<Device> {
    let device = Device::Gpu(Gpu::open(ordinal, KERNELS)?);
    check_gpu(&device)?;
    Ok(device)
}

/// Fails unless `device` agrees with the CPU on a loss, its gradients, the updated weights and the best paths.
pub fn check_gpu(device: &Device) -> Result<()> {
    let corpus = Corpus::from_sentences(vec![
        Sentence::labelled(["Shah", "Latif", "of", "Bhit"], ["B-PER", "I-PER", "O", "B-LOC"]),
        Sentence::labelled(["to", "Huế"], ["O", "B-LOC"]),
    ]);
    let mut settings = Preset::find("lm-lstm-crf")?.settings();
    settings.apply_toml(SETTINGS)?;
    let model = Model::new(&settings, &corpus)?;
    let (actual, expected) = (step(&model.copy_to(device)?, &corpus)?, step(&model, &corpus)?);
    for ((name, actual), (_, expected)) in actual.iter().zip(&expected) {
        let allowed = TOLERANCE * expected.iter().fold(1e-3, |largest: f32, value| largest.max(value.abs()));
        let is_close = |(actual, expected): &(&f32, &f32)| (*actual - *expected).abs() <= allowed;
        if let Some((actual, expected)) = actual.iter().zip(expected).find(|pair| !is_close(pair)) {
            Err(device::Error::Disagrees {
                card: device.name(),
                detail: format!("{name} has {actual} in place of {expected}"),
            })?;
        }
    }
    Ok(())
}

fn step(model: &Model, corpus: &Corpus) -> Result<Vec<(String, Vec<f32>)>> {
    let (mut tape, mut batch) = (Tape::new(model.device(), Mode::Train), Batch::default());
    let mut objective = Objective::record(model, &mut tape)?;
    let path = ops::viterbi(&mut tape, objective.scores.clone(), None)?;
    let optimizer = ops::optimize(&mut tape, Rule::Sgd { momentum: 0.5 }, 5.0)?;
    let examples: Vec<_> =
        corpus.sentences.iter().zip(0..).map(|(sentence, number)| Example::labelled(model, sentence, number)).collect();
    objective.fill(&mut batch, &examples.iter().collect::<Vec<_>>(), Noise::new(1, 1, &model.hiding(&examples)))?;
    optimizer.set_rate(&mut batch, 1.0, 1);
    tape.run(&batch)?;

    let mut results = vec![
        ("the loss".to_owned(), objective.loss.download(&batch)?),
        ("the best path".to_owned(), path.download(&batch)?),
    ];
    for (name, tensor) in model.weights() {
        let var = tape.parameter(tensor, None)?;
        results.push((format!("the gradient of {name}"), var.upstream().download(&batch)?));
        results.push((format!("the updated {name}"), tensor.download(&batch)?));
    }
    Ok(results)
}
