//! Forward-backward and Viterbi for one sentence on the CPU. Nothing here knows of tensors or features.
//!
//! Sums are kept as probabilities in `f64`, rescaled at each token, so that a step is a matrix-vector product with no
//! logarithm in it. Rows of `K` tags are padded to whole vectors with weight zero.

use fearless_simd::{Level, Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::{is_allowed, mask_words};
use crate::device::vector::{load, starts};

/// A score further below the best of its kind counts as this far below, so that an allowed path never has weight zero.
const LOWEST: f64 = -200.0;
/// Rows are padded to a multiple of this, which every vector width divides.
const PADDING: usize = 16;

#[inline(always)]
fn weight(score: f32, highest: f32) -> f64 {
    if score == f32::NEG_INFINITY { 0.0 } else { f64::from(score - highest).clamp(LOWEST, 0.0).exp() }
}

/// The moves between `K` tags and the sentence's edge, prepared once for many sentences.
#[derive(Default)]
pub struct Moves {
    level: Option<Level>,
    pub(super) tags: usize,
    /// `K`, padded.
    pub(super) width: usize,
    /// `[K + 1, width]`: from a tag or the edge to a tag; minus infinity where that is illegal.
    scores: Vec<f32>,
    /// `[K]`: from a tag to the edge.
    pub(super) end_scores: Vec<f32>,
    highest: f32,
    /// As `scores`: `exp(score - highest)`.
    pub(super) weights: Vec<f64>,
    /// `[K + 1, width]`: the same, to a tag or the edge from a tag.
    pub(super) reversed: Vec<f64>,
}

impl Moves {
    /// `moves` and `legal` are as in [`super::Scores`].
    pub fn set(&mut self, level: Level, tags: usize, moves: &[f32], legal: &[f32]) {
        let width = tags.next_multiple_of(PADDING);
        let score = |from: usize, to: usize| moves[from * (tags + 1) + to] + legal[from * (tags + 1) + to];
        let highest = moves.iter().copied().fold(f32::MIN, f32::max);
        let cells = (0..=tags).flat_map(|row| (0..width).map(move |column| (column < tags).then_some((row, column))));
        self.scores.clear();
        self.scores.extend(cells.clone().map(|cell| cell.map_or(f32::NEG_INFINITY, |(from, to)| score(from, to))));
        self.end_scores.clear();
        self.end_scores.extend((0..tags).map(|from| score(from, tags)));
        self.weights.clear();
        self.weights.extend(self.scores.iter().map(|&score| weight(score, highest)));
        self.reversed.clear();
        self.reversed.extend(cells.map(|cell| match cell {
            None => 0.0,
            Some((to, from)) if to == tags => weight(self.end_scores[from], highest),
            Some((to, from)) => self.weights[from * width + to],
        }));
        (self.level, self.tags, self.width, self.highest) = (Some(level), tags, width, highest);
    }

    fn level(&self) -> Level {
        self.level.expect("the moves were set")
    }
}

/// One sentence's own scores, as in [`super::Scores`].
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub emissions: &'a [f32],
    pub tables: Option<&'a [f32]>,
    pub allowed: Option<&'a [u32]>,
}

impl Chain<'_> {
    /// The score of the move into `token`.
    #[inline(always)]
    pub(super) fn move_score(&self, moves: &Moves, token: usize, from: usize, to: usize) -> f32 {
        let tags = moves.tags;
        let table = self.tables.filter(|_| token > 0).map_or(0.0, |tables| tables[(token * tags + from) * tags + to]);
        moves.scores[from * moves.width + to] + table
    }
}

/// Where gradients are added, in the shapes of [`super::Scores`].
pub struct Slopes<'a> {
    pub emissions: &'a mut [f32],
    pub moves: &'a mut [f32],
    pub tables: Option<&'a mut [f32]>,
}

/// Scratch space, reused from sentence to sentence.
#[derive(Default)]
pub struct Lattice {
    /// `[tokens, width]`: each emission's weight, over the token's sum of `before`.
    pub(super) emitted: Vec<f64>,
    /// `[tokens, width]`: the probability of each tag, given the tokens up to and with this one.
    pub(super) before: Vec<f64>,
    /// `[tokens, width]`: the weight of going on from each tag, scaled so that `before ⊙ after` is the marginal.
    pub(super) after: Vec<f64>,
    /// `[width]`: one token's `emitted ⊙ after`.
    onward: Vec<f64>,
    /// `[K, width]`: one token's move weights, where it has a table.
    pub(super) own_moves: Vec<f64>,
    /// `[K, width]`: `Σ_t before[t-1][i] × emitted[t][j] × after[t][j]`.
    pairs: Vec<f64>,
    /// `[tokens, width]`: the score of the best path to each tag.
    pub(super) best: Vec<f32>,
    /// The one allowed path, if there is only one.
    pub(super) only: Vec<usize>,
}

