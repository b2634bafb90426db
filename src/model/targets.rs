//! From sentences and their gold labels to examples, with the targets of the loss.

use super::example::Example;
use super::settings::Unit;
use super::{Model, limits};
use crate::corpus::{Role, Sentence, Target};

impl<'a> Example<'a> {
    pub fn unlabelled(model: &Model, sentence: &'a Sentence) -> Example<'a> {
        let characters = limits::characters_read(&model.settings, sentence);
        Example::new(model.settings.view(sentence), 0, characters)
    }

    pub fn labelled(model: &Model, sentence: &'a Sentence, number: u32) -> Example<'a> {
        Example {
            tags: model.targets(sentence),
            number,
            ..Example::unlabelled(model, sentence)
        }
    }

    /// Each of `sentences`, labelled and numbered.
    pub fn all(model: &Model, sentences: &'a [Sentence]) -> Vec<Example<'a>> {
        sentences
            .iter()
            .zip(0..)
            .map(|(sentence, number)| Example::labelled(model, sentence, number))
            .collect()
    }
}

impl Model {
    /// A target for each row of the lattice of `sentence`.
    fn targets(&self, sentence: &Sentence) -> Vec<Target> {
        let targets = self.tags.targets(sentence);
        match self.settings.words.unit {
            Unit::Word => targets,
            Unit::Character => {
                self.spread_over_characters(&self.settings.normalised(sentence), &targets)
            }
        }
    }

    /// A word's tag on its first character. The rest, and the spaces within an entity, continue it.
    fn spread_over_characters(&self, sentence: &Sentence, targets: &[Target]) -> Vec<Target> {
        let role = |tag: u32| {
            if self.tags.is_plain() {
                Role::Inside
            } else {
                self.tags.label(tag).role
            }
        };
        let on_space = |tag: u32| Target::Tag(if role(tag) == Role::Inside { tag } else { 0 });
        let continuing = |tag: u32| Target::Tag(tag + u32::from(role(tag) == Role::Begin));
        let mut spread = Vec::new();
        for (word, target) in sentence.words().zip(targets) {
            let rest = target.named().next().map_or(Target::Any, continuing);
            spread.push(target.tag().map_or(Target::Any, on_space));
            spread.push(target.clone());
            spread.extend(word.chars().skip(1).map(|_| rest.clone()));
        }
        spread.split_off(1)
    }

    /// [`super::Noise::hiding`] for training on `examples`.
    pub fn hiding(&self, examples: &[Example]) -> Vec<f32> {
        let mut counts = vec![0u32; self.lexicon.words.len() + 1];
        for word in examples.iter().flat_map(|example| example.sentence.words()) {
            counts[self.lexicon.word_row(&self.settings, word) as usize] += 1;
        }
        let words = &self.settings.words;
        let rare = |count: u32| words.hide_rare / (words.hide_rare + f64::from(count.max(1)));
        counts
            .into_iter()
            .map(|count| {
                rare(count).max(if count == 1 {
                    words.hide_singletons
                } else {
                    0.0
                }) as f32
            })
            .collect()
    }
}
