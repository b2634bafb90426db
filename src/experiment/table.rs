//! An experiment's results as a table, in Markdown and in CSV.

use super::{Outcome, Run, RunResult};

/// One candidate on one corpus, over all seeds and folds.
pub struct Line {
    pub corpus: String,
    pub row: String,
    pub point: String,
    pub outcomes: Vec<Outcome>,
    /// Why some run has no outcome.
    pub failure: Option<String>,
    /// Whether it is its row's best on dev.
    pub is_chosen: bool,
}

type Measure = fn(&Outcome) -> Option<f64>;

const DEV_F1: Measure = |outcome| Some(outcome.dev_f1);
pub const TEST_F1: Measure = |outcome| Some(outcome.test?.f1);
pub const SECONDS: Measure =
    |outcome| Some(outcome.epochs.iter().map(|epoch| epoch.train_seconds).sum());
/// Each with its heading, and whether only a chosen line shows it.
const MEASURES: [(&str, Measure, bool); 6] = [
    ("Dev F1", DEV_F1, false),
    (
        "Test precision",
        |outcome| Some(outcome.test?.precision),
        true,
    ),
    ("Test recall", |outcome| Some(outcome.test?.recall), true),
    ("Test F1", TEST_F1, true),
    ("Epochs", |outcome| Some(outcome.epochs.len() as f64), false),
    ("Training seconds", SECONDS, false),
];

impl Line {
    /// The mean, and with several runs their sample standard deviation.
    pub fn summary(&self, measure: impl Fn(&Outcome) -> Option<f64>) -> Option<(f64, Option<f64>)> {
        let values: Vec<f64> = self.outcomes.iter().filter_map(measure).collect();
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        let deviation = (values
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / (count - 1.0))
            .sqrt();
        (count > 0.0).then_some((mean, (count > 1.0).then_some(deviation)))
    }

    /// Test F1 where there is a test set, and otherwise dev F1.
    pub fn score(&self) -> Option<f64> {
        Some(self.summary(TEST_F1).or(self.summary(DEV_F1))?.0)
    }

    fn summaries(&self) -> impl Iterator<Item = Option<(f64, Option<f64>)>> {
        MEASURES.iter().map(|(_, measure, is_test)| {
            self.summary(measure).filter(|_| self.is_chosen || !is_test)
        })
    }
}

pub fn lines(runs: &[Run], results: Vec<RunResult>) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (run, result) in runs.iter().zip(results) {
        let corpus = run.corpus.clone();
        let row = run.candidate.row.clone();
        let point = run.candidate.point.clone();
        if lines
            .last()
            .is_none_or(|last| (&last.corpus, &last.row, &last.point) != (&corpus, &row, &point))
        {
            lines.push(Line {
                corpus,
                row,
                point,
                outcomes: Vec::new(),
                failure: None,
                is_chosen: false,
            });
        }
        let line = lines.last_mut().expect("one was just added");
        match result {
            Ok(outcome) => line.outcomes.push(outcome),
            Err(failure) => line.failure = Some(failure),
        }
    }
    for of_row in
        lines.chunk_by_mut(|one, other| (&one.corpus, &one.row) == (&other.corpus, &other.row))
    {
        let dev = |line: &Line| line.summary(DEV_F1).map_or(0.0, |(mean, _)| mean);
        let whole = of_row
            .iter_mut()
            .rev()
            .filter(|line| line.failure.is_none());
        whole
            .max_by(|one, other| dev(one).total_cmp(&dev(other)))
            .into_iter()
            .for_each(|best| best.is_chosen = true);
    }
    lines
}

/// `text` as Markdown that shows just that.
fn literal(text: &str) -> String {
    let escaped = |character: char| {
        "\\`*_[]<>|&#~!"
            .contains(character)
            .then_some('\\')
            .into_iter()
            .chain([if character.is_control() {
                ' '
            } else {
                character
            }])
    };
    text.chars().flat_map(escaped).collect()
}

pub fn markdown(title: &str, lines: &[Line]) -> String {
    let has_points = lines.iter().any(|line| !line.point.is_empty());
    let has_failures = lines.iter().any(|line| line.failure.is_some());
    let row = |names: [String; 4], measures: Vec<String>, note: String| {
        let [corpus, row, point, runs] = names;
        let cells = [corpus, row]
            .into_iter()
            .chain(has_points.then_some(point))
            .chain([runs])
            .chain(measures)
            .chain(has_failures.then_some(note));
        format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
    };
    let mut text = if title.is_empty() {
        String::new()
    } else {
        format!("# {}\n\n", literal(title))
    };
    text += &row(
        ["Corpus", "Model", "Settings", "Runs"].map(String::from),
        MEASURES.map(|measure| measure.0.into()).into(),
        "Note".into(),
    );
    text += &row(
        ["---", "---", "---", "---:"].map(String::from),
        vec!["---:".into(); MEASURES.len()],
        "---".into(),
    );
    for line in lines {
        let cell = |summary| match summary {
            Some((mean, Some(deviation))) => format!("{mean:.1} ± {deviation:.1}"),
            Some((mean, None)) => format!("{mean:.1}"),
            None => String::new(),
        };
        let names = [
            &line.corpus,
            &line.row,
            &line.point,
            &line.outcomes.len().to_string(),
        ]
        .map(|name| literal(name));
        text += &row(
            names,
            line.summaries().map(cell).collect(),
            literal(line.failure.as_deref().unwrap_or_default()),
        );
    }
    text
}

pub fn csv(lines: &[Line]) -> String {
    // A spreadsheet would run a cell that starts like a formula.
    let text = |cell: &str| {
        if cell.trim_start().starts_with(['=', '+', '-', '@']) {
            format!("'{cell}")
        } else {
            cell.into()
        }
    };
    let headings = MEASURES
        .iter()
        .map(|measure| measure.0.to_lowercase().replace(' ', "_"))
        .flat_map(|name| [name.clone(), name + "_deviation"]);
    let headings = ["corpus", "model", "settings", "runs", "chosen", "note"]
        .map(String::from)
        .into_iter()
        .chain(headings)
        .collect();
    let record = |line: &Line| {
        let names = [
            &line.corpus,
            &line.row,
            &line.point,
            &line.outcomes.len().to_string(),
            &line.is_chosen.to_string(),
            line.failure.as_deref().unwrap_or_default(),
        ];
        let numbers = line
            .summaries()
            .flat_map(|summary| [summary.map(|both| both.0), summary.and_then(|both| both.1)]);
        names
            .map(text)
            .into_iter()
            .chain(numbers.map(|number| {
                number
                    .map(|number| format!("{number:.2}"))
                    .unwrap_or_default()
            }))
            .collect::<Vec<_>>()
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    [headings]
        .into_iter()
        .chain(lines.iter().map(record))
        .try_for_each(|record| writer.write_record(record))
        .expect("a vector takes any bytes");
    String::from_utf8(writer.into_inner().expect("a vector takes any bytes"))
        .expect("the cells were text")
}
