//! From raw text, through `pretrain`, into a tagger.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use nishan::Device;
use nishan::model::char_lm::Sizes;
use nishan::pretrain::char_lm::{Run, Settings};
use nishan::pretrain::{Error, Level, Progress, Reading, Silent, Text};

use super::{Folder, SMALL, json_lines};
use crate::devices::{cpu, gpu};

fn with_text() -> Folder {
    let folder = Folder::new();
    let words = folder
        .text("train.conll")
        .lines()
        .map(|row| {
            row.split_once('\t')
                .map_or("\n".into(), |(word, _)| format!("{word} "))
        })
        .collect::<String>();
    folder.write("text", words);
    folder
}

#[test]
fn everything_pretrained_ends_up_in_one_file() {
    let folder = with_text();
    folder.succeed("pretrain fasttext --text text --out words.bin --dimensions 12 --min-count 2 --buckets 5000");
    folder.succeed(
        "pretrain glove --text text --out letters.vec --level char --dimensions 32 --epochs 2",
    );
    folder.succeed("pretrain brown --text text --out paths --clusters 10");
    let said = folder
        .succeed("pretrain char-lm --text text --out lm --hidden 16 --epochs 8")
        .1;
    let perplexities: Vec<f64> = said
        .lines()
        .filter_map(|line| line.strip_prefix("held-out perplexity ")?.parse().ok())
        .collect();
    assert!(
        perplexities.len() == 8 && perplexities[7] < perplexities[0].min(22.0),
        "{said}"
    );

    let settings = "--set pretrained.words=words.bin --set pretrained.char_lm=lm --set features.window=3 --set features.clusters=paths";
    let said = folder
        .succeed(&format!(
            "train {SMALL} {settings} --set pretrained.characters=letters.vec --epochs 3 --out run"
        ))
        .1;
    assert!(
        said.contains("% of the training tokens") && said.contains("% of the dev characters"),
        "{said}"
    );
    folder.refuse(
        &format!("train {SMALL} --set pretrained.characters=words.bin --out other"),
        "not of characters",
    );
    folder.refuse("tag --model lm new.txt", "is not a tagger");
    ["words.bin", "letters.vec", "paths", "lm"]
        .iter()
        .for_each(|name| std::fs::remove_file(folder.path(name)).unwrap());
    let best = json_lines(&folder.text("run/log.jsonl"))
        .iter()
        .map(|epoch| epoch["dev_f1"].as_f64().unwrap())
        .fold(0.0, f64::max);
    assert_eq!(
        json_lines(&folder.succeed("eval --gold dev.conll --model run --json").0)[0]["f1"],
        best
    );
}

#[test]
fn unseen_words_get_a_vector_from_their_ngrams() {
    let folder = with_text();
    let differ = |name: &str| {
        folder.succeed(&format!(
            "pretrain fasttext --text text --out {name} --dimensions 12 --buckets 5000"
        ));
        folder.succeed(&format!(
            "train {SMALL} --preset wbilstm-crf --set pretrained.words={name} --epochs 1 --out run --overwrite"
        ));
        let lines = json_lines(
            &folder
                .pipe("tag --model run --output jsonl", "thereq\n\nwithq\n")
                .0,
        );
        lines[0]["probability"] != lines[1]["probability"]
    };
    assert!(differ("words.bin") && !differ("words.vec"));
}

/// Asks the run to stop after some steps.
struct Stopper<'a>(AtomicU64, &'a AtomicBool);

impl Progress for Stopper<'_> {
    fn advance(&self, steps: u64) {
        self.1.store(
            self.0.fetch_add(steps, Ordering::Relaxed) + steps == 2,
            Ordering::Relaxed,
        );
    }
}

#[test]
fn a_language_model_resumes_exactly_and_a_gpu_follows_the_cpu() {
    let folder = with_text();
    folder.write(
        "short",
        folder
            .text("text")
            .lines()
            .take(12)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let text = Text::read(
        &[folder.path("short")],
        &Reading {
            level: Level::Spelling,
            ..Reading::default()
        },
        &Silent,
    )
    .unwrap();
    let settings = Settings {
        sizes: Sizes { size: 4, hidden: 5 },
        epochs: 3,
        ..Settings::default()
    };
    let stop = AtomicBool::new(false);
    let train = |device: &Device, settings, resume, progress: &dyn Progress| {
        stop.store(false, Ordering::Relaxed);
        let (model, perplexity) = Run {
            text: &text,
            settings,
            device,
            checkpoint: folder.path("checkpoint"),
            resume,
            stop: &stop,
        }
        .train(progress)?;
        model.save(&folder.path("lm")).unwrap();
        Ok::<_, Error>((folder.bytes("lm"), perplexity))
    };
    let whole = train(&cpu(1), settings, false, &Silent).unwrap();
    let on_gpu = train(&gpu(), settings, false, &Silent).unwrap();
    assert!((on_gpu.1 / whole.1 - 1.0).abs() < 1e-3);
    assert!(matches!(
        train(
            &cpu(1),
            Settings {
                learning_rate: 1e30,
                ..settings
            },
            false,
            &Silent
        ),
        Err(Error::Diverged { .. })
    ));

    assert!(matches!(
        train(&cpu(1), settings, false, &Stopper(0.into(), &stop)),
        Err(Error::Interrupted)
    ));
    assert!(matches!(
        train(&cpu(1), settings, false, &Silent),
        Err(Error::Unfinished(_))
    ));
    assert!(matches!(
        train(
            &cpu(1),
            Settings {
                seed: 9,
                ..settings
            },
            true,
            &Silent
        ),
        Err(Error::OtherRun(_))
    ));
    assert!(train(&cpu(1), settings, true, &Silent).unwrap() == whole);
}
