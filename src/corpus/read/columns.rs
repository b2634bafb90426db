//! Which column holds what, judged from a sample of rows and from the header if there is one.

use hashbrown::HashSet;

use super::conventions::{
    CONLLU_NAMES, DOCUMENT_NAMES, INDEX_NAMES, LABEL_NAMES, MISC, POS_NAMES, SENTENCE_NAMES, UPOS,
    WORD_NAMES, XPOS, is_index, is_prediction_name, misc_label, simplify,
};
use crate::corpus::label::prefixed;
use crate::corpus::schema::ExtraColumn;
use crate::corpus::{Column, Form, Labels, Problem, ReadOptions, Scheme, Spelling, UNLABELLED};

const CHUNK_TYPES: &[&str] = &[
    "NP", "VP", "PP", "AP", "RP", "ADJP", "ADVP", "SBAR", "PRT", "VGF", "CCP", "JJP",
];

/// The first rows of a file, column by column.
pub struct Sample<'a> {
    /// Empty without a header.
    pub names: Vec<String>,
    pub columns: Vec<Vec<&'a str>>,
}

impl Sample<'_> {
    fn name(&self, column: usize, conllu: bool) -> Option<&str> {
        self.names
            .get(column)
            .map(String::as_str)
            .or(CONLLU_NAMES.get(column).copied().filter(|_| conllu))
    }
}

/// Columns are numbered from 0 here.
#[derive(Clone, Debug)]
pub struct Columns {
    pub width: usize,
    pub conllu: bool,
    pub word: usize,
    pub label: Option<usize>,
    pub label_name: Option<String>,
    /// `None` for plain tags.
    pub spelling: Option<Spelling>,
    /// The sample has labels that can only be entity labels.
    pub has_entities: bool,
    pub index: Option<usize>,
    pub sentence: Option<usize>,
    pub document: Option<usize>,
    /// Label columns that the user might want instead.
    pub alternatives: Vec<usize>,
    pub extras: Vec<ExtraColumn>,
}

/// What one column's values look like.
struct Profile {
    name: String,
    spelling: Option<Spelling>,
    /// Values with a prefix or suffix, such as `B-PER`.
    marked: usize,
    /// Phrase chunks, which have the look of entities but are input to an entity tagger.
    chunks: bool,
    /// Entity labels, if only in a form that we do not read, such as `B-ORG#B-LOC`.
    reveals_entities: bool,
    numeric: bool,
    blank: bool,
}

impl Profile {
    fn new(name: String, values: &[&str]) -> Self {
        let spelling = Spelling::detect(values);
        let lettered = spelling
            .as_ref()
            .filter(|spelling| spelling.form != Form::Bare);
        let labels = lettered
            .into_iter()
            .flat_map(|spelling| values.iter().filter_map(|value| spelling.parse(value)));
        let kinds: Vec<_> = labels
            .filter(|&(letter, _)| letter != b'O')
            .map(|(_, kind)| kind)
            .collect();
        let chunk_types = kinds.iter().filter(|kind| {
            CHUNK_TYPES
                .iter()
                .any(|chunk| kind.eq_ignore_ascii_case(chunk))
        });
        let chunks = chunk_types.count() * 2 > kinds.len() || name.starts_with("chunk");
        let stacked = values.iter().filter(|value| {
            value.starts_with("O#") || value.starts_with("O|") || prefixed(value).is_some()
        });
        let mut filled = values
            .iter()
            .filter(|value| !matches!(**value, "" | UNLABELLED));
        let blank = filled.clone().next().is_none();
        Self {
            reveals_entities: !chunks && (spelling.is_some() || stacked.count() * 2 > values.len()),
            numeric: !blank
                && filled.all(|value| {
                    is_index(value) || (value.starts_with('-') && value.parse::<f64>().is_ok())
                }),
            marked: kinds.len(),
            name,
            spelling,
            chunks,
            blank,
        }
    }
}

/// A sample, with the profile of each column.
struct ProfiledSample<'a> {
    sample: &'a Sample<'a>,
    profiles: Vec<Profile>,
    conllu: bool,
}

