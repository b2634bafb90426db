//! More training sentences from the same labels: some are shown in another letter case, as
//! headlines and hasty messages are written.

use std::borrow::Cow;

use crate::model::settings::Unit;
use crate::model::{Example, Model};

const CASES: [fn(&str) -> String; 3] = [str::to_lowercase, str::to_uppercase, title_case];

fn title_case(word: &str) -> String {
    let mut characters = word.chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first
        .chain(characters.as_str().to_lowercase().chars())
        .collect()
}

/// Puts the share of `examples` that the settings ask for into lower case, capitals or title case.
pub fn recase(model: &Model, examples: &mut [Cow<Example>], random: &mut fastrand::Rng) {
    let settings = model.settings();
    let chance = settings.training.change_case;
    // A letter may become two, which would move the tags of characters.
    if chance == 0.0 || settings.words.unit == Unit::Character {
        return;
    }
    for example in examples {
        if random.f64() >= chance {
            continue;
        }
        let case = CASES[random.usize(..CASES.len())];
        if let Cow::Owned(sentence) = example.sentence.with_words(|word| case(word).into()) {
            let mut changed =
                Example::new(Cow::Owned(sentence), example.number, example.characters);
            changed.tags.clone_from(&example.tags);
            *example = Cow::Owned(changed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::corpus::{Corpus, Sentence, Span};
    use crate::model::PRESETS;

    #[test]
    fn a_sentence_keeps_its_tags_in_each_case() {
        let name = Span {
            start: 1,
            end: 3,
            kind: "PER",
        };
        let sentence = Sentence::with_entities(&["ask", "Đỗ", "McKay", "۾"], &[name]);
        let corpus = Corpus::from_sentences(vec![sentence; 40]);
        let mut settings = PRESETS[0].settings();
        settings.training.change_case = 0.7;
        let model = Model::new(&settings, &corpus).unwrap();
        let examples = Example::all(&model, &corpus.sentences);
        let mut versions: Vec<_> = examples.iter().map(Cow::Borrowed).collect();
        recase(&model, &mut versions, &mut fastrand::Rng::with_seed(1));
        assert!(
            versions
                .iter()
                .all(|version| version.tags == examples[0].tags)
        );
        let text = |version: &Cow<Example>| version.sentence.words().collect::<Vec<_>>().join(" ");
        let texts: BTreeSet<String> = versions.iter().map(text).collect();
        assert!(texts.iter().eq([
            "ASK ĐỖ MCKAY ۾",
            "Ask Đỗ Mckay ۾",
            "ask Đỗ McKay ۾",
            "ask đỗ mckay ۾"
        ]));
    }
}
