//! The bigram counts between clusters, and how much the contexts of each two clusters overlap.
//!
//! With f(x) = x ln x and g(x, y) = f(x + y) - f(x) - f(y),
//!
//! ```text
//! overlap(a, b) = Σ_c g(n[a][c], n[b][c]) + g(n[c][a], n[c][b]).
//! ```
//!
//! g is zero when either count is, so a change to one count touches only the clusters that share
//! that context. That is what makes a step cost far less than the square of the number of clusters.

use std::sync::LazyLock;

use rayon::prelude::*;

const WIDTH: usize = u64::BITS as usize;

static SMALL: LazyLock<Vec<f64>> = LazyLock::new(|| (0..1 << 16).map(exact).collect());

fn exact(x: u64) -> f64 {
    if x == 0 {
        0.0
    } else {
        x as f64 * (x as f64).ln()
    }
}

/// x ln x, from a table where x is small.
pub fn x_ln_x() -> impl Fn(u64) -> f64 + Copy + Sync {
    let small = SMALL.as_slice();
    move |x| small.get(x as usize).copied().unwrap_or_else(|| exact(x))
}

/// The count of the bigram `[first, second]` goes from `old` to `new`.
pub struct Change {
    pub bigram: [usize; 2],
    pub old: u64,
    pub new: u64,
}

/// How often each of a shard's clusters has one context.
#[derive(Clone)]
struct Counts {
    /// A bit for each count that is not zero.
    present: u64,
    values: [u64; WIDTH],
}

/// Everything about 64 clusters. Stripes take the same changes in the same order and share nothing,
/// so they run on any number of threads with the same result.
#[derive(Clone)]
struct Shard {
    /// [side][context]: side 0 has the shard's clusters first in the bigram, and side 1 second.
    counts: [Vec<Counts>; 2],
    /// [a][b]: what changes to a's counts have added to overlap(a, b). The rest is at [b][a].
    halves: Vec<[f64; WIDTH]>,
}

pub struct Overlap(Vec<Shard>);

impl Overlap {
    pub fn new(slots: usize) -> Self {
        let counts = vec![
            Counts {
                present: 0,
                values: [0; WIDTH]
            };
            slots
        ];
        let shard = Shard {
            counts: [counts.clone(), counts],
            halves: vec![[0.0; WIDTH]; slots],
        };
        Self(vec![shard; slots.div_ceil(WIDTH)])
    }

    /// n[a][b] and n[b][a]. This and `between` are quickest with `a` fixed.
    #[inline]
    pub fn bigrams(&self, a: usize, b: usize) -> [u64; 2] {
        [1, 0].map(|side| self.0[b / WIDTH].counts[side][a].values[b % WIDTH])
    }

    #[inline]
    pub fn between(&self, a: usize, b: usize) -> f64 {
        self.0[b / WIDTH].halves[a][b % WIDTH] + self.0[a / WIDTH].halves[b][a % WIDTH]
    }

    /// Applies `changes` in order. If they empty a slot, name it as `emptied`: its overlaps are
    /// then simply zeroed.
    pub fn apply(&mut self, changes: &[Change], emptied: Option<usize>) {
        let f = x_ln_x();
        self.0
            .par_iter_mut()
            .enumerate()
            .for_each(|(index, shard)| {
                let lane_of = |slot: usize| (slot / WIDTH == index).then_some(slot % WIDTH);
                for &Change { bigram, old, new } in changes {
                    let alone = f(new) - f(old);
                    for side in 0..2 {
                        let cluster = bigram[side];
                        let counts = &mut shard.counts[side][bigram[1 - side]];
                        let mut others = counts.present;
                        if let Some(lane) = lane_of(cluster) {
                            others &= !(1 << lane);
                            counts.values[lane] = new;
                            counts.present = others | u64::from(new != 0) << lane;
                        }
                        let halves = &mut shard.halves[cluster];
                        while others != 0 && Some(cluster) != emptied {
                            let lane = others.trailing_zeros() as usize % WIDTH;
                            halves[lane] +=
                                f(new + counts.values[lane]) - f(old + counts.values[lane]) - alone;
                            others &= others - 1;
                        }
                    }
                }
                if let Some(slot) = emptied {
                    shard.halves[slot] = [0.0; WIDTH];
                    if let Some(lane) = lane_of(slot) {
                        shard
                            .halves
                            .iter_mut()
                            .for_each(|halves| halves[lane] = 0.0);
                    }
                }
            });
    }
}
