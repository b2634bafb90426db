//! The picture of a run: its loss, training accuracy and dev F1 by epoch, side by side.

use plotters::prelude::*;

use super::Epoch;

type Measure = fn(&Epoch) -> f64;

const PANELS: [(&str, Measure); 3] = [
    ("Loss", |epoch| epoch.loss),
    ("Training accuracy (%)", |epoch| epoch.train_accuracy),
    ("Dev F1 (%)", |epoch| epoch.dev_f1),
];
const INK: RGBColor = RGBColor(31, 99, 180);

/// An SVG document. There must be at least one epoch.
pub fn draw(epochs: &[Epoch]) -> String {
    let mut document = String::new();
    draw_into(&mut document, epochs).expect("drawing into a string cannot fail");
    document
}

fn draw_into(document: &mut String, epochs: &[Epoch]) -> Result<(), Box<dyn std::error::Error>> {
    let page = SVGBackend::with_string(document, (1080, 320)).into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, (title, measure)) in page.split_evenly((1, PANELS.len())).iter().zip(PANELS) {
        let points = epochs.iter().map(|epoch| (epoch.epoch, measure(epoch)));
        let (low, high) = points.clone().fold((f64::MAX, f64::MIN), |(low, high), (_, y)| (low.min(y), high.max(y)));
        let margin = (0.05 * (high - low)).max(1e-3 * high.abs()).max(0.01);
        let mut chart = ChartBuilder::on(panel)
            .caption(title, ("sans-serif", 18))
            .margin(14)
            .x_label_area_size(36)
            .y_label_area_size(52)
            .build_cartesian_2d(0..epochs.len() + 1, low - margin..high + margin)?;
        chart
            .configure_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .x_labels(8)
            .y_labels(7)
            .x_desc("Epoch")
            .label_style(("sans-serif", 14))
            .draw()?;
        chart.draw_series(LineSeries::new(points, INK.filled().stroke_width(2)).point_size(2))?;
    }
    Ok(page.present()?)
}
