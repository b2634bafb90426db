//! The best path through one sentence on the CPU.

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::chain::{Chain, Transitions};
use super::lattice::{Lattice, highest_allowed};
use crate::device::vector::{load, starts};

impl Lattice {
    /// Gives `choose` each token and its tag on the best legal and allowed path, from the last
    /// token to the first.
    pub fn best_path(
        &mut self,
        transitions: &Transitions,
        chain: Chain,
        choose: impl FnMut(usize, usize),
    ) {
        dispatch!(transitions.level(), simd => {
            best_scores(simd, &mut self.best, transitions, &chain)
        });
        self.trace_back(
            transitions,
            &chain,
            chain.emissions.len() / transitions.tags,
            None,
            choose,
        );
    }

    /// The score, up to a constant, of the best path that has `tag` at `token` and goes on to
    /// `next` or ends.
    #[inline(always)]
    pub(super) fn best_through(
        &self,
        transitions: &Transitions,
        chain: &Chain,
        token: usize,
        tag: usize,
        next: Option<usize>,
    ) -> f32 {
        let onward = next.map_or(transitions.end_scores[tag], |next| {
            chain.transition_score(transitions, token + 1, tag, next)
        });
        self.best[token * transitions.width + tag] + onward
    }

    /// Gives `choose` the best tags of the tokens before `end`, which has the tag `next`.
    pub(super) fn trace_back(
        &self,
        transitions: &Transitions,
        chain: &Chain,
        end: usize,
        mut next: Option<usize>,
        mut choose: impl FnMut(usize, usize),
    ) {
        for token in (0..end).rev() {
            let mut highest = f32::NEG_INFINITY;
            let mut chosen = 0;
            for tag in 0..transitions.tags {
                let score = self.best_through(transitions, chain, token, tag, next);
                if score > highest {
                    highest = score;
                    chosen = tag;
                }
            }
            choose(token, chosen);
            next = Some(chosen);
        }
    }
}

/// `best[t][j] = emit[t][j] + max_i (best[t-1][i] + transition[i][j])`, less the row's maximum to
/// keep its precision.
#[simd]
fn best_scores<S: Simd>(simd: S, best: &mut Vec<f32>, transitions: &Transitions, chain: &Chain) {
    let tags = transitions.tags;
    let width = transitions.width;
    let lanes = S::f32s::LEN;
    let tokens = chain.emissions.len() / tags;
    best.resize(tokens * width, 0.0);
    for token in 0..tokens {
        let (earlier, row) = best.split_at_mut(token * width);
        // In these loads, lanes past the last tag read the next row. Their transitions are minus
        // infinity.
        for at in starts::<S>(tags) {
            let mut score = S::f32s::splat(simd, f32::NEG_INFINITY);
            if token == 0 {
                score = load(simd, &transitions.scores, tags * width + at);
            }
            for (from, &earlier) in earlier[token.saturating_sub(1) * width..]
                .iter()
                .take(tags)
                .enumerate()
            {
                let mut step = load(simd, &transitions.scores, from * width + at);
                if let Some(tables) = chain.tables {
                    step += load(simd, tables, (token * tags + from) * tags + at);
                }
                score = score.max(step + earlier);
            }
            (score + load(simd, chain.emissions, token * tags + at))
                .store_slice(&mut row[at..at + lanes]);
        }
        let highest = highest_allowed(simd, row, transitions, chain, token);
        for at in starts::<S>(tags) {
            (load(simd, row, at) - highest).store_slice(&mut row[at..at + lanes]);
        }
    }
}