/// `sum = Σ_i factors[i] × rows[i]`
#[inline(always)]
fn combine<S: Simd>(simd: S, sum: &mut [f64], factors: &[f64], rows: &[f64]) {
    let (lanes, width) = (S::f64s::LEN, sum.len());
    for at in (0..factors.len()).step_by(lanes) {
        let mut total = S::f64s::splat(simd, 0.0);
        for (&factor, row) in factors.iter().zip(rows.chunks_exact(width)) {
            total = S::f64s::from_slice(simd, &row[at..at + lanes]).mul_add(factor, total);
        }
        total.store_slice(&mut sum[at..at + lanes]);
    }
}

/// Fills `weights` with the moves into `token`, from or else to each tag, and returns the shift that was taken out.
pub(super) fn own_weights(
    weights: &mut Vec<f64>,
    moves: &Moves,
    chain: &Chain,
    token: usize,
    is_reversed: bool,
) -> f32 {
    let (tags, width) = (moves.tags, moves.width);
    let table = &chain.tables.expect("only called with tables")[token * tags * tags..][..tags * tags];
    let highest = moves.highest + table.iter().copied().fold(f32::MIN, f32::max);
    weights.resize(tags * width, 0.0);
    for (from, to) in (0..tags).flat_map(|from| (0..tags).map(move |to| (from, to))) {
        let at = if is_reversed { to * width + from } else { from * width + to };
        weights[at] = weight(chain.move_score(moves, token, from, to), highest);
    }
    highest
}

impl Lattice {
    /// `-log P(some allowed path)`. With `slopes`, adds its gradient times the factor there.
    pub fn loss(&mut self, moves: &Moves, chain: Chain, mut slopes: Option<(f32, Slopes)>) -> f64 {
        let all =
            self.log_sum(moves, Chain { allowed: None, ..chain }, slopes.as_mut().map(|(factor, to)| (*factor, to)));
        let slopes = slopes.as_mut().map(|(factor, to)| (-*factor, to));
        all - if self.has_one_path(moves.tags, chain) {
            self.only_score(moves, chain, slopes)
        } else {
            self.log_sum(moves, chain, slopes)
        }
    }

    /// The log-sum over legal and allowed paths. With `slopes`, adds the marginal probabilities times the factor there.
    pub fn log_sum(&mut self, moves: &Moves, chain: Chain, slopes: Option<(f32, &mut Slopes)>) -> f64 {
        let Some((factor, slopes)) = slopes else {
            return dispatch!(moves.level(), simd => forward(simd, self, moves, &chain));
        };
        let log_sum = self.marginalize(moves, chain);
        dispatch!(moves.level(), simd => add_slopes(simd, self, moves, &chain, factor.into(), slopes));
        log_sum
    }

    /// Runs both passes, after which probabilities can be asked for. Returns the log-sum.
    pub fn marginalize(&mut self, moves: &Moves, chain: Chain) -> f64 {
        let log_sum = dispatch!(moves.level(), simd => forward(simd, self, moves, &chain));
        dispatch!(moves.level(), simd => backward(simd, self, moves, &chain));
        log_sum
    }

    fn has_one_path(&mut self, tags: usize, chain: Chain) -> bool {
        self.only.clear();
        for words in chain.allowed.unwrap_or_default().chunks_exact(mask_words(tags)) {
            if words.iter().map(|word| word.count_ones()).sum::<u32>() != 1 {
                return false;
            }
            let word = words.iter().position(|&word| word != 0).unwrap_or(0);
            self.only.push(32 * word + words[word].trailing_zeros() as usize);
        }
        !self.only.is_empty()
    }

    pub(super) fn only_score(&self, moves: &Moves, chain: Chain, mut slopes: Option<(f32, &mut Slopes)>) -> f64 {
        let (tags, mut from, mut score) = (moves.tags, moves.tags, 0.0);
        for (token, &to) in self.only.iter().enumerate() {
            score +=
                f64::from(chain.move_score(moves, token, from, to)) + f64::from(chain.emissions[token * tags + to]);
            if let Some((factor, slopes)) = &mut slopes {
                slopes.emissions[token * tags + to] += *factor;
                slopes.moves[from * (tags + 1) + to] += *factor;
                if let Some(tables) = slopes.tables.as_mut().filter(|_| token > 0) {
                    tables[(token * tags + from) * tags + to] += *factor;
                }
            }
            from = to;
        }
        if let Some((factor, slopes)) = slopes {
            slopes.moves[from * (tags + 1) + tags] += factor;
        }
        score + f64::from(moves.end_scores[from])
    }

