use std::process::Command;

use nishan::model::{PRESETS, Settings};

use super::{Folder, SMALL, engine, json_lines};
use crate::repository;

#[test]
fn the_default_learns_the_sample_and_keeps_its_best_epoch() {
    let folder = Folder::new();
    let (report, _) = folder.succeed(
        "train --train train.conll --dev dev.conll --test test.conll --out run --epochs 8",
    );
    let log = json_lines(&folder.text("run/log.jsonl"));
    let best = log
        .iter()
        .map(|epoch| epoch["dev_f1"].as_f64().unwrap())
        .fold(0.0, f64::max);
    assert!(
        log.len() == 8 && best > 50.0 && log[7]["train_tokens_per_s"].as_f64() > Some(0.0),
        "{best}"
    );
    assert!(log[7]["loss"].as_f64() < log[0]["loss"].as_f64());
    assert_eq!(
        json_lines(&folder.succeed("eval --gold dev.conll --model run --json").0)[0]["f1"],
        best
    );

    folder.write(
        "predicted.conll",
        folder
            .succeed("tag --model run/model.safetensors test.conll")
            .0,
    );
    assert_eq!(
        folder
            .succeed("eval --gold test.conll --pred predicted.conll")
            .0,
        report
    );
    assert!(folder.text("run/curve.svg").contains("Training accuracy"));
}

#[test]
fn every_preset_trains_from_its_printed_settings() {
    let folder = Folder::new();
    let listed = folder.succeed("presets").0;
    assert!(
        listed
            .lines()
            .map(|line| line.split(' ').next().unwrap())
            .eq(PRESETS.iter().map(|preset| preset.name))
    );
    for preset in PRESETS {
        let name = preset.name;
        let printed = folder.succeed(&format!("presets {}", preset.name)).0;
        assert_eq!(
            toml::from_str::<Settings>(&printed).unwrap(),
            preset.settings()
        );
        folder.write("settings.toml", printed);
        let small = match name {
            "crf" => String::new(),
            "encoder" => format!(
                "--encoder {}",
                repository("tests/fixtures/encoders/bert").display()
            ),
            _ => "--set lstm.hidden=8 --set characters.hidden=8 --set words.size=8".into(),
        };
        folder.succeed(&format!(
            "train --train test.conll --dev dev.conll --config settings.toml {small} --epochs 1 --out {name}"
        ));
        assert!(
            !folder
                .succeed(&format!("tag --model {name} dev.conll"))
                .0
                .is_empty()
        );
    }
}

#[test]
fn the_settings_page_names_every_setting() {
    let page = std::fs::read_to_string(repository("docs/settings.md")).unwrap();
    for key in Settings::default()
        .entries()
        .into_iter()
        .map(|(key, _)| key)
        .chain(PRESETS.iter().map(|preset| preset.name.into()))
    {
        assert!(page.contains(&format!("`{key}`")), "{key}");
    }
}

#[test]
#[cfg(unix)]
fn a_broken_run_resumes_to_the_same_bytes() {
    let folder = Folder::new();
    let crf = "--train train.conll --dev dev.conll --preset crf --epochs 300";
    for options in [
        &format!("{SMALL} --epochs 5 --set training.swap_mentions=0.3"),
        crf,
    ] {
        folder.succeed(&format!("train {options} --out whole --overwrite"));
        for name in ["INT", "TERM", "KILL"] {
            folder
                .stop_after_first_epoch(&format!("train {options} --out broken --overwrite"), name);
            folder.succeed("eval --gold dev.conll --model broken");
            assert!(
                folder
                    .succeed(&format!("train {options} --out broken --resume"))
                    .1
                    .contains("resuming")
            );
            assert!(
                folder.bytes("broken/model.safetensors") == folder.bytes("whole/model.safetensors"),
                "{options} after {name}"
            );
        }
    }
}

#[test]
#[cfg(unix)]
fn a_full_disk_loses_nothing() {
    let folder = Folder::new();
    folder.succeed(&format!("train {SMALL} --epochs 3 --out whole"));
    folder.succeed(&format!("train {SMALL} --epochs 1 --out broken"));
    // Files may be no larger than this many blocks: too few for the model, and then enough for all
    // but the checkpoint.
    for blocks in [8, folder.bytes("whole/model.safetensors").len() / 512 + 8] {
        let script = format!(
            "trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" train {SMALL} --epochs 3 --out broken --resume"
        );
        let output = Command::new("sh")
            .current_dir(&folder.0)
            .arg("-c")
            .arg(script)
            .arg(engine())
            .output()
            .unwrap();
        assert!(
            output.status.code() == Some(1)
                && String::from_utf8_lossy(&output.stderr).contains("cannot write")
        );
        folder.succeed("eval --gold dev.conll --model broken");
    }
    folder.succeed(&format!("train {SMALL} --epochs 3 --out broken --resume"));
    assert!(folder.bytes("broken/model.safetensors") == folder.bytes("whole/model.safetensors"));
}

