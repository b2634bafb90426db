//! Pretrained transformers against what `transformers` computes. `tools/check_encoders.py` made the
//! tiny models and their results.

use std::fs;
use std::path::{Path, PathBuf};

use nishan::corpus::Sentence;
use nishan::device::{Batch, Device};
use nishan::model::{Example, Noise, Objective, Preset};
use nishan::tape::{Mode, Tape};
use nishan::{Corpus, Model, ReadOptions, Tagger, ops};
use safetensors::SafeTensors;

use crate::devices::{assert_close, cpu, on_every_device};
use crate::repository;

const FAMILIES: [&str; 4] = ["bert", "roberta", "xlm-roberta", "distilbert"];
const TOLERANCE: f32 = 1e-4;

fn fixture(name: &str) -> PathBuf {
    repository("tests/fixtures/encoders").join(name)
}

fn sentences() -> Corpus {
    Corpus::read(&[fixture("sentences.conll")], &ReadOptions::default()).unwrap()
}

fn expected(file: &[u8], name: &str) -> Vec<f32> {
    let tensors = SafeTensors::deserialize(file).unwrap();
    bytemuck::pod_collect_to_vec(tensors.tensor(name).unwrap().data())
}

/// With all its layers, of which `trained` are trained, and no dropout or other layer.
fn model(folder: &Path, trained: Option<usize>) -> Model {
    let layers = nishan::hub::Repository::open(folder)
        .unwrap()
        .config
        .architecture
        .layers;
    let mut settings = Preset::for_encoders().settings();
    settings.encoder.name = folder.into();
    settings.encoder.layers = layers;
    settings.encoder.trained = trained.unwrap_or(layers);
    settings.encoder.dropout = 0.0;
    for assignment in [
        "lstm.dropout=0",
        "lstm.layers=0",
        "words.case_size=0",
        "characters.encoder=none",
    ] {
        settings.assign(assignment).unwrap();
    }
    let model = Model::new(&settings, &sentences()).unwrap();
    // The tagger's own loss then adds nothing to the encoder's gradients.
    let scoring = &model.weights()["emissions.weight"];
    scoring.upload(&vec![0.0; scoring.elements()]).unwrap();
    model
}

/// Returns the largest error of the states and of any gradient, each over its largest element.
fn compare(model: &Model, device: &Device, file: &[u8]) -> [f32; 2] {
    let model = model.to(device).unwrap();
    let corpus = sentences();
    let examples = Example::all(&model, &corpus.sentences);
    let mut tape = Tape::new(device, Mode::Train);
    let mut batch = Batch::default();
    let mut objective = Objective::record(&model, &mut tape, &examples).unwrap();
    let states = objective.states.clone().unwrap();
    let upstream = tape.layout.field(states.rows(), states.columns());
    batch.set_floats(upstream, expected(file, "upstream"));
    tape.keep(&states);
    ops::total(&mut tape, &states, upstream, &objective.loss);
    let examples: Vec<_> = examples.iter().collect();
    objective
        .fill(&mut batch, &examples, Noise::new(1, 1, &[]))
        .unwrap();
    tape.run(&batch).unwrap();

    let check = |actual: &[f32], expected: &[f32], name: &str| {
        assert_close(
            actual,
            expected,
            TOLERANCE,
            &format!("{}: {name}", device.name()),
        );
        let errors = actual
            .iter()
            .zip(expected)
            .map(|(one, other)| (one - other).abs());
        errors.fold(0.0, f32::max) / expected.iter().map(|one| one.abs()).fold(0.0, f32::max)
    };
    let of_states = check(
        &states.value.download(&batch).unwrap(),
        &expected(file, "states"),
        "states",
    );
    let mut of_gradients = Vec::new();
    for var in tape.trainable() {
        let name = &model.weights().owner(&var.value).unwrap().name;
        if name.starts_with("encoder.") {
            let actual = var.upstream().download(&batch).unwrap();
            let mut expected = expected(file, name);
            // Only the positions that the batch has are given a gradient.
            let unused = expected.split_off(actual.len());
            assert!(unused.iter().all(|&value| value == 0.0), "{name}");
            of_gradients.push(check(&actual, &expected, name));
        }
    }
    assert!(of_gradients.len() >= 12 * model.settings().encoder.trained);
    [of_states, of_gradients.into_iter().fold(0.0, f32::max)]
}

#[test]
fn each_family_has_the_states_and_gradients_of_transformers() {
    for family in FAMILIES {
        let file = fs::read(fixture(&format!("{family}.safetensors"))).unwrap();
        for trained in [None, Some(1)] {
            let model = model(&fixture(family), trained);
            compare(&model, &Device::Reference, &file);
            on_every_device(|device| _ = compare(&model, device, &file));
        }
    }
}

#[test]
#[ignore = "tools/check_encoders.py runs it"]
fn real_weights() {
    let variable = |name| PathBuf::from(std::env::var_os(name).unwrap());
    let file = fs::read(variable("NISHAN_EXPECTED")).unwrap();
    let [states, gradients] = compare(&model(&variable("NISHAN_ENCODER"), None), &cpu(2), &file);
    println!("largest relative errors: states {states:.1e}, gradients {gradients:.1e}");
}

fn emissions(model: &Model, sentences: &[Sentence]) -> Vec<f32> {
    let scored = Tagger::new(model).unwrap().score(sentences).unwrap();
    scored
        .into_iter()
        .flat_map(|scored| scored.emissions)
        .collect()
}

#[test]
fn an_imported_tagger_has_the_scores_of_transformers() {
    for family in FAMILIES {
        let file = fs::read(fixture(&format!("{family}.safetensors"))).unwrap();
        let model = Model::import(&fixture(family), &mut |_| {}).unwrap();
        let model = Model::from_bytes(&model.to_bytes().unwrap(), &cpu(1)).unwrap();
        assert_eq!(model.tags().kinds(), ["PER", "LOC", "ORG"]);
        on_every_device(|device| {
            let actual = emissions(&model.to(device).unwrap(), &sentences().sentences);
            assert_close(&actual, &expected(&file, "scores"), TOLERANCE, family);
        });
    }
}

#[test]
fn a_long_sentence_is_read_in_windows_that_overlap() {
    // A window has 62 pieces, and each of these words is one.
    let words: Vec<&str> = ["a", "e", "i", "o", "u", "s", "t"]
        .into_iter()
        .cycle()
        .take(100)
        .collect();
    let model = Model::import(&fixture("bert"), &mut |_| {}).unwrap();
    let tags = model.tags().len();
    let scores = |words: &[&str]| emissions(&model, &[Sentence::from_words(words.iter().copied())]);
    let whole = scores(&words);
    assert_eq!(whole[..54 * tags], scores(&words[..62])[..54 * tags]);
    assert_eq!(whole[54 * tags..], scores(&words[47..])[7 * tags..]);
}

#[test]
fn every_word_gets_scores_of_its_own() {
    let endless = "ab".repeat(5000);
    let words = [
        "\u{200b}", "Shah", "\u{fffd}", &endless, "[SEP]", "</s>", "Latif",
    ];
    for family in FAMILIES {
        let model = Model::import(&fixture(family), &mut |_| {}).unwrap();
        let scores = emissions(&model, &[Sentence::from_words(words)]);
        let rows: Vec<_> = scores.chunks(model.tags().len()).collect();
        assert_eq!(rows.len(), words.len());
        assert!(scores.iter().all(|score| score.is_finite()));
        assert!(rows.windows(2).all(|pair| pair[0] != pair[1]), "{family}");
    }
}
