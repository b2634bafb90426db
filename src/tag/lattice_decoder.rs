//! From a sentence's scores to probabilities, constrained paths and the next best paths. All come
//! from one lattice.

use std::ops::Range;

use ndarray::Array2;

use crate::corpus::{Label, Role, Span, TagSet, spans};
use crate::device::{Batch, Cpu};
use crate::model::{Calibration, Model, Result};
use crate::ops::crf::{Chain, Lattice, Transitions, mask_words};

/// What the network says of a sentence.
#[derive(Clone, Debug, Default)]
pub struct Scored {
    /// Each word's tag on the best path.
    pub tags: Vec<u32>,
    /// `[rows, K]`. A row is a word, unless `first_rows` says otherwise.
    pub emissions: Vec<f32>,
    /// `[rows, K, K]`, for a model with a table of transitions at each token.
    pub tables: Option<Vec<f32>>,
    /// For a model that labels characters: the row of each word's first one.
    pub first_rows: Option<Vec<usize>>,
}

/// A demand on some tokens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// They are exactly one entity of this type, by its number; with plain tags, each has this tag.
    Force(Range<usize>, u32),
    /// None of them is in an entity of this type, or of any type.
    Forbid(Range<usize>, Option<u32>),
}

/// Scratch space for one thread.
pub struct LatticeDecoder {
    model: Model,
    /// `[K + 1, K + 1]`, with the penalty and the temperature applied.
    scores: Vec<f32>,
    transitions: Transitions,
    /// All zero, for a chain whose tables hold its transitions.
    no_transitions: Transitions,
    lattice: Lattice,
    emissions: Vec<f32>,
    tables: Option<Vec<f32>>,
    allowed: Option<Vec<u32>>,
}

/// One sentence's lattice.
pub struct SentenceLattice<'a> {
    tags: &'a TagSet,
    transitions: &'a Transitions,
    chain: Chain<'a>,
    lattice: &'a mut Lattice,
    log_sum: Option<f64>,
}

impl LatticeDecoder {
    pub fn new(model: &Model) -> Result<LatticeDecoder> {
        let tags = model.tags().len();
        let level = Cpu::default().level();
        let Calibration { temperature, .. } = model.calibration();
        let legal = model.legal_transitions(false);
        let zeros = vec![0.0; (tags + 1).pow(2)];
        let learnt = model
            .network()
            .crf
            .transitions
            .as_ref()
            .map(|transitions| transitions.download(&Batch::default()))
            .transpose()?;
        let [learnt, legal] =
            [learnt.as_ref().unwrap_or(&zeros), &legal].map(|scores| tempered(scores, temperature));
        let mut transitions = Transitions::default();
        let mut no_transitions = Transitions::default();
        transitions.set(level, tags, &learnt, &legal);
        no_transitions.set(level, tags, &zeros, &zeros);
        let scores = learnt
            .iter()
            .zip(legal)
            .map(|(learnt, legal)| learnt + legal)
            .collect();
        Ok(LatticeDecoder {
            model: model.clone(),
            scores,
            transitions,
            no_transitions,
            lattice: Lattice::default(),
            emissions: Vec::new(),
            tables: None,
            allowed: None,
        })
    }

    /// The lattice of a sentence that is not empty. `None` if the constraints leave some token no
    /// tag.
    pub fn lattice(
        &mut self,
        scored: &Scored,
        constraints: &[Constraint],
    ) -> Option<SentenceLattice<'_>> {
        let temperature = self.model.calibration().temperature;
        self.emissions = tempered(&scored.emissions, temperature);
        self.tables = scored
            .tables
            .as_deref()
            .map(|tables| tempered(tables, temperature));
        if let Some(first_rows) = &scored.first_rows {
            self.sum_out_characters(first_rows);
        }
        let tags = self.model.tags();
        self.allowed = if constraints.is_empty() {
            None
        } else {
            Some(mask(tags, scored.tags.len(), constraints)?)
        };
        let chain = Chain {
            emissions: &self.emissions,
            tables: self.tables.as_deref(),
            allowed: self.allowed.as_deref(),
        };
        let transitions = if scored.first_rows.is_some() {
            &self.no_transitions
        } else {
            &self.transitions
        };
        Some(SentenceLattice {
            tags,
            transitions,
            chain,
            lattice: &mut self.lattice,
            log_sum: None,
        })
    }

    /// Turns a chain of characters into one of words, by summing over the tags of all but their
    /// first characters.
    fn sum_out_characters(&mut self, first_rows: &[usize]) {
        let tags = self.model.tags().len();
        let score = |from: usize, to: usize| self.scores[from * (tags + 1) + to];
        let step = |row: usize| {
            let table = |from, to| {
                self.tables
                    .as_ref()
                    .map_or(0.0, |tables| tables[(row * tags + from) * tags + to])
            };
            Array2::from_shape_fn((tags, tags), |(from, to)| {
                f64::from(score(from, to) + table(from, to) + self.emissions[row * tags + to]).exp()
            })
        };
        // A constant factor changes no probability, so each product is scaled to stay within range.
        let through = |rows: Range<usize>| {
            rows.fold(Array2::eye(tags), |product: Array2<f64>, row| {
                let product = product.dot(&step(row));
                &product / product.sum()
            })
        };
        let mut emissions = vec![0.0; first_rows.len() * tags];
        let mut tables = vec![0.0; tags * tags];
        for pair in first_rows.windows(2) {
            tables.extend(
                through(pair[0] + 1..pair[1] + 1)
                    .iter()
                    .map(|weight| weight.ln() as f32),
            );
        }
        let last = emissions.len() - tags;
        let rest = through(first_rows[first_rows.len() - 1] + 1..self.emissions.len() / tags);
        for tag in 0..tags {
            emissions[tag] += score(tags, tag) + self.emissions[tag];
            emissions[last + tag] += (0..tags)
                .map(|end| rest[[tag, end]] * f64::from(score(end, tags)).exp())
                .sum::<f64>()
                .ln() as f32;
        }
        self.emissions = emissions;
        self.tables = Some(tables);
    }
}

