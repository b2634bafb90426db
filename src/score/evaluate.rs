//! Comparing predicted labels with gold ones, sentence by sentence.

use hashbrown::{HashMap, HashSet};

use super::Mode;
use super::report::{Counts, Errors, Mistake, Report, SeenAndUnseen, Totals};
use crate::corpus::{
    Form, Label, Names, Role, Scheme, Sentence, Span, Spelling, spans, with_adjacency,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there are {gold} gold sentences, but predictions for {predicted}\nhelp: predict the sentences of the gold file, in order"
    )]
    Sentences { gold: usize, predicted: usize },
    #[error(
        "sentence {sentence} has {gold} tokens, but {predicted} predicted labels\nhelp: predict one label for each token"
    )]
    Tokens {
        sentence: usize,
        gold: usize,
        predicted: usize,
    },
}

/// The entities of some training data, by their words; for plain tags, its words.
pub struct Seen(HashSet<String>);

impl Seen {
    pub fn new(training: &[Sentence]) -> Self {
        let mut seen = HashSet::<String>::new();
        let mut key = String::new();
        for sentence in training {
            let words = (0..if sentence.is_plain() {
                sentence.len()
            } else {
                0
            })
                .map(|i| i..i + 1);
            for tokens in sentence
                .spans()
                .map(|span| span.start..span.end)
                .chain(words)
            {
                seen.get_or_insert_with(join(sentence, tokens, &mut key), str::to_owned);
            }
        }
        Self(seen)
    }
}

fn join<'a>(sentence: &Sentence, tokens: std::ops::Range<usize>, key: &'a mut String) -> &'a str {
    key.clear();
    tokens.for_each(|i| key.extend([sentence.word(i), "\t"]));
    key
}

/// Scores `predicted`, which has a label for each token of `gold`, in the gold's spelling or as
/// `B-PER`.
///
/// Unlabelled gold tokens are left out, with the gold entities that may reach into them and the
/// predicted entities that lie wholly within those tokens and entities.
pub fn evaluate(
    gold: &[Sentence],
    predicted: &[Vec<impl AsRef<str>>],
    mode: Mode,
) -> Result<Report, Error> {
    evaluate_with_seen(gold, predicted, mode, None)
}

/// As [`evaluate`], and apart for the entities that are in `seen` and those that are not.
pub fn evaluate_with_seen(
    gold: &[Sentence],
    predicted: &[Vec<impl AsRef<str>>],
    mode: Mode,
    seen: Option<&Seen>,
) -> Result<Report, Error> {
    if gold.len() != predicted.len() {
        return Err(Error::Sentences {
            gold: gold.len(),
            predicted: predicted.len(),
        });
    }
    if let Some(at) = gold
        .iter()
        .zip(predicted)
        .position(|(sentence, labels)| sentence.len() != labels.len())
    {
        return Err(Error::Tokens {
            sentence: at + 1,
            gold: gold[at].len(),
            predicted: predicted[at].len(),
        });
    }
    let is_plain = gold.iter().any(Sentence::is_plain);
    let known = if is_plain {
        Some(Scheme::Plain)
    } else {
        gold.first().and_then(Sentence::scheme)
    };
    let scheme = known.unwrap_or_else(|| Scheme::detect(gold));
    let mut scorer = Scorer {
        scheme,
        mode,
        seen,
        totals: Totals::default(),
        key: String::new(),
    };

    // The gold's types are numbered first, so that a prediction in another letter case finds its
    // match.
    let mut kinds = Names::default();
    let mut gold_labels = HashMap::new();
    let mut predicted_labels = HashMap::new();
    let whole = |kind| Label {
        role: Role::Single,
        kind,
    };
    for label in gold
        .iter()
        .flat_map(Sentence::labels)
        .flatten()
        .filter(|&label| is_plain || label != "O")
    {
        gold_labels.entry(label).or_insert_with(|| {
            let Label { role, kind } = if is_plain {
                whole(label)
            } else {
                Label::of(label)
            };
            Label {
                role,
                kind: kinds.add(kind),
            }
        });
    }
    let mut truth = Vec::new();
    let mut guess = Vec::new();
    for (sentence, labels) in gold.iter().zip(predicted) {
        let is_outside = |label| !is_plain && label == "O";
        truth.clear();
        truth.extend(sentence.labels().map(|label| {
            label.map(|label| {
                if is_outside(label) {
                    OUTSIDE
                } else {
                    gold_labels[label]
                }
            })
        }));
        guess.clear();
        guess.extend(
            labels
                .iter()
                .map(AsRef::as_ref)
                .map(|label| match is_outside(label) {
                    true => Some(OUTSIDE),
                    false => *predicted_labels.entry(label).or_insert_with(|| {
                        if let Some(&same) = gold_labels.get(label) {
                            return Some(same);
                        }
                        let Label { role, kind } = if is_plain {
                            whole(label)
                        } else {
                            parse(label, sentence.spelling())?
                        };
                        Some(if role == Role::Outside {
                            OUTSIDE
                        } else {
                            Label {
                                role,
                                kind: kinds.find_or_add(kind),
                            }
                        })
                    }),
                }),
        );
        scorer
            .totals
            .types
            .resize(kinds.list().len(), Counts::default());
        scorer.add(sentence, &truth, &guess);
    }
    Ok(Report::new(
        scorer.totals,
        kinds.list(),
        mode,
        scheme,
        seen.is_some(),
    ))
}

