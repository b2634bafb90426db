//! Scores, against seqeval's and against cases small enough to count.

use approx::assert_abs_diff_eq;
use nishan::corpus::{Corpus, Sentence};
use nishan::score::{
    Counts, Errors, Mode, Report, Scores, Seen, bootstrap, compare, evaluate, evaluate_with_seen,
};
use serde_json::Value;

use crate::sentence;

fn scored(gold: &[&str], predicted: &[&str], mode: Mode) -> Report {
    let gold: Vec<_> = gold.iter().map(|labels| sentence(labels)).collect();
    let predicted: Vec<Vec<_>> = predicted
        .iter()
        .map(|labels| labels.split(' ').collect())
        .collect();
    evaluate(&gold, &predicted, mode).unwrap()
}

/// The fixture comes from `tools/make_seqeval_fixture.py`.
#[test]
fn scores_agree_with_seqeval() {
    let mut compared = 0;
    for line in include_str!("../fixtures/seqeval.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let side = |key: &str| {
            case[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|labels| labels.as_str().unwrap())
                .collect::<Vec<_>>()
        };
        for (key, mode) in [("conlleval", Mode::Conlleval), ("strict", Mode::Strict)] {
            let Some(expected) = case[key].as_object() else {
                continue;
            };
            let report = scored(&side("gold"), &side("predicted"), mode);
            assert_eq!(serde_json::to_value(report.scheme).unwrap(), case["scheme"]);
            assert_abs_diff_eq!(
                report.accuracy,
                case["accuracy"].as_f64().unwrap(),
                epsilon = 1e-5
            );
            let mut rows = vec![
                ("micro avg", report.counts.scores()),
                ("macro avg", report.macro_average),
            ];
            rows.extend(
                report
                    .types
                    .iter()
                    .map(|kind| (kind.name.as_str(), kind.scores)),
            );
            assert_eq!(rows.len(), expected.len());
            for (
                name,
                Scores {
                    precision,
                    recall,
                    f1,
                },
            ) in rows
            {
                let theirs: Vec<f64> = serde_json::from_value(expected[name].clone()).unwrap();
                assert_abs_diff_eq!(&[precision, recall, f1][..], &theirs[..], epsilon = 1e-5);
            }
            compared += 1;
        }
    }
    assert_eq!(compared, 100);
}

#[test]
fn errors_are_told_apart() {
    let gold = ["B-X O B-X O B-X I-X O B-X I-X O B-NEW O O"];
    let report = scored(
        &gold,
        &["b-x O B-Y O B-X O O O B-Y O O O B-X"],
        Mode::Conlleval,
    );
    assert_eq!(
        report.counts,
        Counts {
            gold: 5,
            predicted: 5,
            correct: 1
        }
    );
    let one_of_each = Errors {
        wrong_type: 1,
        wrong_boundary: 1,
        wrong_type_and_boundary: 1,
        missed: 1,
        spurious: 1,
    };
    assert_eq!(report.errors, Some(one_of_each));
}

#[test]
fn what_unlabelled_tokens_leave_unknown_is_not_scored() {
    let counts = |gold, predicted| {
        let Counts {
            gold,
            predicted,
            correct,
        } = scored(&[gold], &[predicted], Mode::Conlleval).counts;
        [gold, predicted, correct]
    };
    assert_eq!(counts("O _ O", "O B-X O"), [0, 0, 0]);
    assert_eq!(counts("_ I-X O", "B-X I-X O"), [0, 0, 0]);
    assert_eq!(counts("_ B-X O", "O B-X O"), [1, 1, 1]);
    assert_eq!(counts("_ B-X O", "B-X I-X O"), [1, 1, 0]);
    assert_eq!(counts("O _ O", "B-X I-X O"), [0, 1, 0]);
    let report = scored(&["O _ O"], &["B-X I-X O"], Mode::Conlleval);
    assert_eq!(
        (report.accuracy, report.tokens, report.unlabelled),
        (50.0, 2, 1)
    );
}

#[test]
fn for_plain_tags_f1_is_accuracy() {
    let report = scored(&["N N O _ V"], &["N V O N B-X"], Mode::Strict);
    assert_eq!(
        [report.precision, report.recall, report.f1, report.accuracy],
        [50.0; 4]
    );
}

#[test]
fn seen_and_unseen_entities_are_scored_apart() {
    let training = Corpus::from_sentences(vec![Sentence::labelled(["Al", "Bo"], ["B-PER", "O"])]);
    let gold = [Sentence::labelled(["Al", "Bo", "Cy"], ["B-PER"; 3])];
    let report = evaluate_with_seen(
        &gold,
        &[vec!["B-PER", "O", "B-PER"]],
        Mode::Conlleval,
        Some(&Seen::new(&training.sentences)),
    );
    let groups = report.unwrap().familiarity.unwrap();
    assert_eq!(
        (groups.seen.scores.recall, groups.unseen.scores.recall),
        (100.0, 50.0)
    );
}

#[test]
fn predictions_of_another_length_are_refused() {
    assert!(
        evaluate(&[sentence("O O")], &[vec!["O"]], Mode::Conlleval)
            .unwrap_err()
            .to_string()
            .contains("has 2 tokens")
    );
    assert!(evaluate(&[sentence("O")], &[vec!["O"], vec!["O"]], Mode::Conlleval).is_err());
}

/// A system that is right on the first `right` of `total` one-entity sentences.
fn system(right: usize, total: usize) -> Report {
    let predicted: Vec<_> = (0..total)
        .map(|i| if i < right { "B-X" } else { "B-Y" })
        .collect();
    scored(&vec!["B-X"; total], &predicted, Mode::Conlleval)
}

#[test]
fn the_interval_is_the_binomial_one() {
    // 80 ± 1.96 √(0.8 × 0.2 / 400) = 80 ± 3.92
    let interval = bootstrap(&system(320, 400), 4_000, 1);
    assert_abs_diff_eq!(
        &[interval.low, interval.high][..],
        &[76.08, 83.92][..],
        epsilon = 0.35
    );
    assert_eq!(interval, bootstrap(&system(320, 400), 4_000, 1));
}

#[test]
fn the_paired_test_is_the_sign_test() {
    // Five sentences differ, all the same way: p = 2 / 2⁵.
    let comparison = compare(&system(45, 50), &system(40, 50), 10_000, 1);
    assert_abs_diff_eq!(comparison.p_value, 0.0625, epsilon = 0.008);
    assert_eq!((comparison.difference, comparison.other_f1), (10.0, 80.0));
    assert_eq!(
        compare(&system(40, 50), &system(40, 50), 100, 1).p_value,
        1.0
    );
}
