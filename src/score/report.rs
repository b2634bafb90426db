//! Scores, and how they are printed.

use std::fmt;
use std::ops::AddAssign;

use serde::Serialize;

use super::Mode;
use crate::corpus::{Scheme, Span};

/// Numbers of entities; for plain tags, of tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub gold: usize,
    pub predicted: usize,
    pub correct: usize,
}

impl AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.gold += other.gold;
        self.predicted += other.predicted;
        self.correct += other.correct;
    }
}

impl Counts {
    pub fn scores(self) -> Scores {
        Scores {
            precision: percent(self.correct, self.predicted),
            recall: percent(self.correct, self.gold),
            f1: percent(2 * self.correct, self.gold + self.predicted),
        }
    }
}

/// `part` as a percentage of `whole`, and 0 of nothing.
pub fn percent(part: usize, whole: usize) -> f64 {
    if whole == 0 {
        0.0
    } else {
        100.0 * part as f64 / whole as f64
    }
}

/// Percentages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Scores {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
}

/// The scores of one type, or of another group of entities.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TypeScores {
    pub name: String,
    #[serde(flatten)]
    pub scores: Scores,
    #[serde(flatten)]
    pub counts: Counts,
}

impl TypeScores {
    fn new(name: &str, counts: Counts) -> Self {
        Self {
            name: name.to_owned(),
            scores: counts.scores(),
            counts,
        }
    }
}

/// What became of each gold entity that was not found, and how many predictions touch no gold
/// entity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Errors {
    pub wrong_type: usize,
    pub wrong_boundary: usize,
    pub wrong_type_and_boundary: usize,
    pub missed: usize,
    pub spurious: usize,
}

/// Entities whose words are an entity in the training data too, and the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SeenAndUnseen<T = TypeScores> {
    pub seen: T,
    pub unseen: T,
}

/// The entities of one sentence that are only in the gold, or only in the predictions.
#[derive(Clone, Debug, PartialEq)]
pub struct Mistake<Kind = String> {
    /// Counted from 0.
    pub sentence: usize,
    pub gold: Vec<Span<Kind>>,
    pub predicted: Vec<Span<Kind>>,
}

#[derive(Default)]
pub(super) struct Totals {
    pub mistakes: Vec<Mistake<u32>>,
    pub tokens: usize,
    pub right_tokens: usize,
    pub unlabelled: usize,
    pub types: Vec<Counts>,
    pub sentences: Vec<Counts>,
    pub errors: Errors,
    pub familiarity: SeenAndUnseen<Counts>,
}

/// Precision, recall and F1 are micro averages over entities. For plain tags all three equal the
/// accuracy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub precision: f64,
    pub recall: f64,
    pub f1: f64,
    pub accuracy: f64,
    pub mode: Mode,
    pub scheme: Scheme,
    /// The tokens that were scored, and those left out for having no gold label.
    pub tokens: usize,
    pub unlabelled: usize,
    #[serde(flatten)]
    pub counts: Counts,
    /// The plain mean over the types that are in the gold or in the predictions.
    #[serde(rename = "macro")]
    pub macro_average: Scores,
    pub types: Vec<TypeScores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub errors: Option<Errors>,
    #[serde(flatten)]
    pub familiarity: Option<SeenAndUnseen>,
    #[serde(skip)]
    pub mistakes: Vec<Mistake>,
    #[serde(skip)]
    pub(super) sentences: Vec<Counts>,
}

impl Report {
    /// Each sentence's counts, in order.
    pub fn by_sentence(&self) -> &[Counts] {
        &self.sentences
    }

