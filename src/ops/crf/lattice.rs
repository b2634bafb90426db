//! Forward-backward for one sentence on the CPU. Nothing here knows of tensors or features.
//!
//! Sums are kept as probabilities in `f64`, rescaled at each token, so that a step is a
//! matrix-vector product with no logarithm in it. Rows of `K` tags are padded to whole vectors with
//! weight zero.

use fearless_simd::{Simd, dispatch, f32x8, f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::chain::{Chain, LOWEST, Transitions, weight};
use super::{is_allowed, mask_words};
use crate::device::vector::{exp, load, starts};

/// Where gradients are added, in the shapes of [`super::Scores`].
pub struct Gradients<'a> {
    pub emissions: &'a mut [f32],
    pub transitions: &'a mut [f32],
    pub tables: Option<&'a mut [f32]>,
}

/// Scratch space, reused from sentence to sentence.
#[derive(Default)]
pub struct Lattice {
    /// `[tokens, width]`: each emission's weight, over the token's sum of `alpha`.
    pub(super) emitted: Vec<f64>,
    /// `[tokens, width]`: the probability of each tag, given the tokens up to and with this one.
    pub(super) alpha: Vec<f64>,
    /// `[tokens, width]`: the weight of going on from each tag, scaled so that `alpha ⊙ beta` is
    /// the marginal.
    pub(super) beta: Vec<f64>,
    /// `[tokens, width]`: `emitted ⊙ beta`.
    onward: Vec<f64>,
    /// `[K, width]`: one token's transition weights, where it has a table.
    pub(super) own_transitions: Vec<f64>,
    /// `[width]`: for one tag `i`, `Σ_t alpha[t-1][i] × onward[t]`.
    pairs: Vec<f64>,
    /// `[tokens, width]`: each emission's weight, to the power of a quarter.
    roots: Vec<f32>,
    /// `[tokens, width]`: the score of the best path to each tag.
    pub(super) best: Vec<f32>,
    /// The one allowed path, if there is only one.
    pub(super) only: Vec<usize>,
}

/// Sums of probabilities are taken this many tags at a time.
const LANES: usize = 8;

#[inline(always)]
fn lanes<S: Simd>(simd: S, row: &[f64], at: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &row[at..at + LANES])
}

/// `Σ_i factors[i × stride] × rows[i][at..]` over `count` rows, in two chains that the processor
/// overlaps.
#[inline(always)]
fn combine<S: Simd>(
    simd: S,
    (factors, stride): (&[f64], usize),
    count: usize,
    (rows, width): (&[f64], usize),
    at: usize,
) -> f64x8<S> {
    let mut even = f64x8::splat(simd, 0.0);
    let mut odd = f64x8::splat(simd, 0.0);
    for pair in 0..count / 2 {
        even = lanes(simd, rows, 2 * pair * width + at).mul_add(factors[2 * pair * stride], even);
        odd = lanes(simd, rows, (2 * pair + 1) * width + at)
            .mul_add(factors[(2 * pair + 1) * stride], odd);
    }
    if count % 2 == 1 {
        even = lanes(simd, rows, (count - 1) * width + at)
            .mul_add(factors[(count - 1) * stride], even);
    }
    even + odd
}

/// Fills `weights` with the transitions into `token`, from or else to each tag, and returns the
/// shift that was taken out.
pub(super) fn own_weights(
    weights: &mut Vec<f64>,
    transitions: &Transitions,
    chain: &Chain,
    token: usize,
    is_reversed: bool,
) -> f32 {
    let tags = transitions.tags;
    let width = transitions.width;
    let table =
        &chain.tables.expect("only called with tables")[token * tags * tags..][..tags * tags];
    let highest = transitions.highest + table.iter().copied().fold(f32::MIN, f32::max);
    weights.resize(tags * width, 0.0);
    for (from, to) in (0..tags).flat_map(|from| (0..tags).map(move |to| (from, to))) {
        let at = if is_reversed {
            to * width + from
        } else {
            from * width + to
        };
        weights[at] = weight(
            chain.transition_score(transitions, token, from, to),
            highest,
        );
    }
    highest
}

