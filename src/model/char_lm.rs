//! Next-character LSTMs, one for each direction, and the contextual string embeddings that they
//! give.
//!
//! They read a sentence with a space before each word and at the end. A word's embedding is the
//! forward state at the space after it and the backward state at the space before it (Akbik et al.
//! 2018).

use std::path::Path;

use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};

use super::archive::{Archive, Contents};
use super::remembered::Take;
use super::vocabulary::{SPACE, Vocabulary, characters};
use super::{Result, limits};
use crate::corpus::Sentence;
use crate::device::{self, Batch, Device, Index, Segments, Tensor};
use crate::ops::{self, Directions, Embedding, Linear, Lstm, Part};
use crate::parameter::Parameters;
use crate::tape::{Mode, Tape};

const ENTRY: &str = "char_lm";
const CHARACTERS: &str = "vocabulary.char_lm";
/// Characters that are embedded at once.
const BATCH_CHARACTERS: usize = 1 << 14;
/// Of a longer word, only so many characters are read.
const LONGEST_WORD: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    /// Of a character's embedding.
    pub size: usize,
    /// Units in each direction.
    pub hidden: usize,
}

impl Sizes {
    pub const LARGEST: usize = 8192;
}

#[derive(Clone)]
pub struct CharLm {
    pub sizes: Sizes,
    /// Row 0 is for any other character, and the row after the last is the sentence's edge.
    pub characters: Vocabulary,
    embedding: Embedding,
    lstm: Lstm,
    /// What predicts the next character, forwards and backwards.
    pub softmaxes: [Linear; 2],
    pub parameters: Parameters,
}

/// What the LSTMs read.
#[derive(Clone, Copy)]
pub struct Characters {
    pub sequences: Segments,
    pub ids: Index,
}

impl CharLm {
    pub fn new(sizes: Sizes, characters: Vocabulary, seed: u64, device: &Device) -> Result<CharLm> {
        let model = CharLm::declare(sizes, characters);
        limits::check_size(model.parameters.elements())?;
        model.parameters.allocate(device, |parameter| {
            Ok::<_, device::Error>(parameter.initial(seed).into())
        })?;
        Ok(model)
    }

    /// Its parameters have no memory yet.
    fn declare(sizes: Sizes, characters: Vocabulary) -> CharLm {
        let mut parameters = Parameters::default();
        let embedding = Embedding::new(
            &mut parameters,
            "char_lm",
            characters.len() + 1,
            sizes.size,
            1.0,
        );
        let lstm = Lstm::new(
            &mut parameters,
            "char_lm.lstm",
            sizes.size,
            sizes.hidden,
            Directions::Both,
        );
        let softmaxes = ["char_lm.forward", "char_lm.backward"]
            .map(|name| Linear::new(&mut parameters, name, sizes.hidden, characters.len() + 2));
        CharLm {
            sizes,
            characters,
            embedding,
            lstm,
            softmaxes,
            parameters,
        }
    }

    /// Its weights are shared if they are on `device` already.
    fn to(&self, device: &Device) -> device::Result<CharLm> {
        if self.embedding.table.is_on(device) {
            return Ok(self.clone());
        }
        let copy = CharLm::declare(self.sizes, self.characters.clone());
        copy.parameters.allocate_as(device, &self.parameters)?;
        Ok(copy)
    }

    pub fn load(path: &Path, device: &Device) -> Result<CharLm> {
        Archive::open(path, |archive| CharLm::read(archive, device))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let mut contents = Contents::default();
        self.store(&mut contents);
        contents.write(path)
    }

    pub(crate) fn read(archive: &Archive, device: &Device) -> Result<CharLm> {
        if !archive.has(ENTRY) {
            return Err(archive.other_kind("character language model", "`engine pretrain char-lm`"));
        }
        let sizes: Sizes = archive.json(ENTRY)?;
        let characters = archive.vocabulary(CHARACTERS)?;
        if ![sizes.size, sizes.hidden]
            .iter()
            .all(|size| (1..=Sizes::LARGEST).contains(size))
        {
            return Err(archive.damaged("its sizes are out of range"));
        }
        let model = CharLm::declare(sizes, characters);
        archive.load(&model.parameters, device)?;
        Ok(model)
    }

