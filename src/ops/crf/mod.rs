//! The linear-chain CRF. A path of tags scores the sum of its emissions and its transitions, and
//! its probability is proportional to the exponential of that. The loss is
//! `-log Σ P(path) Π weight[token, tag]`, with the targets' weights. That covers full labels (one
//! tag a token weighs 1), partial ones (a set does), and soft ones alike.
//! With no transitions and everything legal, it is a softmax at each token.

mod chain;
mod cpu;
mod cuda;
mod lattice;
mod posterior;
mod reference;
mod viterbi;

pub use chain::{Chain, Transitions};
pub use lattice::{Gradients, Lattice};

use crate::device::{Field, Result, Rows, Segments, Tensor};
use crate::tape::{Tape, Var};

/// The scores of a batch's lattices, with `K` tags. None may have another use on the tape.
#[derive(Clone)]
pub struct Scores {
    pub sentences: Segments,
    /// `[tokens, K]`
    pub emissions: Var,
    /// `[K + 1, K + 1]`: from a tag to a tag. Tag `K` is the sentence's edge.
    pub transitions: Var,
    /// As `transitions`, and added to them: minus infinity where a transition is illegal, and
    /// elsewhere at most zero.
    pub legal: Tensor,
    /// `[tokens, K × K]`: added to the transitions into each token from the one before.
    pub tables: Option<Var>,
}

impl Scores {
    fn tags(&self) -> usize {
        self.emissions.columns()
    }

    pub fn vars(&self) -> impl Iterator<Item = &Var> {
        [&self.emissions, &self.transitions]
            .into_iter()
            .chain(&self.tables)
    }

    fn check(&self) {
        let side = self.tags() + 1;
        for square in [&self.transitions.value, &self.legal] {
            assert_eq!(
                (square.rows(), square.columns()),
                (Rows::Fixed(side), side),
                "crf: the shape of the transitions"
            );
        }
        assert!(
            self.tables
                .iter()
                .all(|tables| tables.columns() == self.tags().pow(2)),
            "crf: columns of the tables"
        );
    }
}

/// Words a token in a mask of allowed tags. Tag `k` is bit `k % 32` of word `k / 32`.
pub fn mask_words(tags: usize) -> usize {
    tags.div_ceil(32)
}

/// One token's words of a mask: that tag alone, or any tag.
pub fn mask_of(tag: Option<u32>, tags: usize) -> impl Iterator<Item = u32> {
    mask_of_any(tag.into_iter(), tags)
}

/// One token's words of a mask that allows each tag of `named`. With none named, it allows every
/// tag.
pub fn mask_of_any(
    named: impl Iterator<Item = u32> + Clone,
    tags: usize,
) -> impl Iterator<Item = u32> {
    let is_free = named.clone().next().is_none();
    (0..mask_words(tags) as u32).map(move |word| {
        let within = named.clone().filter(|tag| tag / 32 == word);
        if is_free {
            u32::MAX
        } else {
            within.fold(0, |bits, tag| bits | 1 << (tag % 32))
        }
    })
}

#[inline(always)]
fn is_allowed(mask: Option<&[u32]>, tags: usize, token: usize, tag: usize) -> bool {
    mask.is_none_or(|mask| mask[token * mask_words(tags) + tag / 32] >> (tag % 32) & 1 == 1)
}

/// A weight on each tag of each token.
#[derive(Clone, Copy)]
pub struct Targets {
    /// A mask of the tags whose weight is not zero.
    pub allowed: Field,
    /// `[tokens, K]`: the logarithms of those weights, unless they are all 1. The other tags may
    /// have any finite number.
    pub log_weights: Option<Field>,
}

impl From<Field> for Targets {
    fn from(allowed: Field) -> Targets {
        Targets {
            allowed,
            log_weights: None,
        }
    }
}

struct CrfLoss {
    scores: Scores,
    targets: Targets,
    losses: Var,
    cpu: cpu::Workspace,
    gpu: cuda::Saved,
}

/// A loss for each sentence. Some legal path must be allowed.
pub fn crf_loss(tape: &mut Tape, mut scores: Scores, targets: impl Into<Targets>) -> Result<Var> {
    scores.check();
    let mut node = tape.node(scores.vars());
    scores.emissions = node.with_gradient(&scores.emissions)?;
    let losses = node.output(scores.sentences.count, 1)?;
    let gpu = cuda::Saved::new(&mut node, &scores)?;
    node.count(&[scores.sentences.rows], scores.tags().pow(2));
    node.record(CrfLoss {
        scores,
        targets: targets.into(),
        losses: losses.clone(),
        cpu: cpu::Workspace::default(),
        gpu,
    });
    Ok(losses)
}

struct Viterbi {
    scores: Scores,
    allowed: Option<Field>,
    path: Tensor,
    cpu: cpu::Workspace,
    /// On a GPU, `[tokens, K]`.
    best: Tensor,
}

/// Each token's tag on the best legal and allowed path. Ties go to the lowest tag, from the last
/// token backwards.
pub fn viterbi(tape: &mut Tape, scores: Scores, allowed: Option<Field>) -> Result<Tensor> {
    scores.check();
    let constants: Vec<Var> = scores
        .vars()
        .map(|var| Var::constant(var.value.clone()))
        .collect();
    let mut node = tape.node(&constants);
    let path = node.output(scores.sentences.rows, 1)?.value;
    let best = node.gpu_scratch(scores.sentences.rows, scores.tags())?;
    node.count(&[scores.sentences.rows], scores.tags().pow(2));
    node.record(Viterbi {
        scores,
        allowed,
        path: path.clone(),
        cpu: cpu::Workspace::default(),
        best,
    });
    Ok(path)
}
