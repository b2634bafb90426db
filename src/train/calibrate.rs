//! Choosing a trained model's penalty on `O` and its temperature, on the dev set.

use std::ops::Range;

use super::Result;
use crate::corpus::Sentence;
use crate::model::{self, Calibration, Model};
use crate::score::{self, Counts, Mode, Report};
use crate::tag::{LatticeDecoder, Scored};

const PENALTY_STEP: f32 = 0.5;
const PENALTIES: usize = 11;
const TEMPERATURES: (f32, f32) = (0.7, 5.0);
/// Bounds the tokens × tags² on which a temperature is tried.
const MOST_WORK: usize = 50_000_000;

/// A path that is one sentence's best under a run of penalties, each given by its number of steps.
struct Stretch {
    sentence: usize,
    penalties: Range<usize>,
    path: Vec<u32>,
}

/// The penalty that gives the best F1, and the scores with it. `scored` is what `model` says of
/// `gold`.
pub fn balance(model: &Model, gold: &[Sentence], scored: &[Scored]) -> Result<(f32, Report)> {
    let penalised = |steps: usize| Calibration {
        outside_penalty: steps as f32 * PENALTY_STEP,
        temperature: 1.0,
    };
    let decoders =
        (0..PENALTIES).map(|steps| LatticeDecoder::new(&model.calibrated(penalised(steps))));
    let mut decoders = decoders.collect::<model::Result<Vec<_>>>()?;
    let mut stretches = Vec::new();
    for (sentence, scored) in scored.iter().enumerate() {
        add_stretches(&mut stretches, &mut decoders, sentence, scored);
    }

    // Each path is scored once, and counts for all its penalties.
    let labels = model
        .tags()
        .in_scheme(gold.first().and_then(Sentence::scheme));
    let repeated: Vec<Sentence> = stretches
        .iter()
        .map(|stretch| gold[stretch.sentence].clone())
        .collect();
    let predicted: Vec<Vec<&str>> = stretches
        .iter()
        .map(|stretch| labels.decode(&stretch.path))
        .collect();
    let report = score::evaluate(&repeated, &predicted, Mode::default())?;
    let mut counts = [Counts::default(); PENALTIES];
    for (stretch, &own) in stretches.iter().zip(report.by_sentence()) {
        counts[stretch.penalties.clone()]
            .iter_mut()
            .for_each(|sum| *sum += own);
    }

    // Neighbours are averaged in, since one dev set's F1 is noisy. Of equals, the smallest penalty
    // is taken.
    let f1 = |steps: usize| counts[steps.min(PENALTIES - 1)].scores().f1;
    let smooth = |steps: &usize| f1(steps.saturating_sub(1)) + 2.0 * f1(*steps) + f1(steps + 1);
    let best = (0..PENALTIES)
        .rev()
        .max_by(|one, other| smooth(one).total_cmp(&smooth(other)))
        .unwrap_or(0);
    let chosen = stretches
        .iter()
        .zip(predicted)
        .filter(|(stretch, _)| stretch.penalties.contains(&best));
    let predicted: Vec<Vec<&str>> = chosen.map(|(_, labels)| labels).collect();
    Ok((
        penalised(best).outside_penalty,
        score::evaluate(gold, &predicted, Mode::default())?,
    ))
}

/// A path's score is linear in the penalty, so one that is best under two penalties is best between
/// them. The ends of its stretch are therefore found by bisection, and most sentences are decoded
/// only twice.
fn add_stretches(
    stretches: &mut Vec<Stretch>,
    decoders: &mut [LatticeDecoder],
    sentence: usize,
    scored: &Scored,
) {
    let mut decoded: [Option<Vec<u32>>; PENALTIES] = Default::default();
    let mut decode = |steps: usize| {
        let best_path = || {
            let lattice = if scored.tags.is_empty() {
                None
            } else {
                decoders[steps].lattice(scored, &[])
            };
            lattice.map_or(Vec::new(), |mut lattice| {
                lattice.best_paths(1).swap_remove(0)
            })
        };
        decoded[steps].get_or_insert_with(best_path).clone()
    };
    let all: [usize; PENALTIES] = std::array::from_fn(|steps| steps);
    let last_path = decode(PENALTIES - 1);
    let mut start = 0;
    while start < PENALTIES {
        let path = decode(start);
        let later = &all[start + 1..];
        let same = if path == last_path {
            later.len()
        } else {
            later.partition_point(|&steps| decode(steps) == path)
        };
        stretches.push(Stretch {
            sentence,
            penalties: start..start + 1 + same,
            path,
        });
        start += 1 + same;
    }
}

