//! Scores from hand-made features: each has a weight for each tag, and a token sums those of its
//! own.

use crate::device::{Result, Rows};
use crate::model::features::Extractor;
use crate::model::lexicon::Lexicon;
use crate::model::recorder::Recorder;
use crate::model::settings::Settings;
use crate::ops;
use crate::parameter::{Axis, Init, Names, Parameter, Parameters, Role};
use crate::tape::Var;

pub struct SparseFeatures {
    pub table: Parameter,
}

impl SparseFeatures {
    pub fn new(
        parameters: &mut Parameters,
        settings: &Settings,
        lexicon: &Lexicon,
        tags: usize,
    ) -> Option<SparseFeatures> {
        let axes = [
            Axis::Names(Names::Features, lexicon.features.rows()),
            Axis::Tags(tags),
        ];
        let table = Parameter::new("features.table", axes, Role::Weight, Init::Uniform(0.0));
        (settings.features.window > 0).then(|| SparseFeatures {
            table: parameters.declare(table),
        })
    }

    pub fn forward(&self, recorder: &mut Recorder, tokens: Rows) -> Result<Var> {
        let features = recorder.tape.layout.axis();
        let is_training = recorder.tape.is_training();
        let bags = recorder.tape.layout.bags(tokens, features, is_training);
        let mut extractor = Extractor::default();
        let mut rows = Vec::new();
        let mut counts = Vec::new();
        let index = recorder.index(features, move |reading, batch, index| {
            counts.clear();
            for example in reading.examples {
                let settings = &reading.settings.features;
                extractor.extract(
                    &reading.lexicon.features,
                    settings,
                    &example.sentence,
                    &mut rows,
                    &mut counts,
                );
            }
            batch.set_index(index, rows.drain(..));
            batch.set_bags(bags, counts.iter().copied());
        });
        let table = self.table.var(recorder.tape, Some(index))?;
        ops::bag(recorder.tape, &table, index, bags)
    }
}
