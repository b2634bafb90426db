//! The files under `tests/fixtures/format-N` were written by the first release of that format, and
//! must never be made again. `tagged.jsonl` and `resumed.json` hold the tags and the further losses
//! that format 1's release got from them. The folder `encoder` has its own `tagged.jsonl`.

use std::fs;

use approx::assert_relative_eq;
use serde_json::Value;

use super::{Folder, json_lines};
use crate::repository;

const TRAIN: &str = "train --train data.conll --dev data.conll --threads 1";

/// The files of format 1, and over them those of `format`.
fn folder_of(format: &str) -> Folder {
    let folder = Folder::new();
    for stored in ["format-1", format].map(|name| repository("tests/fixtures").join(name)) {
        for entry in walkdir::WalkDir::new(&stored)
            .into_iter()
            .map(Result::unwrap)
        {
            let copy = folder
                .0
                .path()
                .join(entry.path().strip_prefix(&stored).unwrap());
            match entry.file_type().is_dir() {
                true => fs::create_dir_all(copy).unwrap(),
                false => fs::write(copy, fs::read(entry.path()).unwrap()).unwrap(),
            }
        }
    }
    folder
}

/// `tolerance` is on the ratio of each sentence's probabilities.
fn assert_tags_as(folder: &Folder, model: &str, expected: &[Value], tolerance: f64) {
    let command = format!("tag --model {model} data.conll --output jsonl");
    let actual = json_lines(&folder.succeed(&command).0);
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in actual.iter().zip(expected) {
        assert_eq!(actual["tags"], expected["tags"]);
        let ratio =
            actual["probability"].as_f64().unwrap() / expected["probability"].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < tolerance, "{model}: {ratio}");
    }
}

#[test]
fn stored_models_open_whole() {
    for format in ["format-1", "format-2"] {
        let folder = folder_of(format);
        let stderr = folder.succeed(&format!("{TRAIN} --out run --resume")).1;
        assert!(stderr.contains("resuming after 20 epochs"), "{stderr}");
        let expected = json_lines(&folder.text("tagged.jsonl"));
        for (model, tolerance) in [("run", 1e-3), ("small.safetensors", 0.05)] {
            assert_tags_as(&folder, model, &expected, tolerance);
        }
        folder.succeed(&format!(
            "{TRAIN} --out other --epochs 1 --set pretrained.char_lm=text.lm"
        ));
    }
}

#[test]
fn stored_checkpoints_go_on_as_they_would_have() {
    for format in ["format-1", "format-2"] {
        let folder = folder_of(format);
        let expected = json_lines(&folder.text("resumed.json")).remove(0);
        for (run, epochs) in [("run", 23), ("crf", 7)] {
            folder.succeed(&format!("{TRAIN} --out {run} --resume --epochs {epochs}"));
            let log = json_lines(&folder.text(&format!("{run}/log.jsonl")));
            assert_eq!(log.len(), epochs);
            for (epoch, loss) in log[epochs - 3..]
                .iter()
                .zip(expected[run].as_array().unwrap())
            {
                assert_relative_eq!(
                    epoch["loss"].as_f64().unwrap(),
                    loss.as_f64().unwrap(),
                    max_relative = 1e-4
                );
            }
        }
    }
}

#[test]
fn a_stored_encoder_opens_whole() {
    let folder = folder_of("format-2");
    folder.succeed(&format!("{TRAIN} --out encoder --resume"));
    let expected = json_lines(&folder.text("encoder/tagged.jsonl"));
    for (model, tolerance) in [("encoder", 1e-3), ("encoder/small.safetensors", 0.1)] {
        assert_tags_as(&folder, model, &expected, tolerance);
    }
}

#[test]
fn a_model_of_format_1_is_saved_again_without_its_words() {
    let folder = folder_of("format-1");
    let has_word = |name: &str| memchr::memmem::find(&folder.bytes(name), b"apprentices").is_some();
    assert!(has_word("run/checkpoint.safetensors"));
    folder.succeed(&format!("{TRAIN} --out run --resume"));
    assert!(!has_word("run/model.safetensors") && !has_word("run/checkpoint.safetensors"));
}
