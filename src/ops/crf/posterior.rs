//! What a lattice says besides its best path: the probabilities of tags and events, and the next
//! best paths.

use std::ops::RangeInclusive;

use super::lattice::own_weights;
use super::{Chain, Lattice, Transitions};

/// A path that is the same as an earlier one after `token`, has `tag` there, and is the best before
/// it.
struct Detour {
    /// How far its score is below the best path's.
    loss: f32,
    parent: usize,
    token: usize,
    tag: usize,
}

impl Lattice {
    /// The probability of `tag` at `token`, after [`Lattice::marginalize`].
    pub fn marginal(&self, transitions: &Transitions, token: usize, tag: usize) -> f64 {
        self.alpha[token * transitions.width + tag] * self.beta[token * transitions.width + tag]
    }

    /// The probability that `allows(token, from, to)` holds for the transitions into all of
    /// `tokens`, after [`Lattice::marginalize`]. `None` is the sentence's edge, into which the
    /// token after the last leads.
    pub fn probability(
        &mut self,
        transitions: &Transitions,
        chain: Chain,
        tokens: RangeInclusive<usize>,
        allows: impl Fn(usize, Option<usize>, Option<usize>) -> bool,
    ) -> f64 {
        let tags = transitions.tags;
        let width = transitions.width;
        let length = chain.emissions.len() / transitions.tags;
        // The weight of reaching each tag by allowed transitions, in the scale of `alpha`. Most are
        // soon zero.
        let mut reached: Vec<(Option<usize>, f64)> = match tokens.start().checked_sub(1) {
            Some(token) => (0..tags)
                .map(|tag| (Some(tag), self.alpha[token * width + tag]))
                .collect(),
            None => vec![(None, 1.0)],
        };
        let last = (*tokens.end()).min(length - 1);
        for token in *tokens.start()..=last {
            let has_table = chain.tables.is_some() && token > 0;
            if has_table {
                own_weights(&mut self.own_transitions, transitions, &chain, token, false);
            }
            let weights = if has_table {
                &self.own_transitions
            } else {
                &transitions.weights
            };
            let arrive = |to: usize| {
                let ways = reached
                    .iter()
                    .filter(|(from, _)| allows(token, *from, Some(to)));
                let sum: f64 = ways
                    .map(|(from, weight)| weight * weights[from.unwrap_or(tags) * width + to])
                    .sum();
                (sum > 0.0).then(|| (Some(to), sum * self.emitted[token * width + to]))
            };
            reached = (0..tags).filter_map(arrive).collect();
        }
        let ending = reached
            .iter()
            .filter(|(tag, _)| *tokens.end() < length || allows(length, *tag, None));
        ending
            .filter_map(|&(tag, weight)| Some(weight * self.beta[last * width + tag?]))
            .sum::<f64>()
            .clamp(0.0, 1.0)
    }

    /// The sum of a path's emissions and transitions.
    pub fn path_score(&mut self, transitions: &Transitions, chain: Chain, path: &[u32]) -> f64 {
        self.only.clear();
        self.only.extend(path.iter().map(|&tag| tag as usize));
        self.only_score(transitions, chain, None)
    }

    /// At most `count` legal and allowed paths, the best first. Each further one is a detour from
    /// an earlier one.
    pub fn best_paths(
        &mut self,
        transitions: &Transitions,
        chain: Chain,
        count: usize,
    ) -> Vec<Vec<u32>> {
        let length = chain.emissions.len() / transitions.tags;
        let mut paths = vec![vec![0; length]];
        let mut detours = Vec::new();
        self.best_path(transitions, chain, |token, tag| {
            paths[0][token] = tag as u32
        });
        // The latest path's loss, and how many of its first tokens were free to be the best.
        let mut loss = 0.0;
        let mut free = length;
        while paths.len() < count {
            let parent = paths.len() - 1;
            for token in 0..free {
                let own = paths[parent][token] as usize;
                let next = paths[parent].get(token + 1).map(|&tag| tag as usize);
                let score = |tag| self.best_through(transitions, &chain, token, tag, next);
                let others =
                    (0..transitions.tags).filter(|&tag| tag != own && score(tag).is_finite());
                detours.extend(others.map(|tag| Detour {
                    loss: loss + score(own) - score(tag),
                    parent,
                    token,
                    tag,
                }));
                if detours.len() > 64 * count {
                    keep_best(&mut detours, count);
                }
            }
            keep_best(&mut detours, count);
            if detours.is_empty() {
                break;
            }
            let detour = detours.remove(0);
            let mut path = paths[detour.parent].clone();
            path[detour.token] = detour.tag as u32;
            self.trace_back(
                transitions,
                &chain,
                detour.token,
                Some(detour.tag),
                |token, tag| path[token] = tag as u32,
            );
            paths.push(path);
            loss = detour.loss;
            free = detour.token;
        }
        paths
    }
}

fn keep_best(detours: &mut Vec<Detour>, count: usize) {
    detours.sort_by(|one, other| one.loss.total_cmp(&other.loss));
    detours.truncate(count);
}
