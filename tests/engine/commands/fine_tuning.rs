//! `train --init`.

use super::{Folder, SMALL, json_lines};

const DAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
const FRAMES: [&str; 4] = [
    "The shop is shut on * .",
    "We will meet again on * .",
    "By * the work was done .",
    "She called me last * .",
];

/// Sentences that label `*` as each of `words`, and nothing else.
fn labelled(frames: &[&str], words: &[&str], kind: &str) -> String {
    let sentence = |frame: &str, word: &str| {
        let row = |token| {
            if token == "*" {
                format!("{word}\tB-{kind}\n")
            } else {
                format!("{token}\tO\n")
            }
        };
        frame.split(' ').map(row).collect::<String>() + "\n"
    };
    frames
        .iter()
        .flat_map(|frame| words.iter().map(move |word| sentence(frame, word)))
        .collect()
}

/// The model's F1 on the test set, over the given types.
fn f1(folder: &Folder, model: &str, kinds: &[&str]) -> f64 {
    let report = json_lines(
        &folder
            .succeed(&format!("eval --gold test.conll --model {model} --json"))
            .0,
    )
    .remove(0);
    let types = report["types"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|kind| kinds.contains(&kind["name"].as_str().unwrap()));
    let sum = |key: &str| {
        types
            .clone()
            .map(|kind| kind[key].as_f64().unwrap())
            .sum::<f64>()
    };
    200.0 * sum("correct") / (sum("gold") + sum("predicted"))
}

#[test]
fn types_that_the_new_data_never_labels_are_kept() {
    let folder = Folder::new();
    folder.write("days.conll", labelled(&FRAMES, &DAYS, "DATE"));
    let people = [
        "Zubair", "Oksana", "Tendai", "Bilal", "Marta", "Kwame", "Lars",
    ];
    let frames = [
        "I spoke to * today .",
        "* will not come .",
        "We met * there .",
        "It belongs to * .",
        "Ask * now .",
    ];
    folder.write("people.conll", labelled(&frames, &people, "PER"));
    let goods = [
        "Corolla", "Kindle", "Xbox", "Linux", "Fanta", "Walkman", "Pixel",
    ];
    let frames = [
        "I bought a new * today .",
        "* sells well .",
        "We switched to * .",
        "It runs on * .",
        "Ask about * .",
    ];
    folder.write("goods.conll", labelled(&frames, &goods, "GOOD"));
    for (old, options) in [("neural", "--epochs 8"), ("crf", "--preset crf")] {
        folder.succeed(&format!(
            "train --train train.conll --dev dev.conll --threads 1 {options} --out {old}"
        ));
        for (data, kept, text, expected) in [
            (
                "days.conll",
                &["LOC", "ORG", "PER"][..],
                "The bank is shut on Friday.",
                "[Friday DATE]",
            ),
            (
                "days.conll --dev dev.conll",
                &["LOC", "ORG", "PER"],
                "The bank is shut on Friday.",
                "[Friday DATE]",
            ),
            (
                "goods.conll",
                &["LOC", "ORG", "PER"],
                "We switched to Linux.",
                "[Linux GOOD]",
            ),
            (
                "people.conll",
                &["LOC", "ORG", "PER"],
                "I wrote to Tendai today.",
                "[Tendai PER]",
            ),
        ] {
            folder.succeed(&format!(
                "train --train {data} --init {old} --epochs 25 --threads 1 --out new --overwrite"
            ));
            let before = f1(&folder, old, kept);
            let after = f1(&folder, "new", kept);
            assert!(
                before > 65.0 && after > before - 2.0,
                "{old} on {data}: {before} to {after}"
            );
            assert!(
                folder
                    .pipe("tag --model new --output text", text)
                    .0
                    .contains(expected),
                "{old} on {data}"
            );
        }
    }
    folder.succeed(
        "train --train days.conll --init neural --forget-types --threads 1 --out forgetful",
    );
    assert!(f1(&folder, "forgetful", &["LOC", "ORG", "PER"]) < 50.0);
}

