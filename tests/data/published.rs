//! Published files and scores. They are not in the repository, so these tests run only where
//! `../shared/data` exists.

use std::fs;
use std::path::{Path, PathBuf};

use approx::assert_abs_diff_eq;

use crate::{engine, json, stdout};

fn data() -> Option<PathBuf> {
    Some(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data"))
        .filter(|folder| folder.exists())
}

#[test]
fn files_give_their_published_counts_in_every_format() {
    let Some(data) = data() else { return };
    for (file, counts) in [
        ("corpora/vtner/test.conll", [2_242, 46_254, 2_692]),
        ("as-published/Urdu-train.txt", [8_720, 181_100, 4_989]),
        ("as-published/wnut17train.conll", [3_394, 62_730, 1_975]),
        (
            "as-published/emerging.test.annotated",
            [1_287, 23_394, 1_079],
        ),
        ("as-published/da_ddt-ud-dev.iob2", [564, 10_332, 379]),
        ("as-published/sd_isra-ud-test.conllu", [857, 10_624, 0]),
        ("as-published/vi_vtb-ud-test.conllu", [800, 11_692, 0]),
        ("as-published/wikigold.conll.txt", [1_696, 39_007, 3_558]),
        ("as-published/swa-dev.txt", [300, 7_263, 674]),
    ] {
        let original = json(engine(&data, &format!("check --json {file}"), ""));
        assert_eq!(
            ["sentences", "tokens", "entities"].map(|key| original[key].as_u64().unwrap()),
            counts,
            "{file}"
        );
        for format in ["columns", "conllu", "csv", "jsonl", "spans"]
            .iter()
            .take(if counts[2] > 0 { 5 } else { 4 })
        {
            let converted = stdout(engine(&data, &format!("convert {file} --to {format}"), ""));
            let report = json(engine(&data, "check --json -", &converted));
            for key in [
                "sentences",
                "tokens",
                "types",
                "distinct_words",
                "unlabelled",
            ] {
                assert_eq!(report[key], original[key], "{key} of {file} as {format}");
            }
        }
    }
}

#[test]
fn scores_match_the_published_ones() {
    let Some(data) = data() else { return };
    let folder = data.join("scoring/conlleval");
    let report = stdout(engine(
        &folder,
        "eval --gold output.txt --pred output.txt --conlleval",
        "",
    ));
    assert_eq!(
        report,
        fs::read_to_string(folder.join("result.txt"))
            .unwrap()
            .replace('\r', "")
    );
    for (system, f1) in [
        ("arcada", 39.98),
        ("mic-cis.txt", 37.06),
        ("uh_ritual", 41.86),
    ] {
        let arguments = format!(
            "eval --json --gold as-published/emerging.test.annotated --pred scoring/wnut17/{system}"
        );
        assert_abs_diff_eq!(
            json(engine(&data, &arguments, ""))["f1"].as_f64().unwrap(),
            f1,
            epsilon = 0.005
        );
    }
}