#[test]
fn another_run_is_never_replaced_unasked() {
    let folder = Folder::new();
    folder.succeed(&format!("train {SMALL} --epochs 1 --out run"));
    let model = folder.bytes("run/model.safetensors");
    folder.refuse(&format!("train {SMALL} --out run"), "already holds a run");
    folder.refuse(
        &format!("train {SMALL} --out run --resume --seed 2"),
        "it has training.seed = 1, not 2",
    );
    folder.refuse(
        "train --train test.conll --dev dev.conll --out run --resume",
        "data were different",
    );
    folder.refuse(
        "train --train missing.conll --out run --overwrite",
        "missing.conll",
    );
    assert!(folder.bytes("run/model.safetensors") == model);
    folder.succeed(&format!(
        "train {SMALL} --epochs 1 --out run --overwrite --seed 2"
    ));
    assert!(folder.bytes("run/model.safetensors") != model);
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run() {
    let options = "--preset lstm-crf --set training.learning_rate=1e38 --set training.clip=0";
    let folder = Folder::new();
    folder.refuse(
        &format!("train {SMALL} {options} --out run"),
        "stopped being finite in epoch 1",
    );
    assert!(!folder.path("run/model.safetensors").exists());
}

#[test]
fn a_dev_set_must_have_something_to_find() {
    let folder = Folder::new();
    let quiet = "We\tO\nran\tO\n\n";
    for dev in [quiet, "We\tO\nkept\tO\nEid\tB-EVENT\n"] {
        folder.write("empty.conll", dev);
        folder.refuse(
            "train --train test.conll --dev empty.conll --out refused",
            "the dev set has no entities",
        );
        assert!(!folder.path("refused/model.safetensors").exists());
    }
    let named = "in\tO\nSindh\tB-LOC\n\n";
    folder.write(
        "sparse.conll",
        named.repeat(2) + "on\tO\nEid\tB-EVENT\n\n" + &quiet.repeat(40),
    );
    for seed in 1..=5 {
        folder.succeed(&format!(
            "train --train sparse.conll --preset crf --seed {seed} --out run --overwrite"
        ));
        assert!(
            json_lines(&folder.text("run/log.jsonl"))
                .iter()
                .any(|epoch| epoch["dev_f1"].as_f64() > Some(60.0)),
            "{seed}"
        );
    }
    folder.write("single.conll", named.to_owned() + &quiet.repeat(40));
    folder.refuse(
        "train --train single.conll --out refused",
        "takes two sentences with the same entity type",
    );
}

#[test]
fn gold_labels_that_the_model_lacks_are_warned_of_once() {
    let folder = Folder::new();
    folder.write(
        "events.conll",
        "we\tO\nran\tB-EVENT\n\nEid\tB-EVENT\nin\tO\nRome\tB-loc\n",
    );
    for command in [
        "train --train dev.conll --test events.conll --preset crf --epochs 2 --out run",
        "eval --model run --gold events.conll",
        "suspects --model run events.conll",
    ] {
        let stderr = folder.succeed(command).1;
        assert_eq!(
            stderr
                .matches("warning: the model has no EVENT, so")
                .count(),
            1,
            "{command}: {stderr}"
        );
    }
    assert!(
        !folder
            .succeed("eval --model run --gold test.conll")
            .1
            .contains("warning")
    );
}

#[test]
fn mistakes_in_settings_are_named() {
    let folder = Folder::new();
    folder.write("typo.toml", "[lstm]\nhiden = 3\n");
    for (options, expected) in [
        ("--set lstm.hiden=3", "the nearest is lstm.hidden"),
        (
            "--set learning_rate=3",
            "the nearest is training.learning_rate",
        ),
        (
            "--config typo.toml",
            "typo.toml: there is no setting lstm.hiden",
        ),
        ("--preset cabilsm", "the nearest is cabilstm"),
        ("--set lstm.dropout=2", "must be from 0 to 0.99"),
        ("--set lstm.hidden=many", "lstm.hidden cannot be"),
        ("--set columns.numbers=3", "column 3"),
        (
            "--set lstm.hidden=4096 --set lstm.layers=8",
            "the limit is 1000000000",
        ),
        ("--gpu 99", "help: "),
    ] {
        folder.refuse(
            &format!("train --train train.conll --out run {options}"),
            expected,
        );
    }
    assert_eq!(folder.run("train --out run", "").status.code(), Some(2));
}
