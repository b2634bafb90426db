//! What a layer records with: a tape for its ops, and feeds that fill its part of each batch from
//! sentences.

use std::sync::Arc;

use super::Result;
use super::example::{Example, Noise};
use super::lexicon::Lexicon;
use super::remembered::Remembered;
use super::settings::Settings;
use super::word_types::WordTypes;
use crate::corpus::Sentence;
use crate::device::{self, Batch, Field, Index, Rows, Segments};
use crate::ops::{self, Dropout, Part};
use crate::tape::{Tape, Var};

/// All that a model knows besides its weights.
#[derive(Clone)]
pub struct Knowledge {
    pub settings: Arc<Settings>,
    pub lexicon: Arc<Lexicon>,
    /// In training, what the model's frozen parts make of the data.
    pub remembered: Option<Arc<Remembered>>,
}

/// What a feed is shown.
pub struct Reading<'a> {
    pub settings: &'a Settings,
    pub lexicon: &'a Lexicon,
    pub remembered: Option<&'a Remembered>,
    pub examples: &'a [&'a Example<'a>],
    /// The step's whole batch, of which `examples` may be a part.
    pub whole: &'a [&'a Example<'a>],
    /// Those of the tokens of `examples`, if a layer has asked for them.
    pub types: &'a WordTypes,
    /// In training.
    pub noise: Option<Noise<'a>>,
}

impl<'a> Reading<'a> {
    pub fn sentences(&self) -> impl Iterator<Item = &'a Sentence> + use<'a> {
        self.examples.iter().map(|example| &*example.sentence)
    }
}

type Feed = Box<dyn FnMut(&Reading, &mut Batch) -> Result<()> + Send>;

/// Fills the batches of one tape.
pub struct Inputs {
    knowledge: Knowledge,
    feeds: Vec<Feed>,
    types: WordTypes,
    needs_types: bool,
}

impl Inputs {
    /// For tagging.
    pub fn fill(&mut self, batch: &mut Batch, examples: &[&Example]) -> Result<()> {
        self.fill_part(batch, examples, examples, None)
    }

    /// The rest is as in [`Reading`].
    pub fn fill_part(
        &mut self,
        batch: &mut Batch,
        examples: &[&Example],
        whole: &[&Example],
        noise: Option<Noise>,
    ) -> Result<()> {
        let Knowledge {
            settings,
            lexicon,
            remembered,
        } = &self.knowledge;
        if self.needs_types {
            self.types.fill(settings, lexicon, examples);
        }
        let remembered = remembered.as_deref();
        let reading = Reading {
            settings,
            lexicon,
            remembered,
            examples,
            whole,
            types: &self.types,
            noise,
        };
        self.feeds
            .iter_mut()
            .try_for_each(|feed| feed(&reading, batch))
    }
}

pub struct Recorder<'a> {
    pub tape: &'a mut Tape,
    inputs: Inputs,
    /// Each join's number salts its dropout.
    joins: u32,
}

impl<'a> Recorder<'a> {
    pub fn new(tape: &'a mut Tape, knowledge: Knowledge) -> Recorder<'a> {
        let types = WordTypes::new(tape.is_training());
        Recorder {
            tape,
            inputs: Inputs {
                knowledge,
                feeds: Vec::new(),
                types,
                needs_types: false,
            },
            joins: 0,
        }
    }

    pub fn finish(self) -> Inputs {
        self.inputs
    }

    /// Feeds run in the order in which they were added.
    pub fn feed(&mut self, mut feed: impl FnMut(&Reading, &mut Batch) + Send + 'static) {
        self.try_feed(move |reading, batch| {
            feed(reading, batch);
            Ok(())
        });
    }

    pub fn try_feed(
        &mut self,
        feed: impl FnMut(&Reading, &mut Batch) -> Result<()> + Send + 'static,
    ) {
        self.inputs.feeds.push(Box::new(feed));
    }

    /// Whether there will be a [`Reading::remembered`].
    pub fn remembers(&self) -> bool {
        self.inputs.knowledge.remembered.is_some()
    }

    /// Has [`Reading::types`] filled.
    pub fn read_word_types(&mut self) {
        self.inputs.needs_types = true;
    }

    /// The batch's sentences, with a row for each token.
    pub fn sentences(&mut self) -> Segments {
        let count = self.tape.layout.axis();
        let rows = self.tape.layout.axis();
        let sentences = self.tape.layout.segments(count, rows);
        self.feed(move |reading, batch| {
            batch.set_segments(
                sentences,
                reading
                    .examples
                    .iter()
                    .map(|example| example.sentence.len()),
            );
        });
        sentences
    }

    /// An index that `fill` sets for each batch.
    pub fn index(
        &mut self,
        rows: Rows,
        mut fill: impl FnMut(&Reading, &mut Batch, Index) + Send + 'static,
    ) -> Index {
        let index = self.tape.index(rows);
        self.feed(move |reading, batch| fill(reading, batch, index));
        index
    }

    /// A field that `fill` sets for each batch.
    pub fn field(
        &mut self,
        rows: Rows,
        width: usize,
        mut fill: impl FnMut(&Reading, &mut Batch, Field) + Send + 'static,
    ) -> Field {
        let field = self.tape.layout.field(rows, width);
        self.feed(move |reading, batch| fill(reading, batch, field));
        field
    }

    /// Joins `parts`, with dropout where there are keys for it.
    pub fn join(
        &mut self,
        parts: Vec<Part>,
        dropout: f64,
        keys: Option<Field>,
    ) -> device::Result<Var> {
        self.joins += 1;
        ops::join(
            self.tape,
            parts,
            keys.and_then(|keys| Dropout::new(dropout, keys, self.joins)),
        )
    }
}