impl Columns {
    pub fn choose(sample: &Sample, conllu: bool, options: &ReadOptions) -> Result<Self, Problem> {
        let profiled = ProfiledSample::new(sample, conllu);
        let width = sample.columns.len();
        let profiles = &profiled.profiles;
        let chosen = |column: &Option<Column>| {
            column
                .as_ref()
                .map(|column| profiled.resolve(column))
                .transpose()
        };
        let wanted = chosen(&options.label_column)?;
        let word = chosen(&options.word_column)?.unwrap_or_else(|| profiled.word(wanted, options));
        if wanted == Some(word) {
            return Err(Problem::WordAsLabel(word + 1));
        }
        let (index, sentence) = profiled.numbering(word);
        let free = |&column: &usize| ![Some(word), index, sentence].contains(&Some(column));
        let candidates: Vec<usize> = (0..width).filter(free).collect();
        let may_be_label = |&column: &usize| {
            profiles[column].reveals_entities || !options.input_columns.contains(&(column + 1))
        };
        let label = wanted.or_else(|| {
            profiled.label(
                candidates.iter().copied().filter(may_be_label).collect(),
                options,
            )
        });
        if label.is_none() && options.labels != Labels::Optional {
            return Err(Problem::NoLabels);
        }

        let is_pos = |column: usize| conllu && matches!(column, UPOS | XPOS);
        let is_same_task = |column: usize| {
            label.is_some_and(|label| {
                (profiles[column].chunks && profiles[label].chunks)
                    || (is_pos(column) && is_pos(label))
            })
        };
        let hidden = |column: usize| {
            let profile = &profiles[column];
            profile.reveals_entities
                || is_same_task(column)
                || is_prediction_name(&profile.name)
                || (conllu && column == MISC)
        };
        let rest = candidates
            .iter()
            .copied()
            .filter(|&column| Some(column) != label);
        let extra = |column| ExtraColumn {
            number: column + 1,
            name: sample.names.get(column).cloned(),
            hidden: hidden(column),
            spelling: profiles[column].spelling.clone(),
        };
        let extras: Vec<_> = rest.clone().map(extra).collect();
        for &number in &options.input_columns {
            let column = profiled.resolve(&Column::Number(number))?;
            if Some(column) == label || (column != word && hidden(column)) {
                return Err(Problem::LabelAsInput(number));
            }
        }
        let usable = |&column: &usize| {
            !profiles[column].blank
                && (is_same_task(column) || (hidden(column) && profiles[column].spelling.is_some()))
        };
        Ok(Self {
            width,
            conllu,
            word,
            label,
            label_name: label
                .and_then(|label| sample.name(label, conllu))
                .map(str::to_owned),
            spelling: label.and_then(|label| spelling(&profiles[label], options)),
            has_entities: label.is_some_and(|label| profiles[label].marked > 0),
            index,
            sentence,
            document: profiled.named(DOCUMENT_NAMES, 0..width),
            alternatives: rest.filter(usable).collect(),
            extras,
        })
    }
}

fn spelling(labels: &Profile, options: &ReadOptions) -> Option<Spelling> {
    let found = labels.spelling.clone();
    match (options.scheme, &options.labels) {
        (Some(Scheme::Plain), _) | (_, Labels::Predicted { spelling: None, .. }) => None,
        (_, Labels::Predicted { spelling: gold, .. }) if labels.marked == 0 => {
            found.or_else(|| gold.clone())
        }
        (Some(Scheme::Io), _) => found.or(Some(Spelling {
            form: Form::Bare,
            ..Spelling::default()
        })),
        (Some(_), _) => Some(
            found
                .filter(|found| found.form != Form::Bare)
                .unwrap_or_default(),
        ),
        (None, _) => found,
    }
}

impl<'a> ProfiledSample<'a> {
    fn new(sample: &'a Sample<'a>, conllu: bool) -> Self {
        let profile = |(column, values): (usize, &Vec<&str>)| {
            let name = simplify(sample.name(column, conllu).unwrap_or(""));
            if conllu && column == MISC {
                let labels: Vec<_> = values.iter().filter_map(|cell| misc_label(cell)).collect();
                return Profile::new(name, &labels);
            }
            Profile::new(name, values)
        };
        Self {
            sample,
            profiles: sample.columns.iter().enumerate().map(profile).collect(),
            conllu,
        }
    }