    /// Gives `choose` each token and its tag on the best legal and allowed path, from the last token to the first.
    pub fn best_path(&mut self, moves: &Moves, chain: Chain, choose: impl FnMut(usize, usize)) {
        dispatch!(moves.level(), simd => best_scores(simd, &mut self.best, moves, &chain));
        self.trace_back(moves, &chain, chain.emissions.len() / moves.tags, None, choose);
    }

    /// The score, up to a constant, of the best path that has `tag` at `token` and goes on to `next` or ends.
    #[inline(always)]
    pub(super) fn best_through(
        &self,
        moves: &Moves,
        chain: &Chain,
        token: usize,
        tag: usize,
        next: Option<usize>,
    ) -> f32 {
        let onward = next.map_or(moves.end_scores[tag], |next| chain.move_score(moves, token + 1, tag, next));
        self.best[token * moves.width + tag] + onward
    }

    /// Gives `choose` the best tags of the tokens before `end`, which has the tag `next`.
    pub(super) fn trace_back(
        &self,
        moves: &Moves,
        chain: &Chain,
        end: usize,
        mut next: Option<usize>,
        mut choose: impl FnMut(usize, usize),
    ) {
        for token in (0..end).rev() {
            let (mut highest, mut chosen) = (f32::NEG_INFINITY, 0);
            for tag in 0..moves.tags {
                let score = self.best_through(moves, chain, token, tag, next);
                if score > highest {
                    (highest, chosen) = (score, tag);
                }
            }
            choose(token, chosen);
            next = Some(chosen);
        }
    }
}

/// `before[t] ∝ emitted[t] ⊙ (before[t-1] × moves)`
#[simd]
fn forward<S: Simd>(simd: S, lattice: &mut Lattice, moves: &Moves, chain: &Chain) -> f64 {
    let (tags, width) = (moves.tags, moves.width);
    let tokens = chain.emissions.len() / tags;
    lattice.emitted.resize(tokens * width, 0.0);
    lattice.before.resize(tokens * width, 0.0);
    // The sums of several tokens are multiplied together while that is safe, to save logarithms.
    let (mut log_sum, mut product) = (0.0, 1.0);
    for (token, emissions) in chain.emissions.chunks_exact(tags).enumerate() {
        let (earlier, before) = lattice.before.split_at_mut(token * width);
        let (before, emitted) = (&mut before[..width], &mut lattice.emitted[token * width..][..width]);
        let (mut shift, mut weights) = (moves.highest, &moves.weights);
        if token == 0 {
            before.copy_from_slice(&weights[tags * width..]);
        } else {
            if chain.tables.is_some() {
                shift = own_weights(&mut lattice.own_moves, moves, chain, token, false);
                weights = &lattice.own_moves;
            }
            combine(simd, before, &earlier[(token - 1) * width..][..tags], weights);
        }
        let score = |tag| if is_allowed(chain.allowed, tags, token, tag) { emissions[tag] } else { f32::NEG_INFINITY };
        let highest = (0..tags).map(score).fold(f32::MIN, f32::max);
        let mut sum = 0.0;
        for tag in 0..tags {
            emitted[tag] = weight(score(tag), highest);
            before[tag] *= emitted[tag];
            sum += before[tag];
        }
        let share = sum.recip();
        for (before, emitted) in before.iter_mut().zip(emitted) {
            (*before, *emitted) = (*before * share, *emitted * share);
        }
        log_sum += f64::from(shift) + f64::from(highest);
        product *= sum;
        if !(1e-50..1e50).contains(&product) {
            log_sum += std::mem::replace(&mut product, 1.0).ln();
        }
    }
    let ends = lattice.before[(tokens - 1) * width..].iter().zip(&moves.reversed[tags * width..]);
    log_sum + f64::from(moves.highest) + (product * ends.map(|(before, end)| before * end).sum::<f64>()).ln()
}

/// `after[t-1] = moves × (emitted[t] ⊙ after[t])`
#[simd]
fn backward<S: Simd>(simd: S, lattice: &mut Lattice, moves: &Moves, chain: &Chain) {
    let Lattice { emitted, before, after, onward, own_moves, .. } = lattice;
    let (tags, width, last) = (moves.tags, moves.width, before.len() - moves.width);
    after.resize(before.len(), 0.0);
    onward.resize(width, 0.0);
    let ends = &moves.reversed[tags * width..];
    let share = before[last..].iter().zip(ends).map(|(before, end)| before * end).sum::<f64>().recip();
    after[last..].iter_mut().zip(ends).for_each(|(after, end)| *after = end * share);
    for token in (1..before.len() / width).rev() {
        for tag in 0..tags {
            onward[tag] = emitted[token * width + tag] * after[token * width + tag];
        }
        if chain.tables.is_some() {
            own_weights(own_moves, moves, chain, token, true);
        }
        let weights = if chain.tables.is_some() { &*own_moves } else { &moves.reversed };
        combine(simd, &mut after[(token - 1) * width..][..width], &onward[..tags], weights);
    }
}

