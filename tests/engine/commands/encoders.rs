//! The commands with tiny pretrained transformers, from folders and from a stand-in for the Hub.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{Folder, json_lines};
use crate::repository;

const DATA: &str = "--train train.conll --dev dev.conll --threads 1";
/// A tiny encoder knows nothing, so it needs a high rate. It is the only layer that can learn.
const ALONE: &str = "--set encoder.rate=0.01 --set training.learning_rate=0.01 --set lstm.layers=0 \
    --set lstm.dropout=0.1 --set characters.encoder=none --set words.case_size=0";

/// The sample, with a copy of the encoder of this family in a folder of that name.
fn with_encoder(family: &str) -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path(family)).unwrap();
    for entry in fs::read_dir(repository("tests/fixtures/encoders").join(family)).unwrap() {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.path(family).join(entry.file_name())).unwrap();
    }
    folder
}

fn change_config(folder: &Folder, family: &str, changes: Value) {
    let name = format!("{family}/config.json");
    let mut config: Value = serde_json::from_str(&folder.text(&name)).unwrap();
    for (key, value) in changes.as_object().unwrap() {
        config[key] = value.clone();
    }
    folder.write(&name, config.to_string());
}

fn f1(folder: &Folder, model: &str) -> f64 {
    let report = folder
        .succeed(&format!("eval --gold dev.conll --model {model} --json"))
        .0;
    json_lines(&report)[0]["f1"].as_f64().unwrap()
}

#[test]
fn an_encoder_learns_and_its_model_needs_nothing_else() {
    let folder = with_encoder("bert");
    let command = format!("train {DATA} {ALONE} --test test.conll --encoder bert --out run");
    let (report, messages) = folder.succeed(&command);
    assert!(
        messages.contains("keeping 2 layers") && messages.contains("should take about"),
        "{messages}"
    );
    fs::remove_dir_all(folder.path("bert")).unwrap();
    assert_eq!(
        folder.succeed("eval --gold test.conll --model run").0,
        report
    );
    let learnt = f1(&folder, "run");
    assert!(learnt > 20.0, "{learnt}");

    folder.succeed("quantize --model run --out small");
    assert!((f1(&folder, "small") - learnt).abs() < 3.0);
    folder.succeed(&format!("train {DATA} --init small --epochs 1 --out tuned"));
    assert!(f1(&folder, "tuned") > learnt / 2.0);

    let forced =
        json!({"text": "We met in Sukkur", "force": [{"start": 0, "end": 6, "label": "ORG"}]});
    let tagged = json_lines(
        &folder
            .pipe("tag --model run --n-best 3", forced.to_string())
            .0,
    )
    .remove(0);
    assert_eq!(tagged["spans"][0]["text"], "We met");
    assert_eq!(tagged["n_best"].as_array().unwrap().len(), 3);
}

#[test]
#[cfg(unix)]
fn a_run_with_an_encoder_resumes_to_the_same_bytes_without_its_folder() {
    let folder = with_encoder("roberta");
    let options = format!("{DATA} --encoder roberta --set encoder.trained=1");
    folder.succeed(&format!("train {options} --out whole"));
    folder.stop_after_first_epoch(&format!("train {options} --out broken"), "INT");
    fs::remove_dir_all(folder.path("roberta")).unwrap();
    let messages = folder
        .succeed(&format!(
            "train {options} --preset encoder --out broken --resume"
        ))
        .1;
    assert!(messages.contains("resuming"), "{messages}");
    assert!(folder.bytes("broken/model.safetensors") == folder.bytes("whole/model.safetensors"));
}

