//! An experiment's pictures for one corpus: learning curves, F1 by label, and accuracy against
//! time.

use super::Line;
use super::table::SECONDS;
use crate::plot::{Axis, Panel, Series, draw as draw_panels};

/// Each picture's kind and its SVG. Only the lines that were chosen on dev are drawn.
pub fn draw(lines: &[Line]) -> Vec<(&'static str, String)> {
    let chosen: Vec<&Line> = lines.iter().filter(|line| line.is_chosen).collect();
    let panel = |title: &str, x: Axis, points: &dyn Fn(&Line) -> Vec<(f64, f64)>| {
        let series = chosen
            .iter()
            .map(|line| Series {
                name: line.row.clone(),
                points: points(line),
            })
            .collect();
        Panel {
            title: format!("{title}: {}", lines[0].corpus),
            x,
            series,
        }
    };
    let curve = |line: &Line| {
        let means = (0..)
            .map_while(|epoch| line.summary(|outcome| Some(outcome.epochs.get(epoch)?.dev_f1)));
        means
            .zip(1..)
            .map(|((mean, _), epoch)| (f64::from(epoch), mean))
            .collect()
    };
    let mut labels: Vec<String> = chosen
        .iter()
        .flat_map(|line| &line.outcomes)
        .flat_map(|outcome| &outcome.types)
        .map(|kind| kind.0.clone())
        .collect();
    labels.sort();
    labels.dedup();
    let by_label = |line: &Line| {
        let mean = |label| {
            line.summary(|outcome| Some(outcome.types.iter().find(|kind| kind.0 == label)?.1))
        };
        labels
            .iter()
            .zip(0..)
            .filter_map(|(label, place)| Some((f64::from(place), mean(label.clone())?.0)))
            .collect()
    };
    let against_time = |line: &Line| {
        line.summary(SECONDS)
            .map(|seconds| seconds.0)
            .zip(line.score())
            .into_iter()
            .collect()
    };
    let panels = [
        ("curves", panel("Dev F1 (%)", Axis::Counts("Epoch"), &curve)),
        (
            "labels",
            panel(
                "Test F1 (%) by label",
                Axis::Names(labels.clone()),
                &by_label,
            ),
        ),
        (
            "time",
            panel(
                "F1 (%) against time",
                Axis::Amounts("Training seconds"),
                &against_time,
            ),
        ),
    ];
    let drawn = panels
        .into_iter()
        .filter(|(_, panel)| panel.series.iter().any(|series| !series.points.is_empty()));
    drawn
        .map(|(kind, panel)| (kind, draw_panels(&[panel], (760, 460))))
        .collect()
}
