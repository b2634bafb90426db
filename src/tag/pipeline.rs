//! From passages to results. The command, the server and the Python package all tag through this.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::constraints::{CONTRADICTION, SpanConstraint};
use super::{Constraint, Error, LatticeDecoder, Passage, Result, Scored, SentenceLattice, Tagger};
use crate::corpus::{Document, Id, JOINER, Sentence, Splitting, TagSet, WORD};
use crate::model::{Model, scripts};

pub const MOST_PATHS: usize = 100;
/// Tokens whose scores are held at once, times the scores that each has.
const MOST_SCORES: usize = 1 << 24;
/// Passages that a thread analyses at a time.
const PASSAGES_PER_TASK: usize = 32;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    /// Text already has a sentence a line and spaces between its words.
    pub tokenized: bool,
    /// Entities that are less likely than this are left out.
    pub threshold: f64,
    /// How many of the likeliest paths to list.
    pub n_best: usize,
}

impl Options {
    pub fn check(&self) -> Result<()> {
        match self {
            _ if !(0.0..=1.0).contains(&self.threshold) => {
                Err(Error::Option("threshold must be from 0 to 1".into()))
            }
            _ if self.n_best > MOST_PATHS => {
                Err(Error::Option(format!("n_best may be at most {MOST_PATHS}")))
            }
            _ => Ok(()),
        }
    }

    pub fn splitting(&self) -> Splitting {
        if self.tokenized {
            Splitting::Spaces
        } else {
            Splitting::Raw
        }
    }
}

/// A tagged sentence. Offsets count code points of the untouched input, and ends are exclusive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tagged {
    #[serde(skip_serializing_if = "Option::is_none", default)]
    pub id: Option<Id>,
    /// The line of the input on which the sentence begins, where it has lines.
    #[serde(skip_serializing_if = "Option::is_none", default)]
    pub line: Option<u64>,
    pub text: String,
    pub start: usize,
    pub tokens: Vec<String>,
    pub offsets: Vec<[usize; 2]>,
    pub tags: Vec<String>,
    /// Of each tag.
    pub probabilities: Vec<f64>,
    /// Of all tags together.
    pub probability: f64,
    pub spans: Vec<Entity>,
    #[serde(skip_serializing_if = "Vec::is_empty", default)]
    pub n_best: Vec<Alternative>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entity {
    pub start: usize,
    pub end: usize,
    pub text: String,
    pub label: String,
    /// That there is an entity with exactly these edges and this type.
    pub probability: f64,
    pub token_start: usize,
    pub token_end: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    pub tags: Vec<String>,
    pub probability: f64,
}

/// A tagger, perhaps behind a segmenter.
pub struct Pipeline {
    tagger: Tagger,
    segmenter: Option<Tagger>,
    decoders: Mutex<Vec<LatticeDecoder>>,
    warned: BTreeSet<&'static str>,
    warnings: Vec<String>,
}

impl Pipeline {
    pub fn new(model: &Model) -> Result<Pipeline> {
        let tagger = Tagger::new(model)?;
        let decoders = Mutex::default();
        Ok(Pipeline {
            tagger,
            segmenter: None,
            decoders,
            warned: BTreeSet::new(),
            warnings: Vec::new(),
        })
    }

    /// Has `segmenter` join the syllables of raw text into words before they are tagged.
    pub fn with_segmenter(self, segmenter: &Model) -> Result<Pipeline> {
        if segmenter.tags().kinds() != [WORD] {
            return Err(Error::Option(
                "the segmenter is another kind of model\nhelp: `engine train --segmenter` makes one".into(),
            ));
        }
        Ok(Pipeline {
            segmenter: Some(Tagger::new(segmenter)?),
            ..self
        })
    }

    pub fn model(&self) -> &Model {
        self.tagger.model()
    }

    pub fn tagger(&mut self) -> &mut Tagger {
        &mut self.tagger
    }

    /// What has been noticed about the input since the last call. Nothing is said twice.
    pub fn warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// The sentences of raw text.
    pub fn tag_text(&mut self, text: &str) -> Result<Vec<Tagged>> {
        Ok(self
            .tag(&[Document::text(text)], &Options::default())?
            .remove(0))
    }

