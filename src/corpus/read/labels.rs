//! The labels met so far: their canonical forms, their counts, and the broken ones.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use unicode_normalization::UnicodeNormalization;

use super::columns::Columns;
use crate::corpus::label::is_sure_label;
use crate::corpus::names::fold;
use crate::corpus::{
    Label, Labels, Place, Problem, ReadOptions, Spelling, UNLABELLED, Warning, limits, normalize,
};

/// How many broken labels are shown.
const SHOWN: usize = 5;

pub struct LabelInventory {
    strict: bool,
    /// The labels are of no consequence, so nothing about them is an error.
    lenient: bool,
    file: String,
    spelling: Option<Spelling>,
    /// The spelling of the files so far (none for plain tags), and whether they surely have
    /// entities.
    task: Option<(Option<Spelling>, bool)>,
    /// For each label as files have it, its place in `entries`. The outside label has place 0
    /// without a look-up.
    known: HashMap<Box<str>, usize>,
    /// A canonical label (empty for none), and how often it came.
    entries: Vec<(Box<str>, usize)>,
    broken: usize,
    first_broken: Vec<(Place, String)>,
    last_broken: String,
}

impl LabelInventory {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            strict: options.strict,
            lenient: options.labels == Labels::Optional,
            file: String::new(),
            spelling: None,
            task: None,
            known: HashMap::new(),
            entries: vec![("O".into(), 0)],
            broken: 0,
            first_broken: Vec::new(),
            last_broken: String::new(),
        }
    }

    pub fn is_lenient(&self) -> bool {
        self.lenient
    }

    /// Turns to a file, and brings the spelling of its `columns` into line with that of the files
    /// before it.
    pub fn start_file(&mut self, file: &str, columns: &mut Columns) -> Result<(), Problem> {
        let has_entities = columns.has_entities && columns.spelling.is_some();
        match &self.task {
            _ if self.lenient => {}
            Some((None, _)) if has_entities => return Err(Problem::MixedTasks),
            // A short file may have too few labels to tell their spelling by.
            Some((spelling, sure))
                if !has_entities && (*sure || spelling.is_none() || columns.spelling.is_none()) =>
            {
                columns.spelling.clone_from(spelling);
            }
            _ => self.task = Some((columns.spelling.clone(), has_entities)),
        }
        file.clone_into(&mut self.file);
        if self.spelling != columns.spelling {
            self.known.clear();
            self.spelling.clone_from(&columns.spelling);
        }
        Ok(())
    }

    pub fn broken_count(&self) -> usize {
        self.broken
    }

    /// Refuses a file of so many `tokens` if most of its labels are broken.
    pub fn require_mostly_valid(&self, broken_before: usize, tokens: usize) -> Result<(), Problem> {
        let broken = self.broken - broken_before;
        if self.lenient || broken <= 2 || broken * 2 <= tokens {
            Ok(())
        } else if self.last_broken.is_empty() {
            Err(Problem::MostlyEmpty)
        } else {
            Err(Problem::MostlyBroken(self.last_broken.clone()))
        }
    }

    /// The canonical form of `label`, which is empty for an unlabelled token.
    #[inline(always)]
    pub fn read(&mut self, label: &str, line: u64) -> Result<&str, Problem> {
        let known = if label == "O" {
            Some(0)
        } else {
            self.known.get(label).copied()
        };
        let entry = match known {
            Some(entry) => entry,
            None => match self.learn(label, line)? {
                Some(entry) => entry,
                None => return Ok(""),
            },
        };
        let (canonical, count) = &mut self.entries[entry];
        *count += 1;
        Ok(canonical)
    }

    /// Whether `label` is surely one, and not the second half of a word.
    pub fn recognises(&self, label: &str) -> bool {
        is_sure_label(label) || self.known.contains_key(label)
    }

    #[cold]
    fn learn(&mut self, label: &str, line: u64) -> Result<Option<usize>, Problem> {
        let refuse = |problem| if self.lenient { Ok(None) } else { Err(problem) };
        let mut pieces = label
            .split([' ', ',', '[', ']', '\'', '"'])
            .filter(|piece| !piece.is_empty());
        if pieces.clone().nth(2).is_some() && pieces.all(is_sure_label) {
            return refuse(Problem::SentenceInRow);
        } else if label.len() > limits::LABEL_BYTES {
            return refuse(Problem::LongLabel);
        }
        let is_fullwidth = |character| ('\u{ff01}'..='\u{ff5e}').contains(&character);
        let is_typed_wide =
            label.contains(|character: char| is_fullwidth(character) && character.is_alphabetic());
        let clean = if is_typed_wide {
            label.trim().nfkc().collect()
        } else {
            normalize(label.trim())
        };
        let canonical = match (&self.spelling, &*clean) {
            (_, UNLABELLED) | (Some(_), "?") => Some(String::new()),
            (Some(spelling), clean) => spelling.canonical(clean),
            (None, clean) => Some(clean.to_owned())
                .filter(|tag| !tag.is_empty() && !tag.contains(char::is_control)),
        };
        let Some(canonical) = canonical.filter(|canonical| canonical.len() <= limits::LABEL_BYTES)
        else {
            if self.strict {
                return Err(Problem::BrokenLabel(label.to_owned()));
            }
            self.broken += 1;
            label.clone_into(&mut self.last_broken);
            if self.first_broken.len() < SHOWN {
                self.first_broken.push((
                    Place {
                        file: self.file.clone(),
                        line,
                    },
                    label.to_owned(),
                ));
            }
            return Ok(None);
        };
        let entry = self
            .entries
            .iter()
            .position(|(old, _)| **old == canonical)
            .unwrap_or(self.entries.len());
        if entry > limits::LABELS || self.known.len() > 2 * limits::LABELS {
            return refuse(Problem::ManyLabels);
        }
        if entry == self.entries.len() {
            self.entries.push((canonical.into(), 0));
        }
        self.known.insert(label.into(), entry);
        Ok(Some(entry))
    }

    pub fn warning(&self) -> Option<Warning> {
        (self.broken > 0 && !self.lenient).then(|| Warning::BrokenLabels {
            count: self.broken,
            first: self.first_broken.clone(),
        })
    }

    /// For each label whose type has a commoner spelling in another letter case, the label in that
    /// spelling.
    pub fn respellings(&self, warnings: &mut Vec<Warning>) -> HashMap<Box<str>, String> {
        let is_plain = self.spelling.is_none();
        let kind = |label| {
            if is_plain {
                label
            } else {
                Label::of(label).kind
            }
        };
        let mut groups = BTreeMap::<_, BTreeMap<&str, usize>>::new();
        for (label, count) in self.entries.iter().filter(|(_, count)| *count > 0) {
            *groups
                .entry(fold(kind(label)))
                .or_default()
                .entry(kind(label))
                .or_default() += count;
        }
        let mut renamed = HashMap::new();
        for spellings in groups.values() {
            let (&usual, &most) = spellings
                .iter()
                .rev()
                .max_by_key(|(_, count)| **count)
                .expect("a group has a member");
            for (&other, &count) in spellings.iter().filter(|(other, _)| **other != usual) {
                // Some sets of plain tags do tell `Np` from `NP`.
                if is_plain && count >= 20 && count * 20 >= most {
                    warnings.push(Warning::KeptApart {
                        one: usual.to_owned(),
                        other: other.to_owned(),
                    });
                } else {
                    warnings.push(Warning::Respelled {
                        from: other.to_owned(),
                        to: usual.to_owned(),
                    });
                    renamed.insert(other, usual);
                }
            }
        }
        let respelled = self.entries.iter().filter_map(|(label, _)| {
            let prefix = label.strip_suffix(kind(label))?;
            Some((
                label.clone(),
                format!("{prefix}{}", renamed.get(kind(label))?),
            ))
        });
        respelled.collect()
    }
}