impl Lattice {
    /// The loss of [`super`]. `log_weights` begins with those of the chain. With `gradients`, adds
    /// its gradient times the factor there.
    pub fn loss(
        &mut self,
        transitions: &Transitions,
        chain: Chain,
        log_weights: Option<&[f32]>,
        mut gradients: Option<(f32, Gradients)>,
    ) -> f64 {
        let free = Chain {
            allowed: None,
            ..chain
        };
        let all = self.log_sum(
            transitions,
            free,
            gradients.as_mut().map(|(factor, to)| (*factor, to)),
        );
        let weigh = |logs: &[f32]| {
            chain
                .emissions
                .iter()
                .zip(logs)
                .map(|(score, log)| score + log)
                .collect()
        };
        let weighted: Option<Vec<f32>> = log_weights.map(weigh);
        let chain = Chain {
            emissions: weighted.as_deref().unwrap_or(chain.emissions),
            ..chain
        };
        let gradients = gradients.as_mut().map(|(factor, to)| (-*factor, to));
        all - if self.has_one_path(transitions.tags, chain) {
            self.only_score(transitions, chain, gradients)
        } else {
            self.log_sum(transitions, chain, gradients)
        }
    }

    /// The log-sum over legal and allowed paths. With `gradients`, adds the marginal probabilities
    /// times the factor there.
    pub fn log_sum(
        &mut self,
        transitions: &Transitions,
        chain: Chain,
        gradients: Option<(f32, &mut Gradients)>,
    ) -> f64 {
        let Some((factor, gradients)) = gradients else {
            return dispatch!(transitions.level(), simd => {
                forward(simd, self, transitions, &chain)
            });
        };
        let log_sum = self.marginalize(transitions, chain);
        dispatch!(transitions.level(), simd => {
            add_gradients(simd, self, transitions, &chain, factor.into(), gradients)
        });
        log_sum
    }

    /// Runs both passes, after which probabilities can be asked for. Returns the log-sum.
    pub fn marginalize(&mut self, transitions: &Transitions, chain: Chain) -> f64 {
        let log_sum = dispatch!(transitions.level(), simd => {
            forward(simd, self, transitions, &chain)
        });
        dispatch!(transitions.level(), simd => {
            backward(simd, self, transitions, &chain)
        });
        log_sum
    }

    fn has_one_path(&mut self, tags: usize, chain: Chain) -> bool {
        self.only.clear();
        for words in chain
            .allowed
            .unwrap_or_default()
            .chunks_exact(mask_words(tags))
        {
            if words.iter().map(|word| word.count_ones()).sum::<u32>() != 1 {
                return false;
            }
            let word = words.iter().position(|&word| word != 0).unwrap_or(0);
            self.only
                .push(32 * word + words[word].trailing_zeros() as usize);
        }
        !self.only.is_empty()
    }

    pub(super) fn only_score(
        &self,
        transitions: &Transitions,
        chain: Chain,
        mut gradients: Option<(f32, &mut Gradients)>,
    ) -> f64 {
        let tags = transitions.tags;
        let mut from = transitions.tags;
        let mut score = 0.0;
        for (token, &to) in self.only.iter().enumerate() {
            score += f64::from(chain.transition_score(transitions, token, from, to))
                + f64::from(chain.emissions[token * tags + to]);
            if let Some((factor, gradients)) = &mut gradients {
                gradients.emissions[token * tags + to] += *factor;
                gradients.transitions[from * (tags + 1) + to] += *factor;
                if let Some(tables) = gradients.tables.as_mut().filter(|_| token > 0) {
                    tables[(token * tags + from) * tags + to] += *factor;
                }
            }
            from = to;
        }
        if let Some((factor, gradients)) = gradients {
            gradients.transitions[from * (tags + 1) + tags] += factor;
        }
        score + f64::from(transitions.end_scores[from])
    }
}

