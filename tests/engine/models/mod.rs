//! Whole models through the library: every preset and every kind of layer, at small sizes.

#[cfg(target_os = "linux")]
mod driver;
mod encoders;
mod file;
mod frozen;
mod gpu;
mod gradients;
mod probabilities;
mod tagging;

use std::fs;
use std::sync::LazyLock;

use nishan::corpus::Sentence;
use nishan::device::Batch;
use nishan::model::char_lm::{CharLm, Sizes};
use nishan::model::{Example, Noise, Objective, PRESETS, Preset, Settings, Vocabulary};
use nishan::tape::{Mode, Tape};
use nishan::{Corpus, Model, ReadOptions};
use tempfile::TempDir;

use crate::devices::cpu;

const ROWS: &str = "Shah Np B-PER\nLatif Np I-PER\nof E O\nBhit Np B-LOC\nsang V O\n\nHuế Np B-LOC\n\n\
    the D O\nSindh Np B-ORG\nHigh Np I-ORG\nCourt Np I-ORG\nof E _\nthe D O\nthen R O\n\nسنڌ Np B-LOC\n۾ E O\n";

/// Files for settings to name.
static FILES: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = crate::scratch();
    let files = [
        ("rows", ROWS),
        ("places", "Bhit\nSindh High Court\n"),
        ("paths", "00\tShah\t3\n01\tthe\t9\n1\tof\t4\n"),
        ("words", "shah 0.5 -1 0.2\nof 1 0.1 0\nKarachi -0.7 0.3 1\n"),
        ("letters", "a 0.5 -1 0.2\nh 1 0.1 0\nж -0.7 0.3 1\n"),
    ];
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let mut characters = Vocabulary::default();
    " aeht"
        .split_inclusive(|_| true)
        .for_each(|character| _ = characters.add(character));
    CharLm::new(Sizes { size: 3, hidden: 4 }, characters, 1, &cpu(1))
        .unwrap()
        .save(&folder.path().join("lm"))
        .unwrap();
    folder
});

pub fn corpus() -> Corpus {
    Corpus::read(&[FILES.path().join("rows")], &ReadOptions::default()).unwrap()
}

/// A preset and assignments, with spaces between them, at tiny sizes. `@` stands for the folder of
/// [`FILES`].
pub fn settings(description: &str) -> Settings {
    let mut words = description.split(' ');
    let mut settings = Preset::find(words.next().unwrap()).unwrap().settings();
    settings.words.size = settings.words.size.min(5);
    settings.words.case_size = settings.words.case_size.min(2);
    settings.characters.size = 3;
    settings.characters.hidden = 4;
    settings.characters.feature_size = 2;
    settings.columns.size = 2;
    settings.lstm.hidden = 6;
    settings.language_model.least_count = 1;
    settings.attention.dense = settings.attention.dense.min(24);
    settings.attention.heads = settings.attention.heads.min(2);
    if description.starts_with("encoder") {
        settings.encoder.name = crate::repository("tests/fixtures/encoders/xlm-roberta");
    }
    words.for_each(|assignment| {
        settings
            .assign(&assignment.replace('@', &format!("{}/", FILES.path().display())))
            .unwrap()
    });
    settings
}

/// Every preset, and then the settings that no preset has.
pub fn descriptions() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|preset| preset.name).chain([
        "cabilstm attention.window=3 attention.dense=0 decoder.scheme=bioes",
        "cabilstm attention.dense=8 characters.scope=sentence",
        "cabilstm characters.feature=column features.window=3 features.columns=2",
        "cabilstm characters.feature=gazetteer features.gazetteers=@places",
        "lstm-crf columns.numbers=2 words.case_size=2 lstm.layers=2",
        "lm-lstm-crf characters.highway=false decoder.transitions=fixed",
        "lm-lstm-crf language_model.weight=0",
        "default lstm.layers=3",
        "encoder encoder.trained=1 lstm.layers=0 characters.encoder=none",
        "crf features.window=7 features.gazetteers=@places features.clusters=@paths",
        "default pretrained.words=@words pretrained.characters=@letters pretrained.char_lm=@lm",
        "lstm-cnn-crf pretrained.words=@words pretrained.characters=@letters pretrained.tune=false",
    ])
}

/// A model whose weights are all random, those that start at zero too.
pub fn random_model(settings: &Settings, corpus: &Corpus) -> Model {
    let model = Model::new(settings, corpus).unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    for tensor in model.weights().values() {
        let scale = 3.0 / (tensor.height().min(64) as f32).sqrt();
        tensor
            .upload(
                &(0..tensor.height() * tensor.columns())
                    .map(|_| scale * (random.f32() - 0.5))
                    .collect::<Vec<_>>(),
            )
            .unwrap();
    }
    model
}

/// The loss of one batch on the model's device, ready to run.
pub fn step(model: &Model, sentences: &[Sentence]) -> (Tape, Batch, Objective) {
    step_on(model, &Example::all(model, sentences))
}

pub fn step_on(model: &Model, examples: &[Example]) -> (Tape, Batch, Objective) {
    let mut tape = Tape::new(model.device(), Mode::Train);
    let mut batch = Batch::default();
    let mut objective = Objective::record(model, &mut tape, examples).unwrap();
    objective
        .fill(
            &mut batch,
            &examples.iter().collect::<Vec<_>>(),
            Noise::new(1, 1, &model.hiding(examples)),
        )
        .unwrap();
    (tape, batch, objective)
}