    pub(super) fn new(
        totals: Totals,
        names: &[String],
        mode: Mode,
        scheme: Scheme,
        has_seen: bool,
    ) -> Self {
        let present = names
            .iter()
            .zip(totals.types)
            .filter(|(_, counts)| *counts != Counts::default());
        let mut types: Vec<_> = present
            .map(|(name, counts)| TypeScores::new(name, counts))
            .collect();
        types.sort_by(|one, other| one.name.cmp(&other.name));
        let mut counts = Counts::default();
        types.iter().for_each(|kind| counts += kind.counts);
        let name = |spans: Vec<Span<u32>>| {
            spans
                .into_iter()
                .map(|Span { start, end, kind }| Span {
                    start,
                    end,
                    kind: names[kind as usize].clone(),
                })
                .collect()
        };
        let named = |Mistake {
                         sentence,
                         gold,
                         predicted,
                     }| Mistake {
            sentence,
            gold: name(gold),
            predicted: name(predicted),
        };
        let mean = |score: fn(&Scores) -> f64| {
            types
                .iter()
                .fold(0.0, |sum, kind| sum + score(&kind.scores))
                / types.len().max(1) as f64
        };
        let Scores {
            precision,
            recall,
            f1,
        } = counts.scores();
        let SeenAndUnseen { seen, unseen } = totals.familiarity;
        Self {
            precision,
            recall,
            f1,
            accuracy: percent(totals.right_tokens, totals.tokens),
            mode,
            scheme,
            tokens: totals.tokens,
            unlabelled: totals.unlabelled,
            counts,
            macro_average: Scores {
                precision: mean(|s| s.precision),
                recall: mean(|s| s.recall),
                f1: mean(|s| s.f1),
            },
            errors: (scheme != Scheme::Plain).then_some(totals.errors),
            familiarity: has_seen.then(|| SeenAndUnseen {
                seen: TypeScores::new("seen", seen),
                unseen: TypeScores::new("unseen", unseen),
            }),
            types,
            mistakes: totals.mistakes.into_iter().map(named).collect(),
            sentences: totals.sentences,
        }
    }

    /// The report in the layout of the CoNLL-2000 scorer.
    pub fn conlleval(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            let Counts {
                gold,
                predicted,
                correct,
            } = self.counts;
            let line = |Scores {
                            precision,
                            recall,
                            f1,
                        }| {
                format!("precision: {precision:6.2}%; recall: {recall:6.2}%; FB1: {f1:6.2}")
            };
            writeln!(
                f,
                "processed {} tokens with {gold} phrases; found: {predicted} phrases; correct: {correct}.",
                self.tokens
            )?;
            write!(
                f,
                "accuracy: {:6.2}%; {}",
                self.accuracy,
                line(self.counts.scores())
            )?;
            self.types.iter().try_for_each(|kind| {
                write!(
                    f,
                    "\n{:>17}: {}  {}",
                    kind.name,
                    line(kind.scores),
                    kind.counts.predicted
                )
            })
        })
    }
}

/// A table, with no line end after it.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self
            .types
            .iter()
            .map(|kind| kind.name.chars().count())
            .fold(6, usize::max);
        let row = |f: &mut fmt::Formatter,
                   name: &str,
                   Scores {
                       precision,
                       recall,
                       f1,
                   },
                   counts| {
            write!(f, "{name:width$}  {precision:9.2}  {recall:6.2}  {f1:6.2}")?;
            match counts {
                Some(Counts {
                    gold,
                    predicted,
                    correct,
                }) => writeln!(f, "  {gold:7}  {predicted:9}  {correct:7}"),
                None => writeln!(f),
            }
        };
        writeln!(
            f,
            "{:width$}  precision  recall      F1     gold  predicted  correct",
            ""
        )?;
        self.types
            .iter()
            .try_for_each(|kind| row(f, &kind.name, kind.scores, Some(kind.counts)))?;
        writeln!(f)?;
        row(f, "micro", self.counts.scores(), Some(self.counts))?;
        row(f, "macro", self.macro_average, None)?;
        for group in self
            .familiarity
            .iter()
            .flat_map(|both| [&both.seen, &both.unseen])
        {
            row(f, &group.name, group.scores, Some(group.counts))?;
        }
        write!(
            f,
            "\naccuracy {:.2} on {} tokens",
            self.accuracy, self.tokens
        )?;
        if self.unlabelled > 0 {
            write!(f, ", leaving out {} with no gold label", self.unlabelled)?;
        }
        let Some(Errors {
            wrong_type,
            wrong_boundary,
            wrong_type_and_boundary,
            missed,
            spurious,
        }) = self.errors
        else {
            return f.write_str("\nplain tags, so F1 is accuracy");
        };
        write!(
            f,
            "\nerrors: {wrong_type} type, {wrong_boundary} boundary, {wrong_type_and_boundary} type and boundary"
        )?;
        write!(f, ", {missed} missed, {spurious} spurious")?;
        write!(
            f,
            "\nmode: {}, gold in {}",
            if self.mode == Mode::Strict {
                "strict"
            } else {
                "conlleval"
            },
            self.scheme
        )
    }
}