    fn resolve(&self, column: &Column) -> Result<usize, Problem> {
        let width = self.profiles.len();
        let found = match column {
            Column::Number(number) => number.checked_sub(1).filter(|&column| column < width),
            Column::Name(name) => self
                .profiles
                .iter()
                .position(|profile| profile.name == simplify(name)),
        };
        found.ok_or_else(|| Problem::NoSuchColumn {
            column: column.to_string(),
            width,
        })
    }

    /// The one of `columns` with the most telling of `names`.
    fn named(&self, names: &[&str], columns: impl Iterator<Item = usize> + Clone) -> Option<usize> {
        names.iter().find_map(|name| {
            columns
                .clone()
                .find(|&column| self.profiles[column].name == *name)
        })
    }

    /// The first column that holds neither numbering nor labels.
    fn word(&self, label: Option<usize>, options: &ReadOptions) -> usize {
        let width = self.profiles.len();
        let is_labels = |column: usize| self.profiles[column].spelling.is_some();
        let is_word = |&column: &usize| {
            let leaves_columns =
                column + 2 < width || (options.labels == Labels::Optional && !is_labels(width - 1));
            let numbering = self.profiles[column].numeric || self.is_sentence_id(column);
            let values = &self.sample.columns[column];
            let has_entities = self.profiles[column].marked > 0 && values.contains(&"O");
            let has_tags = || {
                width == 2
                    && self.is_capitals(column)
                    && !self.is_capitals(1)
                    && self.distinct(column).len() * 2 < self.distinct(1).len()
            };
            let leads_with_labels = !is_labels(width - 1) && (has_entities || has_tags());
            !(numbering && leaves_columns || leads_with_labels || Some(column) == label)
        };
        self.named(WORD_NAMES, 0..width)
            .or_else(|| (0..width).find(is_word))
            .unwrap_or(0)
    }

    /// Whether most rows repeat the value above them, or leave it blank.
    fn is_sentence_id(&self, column: usize) -> bool {
        let values = &self.sample.columns[column];
        let repeats = values
            .windows(2)
            .filter(|pair| pair[1] == pair[0] || pair[1].is_empty())
            .count();
        repeats * 2 >= values.len()
            && values
                .first()
                .is_some_and(|first| first.contains(|any: char| any.is_ascii_digit()))
    }

    /// The columns that number the tokens and the sentences.
    fn numbering(&self, word: usize) -> (Option<usize>, Option<usize>) {
        let width = self.profiles.len();
        let has_header = !self.sample.names.is_empty();
        let is_numbering = |&column: &usize| {
            column != word
                && if has_header {
                    INDEX_NAMES.contains(&&*self.profiles[column].name)
                } else {
                    column < word
                }
        };
        let numbering = (0..width).rev().filter(is_numbering);
        let sentence = self.named(SENTENCE_NAMES, (0..width).filter(|&column| column != word));
        let sentence = sentence.or_else(|| {
            numbering
                .clone()
                .find(|&column| !self.conllu && self.is_sentence_id(column))
        });
        (
            numbering
                .clone()
                .find(|&column| self.profiles[column].numeric && Some(column) != sentence),
            sentence,
        )
    }

    fn label(&self, mut columns: Vec<usize>, options: &ReadOptions) -> Option<usize> {
        match &options.labels {
            Labels::Gold | Labels::Optional => self.gold(&columns, options),
            Labels::BesidePredictions => {
                let gold = self.gold(&columns, options)?;
                // Plain tags are in the last column, unless the column before it has the same kind
                // of tags.
                let is_last = columns.pop() == Some(gold) && self.profiles[gold].marked == 0;
                Some(
                    columns
                        .pop()
                        .filter(|&before| is_last && self.shares_values(gold, before))
                        .unwrap_or(gold),
                )
            }
            Labels::Predicted {
                spelling,
                gold_layout,
            } => {
                let same = gold_layout
                    .filter(|&(width, _)| width == self.profiles.len())
                    .map(|(_, number)| number - 1);
                self.predicted(
                    &columns,
                    spelling.as_ref(),
                    same.filter(|column| columns.contains(column)),
                    options,
                )
            }
        }
    }

