//! The feature CRF's loss over a whole corpus and its gradient, on all threads.
//!
//! The parameters are the transitions, and the pairs of a feature and a tag that occur together in
//! the gold labels. That keeps the optimiser's vectors short. They are spread into a full table for
//! each evaluation.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Simd, dispatch, f32x8, prelude::*};
use fearless_simd_macros::simd;

use super::frozen::Frozen;
use crate::device::{Batch, Cpu, Floats};
use crate::model::features::Extractor;
use crate::model::layers::{allowed_tags, log_weights};
use crate::model::{Example, Model};
use crate::ops::crf::{Chain, Gradients, Lattice, Transitions, mask_words};
use crate::parameter::Parameter;

/// Rows of the table are padded to a multiple of this.
const LANES: usize = 8;

/// One thread's sentences, and its scratch space.
#[derive(Default)]
struct Share {
    sentences: Vec<Range<usize>>,
    /// Token `t` has the features `rows[starts[t]..starts[t + 1]]`.
    rows: Vec<u32>,
    starts: Vec<usize>,
    allowed: Vec<u32>,
    log_weights: Option<Vec<f32>>,
    lattice: Lattice,
    emissions: Vec<f32>,
    gradients: Vec<f32>,
    /// As the table.
    table_gradient: Floats,
    transition_gradient: Vec<f32>,
    loss: f64,
}

/// Where part of the model is frozen, the parameters are changes from its first weights, so that
/// the penalties draw the rest towards those.
struct Anchor {
    /// One for each parameter.
    weights: Vec<f32>,
    is_transition_trained: Vec<bool>,
}

pub struct Likelihood {
    model: Model,
    cpu: Cpu,
    /// The number of tags, padded.
    width: usize,
    /// `[features, width]`
    table: Floats,
    /// Each pair's place in the table.
    pairs: Vec<usize>,
    legal: Vec<f32>,
    transitions: Transitions,
    shares: Vec<Share>,
    anchor: Option<Anchor>,
}

fn feature_table(model: &Model) -> &Parameter {
    &model
        .network()
        .features
        .as_ref()
        .expect("checked settings give L-BFGS a model with features")
        .table
}

fn transition_table(model: &Model) -> Option<&Parameter> {
    model.network().crf.transitions.as_ref()
}

impl Likelihood {
    pub fn new(model: &Model, cpu: &Cpu, examples: &[Example]) -> Likelihood {
        let tags = model.tags().len();
        let features = model.features();
        let width = tags.next_multiple_of(LANES);
        let mut offsets = vec![0];
        examples.iter().for_each(|example| {
            offsets.push(offsets[offsets.len() - 1] + example.tags.len() as u32)
        });
        let runs: Vec<_> = Cpu::runs(&offsets, cpu.threads())
            .map(|run| &examples[run])
            .collect();
        let mut shares: Vec<Share> = runs.iter().map(|_| Share::default()).collect();
        cpu.each(shares.iter_mut().zip(&runs), |(share, examples)| {
            let mut extractor = Extractor::default();
            let mut counts = Vec::new();
            share.starts.push(0);
            for example in *examples {
                let first = share.starts.len() - 1;
                share.sentences.push(first..first + example.tags.len());
                extractor.extract(
                    features,
                    &model.settings().features,
                    &example.sentence,
                    &mut share.rows,
                    &mut counts,
                );
                counts.drain(..).for_each(|count| {
                    share
                        .starts
                        .push(share.starts[share.starts.len() - 1] + count)
                });
                share
                    .allowed
                    .extend(allowed_tags(example.tags.iter(), tags));
            }
            if examples.iter().any(Example::has_soft_targets) {
                share.log_weights = Some(
                    log_weights(examples.iter().flat_map(|example| &example.tags), tags).collect(),
                );
            }
            share.table_gradient = Floats::zeros(features.rows() * width);
        });

        let mut occurs = vec![false; features.rows() * width];
        for (share, examples) in shares.iter().zip(runs) {
            for (bounds, target) in share
                .starts
                .windows(2)
                .zip(examples.iter().flat_map(|example| &example.tags))
            {
                for tag in target.named() {
                    for &row in &share.rows[bounds[0]..bounds[1]] {
                        occurs[row as usize * width + tag as usize] = true;
                    }
                }
            }
        }
        let pairs = (0..occurs.len()).filter(|&at| occurs[at]).collect();
        let mut table = Floats::zeros(occurs.len());
        for (padded, row) in table.chunks_exact_mut(width).zip(
            feature_table(model)
                .read(&Batch::default())
                .chunks_exact(tags),
        ) {
            padded[..tags].copy_from_slice(row);
        }
        Likelihood {
            model: model.clone(),
            cpu: cpu.clone(),
            width,
            table,
            pairs,
            legal: model.legal_transitions(true),
            transitions: Transitions::default(),
            shares,
            anchor: None,
        }
    }

