use std::collections::BTreeMap;

use nishan::corpus::{Sentence, Target};
use nishan::device::Batch;
use nishan::model::Example;
use nishan::{Corpus, Device, Model, ReadOptions};
use safetensors::SafeTensors;

use super::{corpus, descriptions, random_model, settings, step, step_on};
use crate::devices::{assert_close, cpu, on_every_device};
use crate::ops::check_gradients;
use crate::repository;

/// The loss, and each weight's gradient with all of its rows.
pub fn gradients(model: &Model, sentences: &[Sentence]) -> BTreeMap<String, Vec<f32>> {
    let (mut tape, batch, objective) = step(model, sentences);
    tape.run(&batch).unwrap();
    let mut results =
        BTreeMap::from([("loss".to_owned(), objective.loss.download(&batch).unwrap())]);
    for (name, tensor) in model.weights().iter() {
        let Some(var) = tape.trainable().iter().find(|var| var.value.is(tensor)) else {
            continue;
        };
        let mut whole = vec![0.0; tensor.height() * tensor.columns()];
        for (row, values) in var
            .upstream()
            .download(&batch)
            .unwrap()
            .chunks(tensor.columns())
            .enumerate()
        {
            let row = var
                .touched()
                .map_or(row, |touched| batch.get(touched.ids)[row] as usize);
            whole[row * values.len()..][..values.len()].copy_from_slice(values);
        }
        results.insert(name.clone(), whole);
    }
    results
}

pub fn assert_same(
    actual: &BTreeMap<String, Vec<f32>>,
    expected: &BTreeMap<String, Vec<f32>>,
    tolerance: f32,
    what: &str,
) {
    assert!(
        actual.keys().eq(expected.keys()),
        "{what}: {:?}",
        actual.keys()
    );
    actual.iter().for_each(|(name, values)| {
        assert_close(
            values,
            &expected[name],
            tolerance,
            &format!("{what}: {name}"),
        )
    });
}

#[test]
fn every_model_agrees_with_finite_differences() {
    let corpus = corpus();
    for description in descriptions() {
        println!("{description}");
        let model = random_model(&settings(description), &corpus)
            .to(&Device::Reference)
            .unwrap();
        let (mut tape, batch, objective) = step(&model, &corpus.sentences);
        let frozen = usize::from(description.contains("tune=false"));
        assert_eq!(
            tape.trainable().len() + frozen,
            model.weights().len(),
            "every weight is trained"
        );
        check_gradients(&mut tape, &batch, &objective.loss);
    }
}

#[test]
fn every_model_agrees_with_the_reference_on_every_device() {
    let corpus = corpus();
    for description in descriptions() {
        let model = random_model(&settings(description), &corpus);
        let expected = gradients(&model.to(&Device::Reference).unwrap(), &corpus.sentences);
        // Contextual embeddings are rounded to half precision, and a last bit may tip that.
        let tolerance = if model.has_char_lm() { 2e-3 } else { 1e-4 };
        on_every_device(|device| {
            let actual = gradients(&model.to(device).unwrap(), &corpus.sentences);
            assert_same(
                &actual,
                &expected,
                tolerance,
                &format!("{description} on the {}", device.name()),
            );
        });
    }
}

/// The loss is `-log Σ P(tag) × weight[tag]`, and hard targets give each `P(tag)`.
#[test]
fn a_soft_target_weighs_the_probabilities_of_its_tags() {
    let corpus = corpus();
    let model = random_model(&settings("crf"), &corpus);
    on_every_device(|device| {
        let model = model.to(device).unwrap();
        let probability = |target: Target| {
            let mut examples = Example::all(&model, &corpus.sentences[1..2]);
            examples[0].tags = vec![target];
            let (mut tape, batch, objective) = step_on(&model, &examples);
            tape.run(&batch).unwrap();
            (-objective.loss.download(&batch).unwrap()[0]).exp()
        };
        let mut weights = vec![0.0; model.tags().len()];
        weights[..2].copy_from_slice(&[0.25, 0.75]);
        let expected = 0.25 * probability(Target::Tag(0)) + 0.75 * probability(Target::Tag(1));
        assert_close(
            &[probability(Target::Soft(weights.into()))],
            &[expected],
            1e-5,
            &device.name(),
        );
    });
}

/// `tools/make_torch_fixture.py` computed the gradients.
#[test]
fn cabilstm_agrees_with_pytorch() {
    let path = |name: &str| repository("tests/fixtures/torch").join(name);
    let mut expected: BTreeMap<String, Vec<f32>> =
        serde_json::from_slice(&std::fs::read(path("gradients.json")).unwrap()).unwrap();
    // The file has format 1, whose tables are sorted as it opens. Each row is known by its weights.
    let file = std::fs::read(path("model.safetensors")).unwrap();
    let model = Model::from_bytes(&file, &cpu(1)).unwrap();
    let file = SafeTensors::deserialize(&file).unwrap();
    for name in ["words.table", "characters.table"] {
        let table = &model.weights()[name];
        let stored = file.tensor(name).unwrap();
        let size = table.columns();
        let stored = bytemuck::pod_collect_to_vec::<u8, f32>(stored.data());
        let gradients = |row: &[f32]| {
            let place = stored
                .chunks(size)
                .position(|stored| stored == row)
                .unwrap();
            expected[name][place * size..][..size].to_vec()
        };
        let sorted = table
            .read(&Batch::default())
            .chunks(size)
            .flat_map(gradients)
            .collect();
        expected.insert(name.into(), sorted);
    }
    let sentences = Corpus::read(&[path("batch.conll")], &ReadOptions::default())
        .unwrap()
        .sentences;
    let check = |device: &Device| {
        let model = Model::load(&path("model.safetensors"), device).unwrap();
        assert_same(
            &gradients(&model, &sentences),
            &expected,
            1e-4,
            &device.name(),
        );
    };
    check(&Device::Reference);
    on_every_device(check);
}
