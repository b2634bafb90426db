//! More training sentences from the same labels: entities swapped for others of their type.

use std::ops::Range;

use crate::corpus::{Sentence, Span};
use crate::model::{Example, Model};

pub struct Mentions<'a> {
    /// For each entity type, where each of its mentions is.
    of_kind: foldhash::HashMap<&'a str, Vec<(&'a Sentence, Range<usize>)>>,
    chance: f64,
}

/// Only where every label is known are the edges of all entities sure.
fn entities<'a>(example: &'a Example) -> impl Iterator<Item = Span<&'a str>> {
    let is_whole = example.sentence.unlabelled() == 0;
    example.sentence.spans().take_while(move |_| is_whole)
}

impl<'a> Mentions<'a> {
    pub fn new(model: &Model, examples: &'a [Example]) -> Mentions<'a> {
        let mut mentions = Mentions { of_kind: Default::default(), chance: model.settings().training.swap_mentions };
        // A new sentence has no other columns, and its contextual embeddings would be computed at each epoch.
        if mentions.chance > 0.0 && model.settings().input_columns().is_empty() && !model.has_char_lm() {
            for (example, span) in
                examples.iter().flat_map(|example| entities(example).map(move |span| (example, span)))
            {
                mentions.of_kind.entry(span.kind).or_default().push((&example.sentence, span.start..span.end));
            }
        }
        mentions
    }

    /// A version of `example` with some entities swapped, unless chance leaves them all.
    pub fn swap(&self, model: &Model, example: &Example, random: &mut fastrand::Rng) -> Option<Example<'static>> {
        let (sentence, mut tokens, mut next, mut is_new) = (&*example.sentence, Vec::new(), 0, false);
        let outside = |tokens: Range<usize>| tokens.map(|token| (sentence.word(token), "O".to_owned()));
        for span in entities(example) {
            let (others, is_swapped) = (self.of_kind.get(span.kind)?, random.f64() < self.chance);
            let (source, words) = if is_swapped {
                others[random.usize(..others.len())].clone()
            } else {
                (sentence, span.start..span.end)
            };
            let label = |token| format!("{}-{}", if token == words.start { 'B' } else { 'I' }, span.kind);
            tokens
                .extend(outside(next..span.start).chain(words.clone().map(|token| (source.word(token), label(token)))));
            (next, is_new) = (span.end, is_new || is_swapped);
        }
        is_new.then(|| {
            let (words, labels): (Vec<_>, Vec<_>) = tokens.into_iter().chain(outside(next..sentence.len())).unzip();
            let swapped = Sentence::labelled(words, labels);
            Example::labelled(model, &swapped, example.number).into_owned()
        })
    }
}
