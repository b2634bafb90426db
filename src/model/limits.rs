//! Bounds on models and on what they read, set above real use.

use super::settings::{Settings, TransitionKind, Unit, named};
use super::{Error, Result};
use crate::corpus::Sentence;

/// Tokens in a sentence that a neural model reads.
pub const SENTENCE_TOKENS: usize = 10_000;
/// Characters in a sentence that a neural model reads, or labels.
pub const SENTENCE_CHARACTERS: usize = 100_000;
pub const TAGS: usize = 1_500;
/// Tags of a model that scores a table of transitions at each token, which takes their square.
pub const TAGS_WITH_TABLES: usize = 64;
pub const PARAMETERS: usize = 1_000_000_000;

/// How many characters of `sentence` the model takes one by one.
pub(crate) fn characters_read(settings: &Settings, sentence: &Sentence) -> usize {
    let longest = match settings.words.unit {
        Unit::Character => usize::MAX,
        Unit::Word if settings.has_characters() => settings.characters.longest,
        Unit::Word if named(&settings.pretrained.char_lm).is_some() => settings.characters.longest,
        // A word has about as many pieces at most.
        Unit::Word if settings.has_encoder() => settings.characters.longest,
        Unit::Word => return 0,
    };
    sentence
        .words()
        .map(|word| 1 + word.chars().count().min(longest))
        .sum()
}

/// Checks that a model can read `sentence`.
pub fn check_sentence(settings: &Settings, sentence: &Sentence) -> Result<()> {
    let mut columns = settings
        .columns
        .numbers
        .iter()
        .chain(&settings.features.columns)
        .copied()
        .chain(settings.character_column());
    if let Some(column) =
        columns.find(|&column| !sentence.is_empty() && sentence.column(0, column).is_none())
    {
        return Err(Error::MissingColumn {
            place: sentence.place(),
            column,
        });
    }
    let (count, unit, limit) = match sentence.len() {
        _ if !settings.is_neural() => return Ok(()),
        tokens if tokens > SENTENCE_TOKENS => (tokens, "tokens", SENTENCE_TOKENS),
        // No word has more characters than bytes.
        tokens if tokens + sentence.bytes() <= SENTENCE_CHARACTERS => return Ok(()),
        _ => (
            characters_read(settings, sentence),
            "characters",
            SENTENCE_CHARACTERS,
        ),
    };
    if count > limit {
        let help = "put blank lines between sentences, or give --sentences punctuation";
        return Err(Error::Limit(format!(
            "{}: this sentence has {count} {unit}, and the limit is {limit}\nhelp: {help}",
            sentence.place()
        )));
    }
    Ok(())
}

pub(super) fn check_tags(settings: &Settings, tags: usize) -> Result<()> {
    let (limit, help) = match settings.decoder.transitions {
        TransitionKind::Token => (TAGS_WITH_TABLES, "set decoder.transitions=fixed"),
        TransitionKind::Fixed => (
            TAGS,
            "is the right column read as the labels? See --label-column",
        ),
    };
    if tags > limit {
        return Err(Error::Limit(format!(
            "the model would have {tags} tags, and the limit is {limit}\nhelp: {help}"
        )));
    }
    Ok(())
}

pub(super) fn check_size(parameters: usize) -> Result<()> {
    if parameters > PARAMETERS {
        return Err(Error::Limit(format!(
            "the model would have {parameters} weights, and the limit is {PARAMETERS}\nhelp: lower its sizes"
        )));
    }
    Ok(())
}