    /// The row of the feature and the tag of each pair, in rising order.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.pairs
            .iter()
            .map(|&at| (at / self.width, at % self.width))
    }

    /// Leaves the frozen weights out of training.
    pub fn freeze(&mut self, frozen: &Frozen) {
        let is_trained = frozen
            .trained(feature_table(&self.model))
            .expect("the scores of the new tags are trained");
        let tags = self.model.tags().len();
        self.pairs
            .retain(|at| is_trained[at / self.width * tags + at % self.width]);
        let is_transition_trained = transition_table(&self.model)
            .and_then(|table| frozen.trained(table))
            .unwrap_or_default()
            .into();
        self.anchor = Some(Anchor {
            weights: self.weights_of(&frozen.origin),
            is_transition_trained,
        });
    }

    /// The weights of the pairs, and then the transitions if there are any.
    fn weights_of(&self, model: &Model) -> Vec<f32> {
        let table = feature_table(model).read(&Batch::default());
        let mut weights: Vec<f32> = self
            .pairs()
            .map(|(row, tag)| table[row * model.tags().len() + tag])
            .collect();
        transition_table(model)
            .inspect(|transitions| weights.extend_from_slice(&transitions.read(&Batch::default())));
        weights
    }

    fn weights_at<'a>(&self, parameters: &'a [f32]) -> Cow<'a, [f32]> {
        let Some(anchor) = &self.anchor else {
            return parameters.into();
        };
        parameters
            .iter()
            .zip(&anchor.weights)
            .map(|(change, first)| change + first)
            .collect()
    }

    fn anchored<'a>(
        &'a self,
        values: &'a mut [f32],
    ) -> impl Iterator<Item = (&'a mut f32, &'a f32)> {
        values
            .iter_mut()
            .zip(self.anchor.iter().flat_map(|anchor| &anchor.weights))
    }

    /// The parameters as the model has them.
    pub fn parameters(&self) -> Vec<f32> {
        let mut parameters = self.weights_of(&self.model);
        self.anchored(&mut parameters)
            .for_each(|(weight, first)| *weight -= first);
        parameters
    }

    /// Rounds `parameters` to what a run would find again in its checkpoint.
    pub fn round(&self, parameters: &mut [f32]) {
        self.anchored(parameters)
            .for_each(|(change, first)| *change = (*change + first) - first);
    }

    pub fn store(&self, parameters: &[f32]) {
        let values = self.weights_at(parameters);
        let (pairs, transitions) = values.split_at(self.pairs.len());
        let tags = self.model.tags().len();
        let mut table = feature_table(&self.model).write(&Batch::default());
        self.pairs
            .iter()
            .zip(pairs)
            .for_each(|(&at, &value)| table[at / self.width * tags + at % self.width] = value);
        transition_table(&self.model)
            .inspect(|stored| stored.write(&Batch::default()).copy_from_slice(transitions));
    }

    /// The sum of the sentences' losses at `parameters`. Writes its gradient.
    pub fn evaluate(&mut self, parameters: &[f32], gradient: &mut [f32]) -> f64 {
        let values = self.weights_at(parameters);
        let (pairs, transitions) = values.split_at(self.pairs.len());
        let tags = self.model.tags().len();
        self.pairs
            .iter()
            .zip(pairs)
            .for_each(|(&at, &value)| self.table[at] = value);
        let none = vec![
            0.0;
            if transitions.is_empty() {
                self.legal.len()
            } else {
                0
            }
        ];
        self.transitions.set(
            self.cpu.level(),
            tags,
            if transitions.is_empty() {
                &none
            } else {
                transitions
            },
            &self.legal,
        );
        self.cpu.each(&mut self.shares, |share| {
            dispatch!(self.cpu.level(), simd => {
                evaluate_share(simd, share, &self.table, &self.transitions, tags)
            });
        });
        let (of_pairs, of_transitions) = gradient.split_at_mut(self.pairs.len());
        self.cpu.each_block(of_pairs, 1, |first, block| {
            for (gradient, &at) in block.iter_mut().zip(&self.pairs[first..]) {
                *gradient = self
                    .shares
                    .iter()
                    .map(|share| share.table_gradient[at])
                    .sum();
            }
        });
        for (at, gradient) in of_transitions.iter_mut().enumerate() {
            *gradient = self
                .shares
                .iter()
                .map(|share| share.transition_gradient[at])
                .sum();
        }
        if let Some(anchor) = &self.anchor {
            of_transitions
                .iter_mut()
                .zip(&anchor.is_transition_trained)
                .filter(|pair| !pair.1)
                .for_each(|pair| *pair.0 = 0.0);
        }
        self.shares.iter().map(|share| share.loss).sum()
    }
}