fn tempered(scores: &[f32], temperature: f32) -> Vec<f32> {
    scores.iter().map(|score| score / temperature).collect()
}

/// The tags that `constraints` leave to each token.
fn mask(tags: &TagSet, tokens: usize, constraints: &[Constraint]) -> Option<Vec<u32>> {
    let words = mask_words(tags.len());
    let mut mask = vec![0; tokens * words];
    let mut allowed = vec![true; tokens * tags.len()];
    let mut keep = |token: usize, holds: &dyn Fn(u32) -> bool| {
        allowed
            .iter_mut()
            .skip(token * tags.len())
            .zip(0..tags.len() as u32)
            .for_each(|(allowed, tag)| *allowed &= holds(tag));
    };
    for constraint in constraints {
        match constraint.clone() {
            Constraint::Force(range, kind) => {
                let span = Span {
                    start: range.start,
                    end: range.end,
                    kind,
                };
                range.for_each(|token| keep(token, &|tag| tag == tags.tag_in(&span, token)));
                keep(span.end, &|tag| {
                    tags.is_plain()
                        || !tags.label(tag).continues(&Label {
                            role: Role::Inside,
                            kind,
                        })
                });
            }
            Constraint::Forbid(range, kind) => {
                let is_other = |tag| {
                    tags.kind(tag)
                        .is_none_or(|own| kind.is_some_and(|kind| kind != own))
                };
                range.for_each(|token| keep(token, &is_other));
            }
        }
    }
    for (mask, allowed) in mask
        .chunks_exact_mut(words)
        .zip(allowed.chunks_exact(tags.len()))
    {
        allowed
            .iter()
            .enumerate()
            .for_each(|(tag, &is_allowed)| mask[tag / 32] |= u32::from(is_allowed) << (tag % 32));
    }
    mask.chunks_exact(words)
        .all(|words| words.iter().any(|&word| word != 0))
        .then_some(mask)
}

impl SentenceLattice<'_> {
    /// At most `count` paths, the likeliest first.
    pub fn best_paths(&mut self, count: usize) -> Vec<Vec<u32>> {
        self.lattice.best_paths(self.transitions, self.chain, count)
    }

    fn marginalize(&mut self) -> f64 {
        *self
            .log_sum
            .get_or_insert_with(|| self.lattice.marginalize(self.transitions, self.chain))
    }

    pub fn log_probability(&mut self, path: &[u32]) -> f64 {
        (self.lattice.path_score(self.transitions, self.chain, path) - self.marginalize()).min(0.0)
    }

    /// The entities of `path`, with their types by number.
    pub fn spans(&self, path: &[u32]) -> Vec<Span<u32>> {
        spans(if self.tags.is_plain() { 0 } else { path.len() }, |token| {
            self.tags.label(path[token])
        })
        .collect()
    }

    fn event(
        &mut self,
        tokens: std::ops::RangeInclusive<usize>,
        allows: impl Fn(usize, Label<u32>, Label<u32>) -> bool,
    ) -> f64 {
        self.marginalize();
        let label = |tag: Option<usize>| self.tags.label(tag.unwrap_or(0) as u32);
        self.lattice
            .probability(self.transitions, self.chain, tokens, |token, from, to| {
                allows(token, label(from), label(to))
            })
    }

    /// The probability of an entity with exactly these edges and this type.
    pub fn span_probability(&mut self, span: &Span<u32>) -> f64 {
        self.event(span.start..=span.end, |token, from, to| match token {
            _ if token == span.start => {
                to.role != Role::Outside && to.kind == span.kind && !to.continues(&from)
            }
            _ => to.continues(&from) == (token < span.end),
        })
    }

    /// The probability that `token` has the label that `path` gives it, in the user's scheme.
    pub fn label_probability(&mut self, path: &[u32], token: usize) -> f64 {
        if self.tags.is_plain() || path[token] == 0 {
            self.marginalize();
            return self
                .lattice
                .marginal(self.transitions, token, path[token] as usize)
                .min(1.0);
        }
        // A label says some of these: the type, whether an entity starts (beside another), and
        // whether it ends.
        let tags = self.tags;
        let scheme = self.tags.scheme();
        let start = |from: Label<u32>, to: Label<u32>| {
            let is_adjacent = from.role != Role::Outside && from.kind == to.kind;
            let span = Span {
                start: usize::from(!to.continues(&from)),
                end: 3,
                kind: (),
            };
            (to.role != Role::Outside).then(|| (to.kind, scheme.role(&span, 1, is_adjacent)))
        };
        let end = |from: Label<u32>, to: Label<u32>| scheme.marks_ends() && !to.continues(&from);
        let label = |token: usize| tags.label(path.get(token).copied().unwrap_or(0));
        let wanted = (
            start(label(token.wrapping_sub(1)), label(token)),
            end(label(token), label(token + 1)),
        );
        self.event(token..=token + 1, |at, from, to| {
            if at == token {
                start(from, to) == wanted.0
            } else {
                end(from, to) == wanted.1
            }
        })
    }
}
