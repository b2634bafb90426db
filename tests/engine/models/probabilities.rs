//! What the pipeline says of a short sentence, against the sum over all of its paths.

use std::collections::BTreeMap;

use nishan::corpus::{Scheme, Sentence};
use nishan::device::Batch;
use nishan::model::Calibration;
use nishan::{Corpus, Document, Model, Options, Pipeline, Tagged, Tagger};
use serde_json::json;

use super::{random_model, settings};

const WORDS: [&str; 4] = ["a", "bc", "d", "a"];

fn model(description: &str, labels: [&str; 4]) -> Model {
    let model = random_model(
        &settings(description),
        &Corpus::from_sentences(vec![Sentence::labelled(WORDS, labels)]),
    );
    model.calibrated(Calibration {
        outside_penalty: if model.tags().is_plain() { 0.0 } else { 0.5 },
        temperature: 1.3,
    })
}

/// The weight of each sequence of the words' tags. For a model of characters, many paths share one.
fn enumerate(model: &Model) -> BTreeMap<Vec<u32>, f64> {
    let scored = Tagger::new(model)
        .unwrap()
        .score(&[Sentence::from_words(WORDS)])
        .unwrap()
        .remove(0);
    let tags = model.tags().len();
    let Calibration {
        outside_penalty,
        temperature,
    } = model.calibration();
    let transitions = model
        .weights()
        .get("crf.moves")
        .map_or(vec![0.0; (tags + 1).pow(2)], |transitions| {
            transitions.download(&Batch::default()).unwrap()
        });
    let rows = scored.emissions.len() / tags;
    let mut weights = BTreeMap::new();
    for number in 0..tags.pow(rows as u32) {
        let path: Vec<usize> = (0..rows)
            .map(|row| number / tags.pow(row as u32) % tags)
            .collect();
        let edged = [&[tags], &path[..], &[tags]].concat();
        let tag = |tag: usize| (tag < tags).then_some(tag as u32);
        if model.settings().decoder.legal_only
            && !edged
                .windows(2)
                .all(|pair| model.tags().may_follow(tag(pair[0]), tag(pair[1])))
        {
            continue;
        }
        let mut score: f32 = edged
            .windows(2)
            .map(|pair| transitions[pair[0] * (tags + 1) + pair[1]])
            .sum();
        for (row, &tag) in path.iter().enumerate() {
            score +=
                scored.emissions[row * tags + tag] - if tag == 0 { outside_penalty } else { 0.0 };
            score += scored
                .tables
                .as_ref()
                .filter(|_| row > 0)
                .map_or(0.0, |tables| {
                    tables[(row * tags + path[row - 1]) * tags + tag]
                });
        }
        let of_words = scored
            .first_rows
            .clone()
            .unwrap_or((0..rows).collect())
            .iter()
            .map(|&row| path[row] as u32)
            .collect();
        *weights.entry(of_words).or_default() += f64::from(score / temperature).exp();
    }
    weights
}

fn tag(model: &Model, document: serde_json::Value, options: Options) -> Result<Tagged, String> {
    let document: Document = serde_json::from_value(document).unwrap();
    Pipeline::new(model)
        .unwrap()
        .tag(&[document], &options)
        .map(|mut all| all.remove(0).remove(0))
        .map_err(|error| error.to_string())
}

/// Checks every probability, among the paths that `allows` keeps.
fn check(
    model: &Model,
    mut document: serde_json::Value,
    allows: impl Fn(&[u32]) -> bool,
) -> Tagged {
    document["tokens"] = json!(WORDS);
    let tagged = tag(
        model,
        document,
        Options {
            n_best: 20,
            ..Options::default()
        },
    )
    .unwrap();
    let mut weights = enumerate(model);
    let tags = model.tags();
    weights.retain(|path, _| allows(path));
    let total: f64 = weights.values().sum();
    let assert_share = |actual: f64, holds: &dyn Fn(&[u32]) -> bool| {
        let expected = weights
            .iter()
            .filter(|(path, _)| holds(path))
            .map(|(_, weight)| weight)
            .sum::<f64>()
            / total;
        assert!(
            (actual - expected).abs() <= 1e-4 * expected,
            "{actual} against {expected}"
        );
    };
    for (token, &probability) in tagged.probabilities.iter().enumerate() {
        assert_share(probability, &|path| {
            tags.decode(path)[token] == tagged.tags[token]
        });
    }
    for span in &tagged.spans {
        let is_it = |own: &nishan::corpus::Span<&str>| {
            (own.start, own.end, own.kind) == (span.token_start, span.token_end, &span.label)
        };
        assert_share(span.probability, &|path| tags.spans(path).iter().any(is_it));
    }
    let mut ranked: Vec<_> = weights.iter().collect();
    ranked.sort_by(|one, other| other.1.total_cmp(one.1));
    assert_eq!(tagged.n_best.len(), ranked.len().min(20));
    for (alternative, (path, _)) in tagged.n_best.iter().zip(ranked) {
        assert_eq!(alternative.tags, tags.decode(path));
        assert_share(alternative.probability, &|other| other == *path);
    }
    tagged
}