#[test]
fn an_experiment_notices_a_changed_encoder() {
    let folder = with_encoder("distilbert");
    let file = r#"
        corpora.sample = { train = "test.conll", dev = "dev.conll" }
        set = { encoder.name = "distilbert", training.epochs = 1 }"#;
    folder.write("grid.toml", file);
    let runs = || {
        assert!(
            folder
                .succeed("experiment grid.toml --out out")
                .0
                .contains("encoder")
        );
        fs::read_dir(folder.path("out/runs")).unwrap().count()
    };
    let first = runs();
    assert_eq!(runs(), first);
    change_config(&folder, "distilbert", json!({"n_heads": 4}));
    assert_eq!(runs(), 2 * first);
}

#[test]
fn an_imported_tagger_keeps_its_labels_however_they_are_spelled() {
    let folder = with_encoder("bert");
    let tags = |labels: &str| {
        let by_number = labels
            .split(' ')
            .enumerate()
            .map(|(number, label)| (number.to_string(), json!(label)));
        change_config(
            &folder,
            "bert",
            json!({"id2label": Value::Object(by_number.collect())}),
        );
        folder.succeed("import bert --out model --force");
        let tagged = json_lines(&folder.succeed("tag --model model new.txt --output jsonl").0);
        let tags = tagged
            .iter()
            .flat_map(|sentence| sentence["tags"].as_array().unwrap());
        tags.map(|tag| tag.as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let classes: Vec<usize> = tags("0 1 2 3 4 5 6")
        .iter()
        .map(|tag| tag.parse().unwrap())
        .collect();
    assert!(classes.iter().any(|&class| class != classes[0]));
    for labels in [
        "NOUN VERB ADJ X ADP PUNCT SYM",
        "B-PER I-PER O I-LOC B-MISC I-MISC I-ORG",
        "S-LOC O B-LOC L-PER E-LOC U-PER I-LOC",
        "PER LOC ORG DATE O TIME MONEY",
    ] {
        let kind = |label: &str| label.rsplit('-').next().unwrap().to_owned();
        let kinds: Vec<String> = labels.split(' ').map(kind).collect();
        let expected: Vec<String> = classes.iter().map(|&class| kinds[class].clone()).collect();
        assert_eq!(
            tags(labels).iter().map(|tag| kind(tag)).collect::<Vec<_>>(),
            expected,
            "{labels}"
        );
    }
}

#[test]
fn what_cannot_be_run_is_refused_with_its_cause() {
    let train = format!("train {DATA} --encoder bert --out run");
    for (changes, cause) in [
        (
            json!({"model_type": "deberta-v2"}),
            "the architecture deberta-v2",
        ),
        (json!({"hidden_act": "swish"}), "the activation swish"),
        (
            json!({"position_embedding_type": "relative_key"}),
            "relative_key positions",
        ),
        (json!({"num_attention_heads": 3}), "do not fit each other"),
        (
            json!({"num_hidden_layers": 3}),
            "lacks the weight encoder.layer.2",
        ),
        (json!({"intermediate_size": 8}), "config.json calls for"),
    ] {
        let folder = with_encoder("bert");
        change_config(&folder, "bert", changes);
        folder.refuse(&train, cause);
    }
    let folder = with_encoder("bert");
    folder.refuse(
        &format!("{train} --set encoder.layers=3"),
        "has 2 layers, not 3",
    );
    folder.refuse(
        &format!("train {DATA} --encoder ./absent --out run"),
        "there is no folder ./absent",
    );
    folder.refuse(
        &format!("train {DATA} --preset encoder --out run"),
        "name one with --encoder",
    );
    folder.refuse("tag --model bert new.txt", "engine import");
    change_config(
        &folder,
        "bert",
        json!({"architectures": ["BertForMaskedLM"]}),
    );
    folder.refuse(
        "import bert --out model",
        "BertForMaskedLM, not a token classifier",
    );
    folder.write(
        "bert/tokenizer_config.json",
        r#"{"tokenizer_class": "PhobertTokenizer"}"#,
    );
    folder.refuse(&train, "a PhobertTokenizer");
}

#[test]
fn an_encoder_is_never_written_over() {
    let folder = with_encoder("bert");
    let weights = folder.bytes("bert/model.safetensors");
    folder.refuse(
        &format!("train {DATA} --encoder bert --out ./bert --overwrite"),
        "folder of the encoder",
    );
    folder.refuse(
        "import bert --out bert/model.safetensors --force",
        "one of the inputs",
    );
    folder.refuse(
        "import bert --out bert/vocab.txt --force",
        "one of the inputs",
    );
    assert!(folder.bytes("bert/model.safetensors") == weights);
}

/// Serves the files of a folder as those of any model, and notes which were asked for.
struct Hub {
    address: String,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    fn of(files: PathBuf) -> Hub {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let noted = asked.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
                let file = head[0]
                    .split(' ')
                    .nth(1)
                    .unwrap()
                    .rsplit('/')
                    .next()
                    .unwrap();
                noted.lock().unwrap().push(file.into());
                let (status, body) = match fs::read(files.join(file)) {
                    Ok(body) => ("200 OK", body),
                    Err(_) => ("404 Not Found", Vec::new()),
                };
                let headers = [
                    format!("HTTP/1.1 {status}"),
                    format!("Content-Length: {}", body.len()),
                    format!("ETag: \"{:x}\"", crc32fast::hash(&body)),
                    format!("X-Repo-Commit: {}", "a".repeat(40)),
                    "Connection: close\r\n\r\n".into(),
                ];
                stream.write_all(headers.join("\r\n").as_bytes()).unwrap();
                if head[0].starts_with("GET") {
                    stream.write_all(&body).unwrap();
                }
            }
        });
        Hub { address, asked }
    }

    /// What `engine import` says, and the files that it asks for.
    fn import(&self, folder: &Folder, cache: &str, offline: &str) -> (String, Vec<String>) {
        let output = folder
            .command("import owner/tagger --out fetched --force")
            .env_clear()
            .env("HF_ENDPOINT", &self.address)
            .env("HF_HOME", folder.path(cache))
            .env("HF_HUB_OFFLINE", offline)
            .output()
            .unwrap();
        (
            String::from_utf8(output.stderr).unwrap(),
            std::mem::take(&mut self.asked.lock().unwrap()),
        )
    }
}

