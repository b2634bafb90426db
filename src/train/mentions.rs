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
        let sentence = &*example.sentence;
        let mut words = Vec::new();
        let mut spans = Vec::new();
        let mut copied = 0;
        let mut is_new = false;
        for span in entities(example) {
            let others = self.of_kind.get(span.kind)?;
            let (source, mention) = if random.f64() < self.chance {
                is_new = true;
                others[random.usize(..others.len())].clone()
            } else {
                (sentence, span.start..span.end)
            };
            words.extend((copied..span.start).map(|token| sentence.word(token)));
            spans.push(Span { start: words.len(), end: words.len() + mention.len(), kind: span.kind });
            words.extend(mention.map(|token| source.word(token)));
            copied = span.end;
        }
        if !is_new {
            return None;
        }
        words.extend(sentence.words().skip(copied));
        let swapped = Sentence::with_entities(&words, &spans);
        Some(Example::labelled(model, &swapped, example.number).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;
    use crate::corpus::{Corpus, ReadOptions, Reader};
    use crate::model::PRESETS;

    #[test]
    fn a_swapped_sentence_has_the_tags_of_its_model_however_labels_are_spelled() {
        for (begin, inside, suffix) in [("B", "I", ""), ("b_per", "i_per", "-per"), ("PER-B", "PER-I", "-PER")] {
            let rows = format!("Shah {begin}\nLatif {inside}\nsang O\n\nwe O\nmet O\nAli {begin}\nJan {inside}\n");
            let corpus = Corpus::from_reader(Reader::from_bytes("rows", Cursor::new(rows), &ReadOptions::default()));
            let corpus = corpus.unwrap();
            let mut settings = PRESETS[0].settings();
            settings.training.swap_mentions = 1.0;
            let model = Model::new(&settings, &corpus).unwrap();
            let examples = Example::all(&model, &corpus.sentences);
            let mut random = fastrand::Rng::with_seed(1);
            let swapped = Mentions::new(&model, &examples).swap(&model, &examples[0], &mut random).unwrap();
            let names: Vec<_> = swapped.tags.iter().map(|target| model.tags().name(target.tag().unwrap())).collect();
            assert_eq!(names.join(" "), format!("B{suffix} E{suffix} O"));
        }
    }
}
