//! `check`, `convert`, `split` and `eval`, as a user runs them.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::{engine, gzip, json, stderr, stdout};

const GOLD: &str = "Al\tB-PER\nran\tO\n\nto\tO\nHuế\tB-LOC\n\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn contents(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn check_reports_each_kind_of_finding() {
    let test = GOLD.repeat(3) + "Al\tO\nran\tO\n\nnew\tO\nAl\tI-PER\nRome\tB-LCO\nx\t-LOC\n";
    let folder = folder(&[("train", GOLD), ("test", &test)]);
    let report = json(engine(&folder, "check train test --json", ""));
    assert_eq!(
        ["sentences", "tokens", "entities", "duplicates"].map(|key| &report[key]),
        [8, 18, 8, 5]
    );
    for (finding, example) in [
        ("label_typos", "test:22: LCO (1) may be LOC (3)"),
        ("illegal_sequences", "test:22: new/O Al/I-PER Rome/B-LCO"),
        (
            "conflicting_duplicates",
            "test:19: Al/O, but Al/B-PER at test:1",
        ),
        ("broken_labels", "test:25: \"-LOC\""),
    ] {
        assert_eq!(report[finding], json!({"count": 1, "examples": [example]}));
    }
    let text = stdout(engine(&folder, "check train test", ""));
    assert!(
        text.contains(
            "against train: 7 shared sentences, 16.67% unknown words\n    labels that it lacks: LCO"
        ),
        "{text}"
    );
    engine(&folder, "check test --strict", "").code(1);
}

#[test]
fn folders_gzip_and_standard_input_are_read_in_order() {
    let folder = folder(&[
        ("in/b.txt", "b\tO\nx\tGPE\ny\tO"),
        ("in/README.md", "About it."),
        ("in/.hidden", "?"),
        ("in/empty", ""),
    ]);
    fs::write(folder.path().join("in/a.gz"), gzip(b"a B-X\n")).unwrap();
    assert_eq!(
        stdout(engine(&folder, "convert in -", "c\tO\n")),
        "a\tB-X\n\nb\tO\nx\t_\ny\tO\n\nc\tO\n\n"
    );
    assert!(
        stderr(engine(&folder, "check nowhere", "").code(1))
            .starts_with("error: nowhere: cannot read it")
    );
    assert!(
        stderr(engine(&folder, "convert - in", "c\tNOUN\n").code(1))
            .contains("the files before it have plain tags")
    );
}

#[test]
fn other_label_columns_are_named_and_can_be_picked() {
    let folder = folder(&[]);
    let nested = "word\touter\tlabel\tinner\nBank\tx\tB-ORG\tO\nHuế\tx\tI-ORG\tB-LOC\n";
    let said = stderr(engine(&folder, "check -", nested));
    assert!(
        said.contains("labels in column 3 (label)") && said.contains("--label-column 4 picks it"),
        "{said}"
    );
    assert_eq!(
        json(engine(
            &folder,
            "check - --json --label-column Inner",
            nested
        ))["types"],
        json!({"LOC": 1})
    );
}

#[test]
fn convert_follows_the_output_name_and_overwrites_nothing_unasked() {
    let folder = folder(&[("gold", GOLD)]);
    engine(
        &folder,
        "convert gold --out gold.csv.gz --to-scheme BIOES",
        "",
    )
    .success();
    assert!(
        stdout(engine(&folder, "convert gold.csv.gz", ""))
            .contains("sentence_id,word,label\n1,Al,S-PER\n")
    );
    assert_eq!(
        stdout(engine(
            &folder,
            "convert gold.csv.gz --to columns --to-scheme bio",
            ""
        )),
        GOLD
    );

    assert!(
        stderr(engine(&folder, "convert gold --out gold.csv.gz", "").code(1))
            .contains("already exists")
    );
    engine(&folder, "convert gold --out gold.csv.gz --force", "").success();
    assert!(
        stderr(engine(&folder, "convert gold --out ./gold --to csv --force", "").code(1))
            .contains("one of the inputs")
    );
    assert_eq!(contents(&folder, "gold"), GOLD);
    assert!(
        stderr(engine(
            &folder,
            "convert - --to-scheme io",
            "a B-X\nb B-X\n"
        ))
        .contains("entities merge: 1")
    );
}

fn numbered(range: std::ops::Range<usize>) -> String {
    range.map(|i| format!("# id = {i}\nw{i}\tO\n\n")).collect()
}

#[test]
fn split_in_order_keeps_headers_and_comments() {
    let folder = folder(&[("all", &format!("word\ttag\n{}", numbered(0..20)))]);
    engine(&folder, "split all --out parts --in-order --test 20%", "").success();
    for (part, range) in [("train", 0..14), ("dev", 14..16), ("test", 16..20)] {
        assert_eq!(
            contents(&folder, &format!("parts/{part}.conll")),
            format!("word\ttag\n{}", numbered(range))
        );
    }
    engine(&folder, "split all --out parts", "").code(1);
    engine(&folder, "split all --out other --dev 10", "").code(2);
}

