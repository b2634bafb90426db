//! The clusters in play, and which two of them are cheapest to merge.
//!
//! Up to constants, the mutual information is `Σ f(n[a][b]) - Σ ends[a] ln size[a]`, where
//! `f(x) = x ln x`, `size` counts a cluster's tokens, and `ends` counts its places in the bigrams
//! seen so far. So merging a and b loses
//!
//! ```text
//! (ends[a] + ends[b]) ln(size[a] + size[b]) - ends[a] ln size[a] - ends[b] ln size[b]
//!     - overlap(a, b) - inner(a, b),
//! ```
//!
//! where `inner` corrects the overlap for the four counts within the pair, which all fall into one.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::overlap::{Change, Overlap, x_ln_x};

#[derive(Clone, Copy, Default)]
struct Slot {
    /// Zero while the slot is free.
    size: u64,
    ends: u64,
    /// ends × ln size
    own_term: f64,
    /// The step at which any of this cluster's counts last changed.
    changed: u64,
    best: BestMerge,
}

/// A cluster's cheapest merge as of step `found`.
///
/// A loss changes only if one of its two clusters does, and that cluster then searches afresh. So
/// every loss is at least the `best` of one of its clusters, and the lowest `best` is exact unless
/// its partner has changed since.
#[derive(Clone, Copy, Default)]
struct BestMerge {
    loss: f64,
    partner: usize,
    found: u64,
}

/// The terms of a loss that change only when one of its two clusters gains words.
#[derive(Clone, Copy, Default)]
struct PairTerms {
    ln_size: f64,
    inner: f64,
}

pub struct Window {
    slots: Vec<Slot>,
    overlap: Overlap,
    /// [slots, slots]
    joint: Vec<PairTerms>,
    step: u64,
}

impl Window {
    pub fn new(slots: usize) -> Self {
        let joint = vec![PairTerms::default(); slots * slots];
        Self {
            slots: vec![Slot::default(); slots],
            overlap: Overlap::new(slots),
            joint,
            step: 0,
        }
    }

    /// Fills a free slot with a word seen `size` times. Each of its `bigrams` names that slot once
    /// or twice.
    pub fn insert(
        &mut self,
        slot: usize,
        size: u64,
        bigrams: impl Iterator<Item = ([usize; 2], u64)>,
    ) {
        let mut sums = BTreeMap::new();
        bigrams.for_each(|(bigram, count)| *sums.entry(bigram).or_default() += count);
        let changes: Vec<_> = sums
            .into_iter()
            .map(|(bigram, new)| Change {
                bigram,
                old: 0,
                new,
            })
            .collect();
        self.grow(slot, size, &changes, None);
    }

    /// Merges the cheapest pair, the smaller cluster into the larger. Returns the slot kept and the
    /// slot freed.
    pub fn merge_best(&mut self) -> [usize; 2] {
        let [a, b] = self.cheapest();
        let [kept, freed] = if self.slots[a].size >= self.slots[b].size {
            [a, b]
        } else {
            [b, a]
        };
        let mut changes = Vec::new();
        let mut within = 0;
        for other in 0..self.slots.len() {
            for (direction, moved) in self.overlap.bigrams(freed, other).into_iter().enumerate() {
                if moved == 0 || other == freed && direction == 1 {
                    continue;
                }
                let with = |slot: usize| {
                    if direction == 0 {
                        [slot, other]
                    } else {
                        [other, slot]
                    }
                };
                changes.push(Change {
                    bigram: with(freed),
                    old: moved,
                    new: 0,
                });
                if other == kept || other == freed {
                    within += moved;
                } else {
                    let old = self.overlap.bigrams(kept, other)[direction];
                    changes.push(Change {
                        bigram: with(kept),
                        old,
                        new: old + moved,
                    });
                }
            }
        }
        let old = self.overlap.bigrams(kept, kept)[0];
        changes.push(Change {
            bigram: [kept, kept],
            old,
            new: old + within,
        });
        let size = std::mem::take(&mut self.slots[freed].size);
        self.grow(kept, size, &changes, Some(freed));
        [kept, freed]
    }

    fn grow(&mut self, a: usize, tokens: u64, changes: &[Change], emptied: Option<usize>) {
        self.step += 1;
        self.slots[a].size += tokens;
        for slot in emptied.into_iter().chain([a]) {
            self.slots[slot].changed = self.step;
        }
        self.overlap.apply(changes, emptied);
        for change in changes {
            for slot in change.bigram {
                let slot = &mut self.slots[slot];
                slot.ends = slot.ends + change.new - change.old;
                slot.own_term = slot.ends as f64 * (slot.size.max(1) as f64).ln();
                slot.changed = self.step;
            }
        }
        let f = x_ln_x();
        let slots = self.slots.len();
        let g = |x: u64, y: u64| f(x + y) - f(x) - f(y);
        let aa = self.overlap.bigrams(a, a)[0];
        for b in 0..slots {
            let [ab, ba] = self.overlap.bigrams(a, b);
            let bb = self.overlap.bigrams(b, b)[0];
            let joint = PairTerms {
                ln_size: ((self.slots[a].size + self.slots[b].size) as f64).ln(),
                inner: g(aa + ab, ba + bb) - g(aa, ba) - g(ab, bb),
            };
            self.joint[a * slots + b] = joint;
            self.joint[b * slots + a] = joint;
        }
    }

