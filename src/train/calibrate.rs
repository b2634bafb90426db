//! Choosing a trained model's penalty on `O` and its temperature, on the dev set.

use super::Result;
use crate::corpus::Sentence;
use crate::model::{Calibration, Model};
use crate::score::{self, Mode, Report};
use crate::tag::{Analyst, Scored};

const PENALTY_STEP: f32 = 0.5;
const PENALTIES: usize = 11;
const TEMPERATURES: (f32, f32) = (0.7, 5.0);
/// Bounds the tokens × tags² on which a temperature is tried.
const MOST_WORK: usize = 50_000_000;

/// The penalty that gives the best F1, and the scores with it. `scored` is what `model` says of `gold`.
pub fn balance(model: &Model, gold: &[Sentence], scored: &[Scored]) -> Result<(f32, Report)> {
    let (mut reports, labels) = (Vec::new(), model.tags().in_scheme(gold.first().and_then(Sentence::scheme)));
    for step in 0..PENALTIES {
        let calibration = Calibration { outside_penalty: step as f32 * PENALTY_STEP, temperature: 1.0 };
        let mut analyst = Analyst::new(&model.calibrated(calibration))?;
        let label = |scored: &Scored| {
            let chart = (!scored.tags.is_empty()).then(|| analyst.chart(scored, &[])).flatten();
            labels.decode(&chart.map_or(Vec::new(), |mut chart| chart.best_paths(1).swap_remove(0)))
        };
        reports.push(score::evaluate(gold, &scored.iter().map(label).collect::<Vec<_>>(), Mode::default())?);
    }
    // Neighbours are averaged in, since one dev set's F1 is noisy. Of equals, the smallest penalty is taken.
    let f1 = |step: usize| reports[step.min(PENALTIES - 1)].f1;
    let smooth = |step: &usize| f1(step.saturating_sub(1)) + 2.0 * f1(*step) + f1(step + 1);
    let best = (0..PENALTIES).rev().max_by(|one, other| smooth(one).total_cmp(&smooth(other))).unwrap_or(0);
    Ok((best as f32 * PENALTY_STEP, reports.swap_remove(best)))
}

/// The temperature at which the probabilities of predicted entities, or of plain tags, best tell which are right.
pub fn temperature(model: &Model, gold: &[Sentence], scored: &[Scored]) -> Result<f32> {
    let stride = (gold.iter().map(Sentence::len).sum::<usize>() * model.tags().len().pow(2)).div_ceil(MOST_WORK);
    let loss = |temperature: f32| {
        let (mut analyst, mut outcomes) =
            (Analyst::new(&model.calibrated(Calibration { temperature, ..model.calibration() }))?, Vec::new());
        for (sentence, scored) in gold.iter().zip(scored).step_by(stride.max(1)) {
            let is_known = !sentence.is_empty() && sentence.unlabelled() == 0;
            let Some(mut chart) = is_known.then(|| analyst.chart(scored, &[])).flatten() else { continue };
            let (path, truth) = (chart.best_paths(1).swap_remove(0), model.tags().encode(sentence));
            if model.tags().is_plain() {
                outcomes.extend(
                    (0..path.len())
                        .map(|token| (chart.label_probability(&path, token), truth[token] == Some(path[token]))),
                );
            }
            let entities = chart.spans(&truth.iter().map(|tag| tag.unwrap_or(0)).collect::<Vec<_>>());
            outcomes
                .extend(chart.spans(&path).iter().map(|span| (chart.span_probability(span), entities.contains(span))));
        }
        // The squared error, and a pull towards 1 that only a small dev set feels.
        let errors =
            outcomes.iter().map(|&(probability, is_right)| (probability - f64::from(u8::from(is_right))).powi(2));
        Ok::<_, super::Error>(errors.sum::<f64>() + f64::from(temperature.ln()).powi(2))
    };
    // A golden-section search on the logarithm.
    const GOLDEN: f32 = 0.618_034;
    let (mut low, mut high) = (TEMPERATURES.0.ln(), TEMPERATURES.1.ln());
    let mut best = low + GOLDEN * (high - low);
    let mut least = loss(best.exp())?;
    for _ in 0..8 {
        let other = low + high - best;
        let value = loss(other.exp())?;
        let worse = if value < least { std::mem::replace(&mut best, other) } else { other };
        least = least.min(value);
        *(if worse < best { &mut low } else { &mut high }) = worse;
    }
    Ok(best.exp())
}
