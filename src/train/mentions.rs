//! More training sentences from the same labels: entities swapped for others of their type.

use std::borrow::Cow;
use std::ops::Range;

use indexmap::IndexMap;

use crate::corpus::{Sentence, Span};
use crate::model::{Example, Model};

type Mention<'a> = (&'a Sentence, Range<usize>);

pub struct Mentions<'a> {
    examples: &'a [Example<'a>],
    /// The entities of each example that may be swapped, with their types by number.
    of_example: Vec<Vec<Span<usize>>>,
    /// For each entity type, where each of its mentions is.
    of_kind: IndexMap<&'a str, Vec<Mention<'a>>>,
    chance: f64,
}

impl<'a> Mentions<'a> {
    pub fn new(model: &Model, examples: &'a [Example<'a>]) -> Mentions<'a> {
        let chance = model.settings().training.swap_mentions;
        // A new sentence has no other columns, and its contextual embeddings would be computed at
        // each epoch.
        let swaps =
            chance > 0.0 && model.settings().input_columns().is_empty() && !model.has_char_lm();
        let mut of_example = vec![Vec::new(); examples.len()];
        let mut of_kind: IndexMap<&str, Vec<_>> = IndexMap::new();
        for (example, own) in examples.iter().zip(&mut of_example) {
            // Only where every label is known are the edges of all entities sure.
            if !swaps || example.sentence.unlabelled() > 0 {
                continue;
            }
            for Span { start, end, kind } in example.sentence.spans() {
                let entry = of_kind.entry(kind);
                own.push(Span {
                    start,
                    end,
                    kind: entry.index(),
                });
                entry.or_default().push((&*example.sentence, start..end));
            }
        }
        Mentions {
            examples,
            of_example,
            of_kind,
            chance,
        }
    }

    /// Each example, with some of its entities swapped unless chance leaves them all.
    pub fn versions(&self, model: &Model, random: &mut fastrand::Rng) -> Vec<Cow<'a, Example<'a>>> {
        let mut mentions = Vec::new();
        let mut versions = Vec::with_capacity(self.examples.len());
        for (example, spans) in self.examples.iter().zip(&self.of_example) {
            mentions.clear();
            for span in spans {
                let others = &self.of_kind[span.kind];
                mentions.push(
                    (random.f64() < self.chance)
                        .then(|| others[random.usize(..others.len())].clone()),
                );
            }
            if mentions.iter().all(Option::is_none) {
                versions.push(Cow::Borrowed(example));
                continue;
            }
            let swapped = self.swap(&example.sentence, spans, &mentions);
            versions.push(Cow::Owned(
                Example::labelled(model, &swapped, example.number).into_owned(),
            ));
        }
        versions
    }

    /// `sentence` with each of its `spans` replaced by the mention beside it, if there is one.
    fn swap(
        &self,
        sentence: &Sentence,
        spans: &[Span<usize>],
        mentions: &[Option<Mention>],
    ) -> Sentence {
        let mut words = Vec::with_capacity(2 * sentence.len());
        let mut new_spans = Vec::with_capacity(spans.len());
        let mut copied = 0;
        for (span, mention) in spans.iter().zip(mentions) {
            let (source, tokens) = mention.clone().unwrap_or((sentence, span.start..span.end));
            let (&kind, _) = self
                .of_kind
                .get_index(span.kind)
                .expect("types are numbered by their places");
            words.extend((copied..span.start).map(|token| sentence.word(token)));
            new_spans.push(Span {
                start: words.len(),
                end: words.len() + tokens.len(),
                kind,
            });
            words.extend(tokens.map(|token| source.word(token)));
            copied = span.end;
        }
        words.extend((copied..sentence.len()).map(|token| sentence.word(token)));
        Sentence::with_entities(&words, &new_spans)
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
        for (begin, inside, suffix) in [
            ("B", "I", ""),
            ("b_per", "i_per", "-per"),
            ("PER-B", "PER-I", "-PER"),
        ] {
            let rows = format!(
                "Shah {begin}\nLatif {inside}\nsang O\n\nwe O\nmet O\nAli {begin}\nJan {inside}\n"
            );
            let corpus = Corpus::from_reader(Reader::from_bytes(
                "rows",
                Cursor::new(rows),
                &ReadOptions::default(),
            ));
            let corpus = corpus.unwrap();
            let mut settings = PRESETS[0].settings();
            settings.training.swap_mentions = 1.0;
            let model = Model::new(&settings, &corpus).unwrap();
            let examples = Example::all(&model, &corpus.sentences);
            let mut random = fastrand::Rng::with_seed(1);
            let swapped = Mentions::new(&model, &examples)
                .versions(&model, &mut random)
                .swap_remove(0);
            assert!(matches!(swapped, Cow::Owned(_)));
            let names: Vec<_> = swapped
                .tags
                .iter()
                .map(|target| model.tags().name(target.tag().unwrap()))
                .collect();
            assert_eq!(names.join(" "), format!("B{suffix} E{suffix} O"));
        }
    }
}
