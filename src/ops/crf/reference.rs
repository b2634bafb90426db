use std::ops::Range;

use ndarray::{Array2, s};

use super::{CrfLoss, Scores, Viterbi, is_allowed};
use crate::device::Batch;
use crate::tape::OnReference;

fn log_sum_exp(terms: &[f64]) -> f64 {
    let highest = maximum(terms).max(f64::MIN);
    highest
        + terms
            .iter()
            .map(|term| (term - highest).exp())
            .sum::<f64>()
            .ln()
}

fn maximum(terms: &[f64]) -> f64 {
    terms.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// The batch's scores, with the masks applied. `edge` is both the number of tags and the tag of a
/// sentence's edge.
struct Masked {
    edge: usize,
    emissions: Array2<f64>,
    transitions: Array2<f64>,
    tables: Option<Array2<f64>>,
}

impl Masked {
    fn new(scores: &Scores, batch: &Batch, allowed: Option<&[u32]>) -> Masked {
        let edge = scores.tags();
        let mut emissions = scores.emissions.value.get(batch);
        for ((token, tag), emission) in emissions.indexed_iter_mut() {
            *emission = if is_allowed(allowed, edge, token, tag) {
                *emission
            } else {
                f64::NEG_INFINITY
            };
        }
        let transitions = scores.transitions.value.get(batch) + scores.legal.get(batch);
        Masked {
            edge,
            emissions,
            transitions,
            tables: scores.tables.as_ref().map(|tables| tables.value.get(batch)),
        }
    }

    fn over_tags(&self, term: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..self.edge).map(term).collect()
    }

    /// The transition from the token before `row` to `row`, with the emission there.
    fn step(&self, row: usize, from: usize, to: usize) -> f64 {
        let table = self
            .tables
            .as_ref()
            .map_or(0.0, |tables| tables[[row, from * self.edge + to]]);
        self.transitions[[from, to]] + table + self.emissions[[row, to]]
    }

    /// `[token][tag]`: the scores of all paths up to and with that tag, combined.
    fn alpha(&self, rows: &Range<usize>, combine: fn(&[f64]) -> f64) -> Vec<Vec<f64>> {
        let mut alpha = vec![self.over_tags(|tag| {
            self.transitions[[self.edge, tag]] + self.emissions[[rows.start, tag]]
        })];
        for (t, row) in rows.clone().skip(1).enumerate() {
            alpha.push(self.over_tags(|to| {
                combine(&self.over_tags(|from| alpha[t][from] + self.step(row, from, to)))
            }));
        }
        alpha
    }

    /// `[token][tag]`: the log-sum of all ways to go on from that tag.
    fn beta(&self, rows: &Range<usize>) -> Vec<Vec<f64>> {
        let mut beta = vec![self.over_tags(|tag| self.transitions[[tag, self.edge]]); rows.len()];
        for t in (1..rows.len()).rev() {
            let onward =
                |from| self.over_tags(|to| self.step(rows.start + t, from, to) + beta[t][to]);
            beta[t - 1] = self.over_tags(|from| log_sum_exp(&onward(from)));
        }
        beta
    }

    fn log_sum(&self, rows: &Range<usize>) -> f64 {
        let last = &self.alpha(rows, log_sum_exp)[rows.len() - 1];
        log_sum_exp(&self.over_tags(|tag| last[tag] + self.transitions[[tag, self.edge]]))
    }
}

impl CrfLoss {
    /// All paths count for the loss, and the allowed ones against it.
    fn passes(&self, batch: &Batch) -> [(f64, Masked); 2] {
        let mut weighted = Masked::new(&self.scores, batch, Some(batch.get(self.targets.allowed)));
        let log_weights = self
            .targets
            .log_weights
            .map_or(&[][..], |field| batch.floats(field));
        for (emission, &log_weight) in weighted.emissions.iter_mut().zip(log_weights) {
            *emission += f64::from(log_weight);
        }
        [
            (1.0, Masked::new(&self.scores, batch, None)),
            (-1.0, weighted),
        ]
    }
}

impl OnReference for CrfLoss {
    fn forward(&mut self, batch: &Batch) {
        let passes = self.passes(batch);
        let mut losses = self.losses.value.get(batch);
        for (loss, rows) in losses.iter_mut().zip(batch.ranges(self.scores.sentences)) {
            *loss = passes
                .iter()
                .map(|(sign, masked)| sign * masked.log_sum(&rows))
                .sum();
        }
        self.losses.value.set(losses.view());
    }

    fn backward(&mut self, batch: &Batch) {
        let tags = self.scores.tags();
        let tokens = batch.size(self.scores.sentences.rows);
        let mut d_emissions = Array2::zeros((tokens, tags));
        let mut d_transitions = Array2::zeros((tags + 1, tags + 1));
        let mut d_tables = self
            .scores
            .tables
            .as_ref()
            .map(|_| Array2::zeros((tokens, tags * tags)));
        let passes = self.passes(batch);
        for (rows, upstream) in batch
            .ranges(self.scores.sentences)
            .zip(self.losses.upstream().get(batch))
        {
            for (sign, masked) in &passes {
                let alpha = masked.alpha(&rows, log_sum_exp);
                let beta = masked.beta(&rows);
                let log_sum = masked.log_sum(&rows);
                let gradient = |score: f64| sign * upstream * (score - log_sum).exp();
                for (t, row) in rows.clone().enumerate() {
                    for to in 0..tags {
                        d_emissions[[row, to]] += gradient(alpha[t][to] + beta[t][to]);
                        for from in (0..tags).filter(|_| t > 0) {
                            let gradient = gradient(
                                alpha[t - 1][from] + masked.step(row, from, to) + beta[t][to],
                            );
                            d_transitions[[from, to]] += gradient;
                            d_tables
                                .iter_mut()
                                .for_each(|d_tables| d_tables[[row, from * tags + to]] += gradient);
                        }
                    }
                }
            }
            d_transitions
                .slice_mut(s![tags, ..tags])
                .scaled_add(1.0, &d_emissions.row(rows.start));
            d_transitions
                .slice_mut(s![..tags, tags])
                .scaled_add(1.0, &d_emissions.row(rows.end - 1));
        }
        self.scores.emissions.add_gradient(batch, d_emissions);
        self.scores.transitions.add_gradient(batch, d_transitions);
        if let Some((tables, d_tables)) = self.scores.tables.as_ref().zip(d_tables) {
            tables.add_gradient(batch, d_tables);
        }
    }
}

impl OnReference for Viterbi {
    fn forward(&mut self, batch: &Batch) {
        let masked = Masked::new(
            &self.scores,
            batch,
            self.allowed.map(|allowed| batch.get(allowed)),
        );
        let mut path = self.path.get(batch);
        for rows in batch.ranges(self.scores.sentences) {
            let mut next = masked.edge;
            for (row, best) in rows.clone().zip(masked.alpha(&rows, maximum)).rev() {
                let onward = |tag| {
                    if next == masked.edge {
                        masked.transitions[[tag, next]]
                    } else {
                        masked.step(row + 1, tag, next)
                    }
                };
                let scores = masked.over_tags(|tag| best[tag] + onward(tag));
                next = scores
                    .iter()
                    .position(|&score| score == maximum(&scores))
                    .unwrap_or(0);
                path[[row, 0]] = next as f64;
            }
        }
        self.path.set(path.view());
    }
}
