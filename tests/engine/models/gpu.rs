//! What only a GPU has: its check at first use, its variants, its precisions and its limited
//! memory.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nishan::bench::{Workload, tune};
use nishan::device::{Batch, Gpu, Image, Precision, Variants};
use nishan::model::{SelfTest, Settings, check_gpu};
use nishan::train::{Job, Progress, train};
use nishan::{Corpus, Device, Existing, Model, Tagger};

use super::gradients::{assert_same, gradients};
use super::{corpus, random_model, settings};
use crate::devices::{HARNESS_IMAGE, assert_close, cpu, gpu};

pub fn card(device: &Device) -> &Gpu {
    let Device::Gpu(gpu) = device else {
        unreachable!()
    };
    gpu
}

fn run(
    settings: &Settings,
    data: &Corpus,
    device: &Device,
    out: &std::path::Path,
) -> (Model, Progress) {
    let stop = &AtomicBool::new(false);
    train(
        Job {
            settings,
            train: data,
            dev: &corpus(),
            out,
            existing: Existing::Resume,
            device,
            init: None,
            forget_types: false,
            stop,
        },
        |_| {},
    )
    .unwrap()
}

pub fn fresh(settings: &Settings, data: &Corpus, device: &Device) -> (Model, Progress) {
    run(settings, data, device, tempfile::tempdir().unwrap().path())
}

#[test]
fn a_sound_card_passes_its_check_and_wrong_results_do_not() {
    let device = gpu();
    let corpus = corpus();
    check_gpu(&device).unwrap();
    let model = random_model(&settings("cabilstm"), &corpus);
    let self_test = SelfTest::new(&model, &corpus.sentences).unwrap();
    for wrong in [0.5, f32::NAN] {
        model.weights()["dense.bias"].upload(&[wrong]).unwrap();
        assert!(
            self_test
                .check(&device)
                .unwrap_err()
                .to_string()
                .contains("disagree with the CPU")
        );
    }
}

#[test]
fn a_missing_card_or_image_is_an_error() {
    let _driver = gpu();
    assert!(
        Gpu::open(99, HARNESS_IMAGE)
            .err()
            .unwrap()
            .to_string()
            .contains("there is no GPU 99")
    );
    assert!(
        Gpu::open(
            0,
            Image {
                bytes: b"",
                toolkit: 0
            }
        )
        .err()
        .unwrap()
        .to_string()
        .contains("without CUDA kernels")
    );
}

#[test]
fn training_follows_the_cpu_and_resumes_exactly() {
    let device = gpu();
    let corpus = corpus();
    for description in ["default", "cabilstm", "lm-lstm-crf"] {
        let lasting = |epochs: usize| {
            settings(&format!(
                "{description} training.epochs={epochs} training.batch_sentences=2 training.least_batches=1"
            ))
        };
        let [(_, on_cpu), (whole, on_gpu)] =
            [&cpu(1), &*device].map(|device| fresh(&lasting(2), &corpus, device));
        let [expected, actual] = [on_cpu, on_gpu].map(|progress| {
            progress
                .epochs
                .iter()
                .map(|epoch| epoch.loss as f32)
                .collect::<Vec<_>>()
        });
        assert_close(&actual, &expected, 1e-3, description);

        // The second half starts with other variants, and must go back to those that the run
        // recorded.
        let out = tempfile::tempdir().unwrap();
        run(&lasting(1), &corpus, &device, out.path());
        let stepwise = Variants {
            chosen: [("lstm forward 2 x 6 f32".into(), 0)].into(),
            ..Variants::default()
        };
        let resumed = run(
            &lasting(2),
            &corpus,
            &Device::Gpu(card(&device).with_variants(stepwise).unwrap()),
            out.path(),
        )
        .0;
        assert!(
            resumed.to_bytes().unwrap() == whole.to_bytes().unwrap(),
            "{description}"
        );
    }
}