    fn in_use(&self) -> impl Iterator<Item = (usize, &Slot)> {
        self.slots
            .iter()
            .enumerate()
            .filter(|(_, slot)| slot.size > 0)
    }

    #[inline]
    fn loss(&self, a: usize, b: usize) -> f64 {
        let left = &self.slots[a];
        let right = &self.slots[b];
        let joint = self.joint[a * self.slots.len() + b];
        (left.ends + right.ends) as f64 * joint.ln_size
            - (left.own_term + right.own_term)
            - (self.overlap.between(a, b) + joint.inner)
    }

    fn search(&self, a: usize) -> BestMerge {
        let mut best = BestMerge {
            loss: f64::INFINITY,
            partner: a,
            found: self.step,
        };
        for (b, _) in self.in_use() {
            let loss = self.loss(a, b);
            if loss < best.loss && b != a {
                best.loss = loss;
                best.partner = b;
            }
        }
        best
    }

    fn cheapest(&mut self) -> [usize; 2] {
        let mut stale: Vec<_> = self
            .in_use()
            .filter(|(_, slot)| slot.changed > slot.best.found)
            .map(|(a, _)| a)
            .collect();
        loop {
            let found: Vec<_> = stale
                .par_iter()
                .with_min_len(4)
                .map(|&a| self.search(a))
                .collect();
            stale
                .iter()
                .zip(found)
                .for_each(|(&a, best)| self.slots[a].best = best);
            let is_exact = |best: BestMerge| self.slots[best.partner].changed <= best.found;
            let (a, best) = self
                .in_use()
                .map(|(a, slot)| (a, slot.best))
                .filter(|&(_, best)| is_exact(best))
                .min_by(|(_, left), (_, right)| left.loss.total_cmp(&right.loss))
                .expect("the cluster that grew last has just searched");
            stale = self
                .in_use()
                .filter(|(_, slot)| slot.best.loss < best.loss)
                .map(|(a, _)| a)
                .collect();
            if stale.is_empty() {
                return [a, best.partner];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mutual information, from its definition, when word `w` is in cluster `slot_of[w]`.
    fn information(bigrams: &[Vec<u64>], sizes: &[u64], slot_of: &[usize]) -> f64 {
        let slots = slot_of.iter().max().unwrap() + 1;
        let mut size = vec![0.0; slots];
        let mut count = vec![0.0; slots * slots];
        for (first, &a) in slot_of.iter().enumerate() {
            size[a] += sizes[first] as f64;
            slot_of
                .iter()
                .zip(&bigrams[first])
                .for_each(|(&b, &n)| count[a * slots + b] += n as f64);
        }
        let seen = count.iter().enumerate().filter(|(_, n)| **n > 0.0);
        seen.map(|(cell, n)| n * (n / size[cell / slots] / size[cell % slots]).ln())
            .sum()
    }

    #[test]
    fn every_merge_is_the_best_by_brute_force() {
        // The slots are spread out so as to fall in several stripes.
        let words: usize = 40;
        let used: [usize; 7] = [0, 1, 63, 64, 65, 128, 129];
        for seed in 0..4 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut draw = |_| {
                if random.u8(..5) == 0 {
                    1 << random.u8(..18)
                } else {
                    0
                }
            };
            let bigrams: Vec<Vec<u64>> = (0..words)
                .map(|_| (0..words).map(&mut draw).collect())
                .collect();
            let sizes: Vec<u64> = bigrams
                .iter()
                .map(|row| row.iter().sum::<u64>() + 1)
                .collect();
            let mut window = Window::new(130);
            let mut free = used.to_vec();
            let mut slot_of = Vec::new();
            for word in 0..words {
                slot_of.push(free.pop().unwrap());
                let own = (0..=word)
                    .map(|other| [word, other])
                    .chain((0..word).map(|other| [other, word]));
                let own = own
                    .map(|[a, b]| ([slot_of[a], slot_of[b]], bigrams[a][b]))
                    .filter(|&(_, n)| n > 0);
                window.insert(slot_of[word], sizes[word], own);
                if !free.is_empty() {
                    continue;
                }
                let merged = |a, b| {
                    slot_of
                        .iter()
                        .map(|&slot| if slot == b { a } else { slot })
                        .collect::<Vec<_>>()
                };
                let after = |a, b| information(&bigrams, &sizes, &merged(a, b));
                let pairs = used.into_iter().flat_map(|a| {
                    used.into_iter()
                        .filter(move |&b| a < b)
                        .map(move |b| (a, b))
                });
                let best = pairs.map(|(a, b)| after(a, b)).fold(f64::MIN, f64::max);
                let [kept, freed] = window.merge_best();
                approx::assert_relative_eq!(after(kept, freed), best, max_relative = 1e-11);
                slot_of = merged(kept, freed);
                free.push(freed);
            }
        }
    }
}