#[simd]
fn evaluate_share<S: Simd>(
    simd: S,
    share: &mut Share,
    table: &[f32],
    transitions: &Transitions,
    tags: usize,
) {
    let Share {
        sentences,
        rows,
        starts,
        allowed,
        log_weights,
        lattice,
        emissions,
        gradients,
        table_gradient,
        transition_gradient,
        loss,
    } = share;
    let vectors = tags.div_ceil(LANES);
    let words = mask_words(tags);
    let table = table.as_chunks::<LANES>().0;
    let table_gradient = table_gradient.as_chunks_mut::<LANES>().0;
    table_gradient.fill([0.0; LANES]);
    transition_gradient.clear();
    transition_gradient.resize((tags + 1).pow(2), 0.0);
    *loss = 0.0;
    for tokens in sentences.iter() {
        // A token's last vector runs over into the next token's place, or into the slack at the
        // end.
        let length = tokens.len() * tags;
        emissions.resize(length + LANES, 0.0);
        gradients.clear();
        gradients.resize(length + LANES, 0.0);
        let features = starts[tokens.start..=tokens.end]
            .windows(2)
            .map(|bounds| &rows[bounds[0]..bounds[1]]);
        for (token, rows) in features.clone().enumerate() {
            for vector in 0..vectors {
                let mut sum = f32x8::splat(simd, 0.0);
                for &row in rows {
                    sum += f32x8::load_array_ref(simd, &table[row as usize * vectors + vector]);
                }
                sum.store_slice(&mut emissions[token * tags + vector * LANES..][..LANES]);
            }
        }
        let chain = Chain {
            emissions: &emissions[..length],
            tables: None,
            allowed: Some(&allowed[tokens.start * words..tokens.end * words]),
        };
        *loss += lattice.loss(
            transitions,
            chain,
            log_weights.as_ref().map(|all| &all[tokens.start * tags..]),
            Some((
                1.0,
                Gradients {
                    emissions: &mut gradients[..length],
                    transitions: transition_gradient,
                    tables: None,
                },
            )),
        );
        for (token, rows) in features.enumerate() {
            for vector in 0..vectors {
                let gradient =
                    f32x8::from_slice(simd, &gradients[token * tags + vector * LANES..][..LANES]);
                for &row in rows {
                    let sum = &mut table_gradient[row as usize * vectors + vector];
                    (f32x8::load_array_ref(simd, sum) + gradient).store_array(sum);
                }
            }
        }
    }
}
