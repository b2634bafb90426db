//! The linear-chain CRF. A path of tags scores the sum of its emissions and its transitions, and its probability is
//! proportional to the exponential of that. The loss is `-log P(some allowed path)`, which covers full labels (one
//! allowed tag a token) and partial ones alike. With no transitions and everything legal, it is a softmax at each token.

mod cpu;
mod cuda;
mod lattice;
mod posterior;
mod reference;

pub use lattice::{Chain, Gradients, Lattice, Transitions};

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
    /// As `transitions`, and added to them: minus infinity where a transition is illegal, and elsewhere at most zero.
    pub legal: Tensor,
    /// `[tokens, K × K]`: added to the transitions into each token from the one before.
    pub tables: Option<Var>,
}

impl Scores {
    fn tags(&self) -> usize {
        self.emissions.columns()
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
        assert!(self.tables.iter().all(|tables| tables.columns() == self.tags().pow(2)), "crf: columns of the tables");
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

/// One token's words of a mask that allows each tag of `named`. With none named, it allows every tag.
pub fn mask_of_any(named: impl Iterator<Item = u32> + Clone, tags: usize) -> impl Iterator<Item = u32> {
    let is_free = named.clone().next().is_none();
    (0..mask_words(tags) as u32).map(move |word| {
        let within = named.clone().filter(|tag| tag / 32 == word);
        if is_free { u32::MAX } else { within.fold(0, |bits, tag| bits | 1 << (tag % 32)) }
    })
}

#[inline(always)]
fn is_allowed(mask: Option<&[u32]>, tags: usize, token: usize, tag: usize) -> bool {
    mask.is_none_or(|mask| mask[token * mask_words(tags) + tag / 32] >> (tag % 32) & 1 == 1)
}

struct CrfLoss {
    scores: Scores,
    allowed: Field,
    losses: Var,
    cpu: cpu::Workspace,
    gpu: cuda::Saved,
}

/// A loss for each sentence. Some legal path must be allowed.
pub fn crf_loss(tape: &mut Tape, scores: Scores, allowed: Field) -> Result<Var> {
    scores.check();
    let (losses, gpu) = (tape.result(scores.sentences.count, 1)?, cuda::Saved::new(tape, &scores)?);
    tape.count(&[scores.sentences.rows], scores.tags().pow(2));
    tape.record(CrfLoss { scores, allowed, losses: losses.clone(), cpu: cpu::Workspace::default(), gpu });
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

/// Each token's tag on the best legal and allowed path. Ties go to the lowest tag, from the last token backwards.
pub fn viterbi(tape: &mut Tape, scores: Scores, allowed: Option<Field>) -> Result<Tensor> {
    scores.check();
    let (path, best) = (tape.tensor(scores.sentences.rows, 1)?, tape.gpu_tensor(scores.sentences.rows, scores.tags())?);
    tape.count(&[scores.sentences.rows], scores.tags().pow(2));
    tape.record(Viterbi { scores, allowed, path: path.clone(), cpu: cpu::Workspace::default(), best });
    Ok(path)
}