    /// The sentences of each document.
    pub fn tag(&mut self, documents: &[Document], options: &Options) -> Result<Vec<Vec<Tagged>>> {
        options.check()?;
        let mut passages = Vec::new();
        let mut counts = Vec::new();
        for (number, document) in documents.iter().enumerate() {
            let name = format!("document {}", number + 1);
            let own = Passage::of_document(self.model(), document, options.splitting(), &name)?;
            counts.push(own.len());
            passages.extend(own);
        }
        let mut tagged = self.annotate(&mut passages, |_| *options)?.into_iter();
        counts
            .into_iter()
            .map(|count| tagged.by_ref().take(count).collect())
            .collect()
    }

    /// Each passage's tags alone, which is quicker than all that [`Pipeline::annotate`] gives.
    /// Constraints are not heeded.
    pub fn best_tags(&mut self, passages: &mut [Passage]) -> Result<Vec<Vec<u32>>> {
        self.prepare(passages)?;
        Ok(self.tagger.tag(&sentences(passages))?)
    }

    /// Tags each passage under the options for its number. One whose constraints conflict fails by
    /// itself.
    pub fn annotate(
        &mut self,
        passages: &mut [Passage],
        options: impl Fn(usize) -> Options + Sync,
    ) -> Result<Vec<Result<Tagged>>> {
        self.prepare(passages)?;
        let model = self.model().clone();
        let cpu = self.tagger.cpu.clone();
        let mut results = Vec::new();
        let mut rest = &*passages;
        while !rest.is_empty() {
            let mut scores = 0;
            let fitting = rest.iter().take_while(|passage| {
                scores += passage.sentence.len() * model.scores_a_token();
                scores <= MOST_SCORES
            });
            let chunk = rest
                .split_off(..fitting.count().max(1))
                .expect("the chunk is part of the rest");
            let scored = self.tagger.score(&sentences(chunk))?;
            let first = results.len();
            results.resize_with(first + chunk.len(), || Ok(Tagged::default()));
            cpu.each(
                results[first..]
                    .chunks_mut(PASSAGES_PER_TASK)
                    .zip((0..).step_by(PASSAGES_PER_TASK)),
                |(results, start)| {
                    let spare = self.decoders.lock().pop();
                    let mut decoder = match spare.map_or_else(|| LatticeDecoder::new(&model), Ok) {
                        Ok(decoder) => decoder,
                        Err(error) => return results[0] = Err(error.into()),
                    };
                    for (result, at) in results.iter_mut().zip(start..) {
                        *result = describe(
                            model.tags(),
                            &mut decoder,
                            &chunk[at],
                            &scored[at],
                            options(first + at),
                        );
                    }
                    self.decoders.lock().push(decoder);
                },
            );
        }
        Ok(results)
    }

    fn prepare(&mut self, passages: &mut [Passage]) -> Result<()> {
        passages
            .iter()
            .for_each(|passage| self.warn_of_mismatch(passage));
        let joiner = self.model().text_profile().joiner.unwrap_or(JOINER);
        let Some(segmenter) = &mut self.segmenter else {
            return Ok(());
        };
        let mut raw: Vec<&mut Passage> = passages
            .iter_mut()
            .filter(|passage| passage.sentence.is_split())
            .collect();
        let tags = segmenter.tag(
            &raw.iter()
                .map(|passage| &passage.sentence)
                .collect::<Vec<_>>(),
        )?;
        raw.iter_mut().zip(tags).for_each(|(passage, tags)| {
            join_words(passage, segmenter.model().tags(), &tags, joiner)
        });
        Ok(())
    }

    fn warn_of_mismatch(&mut self, passage: &Passage) {
        let text_profile = self.tagger.model().text_profile();
        let sentence = &passage.sentence;
        // A few words tell the script, and a name in another script within a sentence is no cause
        // to warn.
        let letters = || {
            sentence
                .words()
                .step_by(sentence.len().div_ceil(4).max(1))
                .filter_map(|word| scripts(word).next())
        };
        // An imported model does not say what it learnt from.
        if let Some(script) = letters()
            .next()
            .filter(|_| {
                !text_profile.scripts.is_empty() || !self.tagger.model().settings().has_encoder()
            })
            .filter(|_| letters().all(|script| !text_profile.scripts.contains(script)))
            && self.warned.insert(script)
        {
            let place = sentence.place();
            let known = text_profile
                .scripts
                .iter()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(" and ");
            self.warnings.push(format!(
                "{place}: this text is in {script} script, but the model learnt from {known}, so its tags are guesses"
            ));
        }
        let is_unjoined = |joiner| {
            sentence.len() >= 8
                && sentence.is_split()
                && !sentence.words().any(|word| word.contains(joiner))
        };
        if self.segmenter.is_none()
            && text_profile.joiner.is_some_and(is_unjoined)
            && self.warned.insert("joiner")
        {
            let advice = "it will miss entities unless a segmenter runs first (`engine train --segmenter` makes one)";
            self.warnings.push(format!(
                "the model learnt from words of joined syllables, and this text has none; {advice}"
            ));
        }
    }
}