/// Adds `factor` times the probability of each tag and of each move.
#[simd]
fn add_slopes<S: Simd>(simd: S, lattice: &mut Lattice, moves: &Moves, chain: &Chain, factor: f64, slopes: &mut Slopes) {
    let Lattice { emitted, before, after, onward, own_moves, pairs, .. } = lattice;
    let (tags, width, lanes) = (moves.tags, moves.width, S::f64s::LEN);
    let tokens = chain.emissions.len() / tags;
    pairs.clear();
    pairs.resize(tags * width, 0.0);
    let marginal =
        |token: usize, tag: usize| (factor * before[token * width + tag] * after[token * width + tag]) as f32;
    for tag in 0..tags {
        slopes.moves[tags * (tags + 1) + tag] += marginal(0, tag);
        slopes.moves[tag * (tags + 1) + tags] += marginal(tokens - 1, tag);
    }
    for token in 0..tokens {
        let row = token * width..token * width + tags;
        let (before_here, emitted, after) = (&before[row.clone()], &emitted[row.clone()], &after[row]);
        for (tag, slope) in slopes.emissions[token * tags..][..tags].iter_mut().enumerate() {
            *slope += (factor * before_here[tag] * after[tag]) as f32;
            onward[tag] = factor * emitted[tag] * after[tag];
        }
        if token == 0 {
            continue;
        }
        let earlier = &before[(token - 1) * width..][..tags];
        if chain.tables.is_none() {
            for (&earlier, pairs) in earlier.iter().zip(pairs.chunks_exact_mut(width)) {
                for at in (0..tags).step_by(lanes) {
                    let (term, sum) = (S::f64s::from_slice(simd, &onward[at..at + lanes]), &mut pairs[at..at + lanes]);
                    term.mul_add(earlier, S::f64s::from_slice(simd, sum)).store_slice(sum);
                }
            }
            continue;
        }
        own_weights(own_moves, moves, chain, token, false);
        for (from, to) in (0..tags).flat_map(|from| (0..tags).map(move |to| (from, to))) {
            let slope = (earlier[from] * own_moves[from * width + to] * onward[to]) as f32;
            slopes.moves[from * (tags + 1) + to] += slope;
            slopes.tables.iter_mut().for_each(|tables| tables[(token * tags + from) * tags + to] += slope);
        }
    }
    for (from, (pairs, weights)) in pairs.chunks_exact(width).zip(moves.weights.chunks_exact(width)).enumerate() {
        for (to, slope) in slopes.moves[from * (tags + 1)..][..tags].iter_mut().enumerate() {
            *slope += (pairs[to] * weights[to]) as f32;
        }
    }
}

/// `best[t][j] = emit[t][j] + max_i (best[t-1][i] + move[i][j])`, less the row's maximum to keep its precision.
#[simd]
fn best_scores<S: Simd>(simd: S, best: &mut Vec<f32>, moves: &Moves, chain: &Chain) {
    let (tags, width, lanes) = (moves.tags, moves.width, S::f32s::LEN);
    let tokens = chain.emissions.len() / tags;
    best.resize(tokens * width, 0.0);
    for token in 0..tokens {
        let (earlier, row) = best.split_at_mut(token * width);
        // In these loads, lanes past the last tag read the next row. Their moves are minus infinity.
        for at in starts::<S>(tags) {
            let mut score = S::f32s::splat(simd, f32::NEG_INFINITY);
            if token == 0 {
                score = load(simd, &moves.scores, tags * width + at);
            }
            for (from, &earlier) in earlier[token.saturating_sub(1) * width..].iter().take(tags).enumerate() {
                let mut step = load(simd, &moves.scores, from * width + at);
                if let Some(tables) = chain.tables {
                    step += load(simd, tables, (token * tags + from) * tags + at);
                }
                score = score.max(step + earlier);
            }
            (score + load(simd, chain.emissions, token * tags + at)).store_slice(&mut row[at..at + lanes]);
        }
        if chain.allowed.is_some() {
            (0..tags)
                .filter(|&tag| !is_allowed(chain.allowed, tags, token, tag))
                .for_each(|tag| row[tag] = f32::NEG_INFINITY);
        }
        let mut highest = load(simd, row, 0);
        for at in starts::<S>(tags).skip(1) {
            highest = highest.max(load(simd, row, at));
        }
        let highest = highest.reduce_max();
        for at in starts::<S>(tags) {
            (load(simd, row, at) - highest).store_slice(&mut row[at..at + lanes]);
        }
    }
}
