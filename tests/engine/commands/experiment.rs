use std::collections::HashMap;

use nishan::experiment::Experiment;

use super::Folder;
use crate::repository;

fn records(folder: &Folder) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(folder.path("out/results.csv"))
        .unwrap()
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_grid_is_chosen_on_dev_and_is_not_run_twice() {
    let folder = Folder::new();
    let file = r#"
        seeds = [1, 2]
        corpora.sample = { train = "train.conll", dev = "dev.conll", test = "test.conll" }
        pretrain.clusters = ["brown", "--text", "{text}", "--clusters", "4", "--min-count", "1"]
        search = { training.epochs = [1, 15] }
        rows = [
            { name = "=<b>|plain", preset = "crf" },
            { name = "brown", preset = "crf", set = { features.clusters = ["{clusters}"] } },
        ]"#;
    folder.write("grid.toml", file);
    let table = folder.succeed("experiment grid.toml --out out").0;
    assert!(
        table.contains(r"=\<b\>\|plain")
            && table.contains("needs --value clusters")
            && table.contains(" ± "),
        "{table}"
    );
    let first = records(&folder);
    assert_eq!(
        [
            &first[0]["model"],
            &first[0]["test_f1"],
            &first[1]["chosen"],
            &first[1]["runs"]
        ],
        ["'=<b>|plain", "", "true", "2"]
    );
    assert!(first[1]["test_f1"].parse::<f64>().unwrap() > 40.0);
    assert!(["curves", "labels", "time"].iter().all(|kind| {
        folder
            .text(&format!("out/1-sample-{kind}.svg"))
            .contains("=&lt;b&gt;|plain")
    }));

    let models = || {
        walkdir::WalkDir::new(folder.path("out"))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_name() == "model.safetensors")
    };
    models().for_each(|entry| std::fs::remove_file(entry.path()).unwrap());
    folder.succeed("experiment grid.toml --out out --value text=new.txt");
    assert_eq!(
        (
            models().count(),
            &records(&folder)[..2],
            &*records(&folder)[3]["runs"]
        ),
        (4, &first[..2], "2")
    );
}

#[test]
fn a_run_is_repeated_when_a_file_changes_but_keeps_its_size() {
    let folder = Folder::new();
    let file = r#"
        seeds = [1]
        corpora.sample = { train = "dev.conll" }
        pretrain.clusters = ["brown", "--text", "text", "--clusters", "2", "--min-count", "1"]
        set = { training.epochs = 1, features.gazetteers = ["places"], features.clusters = ["{clusters}"] }
        rows = [{ preset = "crf" }]"#;
    folder.write("grid.toml", file);
    for (places, text, runs) in [
        ("Rome", "a b c", 1),
        ("Rome", "a b c", 1),
        ("Oslo", "a b c", 2),
        ("Oslo", "a b d", 3),
    ] {
        folder.write("places", places);
        folder.write("text", text);
        folder.succeed("experiment grid.toml --out out");
        assert_eq!(
            std::fs::read_dir(folder.path("out/runs")).unwrap().count(),
            runs,
            "{places} and {text}"
        );
    }
}

#[test]
fn a_random_search_runs_over_folds() {
    let folder = Folder::new();
    folder.write("search.toml", "folds = 3\nsamples = 2\nset.training.epochs = 5\nsearch.training.l2 = { log = [0.01, 1.0] }\n[[rows]]\npreset = 'crf'");
    folder.refuse("experiment search.toml --out out", "names no corpus");
    folder.succeed("experiment search.toml --out out --train dev.conll");
    let records = records(&folder);
    let values: Vec<f64> = records
        .iter()
        .map(|record| {
            record["settings"]
                .strip_prefix("training.l2=")
                .unwrap()
                .parse()
                .unwrap()
        })
        .collect();
    assert!(
        values.len() == 2
            && values[0] != values[1]
            && values.iter().all(|value| (0.01..=1.0).contains(value))
    );
    assert!(records.iter().all(|record| record["runs"] == "3"));
    folder.write("typo.toml", "set.lstm.hiden = 3");
    folder.refuse(
        "experiment typo.toml --train dev.conll",
        "the nearest is lstm.hidden",
    );
}

#[test]
fn every_shipped_experiment_has_valid_settings() {
    let mut rows = 0;
    for entry in std::fs::read_dir(repository("experiments")).unwrap() {
        let mut experiment = Experiment::read(&entry.unwrap().path()).unwrap();
        let names = experiment
            .pretrain
            .keys()
            .cloned()
            .chain(["dictionary", "names", "places", "corpora"].map(String::from));
        experiment
            .values
            .extend(names.map(|name| (name.clone(), name)).collect::<Vec<_>>());
        let candidates = experiment.candidates(&[]).unwrap();
        assert!(
            candidates
                .iter()
                .all(|candidate| candidate.settings.is_ok()),
            "{}",
            experiment.title
        );
        rows += candidates.len();
    }
    assert!(rows >= 21 + 12 + 6 + 5 + 11 + 4 + 4);
}
