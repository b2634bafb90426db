//! What is asked of the driver, and what its failures look like. Only the host harness can show
//! these.

use std::ffi::{c_char, c_int, c_long};
use std::time::Duration;

use nishan::bench::{Outcome, tune};
use nishan::device::{Gpu, Image, Precision, Variants};
use nishan::model::check_gpu;
use nishan::serve::{Limits, serve};
use nishan::{Corpus, Device, Pipeline};
use serde_json::Value;

use super::gpu::{card, fresh};
use super::{corpus, random_model, settings};
use crate::devices::{HARNESS_IMAGE, Override, gpu, harness_value, has_card};

#[test]
fn kernels_from_a_newer_toolkit_than_the_driver_are_refused_by_name() {
    if has_card() {
        return;
    }
    let _device = gpu();
    let _driver = Override::<c_int>::new("harness_driver_version", 12_040);
    let refusal = Gpu::open(
        0,
        Image {
            toolkit: 13_020,
            ..HARNESS_IMAGE
        },
    )
    .err()
    .unwrap()
    .to_string();
    assert!(
        refusal.contains("nvcc 13.2") && refusal.contains("CUDA 12.4") && refusal.contains("help:"),
        "{refusal}"
    );
    assert!(
        Gpu::open(
            0,
            Image {
                toolkit: 12_090,
                ..HARNESS_IMAGE
            }
        )
        .is_ok()
    );
}

#[test]
fn a_build_for_older_cards_runs_in_f32_and_says_why_not_in_bf16() {
    if has_card() {
        return;
    }
    let _device = gpu();
    let _kernels = Override::<c_int>::new("harness_has_tensor_kernels", 0);
    let gpu = Gpu::open(0, HARNESS_IMAGE).unwrap();
    let low = gpu.with_variants(Variants {
        precision: Precision::Bf16,
        ..Variants::default()
    });
    assert!(low.err().unwrap().to_string().contains("NISHAN_CUDA_ARCHS"));
    check_gpu(&Device::Gpu(gpu)).unwrap();
}

#[test]
fn a_forked_process_is_told_to_spawn() {
    let device = gpu();
    // SAFETY: the child only formats an error, which takes no lock but the allocator's, and leaves
    // at once.
    let status = unsafe {
        let child = libc::fork();
        if child == 0 {
            let is_told = device
                .synchronize()
                .is_err_and(|error| error.to_string().contains("spawn"));
            libc::_exit(c_int::from(!is_told));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status
    };
    assert_eq!(status, 0);
    device.synchronize().unwrap();
}

#[test]
fn a_server_whose_card_has_failed_is_not_healthy() {
    const ILLEGAL_ADDRESS: c_int = 700;
    if has_card() {
        return;
    }
    let device = gpu();
    let model = random_model(&settings("default"), &corpus())
        .to(&device)
        .unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let address = listener.local_addr().unwrap();
    let limits = Limits {
        body_bytes: 1000,
        queue: 4,
        idle: Duration::from_secs(30),
    };
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server = serve(
        listener,
        Pipeline::new(&model).unwrap(),
        limits,
        async { _ = stopped.await },
        |_| {},
    );
    let serving = std::thread::spawn(move || runtime.block_on(server).unwrap());

    let agent: ureq::Agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .build()
        .into();
    let tag = || {
        agent
            .post(format!("http://{address}/tag"))
            .send(r#"{"text": "to Bhit"}"#)
            .unwrap()
            .status()
            .as_u16()
    };
    let health = || {
        let mut response = agent
            .get(format!("http://{address}/health"))
            .call()
            .unwrap();
        let body: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        (response.status().as_u16(), body)
    };
    assert_eq!((tag(), health().0), (200, 200));
    let _failure = Override::new("harness_failure", ILLEGAL_ADDRESS);
    assert_eq!(tag(), 500);
    let (status, body) = health();
    assert_eq!((status, &body["status"]), (500, &"failed".into()));
    assert!(
        body["error"].as_str().unwrap().contains("ILLEGAL_ADDRESS"),
        "{body}"
    );
    drop(stop);
    serving.join().unwrap();
}

#[test]
fn tuning_goes_on_past_a_wrong_variant() {
    if has_card() {
        return;
    }
    let device = gpu();
    let corpus = corpus();
    let _broken =
        Override::<*const c_char>::new("harness_broken_kernel", c"gemm_nn_f32_128".as_ptr());
    let model = random_model(&settings("wbilstm-crf words.size=35"), &corpus);
    let mut wrong = Vec::new();
    let mut last = String::new();
    let variants = tune(
        card(&device),
        &model,
        &corpus.sentences,
        Duration::ZERO,
        |trial| {
            if let Outcome::Wrong(_) = trial.outcome {
                wrong.push((trial.site.to_owned(), trial.option));
            }
            last = trial.site.to_owned();
        },
    )
    .unwrap();
    assert!(
        wrong.contains(&("gemm nn rows x 35 x 48 f32".into(), 128)),
        "{wrong:?}"
    );
    for (site, option) in &wrong {
        assert!(
            site.starts_with("gemm nn")
                && *option == 128
                && variants.chosen[site] != 128
                && *site != last
        );
    }
}

#[test]
fn later_epochs_capture_nothing_and_move_few_bytes() {
    if has_card() {
        return;
    }
    let device = gpu();
    let mut data = corpus();
    data.sentences = data.sentences.iter().cycle().take(12).cloned().collect();
    let counters =
        ["captures", "allocations", "downloaded_bytes"].map(|name| format!("harness_{name}"));
    let counts = |epochs: usize, data: &Corpus| {
        let settings = settings(&format!(
            "default words.size=500 training.epochs={epochs} training.patience=0 training.swap_mentions=0.5"
        ));
        let before = counters
            .each_ref()
            .map(|name| harness_value::<c_long>(name));
        let (model, _) = fresh(&settings, data, &device);
        let after = counters
            .each_ref()
            .map(|name| harness_value::<c_long>(name));
        (
            [0, 1, 2].map(|counter| after[counter] - before[counter]),
            4 * model.parameters() as c_long,
        )
    };
    let ([captures, allocations, downloaded], model_bytes) = counts(1, &data);
    let (longer, _) = counts(4, &data);
    assert_eq!(longer[..2], [captures, allocations]);
    assert!(
        longer[2] - downloaded <= 3 * 6 * model_bytes,
        "{longer:?} against a model of {model_bytes}"
    );
}

#[test]
fn a_small_batch_uploads_its_own_bytes_after_a_large_one() {
    if has_card() {
        return;
    }
    let device = gpu();
    let corpus = corpus();
    let model = random_model(&settings("default"), &corpus)
        .to(&device)
        .unwrap();
    let (mut tape, small, _objective) = super::step(&model, &corpus.sentences[..1]);
    let large: Vec<_> = corpus.sentences.iter().cycle().take(40).cloned().collect();
    let large = super::step(&model, &large).1;
    let [first, _, last] = [&small, &large, &small].map(|batch| {
        let before = harness_value::<c_long>("harness_uploaded_bytes");
        tape.run(batch).unwrap();
        harness_value::<c_long>("harness_uploaded_bytes") - before
    });
    assert!(first > 0 && last == first, "{first} bytes, and then {last}");
}