#[test]
fn low_precisions_are_close_or_refused() {
    let device = gpu();
    let corpus = corpus();
    for precision in [Precision::Tf32, Precision::Bf16] {
        let low = card(&device).with_variants(Variants {
            precision,
            ..Variants::default()
        });
        if !card(&device).card().has_tensor_cores() {
            assert!(low.err().unwrap().to_string().contains("no tensor cores"));
            continue;
        }
        let low = Device::Gpu(low.unwrap());
        check_gpu(&low).unwrap();
        let model = random_model(&settings("cabilstm words.size=37 lstm.hidden=17"), &corpus);
        let [actual, expected] =
            [&low, &cpu(1)].map(|device| gradients(&model.to(device).unwrap(), &corpus.sentences));
        assert_same(&actual, &expected, precision.tolerance(), precision.name());
        assert_close(&actual["loss"], &expected["loss"], 0.01, "the loss");
        assert_ne!(actual["lstm.0.weight"], expected["lstm.0.weight"]);
    }
}

#[test]
fn tuning_checks_and_times_every_variant() {
    let device = gpu();
    let corpus = corpus();
    let model = random_model(&settings("wbilstm-crf words.size=35"), &corpus);
    for precision in [Precision::F32, Precision::Bf16] {
        let Ok(gpu) = card(&device).with_variants(Variants {
            precision,
            ..Variants::default()
        }) else {
            continue;
        };
        let mut tried = Vec::new();
        let variants = tune(&gpu, &model, &corpus.sentences, Duration::ZERO, |trial| {
            tried.push((trial.site.to_owned(), trial.option))
        })
        .unwrap();
        for (site, option) in [
            ("gemm nn rows x 35 x 48", 128),
            ("gemm tn 35 x rows x 48", 64),
            ("lstm backward 2 x 6", 0),
        ] {
            let site = format!("{site} {}", precision.name());
            assert!(
                variants.chosen.contains_key(&site) && tried.contains(&(site, option)),
                "{tried:?}"
            );
        }
    }
}

#[test]
fn a_batch_that_does_not_fit_is_split() {
    let device = gpu();
    let mut data = corpus();
    data.sentences = data.sentences.iter().cycle().take(32).cloned().collect();
    // The wide table makes tokens take more memory than all else, at little arithmetic.
    let settings = settings(
        "lm-lstm-crf words.size=2000 lstm.hidden=1 features.window=1 training.epochs=2 training.batch_sentences=32",
    );
    let (expected, progress) = fresh(&settings, &data, &cpu(1));
    let gpu = card(&device);
    let partial_sums = 2 * 2 * gpu.card().multiprocessors * 128 * 128;
    let fixed = 4 * ((1 << 20) + 4 * expected.parameters() + partial_sums);
    let softmax = 2 * 4 * 4096 * 16;
    gpu.allow(gpu.allocated() + fixed + softmax + (1 << 20));
    let (split, split_progress) = fresh(&settings, &data, &device);
    let tags = Tagger::new(&split).unwrap().tag(&data.sentences);
    gpu.allow(gpu.allocated() + 1000);
    let refusal = expected.to(&device).err().unwrap().to_string();
    gpu.allow(usize::MAX);

    assert!(split_progress.steps == progress.steps && split_progress.split_steps == progress.steps);
    assert_eq!(
        tags.unwrap(),
        Tagger::new(&expected)
            .unwrap()
            .tag(&data.sentences)
            .unwrap()
    );
    for (name, tensor) in split.weights().iter() {
        let [actual, expected] = [tensor, &expected.weights()[name]]
            .map(|tensor| tensor.download(&Batch::default()).unwrap());
        assert_close(&actual, &expected, 1e-4, name);
    }
    assert!(refusal.contains("out of memory"), "{refusal}");
}

#[test]
fn a_benchmark_counts_its_arithmetic() {
    let peak = nishan::device::Peak {
        flops_per_s: 1e3,
        bytes_per_s: 1e12,
    };
    let timing = Workload::Linear {
        rows: 3,
        inputs: 5,
        outputs: 7,
    }
    .prepare(&gpu())
    .unwrap()
    .time(peak, Duration::ZERO)
    .unwrap();
    assert_eq!((timing.flops, timing.floor_seconds), (630.0, 0.63));
}