#[test]
fn a_split_leaves_nothing_of_an_earlier_one() {
    let folder = folder(&[("all", &numbered(0..30)), ("parts/fold-5/notes", "mine")]);
    let split = |options: &str| {
        engine(&folder, &format!("split all --out parts {options}"), "").success();
        let root = folder.path().join("parts");
        let entries = walkdir::WalkDir::new(&root)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap);
        let name = |entry: walkdir::DirEntry| {
            entry
                .path()
                .strip_prefix(&root)
                .unwrap()
                .display()
                .to_string()
        };
        entries
            .map(name)
            .collect::<Vec<_>>()
            .join(" ")
            .replace(".conll", "")
    };
    split("--force");
    assert_eq!(split("--test 0 --force"), "dev fold-5 fold-5/notes train");
    assert!(
        stderr(engine(&folder, "split all --out parts --folds 5", "").code(1))
            .contains("from an earlier split")
    );
    split("--folds 5 --force");
    assert_eq!(
        split("--folds 2 --dev 0 --force"),
        "fold-1 fold-1/test fold-1/train fold-2 fold-2/test fold-2/train fold-5 fold-5/notes"
    );
    split("--to csv --force");
    assert_eq!(
        split("--test 0 --dev 0 --force"),
        "fold-5 fold-5/notes train"
    );
}

#[test]
fn a_split_removes_neither_its_input_nor_other_data() {
    let train = numbered(0..30);
    let test = numbered(30..40);
    let folder = folder(&[("data/train.conll", &train), ("data/test.conll", &test)]);
    engine(
        &folder,
        "split data/train.conll --out data --folds 3 --force",
        "",
    )
    .success();
    assert_eq!(
        (
            contents(&folder, "data/train.conll"),
            contents(&folder, "data/test.conll")
        ),
        (train, test)
    );
}

#[test]
fn a_split_that_fails_replaces_no_part() {
    let record = |word: &str| format!("{{\"tokens\": [\"{word}\"], \"tags\": [\"O\"]}}\n");
    let folder = folder(&[
        ("all", &(record("a").repeat(9) + &record("b\\nc"))),
        ("parts/train.conll", GOLD),
    ]);
    engine(
        &folder,
        "split all --out parts --in-order --to columns --force",
        "",
    )
    .code(1);
    assert_eq!(contents(&folder, "parts/train.conll"), GOLD);
    assert_eq!(
        fs::read_dir(folder.path().join("parts")).unwrap().count(),
        1
    );
}

#[test]
fn folds_test_every_sentence_once() {
    let folder = folder(&[("all", &numbered(10..33))]);
    engine(&folder, "split all --out folds --folds 4", "").success();
    let joined = |names: Vec<String>| {
        let text: String = names
            .iter()
            .map(|name| contents(&folder, &format!("folds/{name}.conll")))
            .collect();
        let mut sentences: Vec<_> = text.split_inclusive("\n\n").collect();
        sentences.sort_unstable();
        sentences.concat()
    };
    assert_eq!(
        joined((1..=4).map(|fold| format!("fold-{fold}/test")).collect()),
        numbered(10..33)
    );
    for fold in 1..=4 {
        assert_eq!(
            joined(
                ["train", "dev", "test"]
                    .map(|part| format!("fold-{fold}/{part}"))
                    .into()
            ),
            numbered(10..33)
        );
    }
    assert!(!numbered(10..33).starts_with(&contents(&folder, "folds/fold-1/test.conll")));
}

#[test]
fn eval_aligns_by_position() {
    let folder = folder(&[("gold", GOLD)]);
    let eval = |predicted| engine(&folder, "eval --gold gold --pred - --json", predicted);
    let predicted = "Al b-per 0.9\nran O 0.8\ntoo O 0.7\nHuế O 0.6\n";
    let report = json(eval(predicted));
    assert_eq!(
        ["precision", "recall", "accuracy"].map(|key| &report[key]),
        [100.0, 50.0, 75.0]
    );
    assert!(stderr(eval(predicted)).contains("1 words differ"));
    assert!(
        stderr(eval("Al B-PER\nto O\nHuế O\n").code(1))
            .contains("the gold has 4 tokens, but the predictions have 3")
    );
}

#[test]
fn eval_takes_gold_and_predictions_from_one_file() {
    for (file, f1) in [
        ("a N B-X B-X\nb N B-X B-Y\n", 50.0),
        ("a N N\nb V N\n", 50.0),
        ("a N B-X\n", 100.0),
        ("a N\n", 100.0),
    ] {
        assert_eq!(
            json(engine(
                &folder(&[("both", file)]),
                "eval --gold both --pred both --json",
                ""
            ))["f1"],
            f1,
            "{file}"
        );
    }
}

#[test]
fn eval_names_its_mode_and_compares_systems() {
    let folder = folder(&[("gold", GOLD), ("pred", &GOLD.replace("B-LOC", "I-LOC"))]);
    assert!(
        stdout(engine(&folder, "eval --gold gold --pred pred", "")).contains("mode: conlleval")
    );
    let report = json(engine(
        &folder,
        "eval --gold gold --pred pred --mode strict --compare gold --bootstrap --train gold --json",
        "",
    ));
    assert_eq!(
        (&report["mode"], &report["recall"], &report["seen"]["gold"]),
        (&json!("strict"), &json!(50.0), &json!(2))
    );
    assert_eq!(
        (
            &report["comparison"]["other_f1"],
            &report["f1_interval"]["high"]
        ),
        (&json!(100.0), &json!(100.0))
    );
}