    pub(crate) fn store(&self, contents: &mut Contents) {
        contents.add_json(ENTRY, &self.sizes);
        contents.add_vocabulary(CHARACTERS, &self.characters);
        contents.add_parameters(&self.parameters);
    }

    /// The width of a word's embedding.
    pub fn width(&self) -> usize {
        2 * self.sizes.hidden
    }

    /// Records the LSTMs. Returns what they read, and each direction's states as parts to be
    /// joined.
    pub fn record(&self, tape: &mut Tape) -> device::Result<(Characters, [Part; 2])> {
        let count = tape.layout.axis();
        let rows = tape.layout.axis();
        let sequences = tape.layout.segments(count, rows);
        let ids = tape.index(rows);
        let table = self.embedding.table.var(tape, None)?;
        let projected = self.lstm.projection.forward(tape, &table)?;
        let states = self
            .lstm
            .recur(tape, &projected, sequences, Some(ids), false)?;
        Ok((Characters { sequences, ids }, Part::halves(&states)))
    }
}

/// Computes embeddings on one device.
pub struct CharLmRunner {
    tape: Tape,
    batch: Batch,
    input: Characters,
    /// For each word, the space after it and the space before it.
    spaces: [Index; 2],
    output: Tensor,
}

impl CharLmRunner {
    pub fn new(model: &CharLm, device: &Device) -> device::Result<CharLmRunner> {
        let mut tape = Tape::new(device, Mode::Infer);
        let (input, halves) = model.to(device)?.record(&mut tape)?;
        let words = tape.layout.axis();
        let spaces = [tape.index(words), tape.index(words)];
        let parts = halves.into_iter().zip(spaces).map(|(half, index)| Part {
            index: Some(index),
            ..half
        });
        let output = ops::join(&mut tape, parts.collect(), None)?.value;
        Ok(CharLmRunner {
            tape,
            batch: Batch::default(),
            input,
            spaces,
            output,
        })
    }

    /// Gives `take` the embeddings of the words of each sentence in turn.
    pub fn embed(&mut self, model: &CharLm, mut sentences: &[&Sentence], take: Take) -> Result<()> {
        let space = model.characters.row(SPACE);
        let mut halves = Vec::new();
        while !sentences.is_empty() {
            let batch_start = sentences;
            let mut ids = Vec::new();
            let mut lengths = Vec::new();
            let mut spaces = [Vec::new(), Vec::new()];
            while ids.len() < BATCH_CHARACTERS
                && let Some(sentence) = sentences.split_off_first()
            {
                let start = ids.len();
                ids.push(space);
                for word in sentence.words() {
                    spaces[1].push(ids.len() as u32 - 1);
                    ids.extend(
                        characters(word)
                            .take(LONGEST_WORD)
                            .map(|character| model.characters.row(character)),
                    );
                    spaces[0].push(ids.len() as u32);
                    ids.push(space);
                }
                lengths.push(ids.len() - start);
            }
            self.batch
                .set_segments(self.input.sequences, lengths.into_iter());
            self.batch.set_index(self.input.ids, ids);
            self.spaces
                .iter()
                .zip(spaces)
                .for_each(|(&index, rows)| self.batch.set_index(index, rows));
            self.tape.run(&self.batch)?;
            self.output.inspect(&self.batch, |floats| {
                halves.resize(floats.len(), f16::ZERO);
                halves.convert_from_f32_slice(floats);
            })?;
            let mut rest = &halves[..];
            for sentence in &batch_start[..batch_start.len() - sentences.len()] {
                take(
                    rest.split_off(..sentence.len() * model.width())
                        .expect("each word has an embedding"),
                )?;
            }
        }
        Ok(())
    }
}
