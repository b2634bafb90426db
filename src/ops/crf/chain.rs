//! The scores of a linear chain, as the CPU's algorithms read them.

use fearless_simd::Level;

/// A score further below the best of its kind counts as this far below, so that an allowed path
/// never has weight zero.
pub(super) const LOWEST: f64 = -200.0;
/// Rows are padded to a multiple of this, which every vector width divides.
const PADDING: usize = 16;

#[inline(always)]
pub(super) fn weight(score: f32, highest: f32) -> f64 {
    if score == f32::NEG_INFINITY {
        0.0
    } else {
        f64::from(score - highest).clamp(LOWEST, 0.0).exp()
    }
}

/// The transitions between `K` tags and the sentence's edge, prepared once for many sentences.
#[derive(Default)]
pub struct Transitions {
    level: Option<Level>,
    pub(super) tags: usize,
    /// `K`, padded.
    pub(super) width: usize,
    /// `[K + 1, width]`: from a tag or the edge to a tag; minus infinity where that is illegal.
    pub(super) scores: Vec<f32>,
    /// `[K]`: from a tag to the edge.
    pub(super) end_scores: Vec<f32>,
    pub(super) highest: f32,
    /// As `scores`: `exp(score - highest)`.
    pub(super) weights: Vec<f64>,
    /// `[K + 1, width]`: the same, to a tag or the edge from a tag.
    pub(super) reversed: Vec<f64>,
}

impl Transitions {
    /// `transitions` and `legal` are as in [`super::Scores`].
    pub fn set(&mut self, level: Level, tags: usize, transitions: &[f32], legal: &[f32]) {
        let width = tags.next_multiple_of(PADDING);
        let score = |from: usize, to: usize| {
            transitions[from * (tags + 1) + to] + legal[from * (tags + 1) + to]
        };
        let highest = transitions.iter().copied().fold(f32::MIN, f32::max);
        let cells = (0..=tags)
            .flat_map(|row| (0..width).map(move |column| (column < tags).then_some((row, column))));
        self.scores.clear();
        self.scores.extend(
            cells
                .clone()
                .map(|cell| cell.map_or(f32::NEG_INFINITY, |(from, to)| score(from, to))),
        );
        self.end_scores.clear();
        self.end_scores
            .extend((0..tags).map(|from| score(from, tags)));
        self.weights.clear();
        self.weights
            .extend(self.scores.iter().map(|&score| weight(score, highest)));
        self.reversed.clear();
        self.reversed.extend(cells.map(|cell| match cell {
            None => 0.0,
            Some((to, from)) if to == tags => weight(self.end_scores[from], highest),
            Some((to, from)) => self.weights[from * width + to],
        }));
        self.level = Some(level);
        self.tags = tags;
        self.width = width;
        self.highest = highest;
    }

    pub(super) fn level(&self) -> Level {
        self.level.expect("the transitions were set")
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
    /// The score of the transition into `token`.
    #[inline(always)]
    pub(super) fn transition_score(
        &self,
        transitions: &Transitions,
        token: usize,
        from: usize,
        to: usize,
    ) -> f32 {
        let tags = transitions.tags;
        let table = self
            .tables
            .filter(|_| token > 0)
            .map_or(0.0, |tables| tables[(token * tags + from) * tags + to]);
        transitions.scores[from * transitions.width + to] + table
    }
}
