//! Fine-tuning on a new type alone changes no score of the old ones.

use std::sync::atomic::AtomicBool;

use nishan::corpus::Sentence;
use nishan::model::Calibration;
use nishan::train::{Job, train};
use nishan::{Corpus, Device, Existing, Model, Tagger};

use super::{corpus, descriptions, random_model, settings};
use crate::devices::{assert_close, cpu, gpu};

fn check(description: &str, device: &Device) {
    let mut settings = settings(description);
    let corpus = corpus();
    settings.training.epochs = 2;
    let calibration = Calibration {
        outside_penalty: 1.5,
        temperature: 2.0,
    };
    let old = random_model(&settings, &corpus).calibrated(calibration);
    let columns = [(2, &["Np".to_owned(), "N".to_owned()][..])];
    let data = Corpus::from_sentences(vec![
        Sentence::with_columns(
            ["Eid", "day"],
            ["B-EVENT", "O"],
            &columns
        );
        2
    ]);
    let out = tempfile::tempdir().unwrap();
    let stop = &AtomicBool::new(false);
    let job = Job {
        settings: &settings,
        train: &data,
        dev: &data,
        out: out.path(),
        existing: Existing::Refuse,
        device,
        init: Some(&old),
        forget_types: false,
        stop,
    };
    let new = train(job, |_| {}).unwrap().0.to(&cpu(1)).unwrap();
    let old_scores = |model: &Model| {
        let scored = Tagger::new(model)
            .unwrap()
            .score(&corpus.sentences)
            .unwrap();
        let rows = scored
            .iter()
            .flat_map(|scored| scored.emissions.chunks(model.tags().len()));
        rows.flat_map(|row| row[..old.tags().len()].to_vec())
            .collect::<Vec<_>>()
    };
    assert_close(&old_scores(&new), &old_scores(&old), 1e-5, description);
    assert!(new.calibration() == calibration && new.tags().len() > old.tags().len());
}

#[test]
fn on_the_cpu() {
    descriptions().for_each(|description| check(description, &cpu(1)));
}

#[test]
#[cfg(target_os = "linux")]
fn on_a_gpu() {
    check("default", &gpu());
}