/// Fills `roots`, and returns the sum of the shifts that were taken out. The root keeps a weight
/// within the range of `f32`, in which the exponential is quick.
#[simd]
fn emission_roots<S: Simd>(
    simd: S,
    roots: &mut Vec<f32>,
    transitions: &Transitions,
    chain: &Chain,
) -> f64 {
    let tags = transitions.tags;
    let width = transitions.width;
    let mut shifts = 0.0;
    let lane = S::f32s::from_fn(simd, |lane| lane as f32);
    let nothing = S::f32s::splat(simd, f32::NEG_INFINITY);
    roots.resize(chain.emissions.len() / tags * width, 0.0);
    for (token, row) in roots.chunks_exact_mut(width).enumerate() {
        for at in starts::<S>(tags) {
            let scores = lane
                .simd_lt((tags - at) as f32)
                .select(load(simd, chain.emissions, token * tags + at), nothing);
            scores.store_slice(&mut row[at..at + S::f32s::LEN]);
        }
        let highest = highest_allowed(simd, row, transitions, chain, token);
        for at in starts::<S>(tags) {
            let scores = load(simd, row, at);
            // A score that is not a number must stay so, to show in the loss.
            let roots = exp(simd, (scores - highest).max(LOWEST as f32) * 0.25) + scores * 0.0;
            scores
                .simd_eq(nothing)
                .select(S::f32s::splat(simd, 0.0), roots)
                .store_slice(&mut row[at..at + S::f32s::LEN]);
        }
        row[tags..].fill(0.0);
        shifts += f64::from(highest);
    }
    shifts
}

/// Sets the scores in `row` of the tags that `token` may not have to minus infinity, and returns
/// the highest.
#[inline(always)]
pub(super) fn highest_allowed<S: Simd>(
    simd: S,
    row: &mut [f32],
    transitions: &Transitions,
    chain: &Chain,
    token: usize,
) -> f32 {
    if chain.allowed.is_some() {
        for tag in (0..transitions.tags)
            .filter(|&tag| !is_allowed(chain.allowed, transitions.tags, token, tag))
        {
            row[tag] = f32::NEG_INFINITY;
        }
    }
    let mut highest = load(simd, row, 0);
    for at in starts::<S>(transitions.tags).skip(1) {
        highest = highest.max(load(simd, row, at));
    }
    highest.reduce_max()
}

/// `alpha[t] ∝ emitted[t] ⊙ (alpha[t-1] × transitions)`
#[simd]
fn forward<S: Simd>(
    simd: S,
    lattice: &mut Lattice,
    transitions: &Transitions,
    chain: &Chain,
) -> f64 {
    let tags = transitions.tags;
    let width = transitions.width;
    let tokens = chain.emissions.len() / tags;
    lattice.emitted.resize(tokens * width, 0.0);
    lattice.alpha.resize(tokens * width, 0.0);
    // The sums of several tokens are multiplied together while that is safe, to save logarithms.
    let mut log_sum = emission_roots(simd, &mut lattice.roots, transitions, chain);
    let mut product = 1.0;
    for token in 0..tokens {
        let (earlier, alpha) = lattice.alpha.split_at_mut(token * width);
        let alpha = &mut alpha[..width];
        let emitted = &mut lattice.emitted[token * width..][..width];
        let mut shift = transitions.highest;
        let mut weights = &transitions.weights;
        if token > 0 && chain.tables.is_some() {
            shift = own_weights(
                &mut lattice.own_transitions,
                transitions,
                chain,
                token,
                false,
            );
            weights = &lattice.own_transitions;
        }
        let mut sums = f64x8::splat(simd, 0.0);
        for at in (0..tags).step_by(LANES) {
            let arriving = match token {
                0 => lanes(simd, weights, tags * width + at),
                _ => combine(
                    simd,
                    (&earlier[(token - 1) * width..], 1),
                    tags,
                    (weights, width),
                    at,
                ),
            };
            let (low, high) =
                f32x8::from_slice(simd, &lattice.roots[token * width + at..][..LANES]).widen();
            let square = low.combine(high) * low.combine(high);
            (square * square).store_slice(&mut emitted[at..at + LANES]);
            (square * square * arriving).store_slice(&mut alpha[at..at + LANES]);
            sums += square * square * arriving;
        }
        let sum = sums.reduce_sum();
        for at in (0..tags).step_by(LANES) {
            (lanes(simd, alpha, at) * sum.recip()).store_slice(&mut alpha[at..at + LANES]);
            (lanes(simd, emitted, at) * sum.recip()).store_slice(&mut emitted[at..at + LANES]);
        }
        log_sum += f64::from(shift);
        product *= sum;
        if !(1e-50..1e50).contains(&product) {
            log_sum += std::mem::replace(&mut product, 1.0).ln();
        }
    }
    let ends = lattice.alpha[(tokens - 1) * width..][..tags]
        .iter()
        .zip(&transitions.reversed[tags * width..]);
    log_sum
        + f64::from(transitions.highest)
        + (product * ends.map(|(alpha, end)| alpha * end).sum::<f64>()).ln()
}

