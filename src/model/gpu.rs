//! Opening a GPU: with the variants that were tuned for it, and only once it has agreed with the
//! CPU on a training step.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use super::{Error, Example, Model, Noise, Objective, Preset, Result};
use crate::corpus::{Corpus, Sentence};
use crate::device::{self, Batch, Card, Device, Gpu, KERNELS, Precision, Variants};
use crate::files::write_atomically;
use crate::ops::{self, Group, Rule};
use crate::parameter::{Axis, Parameter, Role};
use crate::tape::{Mode, Tape};

/// Sizes that need several blocks in each kernel, and layers that use every file of kernels.
const SETTINGS: &str = "
words.size = 12
characters = { size = 6, hidden = 20 }
lstm.hidden = 36
attention = { dense = 12, heads = 2 }
features.window = 3
language_model.least_count = 1";

/// Opens a card and checks it.
pub fn open_gpu(ordinal: usize, precision: Precision) -> Result<Device> {
    let gpu = Gpu::open(ordinal, KERNELS)?;
    // A tuning is only advice, so one that is missing or cannot be read counts as none.
    let stored = tuning_file(gpu.card())
        .and_then(|path| serde_json::from_slice::<BTreeMap<_, _>>(&std::fs::read(path).ok()?).ok());
    let device = Device::Gpu(gpu.with_variants(Variants {
        precision,
        chosen: stored.unwrap_or_default(),
    })?);
    check_gpu(&device)?;
    Ok(device)
}

fn tuning_file(card: &Card) -> Option<PathBuf> {
    let name = card
        .name
        .replace(|character: char| !character.is_alphanumeric(), "-");
    Some(
        dirs::cache_dir()?
            .join("nishan")
            .join(format!("{name}-{}.json", card.multiprocessors)),
    )
}

/// Keeps `variants` for all later runs on this kind of card, and says where.
pub fn store_tuning(card: &Card, variants: &Variants) -> Result<PathBuf> {
    let failed = |path: &PathBuf, source| Error::Write {
        path: path.clone(),
        source,
    };
    let path = tuning_file(card).ok_or_else(|| {
        failed(
            &"the user's cache folder".into(),
            io::ErrorKind::NotFound.into(),
        )
    })?;
    let written = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| {
        write_atomically(&path, |out| {
            writeln!(out, "{}", serde_json::to_string_pretty(&variants.chosen)?)
        })
    });
    written
        .map_err(|source| failed(&path, source))
        .map(|()| path.clone())
}

/// Fails unless `device` agrees with the CPU on a small model that uses every kind of op.
pub fn check_gpu(device: &Device) -> Result<()> {
    let corpus = Corpus::from_sentences(vec![
        Sentence::labelled(
            ["Shah", "Latif", "of", "Bhit"],
            ["B-PER", "I-PER", "O", "B-LOC"],
        ),
        Sentence::labelled(["to", "Huế"], ["O", "B-LOC"]),
    ]);
    let mut settings = Preset::find("lm-lstm-crf")?.settings();
    settings.apply_toml(SETTINGS)?;
    SelfTest {
        has_paths: true,
        ..SelfTest::new(&Model::new(&settings, &corpus)?, &corpus.sentences)?
    }
    .check(device)
}

/// What a model's own device makes of one training step: the loss, the best paths, the gradients
/// and the new weights.
pub struct SelfTest<'a> {
    model: Model,
    sentences: &'a [Sentence],
    results: Vec<(String, Vec<f32>)>,
    /// Among many tokens some paths are nearly tied, and rounding may rightly choose another.
    has_paths: bool,
    /// The most terms in a sum: of a layer's inputs or outputs, or of the batch's rows.
    depth: usize,
}

/// A precision's tolerance holds for sums of up to this many terms. Rounding errors grow with the
/// root of their number.
const SHALLOW: usize = 256;

const PATH: &str = "the best path";

impl<'a> SelfTest<'a> {
    pub fn new(model: &Model, sentences: &'a [Sentence]) -> Result<SelfTest<'a>> {
        let rows = |sentence| {
            Example::unlabelled(model, sentence)
                .characters
                .max(sentence.len())
        };
        // Tables are looked up, and not summed over.
        let is_table = |weight: &&Parameter| {
            weight.role == Role::Embedding || matches!(weight.axes[0], Axis::Names(..))
        };
        let layers = model.weights().values().filter(|weight| !is_table(weight));
        let widths = layers.map(|weight| weight.height().max(weight.columns()));
        Ok(SelfTest {
            depth: widths.fold(sentences.iter().map(rows).sum(), usize::max),
            model: model.clone(),
            sentences,
            results: step(&model.copy_to(model.device())?, sentences)?,
            has_paths: false,
        })
    }

    /// How far results may be from these, as a share of the largest.
    pub fn tolerance(&self, precision: Precision) -> f32 {
        precision.tolerance() * (self.depth as f32 / SHALLOW as f32).max(1.0).sqrt()
    }

    /// Fails unless `device` gives the same.
    pub fn check(&self, device: &Device) -> Result<()> {
        let precision = if let Device::Gpu(gpu) = device {
            gpu.variants().precision
        } else {
            Precision::F32
        };
        for ((name, actual), (_, expected)) in step(&self.model.copy_to(device)?, self.sentences)?
            .iter()
            .zip(&self.results)
        {
            let allowed = self.tolerance(precision)
                * expected
                    .iter()
                    .fold(1e-3, |largest: f32, value| largest.max(value.abs()));
            let is_close =
                |(actual, expected): &(&f32, &f32)| (*actual - *expected).abs() <= allowed;
            let is_compared = name != PATH || (self.has_paths && precision == Precision::F32);
            if let Some((actual, expected)) = actual
                .iter()
                .zip(expected)
                .find(|pair| is_compared && !is_close(pair))
            {
                Err(device::Error::Disagrees {
                    card: device.name(),
                    detail: format!("{name} has {actual} in place of {expected}"),
                })?;
            }
        }
        Ok(())
    }
}

fn step(model: &Model, sentences: &[Sentence]) -> Result<Vec<(String, Vec<f32>)>> {
    let mut tape = Tape::new(model.device(), Mode::Train);
    let mut batch = Batch::default();
    let examples = Example::all(model, sentences);
    let mut objective = Objective::record(model, &mut tape, &examples)?;
    let path = ops::viterbi(&mut tape, objective.scores.clone(), None)?;
    let optimizer = ops::optimize(&mut tape, Rule::Sgd { momentum: 0.5 }, 5.0, |_| {
        Group::default()
    })?;
    objective.fill(
        &mut batch,
        &examples.iter().collect::<Vec<_>>(),
        Noise::new(1, 1, &model.hiding(&examples)),
    )?;
    optimizer.set_rate(&mut batch, 1.0, 1);
    tape.expect_usually(&batch);
    tape.run(&batch)?;

    let mut results = vec![
        ("the loss".to_owned(), objective.loss.download(&batch)?),
        (PATH.to_owned(), path.download(&batch)?),
    ];
    for (name, tensor) in model.weights().iter() {
        let Some(var) = tape.trainable().iter().find(|var| var.value.is(tensor)) else {
            continue;
        };
        results.push((
            format!("the gradient of {name}"),
            var.upstream().download(&batch)?,
        ));
        results.push((format!("the updated {name}"), tensor.download(&batch)?));
    }
    Ok(results)
}