const OUTSIDE: Label<u32> = Label {
    role: Role::Outside,
    kind: 0,
};

/// Reads a predicted label. One that is no label in any spelling gives `None`: it is outside, and
/// never right.
fn parse<'a>(label: &'a str, spelling: &Spelling) -> Option<Label<&'a str>> {
    let parse_as = |form| {
        Spelling {
            form,
            ..Spelling::default()
        }
        .parse(label)
    };
    let parsed = spelling.parse(label).or_else(|| {
        [Form::Prefix, Form::Suffix, Form::Bare]
            .into_iter()
            .find_map(parse_as)
    });
    parsed.map(|(letter, kind)| Label {
        role: Role::of(letter),
        kind,
    })
}

struct Scorer<'a> {
    scheme: Scheme,
    mode: Mode,
    seen: Option<&'a Seen>,
    totals: Totals,
    key: String,
}

impl Scorer<'_> {
    fn add(
        &mut self,
        sentence: &Sentence,
        truth: &[Option<Label<u32>>],
        guess: &[Option<Label<u32>>],
    ) {
        let labelled = truth.iter().flatten().count();
        self.totals.tokens += labelled;
        self.totals.unlabelled += truth.len() - labelled;
        self.totals.right_tokens += truth
            .iter()
            .zip(guess)
            .filter(|(gold, guess)| gold.is_some() && gold == guess)
            .count();

        let mut gold = self.entities(truth);
        let mut predicted = self.entities(guess);
        if labelled < truth.len() {
            let mut unsure: Vec<bool> = truth.iter().map(Option::is_none).collect();
            let is_open = |span: &Span<u32>| {
                self.scheme != Scheme::Plain && sentence.open_sides(span) != (false, false)
            };
            spans(truth.len(), |i| truth[i].unwrap_or(OUTSIDE))
                .filter(is_open)
                .for_each(|span| unsure[span.start..span.end].fill(true));
            gold.retain(|span| !unsure[span.start]);
            predicted.retain(|span| unsure[span.start..span.end].contains(&false));
        }

        let mut counts = Counts::default();
        let mut count = |scorer: &mut Self, span: &Span<u32>, one: Counts| {
            counts += one;
            scorer.totals.types[span.kind as usize] += one;
            if let Some(Seen(seen)) = scorer.seen {
                let SeenAndUnseen {
                    seen: old,
                    unseen: new,
                } = &mut scorer.totals.familiarity;
                *if seen.contains(join(sentence, span.start..span.end, &mut scorer.key)) {
                    old
                } else {
                    new
                } += one;
            }
        };
        for span in &gold {
            let overlapping = overlapping(&predicted, span);
            count(
                self,
                span,
                Counts {
                    gold: 1,
                    predicted: 0,
                    correct: usize::from(overlapping == [*span]),
                },
            );
            classify(span, overlapping, &mut self.totals.errors);
        }
        for span in &predicted {
            count(
                self,
                span,
                Counts {
                    gold: 0,
                    predicted: 1,
                    correct: 0,
                },
            );
            self.totals.errors.spurious += usize::from(overlapping(&gold, span).is_empty());
        }
        if gold != predicted {
            let only = |own: &[Span<u32>], other: &[Span<u32>]| {
                own.iter()
                    .filter(|span| overlapping(other, span) != [**span])
                    .copied()
                    .collect()
            };
            let sentence = self.totals.sentences.len();
            self.totals.mistakes.push(Mistake {
                sentence,
                gold: only(&gold, &predicted),
                predicted: only(&predicted, &gold),
            });
        }
        self.totals.sentences.push(counts);
    }

    fn entities(&self, labels: &[Option<Label<u32>>]) -> Vec<Span<u32>> {
        let label = |i: usize| labels[i].unwrap_or(OUTSIDE);
        let is_lenient = self.mode == Mode::Conlleval || self.scheme == Scheme::Plain;
        with_adjacency(spans(labels.len(), label))
            .filter(|(span, adjacent)| {
                is_lenient
                    || self
                        .scheme
                        .is_well_formed(span, *adjacent, |i| label(i).role)
            })
            .map(|(span, _)| span)
            .collect()
    }
}

/// Those of `spans`, which are in order, that share a token with `span`.
fn overlapping<'a>(spans: &'a [Span<u32>], span: &Span<u32>) -> &'a [Span<u32>] {
    &spans[spans.partition_point(|other| other.end <= span.start)
        ..spans.partition_point(|other| other.start < span.end)]
}

fn classify(gold: &Span<u32>, overlapping: &[Span<u32>], errors: &mut Errors) {
    match overlapping {
        [] => errors.missed += 1,
        [same] if same == gold => {}
        [other] if (other.start, other.end) == (gold.start, gold.end) => errors.wrong_type += 1,
        others if others.iter().any(|other| other.kind == gold.kind) => errors.wrong_boundary += 1,
        _ => errors.wrong_type_and_boundary += 1,
    }
}
