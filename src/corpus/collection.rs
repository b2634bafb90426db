//! A whole corpus in memory, and ways to divide it.

use std::path::PathBuf;

use hashbrown::HashSet;

use super::{
    Error, FileSummary, Form, Labels, Problem, ReadOptions, Reader, Scheme, Sentence, Spelling,
    Splitter, Warning, limits,
};

#[derive(Clone, Debug)]
pub struct Corpus {
    pub sentences: Vec<Sentence>,
    pub scheme: Scheme,
    pub spelling: Spelling,
    /// What was recognised in each file.
    pub files: Vec<FileSummary>,
    pub warnings: Vec<Warning>,
}

impl Corpus {
    /// Reads files, folders and `-` (standard input), in order.
    pub fn read(paths: &[PathBuf], options: &ReadOptions) -> Result<Self, Error> {
        Self::from_reader(Reader::open(paths, options)?)
    }

    pub fn from_reader(mut reader: Reader) -> Result<Self, Error> {
        let splitter = Splitter::default();
        let mut sentences = Vec::new();
        let mut tokens = 0;
        while let Some(text) = reader.next().transpose()? {
            for mut sentence in splitter.split(text) {
                // A record's own string and spans would double the memory, and its tags say all
                // that is used.
                if !reader.options().keep_rows {
                    sentence.0.original = None;
                }
                tokens += sentence.len();
                if sentences.len() == limits::CORPUS_SENTENCES || tokens > limits::CORPUS_TOKENS {
                    return Err(Error::Input {
                        place: sentence.place(),
                        problem: Problem::LargeCorpus,
                    });
                }
                sentences.push(sentence);
            }
        }
        if sentences.is_empty() && reader.options().labels != Labels::Optional {
            return Err(reader.found_nothing());
        }
        let mut warnings = reader.warnings();
        let respellings = reader.respellings(&mut warnings);
        if !respellings.is_empty() {
            sentences.iter_mut().for_each(|sentence| {
                sentence.respell(|label| respellings.get(label).map(|to| &**to))
            });
        }
        let scheme = reader
            .options()
            .scheme
            .unwrap_or_else(|| Scheme::detect(&sentences));
        Ok(Self {
            files: reader.files().to_vec(),
            warnings,
            ..Self::with_scheme(sentences, scheme)
        })
    }

    pub fn from_sentences(sentences: Vec<Sentence>) -> Self {
        let scheme = Scheme::detect(&sentences);
        Self::with_scheme(sentences, scheme)
    }

    fn with_scheme(mut sentences: Vec<Sentence>, scheme: Scheme) -> Self {
        sentences
            .iter_mut()
            .for_each(|sentence| sentence.0.scheme = Some(scheme));
        let example = sentences
            .iter()
            .find(|sentence| sentence.spans().next().is_some())
            .or(sentences.first());
        let spelling = example
            .map(|sentence| sentence.spelling().clone())
            .unwrap_or_default()
            .able_to_write(scheme);
        Self {
            sentences,
            scheme,
            spelling,
            files: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn tokens(&self) -> usize {
        self.sentences.iter().map(Sentence::len).sum()
    }

    /// The entity types, or the plain tags, in alphabetical order.
    pub fn kinds(&self) -> Vec<&str> {
        let kinds: HashSet<&str> = match self.scheme {
            Scheme::Plain => self
                .sentences
                .iter()
                .flat_map(Sentence::labels)
                .flatten()
                .collect(),
            _ => self
                .sentences
                .iter()
                .flat_map(Sentence::spans)
                .map(|span| span.kind)
                .collect(),
        };
        let mut kinds = Vec::from_iter(kinds);
        kinds.sort_unstable();
        kinds
    }

    /// How to read a system's answers to this corpus, which may be `beside` its labels in the same
    /// file.
    pub fn predicted_labels(&self, beside: bool) -> Labels {
        let file = self.files.first().filter(|_| !beside);
        Labels::Predicted {
            spelling: (self.scheme != Scheme::Plain).then(|| self.spelling.clone()),
            gold_layout: file.and_then(|file| Some((file.width, file.label_column?))),
        }
    }

    /// Holds a random `fraction` of the sentences out, and returns the rest and those, each in file
    /// order.
    /// Given two sentences and a fraction above 0, neither part is empty; given two that are
    /// `needed`, each has one.
    pub fn hold_out(
        mut self,
        fraction: f64,
        seed: u64,
        is_needed: impl Fn(&Sentence) -> bool,
    ) -> (Self, Self) {
        let draw = |count: usize| assign_parts(count, &[1.0 - fraction, fraction], Some(seed));
        let mut parts = draw(self.sentences.len());
        let (needed, others): (Vec<usize>, _) =
            (0..parts.len()).partition(|&at| is_needed(&self.sentences[at]));
        if needed.len() > 1 && needed.iter().all(|&at| parts[at] == parts[needed[0]]) {
            // Chance has put them all in one part, so they are drawn by themselves.
            for stratum in [needed, others] {
                stratum
                    .iter()
                    .zip(draw(stratum.len()))
                    .for_each(|(&at, part)| parts[at] = part);
            }
        }
        let mut kept = Vec::new();
        let mut held = Vec::new();
        for (sentence, part) in std::mem::take(&mut self.sentences).into_iter().zip(parts) {
            if part == 0 { &mut kept } else { &mut held }.push(sentence);
        }
        (
            Self {
                sentences: kept,
                ..self.clone()
            },
            Self {
                sentences: held,
                ..self
            },
        )
    }
}

impl Spelling {
    /// This spelling, with prefixes added where `scheme` needs letters that it lacks.
    pub fn able_to_write(self, scheme: Scheme) -> Self {
        if self.form == Form::Bare && scheme != Scheme::Io {
            Self {
                form: Form::Prefix,
                ..self
            }
        } else {
            self
        }
    }
}

/// For each of `count` items, which part it falls in. The parts have sizes in proportion to
/// `shares`, and none with a share is empty while there are items to spare. With a seed the items
/// are drawn at random; without, in order.
pub fn assign_parts(count: usize, shares: &[f64], seed: Option<u64>) -> Vec<usize> {
    let total: f64 = shares.iter().sum();
    let mut parts = Vec::with_capacity(count);
    let mut reached = 0.0;
    for (part, &share) in shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
        reached += share;
        let later = shares[part + 1..]
            .iter()
            .filter(|&&share| share > 0.0)
            .count();
        let end =
            ((reached / total * count as f64).round() as usize).min(count.saturating_sub(later));
        parts.resize(end.max(parts.len() + 1).min(count), part);
    }
    if let Some(seed) = seed {
        fastrand::Rng::with_seed(seed).shuffle(&mut parts);
    }
    parts
}