/// `beta[t-1] = transitions × (emitted[t] ⊙ beta[t])`
#[simd]
fn backward<S: Simd>(simd: S, lattice: &mut Lattice, transitions: &Transitions, chain: &Chain) {
    let Lattice {
        emitted,
        alpha,
        beta,
        onward,
        own_transitions,
        ..
    } = lattice;
    let tags = transitions.tags;
    let width = transitions.width;
    let last = alpha.len() - transitions.width;
    beta.resize(alpha.len(), 0.0);
    onward.resize(alpha.len(), 0.0);
    let ends = &transitions.reversed[tags * width..];
    let share = alpha[last..][..tags]
        .iter()
        .zip(ends)
        .map(|(alpha, end)| alpha * end)
        .sum::<f64>()
        .recip();
    beta[last..]
        .iter_mut()
        .zip(ends)
        .for_each(|(beta, end)| *beta = end * share);
    for token in (1..alpha.len() / width).rev() {
        for at in (token * width..token * width + tags).step_by(LANES) {
            (lanes(simd, emitted, at) * lanes(simd, beta, at))
                .store_slice(&mut onward[at..at + LANES]);
        }
        if chain.tables.is_some() {
            own_weights(own_transitions, transitions, chain, token, true);
        }
        let weights = if chain.tables.is_some() {
            &*own_transitions
        } else {
            &transitions.reversed
        };
        for at in (0..tags).step_by(LANES) {
            let going_on = combine(
                simd,
                (&onward[token * width..], 1),
                tags,
                (weights, width),
                at,
            );
            going_on.store_slice(&mut beta[(token - 1) * width + at..][..LANES]);
        }
    }
}

/// Adds `factor` times the probability of each tag and of each transition.
#[simd]
fn add_gradients<S: Simd>(
    simd: S,
    lattice: &mut Lattice,
    transitions: &Transitions,
    chain: &Chain,
    factor: f64,
    gradients: &mut Gradients,
) {
    let Lattice {
        alpha,
        beta,
        onward,
        own_transitions,
        pairs,
        ..
    } = lattice;
    let tags = transitions.tags;
    let width = transitions.width;
    let tokens = chain.emissions.len() / transitions.tags;
    let marginal = |token: usize, tag: usize| {
        (factor * alpha[token * width + tag] * beta[token * width + tag]) as f32
    };
    for tag in 0..tags {
        gradients.transitions[tags * (tags + 1) + tag] += marginal(0, tag);
        gradients.transitions[tag * (tags + 1) + tags] += marginal(tokens - 1, tag);
    }
    for (token, gradients) in gradients.emissions.chunks_exact_mut(tags).enumerate() {
        let alpha = &alpha[token * width..][..tags];
        let beta = &beta[token * width..][..tags];
        for tag in 0..tags {
            gradients[tag] += (factor * alpha[tag] * beta[tag]) as f32;
        }
    }
    if chain.tables.is_none() {
        pairs.resize(width, 0.0);
        for from in 0..tags {
            for at in (0..tags).step_by(LANES) {
                let sums = combine(
                    simd,
                    (&alpha[from..], width),
                    tokens - 1,
                    (&onward[width..], width),
                    at,
                );
                (sums * lanes(simd, &transitions.weights, from * width + at) * factor)
                    .store_slice(&mut pairs[at..at + LANES]);
            }
            gradients.transitions[from * (tags + 1)..][..tags]
                .iter_mut()
                .zip(&*pairs)
                .for_each(|(gradient, &pair)| *gradient += pair as f32);
        }
        return;
    }
    for token in 1..tokens {
        own_weights(own_transitions, transitions, chain, token, false);
        for (from, to) in (0..tags).flat_map(|from| (0..tags).map(move |to| (from, to))) {
            let pair = alpha[(token - 1) * width + from]
                * own_transitions[from * width + to]
                * onward[token * width + to];
            gradients.transitions[from * (tags + 1) + to] += (factor * pair) as f32;
            gradients.tables.iter_mut().for_each(|tables| {
                tables[(token * tags + from) * tags + to] += (factor * pair) as f32
            });
        }
    }
}