fn sentences(passages: &[Passage]) -> Vec<&Sentence> {
    passages.iter().map(|passage| &passage.sentence).collect()
}

/// Makes one word of each run of syllables that the segmenter's `tags` join, except across the edge
/// of a constraint.
fn join_words(passage: &mut Passage, tag_set: &TagSet, tags: &[u32], joiner: char) {
    let offsets = passage.sentence.text().surface().offsets();
    let constrained = passage
        .constraints(&offsets)
        .map(|constraint| &constraint.characters);
    let edges: BTreeSet<usize> = constrained
        .flat_map(|characters| [characters.start, characters.end])
        .collect();
    passage.sentence.join_tokens(joiner, |token| {
        let is_edge =
            || edges.contains(&offsets[token][0]) || edges.contains(&offsets[token - 1][1]);
        tag_set
            .label(tags[token])
            .continues(&tag_set.label(tags[token - 1]))
            && !is_edge()
    });
}

fn on_tokens(constraint: &SpanConstraint, offsets: &[[usize; 2]]) -> Constraint {
    let SpanConstraint {
        characters,
        kind,
        is_forced,
    } = constraint;
    let tokens = offsets.partition_point(|word| word[1] <= characters.start)
        ..offsets.partition_point(|word| word[0] < characters.end);
    match kind {
        Some(kind) if *is_forced => Constraint::Force(tokens, *kind),
        _ => Constraint::Forbid(tokens, *kind),
    }
}

/// To six significant digits, which is all that the scores support.
fn rounded(probability: f64) -> f64 {
    let scale = if probability >= 0.1 {
        1e6
    } else {
        10f64.powi(5 - probability.max(1e-290).log10().floor() as i32)
    };
    (probability * scale).round() / scale
}

fn describe(
    tag_set: &TagSet,
    decoder: &mut LatticeDecoder,
    passage: &Passage,
    scored: &Scored,
    options: Options,
) -> Result<Tagged> {
    let text = passage.sentence.text();
    let place = text.place();
    let surface = text.surface();
    let string = surface.string();
    let tokens = surface.tokens();
    let offsets = surface.offsets();
    let mut tagged = Tagged {
        id: text.id().cloned(),
        line: (place.line > 0).then_some(place.line),
        text: string.to_owned(),
        start: surface.start(),
        tokens: tokens
            .iter()
            .map(|token| string[token.clone()].into())
            .collect(),
        probability: 1.0,
        ..Tagged::default()
    };
    if passage.sentence.is_empty() {
        return Ok(tagged);
    }
    let constraints: Vec<Constraint> = passage
        .constraints(&offsets)
        .map(|constraint| on_tokens(constraint, &offsets))
        .collect();
    let conflict = || Error::Document {
        place,
        cause: CONTRADICTION.into(),
    };
    let mut lattice: SentenceLattice =
        decoder.lattice(scored, &constraints).ok_or_else(conflict)?;
    let mut path = if constraints.is_empty() {
        scored.tags.clone()
    } else {
        lattice.best_paths(1).swap_remove(0)
    };
    for span in lattice.spans(&path) {
        let probability = rounded(lattice.span_probability(&span));
        let last = span.end - 1;
        if probability < options.threshold {
            path[span.start..span.end].fill(0);
            continue;
        }
        tagged.spans.push(Entity {
            start: offsets[span.start][0],
            end: offsets[last][1],
            text: string[tokens[span.start].start..tokens[last].end].into(),
            label: tag_set.kinds()[span.kind as usize].clone(),
            probability,
            token_start: span.start,
            token_end: span.end,
        });
    }
    let labels = |path: &[u32]| tag_set.decode(path).into_iter().map(String::from).collect();
    for path in if options.n_best > 0 {
        lattice.best_paths(options.n_best)
    } else {
        Vec::new()
    } {
        tagged.n_best.push(Alternative {
            tags: labels(&path),
            probability: rounded(lattice.log_probability(&path).exp()),
        });
    }
    tagged.probabilities = (0..path.len())
        .map(|token| rounded(lattice.label_probability(&path, token)))
        .collect();
    Ok(Tagged {
        tags: labels(&path),
        probability: rounded(lattice.log_probability(&path).exp()),
        offsets,
        ..tagged
    })
}
