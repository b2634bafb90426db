//! From gold labels to the tags that the loss sums over.

use super::Model;
use super::settings::Unit;
use crate::corpus::{Role, Sentence, Target};
use crate::ops::crf::mask_of_any;

impl Model {
    /// A target for each row of the lattice of `sentence`.
    pub(super) fn targets(&self, sentence: &Sentence) -> Vec<Target> {
        let targets = self.tags.targets(sentence);
        match self.settings.words.unit {
            Unit::Word => targets,
            Unit::Character => self.spread_over_characters(&self.settings.normalised(sentence), &targets),
        }
    }

    /// A word's tag on its first character. The rest, and the spaces within an entity, continue it.
    fn spread_over_characters(&self, sentence: &Sentence, targets: &[Target]) -> Vec<Target> {
        let role = |tag: u32| if self.tags.is_plain() { Role::Inside } else { self.tags.label(tag).role };
        let on_space = |tag: u32| Target::Tag(if role(tag) == Role::Inside { tag } else { 0 });
        let continuing = |tag: u32| Target::Tag(tag + u32::from(role(tag) == Role::Begin));
        let mut spread = Vec::new();
        for (word, &target) in sentence.words().zip(targets) {
            let rest = target.named().next().map_or(Target::Any, continuing);
            spread.push(target.tag().map_or(Target::Any, on_space));
            spread.push(target);
            spread.extend(word.chars().skip(1).map(|_| rest));
        }
        spread.split_off(1)
    }

    /// The mask of allowed tags for tokens with these targets, as the CRF takes it.
    pub(crate) fn mask<'a>(&self, targets: impl IntoIterator<Item = &'a Target>) -> impl Iterator<Item = u32> {
        let tag_count = self.tags.len();
        targets.into_iter().flat_map(move |target| mask_of_any(target.named(), tag_count))
    }
}