#[test]
fn a_model_is_fetched_by_name_once_and_only_if_it_can_be_run() {
    let folder = with_encoder("bert");
    let hub = Hub::of(folder.path("bert"));
    let (said, asked) = hub.import(&folder, "cache", "1");
    assert!(
        said.contains("HF_HUB_OFFLINE") && asked.is_empty(),
        "{said}"
    );
    let (said, asked) = hub.import(&folder, "cache", "0");
    assert!(
        said.contains("wrote") && asked.contains(&"model.safetensors".into()),
        "{said}"
    );
    folder.succeed("import bert --out local");
    let tagged = |model: &str| {
        folder
            .succeed(&format!("tag --model {model} new.txt --output jsonl"))
            .0
    };
    assert_eq!(tagged("fetched"), tagged("local"));
    assert!(folder.path("cache/hub/models--owner--tagger").is_dir());
    assert!(
        !hub.import(&folder, "cache", "0")
            .1
            .contains(&"model.safetensors".into())
    );
    let (said, asked) = hub.import(&folder, "cache", "1");
    assert!(said.contains("wrote") && asked.is_empty(), "{said}");

    fs::rename(
        folder.path("bert/model.safetensors"),
        folder.path("bert/pytorch_model.bin"),
    )
    .unwrap();
    let (said, asked) = hub.import(&folder, "second", "0");
    assert!(
        said.contains("pickled") && !asked.contains(&"pytorch_model.bin".into()),
        "{said}"
    );
    change_config(&folder, "bert", json!({"model_type": "gpt2"}));
    let (said, asked) = hub.import(&folder, "third", "0");
    assert!(
        said.contains("gpt2") && asked.iter().all(|file| file == "config.json"),
        "{said}"
    );
}