#[test]
fn the_old_model_supplies_a_type_that_the_data_mentions_often() {
    let folder = Folder::new();
    let without_places = folder
        .text("train.conll")
        .replace("B-LOC", "O")
        .replace("I-LOC", "O");
    folder.write("without-places.conll", without_places);
    folder.succeed("train --train train.conll --dev dev.conll --threads 1 --epochs 8 --out old");
    let stderr = folder
        .succeed("train --train without-places.conll --init old --threads 1 --epochs 3 --out new")
        .1;
    assert!(
        stderr.contains("never labels LOC, so the --init model supplies"),
        "{stderr}"
    );
    let before = f1(&folder, "old", &["LOC"]);
    let after = f1(&folder, "new", &["LOC"]);
    assert!(before > 65.0 && after > before - 2.0, "{before} to {after}");
}

#[test]
fn a_run_that_keeps_types_resumes_to_the_same_bytes_from_the_same_model() {
    let folder = Folder::new();
    folder.write(
        "days.conll",
        labelled(&FRAMES, &DAYS, "DATE") + &labelled(&["in * now"], &["Rome", "Hanoi"], "LOC"),
    );
    for options in [
        "--set lstm.hidden=8 --set characters.hidden=8",
        "--preset crf",
    ] {
        folder.succeed(&format!(
            "train --train dev.conll {options} --epochs 3 --out old --overwrite"
        ));
        folder.succeed(&format!(
            "train --train dev.conll {options} --epochs 3 --seed 2 --out other --overwrite"
        ));
        let train = "train --train days.conll --threads 1";
        folder.succeed(&format!(
            "{train} --init old --epochs 9 --out whole --overwrite"
        ));
        folder.succeed(&format!(
            "{train} --init old --epochs 4 --out broken --overwrite"
        ));
        folder.refuse(
            &format!("{train} --epochs 9 --out broken --resume"),
            "the same --init model",
        );
        folder.refuse(
            &format!("{train} --init other --epochs 9 --out broken --resume"),
            "the same --init model",
        );
        folder.succeed(&format!(
            "{train} --init old --epochs 9 --out broken --resume"
        ));
        assert!(
            folder.bytes("broken/model.safetensors") == folder.bytes("whole/model.safetensors"),
            "{options}"
        );
    }
}

#[test]
fn fine_tuning_adds_words_and_labels() {
    let folder = Folder::new();
    folder.succeed("train --train train.conll --preset crf --epochs 30 --out first");
    folder.write(
        "more.conll",
        "They\tO\nkept\tO\nNowruz\tB-EVENT\n.\tO\n\n".repeat(4),
    );
    let stderr = folder.succeed("train --train more.conll --init first --set training.l1=0 --set training.l2=0.001 --epochs 20 --out second").1;
    assert!(stderr.contains("a tenth of the training data"));
    assert!(
        folder
            .pipe("tag --model second --output text", "They kept Nowruz.")
            .0
            .contains("[Nowruz EVENT]")
    );
    folder.refuse(
        "train --train more.conll --init first --set features.window=3 --out third",
        "has features.window = 5, not 3",
    );
}

#[test]
fn fine_tuning_refuses_data_without_a_label() {
    let folder = Folder::new();
    folder.write("unlabelled.conll", "Ali\t_\nleft\t_\n\nWe\t_\nran\t_\n");
    for options in [SMALL, "--train train.conll --preset crf"] {
        folder.succeed(&format!(
            "train {options} --epochs 1 --out first --overwrite"
        ));
        folder.refuse(
            "train --train unlabelled.conll --init first --out second",
            "no entities or tags to learn",
        );
        folder.refuse(
            "train --train unlabelled.conll --dev dev.conll --init first --out second",
            "help: ",
        );
    }
}
