//! A pretrained transformer: its tokenizer, its embeddings and its lowest layers, none of which
//! training changes. They stay on the host, and all copies of a model share them. The layers above
//! are part of the network.

mod input;
mod pieces;
mod stack;
mod weights;
mod windows;

use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};

pub use input::PieceInput;
use pieces::PieceReader;
pub use pieces::Pieces;
pub use stack::Stack;
pub use weights::{outputs_first, pretrained_values};

use super::archive::{Archive, Contents};
use super::piece_table::PieceTable;
use super::remembered::Take;
use super::settings::Settings;
use super::{Error, Result, limits};
use crate::corpus::Sentence;
use crate::device::{Batch, Cpu, Device, Tensor};
use crate::hub::{Architecture, PretrainedModel};
use crate::parameter::Parameters;
use crate::tape::{Mode, Tape};

const DESCRIPTION: &str = "encoder";
const TOKENIZER: &str = "encoder.tokenizer";
const TABLE: &str = "encoder.pieces";
/// The frozen layers take about so many words at once.
const BATCH_WORDS: usize = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Description {
    architecture: Architecture,
    /// See [`PieceReader`].
    joiner: Option<char>,
}

pub struct Transformer {
    description: Description,
    tokenizer: String,
    reader: PieceReader,
    pub table: PieceTable,
    pub frozen: Stack,
    /// Those of `frozen`.
    parameters: Parameters,
}

impl Transformer {
    /// The frozen layers have no memory yet. The error is a cause.
    fn declare(
        description: Description,
        settings: &Settings,
        tokenizer: String,
        table: PieceTable,
    ) -> std::result::Result<Transformer, String> {
        let Description {
            architecture,
            joiner,
        } = description;
        let reader = PieceReader::new(
            &tokenizer,
            table.stored().rows(),
            architecture.positions,
            joiner,
        )?;
        let mut parameters = Parameters::frozen();
        let frozen = Stack::new(
            &mut parameters,
            &architecture,
            0..settings.encoder.frozen(),
            |_| 0.0,
        );
        limits::check_size(parameters.elements()).map_err(|error| error.to_string())?;
        Ok(Transformer {
            description,
            tokenizer,
            reader,
            table,
            frozen,
            parameters,
        })
    }

    /// `joiner` is what joins the syllables of the training data's words, if anything.
    pub fn new(
        model: &PretrainedModel,
        settings: &Settings,
        joiner: Option<char>,
    ) -> Result<Transformer> {
        let architecture = model.config.architecture;
        let table = PieceTable::compact(
            model
                .weights
                .matrix(weights::PIECES, [1, architecture.width])?,
        );
        let transformer = Transformer::declare(
            Description {
                architecture,
                joiner,
            },
            settings,
            model.tokenizer.clone(),
            table,
        )
        .map_err(|cause| model.weights.damaged(cause))?;
        transformer
            .parameters
            .allocate(&Device::Cpu(Cpu::default()), |parameter| {
                let floats =
                    pretrained_values(model, parameter)?.expect("a stack's weights are pretrained");
                Ok::<_, Error>(floats.into())
            })?;
        Ok(transformer)
    }

    pub fn load(archive: &Archive, settings: &Settings) -> Result<Transformer> {
        let description: Description = archive.json(DESCRIPTION)?;
        let architecture = description.architecture;
        if !architecture.is_sound() || !(1..=architecture.layers).contains(&settings.encoder.layers)
        {
            return Err(archive.damaged("its encoder's sizes do not fit each other"));
        }
        let table = archive.piece_table(TABLE, architecture.width)?;
        let transformer = Transformer::declare(
            description,
            settings,
            archive.text(TOKENIZER)?.into(),
            table,
        )
        .map_err(|cause| archive.damaged(cause))?;
        archive.load(&transformer.parameters, &Device::Cpu(Cpu::default()))?;
        Ok(transformer)
    }

    pub fn store<'a>(&'a self, contents: &mut Contents<'a>) {
        contents.add_json(DESCRIPTION, &self.description);
        contents.add_text(TOKENIZER, &self.tokenizer);
        contents.add_piece_table(TABLE, &self.table);
        contents.add_parameters(&self.parameters);
    }

    pub fn architecture(&self) -> &Architecture {
        &self.description.architecture
    }

    pub fn pieces<'a>(&self, sentences: impl IntoIterator<Item = &'a Sentence>) -> Pieces {
        self.reader.read(sentences)
    }
}

/// Computes what the frozen layers make of each piece.
pub struct FrozenRunner {
    tape: Tape,
    batch: Batch,
    input: PieceInput,
    output: Tensor,
}

impl FrozenRunner {
    pub fn new(transformer: &Transformer, device: &Device) -> Result<FrozenRunner> {
        let mut tape = Tape::new(device, Mode::Infer);
        let (input, vectors) = PieceInput::record(&mut tape, transformer.architecture().width)?;
        let output = transformer
            .frozen
            .forward(&mut tape, vectors, input.context, None)?
            .value;
        Ok(FrozenRunner {
            tape,
            batch: Batch::default(),
            input,
            output,
        })
    }

    /// Gives `take` the states of the pieces of each sentence in turn.
    pub fn run(
        &mut self,
        transformer: &Transformer,
        mut sentences: &[&Sentence],
        take: Take,
    ) -> Result<()> {
        let width = self.output.columns();
        let mut halves = Vec::new();
        while !sentences.is_empty() {
            let mut words = 0;
            let fitting = sentences.iter().take_while(|sentence| {
                words += sentence.len();
                words <= BATCH_WORDS
            });
            let some = sentences
                .split_off(..fitting.count().max(1))
                .expect("they are part of the rest");
            let pieces = transformer.pieces(some.iter().copied());
            self.input
                .fill_from(&mut self.batch, &pieces, &transformer.table);
            self.tape.run(&self.batch)?;
            self.output.inspect(&self.batch, |floats| {
                halves.resize(floats.len(), f16::ZERO);
                halves.convert_from_f32_slice(floats);
            })?;
            let mut rest = &halves[..];
            for count in pieces.counts() {
                take(
                    rest.split_off(..count * width)
                        .expect("each piece has a state"),
                )?;
            }
        }
        Ok(())
    }
}
