//! Small charts as SVG.

use plotters::coord::Shift;
use plotters::prelude::*;

const FONT: &str = "sans-serif";
const LEGEND_WIDTH: u32 = 340;
const LEGEND_LINE: u32 = 20;

pub enum Axis {
    /// Whole numbers, whose points are joined by lines.
    Counts(&'static str),
    Amounts(&'static str),
    /// A name for each of 0, 1 and so on.
    Names(Vec<String>),
}

pub struct Series {
    /// Empty to leave it out of the legend.
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

/// It must have a point.
pub struct Panel {
    pub title: String,
    pub x: Axis,
    pub series: Vec<Series>,
}

type DrawResult = Result<(), Box<dyn std::error::Error>>;

/// Panels of this size side by side, with the first one's legend.
pub fn draw(panels: &[Panel], (width, height): (u32, u32)) -> String {
    let mut document = String::new();
    let names = panels[0]
        .series
        .iter()
        .filter(|series| !series.name.is_empty())
        .count() as u32;
    let mut draw = || -> DrawResult {
        let width = width * panels.len() as u32;
        let height = height.max(LEGEND_LINE * (names + 3));
        let page =
            SVGBackend::with_string(&mut document, (width + names.min(1) * LEGEND_WIDTH, height))
                .into_drawing_area();
        page.fill(&WHITE)?;
        let (charts, legend) = page.split_horizontally(width);
        charts
            .split_evenly((1, panels.len()))
            .iter()
            .zip(panels)
            .try_for_each(|(area, panel)| draw_panel(area, panel))?;
        for (number, series) in panels[0].series.iter().enumerate().take(names as usize) {
            let y = (LEGEND_LINE as usize * (number + 2)) as i32;
            legend.draw(&Circle::new((8, y + 6), 5, series_colour(number).filled()))?;
            legend.draw(&Text::new(
                series.name.replace(char::is_control, " "),
                (22, y),
                (FONT, 15),
            ))?;
        }
        Ok(page.present()?)
    };
    draw().expect("drawing into a string cannot fail");
    document
}

/// Neighbours in the legend are far apart in hue.
fn series_colour(number: usize) -> HSLColor {
    HSLColor(
        (0.59 + 0.381_966 * number as f64).fract(),
        0.7,
        [0.42, 0.3, 0.58][number / 7 % 3],
    )
}

fn draw_panel(
    area: &DrawingArea<SVGBackend, Shift>,
    Panel { title, x, series }: &Panel,
) -> DrawResult {
    let range = |part: fn(&(f64, f64)) -> f64, least_margin: f64| {
        let values = series.iter().flat_map(|series| &series.points).map(part);
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        let margin = (0.05 * (high - low))
            .max(1e-3 * high.abs())
            .max(least_margin);
        low - margin..high + margin
    };
    let mut chart = ChartBuilder::on(area)
        .caption(title.replace(char::is_control, " "), (FONT, 18))
        .margin(14)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(range(|point| point.0, 0.5), range(|point| point.1, 0.01))?;
    let (description, ticks) = match x {
        Axis::Counts(description) | Axis::Amounts(description) => (*description, 8),
        Axis::Names(names) => ("", names.len() + 2),
    };
    let tick = |&value: &f64| match x {
        Axis::Amounts(_) => format!("{}", (value * 100.0).round() / 100.0),
        _ if (value - value.round()).abs() > 1e-6 => String::new(),
        Axis::Counts(_) => format!("{value:.0}"),
        Axis::Names(names) => names
            .get(value.round() as usize)
            .cloned()
            .unwrap_or_default(),
    };
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT)
        .max_light_lines(1)
        .x_labels(ticks)
        .y_labels(7)
        .x_label_formatter(&tick);
    mesh.x_desc(description).label_style((FONT, 14)).draw()?;
    for (number, Series { points, .. }) in series.iter().enumerate() {
        // Series that share a name on the axis stand side by side.
        let shift = if matches!(x, Axis::Names(_)) {
            0.6 * ((number as f64 + 0.5) / series.len() as f64 - 0.5)
        } else {
            0.0
        };
        let is_line = matches!(x, Axis::Counts(_));
        if is_line {
            chart.draw_series(LineSeries::new(
                points.iter().copied(),
                series_colour(number).stroke_width(2),
            ))?;
        }
        chart.draw_series(points.iter().map(|&(x, y)| {
            Circle::new(
                (x + shift, y),
                if is_line { 2 } else { 5 },
                series_colour(number).filled(),
            )
        }))?;
    }
    Ok(())
}
