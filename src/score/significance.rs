//! How far a score would move on another sample of sentences, and whether two systems really
//! differ.
//!
//! Each resample has a generator of its own, so results do not depend on the number of threads.

use fastrand::Rng;
use rayon::prelude::*;
use serde::Serialize;

use super::{Counts, Report};

/// The middle 95% of a statistic over resamples of the sentences.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// Two systems on the same sentences.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub other_f1: f64,
    /// The first system's F1 less the other's.
    pub difference: f64,
    pub interval: Interval,
    /// The chance of a difference at least this large, either way, if the two were interchangeable.
    pub p_value: f64,
}

/// The percentile bootstrap interval of F1. `resamples` is at least 1.
pub fn bootstrap(report: &Report, resamples: usize, seed: u64) -> Interval {
    let sentences = &report.sentences;
    interval(repeat(resamples, seed, |random| {
        let mut total = Counts::default();
        (0..sentences.len()).for_each(|_| total += sentences[random.usize(..sentences.len())]);
        total.scores().f1
    }))
}

/// A paired bootstrap interval of the difference in F1, and a paired randomisation test, which
/// swaps the two systems' answers to each sentence at random. Both reports must be of the same gold
/// sentences.
pub fn compare(first: &Report, other: &Report, resamples: usize, seed: u64) -> Comparison {
    assert_eq!(
        first.sentences.len(),
        other.sentences.len(),
        "both systems tag the same sentences"
    );
    let pairs: Vec<_> = first
        .sentences
        .iter()
        .copied()
        .zip(other.sentences.iter().copied())
        .collect();
    let resampled = repeat(resamples, seed, |random| {
        difference(pairs.iter().map(|_| pairs[random.usize(..pairs.len())]))
    });
    let swapped = repeat(resamples, !seed, |random| {
        difference(pairs.iter().map(|&(one, other)| {
            if random.bool() {
                (one, other)
            } else {
                (other, one)
            }
        }))
    });
    let observed = first.f1 - other.f1;
    let as_large = swapped
        .iter()
        .filter(|by_chance| by_chance.abs() >= observed.abs() - 1e-9)
        .count();
    Comparison {
        other_f1: other.f1,
        difference: observed,
        interval: interval(resampled),
        // The observed assignment is one of the possible ones, so the estimate is never 0.
        p_value: (as_large + 1) as f64 / (resamples + 1) as f64,
    }
}

fn difference(pairs: impl Iterator<Item = (Counts, Counts)>) -> f64 {
    let mut first = Counts::default();
    let mut second = Counts::default();
    for (one, other) in pairs {
        first += one;
        second += other;
    }
    first.scores().f1 - second.scores().f1
}

fn repeat(times: usize, seed: u64, statistic: impl Fn(&mut Rng) -> f64 + Sync) -> Vec<f64> {
    let mut seeds = Rng::with_seed(seed);
    let generators: Vec<_> = (0..times).map(|_| seeds.fork()).collect();
    generators
        .into_par_iter()
        .map(|mut random| statistic(&mut random))
        .collect()
}

fn interval(mut values: Vec<f64>) -> Interval {
    values.sort_by(f64::total_cmp);
    let tail = values.len() / 40;
    Interval {
        low: values[tail],
        high: values[values.len() - 1 - tail],
    }
}