/// The temperature at which the probabilities of predicted entities, or of plain tags, best tell
/// which are right.
pub fn temperature(model: &Model, gold: &[Sentence], scored: &[Scored]) -> Result<f32> {
    let stride = (gold.iter().map(Sentence::len).sum::<usize>() * model.tags().len().pow(2))
        .div_ceil(MOST_WORK);
    let loss = |temperature: f32| {
        let mut decoder = LatticeDecoder::new(&model.calibrated(Calibration {
            temperature,
            ..model.calibration()
        }))?;
        let mut outcomes = Vec::new();
        for (sentence, scored) in gold.iter().zip(scored).step_by(stride.max(1)) {
            let is_known = !sentence.is_empty() && sentence.unlabelled() == 0;
            let Some(mut lattice) = is_known.then(|| decoder.lattice(scored, &[])).flatten() else {
                continue;
            };
            let path = lattice.best_paths(1).swap_remove(0);
            let truth = model.tags().encode(sentence);
            if model.tags().is_plain() {
                outcomes.extend((0..path.len()).map(|token| {
                    (
                        lattice.label_probability(&path, token),
                        truth[token] == Some(path[token]),
                    )
                }));
            }
            let entities =
                lattice.spans(&truth.iter().map(|tag| tag.unwrap_or(0)).collect::<Vec<_>>());
            outcomes.extend(
                lattice
                    .spans(&path)
                    .iter()
                    .map(|span| (lattice.span_probability(span), entities.contains(span))),
            );
        }
        // The squared error, and a pull towards 1 that only a small dev set feels.
        let errors = outcomes
            .iter()
            .map(|&(probability, is_right)| (probability - f64::from(u8::from(is_right))).powi(2));
        Ok::<_, super::Error>(errors.sum::<f64>() + f64::from(temperature.ln()).powi(2))
    };
    // A golden-section search on the logarithm.
    const GOLDEN: f32 = 0.618_034;
    let mut low = TEMPERATURES.0.ln();
    let mut high = TEMPERATURES.1.ln();
    let mut best = low + GOLDEN * (high - low);
    let mut least = loss(best.exp())?;
    for _ in 0..8 {
        let other = low + high - best;
        let value = loss(other.exp())?;
        let worse = if value < least {
            std::mem::replace(&mut best, other)
        } else {
            other
        };
        least = least.min(value);
        *(if worse < best { &mut low } else { &mut high }) = worse;
    }
    Ok(best.exp())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::made_up_corpus;
    use crate::model::Preset;

    #[test]
    fn bisection_finds_the_path_of_every_penalty() {
        let settings = Preset::find("default").unwrap().settings();
        let model = Model::new(&settings, &made_up_corpus(&settings, 20)).unwrap();
        let penalised = |steps| Calibration {
            outside_penalty: steps as f32 * PENALTY_STEP,
            temperature: 1.0,
        };
        let mut decoders: Vec<_> = (0..PENALTIES)
            .map(|steps| LatticeDecoder::new(&model.calibrated(penalised(steps))).unwrap())
            .collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut most_stretches = 0;
        for tokens in 1..40 {
            let score = |at: usize| {
                4.0 * random.f32()
                    + if at.is_multiple_of(model.tags().len()) {
                        5.0
                    } else {
                        0.0
                    }
            };
            let emissions = (0..tokens * model.tags().len()).map(score).collect();
            let scored = Scored {
                tags: vec![0; tokens],
                emissions,
                ..Scored::default()
            };
            let mut stretches = Vec::new();
            add_stretches(&mut stretches, &mut decoders, 0, &scored);
            let found = stretches
                .iter()
                .flat_map(|stretch| stretch.penalties.clone().map(|_| stretch.path.clone()));
            let expected = decoders.iter_mut().map(|one| {
                one.lattice(&scored, &[])
                    .unwrap()
                    .best_paths(1)
                    .swap_remove(0)
            });
            assert!(found.eq(expected), "{tokens} tokens");
            most_stretches = most_stretches.max(stretches.len());
        }
        assert!(most_stretches > 5);
    }
}