    fn gold(&self, columns: &[usize], options: &ReadOptions) -> Option<usize> {
        let having = |test: fn(&Profile) -> bool| {
            columns
                .iter()
                .copied()
                .filter(move |&column| test(&self.profiles[column]))
        };
        let entities = having(|profile| {
            profile.marked > 0 && !profile.chunks && !is_prediction_name(&profile.name)
        });
        if self.conllu && options.scheme.is_none_or(|scheme| scheme == Scheme::Plain) {
            let appended = entities.clone().find(|&column| column > MISC);
            let is_filled =
                |column: &usize| columns.contains(column) && !self.profiles[*column].blank;
            return appended.or([UPOS, MISC, XPOS].into_iter().find(is_filled));
        }
        self.named(LABEL_NAMES, entities.clone())
            .or(entities.clone().next())
            .or_else(|| self.named(LABEL_NAMES, columns.iter().copied()))
            .or_else(|| {
                having(|profile| {
                    profile.marked == 0
                        && profile
                            .spelling
                            .as_ref()
                            .is_some_and(|found| found.form == Form::Bare)
                })
                .next()
            })
            .or_else(|| having(|profile| profile.spelling.is_some() && !profile.chunks).next())
            .or_else(|| having(|profile| profile.spelling.is_some()).next())
            .or_else(|| self.named(POS_NAMES, columns.iter().copied()))
            // A column with one value throughout, such as an annotator's name, has nothing to
            // predict.
            .or_else(|| {
                columns
                    .iter()
                    .copied()
                    .rfind(|&column| self.distinct(column).len() > 1)
            })
            .or(columns.last().copied())
    }

    /// `same` is the gold's label column, where this file has as many columns.
    fn predicted(
        &self,
        columns: &[usize],
        gold: Option<&Spelling>,
        same: Option<usize>,
        options: &ReadOptions,
    ) -> Option<usize> {
        let last = |test: &dyn Fn(&Profile) -> bool| {
            columns
                .iter()
                .copied()
                .rfind(|&column| test(&self.profiles[column]))
        };
        if let Some(named) = last(&|profile| is_prediction_name(&profile.name)) {
            return Some(named);
        }
        if self.conllu && self.profiles.len() == CONLLU_NAMES.len() {
            let is_wanted =
                |&column: &usize| self.profiles[column].spelling.is_some() == gold.is_some();
            return same.or_else(|| [UPOS, MISC].into_iter().find(is_wanted));
        }
        if let Some(named) = self
            .gold(columns, options)
            .filter(|_| same.is_some() && !self.sample.names.is_empty())
        {
            return Some(named);
        }
        let Some(gold) = gold else {
            let answer = last(&|profile| !profile.numeric).or(columns.last().copied())?;
            return Some(
                same.filter(|_| self.profiles[answer].marked > 0)
                    .unwrap_or(answer),
            );
        };
        let answer = last(&|profile| {
            profile.spelling.is_some() || (gold.form == Form::Bare && !profile.numeric)
        })?;
        // A file in the gold's own layout may end with nested entities, which are not its answers.
        Some(
            same.filter(|&outer| self.is_nested(answer, outer))
                .unwrap_or(answer),
        )
    }

    /// Whether most values start with a capital from A to Z, as tags tend to.
    fn is_capitals(&self, column: usize) -> bool {
        let values = &self.sample.columns[column];
        values
            .iter()
            .filter(|value| value.starts_with(|first: char| first.is_ascii_uppercase()))
            .count()
            * 2
            > values.len()
    }

    fn distinct(&self, column: usize) -> HashSet<&'a str> {
        self.sample.columns[column].iter().copied().collect()
    }

    /// Whether most of the values in `column` are in `other` too.
    fn shares_values(&self, column: usize, other: usize) -> bool {
        let values = &self.sample.columns[column];
        let known = self.distinct(other);
        values.iter().filter(|value| known.contains(*value)).count() * 2 > values.len()
    }

    /// Whether `inner` has few entity tokens, all within the entities of `outer`.
    fn is_nested(&self, inner: usize, outer: usize) -> bool {
        let mut pairs = self.sample.columns[inner]
            .iter()
            .zip(&self.sample.columns[outer]);
        self.profiles[inner].marked * 4 <= self.profiles[outer].marked * 3
            && pairs.all(|(&inner, &outer)| inner == "O" || outer != "O")
    }
}