const IOB2: [&str; 4] = ["B-X", "I-X", "O", "B-Y"];

#[test]
fn probabilities_and_best_paths_are_those_of_enumeration() {
    let schemes = [
        (Scheme::Iob2, IOB2),
        (Scheme::Bioes, ["B-X", "E-X", "O", "S-Y"]),
        (Scheme::Iob1, ["I-X", "B-X", "O", "I-Y"]),
        (Scheme::Plain, ["N", "V", "N", "D"]),
    ];
    let mut entities = 0;
    for description in [
        "default decoder.scheme=bio",
        "default decoder.scheme=bioes",
        "lm-lstm-crf",
        "wbilstm",
        "crf",
    ] {
        for (scheme, labels) in schemes {
            let model = model(description, labels);
            assert_eq!(model.tags().scheme(), scheme);
            entities += check(&model, json!({}), |_| true).spans.len();
        }
    }
    assert!(entities > 10);
}

#[test]
fn a_model_of_characters_sums_over_the_rest_of_each_word() {
    assert_eq!(
        check(
            &model("cbilstm-crf", ["B-X", "I-X", "O", "B-X"]),
            json!({}),
            |_| true
        )
        .tags
        .len(),
        4
    );
}

#[test]
fn forced_and_forbidden_spans_condition_everything() {
    for description in [
        "default decoder.scheme=bio",
        "default decoder.scheme=bioes",
        "lm-lstm-crf",
    ] {
        let model = model(description, IOB2);
        let spans = |path: &[u32]| {
            model
                .tags()
                .spans(path)
                .into_iter()
                .map(|span| (span.start, span.end, span.kind.to_owned()))
                .collect::<Vec<_>>()
        };
        let forced = check(
            &model,
            json!({"force": [{"start": 2, "end": 6, "label": "y"}]}),
            |path| spans(path).contains(&(1, 3, "Y".into())),
        );
        assert!(
            forced
                .spans
                .iter()
                .any(|span| span.text == "bc d" && span.probability == 1.0)
        );
        let document =
            json!({"forbid": [{"start": 0, "end": 3, "label": "X"}, {"start": 7, "end": 8}]});
        check(&model, document, |path| {
            spans(path)
                .iter()
                .all(|span| span.1 < 4 && (span.2 != "X" || span.0 > 1))
        });
    }
}

#[test]
fn impossible_demands_are_explained() {
    let model = model("default", IOB2);
    let refusal = |force, forbid| {
        tag(
            &model,
            json!({"tokens": WORDS, "force": force, "forbid": forbid}),
            Options::default(),
        )
        .unwrap_err()
    };
    let span = |start: usize, end: usize, label: &str| json!([{"start": start, "end": end, "label": label}]);
    assert!(refusal(span(0, 4, "X"), span(2, 4, "X")).contains("contradict"));
    assert!(refusal(span(0, 3, "X"), json!([])).contains("cuts a token"));
    assert!(refusal(span(0, 1, "Z"), json!([])).contains("it has X, Y"));
    assert!(refusal(span(50, 60, "X"), json!([])).contains("holds no token"));
}

#[test]
fn a_threshold_drops_the_less_likely_entities() {
    let model = model("default", IOB2).calibrated(Calibration {
        outside_penalty: 9.0,
        temperature: 1.0,
    });
    let with = |threshold| {
        tag(
            &model,
            json!({"tokens": WORDS}),
            Options {
                threshold,
                ..Options::default()
            },
        )
        .unwrap()
    };
    let least = with(0.0)
        .spans
        .iter()
        .map(|span| span.probability)
        .fold(1.0, f64::min);
    assert_eq!(with(least).spans, with(0.0).spans);
    assert_eq!(with(least + 1e-5).spans.len(), with(0.0).spans.len() - 1);
    assert_eq!(with(1.0).tags, ["O"; 4]);
}
