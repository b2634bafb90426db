//! A scorer's report as a page: scores by type, what is mistaken for what, and the errors in their
//! sentences.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use html_escape::encode_text;

use super::{Mark, PAGE_END, page_start, sentence};
use crate::corpus::{Sentence, Span};
use crate::score::{Counts, Mistake, Report, Scores};

const MOST_CONFUSIONS: usize = 40;
const MOST_SENTENCES: usize = 500;

fn row(tag: &str, cells: impl IntoIterator<Item = impl ToString>) -> String {
    let cells = cells.into_iter().map(|cell| {
        format!(
            "<{tag}><bdi>{}</bdi></{tag}>",
            encode_text(&cell.to_string())
        )
    });
    format!("<tr>{}</tr>\n", cells.collect::<String>())
}

fn scores(report: &Report) -> String {
    let line = |name: &str, scores: Scores, counts: Option<Counts>| {
        let counts = counts
            .iter()
            .flat_map(|counts| [counts.gold, counts.predicted, counts.correct])
            .map(|count| count.to_string());
        let scores =
            [scores.precision, scores.recall, scores.f1].map(|score| format!("{score:.2}"));
        row(
            "td",
            [name.to_owned()].into_iter().chain(scores).chain(counts),
        )
    };
    let groups = report
        .familiarity
        .iter()
        .flat_map(|both| [&both.seen, &both.unseen]);
    let types: String = report
        .types
        .iter()
        .chain(groups)
        .map(|kind| line(&kind.name, kind.scores, Some(kind.counts)))
        .collect();
    let totals = line("micro", report.counts.scores(), Some(report.counts))
        + &line("macro", report.macro_average, None);
    format!(
        "<table>\n{}{types}{totals}</table>\n",
        row(
            "th",
            [
                "Type",
                "Precision",
                "Recall",
                "F1",
                "Gold",
                "Predicted",
                "Correct"
            ]
        )
    )
}

fn confusions(mistakes: &[Mistake]) -> String {
    let mut counts: BTreeMap<(&str, String), usize> = BTreeMap::new();
    let overlap =
        |one: &Span<String>, other: &Span<String>| one.start < other.end && other.start < one.end;
    for Mistake {
        gold, predicted, ..
    } in mistakes
    {
        for span in gold {
            let taken_for = match predicted
                .get(predicted.partition_point(|other| other.end <= span.start))
                .filter(|other| overlap(span, other))
            {
                Some(other) if (other.start, other.end) == (span.start, span.end) => {
                    other.kind.clone()
                }
                Some(other) => format!("{}, with other edges", other.kind),
                None => "nothing".into(),
            };
            *counts.entry((&span.kind, taken_for)).or_default() += 1;
        }
        for span in predicted.iter().filter(|span| {
            !gold
                .get(gold.partition_point(|other| other.end <= span.start))
                .is_some_and(|other| overlap(span, other))
        }) {
            *counts.entry(("nothing", span.kind.clone())).or_default() += 1;
        }
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let rows = counts
        .iter()
        .take(MOST_CONFUSIONS)
        .map(|((gold, predicted), count)| {
            row("td", [gold, predicted.as_str(), &count.to_string()])
        });
    format!(
        "<table class=\"names\">\n{}{}</table>\n",
        row("th", ["Gold", "Predicted", "Times"]),
        rows.collect::<String>()
    )
}

fn in_context(words: &Sentence, mistake: &Mistake) -> String {
    let text = words.words().collect::<Vec<_>>().join(" ");
    let ends = words.words().scan(0, |end, word| {
        Some(std::mem::replace(end, *end + word.len() + 1)..*end - 1)
    });
    let bytes: Vec<_> = ends.collect();
    let [gold, predicted] = [&mistake.gold, &mistake.predicted].map(|spans| {
        let marks = spans.iter().map(|span| Mark {
            bytes: bytes[span.start].start..bytes[span.end - 1].end,
            label: &span.kind,
            probability: None,
        });
        sentence(&text, &marks.collect::<Vec<_>>())
    });
    let place = words.place().to_string();
    let place = encode_text(place.rsplit(['/', '\\']).next().unwrap_or_default());
    format!(
        "<div class=\"mistake\"><small><bdi>{place}</bdi></small>\n<small>gold</small>{gold}<small>predicted</small>{predicted}</div>\n"
    )
}

/// `gold` is what `report` scored against.
pub fn evaluation(report: &Report, gold: &[Sentence]) -> String {
    let Report {
        f1,
        accuracy,
        tokens,
        mistakes,
        ..
    } = report;
    let shown: String = mistakes
        .iter()
        .take(MOST_SENTENCES)
        .map(|mistake| in_context(&gold[mistake.sentence], mistake))
        .collect();
    let wrong = mistakes.len();
    let all = gold.len();
    let more = if wrong > MOST_SENTENCES {
        format!("; these are the first {MOST_SENTENCES}")
    } else {
        String::new()
    };
    format!(
        "{}<h1>F1 {f1:.2}</h1>\n<p>Accuracy {accuracy:.2} on {tokens} tokens. Mode: {}.</p>\n<h2>Scores by type</h2>\n{}\
         <h2>Confusions</h2>\n{}<h2>Errors in context</h2>\n<p>{wrong} of {all} sentences have errors{more}. Only what differs is marked.</p>\n{shown}{PAGE_END}",
        page_start("Evaluation"),
        format!("{:?}", report.mode).to_lowercase(),
        scores(report),
        confusions(mistakes),
    )
}
